#include <stdio.h>

#include "emulator/math/calls.h"
#include "replayer/cpu/reference/names.h"
#include "replayer/cpu/reference/vendor.h"

struct statuses {
    const char *type; /* as the API tables name it */
    int not_initialized, bad_argument, not_supported, execution_failed, mapping_error;
};

static _Thread_local struct error last_failure;

static const struct statuses *statuses_of(const struct math_call *call)
{
    static const struct statuses cudnn = {
        "cudnnStatus_t",
        CUDNN_STATUS_NOT_INITIALIZED,
        CUDNN_STATUS_BAD_PARAM,
        CUDNN_STATUS_NOT_SUPPORTED,
        CUDNN_STATUS_EXECUTION_FAILED,
        CUDNN_STATUS_MAPPING_ERROR,
    };
    static const struct statuses old_cudnn = {"cudnnStatus_t@8", 1, 3, 9, 8, 7};
    static const struct statuses cublas = {
        "cublasStatus_t",
        CUBLAS_STATUS_NOT_INITIALIZED,
        CUBLAS_STATUS_INVALID_VALUE,
        CUBLAS_STATUS_NOT_SUPPORTED,
        CUBLAS_STATUS_EXECUTION_FAILED,
        CUBLAS_STATUS_MAPPING_ERROR,
    };
    if (call->function->library != API_CUDNN)
        return &cublas;
    return is_old_cudnn(call) ? &old_cudnn : &cudnn;
}

int status_of_defect(const struct math_call *call)
{
    return statuses_of(call)->mapping_error;
}

int status_of_outcome(const struct math_call *call, enum outcome outcome)
{
    const struct statuses *statuses = statuses_of(call);
    if (!outcome)
        return 0;
    if (call->function->library == API_CUDNN)
        last_failure = reference_failure()->why;
    if (reference_failure()->status && !is_old_cudnn(call))
        return reference_failure()->status;
    if (outcome == OUTCOME_DEVICE_FAILED)
        return call->function->role_positions[ROLE_NEW] >= 0 ? statuses->not_initialized
                                                             : statuses->execution_failed;
    return outcome == OUTCOME_BAD_ARGUMENT ? statuses->bad_argument : statuses->not_supported;
}

uint64_t status_name(const struct math_call *call)
{
    const char *name = enum_value_find(statuses_of(call)->type, (int)call->frame->slots[0]);
    if (name)
        return (uintptr_t)name;
    return (uintptr_t)(call->function->library == API_CUDNN ? "CUDNN_UNKNOWN_STATUS" : "UNKNOWN");
}

uint64_t status_last_words(const struct math_call *call)
{
    char *message = (char *)math_word(call, ROLE_TO);
    if (message && math_word(call, ROLE_BYTES)) {
        snprintf(message, math_word(call, ROLE_BYTES), "%s", last_failure.text);
        last_failure.text[0] = '\0';
    }
    return 0;
}
