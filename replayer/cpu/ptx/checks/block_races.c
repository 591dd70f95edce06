/*
 * Races among a block's threads between two barriers. A first pass works on lines of memory, and
 * nearly always shows that each written byte has one thread. Only the other lines are then
 * followed lane by lane: each access is held to the write before it, and each read to the one
 * after.
 */
#include "replayer/cpu/ptx/checks/checker.h"

enum {
    FIRST_CAPACITY = 256,
    LANE_BITS = 5,
    CELL_AGREED = 1 << 30, /* unordered threads have written the same value */
};

#define NO_OWNER UINT64_MAX

struct line {
    uint64_t number, written;
    uint64_t owner; /* equal where the same bytes mean the same thread */
    uint32_t pass;  /* in which it was filled in */
    uint32_t cells; /* where they start, plus one; 0 unless the line is in doubt */
};

struct line_table {
    struct line *lines;
    size_t capacity, count;
    uint32_t pass;
    uint32_t doubted;
    uint64_t lowest, highest; /* of the written lines */
};

/* One look at the entries since the last barrier. */
struct search {
    struct machine *machine;
    struct log *log;
    struct line_table *table;
    struct entry *entries;
    size_t count;
    unsigned grain; /* the bytes of a cell */
    /* The nearest write: its entry's index plus one, above its lane. */
    uint32_t *cells;
    uint32_t *repeating; /* for each entry, the lanes that wrote again what an earlier one had */
};

static struct line *slot_of(const struct line_table *table, uint64_t number)
{
    size_t at = spread_key(number, 32);
    for (;; at++) {
        struct line *line = &table->lines[at & (table->capacity - 1)];
        if (line->pass != table->pass || line->number == number)
            return line;
    }
}

static struct line *find_line(const struct line_table *table, uint64_t number)
{
    if (number < table->lowest || number > table->highest)
        return NULL;
    struct line *line = slot_of(table, number);
    return line->pass == table->pass ? line : NULL;
}

OUT_OF_LINE static void grow(struct line_table *table)
{
    struct line_table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    table->lines = must_alloc(table->capacity, sizeof *table->lines);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.lines[i].pass == old.pass)
            *slot_of(table, old.lines[i].number) = old.lines[i];
    }
    free(old.lines);
}

static inline struct line *add_line(struct line_table *table, uint64_t number, uint64_t owner)
{
    if (table->count >= table->capacity / 2)
        grow(table);
    struct line *line = slot_of(table, number);
    if (line->pass != table->pass) {
        *line = (struct line){.number = number, .owner = owner, .pass = table->pass};
        table->count++;
        table->lowest = number < table->lowest ? number : table->lowest;
        table->highest = number > table->highest ? number : table->highest;
    }
    return line;
}

INLINED void sift_stretch(struct line_table *table, const struct entry *entry,
                          struct stretch stretch, bool writes)
{
    uint64_t thread = (uint64_t)entry->warp * WARP_SIZE + stretch.lane;
    uint64_t owner = stretch.is_shared_by_lanes
                         ? NO_OWNER
                         : (stretch.address - thread * entry->size) << 8 | entry->size;
    uint64_t end = stretch.address + stretch.size;
    EACH_LINE(at, stretch.address, end) {
        struct line *line =
            writes ? add_line(table, at / LINE_BYTES, owner) : find_line(table, at / LINE_BYTES);
        if (!line)
            continue;
        uint64_t mask = line_mask(at, end);
        bool is_own = line->owner == owner && owner != NO_OWNER;
        if (!is_own && !line->cells && (line->written & mask || (writes && owner == NO_OWNER)))
            line->cells = ++table->doubted;
        if (writes) {
            line->written |= mask;
            line->owner = is_own ? owner : NO_OWNER;
        }
    }
}

