/* Judges a version by replaying the trace on it, in a fresh process for each of the job's. */
#include <cuda.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "replayer/bisect/parts.h"
#include "replayer/cpu/device.h"
#include "replayer/engine.h"
#include "replayer/explain/rules.h"

void trial_settle(struct trial *trial, enum standing standing, const char *format, ...)
{
    /* A fault is a verdict even if other work was left undone, but not on an unfit version. */
    static const int weights[] = {
        [STANDING_GOOD] = 1,    [STANDING_UNCLEAR] = 2,  [STANDING_BAD] = 3,
        [STANDING_LACKING] = 4, [STANDING_UNUSABLE] = 5, [STANDING_WAITING] = 6};
    if (weights[standing] <= weights[trial->standing])
        return;
    va_list arguments;
    va_start(arguments, format);
    free(trial->reason);
    trial->standing = standing;
    trial->reason = must_vformat(format, arguments);
    va_end(arguments);
}

static void blame(struct trial *trial, const struct replay *replay, uint64_t call, const char *kind,
                  const char *summary)
{
    if (trial->kind)
        return;
    trial_settle(trial, STANDING_BAD, "%s", summary);
    trial->kind = must_format("%s", kind);
    trial->process = replay->process->id;
    trial->call = call;
}

static bool failed_again(const struct child_outcome *outcome, uint64_t call)
{
    for (size_t i = 0; i < outcome->answer_count; i++) {
        const struct child_answer *answer = &outcome->answers[i];
        if (answer->call == call && answer->kind == ANSWER_STATUS)
            return !strstr(answer->text, "SUCCESS");
    }
    return false;
}

static void note_untried(struct trial *trial, const struct replay *replay, uint64_t call)
{
    if (!trial->untried)
        trial->untried = must_format(
            "%s", call ? call_phrase(replay->trace, replay->process, call).text : "the device");
}

/* The job's own failures count against a version only where they happened again on it. */
static void judge_findings(const struct replay *replay, const struct child_outcome *outcome,
                           const struct map *refusals, struct trial *trial)
{
    struct report *report = replay->report;
    explain_reissued(replay, outcome);
    size_t from_replay = report->findings.count;
    explain_failed_calls(replay, refusals);
    const struct finding *first = NULL;
    for (size_t i = 0; i < report->findings.count; i++) {
        const struct finding *finding = report->findings.items[i];
        if (i >= from_replay && !failed_again(outcome, finding->call))
            note_untried(trial, replay, finding->call);
        else if (!first || (finding->call && finding->call < first->call))
            first = finding;
    }
    if (first)
        blame(trial, replay, first->call, first->kind, first->summary);
    if (replay->failure.device_error && outcome->request.task != CHILD_REPLAY)
        note_untried(trial, replay, replay->failure.noticed_by);
}

static void judge_death(const struct replay *replay, const struct child_outcome *outcome,
                        struct trial *trial)
{
    struct phrase ending = ending_phrase(outcome);
    uint64_t call = outcome->current_call;
    /* The kernel kills a process when memory runs out, whoever took it. */
    if (!call || (outcome->signal == SIGKILL && !outcome->timed_out)) {
        trial_settle(trial, STANDING_UNUSABLE, "the replay %s, %s", ending.text,
                     call ? "as when memory runs out" : "before its first call");
        return;
    }
    char *summary = must_format("The replay %s in %s.", ending.text,
                                call_phrase(replay->trace, replay->process, call).text);
    answers_add(trial, replay->process, call, ANSWER_ENDING, ending.text);
    blame(trial, replay, call, outcome->timed_out ? "hang" : "crash", summary);
    free(summary);
}

static void take_answers(const struct replay *replay, const struct child_outcome *outcome,
                         struct trial *trial)
{
    for (size_t i = 0; i < outcome->answer_count; i++) {
        const struct child_answer *answer = &outcome->answers[i];
        struct call call;
        answers_add(trial, replay->process, answer->call, answer->kind, answer->text);
        /* Not every refusal is a finding, but the work that rests on one was not done. */
        if (answer->kind == ANSWER_ENDING ||
            (answer->kind == ANSWER_STATUS &&
             call_find(replay->trace, replay->process, answer->call, &call) &&
             call_succeeded(&call)))
            trial_settle(trial, STANDING_UNCLEAR, "%s gave %s",
                         answer->call
                             ? call_phrase(replay->trace, replay->process, answer->call).text
                             : "the start of the replay",
                         answer->text);
    }
    if (outcome->answers_cut_at)
        report_unchecked(replay->report, NULL,
                         "the answers from call %" PRIu64 " on: too many differ",
                         outcome->answers_cut_at);
    if (outcome->cudnn_skipped)
        report_unchecked(replay->report, NULL, "%" PRIu64 " cuDNN calls that need a device",
                         outcome->cudnn_skipped);
}

