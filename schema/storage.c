#include "schema/storage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/files.h"

enum {
    COPY_TRIES = 5,
    COPY_STEP_BYTES = 1 << 30,
    BUSY_TIMEOUT_MS = 1000,
};

/* NFS without its lock daemon, and Lustre without `flock`, refuse every lock. */
static bool has_locks(const char *path)
{
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 1, .l_len = 1};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return true;
    bool works = fcntl(file, F_SETLK, &lock) == 0 || errno == EAGAIN || errno == EACCES;
    close(file);
    return works;
}

int storage_open(const char *path, int mode, sqlite3 **database)
{
    if (!path)
        return sqlite3_open_v2("", database, mode, NULL);
    /* A relative name could pass for a URI or for ":memory:". */
    char *name = must_format("%s%s", path[0] == '/' ? "" : "./", path);
    int status = sqlite3_open_v2(name, database, mode, has_locks(name) ? NULL : "unix-none");
    free(name);
    return status;
}

static bool is_remote(const char *path)
{
    /* NFS, SMB, CIFS, SMB2, Lustre, GPFS, BeeGFS, Ceph, 9P and FUSE. */
    static const uint32_t types[] = {0x6969,     0x517b,     0xff534d42, 0xfe534d42, 0x0bd00bd0,
                                     0x47504653, 0x19830326, 0x00c36400, 0x01021997, 0x65735546};
    struct statfs system;
    if (statfs(path, &system) != 0)
        return true;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if ((uint32_t)system.f_type == types[i])
            return true;
    }
    return false;
}

bool storage_is_safe_to_mend(const char *path)
{
    return has_locks(path) && !is_remote(path);
}

char *storage_make_private_folder(void)
{
    char *folder = must_format("%s/culprit-XXXXXX", temporary_folder());
    if (mkdtemp(folder))
        return folder;
    int cause = errno;
    free(folder);
    errno = cause;
    return NULL;
}

/* Where the source is absent, so is the copy. */
static bool copy_file(const char *from, const char *to, const char *ending)
{
    char *source_path = must_format("%s%s", from, ending);
    char *target_path = must_format("%s%s", to, ending);
    unlink(target_path);
    int source = open(source_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_absent = source < 0 && errno == ENOENT;
    int target = source < 0 ? -1 : open(target_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ssize_t sent = -1;
    while (target >= 0 && (sent = sendfile(target, source, NULL, COPY_STEP_BYTES)) > 0)
        continue;
    int cause = errno;
    if (source >= 0)
        close(source);
    if (target >= 0)
        close(target);
    free(source_path);
    free(target_path);
    errno = cause;
    return is_absent || sent == 0;
}

/* NFS asks the server for a file's times only when it is opened. */
static struct stat current_status(const char *path)
{
    struct stat status = {0};
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) {
        fstat(file, &status);
        close(file);
    }
    return status;
}

static bool copy_at_rest(const char *path, const char *copy, struct error *error)
{
    for (int i = 0; i < COPY_TRIES; i++) {
        struct stat before = current_status(path);
        if (!copy_file(path, copy, "-journal") || !copy_file(path, copy, ""))
            return fail(error, "%s was cut off while being written, and cannot be copied to %s: %s",
                        path, copy, strerror(errno));
        struct stat after = current_status(path);
        if (before.st_size == after.st_size &&
            memcmp(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim) == 0)
            return true;
    }
    return fail(error, "%s is being written, on a file system whose locks do not reach here", path);
}

char *storage_copy(const char *path, struct error *error)
{
    char *folder = storage_make_private_folder();
    if (!folder) {
        fail(error, "%s was cut off while being written, and TMPDIR cannot take a copy: %s", path,
             strerror(errno));
        return NULL;
    }
    char *copy = must_format("%s/trace", folder);
    free(folder);
    /* SQLite keeps the journal beside the file itself, not beside a link to it. */
    char *real = realpath(path, NULL);
    bool is_copied = copy_at_rest(real ? real : path, copy, error);
    free(real);
    if (is_copied)
        return copy;
    storage_drop_copy(copy);
    return NULL;
}

void storage_drop_copy(char *copy)
{
    char *journal = must_format("%s-journal", copy);
    unlink(journal);
    unlink(copy);
    *strrchr(copy, '/') = '\0';
    rmdir(copy);
    free(journal);
    free(copy);
}

bool storage_close_off(const char *path, const char *reason, int wait_status)
{
    bool was_signalled = WIFSIGNALED(wait_status);
    char *sql = sqlite3_mprintf(
        "SELECT 1 FROM meta; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;"
        "REPLACE INTO meta SELECT * FROM (VALUES ('cut_short', %Q), (%Q, %d)) "
        "WHERE NOT (SELECT value FROM meta WHERE name = 'complete')",
        reason, was_signalled ? "signal" : "exit_code",
        was_signalled ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
    sqlite3 *database = NULL;
    bool ok = sql && storage_open(path, SQLITE_OPEN_READWRITE, &database) == SQLITE_OK &&
              sqlite3_busy_timeout(database, BUSY_TIMEOUT_MS) == SQLITE_OK &&
              sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK;
    sqlite3_close(database);
    sqlite3_free(sql);
    return ok;
}
