/* Tells the failed calls that are faults from those that the job expected or got over. */
#include <driver_types.h>
#include <inttypes.h>

#include "replayer/cpu/device.h"
#include "replayer/engine.h"
#include "replayer/explain/imported.h"
#include "replayer/explain/rules.h"
#include "schema/imported.h"

struct walk {
    const struct replay *replay;
    const struct map *refusals;
    struct map last_success;    /* call numbers, by attempt_key() */
    struct map last_allocation; /* call numbers, by size */
    struct map reported;        /* findings, by failure_key() */
    struct map statuses;        /* that calls have failed with */
    bool null_was_used;         /* as a failed allocation leaves its pointer */
};

static uint64_t failure_key(const struct call *call)
{
    return (uintptr_t)call->function * 31 + (uint64_t)call->status;
}

/* Mapping takes none: the memory was made before. */
static bool takes_memory(const struct call *call)
{
    return call->row->action == ACTION_MAKE_PHYSICAL ||
           (call->row->action == ACTION_ALLOCATE && !(call->row->flags & API_MAPPED));
}

/* Statuses that programs ask for on purpose. */
static bool is_expected(const struct call *call)
{
    return !api_is_math(call->function->library) &&
           (call->status == cudaErrorCudartUnloading ||
            call->status == cudaErrorPeerAccessAlreadyEnabled ||
            call->status == cudaErrorGraphExecUpdateFailure ||
            (call->status == cudaErrorStreamCaptureImplicit &&
             (call->row->action == ACTION_PASSIVE || call->row->action == ACTION_NAME_NODES)) ||
            call->status == cudaErrorHostMemoryAlreadyRegistered);
}

/* What a second try has in common with the first: the function, its subject and its outputs. */
static uint64_t attempt_key(const struct call *call)
{
    if (takes_memory(call))
        return 0;
    uint64_t key = (uintptr_t)call->function * 31 + call_word(call, ROLE_HANDLE);
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        if (argument->link == LINK_WRITES &&
            (argument->linked == API_NO_ARGUMENT ||
             call->row->arguments[argument->linked].kind == KIND_HANDLE))
            key = key * 31 + call->values[i].word;
    }
    return key;
}

static bool is_followed_by_success(const struct walk *walk, const struct call *call)
{
    return (uintptr_t)map_get(&walk->last_success, attempt_key(call)) > call->number;
}

/* Another launch or copy is no second try, just the next one. */
static bool was_retried(const struct walk *walk, const struct call *call)
{
    enum api_action action = call->row->action;
    bool got_on = walk->replay->job_succeeded && is_followed_by_success(walk, call);
    if (takes_memory(call))
        return !walk->null_was_used &&
               (got_on || (uintptr_t)map_get(&walk->last_allocation, call_word(call, ROLE_BYTES)) >
                              call->number);
    return got_on && action != ACTION_LAUNCH && action != ACTION_LAUNCH_GRAPH &&
           action != ACTION_ADD_NODE && action != ACTION_COPY && action != ACTION_FILL &&
           action != ACTION_RELEASE;
}

/* Programs find out what a driver offers by asking for it. */
static bool was_only_a_question(const struct walk *walk, const struct call *call)
{
    enum api_action action = call->row->action;
    return walk->replay->job_succeeded && !api_is_math(call->function->library) &&
           !(call->row->flags & API_ECHO) &&
           (action == ACTION_PASSIVE || action == ACTION_QUERY || action == ACTION_FIND_KERNEL ||
            action == ACTION_LOCATE);
}

static bool passed_on_replay(const struct report *report, const struct call *call)
{
    ARRAY_EACH(difference, &report->differences) {
        if (difference->call == call->number && !difference->failed)
            return true;
    }
    return false;
}

/* The emulator says "not supported" or "no code" for what a card would have run. */
static bool is_emulator_limit(const struct call *call, const struct refusal *refusal)
{
    if (!call->trace->emulated || refusal)
        return false;
    if (api_is_math(call->function->library))
        return strstr(call_status(call).text, "NOT_SUPPORTED");
    return call->status == cudaErrorNotSupported || call->status == cudaErrorNoKernelImageForDevice;
}

static struct finding *report_refusal(const struct walk *walk, const struct call *call,
                                      const struct refusal *refusal)
{
    struct report *report = walk->replay->report;
    struct status_name status = call_status(call);
    struct finding *finding;
    if (refusal) {
        finding = report_finding(report, call, refusal->kind, CERTAINTY_PROVEN, "%s failed: %s.",
                                 call_name(call), refusal->reason);
    } else {
        bool blames_argument = strcasestr(status.text, "invalid") ||
                               strstr(status.text, "BAD_PARAM") ||
                               strstr(status.text, "NOT_SUPPORTED");
        bool lacks_code = has_cuda_status(call, cudaErrorNoKernelImageForDevice);
        const char *kind = lacks_code        ? "unsupported-arch"
                           : blames_argument ? "bad-argument"
                                             : "call-failed";
        finding = report_finding(report, call, kind, CERTAINTY_LIKELY, "%s failed with %s.",
                                 call_name(call), status.text);
    }
    if (finding_is(finding, "unsupported-arch")) {
        finding->rank = RANK_ENVIRONMENT;
        finding_fix(finding,
                    "Rebuild for this card (nvcc -arch=native), or use a build that covers it.");
    } else if (trace_imported(call->trace) && finding_is(finding, "call-failed")) {
        finding_fix(finding, IMPORTED_FIX);
    } else {
        finding_fix(finding, "Correct this call's arguments; `culprit show` lists them.");
    }
    /* It is not what ruined the device, unless a kernel then ran on what it failed to set up. */
    enum api_action action = call->row->action;
    if (walk->replay->failure.device_error && action != ACTION_COPY && action != ACTION_FILL)
        finding->rank = RANK_ASIDE;
    return finding;
}

