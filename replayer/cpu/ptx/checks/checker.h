/*
 * The checks' state. Accesses are only logged as they happen. A block's log is examined at each
 * barrier, for races among its threads, and at its end, for races with the blocks before it.
 */
#pragma once

#include "replayer/cpu/ptx/checks/checks.h"
#include "replayer/cpu/ptx/checks/hooks.h"

enum {
    MAX_WARPS = MAX_BLOCK_THREADS / WARP_SIZE,
    LINE_BYTES = 64, /* so that a word has a bit for each */
    RECENT_PAGE_BITS = 12,
    NO_OFFSETS = INT32_MAX,
};

enum entry_flag {
    ENTRY_WRITES = 1 << 0,
    ENTRY_STRONG = 1 << 1,         /* may meet other strong accesses */
    ENTRY_ACQUIRED = 1 << 2,       /* it may have waited for another block */
    ENTRY_ACQUIRED_LATELY = 1 << 3 /* or, since the last barrier, for another thread */
};

/* One warp's access. Addresses are the device's, or offsets in shared memory. */
struct entry {
    const struct instruction *in;
    const struct instruction *users; /* `in`, or the call that leads to it from the user's code */
    uint64_t first;                  /* lane 0's; or, where they are listed, at most the least */
    union {
        struct {
            int32_t step, row_step;
        };
        uint64_t last; /* where they are listed, at least the greatest */
    };
    uint32_t offsets; /* where the log lists its lanes' addresses, or NO_OFFSETS */
    uint32_t lanes;
    /* Of a write, the lanes that changed nothing. Of a read, those that had written it too. */
    uint32_t harmless;
    uint32_t time, meetings; /* how many accesses and warp operations came before */
    uint8_t size, row_shift, warp, flags;
};

/* Empty unless `from` is below `to`. */
struct span {
    uint64_t from, to;
};

struct log {
    ARRAY(struct entry) entries;
    ARRAY(uint64_t) addresses;
    size_t phase_start; /* the first entry since the last barrier */
    bool phase_writes, phase_is_weak;
};

/* Neighbouring bytes, touched by neighbouring lanes or by several lanes alike. */
struct stretch {
    uint64_t address;
    uint32_t size;
    uint8_t lane;
    bool is_shared_by_lanes;
};

struct warp_watch {
    ARRAY(uint32_t) meetings; /* the lanes of each, since the last barrier */
    uint32_t met_at, signalled_at, fenced_at;
    uint8_t acquired; /* entry flags */
    uint32_t left_before_barrier, left_before_operation;
    uint32_t concerned[MAX_CONCERNS];
};

struct block_watch {
    struct log shared, global;
    struct warp_watch warps[MAX_WARPS];
    uint32_t time, phase_began;
    uint32_t fenced_before; /* what any thread did before this time was fenced */
    uint32_t signalled_at;  /* the last strong write to global memory */
    bool acquired, has_concerns;
    uint64_t blocks_ended_before;

    bool met_unknown, met_padding;
    struct unset_reads *unset_reads;
    struct births *births;
};

struct fault_count {
    const struct instruction *users;
    enum ptx_outcome outcome;
    uint64_t threads;
};

struct checker {
    struct ptx_checks own; /* this machine's share */
    struct block_watch *spare_block;
    uint64_t blocks_ended;
    struct line_table *lines;
    struct page *recent_pages[1 << RECENT_PAGE_BITS];
    struct backlog *backlog; /* NULL until it is needed */
    struct span written;     /* holds all that the blocks which have ended wrote */

    ARRAY(struct fault_count) faults;
    uint64_t steps_at_first_fault;

    const struct instruction *surveyed; /* `behind` says which instructions it leads to */
    uint8_t *behind;
};

struct block_watch *checks_begin_block(struct machine *machine);

static inline struct block_watch *block_watch_of(struct machine *machine)
{
    return machine->block_watch ? machine->block_watch : checks_begin_block(machine);
}

static inline struct warp_watch *warp_watch_of(const struct warp *warp)
{
    return &block_watch_of(warp->machine)->warps[warp->first_thread / WARP_SIZE];
}

/* log.c */

void log_touch(struct warp *warp, const struct touch *touch);
void log_meeting(struct warp *warp, const struct instruction *in, uint32_t lanes);

static inline uint64_t entry_address(const struct log *log, const struct entry *entry,
                                     uint32_t lane)
{
    if (entry->offsets != NO_OFFSETS)
        return log->addresses.items[entry->offsets + lane];
    return entry->first +
           (uint64_t)((int64_t)entry->step * (lane & ((1U << entry->row_shift) - 1)) +
                      (int64_t)entry->row_step * (lane >> entry->row_shift));
}

