/* Turns what a replay on NVIDIA's libraries showed into findings. */
#include <inttypes.h>
#include <signal.h>

#include "replayer/explain/imported.h"
#include "replayer/explain/rules.h"
#include "schema/graphs.h"
#include "schema/imported.h"

static void explain_device_error(const struct replay *replay, const struct child_outcome *outcome)
{
    struct report *report = replay->report;
    int64_t recorded = replay->failure.device_error;
    struct status_name now = status_name(replay->trace, API_DRIVER, 0, outcome->device_error);
    struct status_name then = status_name(replay->trace, API_DRIVER, 0, recorded);
    struct phrase where = call_phrase(replay->trace, replay->process, outcome->failed_at);
    bool same = outcome->device_error == recorded;
    if (!outcome->device_error) {
        if (recorded)
            report_unchecked(report, NULL,
                             "the job's failure (%s) did not come back, which proves "
                             "nothing, as memory is mapped differently here; use --on cpu",
                             then.text);
        return;
    }
    if (!same &&
        (outcome->inputs_missing || outcome->relocated || process_is_imported(replay->process))) {
        report_unchecked(report, NULL,
                         "the replay failed with %s at %s, as the job had not; that may "
                         "come from inputs that are missing or memory that moved",
                         now.text, where.text);
        return;
    }
    struct call call;
    bool pinned =
        outcome->failed_there && graph_find_work(replay->trace, replay->process, outcome->failed_at,
                                                 outcome->failed_node, &call);
    enum certainty certainty = !same                                ? CERTAINTY_POSSIBLE
                               : pinned && !outcome->inputs_missing ? CERTAINTY_PROVEN
                                                                    : CERTAINTY_LIKELY;
    struct finding *finding =
        report_device_error(replay, pinned ? &call : NULL, outcome->device_error, certainty);
    finding_set_process(finding, replay->process);
    report->reproduced |= same;
    if (same)
        finding_evidence(finding, "The job's failure came back on the %s.", outcome->card);
    else
        finding_evidence(finding, "This differs from the job, which ended with %s.", then.text);
    finding_evidence(finding, pinned ? "It came from %s, which was run alone." : "It showed at %s.",
                     where.text);
    if (recorded)
        finding_add_noticer(replay, finding);
    finding_fix(finding,
                "Run `culprit explain` on this trace for the line, the thread and the buffer.");
}

static void explain_difference(const struct replay *replay, const struct child_outcome *outcome,
                               const struct child_difference *difference)
{
    struct report *report = replay->report;
    struct call call;
    if (!call_find(replay->trace, replay->process, difference->call, &call))
        return;
    ARRAY_PUSH(&report->differences,
               (struct difference){call.number, must_format("%s", call_name(&call)),
                                   must_format("%s", difference->recorded),
                                   must_format("%s", difference->replayed), difference->failed});
    bool of_cudnn = call.row->library == API_CUDNN;
    struct phrase library = library_phrase(call.row->library, outcome->cudnn_version);
    if (difference->of_status && !difference->failed && of_cudnn &&
        outcome->cudnn_version == replay->process->cudnn_version) {
        report_unchecked(report, &call,
                         "its failure (%s) did not come back on the same cuDNN version",
                         difference->recorded);
        return;
    }
    if (difference->of_status && !difference->failed) {
        report_note(report, "Call %" PRIu64 " (%s) succeeds on %s; the job got %s.", call.number,
                    call_name(&call), library.text, difference->recorded);
        return;
    }
    if (call_failed(&call)) {
        report_note(report, "Call %" PRIu64 " (%s) fails on %s too, with %s; the job got %s.",
                    call.number, call_name(&call), library.text, difference->replayed,
                    difference->recorded);
        return;
    }
    if (call.flags & (CALL_NO_STATUS | CALL_STAND_IN)) {
        explain_unlogged_refusal(report, &call, difference->replayed, library.text);
        return;
    }
    struct finding *finding =
        report_finding(report, &call, difference->of_status ? "library-mismatch" : "wrong-result",
                       difference->of_status ? CERTAINTY_PROVEN : CERTAINTY_POSSIBLE,
                       "%s gives %s on %s, where the job got %s.", call_name(&call),
                       difference->replayed, library.text, difference->recorded);
    if (of_cudnn)
        finding_evidence(finding, "The replay used %s.", outcome->cudnn_path);
    if (of_cudnn && replay->process->cudnn_version)
        finding_evidence(finding, "The job used cuDNN %s.",
                         cudnn_version_phrase(replay->process->cudnn_version).text);
    finding_fix(finding,
                "Keep to the %s that the job was recorded with, or change this call to suit both.",
                api_library_titles[call.row->library]);
}

