/*
 * Barriers and warp operations that not all of their threads take part in. A thread that has
 * simply returned is not waited for, so it is no fault; one that went round and carried on is.
 */
#include "replayer/cpu/ptx/checks/checker.h"
#include "replayer/cpu/ptx/collectives.h"

enum {
    MAX_ENTRIES_SEARCHED = 4096,
};

static struct ptx_site waiting_site(const struct warp *warp, uint32_t lane)
{
    return site_of_lane(warp, warp_position(warp, lane).frame, waiting_at(warp, lane), lane);
}

static uint32_t first_of(uint32_t lanes)
{
    return (uint32_t)__builtin_ctz(lanes);
}

static struct ptx_concern *raise_divergence(const struct warp *warp, enum ptx_concern_kind kind,
                                            uint32_t lanes)
{
    return raise_concern(warp->machine, kind, KEY_DIVERGENCE, warp->first_thread / WARP_SIZE,
                         lanes);
}

/* Marks what an instruction leads to without going round a loop. */
static void survey(struct checker *checker, const struct function *function,
                   const struct instruction *from)
{
    if (checker->surveyed == from)
        return;
    free(checker->behind);
    checker->surveyed = from;
    checker->behind = must_alloc(function->code.count, 1);
    ARRAY(size_t) pending = {0};
    ARRAY_PUSH(&pending, (size_t)(from - function->code.items));
    while (pending.count) {
        size_t at = pending.items[--pending.count];
        const struct instruction *in = &function->code.items[at];
        uint32_t branches = in->branches ? in->branch.count : 0;
        for (uint32_t i = 0; i < branches + (!in->ends_flow || in->guard.is_register); i++) {
            size_t to = i < branches ? function->targets.items[in->branch.first + i] : at + 1;
            if (to < function->code.count && !checker->behind[to] &&
                function->code.items[to].rank > in->rank) {
                checker->behind[to] = true;
                ARRAY_PUSH(&pending, to);
            }
        }
    }
    ARRAY_FREE(&pending);
}

static bool lies_behind(struct checker *checker, struct position waiting,
                        const struct instruction *in)
{
    const struct function *function = waiting.frame->function;
    size_t at = ((uintptr_t)in - (uintptr_t)function->code.items) / sizeof *in;
    /* The compiler gives no line to what it merged from two ways, such as a last store. */
    if (at >= function->code.count || in->rank <= waiting.next[-1].rank ||
        (in->place.file && !in->place.line))
        return false;
    survey(checker, function, waiting.next - 1);
    return checker->behind[at];
}

/* Reports those of the lanes, which have exited, that touched memory behind the waiting lane. */
static void judge_leavers(const struct warp *warp, uint32_t lanes, const struct warp *waiter,
                          uint32_t waiting_lane, enum ptx_concern_kind kind)
{
    struct machine *machine = warp->machine;
    const struct log *logs[] = {&machine->block_watch->shared, &machine->block_watch->global};
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        const struct log *log = logs[i];
        size_t count = log->entries.count - log->phase_start;
        for (size_t back = 1; back <= count && back <= MAX_ENTRIES_SEARCHED; back++) {
            const struct entry *entry = &log->entries.items[log->entries.count - back];
            uint32_t guilty = entry->lanes & lanes;
            if (entry->warp != warp->first_thread / WARP_SIZE || !guilty ||
                !lies_behind(machine->checker, warp_position(waiter, waiting_lane), entry->in))
                continue;
            struct ptx_concern *concern = raise_divergence(warp, kind, guilty);
            if (concern) {
                concern->own.site = waiting_site(waiter, waiting_lane);
                concern->other.site = touch_of_entry(machine, log, entry, first_of(guilty)).site;
                concern->mask = waiter->members[waiting_lane];
            }
        }
    }
}

static uint32_t exited_lanes(const struct warp *warp)
{
    return (uint32_t)low_bits(warp->machine->thread_count - warp->first_thread) & ~warp->live &
           ~warp->halted;
}

static bool is_for_whole_block(const struct instruction *barrier)
{
    return barrier->order & ORDER_ALIGNED;
}

static bool are_one_barrier(const struct instruction *a, const struct instruction *b)
{
    return a == b || !is_for_whole_block(b) ||
           (a->place.file && a->place.file == b->place.file && a->place.line == b->place.line);
}

