#include "recorder/probe/calls.h"

#include <pthread.h>

#include "recorder/probe/allocations.h"
#include "recorder/probe/captures.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/checkpoints.h"
#include "recorder/probe/collectives.h"
#include "recorder/probe/compiled.h"
#include "recorder/probe/copies.h"
#include "recorder/probe/cupti_tap.h"
#include "recorder/probe/driver.h"
#include "recorder/probe/facts.h"
#include "recorder/probe/graph_inputs.h"
#include "recorder/probe/handles.h"
#include "recorder/probe/host_pointers.h"
#include "recorder/probe/last_error.h"
#include "recorder/probe/launches.h"
#include "recorder/probe/modules.h"
#include "recorder/probe/pause.h"
#include "recorder/probe/progress.h"
#include "recorder/probe/settings.h"
#include "recorder/probe/snapshots.h"
#include "recorder/probe/stacks.h"
#include "recorder/probe/staging.h"
#include "recorder/probe/structs.h"
#include "recorder/probe/tensors.h"
#include "recorder/probe/thread.h"
#include "recorder/probe/torch_operators.h"
#include "recorder/probe/waits.h"

_Thread_local struct thread this_thread;

/* What an action needs besides its row. `succeeded` or `failed` runs before the exit is written. */
static const struct handler {
    void (*entering)(struct capture *capture);
    void (*succeeded)(struct capture *capture);
    void (*failed)(struct capture *capture);
    bool also_inner; /* the runtime loads its modules in nested driver calls */
    bool vital;
} handlers[ACTION_COUNT] = {
    [ACTION_QUERY] = {.entering = tensors_on_query},
    [ACTION_ENTRY_POINT] = {.succeeded = cupti_tap_cover_entry_point},
    [ACTION_MAKE_CONTEXT] = {.vital = true},
    [ACTION_RESET] = {.entering = allocations_on_reset, .vital = true},
    [ACTION_ALLOCATE] = {.succeeded = allocations_on_allocate, .vital = true},
    [ACTION_MAKE_PHYSICAL] = {.vital = true},
    [ACTION_RELEASE] = {.entering = allocations_on_release, .vital = true},
    [ACTION_COPY] = {.entering = copies_on_enter, .succeeded = copies_on_success},
    [ACTION_LOAD] = {.succeeded = modules_on_load, .also_inner = true},
    [ACTION_UNLOAD] = {.entering = modules_on_unload, .also_inner = true},
    [ACTION_FIND_KERNEL] = {.succeeded = modules_on_find_kernel, .also_inner = true},
    [ACTION_NAME_VARIABLE] = {.succeeded = modules_on_name_variable},
    [ACTION_ALIAS] = {.succeeded = modules_on_alias, .also_inner = true},
    [ACTION_LOCATE] = {.entering = copies_name_variable, .vital = true},
    [ACTION_LAUNCH] = {.entering = launches_on_enter, .also_inner = true},
    [ACTION_MAKE_STREAM] = {.vital = true},
    [ACTION_DROP_STREAM] = {.vital = true},
    [ACTION_MAKE_EVENT] = {.vital = true},
    [ACTION_DROP_EVENT] = {.vital = true},
    [ACTION_HOST_FUNCTION] = {.entering = copies_on_host_function},
    [ACTION_MAKE_GRAPH] = {.succeeded = graph_inputs_on_success},
    [ACTION_DROP_GRAPH] = {.succeeded = graph_inputs_on_success},
    [ACTION_ADD_NODE] = {.entering = launches_describe_node},
    [ACTION_SET_NODE] = {.entering = launches_describe_node},
    [ACTION_TUNE_NODE] = {.entering = launches_describe_attribute},
    [ACTION_INSTANTIATE] = {.succeeded = graph_inputs_on_success},
    [ACTION_UPDATE_GRAPH] = {.succeeded = graph_inputs_on_success},
    [ACTION_LAUNCH_GRAPH] = {.succeeded = graph_inputs_on_success},
    [ACTION_LIBRARY] = {.entering = host_pointers_on_enter,
                        .succeeded = handles_on_success,
                        .failed = last_error_on_failure},
    [ACTION_LAST_ERROR] = {.succeeded = last_error_hand_back},
    [ACTION_COMMUNICATOR] = {.entering = collectives_on_control_enter,
                             .succeeded = collectives_on_control_exit,
                             .failed = collectives_on_control_exit,
                             .vital = true},
    [ACTION_COLLECTIVE] = {.entering = collectives_on_enter,
                           .succeeded = collectives_on_exit,
                           .failed = collectives_on_exit},
};

/* Never inlined, or the compiler would look the address up again at each use. */
__attribute__((noinline)) static struct thread *current_thread(void)
{
    struct thread *thread = &this_thread;
    if (!thread->errno_location)
        thread->errno_location = &errno;
    return thread;
}

static inline struct guard guard_thread(struct thread *thread)
{
    struct guard guard = {thread, thread->guarded, *thread->errno_location};
    thread->guarded = true;
    return guard;
}

struct guard guard_enter(void)
{
    return guard_thread(current_thread());
}

