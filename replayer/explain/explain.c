#include "replayer/explain/explain.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "replayer/cpu/device.h"
#include "replayer/engine.h"
#include "replayer/explain/deeper.h"
#include "replayer/explain/imported.h"
#include "replayer/explain/installed.h"
#include "replayer/explain/rules.h"
#include "replayer/explain/staged.h"
#include "replayer/reduce/stand_in_notes.h"
#include "replayer/until.h"
#include "schema/image/lender.h"
#include "schema/imported.h"

struct run {
    const struct replay_options *options;
    struct child_request request;
    bool on_gpu;
};

bool explain_choose_libraries(const struct trace *trace, const struct replay_options *options,
                              struct child_request *request, struct error *error)
{
    snprintf(request->trace, sizeof request->trace, "%s", trace->path);
    return (!options->cudnn_folder ||
            find_library_in(options->cudnn_folder, "libcudnn.so", request->cudnn,
                            sizeof request->cudnn, error)) &&
           (!options->driver_folder ||
            find_library_in(options->driver_folder, "libcuda.so", request->driver,
                            sizeof request->driver, error));
}

static bool read_card(struct run *run, struct error *error)
{
    const char *path = run->options->card_file;
    return !path || read_card_description(path, run->request.card_description,
                                          sizeof run->request.card_description, error);
}

static bool choose_device(struct run *run, struct report *report, struct error *error)
{
    report->device = "cpu";
    if (run->options->target == TARGET_CPU)
        return true;
    run->request.task = CHILD_LOOK_FOR_GPU;
    struct child_outcome *outcome = child_run(&run->request, run->options->timeout_seconds, error);
    if (!outcome)
        return false;
    const char *problem = outcome->problem[0] ? outcome->problem : "the driver crashed or hung";
    run->on_gpu = outcome->state == CHILD_FINISHED;
    if (run->on_gpu || run->options->target == TARGET_GPU)
        report->device = "gpu";
    if (run->on_gpu) {
        report_note(report,
                    "Replayed on the %s. A card lets small overruns pass; `culprit explain` checks "
                    "every access.",
                    outcome->card);
    } else if (run->options->target == TARGET_GPU) {
        report_unchecked(report, NULL, "nothing was replayed: %s; use --on cpu", problem);
    } else {
        report->fallback_reason = must_format("%s", problem);
        report_note(report, "Replayed on the CPU, because %s.", problem);
    }
    free(outcome);
    return true;
}

static bool reissue(struct run *run, struct replay *replay, struct error *error)
{
    run->request.task = run->on_gpu ? CHILD_REPLAY : CHILD_REPLAY_LIBRARY;
    run->request.process = replay->process->id;
    run->request.tolerates_damage = replay->trace->damage->is_tolerated;
    run->request.stops_early = replay->until != NO_EVENT;
    run->request.until = replay->until;
    watch_stage(replay->watch,
                run->on_gpu ? "running the calls on the GPU" : "running the calls on cuDNN");
    struct child_outcome *outcome = child_run(&run->request, run->options->timeout_seconds, error);
    bool ok = outcome && (outcome->state != CHILD_BAD_INPUT || fail(error, "%s", outcome->problem));
    if (ok)
        explain_reissued(replay, outcome);
    free(outcome);
    return ok;
}

static bool explain_process(struct run *run, struct replay *replay, struct error *error)
{
    size_t first_finding = replay->report->findings.count;
    struct map refusals = {0};
    bool ok = true;
    explain_process_coverage(replay);
    if (!run->on_gpu) {
        bool skims = run->options->wants_only_the_cause && !explain_needs_memory(replay);
        if (skims)
            report_unchecked(replay->report, NULL,
                             "the work before the failure was not replayed, since the cause lies "
                             "elsewhere; `culprit replay --on cpu` checks it");
        ok = (skims ? cpu_skim(replay, &refusals)
                    : replay_in_stages(replay, &refusals, run->options)) ||
             fail(error, "%s", replay->error.text);
        if (ok)
            explain_device_failure(replay, first_finding);
    }
    if (ok)
        explain_hang(replay, first_finding);
    if (ok && (run->on_gpu || run->options->cudnn_folder || run->options->card_file))
        ok = reissue(run, replay, error);
    if (ok)
        explain_failed_calls(replay, &refusals);
    map_free(&refusals, free);
    return ok;
}

static bool explain_processes(struct run *run, const struct trace *trace, struct report *report,
                              struct error *error)
{
    const struct replay_options *options = run->options;
    struct lender *lender = options->ptx_from ? lender_open(options->ptx_from, error) : NULL;
    bool ok = lender || !options->ptx_from;
    unsigned seconds = options->timeout_seconds ? options->timeout_seconds : UINT_MAX;
    struct watch *watch =
        options->watch ? options->watch : watch_start(seconds, options->view_progress);
    ARRAY_EACH(process, &trace->processes) {
        struct replay replay;
        replay_prepare(&replay, trace, process, report);
        replay.lender = lender;
        replay.watch = watch;
        if (process->is_damaged)
            replay_stop_at(&replay, event_before_damage(process));
        if (options->until_call)
            replay_stop_at(&replay, (options->stops_before ? event_before_call : event_after_call)(
                                        process, options->until_call));
        ok = ok && explain_process(run, &replay, error);
        replay_free(&replay);
    }
    lender_close(lender);
    if (!options->watch)
        watch_stop(watch);
    return ok;
}

static void note_options(const struct replay_options *options, struct report *report)
{
    if (options->until_call)
        report_note(report, "Replayed only up to call %" PRIu64 "%s.", options->until_call,
                    options->stops_before ? ", and not that one" : "");
    if (report->kernels_borrowed)
        report_note(report,
                    "%" PRIu64 " launches ran on PTX from %s. It matches in name and parameters, "
                    "but is not the job's own code.",
                    report->kernels_borrowed, options->ptx_from);
}

/* In this order, since some of these rules speak only if nothing was found before them. */
static void explain_job(const struct trace *trace, struct report *report)
{
    explain_import(trace, report);
    explain_omissions(trace, report);
    if (!trace_imported(trace) && !trace_meta(trace, "outside"))
        explain_silence(trace, report, false);
    explain_installation(trace, report);
    explain_trace_coverage(trace, report);
    explain_damage(trace, report);
}

bool explain_trace(const struct trace *trace, const struct replay_options *options,
                   struct report *report, struct error *error)
{
    struct run run = {.options = options};
    if (options->until_call && !process_of_call(trace, options->until_call, error))
        return false;
    if (!explain_choose_libraries(trace, options, &run.request, error) || !read_card(&run, error) ||
        !choose_device(&run, report, error))
        return false;
    if (options->target == TARGET_GPU && !run.on_gpu)
        return true;
    bool ok = explain_processes(&run, trace, report, error);
    note_options(options, report);
    explain_job(trace, report);
    report_sort(report);
    if (ok)
        explain_deeper(trace, report);
    explain_stand_ins(trace, report);
    return ok;
}
