/* The records of the call ring. Their order there is the order of the process's calls. */
#include "recorder/probe/channel_in_place.h"

/* Makes room in the call ring and marks any gap before it, or else counts a drop. */
static bool admit(size_t size, bool vital)
{
    if (!lane_make_room(&channel.calls, 2 * sizeof(struct prefix) + size, vital)) {
        channel.slot->unmarked_drops++;
        channel.clear_until = 0;
        return false;
    }
    uint64_t drops = channel.slot->unmarked_drops;
    if (drops) {
        struct prefix gap;
        set_prefix(&gap, &drops, 1);
        lane_publish(&channel.calls, RECORD_GAP, &gap, NULL, 0);
        channel.slot->unmarked_drops = 0;
    }
    return true;
}

/* Takes an admitted record, and finds how far the next ones can go the short way. */
static void write_anywhere(enum record_type type, const uint64_t *numbers, size_t count,
                           const uint8_t *rest, size_t size)
{
    struct lane *lane = &channel.calls;
    struct prefix prefix;
    set_prefix(&prefix, numbers, count);
    lane_publish(lane, type, &prefix, rest, size);
    uint64_t end_of_part = lane->head | (lane->capacity / RING_PARTS - 1);
    uint64_t end_of_room = lane->known_tail + lane_usable_bytes(lane, false);
    channel.clear_until = end_of_part < end_of_room ? end_of_part : end_of_room;
}

static inline uint8_t *put_arguments(uint8_t *at, const uint8_t *arguments, size_t size)
{
    if (size)
        memcpy(at, arguments, size);
    return at + size;
}

__attribute__((noinline, cold)) static uint64_t enter_anywhere(const struct call_opening *opening,
                                                               const uint8_t *arguments,
                                                               size_t size, bool vital)
{
    if (!admit(size, vital))
        return 0;
    uint64_t number = number_call();
    uint64_t numbers[] = {opening->function, number,          opening->parent,
                          opening->flags,    opening->thread, session_time(opening->now_ns)};
    write_anywhere(RECORD_ENTER, numbers, sizeof numbers / sizeof *numbers, arguments, size);
    return number;
}

uint64_t channel_enter(const struct call_opening *opening, const uint8_t *arguments, size_t size,
                       bool vital)
{
    uint64_t number;
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (in_place_fits(size)) {
        number = number_call();
        uint8_t *start = in_place_begin();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, opening->function);
        at = put_near(at, &channel.near_call, number);
        at = put_number(at, opening->parent);
        at = put_number(at, opening->flags);
        at = put_number(at, opening->thread);
        at = put_near(at, &channel.near_time, session_time(opening->now_ns));
        in_place_end(RECORD_ENTER, start, put_arguments(at, arguments, size));
    } else {
        number = enter_anywhere(opening, arguments, size, vital);
    }
    spin_lock_release(hold);
    return number;
}

/* Every exit may use the kept room, so that a recorded call is seen to return. */
void channel_exit(uint64_t status, uint64_t call, uint64_t now_ns, const uint8_t *arguments,
                  size_t size)
{
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (in_place_fits(size)) {
        uint8_t *start = in_place_begin();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, status);
        at = put_near(at, &channel.near_call, call);
        at = put_near(at, &channel.near_time, session_time(now_ns));
        in_place_end(RECORD_EXIT, start, put_arguments(at, arguments, size));
    } else if (admit(size, true)) {
        write_anywhere(RECORD_EXIT, (uint64_t[]){status, call, session_time(now_ns)}, 3, arguments,
                       size);
    }
    spin_lock_release(hold);
}

void channel_write(enum record_type type, const uint8_t *body, size_t size, bool vital)
{
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (admit(size, vital))
        write_anywhere(type, NULL, 0, body, size);
    spin_lock_release(hold);
}

void channel_write_numbers(enum record_type type, const uint64_t *numbers, size_t count)
{
    uint8_t body[8 * RECORD_MAX_NUMBER_BYTES];
    uint8_t *at = body;
    for (size_t i = 0; i < count; i++)
        at = put_number(at, numbers[i]);
    channel_write(type, body, (size_t)(at - body), type == RECORD_FAULT);
}
