#include "schema/writer_space.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/alloc.h"
#include "schema/gathered_writes.h"
#include "schema/writer_state.h"

enum {
    READ_STEP_BYTES = 2 << 20,
    CACHE_KIB = 1 << 10 /* most pages are never read again, and a commit's own may pass it */
};

void writer_apply_cap(struct writer *writer)
{
    if (!writer->cap)
        return;
    gather_writes(writer->database);
    writer->page_bytes = (uint64_t)writer_run(writer, "PRAGMA page_size", "");
    /* Wiping a freed page would write it twice more, once to the journal. */
    char *sql = must_format(
        "PRAGMA secure_delete = OFF; PRAGMA cache_size = -%d; PRAGMA max_page_count = %llu",
        CACHE_KIB,
        (unsigned long long)(writer->page_bytes && writer->cap >> 42 == 0
                                 ? writer->cap / writer->page_bytes
                                 : INT32_MAX / 2));
    sqlite3_exec(writer->database, sql, NULL, NULL, NULL);
    free(sql);
}

void writer_change_cap(struct writer *writer, uint64_t bytes)
{
    writer->cap = bytes;
    writer_apply_cap(writer);
}

void writer_set_cap(struct writer *writer, uint64_t bytes)
{
    writer_change_cap(writer, bytes);
    writer_run(writer, "CREATE TABLE shares (chunk INTEGER PRIMARY KEY, others INTEGER)", "");
    writer_run(writer,
               "CREATE TABLE holdings (rank INTEGER, payload INTEGER, process INTEGER,"
               " PRIMARY KEY (rank, payload)) WITHOUT ROWID",
               "");
    writer->counts_shares = true;
    writer_used_bytes(writer);
}

void writer_end_dropping(struct writer *writer)
{
    writer_run(writer, "DROP TABLE shares", "");
    writer_run(writer, "DROP TABLE holdings", "");
    writer->counts_shares = false;
}

uint64_t writer_used_bytes(struct writer *writer)
{
    int64_t pages = writer_run(writer, "PRAGMA page_count", "") -
                    writer_run(writer, "PRAGMA freelist_count", "");
    return writer->used_at_most = (uint64_t)pages * writer->page_bytes;
}

bool writer_uses_more_than(struct writer *writer, uint64_t bytes)
{
    return writer->used_at_most > bytes && writer_used_bytes(writer) > bytes;
}

uint64_t writer_pending_bytes(const struct writer *writer)
{
    return writer->pending_bytes;
}

uint64_t writer_fixed_bytes(const struct writer *writer)
{
    return writer->fixed_bytes;
}

void writer_hurry(struct writer *writer, bool is_on)
{
    writer->is_hurried = is_on;
}

size_t writer_last_stored_bytes(const struct writer *writer)
{
    return writer->last_stored_bytes;
}

int64_t writer_last_block(const struct writer *writer)
{
    return writer->last_block;
}

/* Gives a copy of the first column, or NULL. */
static void *read_blob(struct writer *writer, const char *sql, int64_t key, size_t *size)
{
    sqlite3_stmt *statement = writer_prepared(writer, sql);
    void *copy = NULL;
    *size = 0;
    if (statement && sqlite3_bind_int64(statement, 1, key) == SQLITE_OK &&
        sqlite3_step(statement) == SQLITE_ROW) {
        const void *blob = sqlite3_column_blob(statement, 0);
        *size = (size_t)sqlite3_column_bytes(statement, 0);
        copy = blob ? must_copy(blob, *size) : NULL;
    }
    sqlite3_reset(statement);
    return copy;
}

bool writer_read_block(struct writer *writer, int64_t block, uint8_t **records, size_t *size)
{
    sqlite3_stmt *statement = writer_prepared(writer, "SELECT size, data FROM blocks WHERE id = ?");
    bool ok = statement && sqlite3_bind_int64(statement, 1, block) == SQLITE_OK &&
              sqlite3_step(statement) == SQLITE_ROW;
    if (ok) {
        size_t added = (size_t)sqlite3_column_int64(statement, 0);
        const void *packed = sqlite3_column_blob(statement, 1);
        size_t packed_size = (size_t)sqlite3_column_bytes(statement, 1);
        /* In large steps, since each move would leave a gap in the heap. */
        *records = must_realloc(*records, (*size + added) / READ_STEP_BYTES + 1, READ_STEP_BYTES);
        ok = packed && ZSTD_decompress(*records + *size, added, packed, packed_size) == added;
        *size += ok ? added : 0;
    }
    sqlite3_reset(statement);
    return ok;
}

void writer_replace_blocks(struct writer *writer, int64_t process, int64_t first, int64_t last,
                           const uint8_t *records, size_t size, uint64_t calls_dropped)
{
    writer_run(writer, "DELETE FROM blocks WHERE id BETWEEN ? AND ? AND process = ?", "iii", first,
               last, process);
    writer_run(writer,
               "UPDATE processes SET calls = calls - ?, blocks = blocks + 1 - ? WHERE id = ?",
               "iii", (int64_t)calls_dropped, (int64_t)sqlite3_changes(writer->database), process);
    writer_store_block(writer, last, process, records, size);
}

