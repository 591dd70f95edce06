#include "recorder/probe/copies.h"

#include <driver_types.h>
#include <stdlib.h>

#include "recorder/probe/allocations.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/cupti_tap.h"
#include "recorder/probe/driver.h"
#include "recorder/probe/modules.h"
#include "recorder/probe/progress.h"

#define SEVERAL_STREAMS ((CUstream)UINTPTR_MAX)

/* The stream that the job has run host functions on: none, one, or several. */
static _Atomic(CUstream) host_function_stream;

struct pending_input {
    uint64_t payload;
    const void *source;
    size_t size;
};

void copies_name_variable(struct capture *capture)
{
    if (!modules_describe_variable(capture) && capture->function->library == API_RUNTIME &&
        cupti_tap_is_live())
        capture->frame->flags |= CALL_DELEGATED;
}

void copies_on_host_function(struct capture *capture)
{
    CUstream stream = driver_stream_of(capture);
    CUstream before = atomic_exchange(&host_function_stream, stream);
    if (before && (before != stream || stream == CU_STREAM_PER_THREAD))
        host_function_stream = SEVERAL_STREAMS;
}

static void save_pending_input(void *argument)
{
    struct pending_input *input = argument;
    struct guard guard = guard_enter();
    if (channel_open())
        channel_send(input->payload, input->source, input->size);
    free(input);
    guard_leave(guard);
}

/* The device reads pinned memory when the stream gets to the copy, so the stream saves it. */
static bool save_in_stream_order(struct capture *capture, const void *source)
{
    CUstream stream = driver_stream_of(capture);
    CUstream busy = host_function_stream;
    /* Host functions may share a thread, and one of the job's could be waiting for this copy. */
    if (capture->sighting->by_cupti || (busy && busy != stream) || !progress_may_use(stream))
        return false;
    struct pending_input *input = malloc(sizeof *input);
    if (!input)
        return false;
    *input =
        (struct pending_input){capture->frame->payload, source, capture_word(capture, ROLE_BYTES)};
    if (driver()->cuLaunchHostFunc(stream, save_pending_input, input) == CUDA_SUCCESS)
        return true;
    free(input);
    return false;
}

static bool sends_host_bytes(const struct capture *capture, enum region_kind source)
{
    unsigned flags = capture->function->flags;
    uint64_t direction = capture_has(capture, ROLE_DIRECTION)
                             ? capture_word(capture, ROLE_DIRECTION)
                             : cudaMemcpyDefault;
    if (!capture_has(capture, ROLE_FROM) || !capture_word(capture, ROLE_BYTES) ||
        source == REGION_DEVICE || flags & API_TO_HOST)
        return false;
    if (source == REGION_NONE && (flags & API_FROM_DEVICE || direction == cudaMemcpyDeviceToDevice))
        return false;
    return direction != cudaMemcpyHostToHost && direction != cudaMemcpyDeviceToHost;
}

void copies_on_enter(struct capture *capture)
{
    struct frame *frame = capture->frame;
    if (capture_has(capture, ROLE_SYMBOL))
        copies_name_variable(capture);
    uint64_t source = capture_word(capture, ROLE_FROM);
    enum region_kind kind = allocations_kind_at(source);
    if (frame->flags & (CALL_DELEGATED | CALL_CAPTURING) || !sends_host_bytes(capture, kind))
        return;
    /* Reading managed memory would move its pages under the job. */
    if (kind == REGION_MANAGED && !channel_is_exact())
        return;

    frame->payload = channel_new_payload();
    capture_set_word(capture, ROLE_DATA, frame->payload);
    if (kind == REGION_NONE || !(capture->function->flags & API_ASYNC))
        frame->save_source = true;
    else if (!save_in_stream_order(capture, (const void *)source))
        /* Bytes that queued work may still change are left unknown. */
        frame->save_source = !progress_host_memory_may_change();
}

/* The call has read the source by now, and the job has had no chance to change it. */
void copies_on_success(struct capture *capture)
{
    if (capture->frame->save_source)
        channel_send(capture->frame->payload, (const void *)capture_word(capture, ROLE_FROM),
                     capture_word(capture, ROLE_BYTES));
}
