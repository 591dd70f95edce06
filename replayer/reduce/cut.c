#include "replayer/reduce/cut.h"

#include "replayer/reduce/fold.h"
#include "replayer/reduce/graph_needs.h"
#include "replayer/reduce/rewrite.h"
#include "replayer/reduce/selection.h"
#include "replayer/until.h"
#include "schema/reduced.h"

enum {
    FEW_CALLS = 30, /* the call that only noticed the failure stays if no more are needed */
};

static void find_seeds(struct cutter *cutter)
{
    const struct finding *finding = cutter->goal->finding;
    const struct figure *other = finding_find_figure(finding, "other_call");
    struct call call;
    if (other)
        ARRAY_PUSH(&cutter->seeds, (uint64_t)other->values[0]);
    if (finding->call)
        ARRAY_PUSH(&cutter->seeds, finding->call);
    ARRAY_EACH(suspect, &cutter->whole.replay.failure.suspects) {
        if (!finding->call)
            ARRAY_PUSH(&cutter->seeds, *suspect);
    }
    /* A launch inside a library call is replayed as that call. */
    for (size_t i = cutter->seeds.count; i--;) {
        if (!call_find(cutter->trace, cutter->goal->process, cutter->seeds.items[i], &call) ||
            !call.parent)
            continue;
        call_to_outermost(&call);
        ARRAY_PUSH(&cutter->seeds, call.number);
    }
    if (cutter->seeds.count)
        qsort(cutter->seeds.items, cutter->seeds.count, sizeof(uint64_t), compare_call_numbers);
}

/* What followed a call is needed only to show that its result was wrong. */
void cutter_seed_slice(const struct cutter *cutter, struct slice *slice)
{
    const struct flow *flow = &cutter->whole.flow;
    slice_start(slice, flow);
    slice->takes_whole_calls = !cutter->node_call;
    slice_seed_calls(slice, flow, cutter->seeds.items, cutter->seeds.count);
    for (size_t i = 0; cutter->node_call && i < flow->steps.count; i++)
        slice->has[i] &= flow->steps.items[i].node_call == cutter->node_call;
    for (size_t i = 0; !goal_is(cutter->goal, "wrong-result") && i < flow->steps.count; i++)
        slice->has[i] &= flow->steps.items[i].kind != STEP_SNAPSHOT;
}

bool cutter_open(struct cutter *cutter, const struct trace *trace, const struct goal *goal,
                 uint64_t node_call, const struct replay_options *options, struct error *error)
{
    *cutter = (struct cutter){.node_call = node_call,
                              .trace = trace,
                              .goal = goal,
                              .whole.options = options,
                              .guilty_step = SIZE_MAX};
    if (!goal->process)
        return true;
    if (!moment_open(&cutter->whole, trace, goal->process, NO_EVENT, 0, options, error))
        return false;
    find_seeds(cutter);
    struct slice slice;
    cutter_seed_slice(cutter, &slice);
    for (size_t i = cutter->whole.flow.steps.count; i--;) {
        if (slice.has[i] && step_is_work(&cutter->whole.flow.steps.items[i]))
            cutter->guilty_step = i;
    }
    slice_free(&slice);
    return true;
}

void cutter_close(struct cutter *cutter)
{
    moment_close(&cutter->whole);
    ARRAY_FREE(&cutter->seeds);
}

bool cutter_can_drop_nodes(const struct cutter *cutter)
{
    if (cutter->guilty_step == SIZE_MAX)
        return false;
    struct slice slice;
    struct graph_needs needs;
    cutter_seed_slice(cutter, &slice);
    graph_needs_start(&needs, &cutter->whole.flow, slice.has, cutter->goal->process);
    bool can = !graph_needs_every_node(&needs);
    graph_needs_free(&needs);
    slice_free(&slice);
    return can;
}

/* Whether the device's failure is the finding's doing, or what the finding is. */
static bool keeps_failure(const struct cutter *cutter)
{
    const struct finding *finding = cutter->goal->finding;
    const struct failure *failure = &cutter->whole.replay.failure;
    return failure->device_error && (!finding->call || failure_suspects(failure, finding->call));
}

static void add_anchor(struct selection *selection, uint64_t address, uint64_t size, uint32_t event)
{
    ARRAY_PUSH(&selection->anchors, (struct range){address, size, event});
}

