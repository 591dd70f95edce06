#include "replayer/reduce/goal.h"

bool goal_find(struct goal *goal, const struct trace *trace, const struct replay_options *options,
               struct error *error)
{
    report_free(&goal->report);
    *goal = (struct goal){0};
    if (!explain_trace(trace, options, &goal->report, error))
        return false;
    goal->finding = goal->report.findings.count ? goal->report.findings.items[0] : NULL;
    ARRAY_EACH(process, &trace->processes) {
        uint64_t call = goal->finding ? goal->finding->call : 0;
        if (goal->finding && process->pid == goal->finding->pid &&
            (!call || call_index(process, call) != SIZE_MAX))
            goal->process = process;
    }
    return true;
}

struct replay_options goal_options_for_cpu(struct replay_options options)
{
    options.target = TARGET_CPU;
    options.wants_only_the_cause = true;
    options.cudnn_folder = options.driver_folder = NULL;
    return options;
}

bool goal_is_shown(const struct goal *goal)
{
    const struct finding *finding = goal->finding;
    return finding && report_ran_on(&goal->report, "cpu") &&
           (finding->certainty == CERTAINTY_PROVEN || finding_find_figure(finding, "ptx_line") ||
            finding_find_figure(finding, "element"));
}

static bool same_text(const char *left, const char *right)
{
    return strcmp(left ? left : "", right ? right : "") == 0;
}

static bool is_same(const struct finding *goal, const struct finding *found)
{
    static const char *const placing_figures[] = {
        "thread", "block", "ptx_line", "address",      "offset",         "buffer_bytes",
        "value",  "limit", "element",  "needed_bytes", "source_element", "wrong_elements",
    };
    if (!finding_is(found, goal->kind) || found->certainty > goal->certainty ||
        goal->pid != found->pid || goal->call != found->call ||
        !same_text(goal->kernel, found->kernel))
        return false;
    for (size_t i = 0; i < COUNT_OF(placing_figures); i++) {
        const struct figure *wanted = finding_find_figure(goal, placing_figures[i]);
        const struct figure *given = finding_find_figure(found, placing_figures[i]);
        if (wanted && (!given || memcmp(wanted->values, given->values, sizeof given->values) != 0))
            return false;
    }
    /* Its words hold the right value and the wrong one. */
    return !finding_is(goal, "wrong-result") || same_text(goal->summary, found->summary);
}

bool goal_try(const struct goal *goal, const struct trace *trace,
              const struct replay_options *options, bool is_quick, struct trial *trial,
              struct error *error)
{
    struct replay_options chosen = *options;
    struct report report = {0};
    if (is_quick && goal->process && goal_is_shown(goal) &&
        goal->finding->rank != RANK_ENVIRONMENT) {
        chosen.focus_process = goal->process->id;
        chosen.focus_call = goal->finding->call;
    }
    bool ok = explain_trace(trace, &chosen, &report, error);
    *trial = (struct trial){!goal->finding, report.findings.count, report.unchecked.count};
    /* What a quick trial finds in other calls rests on too little to count. */
    for (size_t i = 0; goal->finding && i < report.findings.count && (!i || chosen.focus_call); i++)
        trial->is_same |= is_same(goal->finding, report.findings.items[i]);
    report_free(&report);
    return ok;
}

struct trace *trace_open_whole(const char *path, struct error *error)
{
    struct trace *trace = trace_open(path, error);
    if (!trace || trace_load_calls(trace, error))
        return trace;
    trace_close(trace);
    return NULL;
}

bool goal_try_file(const struct goal *goal, const char *path, const struct replay_options *options,
                   bool is_quick, struct trial *trial, struct error *error)
{
    struct trace *trace = trace_open_whole(path, error);
    bool ok = trace && goal_try(goal, trace, options, is_quick, trial, error);
    if (trace)
        trace_close(trace);
    return ok;
}
