#include <stdio.h>

#include "replayer/engine.h"
#include "replayer/gpu/evidence.h"
#include "replayer/gpu/graphs.h"
#include "replayer/until.h"
#include "replayer/wording.h"
#include "schema/graphs.h"
#include "schema/image/image.h"
#include "schema/payload.h"

bool gpu_check(struct gpu *gpu, const char *doing, CUresult status)
{
    struct replay *replay = gpu->device.replay;
    if (status == CUDA_SUCCESS || replay->stopped)
        return !replay->stopped;
    replay->stopped = true;
    evidence_answer(gpu, gpu->outcome->current_call, ANSWER_ENDING, "%s",
                    gpu_status_name(gpu, status));
    if (api_is_sticky(status)) {
        gpu->outcome->device_error = status;
        gpu->outcome->failed_at = gpu->outcome->current_call;
    } else {
        report_unchecked(
            replay->report, NULL, "the replay stopped at %s: this GPU could not %s (%s)",
            call_phrase(replay->trace, replay->process, gpu->outcome->current_call).text, doing,
            gpu_status_name(gpu, status));
    }
    return false;
}

/* Gives the device for an operation that is to be done, and NULL for a call that had failed. */
static struct gpu *begin_operation(struct device *device, struct origin origin)
{
    struct gpu *gpu = (struct gpu *)device;
    gpu->outcome->current_call = origin.call->number;
    if (call_failed(origin.call))
        return NULL;
    /* Any thread may wait for an event, whichever card it has. */
    if (origin.call->row->action != ACTION_FINISH || !call_value(origin.call, ROLE_EVENT)->present)
        gpu_select(gpu, origin.stream ? origin.stream->device : origin.card);
    return gpu;
}

static void lose_track(struct device *device)
{
    ((struct gpu *)device)->outcome->inputs_missing = true;
}

static void lack_input(struct gpu *gpu, const struct call *call, const char *reason)
{
    report_unchecked(gpu->device.replay->report, call, "%s", reason);
    lose_track(&gpu->device);
}

CUstream gpu_stream(struct gpu *gpu, const struct stream *stream)
{
    if (stream->kind == STREAM_LEGACY)
        return CU_STREAM_LEGACY;
    CUstream made = map_get(&gpu->streams, stream->index);
    unsigned flags = stream->kind == STREAM_BLOCKING ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
    if (made)
        return made;
    size_t before = gpu->current_card;
    gpu_select(gpu, stream->device);
    if (gpu_check(gpu, "make a stream", gpu->driver.cuStreamCreate(&made, flags)))
        map_put(&gpu->streams, stream->index, made);
    gpu_switch_to(gpu, before);
    return made;
}

void gpu_before_work(struct gpu *gpu, const struct call *call)
{
    if (failure_suspects(&gpu->device.replay->failure, call->number))
        gpu_synchronise(gpu);
}

void gpu_after_work(struct gpu *gpu, const struct call *call)
{
    struct replay *replay = gpu->device.replay;
    if (!replay->stopped && failure_suspects(&replay->failure, call->number) &&
        !gpu_synchronise(gpu)) {
        gpu->outcome->failed_there = true;
        gpu->outcome->failed_node = graph_node_number(call);
    }
}

/* A fat binary falls back on its PTX by itself. A cubin that was compiled at run time cannot. */
static CUresult load_image(struct gpu *gpu, const struct image *image, const uint8_t *bytes,
                           CUmodule *module)
{
    CUresult status = gpu->driver.cuModuleLoadData(module, bytes);
    const struct image_entry *ptx = image_best_ptx(image, 0);
    if (status != CUDA_ERROR_NO_BINARY_FOR_GPU || !ptx || ptx->header || ptx->bytes == bytes)
        return status;
    struct error error;
    size_t size;
    char *text = image_unpack(ptx, &size, &error);
    if (text && gpu->driver.cuModuleLoadData(module, text) == CUDA_SUCCESS)
        return CUDA_SUCCESS;
    free(text);
    return status;
}

static CUmodule module_of(struct gpu *gpu, const struct call *call, uint64_t id)
{
    struct replay *replay = gpu->device.replay;
    CUmodule module = map_get(&gpu->modules, id);
    if (module)
        return module;
    uint8_t *bytes;
    size_t size;
    struct image image;
    struct error error;
    enum payload_status status = payload_read_module(
        replay->trace, replay->process, recorded_module(id), &bytes, &size, &replay->error);
    replay->broken |= status == PAYLOAD_DAMAGED;
    if (status != PAYLOAD_READ) {
        lack_input(gpu, call, "its code is not in the trace");
    } else if (!image_open(&image, bytes, size, &error)) {
        /* The driver takes no length, so it is given only images whose lengths hold. */
        lack_input(gpu, call, error.text);
    } else {
        if (gpu_check(gpu, "load the job's code", load_image(gpu, &image, bytes, &module)))
            map_put(&gpu->modules, id, module);
        image_close(&image);
    }
    /* The bytes are kept: a driver that loads lazily may come back to them. */
    if (!module)
        free(bytes);
    return module;
}

