/* Address ranges that do not overlap, in order, each with a word of its owner's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/array.h"

struct range {
    uint64_t base, size;
    uint64_t word;
};

/* A zeroed one is empty; ARRAY_FREE releases it. */
typedef ARRAY(struct range) ranges;

/* Whether a range could be a card's or a host's: not empty, and in the lower address half. */
static inline bool range_is_plausible(uint64_t base, uint64_t size)
{
    const uint64_t limit = UINT64_C(1) << 48;
    return base && size && base < limit && size <= limit - base;
}

struct range *ranges_at(const ranges *set, uint64_t address);

/* The first range that overlaps the given one, or NULL. */
struct range *ranges_overlapping(const ranges *set, uint64_t base, uint64_t size);

/* The range must overlap none. */
void ranges_add(ranges *set, struct range range);

/* Adds a range, joining it with those that it overlaps or touches. */
void ranges_merge(ranges *set, uint64_t base, uint64_t size);
void ranges_remove(ranges *set, struct range *range);

/* Removes, whole, each range that overlaps the given one. */
void ranges_evict(ranges *set, uint64_t base, uint64_t size);

/* Takes those addresses out, and keeps what is left of the ranges that they were in. */
void ranges_cut(ranges *set, uint64_t base, uint64_t size);
