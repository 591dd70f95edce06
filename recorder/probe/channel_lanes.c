/* The writing end of a ring, and the wait for the collector when it is full. */
#include "recorder/probe/channel_state.h"
#include "recorder/probe/settings.h"

enum {
    WAIT_STEP_MS = 10,
    BUSY_COLLECTOR_FACTOR = 12, /* how much longer to wait for one that is getting on */
};

bool keep_waiting(struct wait *wait, _Atomic uint32_t *word, uint32_t seen)
{
    uint32_t heartbeat = channel.header->heartbeat;
    if (channel.header->closed || channel.given_up_at == (uint64_t)heartbeat + 1)
        return false;
    uint64_t now = monotonic_ns();
    if (!wait->began_ns || heartbeat != wait->heartbeat)
        *wait = (struct wait){wait->began_ns ? wait->began_ns : now, now, heartbeat};
    uint64_t patience = settings()->patience_ns;
    if (now - wait->progress_ns > patience ||
        now - wait->began_ns > BUSY_COLLECTOR_FACTOR * patience) {
        channel.given_up_at = (uint64_t)heartbeat + 1;
        return false;
    }
    futex_signal(&channel.header->doorbell);
    futex_wait(word, seen, WAIT_STEP_MS);
    return true;
}

static bool wait_for_room(struct lane *lane, size_t size, size_t usable)
{
    struct wait wait = {0};
    uint32_t drains;
    do {
        drains = lane->ring->drains;
        lane->known_tail = lane->ring->tail;
        if (lane->head + size - lane->known_tail <= usable)
            return true;
    } while (size <= usable && keep_waiting(&wait, &lane->ring->drains, drains));
    return false;
}

size_t lane_usable_bytes(const struct lane *lane, bool vital)
{
    return vital ? lane->capacity : lane->capacity - lane->capacity / RING_PARTS;
}

bool lane_make_room(struct lane *lane, size_t size, bool vital)
{
    size_t usable = lane_usable_bytes(lane, vital);
    return lane->head + size - lane->known_tail <= usable || wait_for_room(lane, size, usable);
}

static void append(struct lane *lane, const void *bytes, size_t size)
{
    size_t at = lane->head & (lane->capacity - 1);
    size_t first = size < lane->capacity - at ? size : lane->capacity - at;
    if (first)
        memcpy(lane->bytes + at, bytes, first);
    if (first < size)
        memcpy(lane->bytes, (const uint8_t *)bytes + first, size - first);
    lane->head += size;
}

void set_prefix(struct prefix *prefix, const uint64_t *numbers, size_t count)
{
    uint8_t *at = prefix->bytes + RECORD_HEADER_BYTES;
    for (size_t i = 0; i < count; i++)
        at = put_number(at, numbers[i]);
    prefix->size = (size_t)(at - prefix->bytes);
}

void lane_publish(struct lane *lane, unsigned type, struct prefix *prefix, const void *rest,
                  size_t size)
{
    uint64_t before = lane->head;
    uint32_t header = record_header(type, prefix->size - RECORD_HEADER_BYTES + size);
    memcpy(prefix->bytes, &header, sizeof header);
    append(lane, prefix->bytes, prefix->size);
    append(lane, rest, size);
    atomic_store_explicit(&lane->ring->head, lane->head, memory_order_release);
    /* The collector also looks by itself, so it is woken only for each part of the ring. */
    if ((before ^ lane->head) >= lane->capacity / RING_PARTS)
        futex_signal(&channel.header->doorbell);
}
