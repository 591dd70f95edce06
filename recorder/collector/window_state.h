/* The window's state, and what its files share. */
#pragma once

#include "base/map.h"
#include "recorder/collector/window.h"
#include "schema/writer_space.h"

enum {
    MAX_SEALS = 8,
    WATCHED_CALLS = 1024,
    SLACK_PARTS = 16, /* room is made in steps of this part, so that each is worth its work */
};

/* Which payloads go first. */
enum rank {
    RANK_BULK,
    RANK_PRECIOUS, /* small, or integers */
    RANK_COUNT,
};

/* A block in the trace. */
struct segment {
    int64_t id, process;
    uint64_t last_payload; /* that it names */
    uint32_t stored, weight;
    bool is_checkpoint; /* it starts with one */
    bool unloads;       /* a module */
    bool is_folded;     /* it holds what is left of dropped calls */
};

/* Seals divide the trace into sections. The last section has no seal, and rolls on. */
struct seal {
    char reason[160];
    int64_t failed_block; /* it and the later ones are never dropped */
    int64_t last_block;
    uint64_t last_payload;
    uint64_t bytes;      /* of its section */
    uint64_t tail_bytes; /* of the records that follow, which it still takes in */
    uint64_t last_call;
    int64_t process;  /* that failed, or 0 */
    uint64_t failure; /* the function and the status, or 0 */
    bool is_fatal, was_survived;
};

struct section {
    int64_t after_block, last_block, kept_from_block;
    uint64_t after_payload, last_payload;
};

struct window {
    struct writer *writer;
    struct session_header *header;
    uint64_t budget;
    uint64_t limit; /* of the bytes in use; the rest is for small rows and the journal */
    /* A weight is the memory that a reader needs for some records. */
    uint64_t weight, weight_limit;
    uint64_t base_bytes, code_bytes;
    ARRAY(struct segment) segments; /* in order of id */
    struct map running;             /* processes */
    ARRAY(int64_t) ended;           /* on standby; they count as running until they are forgotten */
    struct seal seals[MAX_SEALS];
    size_t seal_count;
    struct watched_call {
        uint64_t number;
        const struct api_function *row;
    } watched[WATCHED_CALLS]; /* recent library calls, by their number's remainder */
    uint64_t last_payload;    /* that any record has named */
    uint64_t calls_dropped, payloads_dropped, epoch_ns;
    uint64_t refused_bytes; /* what was pending when a reader last kept a commit out */
    struct {
        double calls, stored, weight;
    } recent;
};

/* window.c */

uint32_t window_weigh(size_t size, size_t records);

/* Waits for a reader that holds the file only each time that what is pending has doubled. */
void window_commit(struct window *window);

/* window_room.c */

/* Drops things until that many more bytes fit, or nothing is left to drop. */
void window_make_room(struct window *window, uint64_t bytes);

/* Drops the calls up to the oldest unloading of a module, and its code. False if there is none. */
bool window_drop_old_code(struct window *window);

/* What the budget leaves for calls and memory, and of that, what the seals leave. */
uint64_t window_room(const struct window *window);
uint64_t window_rolling_room(const struct window *window);
uint64_t window_rolling_weight(const struct window *window);

/* window_seals.c */

/* Comes after a block is added. */
void seals_follow_block(struct window *window, size_t size);

/* These come after the block that holds the record. */
void seals_note_fault(struct window *window, int64_t process, uint64_t call, uint64_t status);
void seals_note_failure(struct window *window, int64_t process, uint64_t call,
                        const struct api_function *row, uint64_t status);

/* Whether a library's failure may deserve a seal. */
bool seals_want_failure(const struct window *window, const struct api_function *row,
                        uint64_t status);

/* A library has done work for that process. */
void seals_note_work(struct window *window, int64_t process);

/* The part of what is left that a seal's section may keep. */
uint64_t seal_share(const struct seal *seal, uint64_t left);

void seals_write(struct window *window);
