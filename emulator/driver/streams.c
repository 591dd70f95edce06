#include "emulator/driver/streams.h"

#include "emulator/driver/calls.h"
#include "emulator/driver/graphs.h"
#include "emulator/driver/handles.h"

enum {
    MANY_STREAMS = 256,
};

static struct stream *make_stream(struct context *context)
{
    static uint64_t last_id;
    struct stream *stream = must_alloc(1, sizeof *stream);
    stream->context = context;
    stream->id = ++last_id;
    ARRAY_PUSH(&context->streams, stream);
    return stream;
}

/* Its queued work stays queued. */
static void drop_stream(struct stream *stream)
{
    capture_leave(stream);
    handle_remove(HANDLE_STREAM, stream);
    ARRAY_DROP(&stream->context->streams, stream)
    ARRAY_FREE(&stream->frontier);
    free(stream);
}

void streams_drop_all(struct context *context)
{
    while (context->streams.count)
        drop_stream(context->streams.items[0]);
}

/* Threads come and go. An idle default stream holds nothing, and is made again on demand. */
static void forget_idle_thread_streams(struct context *context)
{
    for (size_t at = context->streams.count; at--;) {
        struct stream *stream = context->streams.items[at];
        if (stream->thread && !stream->capture && !queue_is_pending(stream->last))
            drop_stream(stream);
    }
}

static struct stream *default_stream(struct context *context, bool per_thread)
{
    static uint64_t last_thread;
    static _Thread_local uint64_t this_thread;
    if (!this_thread)
        this_thread = ++last_thread;
    ARRAY_EACH(each, &context->streams) {
        if (per_thread ? (*each)->thread == this_thread : (*each)->is_legacy)
            return *each;
    }
    if (context->streams.count > MANY_STREAMS)
        forget_idle_thread_streams(context);
    struct stream *stream = make_stream(context);
    stream->is_legacy = !per_thread;
    stream->thread = per_thread ? this_thread : 0;
    return stream;
}

CUresult stream_find(CUstream handle, struct stream **stream)
{
    if (!handle)
        handle = emulator_call_is_per_thread() ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
    if (handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
        TRY(context_health(context_current()));
        *stream = default_stream(context_current(), handle == CU_STREAM_PER_THREAD);
        return CUDA_SUCCESS;
    }
    *stream = handle_find(HANDLE_STREAM, handle);
    return *stream ? context_health((*stream)->context) : CUDA_ERROR_INVALID_HANDLE;
}

static bool is_ordered_with(const struct stream *stream, const struct stream *other)
{
    if (stream == other)
        return true;
    return (stream->is_legacy || other->is_legacy) &&
           !((stream->flags | other->flags) & CU_STREAM_NON_BLOCKING);
}

/* Adds the pending work that anything issued to the stream now must follow. */
static void add_predecessors(const struct stream *stream, work_numbers *numbers)
{
    ARRAY_EACH(other, &stream->context->streams) {
        if (is_ordered_with(stream, *other) && queue_is_pending((*other)->last))
            ARRAY_PUSH(numbers, (*other)->last);
    }
}

CUresult stream_append(struct stream *stream, struct work *work)
{
    CUresult status = capture_admit_work(stream);
    if (status) {
        work_discard(work);
        return status;
    }
    if (stream->capture) {
        capture_add(stream, (struct content){.type = work->kind->node_type, .work = work});
        return CUDA_SUCCESS;
    }
    work->context = stream->context;
    add_predecessors(stream, &work->after);
    stream->last_waits = work->after.count;
    stream->last = queue_add(work);
    return CUDA_SUCCESS;
}

CUresult stream_settle(struct stream *stream, enum urgency urgency)
{
    struct context *context = stream->context;
    if (urgency == RUN_NOW) {
        TRY(capture_forbid_stream_wait(stream));
        queue_finish(stream->last);
        return context->fault;
    }
    if (urgency == RUN_IF_IDLE && !stream->capture && !stream->last_waits)
        queue_finish(stream->last);
    queue_make_room();
    return CUDA_SUCCESS;
}

