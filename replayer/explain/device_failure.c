/* Ties a device's sticky error to its cause, and to the call that only passed it on. */
#include <cuda.h>
#include <inttypes.h>

#include "replayer/explain/rules.h"

static const struct meaning {
    int64_t status;
    const char *kind, *deed;
} meanings[] = {
    {CUDA_ERROR_ILLEGAL_ADDRESS, "illegal-address", "used an address that is not mapped"},
    {CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned", "used a misaligned address"},
    {CUDA_ERROR_ASSERT, "assertion", "failed an assertion"},
    {CUDA_ERROR_LAUNCH_TIMEOUT, "hang", "ran past the device's time limit"},
    {CUDA_ERROR_ECC_UNCORRECTABLE, "hardware", "met a memory error that ECC could not correct"},
    {0, "device-fault", "stopped the device"},
};

static const struct meaning *meaning_of(int64_t status)
{
    const struct meaning *meaning = meanings;
    while (meaning->status && meaning->status != status)
        meaning++;
    return meaning;
}

struct finding *report_device_error(const struct replay *replay, const struct call *call,
                                    int64_t status, enum certainty certainty)
{
    const struct meaning *meaning = meaning_of(status);
    bool is_kernel = call && call->row->action == ACTION_LAUNCH;
    return report_finding(replay->report, call, meaning->kind, certainty, "%s%s %s (%s).",
                          is_kernel ? "Kernel " : "",
                          is_kernel ? kernel_phrase(call).text
                          : call    ? call_name(call)
                                    : "A kernel",
                          meaning->deed, status_name(replay->trace, API_DRIVER, 0, status).text);
}

void finding_add_noticer(const struct replay *replay, struct finding *finding)
{
    const struct failure *failure = &replay->failure;
    struct status_name cause = status_name(replay->trace, API_DRIVER, 0, failure->device_error);
    struct call call;
    if (!call_find(replay->trace, replay->process, failure->noticed_by, &call)) {
        finding_evidence(finding,
                         "The device failed with %s, and no call of the job's reported it.",
                         cause.text);
        return;
    }
    if (call.number == finding->call) {
        finding_evidence(finding, "The call waited for its own work, and returned %s.",
                         call_status(&call).text);
        return;
    }
    finding->noticed_by = call.number;
    finding->stacks[STACK_NOTICE] = stack_of_call(replay->trace, replay->process, call.number);
    finding->noticing_function = must_format("%s", call_name(&call));
    if (api_is_math(call.function->library) && finding->kernel)
        finding_evidence(finding,
                         "%s only noticed: call %" PRIu64 " (%s) returned %s because "
                         "the device had already failed with %s.",
                         api_library_titles[call.function->library], call.number, call_name(&call),
                         call_status(&call).text, cause.text);
    else
        finding_evidence(finding, "Call %" PRIu64 " (%s) only noticed, and returned %s.",
                         call.number, call_name(&call), call_status(&call).text);
}

/* Whether a fault of that kind can give that status. */
static bool accounts_for(const struct finding *finding, int64_t status)
{
    bool is_assertion = finding_is(finding, "assertion");
    if (status == CUDA_ERROR_ASSERT)
        return is_assertion;
    if (status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_MISALIGNED_ADDRESS)
        return !is_assertion;
    return status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED;
}

/* How far outside its buffer a fault landed: a card forgives those that land near. */
static uint64_t severity(const struct finding *finding)
{
    const struct figure *offset = finding_find_figure(finding, "offset");
    const struct figure *size = finding_find_figure(finding, "buffer_bytes");
    if (!offset || !size || strncmp(finding->kind, "out-of-bounds", strlen("out-of-bounds")) != 0)
        return UINT64_MAX;
    if (offset->values[0] < 0)
        return 0 - (uint64_t)offset->values[0];
    return offset->values[0] > size->values[0]
               ? (uint64_t)offset->values[0] - (uint64_t)size->values[0]
               : 0;
}

void explain_device_failure(const struct replay *replay, size_t first_finding)
{
    const struct failure *failure = &replay->failure;
    struct report *report = replay->report;
    struct finding *cause = NULL;
    if (!failure->device_error)
        return;
    for (size_t i = first_finding; i < report->findings.count; i++) {
        struct finding *finding = report->findings.items[i];
        if (failure_suspects(failure, finding->call) &&
            accounts_for(finding, failure->device_error) &&
            (!cause || severity(finding) > severity(cause)))
            cause = finding;
    }
    /* Only an earlier write can have misled the guilty call; a stray read harms its own result. */
    bool any_left = false;
    for (size_t i = first_finding; i < report->findings.count; i++) {
        struct finding *other = report->findings.items[i];
        if (cause ? other != cause && (!other->is_write || other->call > cause->call)
                  : !other->is_write)
            other->rank = RANK_ASIDE;
        any_left |= other->rank == RANK_CAUSE;
    }
    report->reproduced |= cause != NULL;
    if (!cause) {
        cause = explain_suspects(replay);
        cause->rank = any_left ? RANK_ASIDE : RANK_CAUSE;
    }
    finding_add_noticer(replay, cause);
}