INLINED void sift(const struct search *search, unsigned kind)
{
    const struct span written = {search->table->lowest * LINE_BYTES,
                                 (search->table->highest + 1) * LINE_BYTES};
    struct stretch stretches[WARP_SIZE];
    for (const struct entry *entry = search->entries; entry < search->entries + search->count;
         entry++) {
        if ((entry->flags & ENTRY_WRITES) != kind ||
            (!kind && entry_misses(search->log, entry, written)))
            continue;
        if (entry_is_solid(entry)) {
            EACH_ROW(lane, entry)
                sift_stretch(search->table, entry, row_stretch(entry, lane), kind);
            continue;
        }
        unsigned count = entry_stretches(search->log, entry, entry->lanes, stretches);
        for (unsigned i = 0; i < count; i++)
            sift_stretch(search->table, entry, stretches[i], kind);
    }
}

struct party_to_race {
    struct entry *entry;
    uint32_t lane;
};

static bool lanes_met(const struct search *search, struct party_to_race earlier,
                      struct party_to_race later)
{
    const struct warp_watch *warp = &search->machine->block_watch->warps[later.entry->warp];
    /* The whole warp takes part in a matrix access, and before sm_70 it runs in step. */
    if (!(earlier.entry->in->order & later.entry->in->order & ORDER_PLAIN) ||
        (search->machine->kernel->module->runs_in_step && earlier.entry != later.entry))
        return true;
    uint32_t reached = 1U << earlier.lane;
    for (uint32_t i = earlier.entry->meetings;
         i < later.entry->meetings && !(reached >> later.lane & 1); i++)
        reached |= warp->meetings.items[i] & reached ? warp->meetings.items[i] : 0;
    return reached >> later.lane & 1;
}

static bool are_ordered(const struct search *search, struct party_to_race earlier,
                        struct party_to_race later)
{
    const struct machine *machine = search->machine;
    if (earlier.entry->flags & later.entry->flags & ENTRY_STRONG)
        return true;
    if (earlier.entry->warp == later.entry->warp &&
        (earlier.lane == later.lane || lanes_met(search, earlier, later)))
        return true;
    uint32_t signalled_at = machine->block_watch->warps[earlier.entry->warp].signalled_at;
    return later.entry->flags & ENTRY_ACQUIRED_LATELY && earlier.entry != later.entry &&
           (signalled_at > earlier.entry->time || machine->some_halted);
}

static void report_race(const struct search *search, struct party_to_race own,
                        struct party_to_race other)
{
    struct machine *machine = search->machine;
    enum ptx_space space = search->log == &machine->block_watch->shared ? PTX_SHARED : PTX_GLOBAL;
    uint64_t key = race_key(machine, space, entry_address(search->log, own.entry, own.lane));
    bool in_warp = own.entry->warp == other.entry->warp;
    struct ptx_concern *concern =
        raise_concern(machine, in_warp ? CONCERN_RACE_IN_WARP : CONCERN_RACE_IN_BLOCK, key,
                      own.entry->warp, 1U << own.lane);
    if (concern) {
        concern->own = touch_of_entry(machine, search->log, own.entry, own.lane);
        concern->other = touch_of_entry(machine, search->log, other.entry, other.lane);
    }
    raise_concern(machine, CONCERN_RACE_IN_BLOCK, key, other.entry->warp, 1U << other.lane);
}

static struct party_to_race writer_in(const struct search *search, uint32_t cell)
{
    return (struct party_to_race){&search->entries[((cell & ~CELL_AGREED) >> LANE_BITS) - 1],
                                  cell % WARP_SIZE};
}

static uint32_t cell_for(const struct search *search, struct party_to_race writer)
{
    return (uint32_t)(writer.entry - search->entries + 1) << LANE_BITS | writer.lane;
}

/* Threads may all write one value, and then read it, in any order. */
static void look_back(const struct search *search, struct party_to_race own, uint32_t *cell)
{
    uint32_t bit = 1U << own.lane;
    bool writes = own.entry->flags & ENTRY_WRITES;
    uint32_t agreed = 0;
    if (*cell) {
        struct party_to_race other = writer_in(search, *cell);
        bool is_ordered = are_ordered(search, other, own);
        if (writes && own.entry->harmless & bit) {
            agreed = is_ordered ? *cell & CELL_AGREED : CELL_AGREED;
            search->repeating[own.entry - search->entries] |= bit;
        } else if (!writes && (is_ordered || *cell & CELL_AGREED)) {
            own.entry->harmless |= bit;
        } else if (!is_ordered || (writes && *cell & CELL_AGREED && other.entry == own.entry)) {
            report_race(search, own, other);
        }
    }
    if (writes)
        *cell = cell_for(search, own) | agreed;
}

