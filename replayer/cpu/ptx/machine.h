/* The state of one launch: its current block, that block's warps, and their frames. */
#pragma once

#include "replayer/cpu/ptx/form.h"
#include "replayer/cpu/ptx/shadow.h"
#include "replayer/cpu/ptx/touch.h"

enum {
    BARRIER_COUNT = 16,
    CACHE_LINE = 64,
    RECENT_ORIGINS = 8,
};

/* A stretch of memory that a pointer can come from: an allocation, a tensor or a variable. */
struct object {
    enum ptx_space space;
    uint64_t base, size;
    const char *name;
    struct allocation *allocation;
    uint32_t before; /* the origin that ends at `base`, when the pointer could be from either */
    const struct tensor_block *tensor;
    bool is_live;    /* at the launch, as a tensor */
    bool is_known;   /* all of it was, when it was surveyed */
    bool is_written; /* by the launch, as far as the threads that share it know */
    uint64_t uses;   /* by the quick paths */
};

/* What the last store to a word of shared or local memory knew, beside the bytes. */
struct note {
    struct source source;
    uint32_t origin;
    uint8_t start, size; /* of that store; `start` is its offset modulo 8 */
};

/* Shared memory, or the local memory of a warp's lanes one after another. */
struct scratch {
    uint8_t *bytes, *known;
    uint8_t *known_bits; /* of each byte that is not wholly known, as with bit-fields */
    struct note *notes;
    uint32_t size;       /* for each lane, in local memory */
    bool is_noted;       /* else no note has an origin or a source */
    bool has_known_bits; /* else they are all 0 */
};

/* One call, for the lanes that made it together. */
struct frame {
    const struct function *function;
    struct frame *caller, *next_spare;
    const struct instruction *call;
    uint32_t lanes, depth;
    uint32_t base; /* of its variables in local memory */
    struct machine *machine;
    struct warp *warp;
    const struct rows *rows;
    struct form *forms; /* of its registers, and then of the function's constants */
    struct lanes *registers;
    void *storage;
    bool has_fixed;
    struct shadow *shadows; /* NULL in unchecked memory */
};

struct position {
    struct frame *frame;
    const struct instruction *next;
};

/* Lanes that are at the same position. */
struct party {
    struct position at;
    uint32_t lanes;
};

struct warp {
    struct machine *machine;
    uint32_t first_thread;
    bool started;

    /* The lanes that are running now, and where they are. */
    uint32_t active;
    struct frame *frame;
    const struct instruction *next;
    uint32_t meeting_rank; /* where other ready lanes of this frame wait */

    /* A live lane is ready, at a barrier, at a collective operation, at_cluster or halted. */
    uint32_t live, ready, at_barrier, at_collective;
    uint32_t at_cluster, told_cluster; /* lanes that wait at its barrier, and that arrived there */
    uint32_t halted;                   /* by a fault or by something that cannot be decided */
    uint32_t yielded;                  /* ready, but letting the others go first */
    uint32_t party_count;
    struct party parties[WARP_SIZE];
    uint32_t members[WARP_SIZE]; /* that a lane waits for at a collective operation */
    uint8_t barrier_of[WARP_SIZE];
    bool counted_at_barrier;

    /* A loop that polls the same values again and again is waiting for another thread. */
    uint64_t polled, polled_before, turn_start;
    uint32_t idle_rounds;

    uint32_t have_overread;
    struct overread *overreads; /* each lane's first */

    struct scratch local;
    uint32_t branch_sourced;
    struct source branch_sources[WARP_SIZE]; /* of each lane's last branch condition */
};

struct barrier {
    uint32_t warps_arrived, warps_waiting;
    uint32_t warps_expected; /* 0 expects all that are live */
    uint32_t votes, votes_for;
    bool votes_unknown;
};

/* A bit or a form for each of the kernel's index steps. A block's warps all start in one round. */
struct block_indices {
    struct rows rows;
    uint32_t shifted, by_warp;
    struct form forms[MAX_INDEX_STEPS];
};

struct machine {
    struct ptx_kernel *kernel;
    struct memory *memory;
    const struct ptx_launch *launch;
    struct ptx_result *result;
    bool checked;
    uint8_t *parameters;
    uint32_t thread_count, warp_count;
    uint16_t thread_index[3][MAX_BLOCK_THREADS];
    struct form thread_forms[3][MAX_BLOCK_THREADS / WARP_SIZE]; /* where they are affine */
    struct rows rows;
    const struct quick_paths *quick;
    struct form *first_forms; /* of a new frame of the kernel, with its fixed registers set */

    struct block_indices indices;

    uint32_t cluster[3];
    uint64_t workspace; /* of a cooperative launch */
    struct grid *grid;

    /* The current block. Others may be set aside; see residents.c. */
    uint32_t block[3];
    uint64_t idle_yields;
    uint64_t block_number, steps, step_limit, earlier_steps;
    struct warp *warps;
    uint32_t live_warps;
    struct barrier barriers[BARRIER_COUNT];
    uint32_t barriers_in_use; /* a bit for each */
    struct scratch shared, spare_local;

