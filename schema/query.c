#include "schema/query.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "schema/format.h"
#include "schema/storage.h"

enum {
    BUSY_TIMEOUT_MS = 10000,
    /* SQLite's own steps for one statement, which a file whose pages form loops would never end. */
    STEPS_A_ROUND = 1 << 12,
    MAX_ROUNDS = 1 << 15,
    MAX_SQL_BYTES = 1 << 16,
    MAX_VALUE_BYTES = 2 * TRACE_MAX_BLOCK_BYTES,
    /* Offsets in SQLite's file header. */
    HEADER_PAGE_SIZE = 16,
    HEADER_PAGE_COUNT = 28,
    HEADER_USER_VERSION = 60,
    HEADER_APPLICATION_ID = 68,
    HEADER_BYTES = 100,
};

bool damaged(const struct trace *trace, struct error *error, const char *format, ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return fail(error, "%s is damaged: %s", trace->path, cause);
}

static uint64_t big_endian(const uint8_t *bytes, unsigned size)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

/* SQLite keeps it beside the file itself, not beside a link to it. */
static char *journal_of(const char *path)
{
    char *real = realpath(path, NULL);
    char *journal = must_format("%s-journal", real ? real : path);
    free(real);
    return journal;
}

static bool has_journal(const char *path)
{
    char *journal = journal_of(path);
    bool found = access(journal, F_OK) == 0;
    free(journal);
    return found;
}

/* SQLite calls most of these "not a database", or finds them only on a later read. */
static bool check_header(struct trace *trace, struct error *error)
{
    static const char magic[] = "SQLite format 3";
    const char *path = trace->path;
    uint8_t header[HEADER_BYTES] = {0};
    struct stat status;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    bool regular = fstat(file, &status) == 0 && S_ISREG(status.st_mode);
    ssize_t size = regular ? read(file, header, sizeof header) : -1;
    close(file);

    if (size < 0)
        return fail(error, "%s is not a trace: it is not a regular file", path);
    if (size == 0)
        return fail(error, "%s is empty, so it is not a trace", path);
    if (memcmp(header, magic, (size_t)size < sizeof magic ? (size_t)size : sizeof magic) != 0)
        return fail(error, "%s is not a culprit trace; `culprit record` makes one", path);
    if (size < HEADER_BYTES)
        return fail(error, "%s is truncated: only %zd bytes are there", path, size);
    if (big_endian(header + HEADER_APPLICATION_ID, 4) != TRACE_APPLICATION_ID)
        return fail(error, "%s is not a culprit trace: it is another program's SQLite file", path);
    uint64_t page_size = big_endian(header + HEADER_PAGE_SIZE, 2);
    uint64_t whole =
        (page_size == 1 ? 65536 : page_size) * big_endian(header + HEADER_PAGE_COUNT, 4);
    if ((uint64_t)status.st_size < whole && !has_journal(path))
        return fail(error, "%s is truncated: %jd of its %" PRIu64 " bytes are there; copy it again",
                    path, (intmax_t)status.st_size, whole);
    trace->format = (int)big_endian(header + HEADER_USER_VERSION, 4);
    return true;
}

static _Thread_local unsigned rounds;

static int is_endless(void *unused)
{
    (void)unused;
    return ++rounds > MAX_ROUNDS;
}

