#include <driver_types.h>

#include "emulator/math/calls.h"

enum {
    SCRATCH_BYTES = 4 << 20, /* so that a full card fails here, as it does with a real library */
};

CUresult math_ensure_context(const struct math_call *call)
{
    const struct driver_entries *driver = emulator_driver();
    struct context_view view = {0};
    CUcontext context;
    if (!emulator_driver_serves(versions_cuda_major(call)))
        return (CUresult)cudaErrorInsufficientDriver;
    if (emulator_current_context(&view) && (view.active || !view.primary))
        return CUDA_SUCCESS;
    TRY(driver->cuInit(0));
    TRY(driver->cuDevicePrimaryCtxRetain(&context, view.device));
    return driver->cuCtxSetCurrent(context);
}

static CUresult acquire(struct holdings *holdings, const struct math_call *call)
{
    TRY(math_ensure_context(call));
    emulator_catch_up();
    TRY(work_load_kernel(holdings, call->function->library));
    return emulator_driver()->cuMemAlloc_v2(&holdings->scratch, SCRATCH_BYTES);
}

CUresult holdings_take(struct holdings *holdings, const struct math_call *call)
{
    CUresult result = acquire(holdings, call);
    if (result)
        holdings_give_up(holdings);
    return result;
}

void holdings_give_up(const struct holdings *holdings)
{
    /* If the module has gone with its context, the scratch address may be someone else's now. */
    if (holdings->module && !emulator_driver()->cuModuleUnload(holdings->module) &&
        holdings->scratch)
        emulator_driver()->cuMemFree_v2(holdings->scratch);
}
