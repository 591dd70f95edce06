/* Starts and ends the checks of a launch and of its blocks. */
#include "replayer/cpu/ptx/checks/checker.h"

/* How long a launch goes on after its fault, only to count the threads that have it. */
#define STEPS_FOR_COUNTING (UINT64_C(1) << 25)

enum {
    MAX_FAULT_SITES = 64,
};

void checks_start(struct machine *machine)
{
    if (!machine->launch->checks || !machine->checked)
        return;
    machine->checker = must_alloc(1, sizeof *machine->checker);
    machine->on_touch = log_touch;
    machine->on_meeting = log_meeting;
    machine->on_non_finite = checks_float_result;
}

struct block_watch *checks_begin_block(struct machine *machine)
{
    struct checker *checker = machine->checker;
    struct block_watch *block =
        checker->spare_block ? checker->spare_block : must_alloc(1, sizeof *block);
    checker->spare_block = NULL;
    block->time = block->phase_began = 1;
    block->fenced_before = 0;
    block->acquired = block->has_concerns = block->met_unknown = block->met_padding = false;
    block->blocks_ended_before = checker->blocks_ended;
    for (uint32_t i = 0; i < machine->warp_count; i++)
        block->warps[i] = (struct warp_watch){.meetings = block->warps[i].meetings};
    return machine->block_watch = block;
}

static void end_phase(struct machine *machine, struct log *log)
{
    if (log->phase_writes && log->phase_is_weak)
        find_block_races(machine, log);
    log->phase_start = log->entries.count;
    log->phase_writes = log->phase_is_weak = false;
}

static void empty_log(struct log *log)
{
    log->entries.count = log->addresses.count = log->phase_start = 0;
}

void checks_threads_met(struct machine *machine)
{
    struct block_watch *block = block_watch_of(machine);
    end_phase(machine, &block->shared);
    end_phase(machine, &block->global);
    empty_log(&block->shared);
    block->phase_began = block->time;
    for (uint32_t i = 0; i < machine->warp_count; i++) {
        struct warp_watch *warp = &block->warps[i];
        warp->meetings.count = 0;
        warp->acquired = block->acquired ? ENTRY_ACQUIRED : 0;
    }
}

void checks_blocks_met(struct machine *machine)
{
    struct block_watch *block = block_watch_of(machine);
    block->acquired = true;
    block->fenced_before = block->time;
    checks_threads_met(machine);
}

void checks_free_block(struct block_watch *block)
{
    if (!block)
        return;
    for (unsigned i = 0; i < MAX_WARPS; i++)
        ARRAY_FREE(&block->warps[i].meetings);
    ARRAY_FREE(&block->shared.entries);
    ARRAY_FREE(&block->shared.addresses);
    ARRAY_FREE(&block->global.entries);
    ARRAY_FREE(&block->global.addresses);
    free(block->unset_reads);
    free(block->births);
    free(block);
}

static void count_concerned(struct machine *machine)
{
    struct ptx_checks *own = &machine->checker->own;
    for (size_t i = 0; i < own->concerns.count; i++) {
        for (uint32_t warp = 0; warp < machine->warp_count; warp++)
            own->concerns.items[i].threads +=
                (unsigned)__builtin_popcount(machine->block_watch->warps[warp].concerned[i]);
    }
}

static void limit_counting(struct machine *machine)
{
    struct checker *checker = machine->checker;
    uint64_t steps = machine->earlier_steps + machine->steps;
    machine->launch_ends |= steps - checker->steps_at_first_fault > STEPS_FOR_COUNTING;
    checker->own.stopped_counting |= machine->launch_ends;
}

void checks_end_block(struct machine *machine)
{
    struct checker *checker = machine->checker;
    struct block_watch *block = block_watch_of(machine);
    checks_threads_met(machine);
    find_grid_races(machine);
    empty_log(&block->global);
    if (block->has_concerns)
        count_concerned(machine);
    if (checker->faults.count)
        limit_counting(machine);
    checker->blocks_ended++;

    free(block->unset_reads);
    free(block->births);
    block->unset_reads = NULL;
    block->births = NULL;
    checks_free_block(checker->spare_block);
    checker->spare_block = block;
    machine->block_watch = NULL;
}

bool checks_count_fault(struct warp *warp, const struct instruction *in, enum ptx_outcome outcome)
{
    struct machine *machine = warp->machine;
    struct checker *checker = machine->checker;
    const struct instruction *users = warp->frame ? users_instruction(warp->frame, in) : in;
    if (!checker->faults.count)
        checker->steps_at_first_fault = machine->earlier_steps + machine->steps;
    ARRAY_EACH(count, &checker->faults) {
        if (count->users == users && count->outcome == outcome) {
            count->threads++;
            return true;
        }
    }
    if (checker->faults.count == MAX_FAULT_SITES)
        return false;
    ARRAY_PUSH(&checker->faults, (struct fault_count){users, outcome, 1});
    return true;
}

/* Unrolling gives one line many instructions. An assertion's line may be its message's. */
static uint64_t threads_with_fault(const struct checker *checker, const struct ptx_result *result)
{
    uint64_t threads = 0;
    ARRAY_EACH(count, &checker->faults) {
        struct source_line place = count->users->place;
        bool same_line = place.file && place.file->path == result->place.file &&
                         place.line == result->place.line;
        if (count->outcome == result->outcome &&
            (same_line || count->users->ptx_line == result->ptx_line))
            threads += count->threads;
    }
    return threads;
}

static void hand_over(struct machine *machine)
{
    struct ptx_checks *own = &machine->checker->own;
    struct ptx_checks *all = machine->launch->checks;
    ARRAY_EACH(concern, &own->concerns)
        ARRAY_PUSH(&all->concerns, *concern);
    all->gave_up_on_races |= own->gave_up_on_races;
    all->faulting_threads += threads_with_fault(machine->checker, machine->result);
    all->stopped_counting |= own->stopped_counting;
    all->computed |= own->computed;
    if (own->birth.site.present &&
        (!all->birth.site.present || own->birth.site.block_number < all->birth.site.block_number))
        all->birth = own->birth;
    unknown_stores_merge(all, own);
    if (machine->checker->backlog)
        backlog_catch_up(machine->checker->backlog, (struct span){0, UINT64_MAX});
    pages_merge(&all->pages, &own->pages);
}

void checks_finish(struct machine *machine, bool keep)
{
    struct checker *checker = machine->checker;
    if (keep)
        hand_over(machine);
    ptx_checks_free(&checker->own);
    checks_free_block(checker->spare_block);
    checks_free_block(machine->block_watch);
    line_table_free(checker->lines);
    ARRAY_FREE(&checker->faults);
    free(checker->backlog);
    free(checker->behind);
    free(checker);
    machine->checker = NULL;
    machine->block_watch = NULL;
}

void ptx_checks_free(struct ptx_checks *checks)
{
    ARRAY_FREE(&checks->concerns);
    ARRAY_EACH(stores, &checks->unknown_stores)
        ARRAY_FREE(&stores->unset);
    ARRAY_FREE(&checks->unknown_stores);
    pages_free(&checks->pages);
}
