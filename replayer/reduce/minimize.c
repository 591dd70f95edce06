/* Each step writes a trace, which replaces the best so far only if it gives the same finding. */
#include "replayer/reduce/minimize.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "replayer/reduce/cut.h"
#include "replayer/reduce/fold.h"
#include "replayer/reduce/rewrite.h"
#include "replayer/slice/slice.h"
#include "schema/reduced.h"

enum {
    /* The CPU's share, before a GPU is tried on a failure of the device. */
    FIRST_LOOK_SECONDS = 30,
};

struct work {
    const struct trace *trace;
    const struct minimize_request *request;
    struct minimized *result;
    struct replay_options on_cpu, on_gpu;
    char *candidate;
    bool has_best;
    struct error *error;
};

static struct minimize_step *begin_step(struct work *work, const char *name)
{
    watch_task(work->on_cpu.watch, name);
    watch_stage(work->on_cpu.watch, "writing");
    ARRAY_PUSH(&work->result->steps, (struct minimize_step){.name = name});
    return ARRAY_LAST(&work->result->steps);
}

static uint64_t file_size(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
}

static bool adopt(struct work *work, struct minimize_step *step)
{
    step->is_kept = work->has_best = true;
    work->result->calls = step->calls;
    work->result->file_bytes = step->file_bytes = file_size(work->candidate);
    return rename(work->candidate, work->request->output) == 0 ||
           fail(work->error, "cannot write %s: %s", work->request->output, strerror(errno));
}

static bool check_and_adopt(struct work *work, struct minimize_step *step)
{
    struct trial trial;
    step->file_bytes = file_size(work->candidate);
    if (!goal_try_file(&work->result->goal, work->candidate, &work->on_cpu, false, &trial,
                       work->error))
        return false;
    fail(&step->why_not, watch_expired(work->on_cpu.watch) ? "the time ran out"
                                                           : "it gave another finding, or none");
    return !trial.is_same || adopt(work, step);
}

static bool has_time(const struct work *work)
{
    return !watch_expired(work->on_cpu.watch);
}

/* A rule may read calls that no data flow leads to, such as another thread's. */
static bool slice_widely(struct work *work, struct cutter *cutter)
{
    static const size_t margins[] = {8, 128, 8192, SIZE_MAX};
    bool ok = true;
    for (size_t i = 0; ok && !work->has_best && has_time(work) && i < COUNT_OF(margins); i++) {
        struct minimize_step *step = begin_step(work, "slice with the calls around it");
        ok = cut_slice(cutter, margins[i], work->candidate, &step->calls, work->error) &&
             check_and_adopt(work, step);
    }
    return ok;
}

static bool has_unknown_bytes(const struct capture *capture)
{
    ARRAY_EACH(piece, &capture->pieces) {
        if (piece->state == BYTE_UNKNOWN)
            return true;
    }
    return false;
}

/* A fault that the CPU did not show may need any of the inputs, so then they must all be known. */
static bool fold_on_cpu(struct work *work, struct cutter *cutter, struct fold *fold)
{
    struct minimize_step *step =
        begin_step(work, cutter->node_call ? "fold the graph's other nodes" : "fold");
    bool is_shown = goal_is_shown(&work->result->goal);
    bool is_shallow = true;
    for (uint64_t depth = is_shown ? 0 : WHOLE_DEPTH; is_shallow && !step->is_kept;
         depth = slice_next_depth(depth)) {
        if (!moment_capture_on_cpu(&fold->moment, &fold->capture, depth, &is_shallow,
                                   &step->why_not))
            return !has_time(work) || fail(work->error, "%s", step->why_not.text);
        if (!is_shown && has_unknown_bytes(&fold->capture))
            return !fail(&step->why_not,
                         "the CPU cannot compute the guilty call's inputs; a GPU can");
        if (!cut_fold(cutter, fold, work->candidate, &step->calls, work->error) ||
            !check_and_adopt(work, step))
            return false;
    }
    return true;
}

/* The CPU may now show what only the GPU had. If not, the GPU must fail there again. */
static bool judge_gpu_fold(struct work *work, struct minimize_step *step)
{
    struct minimized *result = work->result;
    struct trace *folded = trace_open_whole(work->candidate, work->error);
    struct goal found = {0};
    bool ok = folded && goal_find(&found, folded, &work->on_cpu, work->error);
    bool is_shown = ok && goal_is_shown(&found) && found.report.reproduced &&
                    found.finding->call == result->goal.finding->call;
    struct trial trial = {0};
    bool was_on_gpu = report_ran_on(&result->goal.report, "gpu");
    if (ok && !is_shown)
        ok = goal_try(&result->goal, folded, was_on_gpu ? &work->on_gpu : &work->on_cpu, false,
                      &trial, work->error);
    fail(&step->why_not, "the failure did not come back from the saved inputs");
    if (is_shown) {
        struct goal replaced = result->goal;
        result->goal = found;
        result->holder = folded;
        found = replaced;
    }
    report_free(&found.report);
    if (folded && !is_shown)
        trace_close(folded);
    return ok && (!(is_shown || trial.is_same) || adopt(work, step));
}