/* Holds all that the entry touches. Most reads are far from any write, which this shows quickly. */
static inline struct span entry_span(const struct entry *entry)
{
    if (entry->offsets != NO_OFFSETS)
        return (struct span){entry->first, entry->last + entry->size};
    int64_t across = (int64_t)entry->step * ((1 << entry->row_shift) - 1);
    int64_t down = (int64_t)entry->row_step * ((WARP_SIZE - 1) >> entry->row_shift);
    uint64_t from = entry->first;
    if (RARELY((across | down) < 0))
        from += (uint64_t)((across < 0 ? across : 0) + (down < 0 ? down : 0));
    uint64_t to = 2 * entry->first + (uint64_t)(across + down) - from + entry->size;
    /* Lanes that take no part may lie anywhere. */
    return from < to ? (struct span){from, to} : (struct span){0, UINT64_MAX};
}

static inline void span_widen(struct span *whole, struct span part)
{
    whole->from = whole->to && whole->from < part.from ? whole->from : part.from;
    whole->to = whole->to > part.to ? whole->to : part.to;
}

static inline bool spans_meet(struct span a, struct span b)
{
    return a.from < b.to && b.from < a.to;
}

bool listed_lanes_miss(const struct log *log, const struct entry *entry, struct span span);

/* Whether the span surely lies apart from all that the entry touches. */
static inline bool entry_misses(const struct log *log, const struct entry *entry, struct span span)
{
    return !spans_meet(span, entry_span(entry)) ||
           (entry->offsets != NO_OFFSETS && listed_lanes_miss(log, entry, span));
}

/* Whether each row of lanes is one stretch, as it mostly is. */
static inline bool entry_is_solid(const struct entry *entry)
{
    return entry->lanes == ALL_LANES && entry->offsets == NO_OFFSETS && entry->step == entry->size;
}

/* The stretch of a solid entry that starts at that lane. */
static inline struct stretch row_stretch(const struct entry *entry, uint32_t lane)
{
    int64_t down = (int64_t)entry->row_step * (lane >> entry->row_shift);
    return (struct stretch){entry->first + (uint64_t)down,
                            (uint32_t)entry->size << entry->row_shift, (uint8_t)lane, false};
}

#define EACH_ROW(lane, entry)                                                                      \
    for (uint32_t lane = 0; lane < WARP_SIZE; lane += 1U << (entry)->row_shift)

/* Splits the given lanes of an entry. Returns how many stretches there are. */
unsigned entry_stretches(const struct log *log, const struct entry *entry, uint32_t lanes,
                         struct stretch stretches[WARP_SIZE]);

/* The bits for those bytes of [address, end) that lie in the address's line. */
static inline uint64_t line_mask(uint64_t address, uint64_t end)
{
    uint64_t bits = end - address >= LINE_BYTES ? UINT64_MAX : (UINT64_C(1) << (end - address)) - 1;
    return bits << address % LINE_BYTES;
}

#define EACH_LINE(at, address, end)                                                                \
    for (uint64_t at = (address); at < (end); at = (at | (LINE_BYTES - 1)) + 1)

/* concerns.c */

/* Without optimisation, toolkit functions are called rather than inlined. */
static inline const struct instruction *users_instruction(const struct frame *frame,
                                                          const struct instruction *in)
{
    const struct instruction *at = in;
    for (; frame->caller && (!at->place.file || at->place.file->is_toolkit); frame = frame->caller)
        at = frame->call;
    return at->place.file && !at->place.file->is_toolkit ? at : in;
}

struct ptx_site site_in_block(uint64_t block, const struct instruction *in,
                              const struct instruction *users, uint32_t thread);
struct ptx_site site_of(const struct machine *machine, const struct instruction *in,
                        const struct instruction *users, uint32_t thread);
struct ptx_site site_of_lane(const struct warp *warp, const struct frame *frame,
                             const struct instruction *in, uint32_t lane);
struct ptx_touch touch_of_entry(const struct machine *machine, const struct log *log,
                                const struct entry *entry, uint32_t lane);

/* Counts the lanes in. Gives the concern if it is new, for the caller to fill in. */
struct ptx_concern *raise_concern(struct machine *machine, enum ptx_concern_kind kind, uint64_t key,
                                  unsigned warp, uint32_t lanes);

/* The same for all races on the buffer or variable that holds the address. */
uint64_t race_key(const struct machine *machine, enum ptx_space space, uint64_t address);

enum {
    KEY_DIVERGENCE = 1,
    KEY_UNSET,
};

/* block_races.c */

void find_block_races(struct machine *machine, struct log *log);
void line_table_free(struct line_table *table);

/* grid_races.c */

void find_grid_races(struct machine *machine);

/* backlog.c */

/* Sets the bits that wait, if any of them may lie in the span. */
void backlog_catch_up(struct backlog *backlog, struct span span);

/* pages.c */

void pages_merge(struct map *into, struct map *from);
void pages_free(struct map *pages);

/* unset.c */

void unknown_stores_merge(struct ptx_checks *into, struct ptx_checks *from);

/* births.c */

void births_watch_store(struct warp *warp, const struct touch *touch);