/*
 * Lanes read in one instruction, and one of them then writes. Nothing promises that they stay in
 * step, but PyTorch's attention relies on it. Several writers lose an update.
 */
static bool read_in_step(const struct search *search, struct party_to_race reader,
                         struct party_to_race writer)
{
    if (reader.entry->warp != writer.entry->warp || !(reader.entry->lanes >> writer.lane & 1))
        return false;
    uint64_t address = entry_address(search->log, writer.entry, writer.lane);
    EACH_LANE(lane, writer.entry->lanes & ~(1U << writer.lane)) {
        if (entry_address(search->log, writer.entry, lane) == address)
            return false;
    }
    return true;
}

static void look_ahead(const struct search *search, struct party_to_race own, uint32_t *cell)
{
    if (own.entry->flags & ENTRY_WRITES) {
        *cell = cell_for(search, own);
        return;
    }
    if (!*cell)
        return;
    struct party_to_race other = writer_in(search, *cell);
    bool changes_nothing = own.entry->harmless >> own.lane & 1 &&
                           search->repeating[other.entry - search->entries] >> other.lane & 1;
    if (!changes_nothing && !are_ordered(search, own, other) && !read_in_step(search, own, other))
        report_race(search, own, other);
}

static inline void visit_cells(const struct search *search, struct entry *entry, bool backwards)
{
    for (uint32_t left = entry->lanes; left;) {
        uint32_t lane = (uint32_t)(backwards ? 31 - __builtin_clz(left) : __builtin_ctz(left));
        left &= ~(1U << lane);
        uint64_t address = entry_address(search->log, entry, lane);
        for (uint64_t at = address; at < address + entry->size; at += search->grain) {
            const struct line *line = find_line(search->table, at / LINE_BYTES);
            if (!line || !line->cells)
                continue;
            size_t cell = ((size_t)(line->cells - 1) * LINE_BYTES + at % LINE_BYTES) >>
                          __builtin_ctz(search->grain);
            (backwards ? look_ahead : look_back)(search, (struct party_to_race){entry, lane},
                                                 &search->cells[cell]);
        }
    }
}

/* Only what the compiler widened is not aligned to its size. */
static unsigned find_grain(const struct search *search)
{
    uint64_t sizes = 16;
    for (size_t i = 0; i < search->count; i++) {
        const struct entry *entry = &search->entries[i];
        sizes |=
            entry->size | entry_address(search->log, entry, (uint32_t)__builtin_ctz(entry->lanes));
    }
    return 1U << __builtin_ctzll(sizes);
}

OUT_OF_LINE static void follow_lanes(struct search *search)
{
    search->grain = find_grain(search);
    size_t cell_count = (size_t)search->table->doubted * LINE_BYTES / search->grain;
    search->cells = must_alloc(cell_count, sizeof *search->cells);
    search->repeating = must_alloc(search->count, sizeof *search->repeating);
    for (size_t i = 0; i < search->count; i++)
        visit_cells(search, &search->entries[i], false);
    memset(search->cells, 0, cell_count * sizeof *search->cells);
    for (size_t i = search->count; i--;)
        visit_cells(search, &search->entries[i], true);
    free(search->repeating);
    free(search->cells);
}

void find_block_races(struct machine *machine, struct log *log)
{
    struct checker *checker = machine->checker;
    if (!checker->lines || checker->lines->pass == UINT32_MAX) {
        line_table_free(checker->lines);
        checker->lines = must_alloc(1, sizeof *checker->lines);
    }
    struct line_table *table = checker->lines;
    table->pass++;
    table->count = table->doubted = 0;
    table->lowest = UINT64_MAX;
    table->highest = 0;
    struct search search = {.machine = machine,
                            .log = log,
                            .table = table,
                            .entries = log->entries.items + log->phase_start,
                            .count = log->entries.count - log->phase_start};
    sift(&search, ENTRY_WRITES);
    sift(&search, 0);
    if (table->doubted)
        follow_lanes(&search);
}

void line_table_free(struct line_table *table)
{
    if (table)
        free(table->lines);
    free(table);
}
