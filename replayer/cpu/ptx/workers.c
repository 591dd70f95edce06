/*
 * Spreads blocks over the cores, in waves; see share.h. A wave in which anything is found, or in
 * which order matters, is undone, and the rest of the launch is left to one thread.
 */
#include <stdatomic.h>

#include "replayer/cpu/math/parallel.h"
#include "replayer/cpu/ptx/grid.h"
#include "replayer/cpu/ptx/share.h"

enum {
    WARPS_PER_TASK = 512,
    TASKS_PER_THREAD = 8,               /* at least */
    SAVED_BYTES_PER_THREAD = 256 << 10, /* so that the copies stay in the cache */
    /* What parallel.h calls a multiplication is this much cheaper than a warp's instruction. */
    MULTIPLICATIONS_PER_STEP = 128,
    STEPS_PER_WARP = 8,  /* what starting and ending one costs */
    STEPS_PER_LOOP = 16, /* a guess, for each instruction of a kernel that has one */
    /* A block that has read another thread's store too early may never end. */
    MAX_STEPS = 1 << 27,
};

struct worker {
    struct machine *machine; /* NULL until it is needed, and after a wave was undone */
    struct ptx_result result;
    struct share share;
};

struct crew {
    struct ledger ledger;
    const struct machine *leader;
    uint64_t block_count, blocks_per_task, width;
    size_t most_saved;

