/*
 * The CPU device's address space. A device address is only ever a key into it, never a host
 * pointer. Not thread-safe.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "replayer/cpu/tensor_blocks.h"

enum allocation_kind {
    ALLOCATION_DEVICE,
    ALLOCATION_HOST_VISIBLE, /* pinned or managed */
    ALLOCATION_GLOBAL_VARIABLE,
    ALLOCATION_CONSTANT_VARIABLE,
};

/* Stays valid until the memory is destroyed, or until it is freed and its address used again. */
struct allocation {
    uint64_t base, size;
    enum allocation_kind kind;
    bool freed;
    char *name;                 /* a variable's, or NULL; freed with the allocation */
    uint64_t made_by, freed_by; /* call numbers; these and the next two are the owner's */
    uint64_t card;
    bool holds_own_results; /* computed here, since the last snapshot of it */
    uint8_t *bytes;         /* NULL once freed */
    uint8_t *known;         /* a bit per byte; NULL in unchecked memory, where all is known */
    /* The offsets that kernels stored to, as a span; empty when equal. The owner resets it. */
    uint64_t stored_from, stored_to;
    /* Virtual memory: only the addresses in `mapped` are there, and each run is a buffer. */
    bool is_arena;
    ranges mapped;
    /* The offsets at which a byte that is not known is uninitialised. The words are the owner's. */
    ranges unset;
};

struct memory;

/*
 * Checked memory tracks unknown bytes and remembers what was freed; it is the replayer's.
 * Unchecked memory does neither, like a card; it is the emulator's.
 */
struct memory *memory_create(bool checked);
void memory_destroy(struct memory *memory);
bool memory_is_checked(const struct memory *memory);

/*
 * Adds [base, base + size) with unknown contents. Host pages are taken only when touched.
 * `backing` is NULL, or bytes that the caller owns. Returns NULL when the range is empty, wraps,
 * overlaps a live allocation or cannot be backed.
 */
struct allocation *memory_add(struct memory *memory, uint64_t base, uint64_t size,
                              enum allocation_kind kind, void *backing);
void memory_free(struct memory *memory, struct allocation *allocation);

/* The allocation that holds the address, live or freed; or NULL. */
struct allocation *memory_at(const struct memory *memory, uint64_t address);

/* What an access is held to: a tensor where the job's allocator told of one, else an allocation. */
struct buffer {
    uint64_t base, size; /* for a tensor, the size that was asked for */
    bool freed;
    struct allocation *allocation;     /* has the bytes; NULL when there is no buffer */
    const struct tensor_block *tensor; /* or NULL; lasts until the allocator's next event */
};

/* An address in the padding after a tensor gives that tensor, so it may lie past `size`. */
struct buffer memory_buffer_at(const struct memory *memory, uint64_t address);
struct tensor_blocks *memory_tensors(struct memory *memory);

/* What kernels take with malloc lies from here on, where no card maps memory. */
#define KERNEL_HEAP_START UINT64_C(0x00c0000000000000)

struct kernel_heap {
    uint64_t used_addresses, live_bytes, blocks;
};

struct kernel_heap *memory_kernel_heap(struct memory *memory);

static inline struct buffer buffer_of(struct allocation *allocation)
{
    return (struct buffer){allocation->base, allocation->size, allocation->freed, allocation, NULL};
}

/* Tells it from the other buffers that there are now. */
static inline uint64_t buffer_key(struct buffer buffer)
{
    return buffer.base << 1 | (buffer.tensor != NULL);
}

static inline bool buffer_holds(struct buffer buffer, uint64_t address, uint64_t size)
{
    return address - buffer.base < buffer.size && size <= buffer.size - (address - buffer.base);
}

/* All allocations, live and freed, in address order. */
size_t memory_count(const struct memory *memory);
struct allocation *memory_item(const struct memory *memory, size_t index);

/* The index of the first allocation that ends after the address; memory_count() if none does. */
size_t memory_seek(const struct memory *memory, uint64_t address);

/* These take ranges that lie inside live allocations. */
void allocation_set_known(struct allocation *allocation, uint64_t offset, uint64_t size,
                          bool known);
bool allocation_is_known(const struct allocation *allocation, uint64_t offset, uint64_t size);

/* Says that the bytes there which are not known are uninitialised, until they are made unknown. */
void allocation_mark_unset(struct allocation *allocation, uint64_t offset, uint64_t size,
                           uint64_t word);

/* Finds the first run of uninitialised bytes from `offset` on, cut off at `end`. */
bool allocation_find_unset(const struct allocation *allocation, uint64_t offset, uint64_t end,
                           struct range *run);

static inline bool allocation_uninitialised(const struct allocation *allocation, uint64_t offset,
                                            uint64_t size)
{
    return allocation_find_unset(allocation, offset, offset + size, &(struct range){0});
}

/* Copies bytes together with whether they are known. The ranges may overlap. */
void allocation_copy(struct allocation *to, uint64_t to_offset, const struct allocation *from,
                     uint64_t from_offset, uint64_t size);