static bool find_variable(struct gpu *gpu, const struct call *call, uint64_t id, const char *name,
                          CUdeviceptr *address, size_t *size)
{
    CUmodule module = module_of(gpu, call, id);
    return module && gpu_check(gpu, "find a variable",
                               gpu->driver.cuModuleGetGlobal(address, size, module, name));
}

static void locate(struct device *device, struct origin origin,
                   const struct located_variable *variable)
{
    struct gpu *gpu = begin_operation(device, origin);
    CUdeviceptr address;
    size_t size;
    if (!gpu || !find_variable(gpu, origin.call, variable->module, variable->name, &address, &size))
        return;
    /* An unloaded module's variables give way. */
    ranges_evict(&gpu->variables, variable->address, size);
    if (size)
        ranges_add(&gpu->variables,
                   (struct range){variable->address, size, address - variable->address});
    gpu->any_moved = true;
}

static bool find_place(struct gpu *gpu, const struct call *call, struct place place,
                       CUdeviceptr *address)
{
    size_t size;
    *address = gpu_address(gpu, place.address);
    if (!place.variable)
        return true;
    bool found = find_variable(gpu, call, place.module, place.variable, address, &size);
    *address += place.address;
    return found;
}

struct upload {
    struct gpu *gpu;
    CUstream stream;
    CUdeviceptr to;
    bool compare, follows_substitution;
    uint64_t call; /* whose output is compared */
};

static void upload_chunk(void *context, uint64_t offset, const uint8_t *recorded, size_t size)
{
    static uint8_t bytes[CHUNK_BYTES];
    static uint8_t present[CHUNK_BYTES];
    struct upload *upload = context;
    struct gpu *gpu = upload->gpu;
    struct report *report = gpu->device.replay->report;
    CUdeviceptr to = upload->to + offset;
    memcpy(bytes, recorded, size);
    size_t skipped = (0 - to) % sizeof(uint64_t);
    if (skipped < size)
        gpu_relocate(gpu, bytes + skipped, size - skipped);
    if (upload->compare &&
        gpu_check(gpu, "read memory", gpu->driver.cuMemcpyDtoH(present, to, size))) {
        report->bytes_compared += size;
        if (memcmp(present, bytes, size) == 0)
            return;
        evidence_answer(gpu, upload->call, ANSWER_OUTPUT, "output that is not the job's");
        uint64_t *differing = upload->follows_substitution ? &report->substituted_bytes_differing
                                                           : &report->bytes_differing;
        for (size_t i = 0; i < size; i++)
            *differing += present[i] != bytes[i];
    }
    /* Nothing promises that pageable memory has been read when the call returns. */
    if (gpu_check(gpu, "copy", gpu->driver.cuMemcpyHtoDAsync(to, bytes, size, upload->stream)))
        gpu_check(gpu, "copy", gpu->driver.cuStreamSynchronize(upload->stream));
}

static enum payload_status upload_payload(struct upload *upload, uint64_t payload,
                                          const struct lines *lines)
{
    struct replay *replay = upload->gpu->device.replay;
    enum payload_status status =
        payload_visit_lines(replay->trace, payload, lines, upload_chunk, upload, &replay->error);
    replay->broken |= status == PAYLOAD_DAMAGED;
    return status;
}

static void copy(struct device *device, struct origin origin, const struct copy *copy)
{
    struct gpu *gpu = begin_operation(device, origin);
    const struct lines *lines = &copy->lines;
    if (!gpu || lines->flaw)
        return;
    struct upload upload = {.gpu = gpu, .stream = gpu_stream(gpu, origin.stream)};
    bool from_host = !copy->from.on_device ||
                     (!copy->from.variable && ranges_at(&gpu->host_visible, copy->from.address));
    bool to_host = !copy->to.on_device;
    CUdeviceptr from;
    if (!to_host && !from_host)
        gpu_reach(gpu, copy->from.address, lines_extent(lines, lines->from_pitch));
    if (!to_host)
        gpu_reach(gpu, copy->to.address, lines_extent(lines, lines->to_pitch));
    if (to_host || !find_place(gpu, origin.call, copy->to, &upload.to)) {
        /* Nobody reads the result here; what matters is that the job waited for it. */
        if (!(origin.call->row->flags & API_ASYNC))
            gpu_check(gpu, "copy", gpu->driver.cuStreamSynchronize(upload.stream));
    } else if (!from_host) {
        bool goes_on = find_place(gpu, origin.call, copy->from, &from);
        for (uint64_t i = 0; goes_on && i < lines->count; i++)
            goes_on = gpu_check(gpu, "copy",
                                gpu->driver.cuMemcpyDtoDAsync(upload.to + i * lines->to_pitch,
                                                              from + i * lines->from_pitch,
                                                              lines->width, upload.stream));
    } else if (upload_payload(&upload, copy->payload, lines) == PAYLOAD_ABSENT) {
        /* After a fault no stream goes on, so a copy that was never saved was never made. */
        if (!device->replay->failure.device_error || !(origin.call->row->flags & API_ASYNC))
            report_unchecked(device->replay->report, origin.call,
                             "the bytes that it sent are not in the trace");
        lose_track(device);
    }
}