static void judge_waiters(const struct warp *warp, const struct warp *leader, uint32_t lane)
{
    for (uint32_t i = 0; i < warp->party_count; i++) {
        uint32_t lanes = warp->parties[i].lanes & warp->at_barrier;
        if (!lanes || are_one_barrier(waiting_at(leader, lane), warp->parties[i].at.next - 1))
            continue;
        struct ptx_concern *concern = raise_divergence(warp, CONCERN_OTHER_BARRIER, lanes);
        if (concern) {
            concern->own.site = waiting_site(leader, lane);
            concern->other.site = waiting_site(warp, first_of(lanes));
            /* Cards count whole warps in, wherever they are, and some kernels rely on it. */
            concern->is_certain = warp == leader;
        }
    }
}

static bool waits_at(const struct warp *warp, unsigned number)
{
    return warp->counted_at_barrier && warp->barrier_of[first_of(warp->at_barrier)] == number;
}

void checks_barrier_fills(struct machine *machine, unsigned number)
{
    const struct warp *end = machine->warps + machine->warp_count;
    const struct warp *leader = machine->warps;
    while (leader < end && !waits_at(leader, number))
        leader++;
    uint32_t lane = leader < end ? first_of(leader->at_barrier) : 0;
    bool is_judged =
        leader < end && is_for_whole_block(waiting_at(leader, lane)) && !machine->some_halted;
    for (const struct warp *warp = machine->warps; is_judged && warp < end; warp++) {
        struct warp_watch *own = warp_watch_of(warp);
        uint32_t leavers = exited_lanes(warp) & ~own->left_before_barrier;
        own->left_before_barrier |= leavers;
        if (leavers)
            judge_leavers(warp, leavers, leader, lane, CONCERN_SKIPPED_BARRIER);
        if (waits_at(warp, number))
            judge_waiters(warp, leader, lane);
    }
    checks_threads_met(machine);
}

static void report_mask(struct warp *warp, const struct instruction *in, enum ptx_concern_kind kind,
                        uint32_t lane, uint32_t other)
{
    struct ptx_concern *concern = raise_divergence(warp, kind, 1U << lane);
    if (!concern)
        return;
    concern->own.site = site_of_lane(warp, warp->frame, in, lane);
    if (other != lane)
        concern->other.site = site_of_lane(warp, warp->frame, in, other);
    concern->mask = (uint32_t)frame_values(warp->frame, in->operands[MEMBER_MASK])[lane];
}

void checks_warp_masks(struct warp *warp, const struct instruction *in, uint32_t lanes)
{
    if (!in->operands[MEMBER_MASK].bits || warp->halted)
        return;
    const uint64_t *masks = frame_values(warp->frame, in->operands[MEMBER_MASK]);
    uint32_t agreeing = 0;
    EACH_LANE(lane, lanes) {
        uint32_t mask = (uint32_t)masks[lane];
        if (!(mask >> lane & 1)) {
            report_mask(warp, in, CONCERN_NOT_IN_MASK, lane, lane);
            continue;
        }
        EACH_LANE(other, agreeing >> lane & 1 ? 0 : mask & lanes) {
            if ((uint32_t)masks[other] == mask)
                agreeing |= 1U << other;
            else
                report_mask(warp, in, CONCERN_MASKS_DIFFER, lane, other);
        }
    }
}

void checks_warp_operation(struct warp *warp, uint32_t lanes)
{
    uint32_t lane = first_of(lanes);
    struct warp_watch *own = warp_watch_of(warp);
    uint32_t leavers = warp->members[lane] & exited_lanes(warp) & ~own->left_before_operation;
    own->left_before_operation |= leavers;
    if (leavers && !warp->machine->some_halted)
        judge_leavers(warp, leavers, warp, lane, CONCERN_SKIPPED_WARP_OPERATION);
    /* Tiles that reach one instruction together do not meet each other. */
    while (lanes) {
        lane = first_of(lanes);
        uint32_t tile = (warp->members[lane] | 1U << lane) & lanes;
        log_meeting(warp, waiting_at(warp, lane), tile);
        lanes &= ~tile;
    }
}

void checks_deadlock(struct warp *warp, uint32_t lane)
{
    struct machine *machine = warp->machine;
    if (machine->some_halted)
        return;
    struct ptx_concern *concern = raise_divergence(warp, CONCERN_DEADLOCK, 1U << lane);
    if (concern) {
        concern->own.site = waiting_site(warp, lane);
        concern->is_certain = false;
    }
    for (const struct warp *other = machine->warps; other < machine->warps + machine->warp_count;
         other++) {
        uint32_t waiting = other->at_barrier | other->at_collective;
        raise_divergence(other, CONCERN_DEADLOCK, waiting);
        EACH_LANE(each, concern ? waiting : 0) {
            if (!concern->other.site.present && waiting_at(other, each) != waiting_at(warp, lane))
                concern->other.site = waiting_site(other, each);
        }
    }
}
