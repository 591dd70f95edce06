/*
 * Lets several threads run blocks in the same memory. Each notes the words that it reads and
 * writes, and pages are saved before they first change. If no thread touched a word that another
 * wrote, the outcome is the one that running in order gives. Otherwise the pages are put back.
 */
#pragma once

#include <pthread.h>

#include "replayer/cpu/ptx/machine.h"

/* A thread spins for a while before it sleeps on such a lock, since waking takes far longer. */
#define BRIEF_LOCK PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP

enum {
    RECENT_MARK_BITS = 8,
    SHELF_COUNT = 32,
};

struct page_marks;

/* Some of the saved pages. Threads that work in different places use different shelves. */
struct shelf {
    _Alignas(CACHE_LINE) pthread_mutex_t lock;
    struct map saved; /* by host address */
};

/* What the threads have in common. */
struct ledger {
    /* The objects that the launch writes. Reads of the others need no noting. */
    ARRAY(struct range) written;
    bool all_are_written;
    _Atomic bool is_void, must_retry;

    pthread_mutex_t lock;
    ARRAY(struct range) newly_written;
    struct shelf shelves[SHELF_COUNT];
};

/* One thread's part. */
struct share {
    struct ledger *ledger;
    struct map pages;
    struct page_marks *recent[1 << RECENT_MARK_BITS];
    /* Its marks and saved pages lie one after another in these, which are used again. */
    ARRAY(uint8_t *) slabs;
    size_t used_bytes;
};

void ledger_start(struct ledger *ledger);
void ledger_free(struct ledger *ledger);
void share_free(struct share *share);

/* Whether the launch is known to write there. That changes only when a wave is undone. */
static inline bool ledger_lists(const struct ledger *ledger, uint64_t base, uint64_t size)
{
    ARRAY_EACH(range, &ledger->written) {
        if (base < range->base + range->size && range->base < base + size)
            return true;
    }
    return ledger->all_are_written;
}

/*
 * Comes before an access to global or constant memory, with its object's bounds. A read may go
 * without, if it does not poll and the object is not listed.
 */
void share_note(struct machine *machine, const struct touch *touch, uint64_t base, uint64_t size);

/* For what only one thread can do in order. Returns whether there are others. */
static inline bool machine_needs_order(struct machine *machine)
{
    if (machine->share)
        machine->share->ledger->is_void = machine->block_ends = machine->launch_ends = true;
    return machine->share != NULL;
}

/* Once the threads have stopped: keeps what they did and returns true, or undoes it. */
bool ledger_settle(struct ledger *ledger, struct share *const *shares, size_t count);