static void fill(struct device *device, struct origin origin, const struct fill *fill)
{
    struct gpu *gpu = begin_operation(device, origin);
    if (!gpu)
        return;
    CUstream stream = gpu_stream(gpu, origin.stream);
    CUdeviceptr to = gpu_address(gpu, fill->address);
    gpu_reach(gpu, fill->address, fill->count * fill->width);
    CUresult status;
    if (fill->width == sizeof(uint8_t))
        status = gpu->driver.cuMemsetD8Async(to, (uint8_t)fill->value, fill->count, stream);
    else if (fill->width == sizeof(uint16_t))
        status = gpu->driver.cuMemsetD16Async(to, (uint16_t)fill->value, fill->count, stream);
    else
        status = gpu->driver.cuMemsetD32Async(to, fill->value, fill->count, stream);
    gpu_check(gpu, "fill memory", status);
}

static bool uses_unsaved_host_memory(const struct gpu *gpu, const struct launch *launch)
{
    for (size_t at = 0; launch->parameter_bytes - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        const struct range *range =
            ranges_at(&gpu->host_visible, api_read_word(launch->parameters + at, KIND_POINTER, 8));
        if (range && !range->word)
            return true;
    }
    return false;
}

static void launch(struct device *device, struct origin origin, const struct launch *launch)
{
    struct gpu *gpu = begin_operation(device, origin);
    CUmodule module = gpu ? module_of(gpu, origin.call, launch->module) : NULL;
    CUfunction function;
    if (!module || !gpu_check(gpu, "find the kernel",
                              gpu->driver.cuModuleGetFunction(&function, module, launch->kernel)))
        return;
    if (uses_unsaved_host_memory(gpu, launch))
        lack_input(gpu, origin.call,
                   "it uses pinned or managed memory, which was not saved; record with --exact");
    /* The default limit covers the kernel's static share too, so any amount may exceed it. */
    if (launch->shared_bytes)
        gpu->driver.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       (int)launch->shared_bytes);

    size_t size = launch->parameter_bytes;
    uint8_t *parameters = must_copy(launch->parameters, size);
    gpu_relocate(gpu, parameters, size);
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, parameters, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CUstream stream = gpu_stream(gpu, origin.stream);
    gpu_before_work(gpu, origin.call);
    if (!device->replay->stopped &&
        gpu_check(gpu, "launch the kernel",
                  gpu_launch_kernel(gpu, function, launch, stream, size ? extra : NULL)))
        device->replay->report->kernels_run++;
    gpu_after_work(gpu, origin.call);
    free(parameters);
}

static void order(struct device *device, struct origin origin, enum ordering ordering,
                  uint64_t handle)
{
    struct gpu *gpu = begin_operation(device, origin);
    if (!gpu)
        return;
    const struct gpu_driver *driver = &gpu->driver;
    CUstream stream = gpu_stream(gpu, origin.stream);
    CUevent event = ordering == ORDER_RECORD_EVENT ? gpu_event_to_record(gpu, handle)
                                                   : map_get(&gpu->events, handle);
    /* Nobody waits for an event that was never recorded. */
    if (!event && ordering != ORDER_FINISH_STREAM && ordering != ORDER_FINISH_DEVICE)
        return;
    if (ordering == ORDER_FINISH_DEVICE)
        gpu_select(gpu, origin.card);
    CUresult status;
    if (ordering == ORDER_RECORD_EVENT)
        status = driver->cuEventRecord(event, stream);
    else if (ordering == ORDER_WAIT_EVENT)
        status = driver->cuStreamWaitEvent(stream, event, 0);
    else if (ordering == ORDER_FINISH_EVENT)
        status = driver->cuEventSynchronize(event);
    else if (ordering == ORDER_FINISH_STREAM)
        status = driver->cuStreamSynchronize(stream);
    else
        status = driver->cuCtxSynchronize();
    gpu_check(gpu, "order the streams", status);
}

