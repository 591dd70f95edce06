/* The records of the call ring. Their order there is the order of the process's calls. */
#include "recorder/probe/channel.h"
#include "recorder/probe/channel_state.h"
#include "recorder/probe/signatures.h"

enum {
    PREFETCH_BYTES = 512,
    MOST_WORD_BYTES = BRIEF_SLOTS * (1 + RECORD_MAX_NUMBER_BYTES),
};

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

/* Whether a record can go the short way: it is then put together in the ring itself. */
static inline bool is_clear(size_t size)
{
    return __builtin_expect(
        channel.calls.head + sizeof(struct prefix) + size <= channel.clear_until, true);
}

static inline uint8_t *begin_in_place(void)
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

static inline void end_in_place(enum record_type type, uint8_t *start, uint8_t *at,
                                const uint8_t *rest, size_t size)
{
    size_t length = (size_t)(at - start) + size;
    uint64_t head = channel.calls.head += length;
    uint32_t header = record_header(type, length - RECORD_HEADER_BYTES);
    memcpy(start, &header, sizeof header);
    if (size)
        memcpy(at, rest, size);
    atomic_store_explicit(&channel.calls.ring->head, head, memory_order_release);
}

static inline uint64_t number_call(void)
{
    return atomic_fetch_add(&channel.header->last_call, 1) + 1;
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

static inline uint8_t *put_opening(uint8_t *start, const struct call_opening *opening, uint64_t number)
{
    uint8_t *at = put_number(start + RECORD_HEADER_BYTES, opening->function);
    at = put_near(at, &channel.near_call, number);
    at = put_number(at, opening->parent);
    at = put_number(at, opening->flags);
    at = put_number(at, opening->thread);
    return put_near(at, &channel.near_time, session_time(opening->now_ns));
}

uint64_t channel_enter(const struct call_opening *opening, const uint8_t *arguments, size_t size,
                       bool vital)
{
    uint64_t number;
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (is_clear(size)) {
        number = number_call();
        uint8_t *start = begin_in_place();
        end_in_place(RECORD_ENTER, start, put_opening(start, opening, number), arguments, size);
    } else {
        number = enter_anywhere(opening, arguments, size, vital);
    }
    spin_lock_release(hold);
    return number;
}

__attribute__((noinline, cold)) static uint64_t
enter_words_anywhere(struct call_opening opening, uint64_t signature, const uint64_t *slots)
{
    uint8_t words[MOST_WORD_BYTES];
    size_t size = (size_t)(signature_put_words(words, signature, slots) - words);
    return enter_anywhere(&opening, words, size, false);
}

uint64_t channel_enter_words(unsigned function, unsigned thread, uint64_t now_ns, uint64_t signature,
                             const uint64_t *slots)
{
    const struct call_opening opening = {.function = function, .thread = thread, .now_ns = now_ns};
    uint64_t number;
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (is_clear(MOST_WORD_BYTES)) {
        number = number_call();
        uint8_t *start = begin_in_place();
        uint8_t *at = signature_put_words(put_opening(start, &opening, number), signature, slots);
        end_in_place(RECORD_ENTER, start, at, NULL, 0);
    } else {
        number = enter_words_anywhere(opening, signature, slots);
    }
    spin_lock_release(hold);
    return number;
}

/* Every exit may use the kept room, so that a recorded call is seen to return. */
__attribute__((noinline, cold)) static void exit_anywhere(uint64_t status, uint64_t call,
                                                          uint64_t now_ns, const uint8_t *arguments,
                                                          size_t size)
{
    if (admit(size, true))
        write_anywhere(RECORD_EXIT, (uint64_t[]){status, call, session_time(now_ns)}, 3, arguments,
                       size);
}

__attribute__((always_inline)) static inline void
write_exit(uint64_t status, uint64_t call, uint64_t now_ns, const uint8_t *arguments, size_t size)
{
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (is_clear(size)) {
        uint8_t *start = begin_in_place();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, status);
        at = put_near(at, &channel.near_call, call);
        at = put_near(at, &channel.near_time, session_time(now_ns));
        end_in_place(RECORD_EXIT, start, at, arguments, size);
    } else {
        exit_anywhere(status, call, now_ns, arguments, size);
    }
    spin_lock_release(hold);
}

void channel_exit(uint64_t status, uint64_t call, uint64_t now_ns, const uint8_t *arguments,
                  size_t size)
{
    write_exit(status, call, now_ns, arguments, size);
}

void channel_exit_at_once(uint64_t call, uint64_t now_ns)
{
    write_exit(0, call, now_ns, NULL, 0);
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
