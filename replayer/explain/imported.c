#include "replayer/explain/imported.h"

#include <stdio.h>

#include "schema/imported.h"

static void explain_loose_failure(const char *failure, struct report *report)
{
    ARRAY_EACH(finding, &report->findings) {
        if (finding_is(*finding, "bad-argument")) {
            report_note(report, "The log also reports a failure at %s", failure);
            return;
        }
    }
    struct finding *finding =
        report_finding(report, NULL, "call-failed", CERTAINTY_LIKELY,
                       "The log reports a failure, but not the call behind it.");
    finding->rank = RANK_ASIDE;
    finding_evidence(finding, "At %s", failure);
    finding_fix(finding, IMPORTED_FIX);
}

void explain_import(const struct trace *trace, struct report *report)
{
    const char *failure = trace_meta(trace, IMPORTED_FAILURE);
    bool has_logged_calls = false;
    ARRAY_EACH(process, &trace->processes)
        has_logged_calls |= process_is_imported(process);
    if (failure)
        explain_loose_failure(failure, report);
    if (trace_imported(trace)) {
        report_note(report, "This trace was imported from %s. Its data is a seeded stand-in.",
                    trace_imported(trace));
        report_unchecked(
            report, NULL,
            "the sizes, lifetimes and contents of the job's buffers, and its own kernels: "
            "a log does not give them");
    } else if (has_logged_calls) {
        report_unchecked(
            report, NULL,
            "the buffers of the calls that were imported from cuDNN's own log: those calls are "
            "replayed apart from the job's others, on seeded stand-in data");
    }
    for (unsigned i = 1;; i++) {
        char name[32];
        snprintf(name, sizeof name, IMPORTED_GAP, i);
        const char *gap = trace_meta(trace, name);
        if (!gap)
            return;
        report_unchecked(report, NULL, "%s", gap);
    }
}

void explain_unlogged_refusal(struct report *report, const struct call *call, const char *status,
                              const char *library)
{
    if (call->flags & CALL_STAND_IN) {
        report_unchecked(report, call, "this stand-in call fails on %s, with %s", library, status);
        return;
    }
    struct finding *finding =
        report_finding(report, call, "call-failed", CERTAINTY_LIKELY, "%s fails on %s, with %s.",
                       call_name(call), library, status);
    finding_evidence(finding, "The log does not say what the call returned in the job.");
    finding_fix(finding, "Correct this call's arguments, or use a version that takes them.");
}
