/* The short way into the call ring: a record is put together in the ring itself. Needs its lock. */
#pragma once

#include "recorder/probe/channel.h"
#include "recorder/probe/channel_state.h"

enum {
    PREFETCH_BYTES = 512
};

/* Whether a record with that many bytes of arguments can go this way. */
static inline bool in_place_fits(size_t size)
{
    return __builtin_expect(
        channel.calls.head + sizeof(struct prefix) + size <= channel.clear_until, true);
}

static inline uint64_t number_call(void)
{
    return atomic_fetch_add(&channel.header->last_call, 1) + 1;
}

static inline uint8_t *in_place_begin(void)
{
    uint8_t *start = channel.calls.bytes + channel.calls.head % CALL_RING_BYTES;
    /* The collector's core last had these lines, and a lock would wait for each in turn. */
#if defined(__x86_64__)
    __asm__("prefetchw %c1(%0)" : : "r"(start), "i"(PREFETCH_BYTES));
#else
    __builtin_prefetch(start + PREFETCH_BYTES, 1);
#endif
    return start;
}

static inline void in_place_end(enum record_type type, uint8_t *start, const uint8_t *end)
{
    size_t length = (size_t)(end - start);
    uint64_t head = channel.calls.head += length;
    uint32_t header = record_header(type, length - RECORD_HEADER_BYTES);
    memcpy(start, &header, sizeof header);
    atomic_store_explicit(&channel.calls.ring->head, head, memory_order_release);
}
