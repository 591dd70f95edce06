/* The job's own functions, as work in a stream or a graph. */
#include "emulator/driver/graphs.h"

struct host_call {
    CUhostFn function;
    CUstreamCallback callback;
    CUstream stream;
    void *data;
};

static void call_host(void *details, CUresult fault)
{
    const struct host_call *call = details;
    if (call->function)
        call->function(call->data);
    else
        call->callback(call->stream, fault, call->data);
}

static void describe_host_call(void *details, CUgraphNodeParams *parameters)
{
    const struct host_call *call = details;
    parameters->host = (CUDA_HOST_NODE_PARAMS_v2){.fn = call->function, .userData = call->data};
}

CUresult host_function_make_work(CUhostFn function, void *data, struct work **work)
{
    static const struct work_kind kind = {
        .on_host = call_host, .node_type = CU_GRAPH_NODE_TYPE_HOST, .describe = describe_host_call};
    struct host_call call = {.function = function, .data = data};
    if (!function)
        return CUDA_ERROR_INVALID_VALUE;
    *work = work_create(&kind, &call, sizeof call, 0);
    return CUDA_SUCCESS;
}

CUresult emulate_cuLaunchHostFunc(CUstream handle, CUhostFn function, void *data)
{
    struct stream *stream;
    struct work *work;
    TRY(stream_find(handle, &stream));
    TRY(host_function_make_work(function, data, &work));
    return stream_submit(stream, work, RUN_LATE);
}

CUresult emulate_cuStreamAddCallback(CUstream handle, CUstreamCallback callback, void *data,
                                     unsigned flags)
{
    static const struct work_kind kind = {.on_host = call_host, .survives_fault = true};
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (!callback || flags)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(capture_forbid_stream_wait(stream));
    struct host_call call = {.callback = callback, .stream = handle, .data = data};
    return stream_submit(stream, work_create(&kind, &call, sizeof call, 0), RUN_LATE);
}