void guard_leave(struct guard guard)
{
    guard.thread->guarded = guard.was_held;
    *guard.thread->errno_location = guard.saved_errno;
}

bool guard_is_held(void)
{
    return this_thread.guarded;
}

static bool is_vital(const struct api_function *function)
{
    return handlers[function->action].vital ||
           (function->action == ACTION_LIBRARY &&
            (function->role_positions[ROLE_NEW] >= 0 || function->role_positions[ROLE_GONE] >= 0));
}

/* A call on a descriptor. It is the commonest kind, and few of the hooks concern it. */
static bool stays_on_host(const struct api_function *function)
{
    return function->action == ACTION_LIBRARY && !(function->flags & (API_DEVICE | API_WORK));
}

static inline void run_handler(void (*step)(struct capture *), struct capture *capture)
{
    const struct api_function *function = capture->function;
    bool inner = capture->frame->flags & CALL_INNER;
    if (!step || (inner && !handlers[function->action].also_inner))
        return;
    /* Queries are where PyTorch's allocator is found, and every collective has its number. */
    if (!capture->frame->is_left_out || function->action == ACTION_QUERY ||
        function->action == ACTION_COLLECTIVE || !pause_can_leave_out(function))
        step(capture);
}

static void identify(struct thread *thread)
{
    thread->id = (uint32_t)syscall(SYS_gettid);
    thread->is_main = thread->id == (uint32_t)getpid();
}

bool calls_on_main_thread(void)
{
    struct thread *thread = current_thread();
    if (!thread->id)
        identify(thread);
    return thread->is_main;
}

static void write_entry(struct thread *thread, struct capture *capture, uint64_t parent,
                        uint64_t now_ns)
{
    const struct api_function *function = capture->function;
    if (!thread->id)
        identify(thread);
    struct call_opening opening = {(unsigned)(function - api_functions), capture->frame->flags,
                                   thread->id, parent, now_ns};
    capture->frame->number =
        channel_enter(&opening, capture->bytes, capture->size, is_vital(function));
}

static struct frame *push_frame(struct thread *thread, const struct sighting *sighting,
                                uint64_t *parent)
{
    /* Calls that were under way when CUPTI stopped reporting never have an exit. */
    while (thread->depth && thread->frames[thread->depth - 1].flags & CALL_BY_CUPTI &&
           !sighting->by_cupti && !cupti_tap_is_live())
        thread->depth--;
    struct frame *frame = &thread->frames[thread->depth++];
    *frame = (struct frame){
        .function = sighting->function,
        .flags = sighting->by_cupti ? CALL_BY_CUPTI : 0,
        .in_library = api_is_math(sighting->function->library),
        .thread = thread,
    };
    *parent = 0;
    for (struct frame *outer = thread->frames; outer < frame; outer++) {
        *parent = outer->number ? outer->number : *parent;
        frame->in_library |= outer->in_library;
        frame->is_left_out |= outer->is_left_out;
        if (!(outer->flags & CALL_DELEGATED) && !(outer->function->flags & API_SILENT))
            frame->flags |= CALL_INNER | (outer->flags & CALL_CAPTURING);
    }
    if (!(frame->flags & CALL_INNER) && !*parent && !(sighting->function->flags & API_SILENT))
        frame->is_left_out = pause_leaves_out(sighting->function);
    return frame;
}

static void follow_entry(struct capture *capture, uint64_t parent, uint64_t now_ns)
{
    if (!parent)
        stacks_on_enter(capture);
    checkpoints_on_enter(capture);
    if (!capture->frame->is_left_out)
        snapshots_on_enter(capture);
    graph_inputs_on_enter(capture);
    progress_on_enter(capture);
    waits_on_enter(capture, now_ns);
}

static void follow_exit(struct capture *capture)
{
    const struct api_function *function = capture->function;
    if (!capture->succeeded)
        stacks_on_failure(capture);
    facts_on_exit(capture);
    if (stays_on_host(function) && capture->succeeded)
        return;
    if (progress_is_capturing())
        captures_on_exit(capture);
    waits_on_exit(capture);
    progress_on_exit(capture);
    if (capture->frame->is_left_out)
        pause_note_return();
    else
        snapshots_on_exit(capture);
    checkpoints_on_exit(capture);
    if (function->action == ACTION_ALLOCATE && capture->succeeded)
        torch_operators_on_allocate(capture);
    if (function->action == ACTION_FINISH || !capture->succeeded)
        staging_collect();
}

