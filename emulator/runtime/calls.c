#include "emulator/runtime/calls.h"

#include "emulator/runtime/registry.h"

static _Thread_local cudaError_t last_error;

/* Comes before the call's first callback, because cuInit is what injects a subscriber. */
static cudaError_t start_driver(void)
{
    static atomic_bool started;
    if (started)
        return cudaSuccess;
    cudaError_t status = DRIVER(cuInit, 0);
    if (!emulator_driver_serves(runtime_version / 1000))
        return cudaErrorInsufficientDriver;
    started = !status;
    return status;
}

bool runtime_call_begin(struct call *call)
{
    cudaError_t status = call->entry->needs == NEEDS_NOTHING ? cudaSuccess : start_driver();
    if (call->launched)
        call->kernel_name = registry_kernel_name(call->launched);
    if (!emulator_enter(call))
        return false;
    if (!status && call->entry->needs == NEEDS_CONTEXT)
        status = runtime_ensure_context();
    call->status = (int)status;
    call->admitted = true;
    return !status;
}

cudaError_t runtime_call_end(struct call *call)
{
    bool is_failure = call->status && call->status != cudaErrorNotReady;
    if (is_failure && call->admitted && strcmp(call->entry->name, "cudaGetLastError") != 0)
        last_error = call->status;
    emulator_leave(call);
    return call->status;
}

cudaError_t runtime_lacks(const char *name)
{
    emulator_lacks(name);
    return cudaErrorNotSupported;
}

int runtime_call_lacking(const char *name, CUpti_CallbackId callback_id)
{
    struct entry entry = {
        .name = name,
        .domain = CUPTI_CB_DOMAIN_RUNTIME_API,
        .callback_id = callback_id,
        .needs = strncmp(name, "__", 2) != 0 ? NEEDS_DRIVER : NEEDS_NOTHING,
    };
    struct call call = {.entry = &entry};
    if (runtime_call_begin(&call))
        call.status = runtime_lacks(name);
    return runtime_call_end(&call);
}

cudaError_t emulate_cudaPeekAtLastError(void)
{
    return last_error;
}

cudaError_t emulate_cudaGetLastError(void)
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

const char *emulate_cudaGetErrorName(cudaError_t error)
{
    const char *name = constant_name(status_names, error);
    return name ? name : "unrecognized error code";
}

const char *emulate_cudaGetErrorString(cudaError_t error)
{
    const char *text = emulator_status_text(error);
    return text ? text : emulate_cudaGetErrorName(error);
}

cudaError_t emulate_cudaRuntimeGetVersion(int *version)
{
    if (!version)
        return cudaErrorInvalidValue;
    *version = runtime_version;
    return cudaSuccess;
}

cudaError_t emulate_cudaDriverGetVersion(int *version)
{
    return DRIVER(cuDriverGetVersion, version);
}

cudaError_t emulate_cudaGetDriverEntryPointByVersion(const char *symbol, void **function,
                                                     unsigned version, unsigned long long flags,
                                                     enum cudaDriverEntryPointQueryResult *outcome)
{
    if (flags == cudaEnableDefault && emulator_call_is_per_thread())
        flags = cudaEnablePerThreadDefaultStream;
    CUdriverProcAddressQueryResult found;
    TRY(DRIVER(cuGetProcAddress_v2, symbol, function, (int)version, flags, &found));
    if (outcome)
        *outcome = (enum cudaDriverEntryPointQueryResult)found;
    return cudaSuccess;
}

cudaError_t emulate_cudaGetDriverEntryPoint(const char *symbol, void **function,
                                            unsigned long long flags,
                                            enum cudaDriverEntryPointQueryResult *outcome)
{
    return emulate_cudaGetDriverEntryPointByVersion(symbol, function, (unsigned)runtime_version,
                                                    flags, outcome);
}

cudaError_t emulate_cudaProfilerStart(void)
{
    return (cudaError_t)emulator_driver()->cuProfilerStart();
}

cudaError_t emulate_cudaProfilerStop(void)
{
    return (cudaError_t)emulator_driver()->cuProfilerStop();
}
