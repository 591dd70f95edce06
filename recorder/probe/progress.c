#include "recorder/probe/progress.h"

#include <pthread.h>
#include <sys/mman.h>

#include "recorder/probe/allocations.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/collectives.h"
#include "recorder/probe/settings.h"

enum {
    MAX_CONTEXTS = 32
};

/* One context's work that may write to pinned memory. */
struct writers {
    _Atomic(CUcontext) context;
    _Atomic uint64_t last, waited_until; /* calls */
    _Atomic(CUstream) stream;            /* of all those in between, if they share one; else NULL */
};

static struct progress {
    _Atomic(void *) marks; /* the low half of the last call that a stream finished */
    atomic_int captures;
    atomic_bool fault_reported, has_marked;
    /* The first is for calls whose context is not known yet; a wait in any context covers it. */
    struct writers writers[MAX_CONTEXTS];
    atomic_uint context_count; /* after the first */
} progress;

bool progress_is_capturing(void)
{
    return atomic_load_explicit(&progress.captures, memory_order_relaxed) > 0;
}

bool progress_ends_capture(const struct capture *capture)
{
    return capture->function->action == ACTION_END_CAPTURE &&
           (capture->succeeded || capture->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
            capture->result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

bool progress_may_use(CUstream stream)
{
    CUstreamCaptureStatus status;
    return !progress_is_capturing() && driver() &&
           driver()->cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

/* With CUPTI absent, a static runtime's capture shows only in the stream's own state. */
bool progress_may_wait(const struct capture *capture)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (progress_is_capturing())
        return false;
    if (capture->sighting->by_cupti || !driver())
        return true;
    return driver()->cuStreamIsCapturing(driver_stream_of(capture), &status) !=
               CUDA_ERROR_STREAM_CAPTURE_IMPLICIT &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

bool progress_host_memory_may_change(void)
{
    for (unsigned i = 0; i <= progress.context_count; i++) {
        if (progress.writers[i].last > progress.writers[i].waited_until)
            return true;
    }
    return false;
}

void progress_share_with_device(_Atomic(void *) *memory, size_t size)
{
    CUdeviceptr address;
    if (!driver() || progress_is_capturing())
        return;
    if (!*memory) {
        void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        void *none = NULL;
        if (pages == MAP_FAILED)
            return;
        if (!atomic_compare_exchange_strong(memory, &none, pages))
            munmap(pages, size);
    }
    if (driver()->cuMemHostGetDevicePointer(&address, *memory, 0) != CUDA_SUCCESS)
        driver()->cuMemHostRegister(*memory, size,
                                    CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static void mark_stream(const struct capture *capture)
{
    CUstream stream = driver_stream_of(capture);
    void *page = progress.marks;
    CUdeviceptr address;
    /* Asked each time: a reset drops the registration, and a write would then ruin the job. */
    if (!page || !progress_may_use(stream) ||
        driver()->cuMemHostGetDevicePointer(&address, page, 0) != CUDA_SUCCESS)
        return;
    uint64_t key = stream == CU_STREAM_PER_THREAD ? (uint64_t)pthread_self() : (uintptr_t)stream;
    uint64_t index = (key * 0x9e3779b97f4a7c15U >> 32) % STREAM_MARKS;
    CUresult status = driver()->cuStreamWriteValue32(stream, address + index * sizeof(uint32_t),
                                                     (uint32_t)capture->frame->number, 0);
    if (status == CUDA_SUCCESS && !progress.has_marked &&
        !atomic_exchange(&progress.has_marked, true))
        channel_send_number("streams_report", 1);
}

void progress_report_fault(uint64_t call, CUresult status)
{
    if (atomic_exchange(&progress.fault_reported, true))
        return;
    channel_write_numbers(RECORD_FAULT, (uint64_t[]){call, status}, 2);
    uint64_t latest = channel_last_call();
    for (size_t i = 0; progress.marks && i < STREAM_MARKS; i++) {
        uint32_t low = ((_Atomic uint32_t *)progress.marks)[i];
        uint64_t finished = latest - (uint32_t)((uint32_t)latest - low);
        if (low)
            channel_write_numbers(RECORD_FINISHED, &finished, 1);
    }
}

static void look_for_fault(const struct capture *capture)
{
    CUresult status = (CUresult)capture->result;
    /* A library does not pass on the device's error. The query neither waits nor clears it. */
    if (api_is_math(capture->function->library)) {
        bool uses_device = capture->function->flags & API_DEVICE ||
                           capture->function->action == ACTION_UNSUPPORTED;
        if (!uses_device || progress_is_capturing() || !driver())
            return;
        status = driver()->cuStreamQuery(CU_STREAM_LEGACY);
    }
    if (api_is_sticky(status))
        progress_report_fault(capture->frame->number, status);
}

static uint64_t number_or_next(const struct capture *capture)
{
    return capture->frame->number ? capture->frame->number : channel_last_call() + 1;
}

static void share_marks(void)
{
    progress.marks = channel_progress()->marks;
    progress_share_with_device(&progress.marks, sizeof channel_progress()->marks);
}

static struct writers *writers_of(CUcontext context)
{
    for (unsigned i = 1; context && i < MAX_CONTEXTS; i++) {
        CUcontext holder = progress.writers[i].context;
        if (!holder &&
            atomic_compare_exchange_strong(&progress.writers[i].context, &holder, context)) {
            progress.context_count++;
            holder = context;
        }
        if (holder == context)
            return &progress.writers[i];
    }
    return &progress.writers[0];
}

static void note_host_writer(const struct capture *capture)
{
    struct writers *writers = writers_of(driver_context_of(capture));
    CUstream stream = driver_stream_of(capture);
    /* Each thread or card has one of these. A call with no row counts as on one. */
    if (stream == CU_STREAM_PER_THREAD || stream == CU_STREAM_LEGACY)
        stream = NULL;
    bool is_first = writers->last <= writers->waited_until;
    writers->last = number_or_next(capture);
    if (is_first || writers->stream != stream)
        writers->stream = is_first ? stream : NULL;
}

/* A wait for the device covers one context, and so does its end. */
static void note_wait(const struct capture *capture)
{
    CUcontext context = (CUcontext)capture_word(capture, ROLE_CONTEXT);
    CUstream stream = capture_has(capture, ROLE_STREAM) ? driver_stream_of(capture) : NULL;
    context = context || stream ? context : driver_context_of(capture);
    for (unsigned i = 0; i <= progress.context_count; i++) {
        struct writers *writers = &progress.writers[i];
        if (stream ? writers->stream == stream : !i || writers->context == context)
            writers->waited_until = capture->frame->number;
    }
}

void progress_on_enter(struct capture *capture)
{
    const struct api_function *function = capture->function;
    if (capture->frame->flags & (CALL_INNER | CALL_DELEGATED) ||
        (capture->frame->flags & CALL_CAPTURING && function->action != ACTION_UNSUPPORTED))
        return;
    if (function->action == ACTION_BEGIN_CAPTURE)
        progress.captures++;
    else if (api_runs_kernels(function) || function->action == ACTION_HOST_FUNCTION ||
             function->action == ACTION_UNSUPPORTED ||
             (function->action == ACTION_COPY && function->flags & API_ASYNC &&
              allocations_at(capture_word(capture, ROLE_TO)).kind >= REGION_PINNED))
        note_host_writer(capture);
}

void progress_on_exit(struct capture *capture)
{
    enum api_action action = capture->function->action;
    bool interposed = !capture->sighting->by_cupti;
    if (action == ACTION_BEGIN_CAPTURE && !capture->succeeded)
        progress.captures--;
    if (progress_ends_capture(capture) && progress_is_capturing())
        progress.captures--;

    if (!capture->succeeded)
        look_for_fault(capture);
    else if (action == ACTION_ALLOCATE && interposed && settings()->with_marks)
        share_marks();
    else if (api_runs_kernels(capture->function) && interposed && capture->frame->number &&
             !collectives_holds_back(capture))
        mark_stream(capture);
    else if ((action == ACTION_FINISH || action == ACTION_RESET) && capture->frame->number &&
             !capture_has(capture, ROLE_EVENT) && !capture_has(capture, ROLE_DEVICE))
        note_wait(capture);
}

void progress_forget_after_fork(void)
{
    progress = (struct progress){.marks = NULL};
}
