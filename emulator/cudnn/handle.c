#include <stdlib.h>

#include "base/alloc.h"
#include "emulator/cudnn/convolution.h"

enum {
    SCRATCH_BYTES = 4 << 20, /* so that a full card fails here, as it does with the real library */
};

CUresult cudnn_ensure_context(void)
{
    const struct driver_entries *driver = emulator_driver();
    struct context_view view = {0};
    CUcontext context;
    if (!emulator_driver_is_recent())
        return (CUresult)cudaErrorInsufficientDriver;
    if (emulator_current_context(&view) && (view.active || !view.primary))
        return CUDA_SUCCESS;
    TRY(driver->cuInit(0));
    TRY(driver->cuDevicePrimaryCtxRetain(&context, view.device));
    return driver->cuCtxSetCurrent(context);
}

static CUresult occupy_device(cudnnHandle_t handle)
{
    TRY(cudnn_ensure_context());
    emulator_catch_up();
    TRY(convolution_load_kernel(handle));
    return emulator_driver()->cuMemAlloc_v2(&handle->scratch, SCRATCH_BYTES);
}

cudnnStatus_t emulate_cudnnDestroy(cudnnHandle_t handle)
{
    /* If the module has gone with its context, the scratch address may be someone else's now. */
    if (handle && handle->module && !emulator_driver()->cuModuleUnload(handle->module) &&
        handle->scratch)
        emulator_driver()->cuMemFree_v2(handle->scratch);
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnCreate(cudnnHandle_t *handle)
{
    REQUIRE(handle);
    *handle = must_alloc(1, sizeof **handle);
    cudnnStatus_t status = driver_step(occupy_device(*handle), CUDNN_STATUS_NOT_INITIALIZED);
    if (status) {
        emulate_cudnnDestroy(*handle);
        *handle = NULL;
    }
    return status;
}

cudnnStatus_t emulate_cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    REQUIRE(handle);
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetStream(cudnnHandle_t handle, cudaStream_t *stream)
{
    REQUIRE(handle && stream);
    *stream = handle->stream;
    return CUDNN_STATUS_SUCCESS;
}