/* The memory that the finding is about, besides what its calls use. */
static void anchor_finding(const struct cutter *cutter, struct selection *selection)
{
    const struct finding *finding = cutter->goal->finding;
    const struct figure *address = finding_find_figure(finding, "address");
    uint32_t event = event_before_call(selection->process, finding->call);
    if (address)
        add_anchor(selection, (uint64_t)address->values[0], 1, event);
    if (!goal_is(cutter->goal, "out-of-memory"))
        return;
    /* What filled the card. */
    struct moment then;
    struct error ignored;
    if (moment_open(&then, cutter->trace, selection->process, event, 0, cutter->whole.options,
                    &ignored)) {
        ARRAY_EACH(range, &then.flow.live)
            add_anchor(selection, range->base, 1, event);
    }
    moment_close(&then);
}

static bool uses_several_streams(const struct flow *flow, const bool *has)
{
    const struct flow_step *first = NULL;
    for (size_t i = 0; i < flow->steps.count; i++) {
        const struct flow_step *step = &flow->steps.items[i];
        if (!has[i] || !step_is_work(step))
            continue;
        if (first && first->stream != step->stream)
            return true;
        first = step;
    }
    return false;
}

static size_t select_once(const struct cutter *cutter, struct selection *selection, bool *has,
                          const struct fold *fold, bool with_noticer)
{
    const struct flow *flow = &cutter->whole.flow;
    const struct flow_step *guilty =
        cutter->guilty_step == SIZE_MAX ? NULL : &flow->steps.items[cutter->guilty_step];
    selection_start(selection, cutter->goal->process);
    /* A fault that is not shown is placed by which work had finished. */
    selection->keeps_order = uses_several_streams(flow, has) || !goal_is_shown(cutter->goal);
    selection->keeps_losses = !fold;
    selection->keeps_sizes = guilty && guilty->kind == STEP_LIBRARY;
    for (size_t i = 0; fold && i < fold->capture.pieces.count; i++)
        add_anchor(selection, fold->capture.pieces.items[i].address,
                   fold->capture.pieces.items[i].size, fold->event);
    anchor_finding(cutter, selection);
    ARRAY_EACH(seed, &cutter->seeds)
        selection_add_call(selection, *seed);
    if (with_noticer)
        selection_add_call(selection, cutter->whole.replay.failure.noticed_by);
    return selection_complete(selection, flow, &(struct slice){.has = has});
}

static size_t select_calls(const struct cutter *cutter, struct selection *selection, bool *has,
                           const struct fold *fold)
{
    size_t count = select_once(cutter, selection, has, fold, keeps_failure(cutter));
    if (count <= FEW_CALLS || !keeps_failure(cutter))
        return count;
    selection_free(selection);
    return select_once(cutter, selection, has, fold, false);
}

/* A checkpoint's variable is restored as part of a call, which must be one that stays. */
static void write_saved_variable(struct rewrite *rewrite, const struct selection *selection,
                                 const struct trace_event *event)
{
    const struct trace_process *process = selection->process;
    struct saved_variable variable = saved_variable_of(event);
    size_t index = call_index(process, variable.call);
    while (index < process->calls.count && !selection->calls[index])
        index++;
    variable.call = index < process->calls.count ? process->calls.items[index].number : 0;
    rewrite_variable(rewrite, variable);
}

/* A snapshot is compared with what the call before it left, so without that call it is an input. */
static void write_record(struct rewrite *rewrite, const struct selection *selection,
                         const struct trace_event *event)
{
    bool is_result = event->type == RECORD_MEMORY && !snapshot_of(event).is_input;
    size_t index = is_result ? call_index(selection->process, snapshot_of(event).call) : SIZE_MAX;
    if (index != SIZE_MAX && !selection->calls[index])
        rewrite_input(rewrite, snapshot_of(event));
    else if (event->type == RECORD_VARIABLE)
        write_saved_variable(rewrite, selection, event);
    else
        rewrite_event(rewrite, event);
}

/* `fold` may be NULL. */
static void write_selection(struct rewrite *rewrite, const struct cutter *cutter,
                            const struct selection *selection, const struct fold *fold)
{
    const struct trace_process *process = selection->process;
    const struct failure *failure = &cutter->whole.replay.failure;
    bool fails = process == cutter->goal->process && keeps_failure(cutter);
    size_t noticer = call_index(process, failure->noticed_by);
    bool has_noticer = fails && noticer != SIZE_MAX && selection->calls[noticer];
    rewrite_process(rewrite, process);
    for (uint32_t i = 0; i < process->events.count; i++) {
        const struct trace_event *event = &process->events.items[i];
        bool is_call = event->type == RECORD_ENTER || event->type == RECORD_EXIT;
        if (fold && i == fold->event)
            fold_write(fold, rewrite, cutter->seeds.items[0]);
        if (is_call ? selection->calls[event->call] : selection->events[i])
            write_record(rewrite, selection, event);
        if (fails && i == (has_noticer ? process->calls.items[noticer].exit : failure->event))
            rewrite_numbers(rewrite, RECORD_FAULT,
                            (uint64_t[]){has_noticer ? failure->noticed_by : 0,
                                         (uint64_t)failure->device_error},
                            2);
    }
}