    struct frame *spare_first_frame;
    struct map spare_frames; /* function number -> struct frame */
    ARRAY(struct frame *) frames;
    uint64_t footprint;

    ARRAY(struct object) objects; /* by origin */
    struct map variable_origins, allocation_origins, remote_origins;
    uint32_t recent_origins[RECENT_ORIGINS], oldest_recent; /* found by address */
    uint64_t lowest_address, highest_address;               /* that can have an origin */
    bool stored_unknown;                                    /* to global memory */
    struct share *share;      /* while other threads run blocks of the same launch */
    struct map mangled_words; /* global addresses that hold pieces or differences of pointers */
    bool too_many_mangled;
    struct map doubted; /* what a halted thread was about to store to, at an unknown place */

    uint64_t reported_block;
    uint32_t reported_thread;
    bool some_halted;   /* so what a thread polls may differ from what it would have been */
    bool block_spoiled; /* its threads were let past waits for halted ones */
    bool block_ends, launch_ends;

    /* NULL unless the launch is watched. A touch is told once in bounds, before data moves. */
    void (*on_touch)(struct warp *warp, const struct touch *touch);
    void (*on_meeting)(struct warp *warp, const struct instruction *in, uint32_t lanes);
    /* Quick paths leave a result that is NaN or infinite to the general code if this is set. */
    void (*on_non_finite)(struct warp *warp, const struct instruction *in, uint32_t lanes,
                          const uint64_t *results);
    bool noticed; /* a watcher has found something */
    struct checker *checker;
    struct block_watch *block_watch;
};

/* An index of that many bits, for a small table. */
static inline size_t spread_key(uint64_t key, unsigned bits)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline uint32_t machine_cluster_size(const struct machine *machine)
{
    return machine->cluster[0] * machine->cluster[1] * machine->cluster[2];
}

static inline uint32_t machine_cluster_rank(const struct machine *machine)
{
    uint32_t rank = 0;
    for (int axis = 2; axis >= 0; axis--)
        rank = rank * machine->cluster[axis] + machine->block[axis] % machine->cluster[axis];
    return rank;
}

/* After allocations were added. */
void machine_measure_memory(struct machine *machine);

/* For a live lane that is not running. */
static inline struct position warp_position(const struct warp *warp, uint32_t lane)
{
    const struct party *party = warp->parties;
    while (!(party->lanes >> lane & 1))
        party++;
    return party->at;
}

/* The barrier or warp operation that such a lane has reached. */
static inline const struct instruction *waiting_at(const struct warp *warp, uint32_t lane)
{
    return warp_position(warp, lane).next - 1;
}

/* forms.c */

void frame_spread(const struct frame *frame, uint32_t index);

/* Gives a register a compact form again, if it can have one. */
bool frame_tighten(const struct frame *frame, struct operand operand);

static inline uint64_t *frame_values(const struct frame *frame, struct operand operand)
{
    if (!operand.is_register)
        return frame->function->constants.items[operand.index].of;
    if (frame->forms[operand.index].shape != SHAPE_SPREAD)
        frame_spread(frame, operand.index);
    return frame->registers[operand.index].of;
}

/* One lane's bits. Unlike the other readers, this leaves a compact form as it is. */
static inline uint64_t frame_peek(const struct frame *frame, struct operand operand, uint32_t lane)
{
    if (!operand.is_register)
        return frame->function->constants.items[operand.index].of[lane];
    return form_lane(&frame->forms[operand.index], &frame->registers[operand.index], frame->rows,
                     lane);
}

/* NULL when all is known and nothing is tracked. */
static inline struct shadow *frame_shadow(const struct frame *frame, struct operand operand)
{
    if (!operand.is_register || !frame->shadows)
        return NULL;
    frame_values(frame, operand);
    return &frame->shadows[operand.index];
}

static inline uint32_t frame_unknown_lanes(const struct frame *frame, struct operand operand)
{
    const struct shadow *shadow = frame_shadow(frame, operand);
    return shadow ? shadow->unknown : 0;
}

static inline struct datum frame_get(const struct frame *frame, struct operand operand,
                                     uint32_t lane)
{
    struct datum datum = shadow_get(frame_shadow(frame, operand), lane);
    datum.bits = frame_values(frame, operand)[lane];
    datum.unknown &= low_bits(operand.bits);
    return datum;
}

static inline void frame_put(struct frame *frame, struct operand operand, uint32_t lane,
                             struct datum datum)
{
    frame_values(frame, operand)[lane] = datum.bits;
    if (frame->shadows)
        shadow_put(&frame->shadows[operand.index], lane, datum, low_bits(operand.bits));
}

/* Gives the lanes one known value. */
void frame_fill(struct frame *frame, struct operand operand, uint32_t lanes, uint64_t value,
                uint32_t origin);

/* frames.c */

/* NULL when the call is too deep, or the block too large. */
struct frame *frame_enter(struct warp *warp, const struct function *function, struct frame *caller,
                          uint32_t lanes);
void frame_leave(struct machine *machine, struct frame *frame, uint32_t lanes);
bool machine_is_nearly_full(const struct machine *machine);
/* Makes the frames spare that the current block left in use. */
void machine_reclaim_frames(struct machine *machine);
void machine_free_frames(struct machine *machine);

