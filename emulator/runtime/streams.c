/* Streams, events and capture. Their handles and flags are the driver's. */
#include "emulator/runtime/calls.h"

cudaError_t emulate_cudaStreamCreate(cudaStream_t *stream)
{
    return DRIVER(cuStreamCreate, stream, 0);
}

cudaError_t emulate_cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags)
{
    return DRIVER(cuStreamCreate, stream, flags);
}

cudaError_t emulate_cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority)
{
    return DRIVER(cuStreamCreateWithPriority, stream, flags, priority);
}

cudaError_t emulate_cudaStreamDestroy(cudaStream_t stream)
{
    return DRIVER(cuStreamDestroy_v2, stream);
}

cudaError_t emulate_cudaStreamSynchronize(cudaStream_t stream)
{
    return DRIVER(cuStreamSynchronize, stream);
}

cudaError_t emulate_cudaStreamQuery(cudaStream_t stream)
{
    return DRIVER(cuStreamQuery, stream);
}

cudaError_t emulate_cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
    return DRIVER(cuStreamWaitEvent, stream, event, flags);
}

cudaError_t emulate_cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback,
                                          void *data, unsigned flags)
{
    return DRIVER(cuStreamAddCallback, stream, (CUstreamCallback)callback, data, flags);
}

cudaError_t emulate_cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *data)
{
    return DRIVER(cuLaunchHostFunc, stream, function, data);
}

cudaError_t emulate_cudaStreamGetFlags(cudaStream_t stream, unsigned *flags)
{
    return DRIVER(cuStreamGetFlags, stream, flags);
}

cudaError_t emulate_cudaStreamGetPriority(cudaStream_t stream, int *priority)
{
    return DRIVER(cuStreamGetPriority, stream, priority);
}

cudaError_t emulate_cudaStreamGetId(cudaStream_t stream, unsigned long long *id)
{
    return DRIVER(cuStreamGetId, stream, id);
}

cudaError_t emulate_cudaStreamGetDevice(cudaStream_t stream, int *device)
{
    return DRIVER(cuStreamGetDevice, stream, device);
}

cudaError_t emulate_cudaStreamAttachMemAsync(cudaStream_t stream, void *pointer, size_t size,
                                             unsigned flags)
{
    return DRIVER(cuStreamAttachMemAsync, stream, (CUdeviceptr)pointer, size, flags);
}

cudaError_t emulate_cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode)
{
    return DRIVER(cuStreamBeginCapture_v2, stream, (CUstreamCaptureMode)mode);
}

cudaError_t emulate_cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                                  const cudaGraphNode_t *earlier,
                                                  const cudaGraphEdgeData *edges, size_t count,
                                                  enum cudaStreamCaptureMode mode)
{
    return DRIVER(cuStreamBeginCaptureToGraph, stream, graph, earlier,
                  (const CUgraphEdgeData *)edges, count, (CUstreamCaptureMode)mode);
}

cudaError_t emulate_cudaStreamUpdateCaptureDependencies(cudaStream_t stream,
                                                        cudaGraphNode_t *earlier,
                                                        const cudaGraphEdgeData *edges,
                                                        size_t count, unsigned flags)
{
    return DRIVER(cuStreamUpdateCaptureDependencies_v2, stream, earlier,
                  (const CUgraphEdgeData *)edges, count, flags);
}

cudaError_t emulate_cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph)
{
    return DRIVER(cuStreamEndCapture, stream, graph);
}

cudaError_t emulate_cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status)
{
    return DRIVER(cuStreamIsCapturing, stream, (CUstreamCaptureStatus *)status);
}

cudaError_t emulate_cudaStreamGetCaptureInfo(cudaStream_t stream,
                                             enum cudaStreamCaptureStatus *status,
                                             unsigned long long *id, cudaGraph_t *graph,
                                             const cudaGraphNode_t **dependencies,
                                             const cudaGraphEdgeData **edges, size_t *count)
{
    return DRIVER(cuStreamGetCaptureInfo_v3, stream, (CUstreamCaptureStatus *)status,
                  (cuuint64_t *)id, graph, dependencies, (const CUgraphEdgeData **)edges, count);
}

cudaError_t emulate_cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode)
{
    return DRIVER(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *)mode);
}

cudaError_t emulate_cudaEventCreate(cudaEvent_t *event)
{
    return DRIVER(cuEventCreate, event, 0);
}

cudaError_t emulate_cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags)
{
    return DRIVER(cuEventCreate, event, flags);
}

cudaError_t emulate_cudaEventDestroy(cudaEvent_t event)
{
    return DRIVER(cuEventDestroy_v2, event);
}

cudaError_t emulate_cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
    return DRIVER(cuEventRecord, event, stream);
}

cudaError_t emulate_cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags)
{
    return DRIVER(cuEventRecordWithFlags, event, stream, flags);
}

cudaError_t emulate_cudaEventSynchronize(cudaEvent_t event)
{
    return DRIVER(cuEventSynchronize, event);
}

cudaError_t emulate_cudaEventQuery(cudaEvent_t event)
{
    return DRIVER(cuEventQuery, event);
}

cudaError_t emulate_cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end)
{
    return DRIVER(cuEventElapsedTime_v2, milliseconds, start, end);
}