static bool finish(struct rewrite *rewrite, struct error *error)
{
    return rewrite_close(rewrite, &(struct trace_fact){MINIMIZED_KEY, "1"}, 1, error);
}

/* The calls around the finding's, or at the end of a process that it is not about. */
static void add_margin(const struct cutter *cutter, struct selection *selection,
                       const struct flow *flow, struct slice *slice, size_t margin)
{
    const struct trace_process *process = selection->process;
    size_t centre = call_index(process, cutter->goal->finding->call);
    centre = centre == SIZE_MAX ? process->calls.count : centre;
    size_t first = centre > margin ? centre - margin : 0;
    size_t end = process->calls.count - centre > margin ? centre + margin : process->calls.count;
    uint32_t from = first && first < end ? process->calls.items[first].enter : 0;
    size_t to =
        end < process->calls.count ? process->calls.items[end].enter : process->events.count;
    for (size_t i = first; i < end; i++)
        selection->calls[i] = true;
    for (size_t i = from; i < to; i++)
        selection->events[i] = true;
    for (size_t i = flow_step_at(flow, from); i < flow_step_at(flow, (uint32_t)to); i++)
        slice_seed(slice, flow, i);
}

static bool write_with_margin(struct rewrite *rewrite, struct cutter *cutter,
                              const struct trace_process *process, size_t margin,
                              const struct replay_options *options, uint64_t *calls,
                              struct error *error)
{
    struct moment whole;
    bool ok = moment_open(&whole, cutter->trace, process, NO_EVENT, 0, options, error);
    if (ok) {
        struct selection selection;
        struct slice slice;
        selection_start(&selection, process);
        selection.keeps_order = selection.keeps_losses = selection.keeps_sizes = true;
        slice_start(&slice, &whole.flow);
        slice.takes_whole_calls = true;
        slice_seed_calls(&slice, &whole.flow, cutter->seeds.items, cutter->seeds.count);
        ARRAY_EACH(seed, &cutter->seeds)
            selection_add_call(&selection, *seed);
        add_margin(cutter, &selection, &whole.flow, &slice, margin);
        slice_extend(&slice, &whole.flow, 0, whole.flow.steps.count, WHOLE_DEPTH);
        *calls += selection_complete(&selection, &whole.flow, &slice);
        write_selection(rewrite, cutter, &selection, NULL);
        slice_free(&slice);
        selection_free(&selection);
    }
    moment_close(&whole);
    return ok;
}

bool cut_slice(struct cutter *cutter, size_t margin, const char *path, uint64_t *calls,
               struct error *error)
{
    struct rewrite rewrite;
    bool ok = true;
    *calls = 0;
    rewrite_open(&rewrite, cutter->trace, path, NULL);
    if (!margin && cutter->goal->process) {
        struct selection selection;
        struct slice slice;
        cutter_seed_slice(cutter, &slice);
        slice_extend(&slice, &cutter->whole.flow, 0, cutter->whole.flow.steps.count, WHOLE_DEPTH);
        *calls = select_calls(cutter, &selection, slice.has, NULL);
        write_selection(&rewrite, cutter, &selection, NULL);
        selection_free(&selection);
        slice_free(&slice);
    }
    ARRAY_EACH(process, &cutter->trace->processes)
        ok = ok && (!margin || write_with_margin(&rewrite, cutter, process, margin,
                                                 cutter->whole.options, calls, error));
    struct error closing;
    return finish(&rewrite, ok ? error : &closing) && ok;
}

bool cut_fold(struct cutter *cutter, const struct fold *fold, const char *path, uint64_t *calls,
              struct error *error)
{
    struct rewrite rewrite;
    struct selection selection;
    rewrite_open(&rewrite, cutter->trace, path, NULL);
    *calls = select_calls(cutter, &selection, fold->has, fold);
    write_selection(&rewrite, cutter, &selection, fold);
    selection_free(&selection);
    return finish(&rewrite, error);
}
