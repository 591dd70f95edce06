#include "recorder/probe/stacks.h"

#include "recorder/probe/channel.h"
#include "recorder/probe/frames.h"
#include "recorder/probe/native_stack.h"
#include "recorder/probe/python_stack.h"
#include "recorder/probe/settings.h"

enum {
    MAX_LENDERS = 16,
};

/*
 * Autograd's threads run no Python, so they borrow the stack of the thread that waits for them.
 * That thread cannot leave backward() and come back unnoticed, since both make CUDA calls.
 */
static struct lenders {
    _Atomic(void *) threads[MAX_LENDERS]; /* the latest with a Python stack */
    _Atomic size_t next;
    _Atomic uint64_t activity;
} lenders;

static _Thread_local struct {
    bool is_lender;
    size_t lender_index;
    enum {
        OWNER_UNKNOWN,
        OWNER_PYTORCH,
        OWNER_OTHER
    } owner;
    uint64_t borrowed, borrowed_at;
} this_thread;

static void lend(void *thread)
{
    if (this_thread.is_lender && lenders.threads[this_thread.lender_index] == thread)
        return;
    this_thread.is_lender = true;
    this_thread.lender_index = lenders.next++ % MAX_LENDERS;
    lenders.threads[this_thread.lender_index] = thread;
    lenders.activity++;
}

/* With several threads in backward() at different places, it is not known whose work this is. */
static uint64_t find_waiting_stack(void *own_thread)
{
    uint64_t found = 0;
    for (size_t i = 0; i < MAX_LENDERS; i++) {
        void *thread = lenders.threads[i];
        uint64_t stack = thread && thread != own_thread ? python_stack_in_backward(thread) : 0;
        if (stack && found && stack != found)
            return 0;
        found = stack ? stack : found;
    }
    return found;
}

static uint64_t borrow(void *own_thread)
{
    uint64_t activity = lenders.activity;
    if (activity == this_thread.borrowed_at)
        return this_thread.borrowed;
    if (this_thread.owner == OWNER_UNKNOWN)
        this_thread.owner =
            native_stack_passes_through("libtorch_cpu") ? OWNER_PYTORCH : OWNER_OTHER;
    this_thread.is_lender &= this_thread.owner != OWNER_PYTORCH;
    this_thread.borrowed_at = activity;
    return this_thread.borrowed =
               this_thread.owner == OWNER_PYTORCH ? find_waiting_stack(own_thread) : 0;
}

static uint64_t own_python_stack(void)
{
    void *thread = python_this_thread();
    return thread ? python_own_stack(thread) : 0;
}

uint64_t stacks_current(void)
{
    if (!settings()->with_stacks)
        return 0;
    void *thread = python_this_thread();
    /* Looking costs a system call here, and a native stack that had no Python in it never has. */
    if (this_thread.owner == OWNER_PYTORCH)
        return native_stack(borrow(thread), own_python_stack);
    uint64_t stack = thread ? python_own_stack(thread) : 0;
    if (!stack)
        return native_stack(borrow(thread), NULL);
    lend(thread);
    return stack;
}

/* Calls that can be guilty or own a buffer. The far more frequent others get one when they fail. */
static bool always_has_stack(const struct api_function *function)
{
    switch (function->action) {
    case ACTION_UNSUPPORTED:
    case ACTION_ALLOCATE:
    case ACTION_RELEASE:
    case ACTION_COPY:
    case ACTION_FILL:
    case ACTION_LAUNCH:
    case ACTION_ADD_NODE:
    case ACTION_SET_NODE:
    case ACTION_LAUNCH_GRAPH:
        return true;
    default:
        return function->flags & API_WORK;
    }
}

static void write_stack(uint64_t call)
{
    uint64_t stack = call ? stacks_current() : 0;
    if (stack)
        channel_write_numbers(RECORD_STACK, (uint64_t[]){call, stack}, 2);
}

void stacks_on_enter(const struct capture *capture)
{
    if (always_has_stack(capture->function))
        write_stack(capture->frame->number);
    if (!api_is_math(capture->function->library) && this_thread.is_lender)
        atomic_fetch_add_explicit(&lenders.activity, 1, memory_order_relaxed);
}

void stacks_on_failure(const struct capture *capture)
{
    if (!always_has_stack(capture->function) &&
        api_is_failure(capture->function, (int64_t)capture->result))
        write_stack(capture->frame->number);
}

void stacks_forget_after_fork(void)
{
    memset(&lenders, 0, sizeof lenders);
    memset(&this_thread, 0, sizeof this_thread);
    frames_forget_after_fork();
    native_forget_after_fork();
}
