/* Races between blocks: holds an ending block to the pages, and then adds it to them. */
#include "replayer/cpu/ptx/checks/pages.h"

static inline unsigned way_of(const struct machine *machine, const struct entry *entry)
{
    const struct block_watch *block = machine->block_watch;
    unsigned order = entry->in->order;
    bool is_released = entry->time < block->fenced_before ||
                       entry->time < block->warps[entry->warp].fenced_at || machine->some_halted;
    /* A read leaves nothing to flush, and Thrust works in place with no fence after it. */
    is_released |=
        !(entry->flags & (ENTRY_WRITES | ENTRY_STRONG)) && entry->time < block->signalled_at;
    return (entry->flags & ENTRY_WRITES ? WAY_WRITES : 0) |
           (entry->flags & ENTRY_STRONG && !(order & ORDER_BLOCK_SCOPE) ? WAY_STRONG : 0) |
           (entry->flags & ENTRY_ACQUIRED ? WAY_ACQUIRED : 0) | (is_released ? WAY_RELEASED : 0);
}

static unsigned rivals_of(unsigned way)
{
    return (way & WAY_WRITES ? ALL_WAYS : WRITING_WAYS) & ~(way & WAY_STRONG ? STRONG_WAYS : 0) &
           ~(way & WAY_ACQUIRED ? RELEASED_WAYS : 0) & ~(way & WAY_RELEASED ? ACQUIRED_WAYS : 0);
}

static void report_race(struct machine *machine, const struct entry *entry, uint32_t lane,
                        unsigned rivals, uint64_t address)
{
    bool has_waited = entry->flags & ENTRY_ACQUIRED;
    struct ptx_concern *concern =
        raise_concern(machine, has_waited ? CONCERN_MISSING_FENCE : CONCERN_RACE_IN_GRID,
                      race_key(machine, PTX_GLOBAL, address), entry->warp, 1U << lane);
    if (!concern)
        return;
    concern->own = touch_of_entry(machine, &machine->block_watch->global, entry, lane);
    concern->other = find_witness(page_at(machine->checker, address), rivals, address);
    concern->is_certain = !has_waited;
}

/* Blocks that ran side by side may end in another order than they wrote in. */
static bool ran_alone(const struct machine *machine)
{
    return machine->block_watch->blocks_ended_before == machine->checker->blocks_ended;
}

/* Blocks may all write one value, and then read it, in any order. */
OUT_OF_LINE static void examine_lane(struct machine *machine, const struct entry *entry,
                                     uint32_t lane, unsigned rivals)
{
    uint64_t address = entry_address(&machine->block_watch->global, entry, lane);
    uint64_t end = address + entry->size;
    EACH_LINE(at, address, end) {
        struct page *page = page_at(machine->checker, at);
        size_t line = line_in_page(at);
        uint64_t clashing = touched(page, rivals, line) & line_mask(at, end);
        if (!page->own)
            page->own = must_alloc(PAGE_LINES, sizeof *page->own);
        if (!(entry->flags & ENTRY_WRITES)) {
            clashing &= ~page->own[line];
        } else if (entry->harmless >> lane & 1) {
            page->own[line] |= line_mask(at, end) & touched(page, WRITING_WAYS, line);
            clashing &= ~page->own[line];
        }
        if (clashing) {
            report_race(machine, entry, lane, rivals,
                        at - at % LINE_BYTES + (unsigned)__builtin_ctzll(clashing));
            return;
        }
    }
}

INLINED bool was_touched(struct checker *checker, struct stretch stretch, unsigned ways)
{
    uint64_t end = stretch.address + stretch.size;
    EACH_LINE(at, stretch.address, end) {
        if (touched(page_at(checker, at), ways, line_in_page(at)) & line_mask(at, end))
            return true;
    }
    return false;
}

static bool may_clash(struct machine *machine, const struct entry *entry)
{
    const unsigned rivals = rivals_of(way_of(machine, entry));
    bool found = false;
    if (entry_is_solid(entry)) {
        EACH_ROW(lane, entry)
            found |= was_touched(machine->checker, row_stretch(entry, lane), rivals);
        return found;
    }
    struct stretch stretches[WARP_SIZE];
    unsigned count = entry_stretches(&machine->block_watch->global, entry, entry->lanes, stretches);
    for (unsigned i = 0; i < count && !found; i++)
        found = was_touched(machine->checker, stretches[i], rivals);
    return found;
}

INLINED void mark_stretch(struct machine *machine, const struct entry *entry,
                          struct stretch stretch, unsigned way)
{
    struct page *page = page_at(machine->checker, stretch.address);
    uint64_t *bits = bits_for(page, way);
    uint64_t end = stretch.address + stretch.size;
    uint64_t fresh = 0;
    EACH_LINE(at, stretch.address, end) {
        if (RARELY(at % PAGE_BYTES == 0))
            bits = bits_for(page_at(machine->checker, at), way);
        fresh |= line_mask(at, end) & ~bits[line_in_page(at)];
        bits[line_in_page(at)] |= line_mask(at, end);
    }
    if (fresh && !(page->witnessed_ways >> way & 1))
        add_witness(machine, page, entry, stretch, way);
}

static void forget_own(struct checker *checker, struct stretch stretch)
{
    EACH_LINE(at, stretch.address, stretch.address + stretch.size) {
        struct page *page = page_at(checker, at);
        if (page->own)
            page->own[line_in_page(at)] = 0;
    }
}

OUT_OF_LINE static void mark_lanes(struct machine *machine, const struct entry *entry,
                                   uint32_t lanes, unsigned way, bool has_own)
{
    const struct log *log = &machine->block_watch->global;
    if (entry->offsets != NO_OFFSETS && !has_own)
        lanes = backlog_take(machine->checker, entry, log->addresses.items + entry->offsets, lanes,
                             way);
    struct stretch stretches[WARP_SIZE];
    unsigned count = entry_stretches(log, entry, lanes, stretches);
    for (unsigned i = 0; i < count; i++) {
        mark_stretch(machine, entry, stretches[i], way);
        if (has_own)
            forget_own(machine->checker, stretches[i]);
    }
}

static inline void mark_entry(struct machine *machine, const struct entry *entry, bool was_examined)
{
    bool writes = entry->flags & ENTRY_WRITES;
    uint32_t lanes = entry->lanes & ~(writes && !ran_alone(machine) ? entry->harmless : 0);
    unsigned way = way_of(machine, entry);
    if (writes)
        span_widen(&machine->checker->written, entry_span(entry));
    if (RARELY(!entry_is_solid(entry) || lanes != ALL_LANES || (was_examined && writes))) {
        mark_lanes(machine, entry, lanes, way, was_examined && writes);
        return;
    }
    EACH_ROW(lane, entry)
        mark_stretch(machine, entry, row_stretch(entry, lane), way);
}

void find_grid_races(struct machine *machine)
{
    const struct checker *checker = machine->checker;
    const struct log *log = &machine->block_watch->global;
    bool was_examined = false;
    ARRAY_EACH(entry, &log->entries) {
        if (!(entry->flags & ENTRY_WRITES) && entry_misses(log, entry, checker->written))
            continue;
        if (checker->backlog)
            backlog_catch_up(checker->backlog, entry_span(entry));
        if (!checker->blocks_ended || !may_clash(machine, entry))
            continue;
        was_examined = true;
        unsigned rivals = rivals_of(way_of(machine, entry));
        EACH_LANE(lane, entry->lanes)
            examine_lane(machine, entry, lane, rivals);
    }
    ARRAY_EACH(entry, &log->entries)
        mark_entry(machine, entry, was_examined);
}