    /* A wave has all the blocks from `first_block` that are taken before a thread is full. */
    _Alignas(CACHE_LINE) _Atomic uint64_t next_block;
    _Atomic unsigned on_tasks; /* threads */
    _Atomic bool is_full;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t wave_began;
    _Atomic uint64_t wave;
    uint64_t first_block;
    struct worker *workers[PARALLEL_MAX_THREADS];
    size_t worker_count, busy_count;
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static void equip(struct worker *worker, const struct machine *leader)
{
    worker->result = (struct ptx_result){.outcome = PTX_FINISHED};
    worker->machine =
        machine_create(leader->kernel, leader->memory, leader->launch, &worker->result);
    worker->machine->share = &worker->share;
    block_equip(worker->machine);
}

static void unequip(struct worker *worker, bool keep)
{
    if (!worker->machine)
        return;
    block_unequip(worker->machine);
    machine_destroy(worker->machine, keep);
    worker->machine = NULL;
}

static void run_block(struct machine *machine, uint64_t number)
{
    block_start(machine, number);
    machine->step_limit = least(machine->step_limit, MAX_STEPS);
    enum turn turn = block_take_turn(machine, UINT64_MAX, UINT64_MAX);
    block_end(machine);
    if (turn != TURN_ENDED || machine->result->outcome != PTX_FINISHED || machine->noticed ||
        machine->mangled_words.count)
        machine_needs_order(machine);
}

/*
 * Runs at most that many of the next blocks, and fewer near the grid's end. They end where a task
 * does, so that tasks tend to keep to pages of their own. False when none is to be had.
 */
static bool run_next_blocks(struct crew *crew, struct machine *machine, uint64_t most)
{
    uint64_t first = crew->next_block;
    uint64_t count;
    do {
        if (first == crew->block_count)
            return false;
        count = least(least(most, crew->blocks_per_task - first % crew->blocks_per_task),
                      (crew->block_count - first) / (2 * crew->width) + 1);
    } while (!atomic_compare_exchange_weak(&crew->next_block, &first, first + count));
    for (uint64_t at = first; at < first + count; at++) {
        if (crew->ledger.is_void || crew->ledger.must_retry)
            return false;
        run_block(machine, at);
    }
    return true;
}

static void run_wave(struct crew *crew, struct worker *worker)
{
    if (!worker->machine)
        equip(worker, crew->leader);
    crew->on_tasks++;
    while (!crew->is_full && run_next_blocks(crew, worker->machine, crew->blocks_per_task)) {
        if (worker->share.used_bytes >= crew->most_saved)
            crew->is_full = true;
    }
    crew->on_tasks--;
    /* The others have to finish their tasks, and single blocks fill the wait. */
    for (uint64_t i = 0; i < crew->blocks_per_task && crew->on_tasks; i++) {
        if (!run_next_blocks(crew, worker->machine, 1))
            break;
    }
}

/* What one thread found to be wholly known may no longer be, once another has stored to it. */
static void share_unknown_stores(const struct crew *crew)
{
    bool any = false;
    for (size_t i = 0; i < crew->worker_count; i++)
        any |= crew->workers[i]->machine && crew->workers[i]->machine->stored_unknown;
    for (size_t i = 0; any && i < crew->worker_count; i++) {
        if (crew->workers[i]->machine)
            crew->workers[i]->machine->stored_unknown = true;
    }
}

static void settle_wave(struct crew *crew)
{
    struct share *shares[PARALLEL_MAX_THREADS];
    for (size_t i = 0; i < crew->worker_count; i++)
        shares[i] = &crew->workers[i]->share;
    bool is_kept = ledger_settle(&crew->ledger, shares, crew->worker_count);
    for (size_t i = 0; !is_kept && i < crew->worker_count; i++)
        unequip(crew->workers[i], false);
    share_unknown_stores(crew);
    crew->next_block = crew->first_block = is_kept ? crew->next_block : crew->first_block;
    crew->is_full = false;
}

/* A thread may join a wave late, or miss it. The last to leave one settles it. */
static void work(const void *context, struct tasks *tasks)
{
    (void)tasks;
    struct crew *crew = (struct crew *)context;
    struct worker *worker = must_alloc(1, sizeof *worker);
    worker->share.ledger = &crew->ledger;
    pthread_mutex_lock(&crew->lock);
    crew->workers[crew->worker_count++] = worker;
    while (crew->first_block < crew->block_count && !crew->ledger.is_void) {
        const uint64_t wave = crew->wave;
        crew->busy_count++;
        pthread_mutex_unlock(&crew->lock);
        run_wave(crew, worker);
        pthread_mutex_lock(&crew->lock);
        if (--crew->busy_count == 0) {
            settle_wave(crew);
            crew->wave++;
            pthread_cond_broadcast(&crew->wave_began);
        }
        pthread_mutex_unlock(&crew->lock);
        for (int round = 0; crew->wave == wave && parallel_linger(round); round++)
            continue;
        pthread_mutex_lock(&crew->lock);
        while (crew->wave == wave)
            pthread_cond_wait(&crew->wave_began, &crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    share_free(&worker->share);
}

static void disband(struct crew *crew)
{
    for (size_t i = 0; i < crew->worker_count; i++) {
        unequip(crew->workers[i], true);
        free(crew->workers[i]);
    }
    ledger_free(&crew->ledger);
    pthread_cond_destroy(&crew->wave_began);
    pthread_mutex_destroy(&crew->lock);
}

uint64_t grid_run_on_threads(struct machine *machine)
{
    const struct ptx_kernel *kernel = machine->kernel;
    uint64_t count = launch_block_count(machine->launch);
    double multiplications = (double)count * machine->warp_count * MULTIPLICATIONS_PER_STEP *
                             (double)(kernel->function->code.count + STEPS_PER_WARP) *
                             (kernel->may_loop ? STEPS_PER_LOOP : 1);
    uint64_t width = (uint64_t)parallel_width(multiplications);
    if (width < 2 || count < 2 || machine->launch->cooperative || machine_cluster_size(machine) > 1)
        return 0;
    struct crew crew = {.leader = machine,
                        .block_count = count,
                        .width = width,
                        .lock = BRIEF_LOCK,
                        .wave_began = PTHREAD_COND_INITIALIZER};
    ledger_start(&crew.ledger);
    crew.blocks_per_task =
        least(count / (width * TASKS_PER_THREAD) + 1, WARPS_PER_TASK / machine->warp_count);
    /* A race between two waves would go unseen, so the checks get a single one. */
    crew.most_saved = machine->checker ? SIZE_MAX : SAVED_BYTES_PER_THREAD;
    parallel_run(work, &crew, (int64_t)count, multiplications);
    disband(&crew);
    return crew.first_block;
}
