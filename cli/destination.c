#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/launchers.h"
#include "schema/trace.h"

/* On a byte that SQLite does not use. False only if another recorder has it. */
static bool take_claim(int file)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES);
}

static bool has_folder(const char *path)
{
    char *folder = must_copy(path, (size_t)(strrchr(path, '/') + 1 - path));
    bool found = access(folder, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR);
    free(folder);
    return found;
}

/* A trace holds the job's data, so it starts out as its owner's alone. */
static int create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

bool destination_open(struct destination *destination, const char *path, struct error *error)
{
    char *resolved = realpath(path, NULL);
    *destination = (struct destination){0};
    /* Never a name that SQLite would take for a URI or for a database in memory. */
    destination->path = resolved ? resolved : must_format("%s%s", path[0] == '/' ? "" : "./", path);
    destination->working_path = must_format("%s", destination->path);
    int file = create(destination->path);
    destination->replaces =
        file < 0 && errno == EEXIST && stat(destination->path, &destination->replaced) == 0;
    if (destination->replaces) {
        if (!S_ISREG(destination->replaced.st_mode))
            return fail(error, "cannot write the trace to %s: it is not a regular file", path);
        free(destination->working_path);
        destination->working_path = must_format("%s.new-XXXXXX", destination->path);
        file = mkostemp(destination->working_path, O_CLOEXEC);
    }
    if (file < 0) {
        int cause = errno;
        destination->is_unwritable =
            cause != EISDIR && cause != ENAMETOOLONG && has_folder(destination->path);
        return fail(error, "cannot write the trace to %s: %s", path, strerror(cause));
    }
    destination->claim = fcntl(file, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    destination->is_claimed = destination->claim >= 0;
    close(file);
    take_claim(destination->claim);
    return true;
}

void destination_abandon(struct destination *destination)
{
    unlink(destination->working_path);
}

static bool is_of_another_rank(const struct trace *trace)
{
    const char *rank = trace->processes.count ? trace_fact(trace->processes.items, "rank") : NULL;
    return launcher_ranks() > 1 && rank && strtol(rank, NULL, 10) != launcher_rank();
}

static bool is_worth_keeping(const char *path, bool keep_traces)
{
    struct stat status;
    struct error error;
    if (stat(path, &status) != 0 || !status.st_size)
        return false;
    struct trace *trace = keep_traces ? NULL : trace_open(path, &error);
    bool is_worth_it = !trace || is_of_another_rank(trace);
    if (trace)
        trace_close(trace);
    return is_worth_it;
}

/* A journal belongs to its file, and would ruin any other of that name. */
static bool move(const char *from, const char *to)
{
    char *old_journal = must_format("%s-journal", from);
    char *new_journal = must_format("%s-journal", to);
    unlink(new_journal);
    bool moved = rename(from, to) == 0;
    if (moved)
        rename(old_journal, new_journal);
    free(old_journal);
    free(new_journal);
    return moved;
}

/* Gives the name that the file has now: `path` and a number. */
static char *move_beside(const char *from, const char *path)
{
    for (unsigned number = 1;; number++) {
        char *name = must_format("%s.%u", path, number);
        int file = create(name);
        bool is_taken = file < 0 && errno == EEXIST;
        if (file >= 0) {
            close(file);
            if (move(from, name))
                return name;
            unlink(name);
        }
        free(name);
        if (!is_taken)
            return NULL;
    }
}

/* `file` is what has the name now, or -1. */
static bool is_another_recording(const struct destination *destination, int file)
{
    const struct stat *before = &destination->replaced;
    struct stat now;
    if (file >= 0 && !take_claim(file))
        return true;
    return stat(destination->path, &now) == 0 &&
           (now.st_ino != before->st_ino || now.st_size != before->st_size ||
            memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) != 0);
}

bool destination_commit(struct destination *destination, bool keep_previous, char **kept,
                        struct error *error)
{
    *kept = NULL;
    if (!destination->replaces)
        return true;
    const char *path = destination->path;
    char *other_path = NULL;
    int file = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    bool ok = is_another_recording(destination, file)
                  ? (other_path = move_beside(destination->working_path, path)) != NULL
                  : (!is_worth_keeping(path, keep_previous) || (*kept = move_beside(path, path))) &&
                        move(destination->working_path, path);
    if (!ok)
        fail(error, "cannot replace %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    if (other_path) {
        free(destination->path);
        destination->path = other_path;
        destination->was_displaced = true;
    }
    return ok;
}

void destination_free(struct destination *destination)
{
    if (destination->is_claimed)
        close(destination->claim);
    free(destination->path);
    free(destination->working_path);
    *destination = (struct destination){0};
}
