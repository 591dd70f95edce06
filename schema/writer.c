#include "schema/writer.h"

#include <stdarg.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "schema/format.h"
#include "schema/record.h"
#include "schema/storage.h"
#include "schema/writer_state.h"

enum {
    COMPRESSION_LEVEL = 1,
    HURRIED_LEVEL = -1000,
    BUSY_TIMEOUT_MS = 1000,
    ROW_BYTES = 32,             /* beside its values */
    MAX_SPLIT_BYTES = 16 << 10, /* the pages that a row may add to its tables */
};

extern const char trace_sql[];

static void note_failure(struct writer *writer)
{
    if (!writer->failed)
        fail(&writer->error, "%s", sqlite3_errmsg(writer->database));
    writer->failed = true;
}

sqlite3_stmt *writer_prepared(struct writer *writer, const char *sql)
{
    sqlite3_stmt *statement = map_get(&writer->statements, (uintptr_t)sql);
    if (statement || writer->failed)
        return writer->failed ? NULL : statement;
    if (sqlite3_prepare_v2(writer->database, sql, -1, &statement, NULL) == SQLITE_OK &&
        map_put(&writer->statements, (uintptr_t)sql, statement))
        return statement;
    note_failure(writer);
    sqlite3_finalize(statement);
    return NULL;
}

int64_t writer_run(struct writer *writer, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = writer_prepared(writer, sql);
    if (!statement)
        return 0;
    size_t row_bytes = ROW_BYTES;
    va_list values;
    va_start(values, types);
    for (int i = 0; types[i]; i++) {
        if (types[i] == 'i') {
            sqlite3_bind_int64(statement, i + 1, va_arg(values, int64_t));
        } else if (types[i] == 't') {
            const char *text = va_arg(values, const char *);
            sqlite3_bind_text(statement, i + 1, text, -1, SQLITE_STATIC);
            row_bytes += text ? strlen(text) : 0;
        } else {
            const void *bytes = va_arg(values, const void *);
            size_t size = va_arg(values, size_t);
            sqlite3_bind_blob64(statement, i + 1, bytes, size, SQLITE_STATIC);
            row_bytes += size;
        }
    }
    va_end(values);
    if (!sqlite3_stmt_readonly(statement)) {
        writer->pending_bytes += row_bytes;
        writer->used_at_most += row_bytes + row_bytes / 64 + MAX_SPLIT_BYTES;
    }
    int step = sqlite3_step(statement);
    int64_t result = step == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    if (step != SQLITE_ROW && step != SQLITE_DONE)
        note_failure(writer);
    sqlite3_reset(statement);
    return result;
}

bool writer_connect(const char *path, sqlite3 **database)
{
    /*
     * A write-ahead log would not travel with a copied file. With a rollback journal and no
     * spilling, the file alone is whole at all times except during a commit.
     */
    char *setup = must_format("PRAGMA synchronous = OFF; PRAGMA cache_spill = OFF; BEGIN;"
                              "PRAGMA application_id = %d; PRAGMA user_version = %d",
                              TRACE_APPLICATION_ID, TRACE_FORMAT);
    bool ok =
        storage_open(path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, database) == SQLITE_OK &&
        sqlite3_busy_timeout(*database, BUSY_TIMEOUT_MS) == SQLITE_OK &&
        sqlite3_exec(*database, setup, NULL, NULL, NULL) == SQLITE_OK;
    free(setup);
    return ok;
}

void writer_disconnect(struct writer *writer)
{
    MAP_EACH(entry, &writer->statements)
        sqlite3_finalize(entry->value);
    map_free(&writer->statements, NULL);
    sqlite3_close(writer->database);
}

struct writer *writer_create(const char *path, struct error *error)
{
    struct writer *writer = must_alloc(1, sizeof *writer);
    writer->described = must_alloc(api_function_count, sizeof *writer->described);
    writer->compressor = ZSTD_createCCtx();
    writer->packer = packer_create();
    if (!writer->compressor || !writer_connect(path, &writer->database) ||
        sqlite3_exec(writer->database, trace_sql, NULL, NULL, NULL) != SQLITE_OK)
        note_failure(writer);

    writer_set_number(writer, "oldest_reader", TRACE_OLDEST_READER);
    for (unsigned i = 0; i < api_constant_count; i++) {
        const struct api_constant *constant = &api_constants[i];
        writer_run(writer, "INSERT INTO constants VALUES (?, ?, ?)", "tit", constant->type,
                   (int64_t)constant->value, constant->name);
    }
    if (writer_commit(writer, error))
        return writer;
    writer_close(writer);
    return NULL;
}

