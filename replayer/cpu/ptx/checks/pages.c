#include "replayer/cpu/ptx/checks/pages.h"

struct page *page_numbered(struct checker *checker, uint64_t number)
{
    struct page *page = map_get(&checker->own.pages, number);
    if (!page) {
        page = must_alloc(1, sizeof *page);
        page->number = number;
        ptx_remember(&checker->own.pages, number, page);
    }
    return page;
}

void add_witness(const struct machine *machine, struct page *page, const struct entry *entry,
                 struct stretch stretch, unsigned way)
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

struct ptx_touch find_witness(const struct page *page, unsigned ways, uint64_t address)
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
