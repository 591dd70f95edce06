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
};

void setters_take_over(size_t stub, const struct frame *frame)
{
    if (frame->function && frame->number && !(frame->flags & CALL_INNER)) {
        frame->thread->has_set = true;
        atomic_store_explicit(&stub_is_setter[stub], true, memory_order_release);
    }
}

/* Gives the call's number, or 0 if the record cannot go the short way. */
static inline uint64_t try_entry(const struct call_opening *opening, const uint64_t *slots)
{
    uint64_t call = 0;
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    if (in_place_fits(MOST_WORD_BYTES)) {
        uint64_t signature =
            atomic_load_explicit(&signatures[opening->function], memory_order_relaxed);
        call = number_call();
        uint8_t *start = in_place_begin();
        uint8_t *arguments = in_place_entry(start, opening, call);
        in_place_end(RECORD_ENTER, start, signature_put_words(arguments, signature, slots));
    }
    spin_lock_release(hold);
    return call;
}

static inline bool try_exit(uint64_t call, uint64_t now_ns)
{
    atomic_bool *hold = spin_lock_take(&channel.call_lock);
    bool fits = in_place_fits(0);
    if (fits) {
        uint8_t *start = in_place_begin();
        in_place_end(RECORD_EXIT, start, in_place_exit(start, 0, call, now_ns));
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
    struct frame *frame = call_enter(&sighting);
    uint64_t result = invoke_with_slots(sighting.target, slots);
    if (frame)
        call_exit(frame, &sighting, result);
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

__attribute__((used)) uint64_t probe_enter_setter(EIGHT_SLOTS(a), EIGHT_SLOTS(b), double stub_bits)
{
    const uint64_t slots[] = {EIGHT(a), EIGHT(b)};
    uint64_t stub;
    memcpy(&stub, &stub_bits, sizeof stub);
    const struct api_function *function = &api_functions[stub / STUBS_PER_FUNCTION];
    struct thread *thread = &this_thread;
    __asm__("" : "+r"(thread)); /* or the compiler would look the address up again at each use */
    if (thread->guarded || thread->depth || !thread->has_set || channel.header->closed ||
        pause_was_noted())
        return go_the_usual_way(stub, slots);

    set_guard(thread, true);
    uint64_t now_ns = clock_read(&thread->clock);
    uint64_t call =
        try_entry(&(struct call_opening){.function = (unsigned)(stub / STUBS_PER_FUNCTION),
                                         .thread = thread->id,
                                         .now_ns = now_ns},
                  slots);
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
    if (!try_exit(call, now_ns)) {
        set_guard(thread, false);
        return exit_the_usual_way(stub, slots, frame, result);
    }
    if (function->role_positions[ROLE_ELEMENT] >= 0)
        handles_note_type(slots[0], (uint8_t)slots[function->role_positions[ROLE_ELEMENT]]);
    thread->depth = 0;
    set_guard(thread, false);
    return result;
}
