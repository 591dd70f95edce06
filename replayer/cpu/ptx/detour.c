/*
 * A branch on unknown bytes need not stop a thread if its ways soon meet again, and none of them
 * can fault. The thread goes on from there, and all that any way sets or stores is unknown.
 */
#include "replayer/cpu/ptx/access.h"
#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/decoder.h"

enum {
    MAX_INSTRUCTIONS = 512,
    MAX_RESULTS = 512,
    MAX_OPEN_WAYS = 16,
    MAX_STEPS = 4096, /* of one lane, over all ways */
    MAX_FORKS = 32,   /* on one way */
};

struct detour {
    struct warp *warp;
    const struct instruction *ways[MAX_OPEN_WAYS]; /* where each has got to; at last, the join */
    unsigned way_count;
    struct operand results[MAX_RESULTS];
    unsigned result_count;
    bool touches_memory, stores_for_good; /* in global memory, by the lane being tried */
    unsigned steps;
};

static const struct instruction *target_of(const struct detour *detour,
                                           const struct instruction *branch)
{
    const struct function *function = detour->warp->frame->function;
    return &function->code.items[function->targets.items[branch->branch.first]];
}

/* A loop might never end, so only forward steps are followed. */
static bool add_way(struct detour *detour, const struct instruction *from,
                    const struct instruction *to)
{
    if (to->rank <= from->rank)
        return false;
    for (unsigned i = 0; i < detour->way_count; i++) {
        if (detour->ways[i] == to)
            return true;
    }
    if (detour->way_count == MAX_OPEN_WAYS)
        return false;
    detour->ways[detour->way_count++] = to;
    return true;
}

static const struct instruction *take_earliest(struct detour *detour)
{
    unsigned best = 0;
    for (unsigned i = 1; i < detour->way_count; i++)
        best = detour->ways[i]->rank < detour->ways[best]->rank ? i : best;
    const struct instruction *in = detour->ways[best];
    detour->ways[best] = detour->ways[--detour->way_count];
    return in;
}

static bool add_results(struct detour *detour, const struct operand *results, unsigned count)
{
    if (count > MAX_RESULTS - detour->result_count)
        return false;
    memcpy(detour->results + detour->result_count, results, count * sizeof *results);
    detour->result_count += count;
    return true;
}

static bool survey(struct detour *detour, const struct instruction *in)
{
    if (in->run == ptx_run_branch)
        return add_way(detour, in, target_of(detour, in)) &&
               (!in->guard.is_register || add_way(detour, in, in + 1));
    if (in->run == ptx_run_fence)
        return add_way(detour, in, in + 1);
    if (instruction_only_computes(in))
        return add_results(detour, in->operands, 1) && add_way(detour, in, in + 1);
    detour->touches_memory |= instruction_is_access(in);
    return (instruction_is_access(in) || in->run == ptx_run_load_parameter) &&
           add_results(detour, in->operands + 1, in->run == ptx_run_store ? 0 : in->count) &&
           add_way(detour, in, in + 1);
}

static bool find_join(struct detour *detour, const struct instruction *in)
{
    bool ok = survey(detour, in);
    for (unsigned count = 1; ok && detour->way_count > 1; count++)
        ok = count < MAX_INSTRUCTIONS && survey(detour, take_earliest(detour));
    return ok;
}

/* False if it would fault, or if its address is unknown. */
static bool try_access(struct detour *detour, const struct instruction *in, uint32_t lane)
{
    struct warp *warp = detour->warp;
    if (frame_unknown_lanes(warp->frame, in->operands[0]) >> lane & 1)
        return false;
    struct access access;
    access_begin(&access, warp, in, in->run != ptx_run_load, 1U << lane);
    access.quiet = true;
    if (!access_next_group(&access))
        return false;
    detour->stores_for_good |= access.is_write && access.region.allocation;
    unsigned size = type_bytes(in->mode.type);
    for (unsigned element = 0; element < in->count; element++) {
        uint64_t offset = access.offsets[lane] + (uint64_t)element * size;
        struct datum unknown = {
            load_bytes(access.region.bytes + offset, access.is_write ? size : 0),
            .unknown = UINT64_MAX};
        if (access.is_write)
            region_write(warp->machine, &access.region, offset, size, &unknown);
        if (in->run == ptx_run_atomic)
            frame_put(warp->frame, in->operands[1 + element], lane, unknown);
        else if (in->run == ptx_run_load)
            access_load(&access, element);
    }
    return true;
}

static bool try_both(struct detour *detour, const struct instruction *in, uint32_t lane,
                     unsigned forks);

/* Runs one lane to the join. `holds` is the first instruction's guard. */
static bool try_way(struct detour *detour, const struct instruction *in, bool holds, uint32_t lane,
                    unsigned forks)
{
    for (; ++detour->steps <= MAX_STEPS;) {
        bool jumps = holds && in->run == ptx_run_branch;
        if (holds && instruction_is_access(in) && !try_access(detour, in, lane))
            return false;
        if (holds && !jumps && !instruction_is_access(in))
            in->run(detour->warp, in, 1U << lane);
        in = jumps ? target_of(detour, in) : in + 1;
        if (in == detour->ways[0])
            return true;
        holds = true;
        if (in->guard.is_register) {
            struct datum guard = frame_get(detour->warp->frame, in->guard, lane);
            if (guard.unknown)
                return try_both(detour, in, lane, forks + 1);
            holds = (guard.bits & 1) != in->guard_negated;
        }
    }
    return false;
}

/* Leaves the lane's registers as they were. */
static bool try_both(struct detour *detour, const struct instruction *in, uint32_t lane,
                     unsigned forks)
{
    struct frame *frame = detour->warp->frame;
    struct datum *saved = must_alloc(detour->result_count, sizeof *saved);
    for (unsigned i = 0; i < detour->result_count; i++)
        saved[i] = frame_get(frame, detour->results[i], lane);
    bool ok = forks < MAX_FORKS;
    for (int holds = 0; ok && holds <= 1; holds++) {
        ok = try_way(detour, in, holds, lane, forks);
        for (unsigned i = 0; i < detour->result_count; i++)
            frame_put(frame, detour->results[i], lane, saved[i]);
    }
    free(saved);
    return ok;
}

uint32_t warp_take_detour(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    struct detour detour = {.warp = warp};
    if (!find_join(&detour, in))
        return 0;
    EACH_LANE(lane, detour.touches_memory ? lanes : 0) {
        detour.steps = 0;
        detour.stores_for_good = false;
        lanes &= ~((uint32_t)!try_both(&detour, in, lane, 0) << lane);
        warp->machine->steps += detour.steps;
        if (detour.stores_for_good && warp->machine->checker)
            checks_unknown_decides(warp, in, 1U << lane);
    }
    for (unsigned i = 0; i < detour.result_count; i++) {
        struct shadow *shadow = frame_shadow(warp->frame, detour.results[i]);
        shadow_clear(shadow, lanes);
        shadow->unknown |= lanes;
    }
    const struct instruction *join = detour.ways[0];
    if (lanes && join != warp->next) {
        warp_park(warp, lanes, warp->frame, join);
        warp->meeting_rank = join->rank < warp->meeting_rank ? join->rank : warp->meeting_rank;
    }
    return lanes;
}
