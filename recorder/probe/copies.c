#include "recorder/probe/copies.h"

#include <driver_types.h>
#include <stdlib.h>

#include "recorder/integers.h"
#include "recorder/probe/allocations.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/cupti_tap.h"
#include "recorder/probe/driver.h"
#include "recorder/probe/modules.h"
#include "recorder/probe/peek.h"
#include "recorder/probe/progress.h"
#include "recorder/probe/ration.h"

#define SEVERAL_STREAMS ((CUstream)UINTPTR_MAX)

enum {
    MAX_SPARSENESS = 4,
    SMALL_BYTES = 1 << 20,
    LEAST_STOCK_BYTES = 1 << 30,
    NS_FOR_A_BYTE = 500,
};

/* The stream that the job has run host functions on: none, one, or several. */
static _Atomic(CUstream) host_function_stream;

/* Set when the probe's thread was too slow: what it queues may then come after the copy. */
static atomic_bool order_is_lost;

struct pending_input {
    uint64_t payload;
    const void *source;
    struct box box;
    uint64_t launch; /* of the graph that it follows, or 0 */
    CUstream stream;
    CUcontext context;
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

/* A loader's batches can arrive faster than they can be stored. Indices are always worth it. */
static bool is_affordable(uint64_t source, struct box box)
{
    static struct ration ration;
    static _Atomic uint64_t left_out;
    uint8_t sample[INTEGER_SAMPLE_BYTES];
    uint64_t room = channel_checkpoint_plan()->room;
    if (box_bytes(&box) <= SMALL_BYTES || channel_is_exact() ||
        ration_take(&ration, box_bytes(&box), room > LEAST_STOCK_BYTES ? room : LEAST_STOCK_BYTES,
                    NS_FOR_A_BYTE) ||
        (peek_bulk(sample, (const void *)source, sizeof sample) &&
         look_like_integers(sample, sizeof sample)))
        return true;
    channel_send_number("uploads_left_out", ++left_out);
    return false;
}

/* What lies between the lines is not the copy's, and is left out. */
static void send_box(uint64_t payload, const char *source, struct box box)
{
    const struct lines *lines = &box.lines;
    if (box_source_extent(&box) == box_bytes(&box)) {
        channel_send(payload, source, box_bytes(&box));
        return;
    }
    /* One read with the gaps is far cheaper than one for each short line, if it succeeds. */
    bool is_dense = box_source_extent(&box) / MAX_SPARSENESS <= box_bytes(&box);
    char *packed = malloc(is_dense ? box_source_extent(&box) : box_bytes(&box));
    bool has_all = packed && is_dense && peek_bulk(packed, source, box_source_extent(&box));
    bool is_read = packed;
    for (size_t i = 0; is_read && i < box.layers * lines->count; i++) {
        size_t offset = i / lines->count * box.from_step + i % lines->count * lines->from_pitch;
        if (has_all)
            memmove(packed + i * lines->width, packed + offset, lines->width);
        else
            is_read = peek_bulk(packed + i * lines->width, source + offset, lines->width);
    }
    if (is_read)
        channel_send(payload, packed, box_bytes(&box));
    free(packed);
}

static void save_pending_input(void *argument)
{
    struct pending_input *input = argument;
    struct guard guard = guard_enter();
    if (!order_is_lost && channel_open())
        send_box(input->payload, input->source, input->box);
    free(input);
    guard_leave(guard);
}

/* Unlike a host function, this runs after a fault too. Later launches never ran at all. */
static void save_after_graph(CUstream stream, CUresult status, void *argument)
{
    static _Atomic uint64_t failed_launch;
    struct pending_input *input = argument;
    uint64_t first = 0;
    (void)stream;
    if (!status || atomic_compare_exchange_strong(&failed_launch, &first, input->launch) ||
        first == input->launch)
        save_pending_input(input);
    else
        free(input);
}

static void queue_saving(struct pending_input *input)
{
    CUresult status = CUDA_ERROR_NOT_PERMITTED;
    if (progress_may_use(input->stream))
        status = input->launch
                     ? driver()->cuStreamAddCallback(input->stream, save_after_graph, input, 0)
                     : driver()->cuLaunchHostFunc(input->stream, save_pending_input, input);
    if (status != CUDA_SUCCESS)
        free(input);
}

static void queue_saving_aside(void *argument)
{
    struct pending_input *input = argument;
    driver()->cuCtxSetCurrent(input->context);
    queue_saving(input);
    driver()->cuCtxSetCurrent(NULL);
}

/* The device reads pinned memory when the stream gets to the copy, so the stream saves it. */
static bool save_in_stream_order(struct capture *capture, struct pending_input wanted)
{
    bool in_callback = capture->sighting->by_cupti;
    CUstream stream = driver_stream_of(capture);
    CUstream busy = host_function_stream;
    /* Host functions may share a thread, and one of the job's could be waiting for this copy. */
    if ((busy && busy != stream) || progress_is_capturing() || order_is_lost || !driver() ||
        (in_callback && (stream == CU_STREAM_PER_THREAD || !capture->sighting->context)))
        return false;
    struct pending_input *input = malloc(sizeof *input);
    if (!input)
        return false;
    *input = wanted;
    input->stream = stream;
    input->context = capture->sighting->context;
    if (!in_callback) {
        queue_saving(input);
        return true;
    }
    enum aside_outcome outcome = driver_run_aside(queue_saving_aside, input);
    if (outcome == ASIDE_REFUSED)
        free(input);
    if (outcome == ASIDE_TIMED_OUT)
        order_is_lost = true;
    return outcome == ASIDE_DONE;
}

bool copies_send_host_bytes(const struct capture *capture, enum region_kind source)
{
    unsigned flags = capture->function->flags;
    uint64_t direction = capture_has(capture, ROLE_DIRECTION)
                             ? capture_word(capture, ROLE_DIRECTION)
                             : cudaMemcpyDefault;
    if (!capture_word(capture, ROLE_FROM) || !copies_box(capture).lines.width ||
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
    enum region_kind kind = allocations_at(source).kind;
    if (frame->flags & (CALL_DELEGATED | CALL_CAPTURING) || !copies_send_host_bytes(capture, kind))
        return;
    /* Reading managed memory would move its pages under the job. */
    if ((kind == REGION_MANAGED && !channel_is_exact()) || !channel_saves_data())
        return;
    struct box box = copies_box(capture);
    if (!is_affordable(source, box))
        return;

    frame->payload = channel_new_payload();
    capture_set_word(capture, ROLE_DATA, frame->payload);
    if (kind == REGION_NONE || !(capture->function->flags & API_ASYNC))
        frame->save_source = true;
    else if (!save_in_stream_order(capture, (struct pending_input){.payload = frame->payload,
                                                                   .source = (const void *)source,
                                                                   .box = box}))
        /* Bytes that queued work may still change are left unknown. */
        frame->save_source = !progress_host_memory_may_change();
}

/* The call has read the source by now, and the job has had no chance to change it. */
void copies_on_success(struct capture *capture)
{
    if (capture->frame->save_source)
        send_box(capture->frame->payload, (const void *)capture_word(capture, ROLE_FROM),
                 copies_box(capture));
}

void copies_save_for_graph(struct capture *capture, uint64_t source, struct box box,
                           enum memory_moment moment)
{
    uint64_t launch = capture->frame->number;
    if ((allocations_at(source).kind == REGION_MANAGED && !channel_is_exact()) ||
        !is_affordable(source, box))
        return;
    struct pending_input input = {.payload = channel_new_payload(),
                                  .source = (const void *)source,
                                  .box = box,
                                  .launch = moment == MEMORY_AFTER_GRAPH ? launch : 0};
    if (!save_in_stream_order(capture, input)) {
        if (moment == MEMORY_AFTER_GRAPH || progress_host_memory_may_change())
            return;
        send_box(input.payload, input.source, box);
    }
    channel_write_numbers(RECORD_MEMORY,
                          (uint64_t[]){launch, moment, source, box_bytes(&box), input.payload}, 5);
}