bool writer_commit(struct writer *writer, struct error *error)
{
    if (!writer->failed) {
        /* When a reader holds the file, the transaction stays open for the next commit. */
        int status = sqlite3_exec(writer->database, "COMMIT; BEGIN", NULL, NULL, NULL);
        if (status == SQLITE_BUSY)
            return fail(error, "another program has locked the file");
        if (status != SQLITE_OK)
            note_failure(writer);
        writer->pending_bytes = 0;
    }
    if (writer->failed)
        *error = writer->error;
    return !writer->failed;
}

bool writer_has_failed(const struct writer *writer)
{
    return writer->failed;
}

void writer_count_calls(struct writer *writer, uint64_t *calls, uint64_t *dropped)
{
    *calls = (uint64_t)writer_run(writer, "SELECT sum(calls) FROM processes", "");
    *dropped = (uint64_t)writer_run(writer, "SELECT sum(dropped) FROM processes", "");
}

void writer_close(struct writer *writer)
{
    writer_disconnect(writer);
    ZSTD_freeCCtx(writer->compressor);
    packer_free(writer->packer);
    free(writer->packed);
    free(writer->described);
    free(writer);
}

/* Rows of some tables are never dropped, and a job can cause any number of them. */
static bool admit_fixed_row(struct writer *writer, const char *first, const char *second,
                            const char *third)
{
    if (writer->cap && writer->fixed_bytes > writer->cap / 4)
        return false;
    writer->fixed_bytes += ROW_BYTES + (first ? strlen(first) : 0) + (second ? strlen(second) : 0) +
                           (third ? strlen(third) : 0);
    return true;
}

void writer_set_text(struct writer *writer, const char *name, const char *value)
{
    writer_run(writer, "REPLACE INTO meta VALUES (?, ?)", "tt", name, value);
}

void writer_set_number(struct writer *writer, const char *name, int64_t value)
{
    writer_run(writer, "REPLACE INTO meta VALUES (?, ?)", "ti", name, value);
}

void writer_add_process(struct writer *writer, int64_t process, int64_t pid, int64_t parent_pid,
                        const char *program)
{
    writer_run(writer, "INSERT INTO processes (id, pid, parent_pid, program) VALUES (?, ?, ?, ?)",
               "iiit", process, pid, parent_pid, program);
}

void writer_add_fact(struct writer *writer, int64_t process, const char *name, const char *value)
{
    writer_run(writer, "REPLACE INTO environment VALUES (?, ?, ?)", "itt", process, name, value);
}

void writer_add_device(struct writer *writer, int64_t process, int64_t ordinal, const char *name,
                       int64_t sm, int64_t memory, const char *uuid)
{
    writer_run(writer, "REPLACE INTO devices VALUES (?, ?, ?, ?, ?, ?)", "iitiit", process, ordinal,
               name, sm, memory, uuid);
}

void writer_add_library(struct writer *writer, int64_t pid, const char *path, const char *real_path)
{
    if (admit_fixed_row(writer, path, path, real_path))
        writer_run(writer, "INSERT OR IGNORE INTO libraries VALUES (?, ?, ?, ?)", "itit", pid, path,
                   (int64_t)(real_path != NULL), real_path);
}

void writer_set_file(struct writer *writer, const struct file_row *file)
{
    writer_run(writer, "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "tttttttt", file->path,
               file->real_path, file->soname, file->version, file->build_id, file->package,
               file->architectures, file->place);
}

void writer_set_setting(struct writer *writer, int64_t pid, const char *name, const char *value)
{
    if (admit_fixed_row(writer, name, name, value))
        writer_run(writer, "REPLACE INTO settings VALUES (?, ?, ?)", "itt", pid, name, value);
}

int64_t writer_add_search(struct writer *writer, int64_t pid, const char *name,
                          const char *requester)
{
    if (!admit_fixed_row(writer, name, requester, requester))
        return 0;
    writer_run(writer, "INSERT INTO searches (pid, name, requester) VALUES (?, ?, ?)", "itt", pid,
               name, requester);
    return sqlite3_last_insert_rowid(writer->database);
}

void writer_end_search(struct writer *writer, int64_t search, const char *path, const char *rule)
{
    writer_run(writer, "UPDATE searches SET path = ?, rule = ? WHERE id = ?", "tti", path, rule,
               search);
}

void writer_add_unresolved(struct writer *writer, int64_t pid, const char *symbol,
                           const char *needer, const char *library, const char *provider)
{
    writer_run(writer, "INSERT INTO unresolved VALUES (?, ?, ?, ?, ?)", "itttt", pid, symbol,
               needer, library, provider);
}

