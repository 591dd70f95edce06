/*
 * Runs one warp. Each lane has its own position. The lanes in the deepest call at the lowest rank
 * run together until they reach other lanes, wait, or yield.
 */
#include "replayer/cpu/ptx/decoder.h"
#include "replayer/cpu/ptx/machine.h"
#include "replayer/cpu/ptx/quick/choice.h"

enum {
    IDLE_ROUNDS_BEFORE_YIELD = 2,
    /* For waiting loops that are not recognised as such. */
    STEPS_BEFORE_YIELD = 1 << 16,
};

void warp_park(struct warp *warp, uint32_t lanes, struct frame *frame,
               const struct instruction *next)
{
    if (!lanes)
        return;
    warp->active &= ~lanes;
    uint32_t count = 0;
    for (uint32_t i = 0; i < warp->party_count; i++) {
        struct party *party = &warp->parties[i];
        if (party->at.next == next && party->at.frame == frame)
            lanes |= party->lanes;
        else if (party->lanes &= ~lanes)
            warp->parties[count++] = *party;
    }
    warp->parties[count] = (struct party){{frame, next}, lanes};
    warp->party_count = count + 1;
}

void warp_suspend(struct warp *warp, uint32_t lanes)
{
    warp_park(warp, warp->active, warp->frame, warp->next);
    warp->ready &= ~lanes;
}

static bool should_yield(struct warp *warp)
{
    bool idle = warp->polled && warp->polled == warp->polled_before;
    warp->idle_rounds = idle ? warp->idle_rounds + 1 : 0;
    warp->polled_before = warp->polled;
    warp->polled = 0;
    if (warp->idle_rounds < IDLE_ROUNDS_BEFORE_YIELD &&
        warp->machine->steps - warp->turn_start < STEPS_BEFORE_YIELD)
        return false;
    warp->machine->idle_yields += warp->idle_rounds >= IDLE_ROUNDS_BEFORE_YIELD;
    warp->idle_rounds = 0;
    warp->turn_start = warp->machine->steps;
    return true;
}

void warp_jump(struct warp *warp, const struct instruction *in, uint32_t lanes, uint32_t target)
{
    const struct function *function = warp->frame->function;
    const struct instruction *to = &function->code.items[function->targets.items[target]];
    if (to->rank <= in->rank && should_yield(warp)) {
        warp->yielded |= lanes;
    } else if (lanes == warp->active) {
        warp->next = to;
        return;
    }
    warp_park(warp, lanes, warp->frame, to);
    warp_suspend(warp, 0);
}

void warp_retire(struct warp *warp, uint32_t lanes)
{
    for (uint32_t i = 0; i < warp->party_count; i++) {
        uint32_t leaving = warp->parties[i].lanes & lanes;
        for (struct frame *frame = warp->parties[i].at.frame; leaving && frame;
             frame = frame->caller)
            frame_leave(warp->machine, frame, leaving);
    }
    warp->live &= ~lanes;
    warp->ready &= ~lanes;
    warp->machine->live_warps -= lanes && !warp->live;
    warp_settle_collectives(warp);
}

void warp_retire_whole(struct warp *warp)
{
    frame_leave(warp->machine, warp->frame, warp->live);
    warp->active = warp->live = warp->ready = 0;
    warp->machine->live_warps--;
}

static bool runs_before(const struct party *a, const struct party *b)
{
    if (a->at.frame->depth != b->at.frame->depth)
        return a->at.frame->depth > b->at.frame->depth;
    return a->at.next->rank < b->at.next->rank;
}

static void choose_group(struct warp *warp, uint32_t candidates)
{
    const struct party *end = warp->parties + warp->party_count;
    const struct party *best = warp->parties;
    while (!(best->lanes & candidates))
        best++;
    for (const struct party *party = best + 1; party < end; party++) {
        if (party->lanes & candidates && runs_before(party, best))
            best = party;
    }
    warp->meeting_rank = UINT32_MAX;
    for (const struct party *party = warp->parties; warp->party_count > 1 && party < end; party++) {
        if (!(party->lanes & warp->ready) || party->at.frame != best->at.frame)
            continue;
        uint32_t rank = party->at.next->rank;
        if (rank > best->at.next->rank && rank < warp->meeting_rank)
            warp->meeting_rank = rank;
    }
    warp->active = best->lanes & warp->ready;
    warp->yielded &= ~warp->active;
    warp->frame = best->at.frame;
    warp->next = best->at.next;
}

