/* Choosing a device, and the settings of its primary context. */
#include "emulator/runtime/calls.h"

/* The runtime holds one reference to each primary context that it has used. */
static _Atomic(CUcontext) retained[PROFILE_MAX_CARDS];

static cudaError_t primary_context(int device, CUcontext *context)
{
    TRY(DRIVER(cuDevicePrimaryCtxRetain, context, device));
    if (atomic_exchange(&retained[device], *context))
        return DRIVER(cuDevicePrimaryCtxRelease_v2, device);
    return cudaSuccess;
}

/* The device of the thread's context, or 0. */
static int runtime_device(void)
{
    struct context_view view;
    return emulator_current_context(&view) ? view.device : 0;
}

cudaError_t emulate_cudaSetDevice(int device)
{
    struct context_view view;
    CUcontext context;
    if (emulator_current_context(&view) && view.primary && view.active && view.device == device &&
        retained[device])
        return cudaSuccess;
    TRY(primary_context(device, &context));
    return DRIVER(cuCtxSetCurrent, context);
}

cudaError_t runtime_ensure_context(void)
{
    struct context_view view;
    if (!emulator_current_context(&view))
        return emulate_cudaSetDevice(0);
    if (view.primary)
        return emulate_cudaSetDevice(view.device);
    return view.active ? cudaSuccess : cudaErrorContextIsDestroyed;
}

cudaError_t emulate_cudaGetDevice(int *device)
{
    if (!device)
        return cudaErrorInvalidValue;
    *device = runtime_device();
    return cudaSuccess;
}

cudaError_t emulate_cudaGetDeviceCount(int *count)
{
    return DRIVER(cuDeviceGetCount, count);
}

/* All the cards are alike. */
cudaError_t emulate_cudaChooseDevice(int *device, const struct cudaDeviceProp *wanted)
{
    return wanted ? DRIVER(cuDeviceGet, device, 0) : cudaErrorInvalidValue;
}

cudaError_t emulate_cudaInitDevice(int device, unsigned device_flags, unsigned flags)
{
    CUcontext context;
    if (flags & cudaInitDeviceFlagsAreValid)
        TRY(DRIVER(cuDevicePrimaryCtxSetFlags_v2, device, device_flags));
    return primary_context(device, &context);
}

cudaError_t emulate_cudaDeviceSynchronize(void)
{
    return (cudaError_t)emulator_driver()->cuCtxSynchronize();
}

cudaError_t emulate_cudaDeviceReset(void)
{
    return DRIVER(cuDevicePrimaryCtxReset_v2, runtime_device());
}

cudaError_t emulate_cudaSetDeviceFlags(unsigned flags)
{
    return DRIVER(cuDevicePrimaryCtxSetFlags_v2, runtime_device(), flags);
}

cudaError_t emulate_cudaGetDeviceFlags(unsigned *flags)
{
    int active;
    TRY(DRIVER(cuDevicePrimaryCtxGetState, runtime_device(), flags, &active));
    *flags |= cudaDeviceMapHost;
    return cudaSuccess;
}

cudaError_t emulate_cudaDeviceGetLimit(size_t *value, enum cudaLimit limit)
{
    return DRIVER(cuCtxGetLimit, value, (CUlimit)limit);
}

cudaError_t emulate_cudaDeviceSetLimit(enum cudaLimit limit, size_t value)
{
    return DRIVER(cuCtxSetLimit, (CUlimit)limit, value);
}

cudaError_t emulate_cudaDeviceGetCacheConfig(enum cudaFuncCache *config)
{
    return DRIVER(cuCtxGetCacheConfig, (CUfunc_cache *)config);
}

cudaError_t emulate_cudaDeviceSetCacheConfig(enum cudaFuncCache config)
{
    return DRIVER(cuCtxSetCacheConfig, (CUfunc_cache)config);
}

/* Banks have had a fixed size on every card that has a profile. */
cudaError_t emulate_cudaDeviceGetSharedMemConfig(enum cudaSharedMemConfig *config)
{
    if (!config)
        return cudaErrorInvalidValue;
    *config = cudaSharedMemBankSizeFourByte;
    return cudaSuccess;
}

cudaError_t emulate_cudaDeviceSetSharedMemConfig(enum cudaSharedMemConfig config)
{
    return (unsigned)config > cudaSharedMemBankSizeEightByte ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t emulate_cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    return DRIVER(cuCtxGetStreamPriorityRange, least, greatest);
}

cudaError_t emulate_cudaDeviceCanAccessPeer(int *can_access, int device, int peer)
{
    return DRIVER(cuDeviceCanAccessPeer, can_access, device, peer);
}

cudaError_t emulate_cudaDeviceEnablePeerAccess(int peer, unsigned flags)
{
    CUcontext context;
    if (peer == runtime_device())
        return cudaErrorInvalidDevice;
    TRY(primary_context(peer, &context));
    return DRIVER(cuCtxEnablePeerAccess, context, flags);
}

cudaError_t emulate_cudaDeviceDisablePeerAccess(int peer)
{
    CUcontext context;
    TRY(primary_context(peer, &context));
    return DRIVER(cuCtxDisablePeerAccess, context);
}

cudaError_t emulate_cudaMemcpyPeer(void *to, int to_device, const void *from, int from_device,
                                   size_t size)
{
    CUcontext to_context;
    CUcontext from_context;
    TRY(primary_context(to_device, &to_context));
    TRY(primary_context(from_device, &from_context));
    return DRIVER(cuMemcpyPeer, (CUdeviceptr)to, to_context, (CUdeviceptr)from, from_context, size);
}

cudaError_t emulate_cudaMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device,
                                        size_t size, cudaStream_t stream)
{
    CUcontext to_context;
    CUcontext from_context;
    TRY(primary_context(to_device, &to_context));
    TRY(primary_context(from_device, &from_context));
    return DRIVER(cuMemcpyPeerAsync, (CUdeviceptr)to, to_context, (CUdeviceptr)from, from_context,
                  size, stream);
}
