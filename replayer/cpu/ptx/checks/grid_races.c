/*
 * Races between blocks. Each page of global memory has a bit for each byte and each way in which
 * the blocks that have ended touched it. Those bits are the launch's footprint too.
 */
#include "replayer/cpu/ptx/checks/checker.h"

enum {
    PAGE_BYTES = 1 << 16,
    PAGE_LINES = PAGE_BYTES / LINE_BYTES,
    CACHED_PAGES = 8, /* a launch with no more does without a backlog */
    BACKLOG_CAPACITY = 1 << 15,
    BACKLOG_FETCHED_AHEAD = 32,
    MAX_WITNESSES = 256, /* for a page's reads, and for its writes */
};

/* A way of touching a byte is a set of these. */
enum {
    WAY_WRITES = 1 << 0,
    WAY_STRONG = 1 << 1,
    WAY_ACQUIRED = 1 << 2, /* after a wait for another block */
    WAY_RELEASED = 1 << 3, /* before a fence */
    WAY_COUNT = 1 << 4,
    WRITING_WAYS = 0xaaaa,
    STRONG_WAYS = 0xcccc,
    ACQUIRED_WAYS = 0xf0f0,
    RELEASED_WAYS = 0xff00,
    ALL_WAYS = 0xffff,
};

/* Who first touched some bytes. Thread follows thread in them. */
struct witness {
    const struct instruction *in, *users;
    uint32_t block;
    uint32_t size;
    uint16_t offset, thread;
    uint8_t thread_bytes, way;
};

struct page {
    uint64_t number;
    unsigned ways;           /* a bit for each that has a bitmap */
    unsigned witnessed_ways; /* those of them that were found to have no room for a witness */
    uint64_t *bits[WAY_COUNT];
    uint64_t *own; /* what the ending block has written, as far as its log has been read */
    ARRAY(struct witness) witnesses[2];
};

/*
 * Bits that are yet to be set, for scattered lanes. Each of those misses the cache, and many misses
 * in a row cost far less than the same spread among other work.
 */
struct backlog {
    /* Some of the bitmaps whose pages take no more witnesses, by bitmap_key(). */
    struct plain_bitmap {
        uint64_t key;
        uint64_t *bits;
    } bitmaps[1 << RECENT_PAGE_BITS];
    struct span span; /* holds all the addresses that wait */
    size_t count;
    struct {
        uint64_t *word;
        uint64_t mask;
    } items[BACKLOG_CAPACITY];
};

__attribute__((noinline)) static struct page *make_page(struct checker *checker, uint64_t number)
{
    struct page *page = map_get(&checker->own.pages, number);
    if (!page) {
        page = must_alloc(1, sizeof *page);
        page->number = number;
        ptx_remember(&checker->own.pages, number, page);
    }
    return page;
}

static inline struct page *page_at(struct checker *checker, uint64_t address)
{
    uint64_t number = address / PAGE_BYTES;
    struct page **recent = &checker->recent_pages[spread_key(number, RECENT_PAGE_BITS)];
    if (RARELY(!*recent || (*recent)->number != number))
        *recent = make_page(checker, number);
    return *recent;
}

static inline uint64_t *bits_for(struct page *page, unsigned way)
{
    if (RARELY(!page->bits[way])) {
        /* Fresh memory that is read before it is written would fault twice. */
        page->bits[way] = must_realloc(NULL, PAGE_LINES, sizeof(uint64_t));
        memset(page->bits[way], 0, PAGE_LINES * sizeof(uint64_t));
        page->ways |= 1U << way;
    }
    return page->bits[way];
}

static size_t line_in_page(uint64_t address)
{
    return address / LINE_BYTES % PAGE_LINES;
}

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

static uint64_t touched(const struct page *page, unsigned ways, size_t line)
{
    uint64_t bits = 0;
    EACH_LANE(way, ways & page->ways)
        bits |= page->bits[way][line];
    return bits;
}

static struct ptx_touch find_witness(const struct page *page, unsigned ways, uint64_t address)
{
    bool is_write = touched(page, ways & WRITING_WAYS, line_in_page(address)) >> address % 64 & 1;
    struct ptx_touch touch = {.address = address, .size = 1, .is_write = is_write};
    ARRAY_EACH(witness, &page->witnesses[is_write]) {
        uint64_t offset = address % PAGE_BYTES - witness->offset;
        if (offset >= witness->size || !(ways >> witness->way & 1) ||
            (touch.site.present && touch.site.block_number <= witness->block))
            continue;
        touch.site = site_in_block(witness->block, witness->in, witness->users,
                                   witness->thread + (uint32_t)offset / witness->thread_bytes);
        touch.is_atomic = witness->in->order & ORDER_ATOMIC;
    }
    return touch;
}