static uint32_t pass_guard(struct warp *warp, const struct instruction *in)
{
    const uint64_t *values = frame_values(warp->frame, in->guard);
    uint32_t holds = 0;
    for (int lane = 0; lane < WARP_SIZE; lane++)
        holds |= (uint32_t)(values[lane] & 1) << lane;
    if (in->guard_negated)
        holds = ~holds;

    warp_report_overreads(warp, frame_unknown_lanes(warp->frame, in->guard) & warp->active);
    uint32_t unknown = frame_unknown_lanes(warp->frame, in->guard) & warp->active;
    uint32_t stopped = unknown ? unknown & ~warp_take_detour(warp, in, unknown) : 0;
    if (stopped)
        warp_give_up(warp, in, stopped, PTX_UNDECIDED, "a branch depends on unknown bytes");
    return holds & warp->active & ~unknown;
}

static void note_branch_sources(struct warp *warp, const struct instruction *in)
{
    const struct shadow *shadow = frame_shadow(warp->frame, in->guard);
    uint32_t sourced = shadow->sourced & warp->active;
    warp->branch_sourced = (warp->branch_sourced & ~warp->active) | sourced;
    EACH_LANE(lane, sourced)
        warp->branch_sources[lane] = shadow->sources[lane];
}

static void run_out_of_steps(struct warp *warp)
{
    warp_report(warp, warp->next, (uint32_t)__builtin_ctz(warp->active), PTX_STUCK,
                "the block was still running after %llu warp instructions",
                (unsigned long long)warp->machine->step_limit);
    warp->machine->block_ends = warp->machine->launch_ends = true;
    warp_suspend(warp, 0);
}

static uint32_t guarded_lanes(struct warp *warp, const struct instruction *in)
{
    const struct form *form = &warp->frame->forms[in->guard.index];
    if (form->shape == SHAPE_SPREAD && in->guard.bits == 1)
        frame_tighten(warp->frame, in->guard);
    bool is_compact = form->shape == SHAPE_MASK || form_is_uniform(form);
    if (!is_compact || warp->active & ~form->set) {
        if (warp->machine->checked && in->ends_flow)
            note_branch_sources(warp, in);
        return pass_guard(warp, in);
    }
    if (in->ends_flow) {
        warp->branch_sourced &= ~warp->active;
        EACH_LANE(lane, form->sourced ? warp->active : 0) {
            warp->branch_sources[lane] = warp->frame->shadows[in->guard.index].sources[lane];
            warp->branch_sourced |= (uint32_t)(warp->branch_sources[lane].place != 0) << lane;
        }
    }
    uint32_t holds = (uint32_t)(form->shape == SHAPE_MASK ? form->base : 0 - (form->base & 1));
    return (in->guard_negated ? ~holds : holds) & warp->active;
}

bool warp_run_quickly(struct warp *warp, const struct instruction *in, uint32_t lanes,
                      bool was_declined)
{
    struct frame *frame = warp->frame;
    if (!was_declined && warp->machine->quick->run(frame, in, lanes))
        return true;
    bool changed = false;
    for (unsigned i = 0; i < MAX_OPERANDS; i++) {
        if (i - in->first_result < in->result_count ||
            frame->forms[in->forms[i]].shape != SHAPE_SPREAD)
            continue;
        if (!frame_tighten(frame, in->operands[i]))
            return false;
        changed = true;
    }
    return changed && warp->machine->quick->run(frame, in, lanes);
}

static void run_group(struct warp *warp)
{
    struct machine *machine = warp->machine;
    while (warp->active) {
        const struct instruction *in = warp->next;
        if (in->leads && in->rank >= warp->meeting_rank) {
            warp_suspend(warp, 0);
            return;
        }
        if (machine->steps >= machine->step_limit) {
            run_out_of_steps(warp);
            return;
        }
        uint32_t lanes = warp->active;
        bool was_declined = false;
        if (in->streams) {
            warp->next = machine->quick->stream(warp->frame, in, lanes, &was_declined);
            machine->steps += (uint64_t)(warp->next - in);
            if (!was_declined)
                continue;
            in = warp->next;
        }
        machine->steps++;
        warp->next = in + 1;
        if (in->guard.is_register)
            lanes = guarded_lanes(warp, in);
        if (!lanes || (in->quick && warp_run_quickly(warp, in, lanes, was_declined)))
            continue;
        if (lanes & warp->have_overread)
            lanes = warp_watch_overreads(warp, in, lanes);
        if (lanes)
            in->run(warp, in, lanes);
    }
}

void warp_run(struct warp *warp)
{
    warp->turn_start = warp->machine->steps;
    warp->yielded = 0;
    machine_heed_interrupt(warp->machine);
    while (warp->ready & ~warp->yielded && !warp->machine->block_ends) {
        choose_group(warp, warp->ready & ~warp->yielded);
        run_group(warp);
    }
}