static void judge_absence(const struct bisector *bisector, const struct child_outcome *outcome,
                          struct trial *trial)
{
    bool of_driver = bisector->options->axis == AXIS_DRIVER;
    int64_t status = outcome->driver_status;
    if (of_driver && (status == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
                      status == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE))
        trial_settle(trial, STANDING_WAITING, "it needs its own kernel module: %s",
                     outcome->problem);
    else
        trial_settle(trial,
                     of_driver && status == CUDA_ERROR_NO_DEVICE ? STANDING_WAITING
                                                                 : STANDING_UNUSABLE,
                     "%s", outcome->problem);
}

static void note_machine(const struct bisector *bisector, const struct child_outcome *outcome,
                         struct trial *trial)
{
    bool names_cudnn = bisector->options->axis == AXIS_DRIVER && outcome->cudnn_version;
    if (!trial->machine && outcome->card[0])
        trial->machine =
            must_format("the %s%s%s", outcome->card, names_cudnn ? " and " : "",
                        names_cudnn ? library_phrase(API_CUDNN, outcome->cudnn_version).text : "");
}

static void judge(const struct bisector *bisector, const struct trace_process *process,
                  const struct child_outcome *outcome, struct trial *trial)
{
    struct report report = {0};
    struct replay replay;
    replay_prepare(&replay, bisector->trace, process, &report);
    loaded_check(bisector, outcome, trial);
    note_machine(bisector, outcome, trial);
    if (outcome->lacks[0] && bisector->options->axis == AXIS_CUDNN)
        trial_settle(trial, STANDING_LACKING, "%s", outcome->lacks);
    if (outcome->state == CHILD_UNAVAILABLE)
        judge_absence(bisector, outcome, trial);
    take_answers(&replay, outcome, trial);
    judge_findings(&replay, outcome,
                   &bisector->refusals.items[process - bisector->trace->processes.items], trial);
    if (outcome->state == CHILD_RUNNING)
        judge_death(&replay, outcome, trial);
    ARRAY_EACH(text, &report.unchecked)
        ARRAY_PUSH(&trial->unchecked, must_format("%s", *text));
    replay_free(&replay);
    report_free(&report);
}

struct child_outcome *trial_run_child(const struct bisector *bisector, struct child_request request,
                                      const struct version *version,
                                      const struct trace_process *process)
{
    request.process = process->id;
    snprintf(bisector->options->axis == AXIS_CUDNN ? request.cudnn : request.driver,
             sizeof request.cudnn, "%s", version->library);
    struct child_outcome *outcome =
        child_run(&request, bisector->options->timeout_seconds, bisector->error);
    if (!outcome || outcome->state != CHILD_BAD_INPUT)
        return outcome;
    fail(bisector->error, "%s", outcome->problem);
    free(outcome);
    return NULL;
}

bool trial_run(struct bisector *bisector, const struct version *version, struct trial *trial)
{
    struct child_request request = bisector->request;
    request.task = bisector->result->on_gpu ? CHILD_REPLAY : CHILD_REPLAY_LIBRARY;
    uint64_t compared = 0;
    ARRAY_EACH(process, &bisector->trace->processes) {
        if (!process->calls.count)
            continue;
        struct child_outcome *outcome = trial_run_child(bisector, request, version, process);
        if (!outcome)
            return false;
        judge(bisector, process, outcome, trial);
        compared += bisector->options->axis == AXIS_CUDNN ? outcome->cudnn_compared
                                                          : outcome->calls_replayed;
        free(outcome);
    }
    if (!compared)
        trial_settle(trial, STANDING_UNCLEAR, "none of the trace's calls could be run on it");
    if (!trial->standing)
        trial->standing = STANDING_GOOD;
    answers_sort(trial);
    return true;
}

bool trials_prepare(struct bisector *bisector)
{
    bool ok = true;
    ARRAY_EACH(process, &bisector->trace->processes) {
        struct report report = {0};
        struct replay replay;
        ARRAY_PUSH(&bisector->refusals, (struct map){0});
        replay_prepare(&replay, bisector->trace, process, &report);
        ok = ok && (cpu_skim(&replay, ARRAY_LAST(&bisector->refusals)) ||
                    fail(bisector->error, "%s", replay.error.text));
        replay_free(&replay);
        report_free(&report);
    }
    return ok;
}

void trial_free(struct trial *trial)
{
    ARRAY_EACH(answer, &trial->answers)
        free(answer->text);
    ARRAY_EACH(file, &trial->files) {
        free(file->path);
        free(file->build_id);
    }
    ARRAY_EACH(text, &trial->unchecked)
        free(*text);
    free(trial->answers.items);
    free(trial->files.items);
    free(trial->unchecked.items);
    free(trial->reason);
    free(trial->kind);
    free(trial->machine);
    free(trial->untried);
    *trial = (struct trial){0};
}