static bool fold_on_gpu(struct work *work, struct cutter *cutter, struct fold *fold)
{
    struct minimize_step *step = begin_step(work, "fold on the GPU");
    enum gpu_capture result =
        moment_capture_on_gpu(&fold->moment, &work->on_gpu, &fold->capture, &step->why_not);
    if (result != GPU_CAPTURED)
        return result == GPU_GAVE_UP || fail(work->error, "%s", step->why_not.text);
    bool ok = cut_fold(cutter, fold, work->candidate, &step->calls, work->error) &&
              (goal_is_shown(&work->result->goal) ? check_and_adopt : judge_gpu_fold)(work, step);
    work->result->used_gpu = step->is_kept;
    return ok;
}

static bool cut_calls(struct work *work, bool may_use_cpu)
{
    const struct goal *goal = &work->result->goal;
    enum replay_target target = work->request->options.target;
    struct cutter cutter;
    struct fold fold = {0};
    bool ok = cutter_open(&cutter, work->trace, goal, 0, &work->on_cpu, work->error);
    bool folds = ok && cutter.guilty_step != SIZE_MAX;
    if (ok && may_use_cpu) {
        struct minimize_step *step = begin_step(work, "slice");
        ok = cut_slice(&cutter, 0, work->candidate, &step->calls, work->error) &&
             check_and_adopt(work, step);
    }
    ok = ok && (!folds || fold_open(&fold, &cutter, work->error));
    /* With nothing to save, a fold only leaves out the records of what was lost. */
    bool wants_gpu = target == TARGET_GPU || (target == TARGET_AUTO && !goal_is_shown(goal) &&
                                              (fold.capture.wanted.count || !may_use_cpu));
    if (ok && folds && wants_gpu)
        ok = fold_on_gpu(work, &cutter, &fold);
    if (ok && folds && may_use_cpu && !work->result->used_gpu && has_time(work))
        ok = fold_on_cpu(work, &cutter, &fold);
    ok = ok && (!may_use_cpu || slice_widely(work, &cutter));
    fold_close(&fold);
    cutter_close(&cutter);
    return ok || (!has_time(work) && !cutter.whole.replay.broken);
}

/* The call that set up the graph's node that is at fault by itself; else 0. */
static uint64_t lone_node(const struct goal *goal)
{
    if (!goal_is_shown(goal) || !goal->process || finding_find_figure(goal->finding, "other_call"))
        return 0;
    const struct figure *node = finding_find_figure(goal->finding, "node_call");
    return node ? (uint64_t)node->values[0] : 0;
}

/* It works on the best trace so far, in which the graph's launch is all that is left to run. */
static bool cut_nodes(struct work *work, uint64_t node_call)
{
    struct trace *best = trace_open_whole(work->request->output, work->error);
    if (!best)
        return false;
    struct goal goal = work->result->goal;
    struct cutter cutter;
    struct fold fold = {0};
    goal.process = trace_process(best, goal.process->id);
    bool ok = cutter_open(&cutter, best, &goal, node_call, &work->on_cpu, work->error) &&
              (!cutter_can_drop_nodes(&cutter) ||
               (fold_open(&fold, &cutter, work->error) && fold_on_cpu(work, &cutter, &fold)));
    fold_close(&fold);
    cutter_close(&cutter);
    trace_close(best);
    return ok || !has_time(work);
}

static bool write_with_zeros(struct work *work, const struct trace *trace)
{
    struct rewrite rewrite;
    rewrite_open(&rewrite, trace, work->candidate, NULL);
    ARRAY_EACH(process, &trace->processes) {
        rewrite_process(&rewrite, process);
        ARRAY_EACH(event, &process->events) {
            if (event->type == RECORD_MEMORY && !snapshot_of(event).is_input)
                rewrite_input(&rewrite, snapshot_of(event));
            else
                rewrite_event(&rewrite, event);
        }
    }
    char *call = must_format("%" PRIu64, work->result->goal.finding->call);
    bool ok = rewrite_close(&rewrite, &(struct trace_fact){STAND_INS_KEY, call}, 1, work->error);
    free(call);
    return ok;
}