struct pending_chunk writer_prepare_chunk(struct writer *writer, const void *bytes, size_t size,
                                          bool may_be_numbers)
{
    struct pending_chunk chunk = {.size = size};
    XXH128_canonical_t hash;
    XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes, size));
    memcpy(chunk.hash, &hash, sizeof chunk.hash);
    chunk.id = writer_run(writer, "SELECT id FROM chunks WHERE hash = ?", "b", &hash, sizeof hash);
    if (chunk.id && writer->counts_shares)
        writer_run(writer,
                   "INSERT INTO shares VALUES (?, 1) ON CONFLICT (chunk) DO UPDATE"
                   " SET others = others + 1",
                   "i", chunk.id);
    if (chunk.id)
        return chunk;
    chunk.packed = packer_pack(writer->packer, bytes, size, may_be_numbers, &chunk.packed_size);
    if (!chunk.packed && !writer->failed) {
        writer->failed = true;
        fail(&writer->error, "zstd ran out of memory");
    }
    return chunk;
}

/* No id is used twice, since a reader may still hold a dropped payload's list. */
int64_t writer_finish_chunk(struct writer *writer, const struct pending_chunk *chunk)
{
    if (chunk->id)
        return chunk->id;
    writer_run(writer, "INSERT INTO chunks VALUES (?, ?, ?, ?)", "ibib", ++writer->last_chunk,
               chunk->hash, sizeof chunk->hash, (int64_t)chunk->size, chunk->packed,
               chunk->packed_size);
    return writer->last_chunk;
}

void writer_cancel_chunk(struct writer *writer, const struct pending_chunk *chunk)
{
    writer_drop_chunks(writer, &chunk->id, chunk->id != 0);
}

int64_t writer_add_chunk(struct writer *writer, const void *bytes, size_t size)
{
    struct pending_chunk chunk = writer_prepare_chunk(writer, bytes, size, true);
    return writer_finish_chunk(writer, &chunk);
}

uint64_t writer_drop_chunks(struct writer *writer, const int64_t *chunks, size_t count)
{
    int64_t freed = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t others =
            writer_run(writer, "SELECT others FROM shares WHERE chunk = ?", "i", chunks[i]);
        if (!others)
            freed +=
                writer_run(writer, "SELECT length(data) FROM chunks WHERE id = ?", "i", chunks[i]);
        writer_run(writer,
                   others > 1 ? "UPDATE shares SET others = others - 1 WHERE chunk = ?"
                   : others   ? "DELETE FROM shares WHERE chunk = ?"
                              : "DELETE FROM chunks WHERE id = ?",
                   "i", chunks[i]);
    }
    return (uint64_t)freed;
}

static uint64_t drop_payload(struct writer *writer, int64_t payload)
{
    size_t size;
    int64_t *chunks = read_blob(writer, "SELECT chunks FROM payloads WHERE id = ?", payload, &size);
    uint64_t freed = writer_drop_chunks(writer, chunks, chunks ? size / sizeof *chunks : 0);
    writer_run(writer, "DELETE FROM payloads WHERE id = ?", "i", payload);
    free(chunks);
    return freed;
}

void writer_hold_payload(struct writer *writer, struct holding holding)
{
    writer_run(writer, "REPLACE INTO holdings VALUES (?, ?, ?)", "iii", holding.rank,
               holding.payload, holding.process);
}

bool writer_next_holding(struct writer *writer, struct holding *holding, int64_t last_payload)
{
    holding->payload =
        writer_run(writer,
                   "SELECT payload FROM holdings WHERE rank = ?1 AND payload > ?2"
                   " AND payload <= ?3 AND (?4 = 0 OR process = ?4) ORDER BY payload LIMIT 1",
                   "iiii", holding->rank, holding->payload, last_payload, holding->process);
    return holding->payload;
}

void writer_drop_holding(struct writer *writer, struct holding holding)
{
    writer_run(writer, "DELETE FROM holdings WHERE rank = ? AND payload = ?", "ii", holding.rank,
               holding.payload);
    drop_payload(writer, holding.payload);
}

uint64_t writer_drop_module(struct writer *writer, int64_t process, int64_t module, int64_t after)
{
    int64_t image = writer_run(writer, "SELECT payload FROM modules WHERE process = ? AND id = ?",
                               "ii", process, module);
    if (image <= after)
        return 0;
    uint64_t freed = drop_payload(writer, image);
    for (int64_t excerpt = 0;
         (excerpt = writer_run(writer,
                               "SELECT min(payload) FROM excerpts WHERE image = ? AND payload > ?",
                               "ii", image, excerpt));)
        freed += drop_payload(writer, excerpt);
    writer_run(writer, "DELETE FROM excerpts WHERE image = ?", "i", image);
    writer_run(writer, "DELETE FROM modules WHERE process = ? AND id = ?", "ii", process, module);
    return freed;
}
