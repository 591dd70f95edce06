/*
 * Bits that are yet to be set, for scattered lanes. Each of those misses the cache, and many misses
 * in a row cost far less than the same spread among other work.
 */
#include "replayer/cpu/ptx/checks/pages.h"

enum {
    CACHED_PAGES = 8, /* a launch with no more does without a backlog */
    CAPACITY = 1 << 15,
    FETCHED_AHEAD = 32,
};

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
    } items[CAPACITY];
};

static void work_off(struct backlog *backlog)
{
    const size_t count = backlog->count;
    for (size_t i = 0; i < count; i++) {
        if (i + FETCHED_AHEAD < count)
            __builtin_prefetch(backlog->items[i + FETCHED_AHEAD].word, true);
        *backlog->items[i].word |= backlog->items[i].mask;
    }
    backlog->count = 0;
    backlog->span = (struct span){0};
}

void backlog_catch_up(struct backlog *backlog, struct span span)
{
    if (spans_meet(backlog->span, span))
        work_off(backlog);
}

/* Never 0. */
static uint64_t bitmap_key(uint64_t address, unsigned way)
{
    return address / PAGE_BYTES + ((uint64_t)(way + 1) << 48);
}

/* False if the address's page needs more than its bits set. */
OUT_OF_LINE static bool learn_bitmap(struct checker *checker, struct plain_bitmap *bitmap,
                                     uint64_t address, unsigned way)
{
    const struct page *page = page_at(checker, address);
    if (!(page->witnessed_ways >> way & 1))
        return false;
    *bitmap = (struct plain_bitmap){bitmap_key(address, way), page->bits[way]};
    return true;
}

uint32_t backlog_take(struct checker *checker, const struct entry *entry, const uint64_t *addresses,
                      uint32_t lanes, unsigned way)
{
    if (checker->own.pages.count <= CACHED_PAGES)
        return lanes;
    if (!checker->backlog)
        checker->backlog = must_alloc(1, sizeof *checker->backlog);
    struct backlog *backlog = checker->backlog;
    if (backlog->count > CAPACITY - WARP_SIZE)
        work_off(backlog);
    span_widen(&backlog->span, entry_span(entry));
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