static bool cut_bytes(struct work *work)
{
    struct minimized *result = work->result;
    struct trace *best = trace_open_whole(work->request->output, work->error);
    struct stand_ins stand_ins = {0};
    if (best)
        stand_ins_start(&stand_ins, best, 0);
    bool ok = best;
    if (stand_ins.bytes) {
        struct minimize_step *step = begin_step(work, "zero the other bytes");
        step->calls = result->calls;
        best->exact = false;
        ok = stand_ins_search(&stand_ins, &result->goal, &work->on_cpu, false, work->error) &&
             write_with_zeros(work, best) && check_and_adopt(work, step);
        result->has_zeros = step->is_kept;
    }
    if (result->has_zeros)
        result->kept_bytes = stand_ins_list(&stand_ins, &result->kept);
    stand_ins_free(&stand_ins);
    if (best)
        trace_close(best);
    return ok;
}

static bool device_failed(const struct trace *trace)
{
    bool failed = false;
    ARRAY_EACH(process, &trace->processes) {
        struct failure failure;
        failure_find(trace, process, &failure);
        failed |= failure.device_error != 0;
        failure_free(&failure);
    }
    return failed;
}

/* A GPU runs each suspect alone, which names the guilty one however deep in the job it is. */
static bool cut_after_gpu(struct work *work)
{
    struct minimized *result = work->result;
    struct goal on_cpu = result->goal;
    result->goal = (struct goal){0};
    watch_task(work->on_cpu.watch, "find the guilty call");
    watch_stage(work->on_cpu.watch, "running the calls on the GPU");
    work->on_gpu.timeout_seconds = (unsigned)watch_seconds_left(work->on_cpu.watch) + 1;
    bool ok = goal_find(&result->goal, work->trace, &work->on_gpu, work->error);
    if (ok && result->goal.report.reproduced && result->goal.process && result->goal.finding->call)
        ok = cut_calls(work, false);
    report_free(work->has_best ? &on_cpu.report : &result->goal.report);
    if (!work->has_best)
        result->goal = on_cpu;
    return ok;
}

static bool cut(struct work *work)
{
    struct goal *goal = &work->result->goal;
    enum replay_target target = work->request->options.target;
    bool may_need_gpu = target != TARGET_CPU && device_failed(work->trace);
    struct replay_options first_look = work->on_cpu;
    watch_task(work->on_cpu.watch, "find the cause");
    if (may_need_gpu && watch_seconds_left(first_look.watch) > 2 * FIRST_LOOK_SECONDS) {
        watch_stage(first_look.watch, "replaying on the CPU");
        first_look.watch = NULL;
        first_look.view_progress = NULL;
        first_look.timeout_seconds = FIRST_LOOK_SECONDS;
    }
    if (!goal_find(goal, work->trace, &first_look, work->error))
        return false;
    if (may_need_gpu && !goal_is_shown(goal)) {
        if (!cut_after_gpu(work))
            return false;
        if (work->has_best)
            return true;
        watch_task(work->on_cpu.watch, "find the cause");
        if (!first_look.watch && goal->report.unreached.count &&
            !goal_find(goal, work->trace, &work->on_cpu, work->error))
            return false;
    }
    return !goal->finding || cut_calls(work, true);
}

enum minimize_result minimize_trace(const struct trace *trace,
                                    const struct minimize_request *request,
                                    struct minimized *minimized, struct error *error)
{
    struct work work = {.trace = trace,
                        .request = request,
                        .result = minimized,
                        .on_cpu = goal_options_for_cpu(request->options),
                        .on_gpu = request->options,
                        .candidate = must_format("%s/candidate", request->folder),
                        .error = error};
    const struct goal *goal = &minimized->goal;
    work.on_gpu.target = TARGET_GPU;
    *minimized = (struct minimized){0};
    ARRAY_EACH(process, &trace->processes)
        minimized->calls_before += process->calls.count;
    bool ok = cut(&work);
    if (ok && work.has_best && lone_node(goal) && has_time(&work))
        ok = cut_nodes(&work, lone_node(goal));
    /* A wrong result is a matter of all its inputs. */
    if (ok && work.has_best && !request->keeps_data && goal_is_shown(goal) && has_time(&work) &&
        !goal_is(goal, "wrong-result"))
        ok = cut_bytes(&work);
    free(work.candidate);
    if (!ok || work.has_best)
        return ok ? MINIMIZE_DONE : MINIMIZE_FAILED;
    fail(error, "%s",
         !has_time(&work) ? "the time ran out; --timeout gives more"
         : goal->finding  ? "its finding does not come back, even from all of its calls"
                          : "`culprit explain` finds no fault in it");
    return MINIMIZE_NOTHING;
}

void minimized_free(struct minimized *minimized)
{
    report_free(&minimized->goal.report);
    if (minimized->holder)
        trace_close(minimized->holder);
    ARRAY_FREE(&minimized->steps);
    ARRAY_FREE(&minimized->kept);
}
