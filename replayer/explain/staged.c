#include "replayer/explain/staged.h"

#include <inttypes.h>
#include <xxhash.h>

#include "replayer/cpu/device.h"
#include "replayer/slice/partial.h"
#include "replayer/wording.h"

enum {
    /* For the other calls, once a slice has shown the cause: an earlier fault may explain it. */
    GRACE_SECONDS = 5,
    MAX_NAMED = 8,
};

/* What the deepest slice so far has shown. */
struct sliced {
    struct report report;
    ARRAY(uint64_t) calls; /* its launches and library calls that ran, in order */
    bool has_cause;
};

static bool shows_cause(const struct replay *replay, const struct replay_options *options,
                        const struct report *report)
{
    ARRAY_EACH(finding, &report->findings) {
        uint64_t call = (*finding)->call;
        if (options->focus_call ? call == options->focus_call
                                : failure_suspects(&replay->failure, call))
            return true;
    }
    return false;
}

/* A deeper slice starts from more of the suspects, the newest first. */
static void seed(struct slice *slice, const struct flow *flow, const struct replay *replay,
                 const struct replay_options *options, uint64_t depth)
{
    const struct failure *failure = &replay->failure;
    size_t count = depth < failure->suspects.count ? depth + 1 : failure->suspects.count;
    if (options->focus_call) {
        slice_seed_calls(slice, flow, &options->focus_call, 1);
        return;
    }
    slice_seed_calls(slice, flow, &failure->stopped_at, failure->stopped_at != 0);
    if (!failure->stopped_at || depth == WHOLE_DEPTH)
        slice_seed_calls(slice, flow, failure->suspects.items + failure->suspects.count - count,
                         count);
}

static bool run_slice(struct replay *replay, const struct replay_options *options,
                      const struct flow *flow, const struct slice *slice, struct sliced *sliced)
{
    struct report *whole = replay->report;
    struct report report = {0};
    struct map refusals = {0};
    watch_stage(replay->watch, "replaying what the suspects depend on");
    replay->report = &report;
    bool ok = slice_replay(replay, &refusals, flow, slice, NULL);
    replay->report = whole;
    map_free(&refusals, free);
    for (size_t i = report.findings.count; i--;) {
        /* A call that was left out may be what orders two streams. */
        if (finding_is(report.findings.items[i], "stream-race"))
            report_drop_finding(&report, i);
    }
    sliced->has_cause = shows_cause(replay, options, &report);
    report_free(&sliced->report);
    sliced->report = report;
    sliced->calls.count = 0;
    for (size_t i = 0; i < flow_step_at(flow, replay->position); i++) {
        if (slice->has[i] && step_runs_kernels(&flow->steps.items[i]))
            ARRAY_PUSH(&sliced->calls, flow->steps.items[i].call);
    }
    return ok;
}

static bool run_slices(struct replay *replay, const struct replay_options *options,
                       struct sliced *sliced)
{
    struct flow flow;
    bool ok = flow_survey(&flow, replay, 0);
    size_t all_kernels = 0;
    ARRAY_EACH(step, &flow.steps)
        all_kernels += step_runs_kernels(step);
    size_t kernels = 0;
    for (uint64_t depth = 0; ok && !sliced->has_cause && !watch_expired(replay->watch);
         depth = slice_next_depth(depth)) {
        struct slice slice;
        slice_start(&slice, &flow);
        seed(&slice, &flow, replay, options, depth);
        slice_extend(&slice, &flow, 0, flow.steps.count, depth);
        if (slice.kernels > kernels && slice.kernels < all_kernels)
            ok = run_slice(replay, options, &flow, &slice, sliced);
        kernels = slice.kernels;
        slice_free(&slice);
        if (depth == WHOLE_DEPTH || kernels == all_kernels)
            break;
    }
    flow_free(&flow);
    return !replay->broken;
}

static bool has_finding(const struct report *report, const struct finding *finding)
{
    ARRAY_EACH(other, &report->findings) {
        if ((*other)->pid == finding->pid && (*other)->call == finding->call &&
            finding_is(*other, finding->kind))
            return true;
    }
    return false;
}

static void adopt(struct report *report, struct report *sliced)
{
    for (size_t i = sliced->findings.count; i--;) {
        if (has_finding(report, sliced->findings.items[i]))
            continue;
        ARRAY_PUSH(&report->findings, sliced->findings.items[i]);
        sliced->findings.items[i] = *ARRAY_LAST(&sliced->findings);
        sliced->findings.count--;
    }
    ARRAY_EACH(text, &sliced->unchecked)
        report_unchecked(report, NULL, "%s", *text);
    report->kernels_run += sliced->kernels_run;
    report->kernels_borrowed += sliced->kernels_borrowed;
}

/* The calls of one kernel or function that were not reached. */
struct group {
    uint64_t key, first, last, count;
};

struct tally {
    struct group groups[MAX_NAMED];
    size_t group_count;
    uint64_t others;
    struct group all;
};

static void count_in(struct group *group, uint64_t call)
{
    group->first = group->count++ ? group->first : call;
    group->last = call;
}