bool scratch_reserve(struct machine *machine, struct scratch *scratch, uint32_t size,
                     uint32_t copies);
void scratch_forget(struct scratch *scratch, size_t offset, size_t size);
void scratch_free(struct scratch *scratch);

/* indices.c */

/* Sets the results of the kernel's index steps, in a warp that starts. */
void warp_compute_indices(struct warp *warp);

/* schedule.c */

/* False if that needs the general code. `was_declined` says that the inputs as they are do. */
bool warp_run_quickly(struct warp *warp, const struct instruction *in, uint32_t lanes,
                      bool was_declined);

/* Runs ready lanes until none is left or all have yielded. */
void warp_run(struct warp *warp);

/* Takes lanes out of the running group. They stay ready, at that place. */
void warp_park(struct warp *warp, uint32_t lanes, struct frame *frame,
               const struct instruction *next);

/* Ends the running group. Of its lanes, those given are no longer ready. */
void warp_suspend(struct warp *warp, uint32_t lanes);
void warp_jump(struct warp *warp, const struct instruction *in, uint32_t lanes, uint32_t target);

static inline void warp_note_poll(struct warp *warp, uint64_t place, uint64_t value)
{
    warp->polled += 1 + place + (value << 20);
}

/* Lanes that are ready, or halted, leave for good. */
void warp_retire(struct warp *warp, uint32_t lanes);

/* The same, when all the live lanes are running, in the kernel's own frame. */
void warp_retire_whole(struct warp *warp);

/* Completes the collective operations whose members have all arrived. */
void warp_settle_collectives(struct warp *warp);

/* Counts the warp in at a barrier once all its lanes wait there, and opens full barriers. */
void warp_settle_barriers(struct warp *warp);

/* detour.c */

/* Takes lanes past an instruction whose guard is unknown. Returns those that can go on. */
uint32_t warp_take_detour(struct warp *warp, const struct instruction *in, uint32_t lanes);

/* overreads.c */

/* Reports the earlier overreads of those lanes that have one, and halts them. */
void warp_report_overreads(struct warp *warp, uint32_t lanes);

/* Does so where the instruction may give unknown bytes an effect. Returns the lanes that go on. */
uint32_t warp_watch_overreads(struct warp *warp, const struct instruction *in, uint32_t lanes);

/* report.c */

/*
 * Records an outcome unless an earlier one outranks it. Returns the result, for the caller to add
 * to, or NULL. These leave the lane running; `in` belongs to the warp's current frame.
 */
__attribute__((format(printf, 5, 6))) struct ptx_result *
warp_report(struct warp *warp, const struct instruction *in, uint32_t lane,
            enum ptx_outcome outcome, const char *format, ...);
void ptx_report_source(struct ptx_result *result, struct source source);

/* Stops lanes where they are, as if they were never scheduled again. */
void warp_halt(struct warp *warp, uint32_t lanes);

/* Ends the launch if it was interrupted. */
void machine_heed_interrupt(struct machine *machine);

/* Bounds how long the block may go on once a thread has halted. */
void machine_limit_steps(struct machine *machine);

/* Reports the first of the lanes, and halts them all. */
void warp_give_up(struct warp *warp, const struct instruction *in, uint32_t lanes,
                  enum ptx_outcome outcome, const char *reason);

/* Halts the lanes in which the operand is unknown, and returns the others. */
uint32_t warp_require_known(struct warp *warp, const struct instruction *in, uint32_t lanes,
                            struct operand operand, const char *reason);

static inline bool outcome_is_fault(enum ptx_outcome outcome)
{
    return outcome >= PTX_OUT_OF_BOUNDS && outcome <= PTX_TRAP;
}

/* objects.c */

uint64_t machine_variable_address(const struct machine *machine, const struct frame *frame,
                                  const struct variable *variable);
uint32_t machine_variable_origin(struct machine *machine, const struct frame *frame,
                                 const struct variable *variable);

/* The origin of a 64-bit value that came from memory with none recorded. */
uint32_t machine_origin_by_value(struct machine *machine, uint64_t value);

/* The variable that holds an address in shared, local or parameter space, or ORIGIN_NONE. */
uint32_t machine_origin_at(struct machine *machine, const struct frame *frame, enum ptx_space space,
                           uint64_t address);

/* The same shared variable in another block of the cluster; see shared_home(). */
uint32_t machine_origin_in(struct machine *machine, uint32_t origin, uint32_t home);

/* The object that an access without an origin is held to, or ORIGIN_NONE. */
uint32_t machine_origin_holding(struct machine *machine, const struct frame *frame,
                                enum ptx_space space, uint64_t address);

/* Finds out whether all of an object in global or constant memory is known. */
void object_survey(struct object *object);

/* Whether a pointer, generic or not, lies in its origin or at its end. */
bool machine_points_into(const struct machine *machine, uint32_t origin, uint64_t value);

/* flow.c */

/* Gives the result's shadow, before the result replaces any input. */
void warp_propagate(struct warp *warp, const struct instruction *in, uint32_t lanes,
                    const uint64_t *result);
