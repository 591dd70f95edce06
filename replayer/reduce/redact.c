#include "replayer/reduce/redact.h"

#include <inttypes.h>

#include "schema/image/scrub.h"
#include "schema/reduced.h"

static uint8_t *redact_image(struct rewrite *rewrite, uint8_t *image, size_t *size)
{
    const struct redaction *redaction = (struct redaction *)rewrite;
    uint8_t *scrubbed = redaction->request->drops_code ? NULL : image_scrub(image, size);
    free(image);
    return scrubbed;
}

static bool has_stand_in(struct rewrite *rewrite, uint64_t payload)
{
    return map_get(&((const struct stand_ins *)rewrite->trace->editor)->by_payload, payload);
}

static bool write_trace(const struct trace *trace, const struct redact_request *request,
                        struct redacted *redacted, struct error *error)
{
    const struct finding *finding = redacted->goal.finding;
    /* Only the shape of the stacks tells that a tensor was freed by an earlier line of Python. */
    bool needs_frames = goal_is(&redacted->goal, "use-after-free") &&
                        trace_fact(redacted->goal.process, "tensor_bounds");
    struct redaction redaction = {
        .rules = {.edit_argument = redact_argument,
                  .edit_image = redact_image,
                  .edit_row = redact_row,
                  .takes_payload = has_stand_in,
                  .drops_stacks = !needs_frames,
                  .blanks_frames = true,
                  .drops_programs = true},
        .request = request,
        .result = redacted,
    };
    rewrite_open(&redaction.rewrite, trace, request->output, &redaction.rules);
    ARRAY_EACH(process, &trace->processes) {
        rewrite_process(&redaction.rewrite, process);
        ARRAY_EACH(event, &process->events)
            redact_event(&redaction.rewrite, event);
    }
    char *call = must_format("%" PRIu64, finding ? finding->call : 0);
    struct trace_fact marks[] = {
        {REDACTED_KEY, "1"}, {STAND_INS_KEY, call}, {"exact", trace->exact ? "1" : "0"}};
    bool ok = rewrite_close(&redaction.rewrite, marks, COUNT_OF(marks), error);
    for (size_t i = 0; i < COUNT_OF(redaction.aliases); i++)
        map_free(&redaction.aliases[i], NULL);
    free(redaction.edited);
    free(call);
    return ok;
}

/* Zeros may trip an earlier call, which only trials of the whole trace can see. */
static bool choose_stand_ins(struct stand_ins *stand_ins, const struct goal *goal,
                             const struct replay_options *options, struct error *error)
{
    struct trial trial = {0};
    bool searches = goal_is_shown(goal);
    /* With stand-ins, every other result is wrong too, but only this call's is left to compare. */
    bool is_alone = goal_is(goal, "wrong-result");
    if ((searches && !stand_ins_search(stand_ins, goal, options, true, error)) ||
        (!is_alone && !goal_try(goal, stand_ins->trace, options, false, &trial, error)))
        return false;
    if (is_alone)
        return true;
    if (searches && !trial.is_same && !watch_expired(options->watch) &&
        !(stand_ins_search(stand_ins, goal, options, false, error) &&
          goal_try(goal, stand_ins->trace, options, false, &trial, error)))
        return false;
    watch_task(options->watch, "choose the stand-ins");
    return stand_ins_add_noise(stand_ins, goal, options, trial, error);
}

/* The job's failure must come back on the GPU, at the guilty call if that is known. */
static bool check_on_gpu(const struct redact_request *request, struct redacted *redacted,
                         const struct trace *written, struct error *error)
{
    struct replay_options options = request->options;
    struct goal found = {0};
    options.target = TARGET_GPU;
    options.watch = NULL;
    options.view_progress = NULL;
    watch_stage(request->options.watch, "running the calls on the GPU");
    bool ok = goal_find(&found, written, &options, error);
    uint64_t call = redacted->goal.finding->call;
    bool library_passed = false;
    ARRAY_EACH(difference, &found.report.differences)
        library_passed |= difference->call == call;
    if (ok && found.report.calls_replayed) {
        bool came_back = found.finding && !library_passed && (!call || found.finding->call == call);
        redacted->reproduction = came_back ? REPRODUCES : REPRODUCES_NOT;
        redacted->device = "gpu";
    }
    report_free(&found.report);
    return ok;
}

/* The check has a time limit of its own, so that a long search does not use it up. */
static bool check(const struct redact_request *request, const struct replay_options *on_cpu,
                  struct redacted *redacted, struct error *error)
{
    const struct goal *goal = &redacted->goal;
    struct replay_options options = *on_cpu;
    struct trial trial;
    options.watch = NULL;
    options.view_progress = NULL;
    watch_task(on_cpu->watch, "check the new trace");
    watch_stage(on_cpu->watch, "replaying on the CPU");
    struct trace *written = trace_open_whole(request->output, error);
    bool ok =
        written && (!goal->finding || goal_try(goal, written, &options, false, &trial, error));
    redacted->device = "cpu";
    if (ok)
        redacted->reproduction = !goal->finding        ? REPRODUCES_NOTHING
                                 : !trial.is_same      ? REPRODUCES_NOT
                                 : goal_is_shown(goal) ? REPRODUCES
                                                       : REPRODUCES_UNPROVEN;
    enum replay_target target = request->options.target;
    if (ok && goal->finding && goal->finding->rank != RANK_ENVIRONMENT &&
        (target == TARGET_GPU || (target == TARGET_AUTO && !goal_is_shown(goal))))
        ok = check_on_gpu(request, redacted, written, error);
    if (written)
        trace_close(written);
    return ok;
}

bool redact_trace(struct trace *trace, const struct redact_request *request,
                  struct redacted *redacted, struct error *error)
{
    struct replay_options on_cpu = goal_options_for_cpu(request->options);
    struct stand_ins stand_ins = {0};
    *redacted = (struct redacted){0};
    watch_task(on_cpu.watch, "find the cause");
    if (!goal_find(&redacted->goal, trace, &on_cpu, error))
        return false;
    /* Stand-ins are no results of any call. */
    trace->exact &= goal_is(&redacted->goal, "wrong-result");
    watch_task(on_cpu.watch, "find the bytes that it depends on");
    stand_ins_start(&stand_ins, trace, request->seed);
    bool ok = choose_stand_ins(&stand_ins, &redacted->goal, &on_cpu, error);
    if (ok) {
        redacted->kept_bytes = stand_ins_list(&stand_ins, &redacted->kept);
        redacted->is_minimal = stand_ins.is_minimal;
        ARRAY_EACH(data, &stand_ins.data)
            *(data->is_noise ? &redacted->noise_bytes : &redacted->zero_bytes) += data->size;
        stand_ins.pointers = 0;
        watch_task(on_cpu.watch, "write the new trace");
        watch_stage(on_cpu.watch, "writing");
        ok = write_trace(trace, request, redacted, error);
        redacted->pointers = stand_ins.pointers;
    }
    stand_ins_free(&stand_ins);
    return ok && check(request, &on_cpu, redacted, error);
}

void redacted_free(struct redacted *redacted)
{
    report_free(&redacted->goal.report);
    ARRAY_FREE(&redacted->kept);
}
