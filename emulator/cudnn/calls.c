/* Versions and errors. */
#include "emulator/cudnn/calls.h"

#include <stdio.h>

struct error *last_failure(void)
{
    static _Thread_local struct error failure;
    return &failure;
}

cudnnStatus_t driver_step(CUresult result, cudnnStatus_t status)
{
    if (!result)
        return CUDNN_STATUS_SUCCESS;
    const char *text = emulator_status_text(result);
    return FAILURE(status, "CUDA error %d: %s", result, text ? text : "see cuGetErrorName");
}

cudnnStatus_t cudnn_lacks(const char *name)
{
    emulator_lacks(name);
    return FAILURE(CUDNN_STATUS_NOT_SUPPORTED, "the emulator does not support %s", name);
}

void emulate_cudnnGetLastErrorString(char *message, size_t size)
{
    if (!message || !size)
        return;
    snprintf(message, size, "%s", last_failure()->text);
    last_failure()->text[0] = '\0';
}

const char *emulate_cudnnGetErrorString(cudnnStatus_t status)
{
    const char *name = constant_name(status_names, status);
    return name ? name : "CUDNN_UNKNOWN_STATUS";
}

size_t emulate_cudnnGetVersion(void)
{
    return CUDNN_VERSION;
}

size_t emulate_cudnnGetCudartVersion(void)
{
    return CUDA_VERSION;
}

size_t emulate_cudnnGetMaxDeviceVersion(void)
{
    return CUDNN_MAX_DEVICE_VERSION;
}

cudnnStatus_t emulate_cudnnGetProperty(libraryPropertyType type, int *value)
{
    static const int parts[] = {[MAJOR_VERSION] = CUDNN_MAJOR,
                                [MINOR_VERSION] = CUDNN_MINOR,
                                [PATCH_LEVEL] = CUDNN_PATCHLEVEL};
    REQUIRE(value && (unsigned)type <= PATCH_LEVEL);
    *value = parts[type];
    return CUDNN_STATUS_SUCCESS;
}

/* The stand-in is one library, so its parts cannot disagree. */
cudnnStatus_t emulate_cudnnGraphVersionCheck(void)
{
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnOpsVersionCheck(void)
{
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnCnnVersionCheck(void)
{
    return CUDNN_STATUS_SUCCESS;
}