static void describe_function(struct writer *writer, uint64_t id)
{
    if (id >= api_function_count || writer->described[id])
        return;
    writer->described[id] = true;
    const struct api_function *function = &api_functions[id];
    writer_run(writer, "INSERT INTO functions VALUES (?, ?, ?, ?)", "ittt", (int64_t)id,
               function->symbol, api_shown_name(function), api_library_names[function->library]);
    for (int64_t i = 0; i < function->argument_count; i++) {
        const struct api_argument *argument = &function->arguments[i];
        writer_run(writer, "INSERT INTO arguments VALUES (?, ?, ?, ?, ?)", "iittt", (int64_t)id, i,
                   argument->name, api_kind_names[argument->kind], argument->detail);
    }
}

/* Leaves the result in writer->packed, and gives its size. */
static size_t compress(struct writer *writer, const void *bytes, size_t size)
{
    if (writer->packed_capacity < ZSTD_compressBound(size)) {
        writer->packed_capacity = ZSTD_compressBound(size);
        writer->packed = must_realloc(writer->packed, writer->packed_capacity, 1);
    }
    size_t packed =
        ZSTD_compressCCtx(writer->compressor, writer->packed, writer->packed_capacity, bytes, size,
                          writer->is_hurried ? HURRIED_LEVEL : COMPRESSION_LEVEL);
    if (!ZSTD_isError(packed))
        return packed;
    writer->failed = true;
    fail(&writer->error, "zstd: %s", ZSTD_getErrorName(packed));
    return 0;
}

void writer_store_block(struct writer *writer, int64_t id, int64_t process, const uint8_t *records,
                        size_t size)
{
    writer->last_stored_bytes = compress(writer, records, size);
    writer_run(writer, "INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", "iiiib", id, process,
               (int64_t)size, (int64_t)XXH3_64bits(records, size), writer->packed,
               writer->last_stored_bytes);
}

bool writer_add_block(struct writer *writer, int64_t process, const uint8_t *records, size_t size)
{
    int64_t calls = 0;
    int64_t dropped = 0;
    bool any_failure = false;
    struct cursor cursor = {records, records + size, false};
    struct cursor body;
    for (unsigned type; (type = take_record(&cursor, &body));) {
        uint64_t first = take_number(&body);
        if (type == RECORD_ENTER) {
            describe_function(writer, first);
            calls++;
        } else if (type == RECORD_GAP) {
            dropped += (uint32_t)first;
        }
        any_failure |= (type == RECORD_EXIT && first) || type == RECORD_FAULT;
    }
    writer_store_block(writer, ++writer->last_block, process, records, size);
    writer_run(writer,
               "UPDATE processes SET calls = calls + ?, dropped = dropped + ?, blocks = blocks + 1 "
               "WHERE id = ?",
               "iii", calls, dropped, process);
    return any_failure;
}

void writer_add_payload(struct writer *writer, int64_t payload, int64_t size, const int64_t *chunks,
                        size_t count)
{
    size_t bytes = count * sizeof *chunks;
    writer_run(writer, "REPLACE INTO payloads VALUES (?, ?, ?, ?)", "iiib", payload, size,
               (int64_t)XXH3_64bits_withSeed(chunks, bytes, (uint64_t)payload), chunks, bytes);
}

void writer_add_module(struct writer *writer, int64_t process, int64_t module, int64_t payload)
{
    writer_run(writer, "REPLACE INTO modules VALUES (?, ?, ?)", "iii", process, module, payload);
}

void writer_add_excerpt(struct writer *writer, int64_t image, int64_t payload)
{
    writer_run(writer, "REPLACE INTO excerpts VALUES (?, ?)", "ii", image, payload);
}

void writer_add_frame(struct writer *writer, int64_t process, const struct frame_row *frame)
{
    if (admit_fixed_row(writer, frame->function, frame->file, frame->object))
        writer_run(writer, "REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?)", "iiittiti",
                   process, frame->id, frame->caller, frame->function, frame->file, frame->line,
                   frame->object, frame->address);
}

void writer_set_error_output(struct writer *writer, int64_t process, const char *tail,
                             const char *exception, const char *assertion)
{
    writer_run(writer, "REPLACE INTO error_output VALUES (?, ?, ?, ?)", "ittt", process, tail,
               exception, assertion);
}

void writer_add_failure(struct writer *writer, int64_t process, int64_t call, const char *function,
                        const char *status, const char *device_error)
{
    writer_run(writer, "REPLACE INTO failures VALUES (?, ?, ?, ?, ?)", "iittt", process, call,
               function, status, device_error);
}

void writer_add_suspect(struct writer *writer, int64_t process, int64_t call, const char *function,
                        const char *kernel)
{
    if (admit_fixed_row(writer, function, kernel, NULL))
        writer_run(writer, "INSERT INTO suspects VALUES (?, ?, ?, ?)", "iitt", process, call,
                   function, kernel);
}