static int connect_to(struct trace *trace, const char *path, int mode)
{
    sqlite3_close(trace->database);
    int status = storage_open(path, mode, &trace->database);
    if (status != SQLITE_OK)
        return status;
    sqlite3_db_config(trace->database, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(trace->database, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(trace->database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_limit(trace->database, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_db_config(trace->database, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_limit(trace->database, SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES);
    sqlite3_drop_modules(trace->database, NULL);
    rounds = 0;
    sqlite3_progress_handler(trace->database, STEPS_A_ROUND, is_endless, NULL);
    sqlite3_busy_timeout(trace->database, BUSY_TIMEOUT_MS);
    /* One transaction, so that a trace still being written is seen at one commit. */
    sqlite3_exec(trace->database, "PRAGMA cell_size_check = ON; BEGIN; SELECT 1 FROM meta LIMIT 1",
                 NULL, NULL, NULL);
    return sqlite3_extended_errcode(trace->database);
}

static bool read_number(void *number, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    *(int64_t *)number = sqlite3_column_int64(row, 0);
    return true;
}

/* A computed column runs the file's own code, and a lookup without its key reads a whole table. */
static bool check_schema(const struct trace *trace, struct error *error)
{
    int64_t oddities = 0;
    return query_each(trace,
                      "SELECT count(*) FROM sqlite_master AS t, pragma_table_xinfo(t.name) AS c "
                      "WHERE t.type = 'table' AND (c.hidden OR (lower(t.name) IN ('blocks', "
                      "'chunks', 'payloads') AND (lower(c.name) = 'id') != c.pk))",
                      0, read_number, &oddities, error) &&
           (!oddities || damaged(trace, error, "its tables are not laid out as a trace's are"));
}

/* Undoing a journal that names another file would delete that file. Ours never name one. */
static bool journal_names_a_file(const char *path)
{
    static const uint8_t mark[] = {0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7};
    uint8_t ending[sizeof mark] = {0};
    char *journal = journal_of(path);
    int file = open(journal, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file >= 0) {
        if (lseek(file, -(off_t)sizeof ending, SEEK_END) < 0 ||
            read(file, ending, sizeof ending) < 0)
            ending[0] = 0;
        close(file);
    }
    free(journal);
    return memcmp(ending, mark, sizeof mark) == 0;
}

bool query_open(struct trace *trace, struct error *error)
{
    if (!check_header(trace, error))
        return false;
    int status = connect_to(trace, trace->path, SQLITE_OPEN_READONLY);
    /* A collector killed inside a commit leaves a journal, which only a writer can undo. */
    bool has_hot_journal = status == SQLITE_READONLY_ROLLBACK;
    if (has_hot_journal && journal_names_a_file(trace->path))
        return fail(error, "%s has a -journal file that culprit did not write; remove that",
                    trace->path);
    if (has_hot_journal && storage_is_safe_to_mend(trace->path))
        status = connect_to(trace, trace->path, SQLITE_OPEN_READWRITE);
    if (has_hot_journal && status != SQLITE_OK && status != SQLITE_BUSY) {
        char *copy = storage_copy(trace->path, error);
        if (!copy)
            return false;
        status = connect_to(trace, copy, SQLITE_OPEN_READWRITE);
        storage_drop_copy(copy);
    }
    if (status == SQLITE_BUSY)
        return fail(error, "%s is locked by another program", trace->path);
    if (status != SQLITE_OK)
        return damaged(trace, error, "%s", sqlite3_errmsg(trace->database));

    int64_t needed = trace->format;
    if (!query_each(trace, "SELECT value FROM meta WHERE name = 'oldest_reader'", 0, read_number,
                    &needed, error))
        return false;
    if (needed > TRACE_FORMAT)
        return fail(error,
                    "%s needs a culprit that reads trace format %" PRId64
                    "; this one reads up to %d",
                    trace->path, needed, TRACE_FORMAT);
    return check_schema(trace, error);
}

bool query_each(const struct trace *trace, const char *sql, int64_t key, row_reader read,
                void *context, struct error *error)
{
    sqlite3_stmt *statement = NULL;
    rounds = 0;
    int status = sqlite3_prepare_v2(trace->database, sql, -1, &statement, NULL);
    if (status == SQLITE_OK && sqlite3_bind_parameter_count(statement))
        status = sqlite3_bind_int64(statement, 1, key);
    bool ok = true;
    if (status == SQLITE_OK) {
        while (ok && (status = sqlite3_step(statement)) == SQLITE_ROW)
            ok = read(context, statement, error);
    }
    if (ok && status != SQLITE_DONE)
        ok = damaged(trace, error, "%s", sqlite3_errmsg(trace->database));
    sqlite3_finalize(statement);
    return ok;
}

char *query_text(sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);
    return must_copy(text ? text : "", text ? strnlen(text, TRACE_MAX_TEXT_BYTES) : 0);
}

bool query_unpack(sqlite3_stmt *row, int column, void *bytes, size_t size)
{
    const void *packed = sqlite3_column_blob(row, column);
    return packed &&
           ZSTD_decompress(bytes, size, packed, (size_t)sqlite3_column_bytes(row, column)) == size;
}

bool query_has_table(const struct trace *trace, const char *name)
{
    return sqlite3_table_column_metadata(trace->database, NULL, name, NULL, NULL, NULL, NULL, NULL,
                                         NULL) == SQLITE_OK;
}
