#include "recorder/probe/setters.h"

#include "recorder/probe/channel_in_place.h"
#include "recorder/probe/checkpoints.h"
#include "recorder/probe/handles.h"
#include "recorder/probe/pause.h"
#include "recorder/probe/slots.h"
#include "recorder/probe/stubs.h"
#include "recorder/probe/thread.h"

enum {
    MOST_WORD_BYTES = BRIEF_SLOTS * (1 + RECORD_MAX_NUMBER_BYTES),
    SETTERS_PER_READING = 16,
};

void setters_take_over(size_t stub, const struct frame *frame)
{
    if (frame->function && frame->number && !(frame->flags & CALL_INNER) &&
        !frame->thread->origin.size) {
        struct short_number id = encode_short(frame->thread->id);
        frame->thread->origin = (struct short_number){id.bytes << 16, id.size + 2};
    }
    if (frame->thread->origin.size && !stub_is_setter[stub])
        stub_is_setter[stub] = true;
}

/* Reading the clock is the dearest step, so most setters take the thread's last reading. */
static inline uint64_t time_setter(struct thread *thread)
{
    return thread->setters++ % SETTERS_PER_READING ? thread->clock.latest_ns
                                                   : clock_read(&thread->clock);
}

/* What the exit repeats of the entry. */
struct stamp {
    struct short_number call, time;
};

static inline uint8_t *put_arguments(uint8_t *at, struct thread *thread, const uint64_t *slots,
                                     unsigned count)
{
    *at = 0;
    at = put_near(at + 1, &thread->near_descriptor, slots[0]);
#pragma GCC unroll 16
    for (unsigned i = 1; i < BRIEF_SLOTS - SPARE_SLOTS; i++) {
        if (i == count)
            break;
        uint32_t word = (uint32_t)slots[i];
        if (word < 0x80) {
            memcpy(at, &(uint16_t){(uint16_t)(i << 1 | word << 8)}, sizeof(uint16_t));
            at += sizeof(uint16_t);
        } else {
            at = put_number_argument(at, i, (uint64_t)(int32_t)word);
        }
    }
    return at;
}

/* Gives the call's number, or 0 if the record cannot go the short way. */
static inline uint64_t try_entry(struct thread *thread, size_t function, const uint64_t *slots,
                                 struct stamp *stamp)
{
    uint64_t call = 0;
    uint64_t time = session_time(time_setter(thread));
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (in_place_fits(MOST_WORD_BYTES) && !(time >> SHORT_BITS)) {
        call = number_call();
        *stamp = (struct stamp){encode_near(&channel.near_call, call),
                                encode_near(&channel.near_time, time)};
        uint8_t *start = in_place_begin();
        uint8_t *at = put_short(put_number(start + RECORD_HEADER_BYTES, function), stamp->call);
        at = put_short(put_short(at, thread->origin), stamp->time);
        at = put_arguments(at, thread, slots, api_functions[function].parameter_count);
        in_place_end(RECORD_ENTER, start, at);
    }
    spin_lock_release(hold);
    return call;
}

static inline bool try_exit(const struct stamp *stamp)
{
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    bool fits = in_place_fits(0);
    if (fits) {
        uint8_t *start = in_place_begin();
        uint8_t *at = put_number(start + RECORD_HEADER_BYTES, 0);
        in_place_end(RECORD_EXIT, start, put_short(put_short(at, stamp->call), stamp->time));
    }
    spin_lock_release(hold);
    return fits;
}

static struct sighting sighting_of(size_t stub, const uint64_t *slots)
{
    return (struct sighting){.function = &api_functions[stub / STUBS_PER_FUNCTION],
                             .arguments = slots,
                             .target = stub_targets[stub]};
}

__attribute__((noinline, cold)) static uint64_t go_the_usual_way(size_t stub, const uint64_t *slots)
{
    struct sighting sighting = sighting_of(stub, slots);
    struct frame *frame = call_enter_on_host(&sighting);
    uint64_t result = invoke_with_slots(sighting.target, slots);
    if (frame) {
        setters_take_over(stub, frame);
        call_exit(frame, &sighting, result);
    }
    return result;
}

__attribute__((noinline, cold)) static uint64_t
exit_the_usual_way(size_t stub, const uint64_t *slots, struct frame *frame, uint64_t result)
{
    struct sighting sighting = sighting_of(stub, slots);
    call_exit(frame, &sighting, result);
    return result;
}

__attribute__((noinline, cold)) static void look_at_checkpoints(size_t stub, const uint64_t *slots,
                                                                struct frame *frame)
{
    struct sighting sighting = sighting_of(stub, slots);
    struct capture capture;
    struct guard guard = guard_enter();
    capture_begin(&capture, &sighting, frame);
    checkpoints_on_host_call(&capture);
    guard_leave(guard);
}

/* Keeps a signal handler's calls out, as guard_enter() does. Nothing under it changes errno. */
static inline void set_guard(struct thread *thread, bool is_held)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->guarded = is_held;
    atomic_signal_fence(memory_order_seq_cst);
}

__attribute__((used, aligned(64))) uint64_t probe_enter_setter(EIGHT_SLOTS(a), EIGHT_SLOTS(b),
                                                               double stub_bits)
{
    const uint64_t slots[] = {EIGHT(a), EIGHT(b)};
    uint64_t stub;
    memcpy(&stub, &stub_bits, sizeof stub);
    const struct api_function *function = &api_functions[stub / STUBS_PER_FUNCTION];
    struct thread *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* or the compiler would look the address up again at each use */
    if (thread->guarded || thread->depth || !thread->origin.size || channel.header->closed ||
        pause_was_noted())
        return go_the_usual_way(stub, slots);

    set_guard(thread, true);
    struct stamp stamp;
    uint64_t call = try_entry(thread, stub / STUBS_PER_FUNCTION, slots, &stamp);
    if (!call) {
        set_guard(thread, false);
        return go_the_usual_way(stub, slots);
    }
    struct frame *frame = thread_push_outermost(thread, function);
    frame->number = call;
    set_guard(thread, false);
    if (call % HOST_CALLS_PER_LOOK == 0)
        look_at_checkpoints(stub, slots, frame);

    uint64_t result = invoke_with_slots(stub_targets[stub], slots);

    if ((uint32_t)result || !frame->function)
        return exit_the_usual_way(stub, slots, frame, result);
    set_guard(thread, true);
    if (!try_exit(&stamp)) {
        set_guard(thread, false);
        return exit_the_usual_way(stub, slots, frame, result);
    }
    if (function->role_positions[ROLE_ELEMENT] >= 0)
        handles_note_type(slots[0], (uint8_t)slots[function->role_positions[ROLE_ELEMENT]]);
    thread->depth = 0;
    set_guard(thread, false);
    return result;
}
