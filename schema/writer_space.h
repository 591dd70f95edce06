/* Holds a trace under a size, by taking things out again. Their pages are then used anew. */
#pragma once

#include "schema/writer.h"

/* The file never grows past that; a write that would make it fails as on a full disk. */
void writer_set_cap(struct writer *writer, uint64_t bytes);
void writer_change_cap(struct writer *writer, uint64_t bytes);

/* Removes the tables that only the writing needed. Nothing can be dropped afterwards. */
void writer_end_dropping(struct writer *writer);

uint64_t writer_used_bytes(struct writer *writer);

/* The same as comparing with that, but mostly without asking SQLite. */
bool writer_uses_more_than(struct writer *writer, uint64_t bytes);

/* What the next commit will write, which is in memory until then. */
uint64_t writer_pending_bytes(const struct writer *writer);

/* What rows that are never dropped have taken, roughly: frames, libraries and the like. */
uint64_t writer_fixed_bytes(const struct writer *writer);

/* While this is on, blocks are hardly compressed. */
void writer_hurry(struct writer *writer, bool is_on);

/* The latest block's stored size, and its id. */
size_t writer_last_stored_bytes(const struct writer *writer);
int64_t writer_last_block(const struct writer *writer);

/* Adds a block's records to the end of a heap buffer. */
bool writer_read_block(struct writer *writer, int64_t block, uint8_t **records, size_t *size);

/* Puts one block in the place of a process's blocks from `first` to `last`. */
void writer_replace_blocks(struct writer *writer, int64_t process, int64_t first, int64_t last,
                           const uint8_t *records, size_t size, uint64_t calls_dropped);

/* writer_add_chunk() in two steps, so that room can be made between them for the size it needs. */
struct pending_chunk {
    int64_t id; /* of an equal one that is there; it is held until the second step */
    uint8_t hash[16];
    const uint8_t *packed; /* lasts until the next chunk is prepared */
    size_t size, packed_size;
};

struct pending_chunk writer_prepare_chunk(struct writer *writer, const void *bytes, size_t size,
                                          bool may_be_numbers);
int64_t writer_finish_chunk(struct writer *writer, const struct pending_chunk *chunk);
void writer_cancel_chunk(struct writer *writer, const struct pending_chunk *chunk);

/* Gives up one use of each chunk, as writer_add_chunk() gave it. Gives the bytes that went. */
uint64_t writer_drop_chunks(struct writer *writer, const int64_t *chunks, size_t count);

/* Lists a payload as one that may be dropped. The lower ranks go first. */
struct holding {
    int64_t rank, payload, process;
};

void writer_hold_payload(struct writer *writer, struct holding holding);

/* Moves `holding` on to the next payload of its rank and its process, or of any for process 0. */
bool writer_next_holding(struct writer *writer, struct holding *holding, int64_t last_payload);
void writer_drop_holding(struct writer *writer, struct holding holding);

/* Drops the module's image if that is a later payload than `after`. Gives the bytes it freed. */
uint64_t writer_drop_module(struct writer *writer, int64_t process, int64_t module, int64_t after);
