/* Spares `explain` a large trace's memory, when the machine is why the job failed. */
#include "replayer/explain/rules.h"

enum {
    CHEAP_BYTES = 1 << 20 /* a trace with no more memory than this is replayed whole */
};

/* Also gives the last call that ran kernels. */
static bool has_much_memory(const struct replay *replay, uint64_t *last_kernel)
{
    struct call call;
    bool is_large = false;
    uint64_t bytes = 0;
    ARRAY_EACH(event, &replay->process->events) {
        if (event->type == RECORD_MEMORY)
            bytes += snapshot_of(event).size;
        if (event->type == RECORD_EXIT &&
            call_decode(replay->trace, replay->process, event->call, &call)) {
            if (call.row->action == ACTION_COPY && call_word(&call, ROLE_DATA))
                bytes += call_word(&call, ROLE_BYTES);
            if (api_runs_kernels(call.row) && call_succeeded(&call))
                *last_kernel = call.number;
        }
        is_large |= bytes > CHEAP_BYTES;
    }
    return is_large;
}

bool explain_needs_memory(const struct replay *replay)
{
    uint64_t last_kernel = 0;
    if (replay->failure.device_error || replay->job_succeeded ||
        !has_much_memory(replay, &last_kernel))
        return true;
    struct report trial_report = {0};
    struct replay trial = *replay;
    trial.report = &trial_report;
    explain_failed_calls(&trial, &(struct map){0});
    report_sort(&trial_report);
    const struct finding *first =
        trial_report.findings.count ? trial_report.findings.items[0] : NULL;
    /* A job that ran kernels after running out of memory may have run them on a null pointer. */
    bool is_settled = first && (first->rank == RANK_ENVIRONMENT ||
                                (finding_is(first, "out-of-memory") && first->rank == RANK_CAUSE &&
                                 first->call > last_kernel));
    report_free(&trial_report);
    return !is_settled;
}
