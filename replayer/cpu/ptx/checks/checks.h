/*
 * The checks beyond bounds: races, divergence, uninitialised values, NaN and infinity. A launch
 * that is given a `struct ptx_checks` fills it in. None of them changes how the kernel runs.
 */
#pragma once

#include "base/map.h"
#include "replayer/cpu/footprint.h"
#include "replayer/cpu/non_finite.h"
#include "replayer/cpu/ptx/ptx.h"

/* A thread at an instruction. */
struct ptx_site {
    bool present;
    struct ptx_place place;
    uint32_t ptx_line;
    uint64_t block_number;
    uint32_t thread_number;
};

struct ptx_touch {
    struct ptx_site site;
    enum ptx_space space;
    uint64_t address;
    uint32_t size; /* 0 when no memory is involved */
    bool is_write, is_atomic;
    /* In shared and local memory, the variable. */
    const char *variable;
    uint64_t variable_base, variable_size;
};

enum ptx_concern_kind {
    /* `other` is another thread's access to the same bytes. */
    CONCERN_RACE_IN_WARP,
    CONCERN_RACE_IN_BLOCK,
    CONCERN_RACE_IN_GRID,
    CONCERN_MISSING_FENCE,
    /* `other` is where a thread was that should have taken part. */
    CONCERN_OTHER_BARRIER,
    CONCERN_SKIPPED_BARRIER,
    CONCERN_DEADLOCK,
    CONCERN_NOT_IN_MASK,
    CONCERN_MASKS_DIFFER,
    CONCERN_SKIPPED_WARP_OPERATION,
    /* `other` is the read, or the shuffle from a lane that took no part. */
    CONCERN_UNSET_ADDRESS,
    CONCERN_UNSET_BRANCH,
};

static inline bool concern_is_race(enum ptx_concern_kind kind)
{
    return kind <= CONCERN_MISSING_FENCE;
}

static inline bool concern_is_unset(enum ptx_concern_kind kind)
{
    return kind >= CONCERN_UNSET_ADDRESS;
}

enum {
    /* One for each raced buffer or variable, one for divergence and one for uninitialised bytes. */
    MAX_CONCERNS = 8,
};

/* The first instance of a fault, in the order in which blocks run on one thread. */
struct ptx_concern {
    enum ptx_concern_kind kind;
    struct ptx_touch own, other;
    uint32_t mask; /* of a warp operation */
    bool is_certain;
    uint64_t threads;
    uint64_t key; /* the same for all instances */
};

/* What a launch stored in one allocation without knowing it. */
struct ptx_unknown_stores {
    struct allocation *allocation;
    uint64_t from, to;     /* the span of those that rest on unknown bytes */
    ranges unset;          /* those that rest only on uninitialised ones */
    struct ptx_touch read; /* of the first of these */
};

/* A zeroed one is ready. */
struct ptx_checks {
    ARRAY(struct ptx_concern) concerns;
    bool gave_up_on_races;

    uint64_t faulting_threads; /* at the source line of the launch's fault */
    bool stopped_counting;

    ARRAY(struct ptx_unknown_stores) unknown_stores;

    /* The first stored value that the kernel itself made NaN or infinite. */
    struct ptx_birth {
        struct ptx_site site;
        const char *instruction; /* ends at a semicolon */
        double inputs[3];
        unsigned input_count;
        uint64_t address;
        oddities stored;
    } birth;
    oddities computed; /* by any instruction, from whatever inputs */

    struct map pages; /* see pages.h */
};

/* Adds the global memory that the launch read and wrote. */
void ptx_checks_footprint(const struct ptx_checks *checks, struct footprint *footprint);

/* The first thread that read or wrote the byte, if that is still known. */
struct ptx_site ptx_checks_witness(const struct ptx_checks *checks, uint64_t address,
                                   bool is_write);
void ptx_checks_free(struct ptx_checks *checks);