/* The runtime and the driver number their limits alike. */
static void set_limit(struct device *device, struct origin origin, uint64_t limit, uint64_t value)
{
    struct gpu *gpu = begin_operation(device, origin);
    if (gpu && gpu->driver.cuCtxSetLimit((CUlimit)limit, value) != CUDA_SUCCESS)
        lack_input(gpu, origin.call, "this GPU refused the limit");
}

static void restore(struct device *device, const struct snapshot *snapshot)
{
    struct gpu *gpu = (struct gpu *)device;
    struct upload upload = {gpu,
                            CU_STREAM_LEGACY,
                            gpu_address(gpu, snapshot->address),
                            !snapshot->is_input,
                            snapshot->call == gpu->last_substituted,
                            snapshot->call};
    struct range *shared = ranges_at(&gpu->host_visible, snapshot->address);
    gpu_select_holder(gpu, snapshot->address);
    if (gpu_synchronise(gpu) &&
        upload_payload(&upload, snapshot->payload,
                       &(struct lines){.count = 1, .width = snapshot->size}) == PAYLOAD_READ &&
        shared)
        shared->word = 1;
}

static void host_wrote(struct device *device)
{
    ARRAY_EACH(range, &((struct gpu *)device)->host_visible)
        range->word = 0;
}

static void keep(struct device *device, struct origin origin)
{
    if (origin.call->row->action == ACTION_LIBRARY)
        gpu_library(device, origin);
}

static void begin(struct device *device)
{
    gpu_reserve((struct gpu *)device);
}

static void end(struct device *device)
{
    if (!device->replay->stopped)
        gpu_synchronise((struct gpu *)device);
}

static const struct device_operations operations = {
    .begin = begin,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .share = gpu_share,
    .locate = locate,
    .copy = copy,
    .fill = fill,
    .launch = launch,
    .order = order,
    .set_limit = set_limit,
    .library = gpu_library,
    .keep = keep,
    .restore = restore,
    .host_wrote = host_wrote,
    .lose_track = lose_track,
    .end = end,
};

static const struct device_operations library_operations = {.library = gpu_library};

static void hand_over(const struct report *report, struct child_outcome *outcome)
{
    ARRAY_EACH(text, &report->unchecked) {
        if (outcome->unchecked_count < CHILD_MAX_TEXTS)
            snprintf(outcome->unchecked[outcome->unchecked_count++], CHILD_TEXT_BYTES, "%s", *text);
    }
    outcome->calls_replayed = report->calls_replayed;
    outcome->kernels_run = report->kernels_run;
    outcome->bytes_compared = report->bytes_compared;
    outcome->bytes_differing = report->bytes_differing;
    outcome->substituted_bytes_differing = report->substituted_bytes_differing;
}

static enum child_state replay_process(struct gpu *gpu, struct error *error)
{
    const struct child_request *request = &gpu->outcome->request;
    struct report report = {0};
    struct replay replay;
    struct trace *trace = trace_open(request->trace, error);
    if (trace)
        trace->damage->is_tolerated = request->tolerates_damage;
    if (!trace || !trace_load_calls(trace, error))
        return CHILD_BAD_INPUT;
    const struct trace_process *process = trace_process(trace, request->process);
    if (!process) {
        fail(error, "%s changed while it was being replayed", request->trace);
        return CHILD_BAD_INPUT;
    }
    replay_prepare(&replay, trace, process, &report);
    if (request->stops_early)
        replay_stop_at(&replay, request->until);
    bool ok = replay_run(&replay, &gpu->device);
    if (ok && request->capture_file)
        gpu_capture(gpu, &replay, request->capture_file);
    gpu_check_cudnn_parts(gpu);
    hand_over(&report, gpu->outcome);
    *error = replay.error;
    gpu->device.replay = NULL;
    return ok ? CHILD_FINISHED : CHILD_BAD_INPUT;
}

/* The process ends right after this, which is what releases the device's objects. */
void gpu_run(struct child_outcome *outcome)
{
    enum child_task task = outcome->request.task;
    struct gpu gpu = {.outcome = outcome};
    struct error error = {""};
    enum child_state state = CHILD_FINISHED;
    gpu.device.operations = task == CHILD_REPLAY ? &operations : &library_operations;
    if (task != CHILD_REPLAY_LIBRARY && !gpu_open_driver(&gpu, &error))
        state = CHILD_UNAVAILABLE;
    else if (task != CHILD_LOOK_FOR_GPU)
        state = replay_process(&gpu, &error);
    snprintf(outcome->problem, sizeof outcome->problem, "%s", error.text);
    outcome->state = state;
}
