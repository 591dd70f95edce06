#include "emulator/driver/queue.h"

#include <signal.h>
#include <unistd.h>

#include "base/map.h"
#include "emulator/driver/calls.h"

enum {
    MAX_PIECES = 1024,
    MAX_BYTES = 256 << 20,
    HOST_FUNCTION_PATIENCE_SECONDS = 1,
    IDLE_SECONDS = 2,
};

static struct map pending;
static struct work *oldest, *newest;
static size_t pending_bytes;
static pthread_cond_t host_function_returned = PTHREAD_COND_INITIALIZER;
static bool skipping_host_functions, watching;

struct work *work_create(const struct work_kind *kind, const void *details, size_t size,
                         size_t extra)
{
    struct work *work = must_alloc(1, sizeof *work + size + extra);
    work->kind = kind;
    work->size = size + extra;
    if (size)
        memcpy(work->details, details, size);
    return work;
}

void work_discard(struct work *work)
{
    ARRAY_FREE(&work->after);
    free(work);
}

static void retire(struct work *work)
{
    *(work->earlier ? &work->earlier->later : &oldest) = work->later;
    *(work->later ? &work->later->earlier : &newest) = work->earlier;
    map_remove(&pending, work->number);
    pending_bytes -= work->size;
    work_discard(work);
}

/* The job's signals stay with the job's threads. */
static bool start_thread(void *(*body)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

static void *run_on_host(void *argument)
{
    struct work *work = argument;
    calls_forbid_on_this_thread();
    pthread_mutex_lock(&driver_lock);
    CUresult fault = work->context->fault;
    pthread_mutex_unlock(&driver_lock);
    work->kind->on_host(work->details, fault);
    pthread_mutex_lock(&driver_lock);
    retire(work);
    pthread_cond_broadcast(&host_function_returned);
    pthread_mutex_unlock(&driver_lock);
    return NULL;
}

static void start(struct work *work)
{
    struct context *context = work->context;
    bool runs = !context->fault || work->kind->survives_fault;
    if (runs && work->kind->on_device) {
        context->fault = work->kind->on_device(work->details);
    } else if (runs && work->kind->on_host && !skipping_host_functions) {
        clock_gettime(CLOCK_REALTIME, &work->patience_ends);
        work->patience_ends.tv_sec += HOST_FUNCTION_PATIENCE_SECONDS;
        work->started = start_thread(run_on_host, work);
        if (work->started)
            return;
        context->fault = CUDA_ERROR_OPERATING_SYSTEM;
    }
    retire(work);
}

bool queue_is_pending(uint64_t number)
{
    return map_get(&pending, number);
}

static uint64_t first_pending(const work_numbers *numbers)
{
    uint64_t first = 0;
    ARRAY_EACH(number, numbers) {
        if ((!first || *number < first) && queue_is_pending(*number))
            first = *number;
    }
    return first;
}

/* False when it is not patient and the host function has had its time. */
static bool await_host_function(const struct work *work, bool patient)
{
    struct timespec deadline = work->patience_ends;
    if (patient)
        return !pthread_cond_wait(&host_function_returned, &driver_lock);
    return !pthread_cond_timedwait(&host_function_returned, &driver_lock, &deadline);
}

static void advance(uint64_t goal, bool patient)
{
    work_numbers path = {0};
    ARRAY_PUSH(&path, goal);
    while (path.count) {
        struct work *work = map_get(&pending, *ARRAY_LAST(&path));
        uint64_t before = work ? first_pending(&work->after) : 0;
        if (!work)
            path.count--;
        else if (before)
            ARRAY_PUSH(&path, before);
        else if (!work->started)
            start(work);
        else if (!await_host_function(work, patient))
            break;
    }
    ARRAY_FREE(&path);
}

void queue_finish(uint64_t number)
{
    advance(number, true);
}

void queue_push_on(uint64_t number)
{
    advance(number, false);
}

/* A NULL context stands for all. Returns whether there was anything to do. */
static bool advance_context(const struct context *context, bool patient)
{
    work_numbers goals = {0};
    for (const struct work *work = oldest; work; work = work->later) {
        if (!context || work->context == context)
            ARRAY_PUSH(&goals, work->number);
    }
    ARRAY_EACH(goal, &goals)
        advance(*goal, patient);
    bool found = goals.count;
    ARRAY_FREE(&goals);
    return found;
}

void queue_finish_context(const struct context *context)
{
    advance_context(context, true);
}

void queue_drain(const struct context *context)
{
    while (advance_context(context, true))
        continue;
}

void queue_drain_at_exit(void)
{
    skipping_host_functions = true;
    advance_context(NULL, false);
    skipping_host_functions = false;
}

void emulator_catch_up(void)
{
    pthread_mutex_lock(&driver_lock);
    if (context_current() && !driver_readiness())
        advance_context(context_current(), false);
    pthread_mutex_unlock(&driver_lock);
}

void queue_make_room(void)
{
    while (pending.count > MAX_PIECES || pending_bytes > MAX_BYTES)
        queue_finish(oldest->number);
}

/* A job may wait for a host function or a flag with no CUDA call, and would then wait for ever. */
static void *watch_for_idle_job(void *unused)
{
    for (bool more = true; more;) {
        uint64_t calls = calls_made();
        sleep(IDLE_SECONDS);
        pthread_mutex_lock(&driver_lock);
        if (calls == calls_made() && !emulator_process_is_exiting())
            advance_context(NULL, false);
        more = watching = pending.count;
        pthread_mutex_unlock(&driver_lock);
    }
    return unused;
}

uint64_t queue_add(struct work *work)
{
    static uint64_t last_number;
    work->number = ++last_number;
    if (!map_put(&pending, work->number, work)) {
        work->context->fault = CUDA_ERROR_OUT_OF_MEMORY;
        work_discard(work);
        return 0;
    }
    work->earlier = newest;
    *(newest ? &newest->later : &oldest) = work;
    newest = work;
    pending_bytes += work->size;
    if (!watching)
        watching = start_thread(watch_for_idle_job, NULL);
    return last_number;
}