struct ptx_site ptx_checks_witness(const struct ptx_checks *checks, uint64_t address, bool is_write)
{
    const struct page *page = map_get(&checks->pages, address / PAGE_BYTES);
    return page ? find_witness(page, is_write ? WRITING_WAYS : ALL_WAYS & ~WRITING_WAYS, address)
                      .site
                : (struct ptx_site){0};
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
__attribute__((noinline)) static void
examine_lane(struct machine *machine, const struct entry *entry, uint32_t lane, unsigned rivals)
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

SPECIALISED bool was_touched(struct checker *checker, struct stretch stretch, unsigned ways)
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

__attribute__((noinline)) static void add_witness(const struct machine *machine, struct page *page,
                                                  const struct entry *entry, struct stretch stretch,
                                                  unsigned way)
{
    __typeof__(&page->witnesses[0]) list = &page->witnesses[way & WAY_WRITES];
    if (list->count == MAX_WITNESSES) {
        page->witnessed_ways |= 1U << way;
        return;
    }
    struct witness witness = {entry->in,
                              entry->users,
                              (uint32_t)machine->block_number,
                              stretch.size,
                              (uint16_t)stretch.address,
                              (uint16_t)(entry->warp * WARP_SIZE + stretch.lane),
                              entry->size,
                              (uint8_t)way};
    struct witness *last = list->count ? ARRAY_LAST(list) : NULL;
    if (last && last->in == witness.in && last->block == witness.block && last->way == way &&
        last->offset + last->size == witness.offset &&
        last->size == (uint32_t)(witness.thread - last->thread) * entry->size)
        last->size += witness.size;
    else
        ARRAY_PUSH(list, witness);
}

SPECIALISED void mark_stretch(struct machine *machine, const struct entry *entry,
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

static void widen(struct span *whole, struct span part)
{
    whole->from = whole->to && whole->from < part.from ? whole->from : part.from;
    whole->to = whole->to > part.to ? whole->to : part.to;
}

void backlog_work_off(struct backlog *backlog)
{
    const size_t count = backlog->count;
    for (size_t i = 0; i < count; i++) {
        if (i + BACKLOG_FETCHED_AHEAD < count)
            __builtin_prefetch(backlog->items[i + BACKLOG_FETCHED_AHEAD].word, true);
        *backlog->items[i].word |= backlog->items[i].mask;
    }
    backlog->count = 0;
    backlog->span = (struct span){0};
}

/* Never 0. */
static uint64_t bitmap_key(uint64_t address, unsigned way)
{
    return address / PAGE_BYTES + ((uint64_t)(way + 1) << 48);
}

/* False if the address's page needs more than its bits set. */
__attribute__((noinline)) static bool
learn_bitmap(struct checker *checker, struct plain_bitmap *bitmap, uint64_t address, unsigned way)
{
    const struct page *page = page_at(checker, address);
    if (!(page->witnessed_ways >> way & 1))
        return false;
    *bitmap = (struct plain_bitmap){bitmap_key(address, way), page->bits[way]};
    return true;
}

/* Returns the lanes that cannot wait. */
static uint32_t put_off(struct checker *checker, const struct entry *entry,
                        const uint64_t *addresses, uint32_t lanes, unsigned way)
{
    struct backlog *backlog = checker->backlog;
    if (backlog->count > BACKLOG_CAPACITY - WARP_SIZE)
        backlog_work_off(backlog);
    widen(&backlog->span, entry_span(entry));
    const unsigned size = entry->size;
    const uint64_t mask = line_mask(0, size);
    size_t count = backlog->count;
    uint32_t left = 0;
    EACH_LANE(lane, lanes) {
        const uint64_t address = addresses[lane];
        const uint64_t key = bitmap_key(address, way);
        struct plain_bitmap *bitmap = &backlog->bitmaps[spread_key(key, RECENT_PAGE_BITS)];
        if (RARELY(address % LINE_BYTES + size > LINE_BYTES ||
                   (bitmap->key != key && !learn_bitmap(checker, bitmap, address, way)))) {
            left |= 1U << lane;
            continue;
        }
        backlog->items[count].word = &bitmap->bits[line_in_page(address)];
        backlog->items[count++].mask = mask << address % LINE_BYTES;
    }
    backlog->count = count;
    return left;
}

static void forget_own(struct checker *checker, struct stretch stretch)
{
    EACH_LINE(at, stretch.address, stretch.address + stretch.size) {
        struct page *page = page_at(checker, at);
        if (page->own)
            page->own[line_in_page(at)] = 0;
    }
}

__attribute__((noinline)) static void mark_lanes(struct machine *machine, const struct entry *entry,
                                                 uint32_t lanes, unsigned way, bool has_own)
{
    const struct log *log = &machine->block_watch->global;
    struct checker *checker = machine->checker;
    if (entry->offsets != NO_OFFSETS && !has_own && checker->own.pages.count > CACHED_PAGES) {
        checker->backlog =
            checker->backlog ? checker->backlog : must_alloc(1, sizeof *checker->backlog);
        lanes = put_off(checker, entry, log->addresses.items + entry->offsets, lanes, way);
    }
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
        widen(&machine->checker->written, entry_span(entry));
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
        if (checker->backlog && spans_meet(checker->backlog->span, entry_span(entry)))
            backlog_work_off(checker->backlog);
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

static void free_page(void *value)
{
    struct page *page = value;
    for (unsigned way = 0; way < WAY_COUNT; way++)
        free(page->bits[way]);
    free(page->own);
    ARRAY_FREE(&page->witnesses[0]);
    ARRAY_FREE(&page->witnesses[1]);
    free(page);
}

void pages_free(struct map *pages)
{
    map_free(pages, free_page);
}

void pages_merge(struct map *into, struct map *from)
{
    MAP_EACH(item, from) {
        struct page *page = item->value;
        struct page *kept = map_get(into, item->key);
        if (!kept) {
            ptx_remember(into, item->key, page);
            continue;
        }
        EACH_LANE(way, page->ways) {
            uint64_t *bits = bits_for(kept, way);
            for (size_t line = 0; line < PAGE_LINES; line++)
                bits[line] |= page->bits[way][line];
        }
        for (size_t i = 0; i < COUNT_OF(page->witnesses); i++) {
            ARRAY_EACH(witness, &page->witnesses[i])
                ARRAY_PUSH(&kept->witnesses[i], *witness);
        }
        free_page(page);
    }
    map_free(from, NULL);
}

static int by_number(const void *left, const void *right)
{
    uint64_t a = (*(const struct page *const *)left)->number;
    uint64_t b = (*(const struct page *const *)right)->number;
    return (a > b) - (a < b);
}

static void add_page(struct footprint *footprint, const struct page *page, unsigned use,
                     unsigned ways)
{
    for (size_t line = 0; page->ways & ways && line < PAGE_LINES; line++) {
        uint64_t address = page->number * PAGE_BYTES + line * LINE_BYTES;
        for (uint64_t bits = touched(page, ways, line); bits;) {
            unsigned from = (unsigned)__builtin_ctzll(bits);
            uint64_t gaps = footprint_is_full(footprint, use)
                                ? ~low_bits(64 - __builtin_clzll(bits))
                                : ~bits & ~low_bits(from);
            unsigned to = gaps ? (unsigned)__builtin_ctzll(gaps) : LINE_BYTES;
            footprint_add(footprint, use, address + from, to - from);
            bits &= ~low_bits(to);
        }
    }
}

void ptx_checks_footprint(const struct ptx_checks *checks, struct footprint *footprint)
{
    const struct page **pages = must_alloc(checks->pages.count, sizeof(void *));
    size_t count = 0;
    MAP_EACH(item, &checks->pages)
        pages[count++] = item->value;
    qsort(pages, count, sizeof(void *), by_number);
    const unsigned careful = STRONG_WAYS | ACQUIRED_WAYS | RELEASED_WAYS;
    for (unsigned use = 0; use < FOOTPRINT_USES; use++) {
        unsigned ways = (use & FOOTPRINT_WRITE ? WRITING_WAYS : ~(unsigned)WRITING_WAYS) &
                        (use & FOOTPRINT_CAREFUL ? careful : ~careful);
        for (size_t i = 0; i < count; i++)
            add_page(footprint, pages[i], use, ways);
    }
    free(pages);
}
