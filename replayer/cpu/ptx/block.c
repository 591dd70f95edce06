/* Runs one block, its warps in turn. */
#include "replayer/cpu/ptx/checks/hooks.h"
#include "replayer/cpu/ptx/grid.h"

bool block_equip(struct machine *machine)
{
    const struct ptx_launch *launch = machine->launch;
    machine->warps = must_alloc(machine->warp_count, sizeof *machine->warps);
    machine->shared = (struct scratch){0};
    if (!machine->kernel->shared.count && !launch->dynamic_shared_bytes)
        return true;
    uint64_t end = machine->kernel->dynamic_shared_address + launch->dynamic_shared_bytes;
    return scratch_reserve(machine, &machine->shared, (uint32_t)end + SCRATCH_MARGIN, 1);
}

void block_unequip(struct machine *machine)
{
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        scratch_free(&machine->warps[i].local);
        free(machine->warps[i].overreads);
    }
    scratch_free(&machine->shared);
    free(machine->warps);
}

static void reset_shared(struct machine *machine)
{
    struct scratch *shared = &machine->shared;
    if (!shared->known)
        return;
    scratch_forget(shared, 0, shared->size);
    /* Cooperative groups set up their words a bit at a time, with atomics that are not followed so
     * closely. */
    if (machine->kernel->module->reserved_shared) {
        memset(shared->bytes + RESERVED_SHARED_START, 0, RESERVED_SHARED_BYTES);
        memset(shared->known + RESERVED_SHARED_START / 8, UINT8_MAX, RESERVED_SHARED_BYTES / 8);
    }
}

void block_start(struct machine *machine, uint64_t number)
{
    const struct ptx_launch *launch = machine->launch;
    machine->block_number = number;
    for (int axis = 0; axis < 3; axis++) {
        machine->block[axis] = (uint32_t)number % launch->grid[axis];
        number = (uint32_t)number / launch->grid[axis];
    }
    machine->steps = 0;
    machine->step_limit = launch->step_limit ? launch->step_limit : UINT64_MAX;
    machine->live_warps = machine->warp_count;
    machine->block_ends = machine->block_spoiled = false;
    EACH_LANE(used, machine->barriers_in_use)
        machine->barriers[used] = (struct barrier){0};
    machine->barriers_in_use = 0;
    reset_shared(machine);
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        struct warp *warp = &machine->warps[i];
        warp->machine = machine;
        warp->first_thread = i * WARP_SIZE;
        warp->started = warp->counted_at_barrier = false;
        warp->live = warp->ready = (uint32_t)low_bits(machine->thread_count - warp->first_thread);
        warp->at_barrier = warp->at_collective = warp->halted = warp->branch_sourced = 0;
        warp->have_overread = warp->party_count = warp->at_cluster = warp->told_cluster = 0;
        warp->polled = warp->polled_before = warp->idle_rounds = 0;
    }
}

/* Warps start late and hand on what they used, so that it stays in the cache. */
static void trade_local_memory(struct warp *warp)
{
    struct scratch own = warp->local;
    warp->local = warp->machine->spare_local;
    warp->machine->spare_local = own;
}

static void start_warp(struct warp *warp)
{
    const struct function *function = warp->machine->kernel->function;
    warp->started = true;
    if (!warp->local.size && warp->machine->spare_local.size)
        trade_local_memory(warp);
    warp->frame = frame_enter(warp, function, NULL, warp->live);
    if (warp->frame) {
        warp_compute_indices(warp);
        warp->parties[warp->party_count++] =
            (struct party){{warp->frame, function->code.items}, warp->live};
        return;
    }
    warp_report(warp, function->code.items, 0, PTX_UNSUPPORTED,
                "the block's registers and local memory are too large");
    warp->machine->block_ends = warp->machine->launch_ends = true;
}

static bool run_round(struct machine *machine)
{
    bool ran = false;
    for (uint32_t i = 0; i < machine->warp_count && !machine->block_ends; i++) {
        struct warp *warp = &machine->warps[i];
        if (!warp->ready)
            continue;
        if (!warp->started)
            start_warp(warp);
        warp_run(warp);
        if (machine->barriers_in_use)
            warp_settle_barriers(warp);
        if (!warp->live && warp->local.size && !machine->spare_local.size)
            trade_local_memory(warp);
        ran = true;
    }
    return ran;
}

/*
 * Until now a halted thread was merely slow, which a card allows too. Going on without it is
 * sound only if nothing that it might have written is trusted any more.
 */
static bool go_on_without_halted(struct machine *machine)
{
    if (outcome_is_fault(machine->result->outcome))
        return false;
    bool any = false;
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        struct warp *warp = &machine->warps[i];
        if (!(warp->live & warp->halted))
            continue;
        any = machine->block_spoiled = true;
        warp_retire(warp, warp->live & warp->halted);
        warp_settle_barriers(warp);
    }
    return any;
}

void block_report_deadlock(struct machine *machine)
{
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        struct warp *warp = &machine->warps[i];
        uint32_t waiting = warp->at_collective ? warp->at_collective
                           : warp->at_barrier  ? warp->at_barrier
                                               : warp->at_cluster;
        if (!waiting)
            continue;
        uint32_t lane = (uint32_t)__builtin_ctz(waiting);
        warp->frame = warp_position(warp, lane).frame;
        if (machine->checker && waiting != warp->at_cluster)
            checks_deadlock(warp, lane);
        warp_report(warp, warp_position(warp, lane).next - 1, lane, PTX_STUCK,
                    "threads wait at %s for others that never arrive",
                    warp->at_collective ? "a warp operation" : "a barrier");
        machine->launch_ends |= machine->result->outcome == PTX_STUCK;
        return;
    }
}

static bool waits_for_cluster(const struct machine *machine)
{
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        if (machine->warps[i].at_cluster)
            return true;
    }
    return false;
}

enum turn block_take_turn(struct machine *machine, uint64_t idle_yields, uint64_t steps)
{
    const uint64_t steps_before = machine->steps;
    machine->idle_yields = 0;
    machine_heed_interrupt(machine);
    if (machine->some_halted)
        machine_limit_steps(machine);
    while (machine->live_warps && !machine->block_ends) {
        if (machine->kernel->may_wait && machine->idle_yields > idle_yields)
            return TURN_IDLE;
        if (machine->kernel->may_wait && machine->steps - steps_before > steps)
            return TURN_LONG;
        if (run_round(machine) || go_on_without_halted(machine))
            continue;
        if (waits_for_cluster(machine) && !outcome_is_fault(machine->result->outcome))
            return TURN_BLOCKED;
        block_report_deadlock(machine);
        break;
    }
    return TURN_ENDED;
}

void block_end(struct machine *machine)
{
    if (machine->checker)
        checks_end_block(machine);
    if (machine->live_warps)
        machine_reclaim_frames(machine);
    machine->earlier_steps += machine->steps;
}