CUresult stream_submit(struct stream *stream, struct work *work, enum urgency urgency)
{
    TRY(stream_append(stream, work));
    return stream_settle(stream, urgency);
}

CUresult emulate_cuStreamCreateWithPriority(CUstream *handle, unsigned flags, int priority)
{
    if (!handle || flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    struct stream *stream = make_stream(context_current());
    stream->flags = flags;
    stream->priority = priority < GREATEST_PRIORITY ? GREATEST_PRIORITY : priority;
    if (priority > 0)
        stream->priority = 0;
    handle_add(HANDLE_STREAM, stream);
    *handle = (CUstream)stream;
    report_resource(CUPTI_CBID_RESOURCE_STREAM_CREATED, (CUcontext)stream->context, *handle);
    return CUDA_SUCCESS;
}

CUresult emulate_cuStreamCreate(CUstream *handle, unsigned flags)
{
    return emulate_cuStreamCreateWithPriority(handle, flags, 0);
}

CUresult emulate_cuStreamDestroy_v2(CUstream handle)
{
    struct stream *stream = handle_find(HANDLE_STREAM, handle);
    if (stream)
        report_resource(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, (CUcontext)stream->context,
                        handle);
    stream = handle_find(HANDLE_STREAM, handle);
    if (!stream)
        return CUDA_ERROR_INVALID_HANDLE;
    struct context *context = stream->context;
    uint64_t last = stream->last;
    drop_stream(stream);
    /* Nothing can name its work any more, so later work could not be made to wait for it. */
    CUresult fault_before = context->fault;
    queue_push_on(last);
    return fault_before;
}

static CUresult wait_for_stream(CUstream handle, void (*run)(uint64_t), bool *was_busy)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    TRY(capture_forbid_stream_wait(stream));
    struct context *context = stream->context;
    work_numbers goals = {0};
    add_predecessors(stream, &goals);
    ARRAY_EACH(goal, &goals)
        run(*goal);
    *was_busy = goals.count;
    ARRAY_FREE(&goals);
    return context->fault;
}

CUresult emulate_cuStreamSynchronize(CUstream handle)
{
    bool was_busy;
    return wait_for_stream(handle, queue_finish, &was_busy);
}

/* Answers for the moment it was asked, and lets the work run so that the next poll succeeds. */
CUresult emulate_cuStreamQuery(CUstream handle)
{
    bool was_busy;
    TRY(wait_for_stream(handle, queue_push_on, &was_busy));
    return was_busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

static CUresult find_queried(const void *output, CUstream handle, struct stream **stream)
{
    return output ? stream_find(handle, stream) : CUDA_ERROR_INVALID_VALUE;
}

CUresult emulate_cuStreamGetFlags(CUstream handle, unsigned *flags)
{
    struct stream *stream;
    TRY(find_queried(flags, handle, &stream));
    *flags = stream->flags;
    return CUDA_SUCCESS;
}

CUresult emulate_cuStreamGetPriority(CUstream handle, int *priority)
{
    struct stream *stream;
    TRY(find_queried(priority, handle, &stream));
    *priority = stream->priority;
    return CUDA_SUCCESS;
}

CUresult emulate_cuStreamGetId(CUstream handle, unsigned long long *id)
{
    struct stream *stream;
    TRY(find_queried(id, handle, &stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult emulate_cuStreamGetCtx(CUstream handle, CUcontext *context)
{
    struct stream *stream;
    TRY(find_queried(context, handle, &stream));
    *context = (CUcontext)stream->context;
    return CUDA_SUCCESS;
}

CUresult emulate_cuStreamGetDevice(CUstream handle, CUdevice *device)
{
    struct stream *stream;
    TRY(find_queried(device, handle, &stream));
    *device = stream->context->device->ordinal;
    return CUDA_SUCCESS;
}
