/* What checked memory knows about a value beside its bits. */
#pragma once

#include "replayer/cpu/ptx/program.h"

/* A pointer's origin: one of these, or an index into the launch's objects. */
enum {
    ORIGIN_NONE,
    /* Made from pointers in a way that was not followed, so as an offset it may lead anywhere. */
    ORIGIN_MANGLED,
    FIRST_OBJECT_ORIGIN,
};

enum {
    SOURCE_IS_FLOAT = 1,
};

/* The element of global or constant memory that a value was computed from. */
struct source {
    uint64_t place; /* address << 8 | size << 1 | SOURCE_IS_FLOAT; 0 for no source */
    uint64_t value;
};

static inline struct source source_at(uint64_t address, unsigned size, bool is_float,
                                      uint64_t value)
{
    return (struct source){address >> 56 ? 0 : address << 8 | size << 1 | is_float, value};
}

/* One lane of a register, or one element of memory. */
struct datum {
    uint64_t bits;
    uint64_t unknown; /* which of the bits */
    uint32_t origin;
    struct source source;
};

/* Each array holds something only for the lanes in its mask, so plain values cost little. */
struct shadow {
    uint32_t unknown, partly_known, pointers, sourced;
    uint32_t unset; /* the unknown lanes that were never given a value */
    uint32_t origins[WARP_SIZE];
    struct source sources[WARP_SIZE];
    uint64_t unknown_bits[WARP_SIZE]; /* for `partly_known`, a subset of `unknown` */
};

static inline uint64_t shadow_unknown_bits(const struct shadow *shadow, uint32_t lane)
{
    if (!shadow || !(shadow->unknown >> lane & 1))
        return 0;
    return shadow->partly_known >> lane & 1 ? shadow->unknown_bits[lane] : UINT64_MAX;
}

static inline uint32_t shadow_origin(const struct shadow *shadow, uint32_t lane)
{
    return shadow && shadow->pointers >> lane & 1 ? shadow->origins[lane] : ORIGIN_NONE;
}

static inline struct source shadow_source(const struct shadow *shadow, uint32_t lane)
{
    return shadow && shadow->sourced >> lane & 1 ? shadow->sources[lane] : (struct source){0};
}

static inline struct datum shadow_get(const struct shadow *shadow, uint32_t lane)
{
    return (struct datum){0, shadow_unknown_bits(shadow, lane), shadow_origin(shadow, lane),
                          shadow_source(shadow, lane)};
}

static inline void shadow_clear(struct shadow *shadow, uint32_t lanes)
{
    shadow->unknown &= ~lanes;
    shadow->partly_known &= ~lanes;
    shadow->pointers &= ~lanes;
    shadow->sourced &= ~lanes;
    shadow->unset &= ~lanes;
}

/* For a lane that is marked as known. `width` has the register's bits. */
static inline void shadow_add_unknown(struct shadow *shadow, uint32_t lane, uint64_t unknown,
                                      uint64_t width)
{
    if (!(unknown & width))
        return;
    shadow->unknown |= 1U << lane;
    if (~unknown & width) {
        shadow->partly_known |= 1U << lane;
        shadow->unknown_bits[lane] = unknown;
    }
}

static inline void shadow_put(struct shadow *shadow, uint32_t lane, struct datum datum,
                              uint64_t width)
{
    shadow_clear(shadow, 1U << lane);
    shadow_add_unknown(shadow, lane, datum.unknown, width);
    if (datum.origin) {
        shadow->pointers |= 1U << lane;
        shadow->origins[lane] = datum.origin;
    }
    if (datum.source.place) {
        shadow->sourced |= 1U << lane;
        shadow->sources[lane] = datum.source;
    }
}
