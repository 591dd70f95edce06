#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "emulator/math/calls.h"
#include "replayer/cpu/reference/vendor.h"

enum {
    TURING = 75
};

static bool can_write_jit_cache(void)
{
    const char *path = getenv("CUDA_CACHE_PATH");
    const char *disabled = getenv("CUDA_CACHE_DISABLE");
    return !path || (disabled && strcmp(disabled, "1") == 0) ||
           ((mkdir(path, S_IRWXU) == 0 || errno == EEXIST) && access(path, W_OK | X_OK) == 0);
}

enum outcome support_check(const struct math_call *call)
{
    const struct profile *profile = emulator_profile();
    if (call->function->library != API_CUDNN)
        return OUTCOME_DONE;
    if (profile->is_named &&
        ((call->major == 7 && profile->sm > TURING) || (call->major >= 9 && profile->sm < TURING)))
        return math_driver_step(CUDA_ERROR_NO_BINARY_FOR_GPU);
    if (!profile->needs_jit_cache || can_write_jit_cache())
        return OUTCOME_DONE;
    reference_explain(CUDNN_STATUS_INTERNAL_ERROR, "a kernel could not be compiled");
    return OUTCOME_DEVICE_FAILED;
}
