/* What can be asked of a context and set on it. None of it changes how kernels run. */
#include "emulator/driver/contexts.h"
#include "emulator/driver/handles.h"

void context_default_settings(struct context *context)
{
    static const size_t limits[CU_LIMIT_MAX] = {
        [CU_LIMIT_STACK_SIZE] = 1024,
        [CU_LIMIT_PRINTF_FIFO_SIZE] = 1 << 20,
        [CU_LIMIT_MALLOC_HEAP_SIZE] = 8 << 20,
        [CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT] = 2048,
        [CU_LIMIT_MAX_L2_FETCH_GRANULARITY] = 64,
    };
    memcpy(context->limits, limits, sizeof limits);
    context->cache_config = CU_FUNC_CACHE_PREFER_NONE;
}

static CUresult find_queried(const void *output, CUcontext handle, struct context **context)
{
    return output ? context_find(handle, context) : CUDA_ERROR_INVALID_VALUE;
}

CUresult emulate_cuCtxGetDevice_v2(CUdevice *device, CUcontext handle)
{
    struct context *context;
    TRY(find_queried(device, handle, &context));
    *device = context->device->ordinal;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetDevice(CUdevice *device)
{
    return emulate_cuCtxGetDevice_v2(device, NULL);
}

CUresult emulate_cuCtxGetId(CUcontext handle, unsigned long long *id)
{
    struct context *context;
    TRY(find_queried(id, handle, &context));
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetApiVersion(CUcontext handle, unsigned *version)
{
    struct context *context;
    TRY(find_queried(version, handle, &context));
    *version = 3020; /* that of the _v2 entry points */
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetFlags(unsigned *flags)
{
    if (!flags)
        return CUDA_ERROR_INVALID_VALUE;
    *flags = context_current()->flags;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetLimit(size_t *value, CUlimit limit)
{
    if (!value || (unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = context_current()->limits[limit];
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxSetLimit(CUlimit limit, size_t value)
{
    if ((unsigned)limit >= CU_LIMIT_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    context_current()->limits[limit] = value;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetCacheConfig(CUfunc_cache *config)
{
    if (!config)
        return CUDA_ERROR_INVALID_VALUE;
    *config = context_current()->cache_config;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxSetCacheConfig(CUfunc_cache config)
{
    if ((unsigned)config > CU_FUNC_CACHE_PREFER_EQUAL)
        return CUDA_ERROR_INVALID_VALUE;
    context_current()->cache_config = config;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    if (least)
        *least = 0;
    if (greatest)
        *greatest = GREATEST_PRIORITY;
    return CUDA_SUCCESS;
}

static bool has_peer(const struct context *context, CUcontext peer)
{
    ARRAY_EACH(each, &context->peers) {
        if ((CUcontext)*each == peer)
            return true;
    }
    return false;
}

CUresult emulate_cuCtxEnablePeerAccess(CUcontext handle, unsigned flags)
{
    struct context *context = context_current();
    struct context *peer = handle_find(HANDLE_CONTEXT, handle);
    if (!peer)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (flags)
        return CUDA_ERROR_INVALID_VALUE;
    if (peer->device == context->device)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (has_peer(context, handle))
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    ARRAY_PUSH(&context->peers, peer);
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxDisablePeerAccess(CUcontext handle)
{
    struct context *context = context_current();
    if (!has_peer(context, handle))
        return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    ARRAY_DROP(&context->peers, (struct context *)handle)
    return CUDA_SUCCESS;
}