static void tally_work(struct tally *tally, const struct call *call)
{
    const struct value *name = call_value(call, ROLE_NAME);
    uint64_t key = XXH3_64bits_withSeed(name->bytes, name->size, (uintptr_t)call->row);
    size_t at = 0;
    while (at < tally->group_count && tally->groups[at].key != key)
        at++;
    if (at == MAX_NAMED) {
        tally->others++;
        return;
    }
    tally->group_count += at == tally->group_count;
    tally->groups[at].key = key;
    count_in(&tally->groups[at], call->number);
}

static void tally_rest(struct tally *tally, const struct replay *replay, uint32_t from,
                       const struct sliced *sliced)
{
    const struct trace_process *process = replay->process;
    struct map ran = {0};
    struct call call;
    ARRAY_EACH(number, &sliced->calls)
        map_put(&ran, *number, tally);
    for (uint32_t i = from; i < process->events.count && i < replay->until; i++) {
        const struct trace_event *event = &process->events.items[i];
        if (event->type != RECORD_EXIT && event->type != RECORD_ENTER)
            continue;
        call_decode(replay->trace, process, event->call, &call);
        call_take_identity(&call);
        if (!takes_effect_at(&call, event) || call.flags & (CALL_INNER | CALL_DELEGATED) ||
            map_get(&ran, call.number) ||
            (i >= replay->failure.event && !failure_suspects(&replay->failure, call.number)))
            continue;
        count_in(&tally->all, call.number);
        if (api_runs_kernels(call.row))
            tally_work(tally, &call);
    }
    map_free(&ran, NULL);
}

/* These are listed however long the list is already. */
static void list_not_reached(const struct replay *replay, uint32_t from,
                             const struct sliced *sliced, const char *why)
{
    struct report *report = replay->report;
    struct tally tally = {0};
    tally_rest(&tally, replay, from, sliced);
    if (!tally.all.count)
        return;
    ARRAY_PUSH(&report->unreached, (struct unreached){replay->process->pid, tally.all.first,
                                                      tally.all.last, tally.all.count});
    ARRAY_PUSH(&report->unchecked,
               must_format("%" PRIu64 " of the calls from %" PRIu64 " to %" PRIu64
                           " were not reached, %s",
                           tally.all.count, tally.all.first, tally.all.last, why));
    for (const struct group *group = tally.groups; group < tally.groups + tally.group_count;
         group++) {
        struct phrase first = call_phrase(replay->trace, replay->process, group->first);
        ARRAY_PUSH(&report->unchecked,
                   group->count == 1 ? must_format("not reached: %s", first.text)
                                     : must_format("not reached: %s, and %" PRIu64
                                                   " more like it up to call %" PRIu64,
                                                   first.text, group->count - 1, group->last));
    }
    if (tally.others)
        ARRAY_PUSH(
            &report->unchecked,
            must_format("not reached: %" PRIu64 " other launches and library calls", tally.others));
}

/* Failed calls are accounted for even when there is no time to run anything. */
static bool skim_for_refusals(const struct replay *replay, struct map *refusals)
{
    struct report ignored = {0};
    struct replay skimmed = *replay;
    skimmed.report = &ignored;
    skimmed.watch = NULL;
    bool any_failed = false;
    /* An exit starts with its status, so no call need be decoded. */
    ARRAY_EACH(event, &replay->process->events)
        any_failed |= event->type == RECORD_EXIT && event->size && event->body[0] &&
                      event - replay->process->events.items < replay->failure.event;
    bool ok = !any_failed || cpu_skim(&skimmed, refusals);
    report_free(&ignored);
    return ok;
}

bool replay_in_stages(struct replay *replay, struct map *refusals,
                      const struct replay_options *options)
{
    struct sliced sliced = {0};
    bool slices = options->focus_call
                      ? options->focus_process == replay->process->id
                      : options->wants_only_the_cause && replay->failure.suspects.count;
    bool ok = !slices || run_slices(replay, options, &sliced);
    bool is_enough = options->focus_call && (sliced.has_cause || !slices);
    uint32_t reached = 0;
    if (ok && !is_enough) {
        if (sliced.has_cause)
            watch_hurry(replay->watch, GRACE_SECONDS);
        watch_stage(replay->watch, sliced.has_cause ? "found the cause; replaying the other calls"
                                                    : "replaying all the calls");
        ok = cpu_replay(replay, refusals);
        reached = replay->position;
        watch_relax(replay->watch);
    }
    bool is_cut = reached < replay->process->events.count && reached < replay->until;
    /* In a hurry, a large library call's results are left unknown. */
    if (is_cut || (sliced.has_cause && replay->report->unchecked.count &&
                   !shows_cause(replay, options, replay->report)))
        adopt(replay->report, &sliced.report);
    if (ok && is_cut) {
        list_not_reached(replay, reached, &sliced,
                         watch_expired(replay->watch)
                             ? "as the time ran out; --timeout gives more"
                             : "as the cause was found without them; `culprit replay --on cpu` "
                               "checks them");
        (void)skim_for_refusals(replay, refusals);
    }
    report_free(&sliced.report);
    ARRAY_FREE(&sliced.calls);
    return ok;
}
