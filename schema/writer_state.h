/* The writer's state, and what its files share. */
#pragma once

#include <sqlite3.h>
#include <zstd.h>

#include "base/map.h"
#include "schema/packing.h"
#include "schema/writer.h"

struct writer {
    sqlite3 *database;
    struct map statements; /* by the address of their text */
    ZSTD_CCtx *compressor; /* for blocks */
    void *packed;
    size_t packed_capacity;
    struct packer *packer; /* for chunks */
    bool *described;       /* by function */
    bool failed;
    struct error error;
    int64_t last_block, last_chunk;
    size_t last_stored_bytes;
    /* See writer_space.h. */
    uint64_t cap, page_bytes, used_at_most, pending_bytes, fixed_bytes;
    bool counts_shares, is_hurried;
};

/* Opens an empty trace, in a transaction. The caller closes it, even after a failure. */
bool writer_connect(const char *path, sqlite3 **database);
void writer_disconnect(struct writer *writer);

/* NULL after a failure. */
sqlite3_stmt *writer_prepared(struct writer *writer, const char *sql);

/*
 * Runs a statement, and gives the first column of its row or else 0. Each letter of `types` binds
 * a value: i an int64_t, t a string, b a pointer and a size_t.
 */
int64_t writer_run(struct writer *writer, const char *sql, const char *types, ...);

void writer_store_block(struct writer *writer, int64_t id, int64_t process, const uint8_t *records,
                        size_t size);

/* The cap is a setting of the connection, so a new one needs this. */
void writer_apply_cap(struct writer *writer);