struct frame *call_enter(const struct sighting *sighting)
{
    const struct api_function *function = sighting->function;
    struct guard guard = guard_enter();
    struct thread *thread = guard.thread;
    bool silent = function->flags & API_SILENT;
    struct frame *frame = NULL;
    /* What NCCL's own threads do is no call of the job's, so they keep the guard. */
    if (sighting->by_cupti && !guard.was_held && !thread->depth)
        guard.was_held = collectives_own_this_thread();
    if (!guard.was_held && thread->depth < MAX_DEPTH && (silent || channel_open())) {
        struct capture capture;
        uint64_t parent;
        frame = push_frame(thread, sighting, &parent);
        capture_begin(&capture, sighting, frame);
        if (!silent && !frame->is_left_out)
            capture_inputs(&capture);
        if (function == &api_functions[API_UNLISTED])
            capture_set_bytes(&capture, ROLE_NAME, sighting->name, strlen(sighting->name));
        if (function->flags & API_UNPACKED && !frame->is_left_out)
            structs_record(&capture);
        if (!stays_on_host(function) && progress_is_capturing() && !(frame->flags & CALL_INNER))
            captures_on_enter(&capture);
        run_handler(handlers[function->action].entering, &capture);
        if (!silent) {
            uint64_t now_ns = clock_read(&thread->clock);
            if (!frame->is_left_out)
                write_entry(thread, &capture, parent, now_ns);
            if (!stays_on_host(function))
                follow_entry(&capture, parent, now_ns);
            else if (frame->number % HOST_CALLS_PER_LOOK == 0)
                checkpoints_on_host_call(&capture);
        }
        capture_end(&capture);
    }
    guard_leave(guard);
    return frame;
}

struct frame *call_enter_on_host(const struct sighting *sighting)
{
    struct thread *thread = current_thread();
    if (thread->guarded || thread->depth || !thread->id || !channel_is_recording() ||
        pause_was_noted())
        return call_enter(sighting);
    struct guard guard = guard_thread(thread);
    struct capture capture;
    struct frame *frame = thread_push_outermost(thread, sighting->function);
    uint64_t now_ns = clock_read(&thread->clock);
    capture_begin(&capture, sighting, frame);
    capture_inputs(&capture);
    write_entry(thread, &capture, 0, now_ns);
    if (frame->number % HOST_CALLS_PER_LOOK == 0)
        checkpoints_on_host_call(&capture);
    capture_end(&capture);
    guard_leave(guard);
    return frame;
}

void call_exit(struct frame *frame, const struct sighting *sighting, uint64_t result)
{
    const struct api_function *function = sighting->function;
    struct guard guard = guard_thread(frame->thread);
    struct capture capture;
    capture_begin(&capture, sighting, frame);
    capture.result = function->flags & API_VOID    ? 0
                     : function->flags & API_VALUE ? result
                                                   : (uint32_t)result;
    capture.succeeded = function->flags & API_VALUE || capture.result == 0;

    /* A job may fork inside a call; the child's copy of that call is not followed further. */
    bool followed = function->flags & API_SILENT || frame->function;
    if (followed && capture.succeeded) {
        if (frame->has_outputs)
            capture_outputs(&capture);
        if (function->flags & API_UNPACKED)
            structs_record(&capture);
        run_handler(handlers[function->action].succeeded, &capture);
    } else if (followed) {
        run_handler(handlers[function->action].failed, &capture);
    }
    if (followed && frame->number)
        channel_exit(capture.result, frame->number, clock_read(&guard.thread->clock), capture.bytes,
                     capture.size);
    if (followed && !(function->flags & API_SILENT) && !(frame->flags & CALL_INNER))
        follow_exit(&capture);
    capture_end(&capture);
    guard.thread->depth = (unsigned)(frame - guard.thread->frames);
    guard_leave(guard);
}

struct frame *calls_entered(const struct api_function *function)
{
    struct thread *thread = &this_thread;
    for (unsigned i = thread->depth; !thread->guarded && i--;) {
        if (thread->frames[i].function == function)
            return &thread->frames[i];
    }
    return NULL;
}

bool calls_is_in_library(void)
{
    const struct thread *thread = &this_thread;
    return thread->guarded || (thread->depth && thread->frames[thread->depth - 1].in_library);
}

void calls_note_unseen(enum api_library library)
{
    static const char *const facts[API_LIBRARY_COUNT] = {"cuda_bypassed",   "cuda_bypassed",
                                                         "cudnn_bypassed",  "cublas_bypassed",
                                                         "cublas_bypassed", "nccl_bypassed"};
    static atomic_bool noted[API_LIBRARY_COUNT];
    struct guard guard = guard_enter();
    if (!atomic_exchange(&noted[library], true) && channel_open())
        channel_send_number(facts[library], 1);
    guard_leave(guard);
}

/* The other threads are gone, and may have held any lock, so each table starts afresh. */
static void start_afresh_in_child(void)
{
    this_thread.id = 0;
    this_thread.origin.size = 0;
    for (; this_thread.depth; this_thread.depth--)
        this_thread.frames[this_thread.depth - 1].function = NULL;
    channel_forget_after_fork();
    checkpoints_forget_after_fork();
    pause_forget_after_fork();
    captures_forget_after_fork();
    allocations_forget_after_fork();
    handles_forget_after_fork();
    modules_forget_after_fork();
    collectives_forget_after_fork();
    compiled_forget_after_fork();
    driver_forget_after_fork();
    progress_forget_after_fork();
    snapshots_forget_after_fork();
    staging_forget_after_fork();
    facts_forget_after_fork();
    tensors_forget_after_fork();
    stacks_forget_after_fork();
}

__attribute__((constructor)) static void start(void)
{
    settings();
    pthread_atfork(NULL, NULL, start_afresh_in_child);
}
