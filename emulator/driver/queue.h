/*
 * Work that has been issued and has not run. Each piece has a number and the numbers of the pieces
 * that it follows; streams and events are only ways to name those. A piece runs when a wait needs
 * it, on the waiting thread. Every wait may let go of the driver's lock.
 */
#pragma once

#include <stddef.h>
#include <time.h>

#include "emulator/driver/contexts.h"

typedef ARRAY(uint64_t) work_numbers;

/* Has one of the two functions. Only work that `survives_fault` runs in a faulted context. */
struct work_kind {
    CUresult (*on_device)(void *details);           /* with the lock held; a failure is sticky */
    void (*on_host)(void *details, CUresult fault); /* on a thread of its own */
    bool survives_fault;
    /* As a graph's node. `describe` may be NULL, and its result may point into the details. */
    CUgraphNodeType node_type;
    void (*describe)(void *details, CUgraphNodeParams *parameters);
};

struct work {
    const struct work_kind *kind;
    struct context *context;
    uint64_t number;
    work_numbers after;
    size_t size;
    bool started;
    struct timespec patience_ends;
    struct work *earlier, *later;
    max_align_t details[];
};

/* Copies `size` bytes of details, and leaves `extra` more after them. */
struct work *work_create(const struct work_kind *kind, const void *details, size_t size,
                         size_t extra);
void work_discard(struct work *work);

/* Takes over the work, whose context and predecessors are set, and returns its number. */
uint64_t queue_add(struct work *work);

/* Runs the oldest work until the queue is within its bounds. */
void queue_make_room(void);

/* Number 0 is never pending. */
bool queue_is_pending(uint64_t number);

/* Runs the piece and all that it follows. */
void queue_finish(uint64_t number);

/* The same, but gives up on a host function that blocks. */
void queue_push_on(uint64_t number);

/* Finishes what the context has queued so far. */
void queue_finish_context(const struct context *context);

/* Returns with nothing queued in the context (NULL: in any), even by other threads meanwhile. */
void queue_drain(const struct context *context);

/* Skips host functions, whose data has usually gone with `main`. */
void queue_drain_at_exit(void);
