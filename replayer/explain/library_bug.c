/* Blames the library, but only for a call that broke down after everything else was found sound. */
#include <inttypes.h>

#include "replayer/cpu/model.h"
#include "replayer/explain/deeper.h"
#include "replayer/statuses.h"
#include "schema/streams.h"

/* Had the reference refused the call, or not known it, replay would not have seen its buffers. */
static size_t count_checked_buffers(const struct call *suspect)
{
    struct model model;
    struct call call;
    size_t count = 0;
    model_start(&model);
    ARRAY_EACH(event, &suspect->process->events) {
        if ((event->type != RECORD_ENTER && event->type != RECORD_EXIT) ||
            !call_decode(suspect->trace, suspect->process, event->call, &call) ||
            !takes_effect_at(&call, event) || call.row->action != ACTION_LIBRARY ||
            call.flags & CALL_INNER || call.row->flags & (API_BY_NAME | API_VALUE))
            continue;
        model_follow(&model, &call, 0);
        if (call.number != suspect->number)
            continue;
        const struct operation *operation = model.outcome ? NULL : model.operation;
        /* Buffers behind a table of pointers are not looked at for a call that failed. */
        if (!operation || (operation->expand && call_failed(suspect)))
            break;
        ARRAY_EACH(operand, &operation->operands)
            count += operand_bytes(operand) != 0;
        break;
    }
    model_free(&model);
    return count;
}

static bool broke_down(const struct finding *finding, const struct call *call)
{
    enum meaning meaning = status_meaning(call_status(call));
    if (!finding_is_unexplained(finding) || !finding->call || !(call->row->flags & API_WORK))
        return false;
    return !finding_is(finding, "call-failed") || meaning == MEANING_INTERNAL_ERROR ||
           meaning == MEANING_EXECUTION_FAILED;
}

bool rule_library_bug(struct report *report, struct finding *finding, const struct call *launch)
{
    struct call call = *launch;
    call_to_outermost(&call);
    if (finding != report->findings.items[0] || !broke_down(finding, &call) ||
        !report_ran_on(report, "cpu"))
        return false;
    const char *title = api_library_titles[call.row->library];
    bool has_earlier_fault = false;
    ARRAY_EACH(other, &report->findings)
        has_earlier_fault |=
            *other != finding && (*other)->pid == finding->pid && (*other)->call <= finding->call;
    size_t buffers =
        report->unchecked.count || has_earlier_fault ? 0 : count_checked_buffers(&call);
    if (!buffers) {
        finding_evidence(
            finding, "A defect in %s cannot be told from a mistake of the job's, since %s.", title,
            has_earlier_fault         ? "an earlier call has a fault too"
            : report->unchecked.count ? "not everything could be checked"
                                      : "the call's buffers could not be checked");
        if (finding_is(finding, "call-failed"))
            finding_fix(finding,
                        "Look at what was not checked, and then try another version of %s.", title);
        return false;
    }
    finding_recast(finding, "library-bug", CERTAINTY_LIKELY,
                   "%s broke down in %s, and no mistake of the job's was found.",
                   library_phrase(call.row->library, call.process->cudnn_version).text,
                   call_name(&call));
    finding->summary[0] = finding->summary[0] == 't' ? 'T' : finding->summary[0];
    finding_evidence(finding, "Its arguments were checked, and break no rule that culprit knows.");
    finding_evidence(finding,
                     "Its %zu buffers were checked: each is live, large enough, aligned and within "
                     "its card's reach.",
                     buffers);
    finding_evidence(finding,
                     "The earlier kernels (%" PRIu64
                     ") were replayed with every access checked, and are sound.",
                     report->kernels_run);
    finding_fix(finding,
                "Try another algorithm or another version of %s: `culprit bisect` finds one that "
                "works. `culprit export` makes a program to send to NVIDIA.",
                title);
    return true;
}