/* Returns whether later failures are only this one's echoes. */
static bool explain_call(struct walk *walk, const struct call *call)
{
    struct report *report = walk->replay->report;
    const struct refusal *refusal = map_get(walk->refusals, call->number);
    struct finding *finding = map_get(&walk->reported, failure_key(call));
    bool is_echo = call->row->flags & API_ECHO && map_get(&walk->statuses, (uint64_t)call->status);
    map_put(&walk->statuses, (uint64_t)call->status, walk);
    is_echo |= walk->reported.count && call_found_capture_ruined(call);
    if (is_echo || replay_was_a_probe(walk->replay, call))
        return false;
    if (finding) {
        finding->repeats++;
        return false;
    }
    if (is_emulator_limit(call, refusal)) {
        report_unchecked(report, call, "the emulator could not run it or the work before it (%s)",
                         call_status(call).text);
        return true;
    }
    if (is_expected(call) || passed_on_replay(report, call))
        return false;
    if (was_retried(walk, call)) {
        report_note(report, "%s failed with %s, and the job tried again with success.",
                    call_name(call), call_status(call).text);
        return false;
    }
    /* A log says nothing about the machine. */
    finding = process_is_imported(call->process) ? NULL : explain_environment(walk->replay, call);
    if (!finding && was_only_a_question(walk, call)) {
        report_note(report, "%s failed with %s, and the job went on to succeed.", call_name(call),
                    call_status(call).text);
        return false;
    }
    /* The job got on after it, and something else then went wrong. */
    if (finding && takes_memory(call) && !walk->null_was_used && is_followed_by_success(walk, call))
        finding->rank = RANK_ASIDE;
    finding = finding ? finding : explain_broken_capture(walk->replay, call);
    finding = finding ? finding : report_refusal(walk, call, refusal);
    finding_evidence(finding, "Call %" PRIu64 " (%s) returned %s.", call->number, call_name(call),
                     call_status(call).text);
    char *message = call_text(call, ROLE_MESSAGE);
    if (message)
        finding_evidence(finding, "cuDNN said: %s", message);
    free(message);
    map_put(&walk->reported, failure_key(call), finding);
    report->reproduced |= refusal && !walk->replay->failure.device_error;
    return finding->rank == RANK_ENVIRONMENT;
}

/* The emulator's own limit is sticky, and reaches the job through cuDNN as a plain failure. */
static bool hides_emulator_limit(const struct call *call)
{
    return call->trace->emulated && call->parent && call->function->library == API_DRIVER &&
           call->status == cudaErrorNotSupported;
}

static bool passes_null(const struct call *call, enum api_role role)
{
    return call_value(call, role)->present && !call_word(call, role);
}

static void survey(struct walk *walk)
{
    const struct replay *replay = walk->replay;
    struct call call;
    for (size_t i = 0; i < replay->process->calls.count; i++) {
        if (!call_decode(replay->trace, replay->process, i, &call) || call.parent)
            continue;
        walk->null_was_used |=
            call_failed(&call) && (passes_null(&call, ROLE_TO) || passes_null(&call, ROLE_FROM));
        if (call_succeeded(&call))
            map_put(&walk->last_success, attempt_key(&call), (void *)call.number);
        if (call_succeeded(&call) && takes_memory(&call))
            map_put(&walk->last_allocation, call_word(&call, ROLE_BYTES), (void *)call.number);
    }
    ARRAY_EACH(finding, &replay->report->findings)
        walk->null_was_used |= (*finding)->through_null && (*finding)->pid == replay->process->pid;
}

void explain_failed_calls(const struct replay *replay, const struct map *refusals)
{
    const struct trace *trace = replay->trace;
    const struct trace_process *process = replay->process;
    struct walk walk = {.replay = replay, .refusals = refusals};
    survey(&walk);
    struct call call;
    for (uint32_t i = 0; i < process->events.count && i < replay->failure.event; i++) {
        const struct trace_event *event = &process->events.items[i];
        if (event->type != RECORD_EXIT || !call_decode(trace, process, event->call, &call) ||
            !call_failed(&call) || call.number == replay->failure.noticed_by)
            continue;
        if ((!call.parent || hides_emulator_limit(&call)) && explain_call(&walk, &call))
            break;
    }
    map_free(&walk.last_success, NULL);
    map_free(&walk.last_allocation, NULL);
    map_free(&walk.reported, NULL);
    map_free(&walk.statuses, NULL);
}