static void explain_death(const struct replay *replay, const struct child_outcome *outcome)
{
    struct report *report = replay->report;
    struct call call;
    bool in_call = call_find(replay->trace, replay->process, outcome->current_call, &call);
    char *ending = outcome->timed_out ? must_format("ran out of time")
                   : outcome->signal  ? must_format("crashed (%s)", strsignal(outcome->signal))
                                      : must_format("was ended by a library");
    bool job_ended_here = in_call && !call.returned;
    bool library_crashed = in_call && call.function->library == API_CUDNN &&
                           outcome->cudnn_version && outcome->signal && !outcome->timed_out;
    if (job_ended_here || library_crashed) {
        struct finding *finding =
            report_finding(report, &call, outcome->timed_out ? "hang" : "crash",
                           job_ended_here ? CERTAINTY_LIKELY : CERTAINTY_POSSIBLE,
                           "The replay %s in %s.", ending, call_name(&call));
        finding_evidence(finding, job_ended_here ? "The job never returned from this call either."
                                                 : "In the job, this call returned.");
        if (outcome->signal == SIGABRT)
            finding_evidence(finding, "cuDNN also aborts when it cannot load a library that it "
                                      "needs; CULPRIT_REPLAY_STDERR=1 shows its words.");
        finding_fix(finding,
                    "Check this call and the work before it; `culprit show` lists the arguments.");
        report->reproduced |= job_ended_here;
    }
    report_unchecked(report, in_call ? &call : NULL, "the replay %s, and went no further", ending);
    free(ending);
}

void explain_reissued(const struct replay *replay, const struct child_outcome *outcome)
{
    struct report *report = replay->report;
    for (size_t i = 0; i < outcome->unchecked_count; i++)
        report_unchecked(report, NULL, "%s", outcome->unchecked[i]);
    for (size_t i = 0; i < outcome->difference_count; i++)
        explain_difference(replay, outcome, &outcome->differences[i]);
    for (size_t i = 0; i < outcome->substitution_count; i++)
        ARRAY_PUSH(&report->substitutions, outcome->substitutions[i]);
    if (outcome->substitutions_left_out)
        report_note(report, "%" PRIu64 " more substitutions are not listed.",
                    outcome->substitutions_left_out);
    if (outcome->cudnn_path[0]) {
        free(report->cudnn_path);
        report->cudnn_path = must_format("%s", outcome->cudnn_path);
        report->cudnn_version = outcome->cudnn_version;
        report->cudnn_compared += outcome->cudnn_compared;
    }
    if (outcome->cudnn_skipped)
        report_note(report,
                    "Calls that need a device were not run on the real cuDNN (%" PRIu64
                    " of them).",
                    outcome->cudnn_skipped);
    if (outcome->state == CHILD_UNAVAILABLE)
        report_unchecked(report, NULL, "a process was not replayed: %s", outcome->problem);
    else if (outcome->state != CHILD_FINISHED)
        explain_death(replay, outcome);
    if (outcome->request.task != CHILD_REPLAY || outcome->state != CHILD_FINISHED)
        return;

    report->calls_replayed += outcome->calls_replayed;
    report->kernels_run += outcome->kernels_run;
    report->bytes_compared += outcome->bytes_compared;
    report->bytes_differing += outcome->bytes_differing;
    report->substituted_bytes_differing += outcome->substituted_bytes_differing;
    report->relocated |= outcome->relocated;
    if (outcome->relocated)
        report_note(report,
                    "The driver refused the recorded addresses, so memory was relocated, with "
                    "the pointers in arguments and in uploaded data.");
    if (outcome->cards_used < outcome->cards_recorded)
        report_note(report,
                    "The job's %" PRIu64 " cards were replayed on %" PRIu64
                    ", since this machine has no more that can reach one another.",
                    outcome->cards_recorded, outcome->cards_used);
    explain_device_error(replay, outcome);
}
