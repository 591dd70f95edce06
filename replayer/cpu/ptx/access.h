/* One instruction's reads or writes of memory, lane by lane. */
#pragma once

#include "replayer/cpu/ptx/machine.h"

/* Where the last lane landed. The next one nearly always lands there too. */
struct region {
    uint64_t low, size; /* in the addresses that the instruction uses */
    uint32_t origin;
    uint8_t *bytes, *known;
    struct note *notes;
    uint64_t start;  /* the offset of `low` in these arrays */
    uint32_t stride; /* between lanes' local memory */
    struct allocation *allocation;
    bool untrusted; /* a halted thread might have changed what a read finds */
};

struct access {
    struct warp *warp;
    const struct instruction *in;
    unsigned space;
    uint32_t size; /* and the alignment */
    uint32_t used_from, used_to;
    bool is_write, polls, read_only;
    bool quiet; /* failing is no fault */
    const uint64_t *bases;
    const struct shadow *base_shadow;
    uint64_t displacement, address_mask;
    struct region region;
};

/* For a load, store or atomic. Halts the lanes whose address is unknown, and removes them. */
struct access access_begin(struct warp *warp, const struct instruction *in, bool is_write,
                           uint32_t *lanes);

/* Finds the region. On failure, reports the fault and halts the lane. */
bool access_resolve(struct access *access, uint32_t lane, uint64_t address, uint32_t origin);

/* Reads through a generic address for printf and assert. False when nothing known is there. */
bool access_peek(struct warp *warp, uint32_t lane, uint64_t address, unsigned size,
                 uint64_t *value);

static inline struct region scratch_region(const struct scratch *scratch, bool per_lane)
{
    return (struct region){.size = scratch->size,
                           .bytes = scratch->bytes,
                           .known = scratch->known,
                           .notes = scratch->notes,
                           .stride = per_lane ? scratch->size : 0};
}

static inline bool span_holds(uint64_t low, uint64_t size, const struct access *access,
                              uint64_t address)
{
    uint64_t first = address + access->used_from - low;
    return first < size && access->used_to - access->used_from <= size - first;
}

/* Gives the offset of the lane's access in the region's arrays. */
static inline bool access_locate(struct access *access, uint32_t lane, uint64_t *offset)
{
    const struct region *region = &access->region;
    uint64_t address = (access->bases[lane] + access->displacement) & access->address_mask;
    uint32_t origin = shadow_origin(access->base_shadow, lane);
    bool same_region = origin == region->origin && !(address & (access->size - 1)) &&
                       span_holds(region->low, region->size, access, address);
    if (!same_region && !access_resolve(access, lane, address, origin))
        return false;
    *offset = address - region->low + region->start + (uint64_t)lane * region->stride;
    return true;
}

static inline uint64_t load_bytes(const uint8_t *bytes, unsigned size)
{
    uint64_t value = 0;
    if (size == 4)
        memcpy(&value, bytes, 4);
    else if (size == 8)
        memcpy(&value, bytes, 8);
    else if (size == 2)
        memcpy(&value, bytes, 2);
    else
        memcpy(&value, bytes, size);
    return value;
}

static inline void store_bytes(uint8_t *bytes, unsigned size, uint64_t value)
{
    if (size == 4)
        memcpy(bytes, &value, 4);
    else if (size == 8)
        memcpy(bytes, &value, 8);
    else if (size == 2)
        memcpy(bytes, &value, 2);
    else
        memcpy(bytes, &value, size);
}

static inline void region_note_store(const struct region *region, uint64_t offset, unsigned size)
{
    struct allocation *allocation = region->allocation;
    if (!allocation)
        return;
    if (allocation->stored_from == allocation->stored_to)
        allocation->stored_from = allocation->stored_to = offset;
    if (offset < allocation->stored_from)
        allocation->stored_from = offset;
    if (offset + size > allocation->stored_to)
        allocation->stored_to = offset + size;
}

/* These move one element of at most 8 bytes, with all that is tracked about it. */
struct datum region_read(struct machine *machine, const struct region *region, uint64_t offset,
                         unsigned size, bool is_float);
void region_write(struct machine *machine, const struct region *region, uint64_t offset,
                  unsigned size, const struct datum *datum);
