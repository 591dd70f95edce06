/* Names the work that a device was stuck in when the watchdog gave the alarm. */
#include <stdio.h>

#include "replayer/explain/rules.h"
#include "schema/marks.h"

#define HANG_FIX                                                                                   \
    "Look for a loop whose condition never changes, or a wait for a flag, a block or a rank that " \
    "never comes. If the work is only slow, record with a longer --watchdog."

static struct phrase waiter_phrase(const struct replay *replay, const struct hang *hang)
{
    struct phrase phrase = {""};
    struct call call;
    if (call_find(replay->trace, replay->process, hang->waiting_call, &call))
        return call_phrase(replay->trace, replay->process, call.number);
    snprintf(phrase.text, sizeof phrase.text, "%s", hang->function);
    return phrase;
}

static uint64_t choose_suspect(const struct replay *replay, const struct hang *hang,
                               const struct failure *unfinished)
{
    struct call call;
    struct call last;
    /* A call that does work and never returned may be the work itself. */
    if (!unfinished->suspects.count)
        return !unfinished->has_unseen_work &&
                       call_find(replay->trace, replay->process, hang->waiting_call, &call) &&
                       api_runs_kernels(call.row)
                   ? call.number
                   : 0;
    if (unfinished->has_unseen_work ||
        !call_find(replay->trace, replay->process, unfinished->foremost, &call) ||
        !call_find(replay->trace, replay->process, *ARRAY_LAST(&unfinished->suspects), &last))
        return 0;
    call_to_outermost(&call);
    call_to_outermost(&last);
    /* Without the stream's own reports, it may have finished unnoticed and a later one be stuck. */
    bool would_report = trace_fact(replay->process, "streams_report") &&
                        !(call.flags & CALL_BY_CUPTI) && api_runs_kernels(call.row);
    return would_report || call.number == last.number ? call.number : 0;
}

static struct finding *report_hang(const struct replay *replay, const struct hang *hang,
                                   const struct failure *unfinished)
{
    struct call call;
    struct finding *finding;
    if (call_find(replay->trace, replay->process, choose_suspect(replay, hang, unfinished),
                  &call)) {
        bool is_kernel = call.row->action == ACTION_LAUNCH;
        finding = report_finding(replay->report, &call, "hang", CERTAINTY_LIKELY,
                                 "%s%s never finished.", is_kernel ? "Kernel " : "",
                                 is_kernel ? kernel_phrase(&call).text : call_name(&call));
        finding_evidence(finding,
                         "The work before it had finished, and all other work was waiting for it.");
    } else {
        finding = report_finding(replay->report, NULL, "hang", CERTAINTY_POSSIBLE,
                                 "The device stopped finishing work.");
        finding_add_suspects(replay, finding, unfinished->suspects.items,
                             unfinished->suspects.count);
        if (unfinished->has_unseen_work || !unfinished->suspects.count)
            finding_evidence(finding, "It may be in work that was not recorded.");
    }
    finding_set_process(finding, replay->process);
    finding_fix(finding, HANG_FIX);
    return finding;
}

/* Replay may have shown why a suspect cannot end. */
static struct finding *find_reason(const struct replay *replay, const struct failure *unfinished,
                                   size_t first_finding)
{
    for (size_t i = first_finding; i < replay->report->findings.count; i++) {
        struct finding *finding = replay->report->findings.items[i];
        if (failure_suspects(unfinished, finding->call) &&
            (finding_is(finding, "hang") || finding_is(finding, "barrier-divergence")))
            return finding;
    }
    return NULL;
}

void explain_hang(const struct replay *replay, size_t first_finding)
{
    struct hang hang;
    if (!hang_find(replay->process, &hang))
        return;
    double seconds = (double)hang.milliseconds / 1000;
    struct phrase waiter = waiter_phrase(replay, &hang);
    if (hang.has_ended || replay->failure.device_error) {
        report_note(replay->report,
                    "The device finished nothing for over %.1f s while the job waited in %s. That "
                    "wait did end.",
                    seconds, waiter.text);
        return;
    }
    struct failure unfinished;
    failure_find_unfinished(replay->trace, replay->process, &unfinished);
    struct finding *finding = find_reason(replay, &unfinished, first_finding);
    if (!finding)
        finding = report_hang(replay, &hang, &unfinished);
    finding_evidence(finding,
                     "The watchdog saw the device finish nothing for %.1f s while the job waited "
                     "in %s, and nothing finished after that.",
                     seconds, waiter.text);
    finding_figure(finding, "stalled_ms", (int64_t)(hang.milliseconds & INT64_MAX));
    if (hang.waiting_call != finding->call)
        finding->stacks[STACK_NOTICE] =
            stack_of_call(replay->trace, replay->process, hang.waiting_call);
    failure_free(&unfinished);
}
