#include "emulator/driver/contexts.h"

#include "emulator/driver/address_space.h"
#include "emulator/driver/calls.h"
#include "emulator/driver/handles.h"
#include "emulator/driver/modules.h"
#include "emulator/driver/streams.h"

enum {
    STACK_LIMIT = 64,
};

static _Thread_local struct context *stack[STACK_LIMIT];
static _Thread_local int depth;

struct context *context_current(void)
{
    return depth ? stack[depth - 1] : NULL;
}

bool emulator_current_context(struct context_view *view)
{
    const struct context *context = context_current();
    if (context)
        *view = (struct context_view){context->device->ordinal, context->primary, context->active};
    return context;
}

CUresult context_health(const struct context *context)
{
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->active ? context->fault : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

CUresult context_find(CUcontext handle, struct context **context)
{
    *context = handle ? handle_find(HANDLE_CONTEXT, handle) : context_current();
    return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

static struct context *make_context(struct device *device, bool primary)
{
    static uint32_t last_id;
    struct context *context = must_alloc(1, sizeof *context);
    context->id = ++last_id;
    context->device = device;
    context->primary = primary;
    handle_add(HANDLE_CONTEXT, context);
    return context;
}

static void activate(struct context *context)
{
    if (context->active)
        return;
    context_default_settings(context);
    context->fault = CUDA_SUCCESS;
    context->active = true;
    report_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, (CUcontext)context, NULL);
}

static void deactivate(struct context *context)
{
    if (!context->active)
        return;
    report_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, (CUcontext)context, NULL);
    queue_drain(context);
    context->active = false;
    streams_drop_all(context);
    events_drop_all(context);
    modules_drop_all(context);
    regions_close_all(context);
    ARRAY_FREE(&context->peers);
}

static CUresult find_primary(CUdevice ordinal, struct context **context)
{
    struct device *device;
    TRY(device_find(ordinal, &device));
    if (!device->primary)
        device->primary = make_context(device, true);
    *context = device->primary;
    return CUDA_SUCCESS;
}

CUresult emulate_cuDevicePrimaryCtxRetain(CUcontext *handle, CUdevice device)
{
    struct context *context;
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(find_primary(device, &context));
    context->device->primary_users++;
    activate(context);
    *handle = (CUcontext)context;
    return CUDA_SUCCESS;
}

CUresult emulate_cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    struct context *context;
    TRY(find_primary(device, &context));
    if (!context->device->primary_users)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!--context->device->primary_users)
        deactivate(context);
    return CUDA_SUCCESS;
}

CUresult emulate_cuDevicePrimaryCtxReset_v2(CUdevice device)
{
    struct context *context;
    TRY(find_primary(device, &context));
    deactivate(context);
    context->flags = 0;
    return CUDA_SUCCESS;
}

CUresult emulate_cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    struct context *context;
    if (!flags || !active)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(find_primary(device, &context));
    *flags = context->flags;
    *active = context->active;
    return CUDA_SUCCESS;
}

CUresult emulate_cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags)
{
    struct context *context;
    if (flags & ~(unsigned)CU_CTX_FLAGS_MASK)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(find_primary(device, &context));
    context->flags = flags;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxCreate_v2(CUcontext *handle, unsigned flags, CUdevice ordinal)
{
    struct device *device;
    if (!handle || flags & ~(unsigned)CU_CTX_FLAGS_MASK)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(device_find(ordinal, &device));
    struct context *context = make_context(device, false);
    context->flags = flags;
    *handle = (CUcontext)context;
    activate(context);
    return emulate_cuCtxPushCurrent_v2(*handle);
}

CUresult emulate_cuCtxCreate_v4(CUcontext *handle, CUctxCreateParams *parameters, unsigned flags,
                                CUdevice device)
{
    if (parameters && (parameters->numExecAffinityParams || parameters->cigParams))
        return driver_lacks("contexts with execution affinity or graphics sharing");
    return emulate_cuCtxCreate_v2(handle, flags, device);
}

CUresult emulate_cuCtxDestroy_v2(CUcontext handle)
{
    struct context *context = handle_find(HANDLE_CONTEXT, handle);
    if (!context || context->primary || !context->active)
        return handle ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
    deactivate(context);
    if (context == context_current())
        depth--;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxPushCurrent_v2(CUcontext handle)
{
    struct context *context = handle_find(HANDLE_CONTEXT, handle);
    if (!context)
        return handle ? CUDA_ERROR_INVALID_CONTEXT : CUDA_ERROR_INVALID_VALUE;
    if (depth == STACK_LIMIT)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxPopCurrent_v2(CUcontext *handle)
{
    if (!depth)
        return CUDA_ERROR_INVALID_CONTEXT;
    depth--;
    if (handle)
        *handle = (CUcontext)stack[depth];
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxSetCurrent(CUcontext handle)
{
    if (handle && !handle_find(HANDLE_CONTEXT, handle))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth)
        depth--;
    return handle ? emulate_cuCtxPushCurrent_v2(handle) : CUDA_SUCCESS;
}

CUresult emulate_cuCtxGetCurrent(CUcontext *handle)
{
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = (CUcontext)context_current();
    return CUDA_SUCCESS;
}

CUresult emulate_cuCtxSynchronize_v2(CUcontext handle)
{
    struct context *context;
    TRY(context_find(handle, &context));
    TRY(context_health(context));
    TRY(capture_forbid_context_wait(context));
    queue_finish_context(context);
    return context->fault;
}

CUresult emulate_cuCtxSynchronize(void)
{
    return emulate_cuCtxSynchronize_v2(NULL);
}
