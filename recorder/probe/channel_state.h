/* The channel's state, and what its files share. */
#pragma once

#include <pthread.h>

#include "recorder/probe/near_number.h"
#include "recorder/probe/spin_lock.h"
#include "recorder/session.h"

enum {
    MAX_PREFIX_BYTES = 6 * RECORD_MAX_NUMBER_BYTES,
};

enum channel_state {
    CHANNEL_UNTRIED,
    CHANNEL_OPEN,
    CHANNEL_UNAVAILABLE,
};

/* This process's end of a ring. */
struct lane {
    struct ring *ring;
    uint8_t *bytes;
    size_t capacity;
    uint64_t head, known_tail;
};

struct channel {
    _Atomic enum channel_state state;
    bool forked;
    struct session_header *header;
    struct slot *slot;
    _Atomic uint32_t pauses;
    pthread_mutex_t joining;
    /* After a wait has run out, there is no other until the heartbeat has moved. */
    _Atomic uint64_t given_up_at;
    uint32_t questions;

    _Alignas(64) pthread_mutex_t bulk_lock; /* it guards the next two */
    struct lane bulk;
    uint8_t *staging; /* a chunk */

    _Alignas(64) struct spin_lock call_lock; /* it guards the rest */
    struct lane calls;
    uint64_t clear_until; /* before it, a record needs no wait, wrap, gap or doorbell */
    struct near_number near_call, near_time;
};

/* Said to be hidden, or each use would first look its address up. */
extern struct channel channel __attribute__((visibility("hidden")));

static inline uint64_t session_time(uint64_t monotonic_ns)
{
    return monotonic_ns - channel.header->start_ns;
}

/* channel_lanes.c */

/* A zeroed one has not begun. */
struct wait {
    uint64_t began_ns, progress_ns;
    uint32_t heartbeat;
};

/* Sleeps a step, unless the word has changed. False when it is time to give up. */
bool keep_waiting(struct wait *wait, _Atomic uint32_t *word, uint32_t seen);

/* The start of a record: room for its header, and then a few numbers. */
struct prefix {
    uint8_t bytes[RECORD_HEADER_BYTES + MAX_PREFIX_BYTES];
    size_t size;
};

void set_prefix(struct prefix *prefix, const uint64_t *numbers, size_t count);

/* The rest need the lane's lock. One part of a ring is kept for vital records. */
size_t lane_usable_bytes(const struct lane *lane, bool vital);
bool lane_make_room(struct lane *lane, size_t size, bool vital);

/* Needs room. */
void lane_publish(struct lane *lane, unsigned type, struct prefix *prefix, const void *rest,
                  size_t size);
