#include "replayer/explain/deeper.h"
#include "schema/imported.h"

enum {
    MAX_EXAMINED = 8 /* each rule may walk all the calls */
};

void finding_recast(struct finding *finding, const char *kind, enum certainty certainty,
                    const char *summary_format, ...)
{
    FORMAT_INTO(summary, summary_format);
    /* The evidence has the bare status already, and a new summary repeats that memory ran out. */
    if (strstr(finding->summary, " failed with ") || finding_is(finding, "out-of-memory"))
        free(finding->summary);
    else
        ARRAY_PUSH(&finding->evidence, finding->summary);
    finding->summary = summary;
    finding->kind = kind;
    finding->certainty = certainty;
}

bool finding_is_unexplained(const struct finding *finding)
{
    return finding_is(finding, "call-failed") || finding_is(finding, "device-fault") ||
           finding_is(finding, "illegal-address") ||
           (finding_is(finding, "misaligned") && finding->certainty != CERTAINTY_PROVEN);
}

static bool (*const rules[])(struct report *, struct finding *, const struct call *) = {
    rule_hardware,  rule_thread_race, rule_wrong_device,
    rule_full_card, rule_known_limit, rule_library_bug,
};

static bool find_call(const struct trace *trace, const struct finding *finding, struct call *call)
{
    ARRAY_EACH(process, &trace->processes) {
        if (process->pid == finding->pid &&
            call_find(trace, process, finding->call ? finding->call : finding->noticed_by, call))
            return true;
    }
    return false;
}

void explain_deeper(const struct trace *trace, struct report *report)
{
    struct call call;
    for (size_t i = 0; i < report->findings.count && i < MAX_EXAMINED; i++) {
        struct finding *finding = report->findings.items[i];
        bool is_open = finding->rank != RANK_ENVIRONMENT && find_call(trace, finding, &call);
        /* The rules rest on the job's own handles, cards and data. */
        is_open = is_open && !process_is_imported(call.process);
        for (size_t j = 0; is_open && j < COUNT_OF(rules); j++)
            is_open = !rules[j](report, finding, &call);
    }
    if (!report->findings.count)
        note_card_errors(trace, report);
    ARRAY_EACH(process, &trace->processes)
        note_searches(trace, process, report);
}
