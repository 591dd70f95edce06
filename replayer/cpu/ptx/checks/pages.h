/*
 * Each page of global memory has a bit for each byte and each way in which the blocks that have
 * ended touched it. Those bits are the launch's footprint too.
 */
#pragma once

#include "replayer/cpu/ptx/checks/checker.h"

enum {
    PAGE_BYTES = 1 << 16,
    PAGE_LINES = PAGE_BYTES / LINE_BYTES,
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

/* Makes it if need be. */
struct page *page_numbered(struct checker *checker, uint64_t number);

static inline struct page *page_at(struct checker *checker, uint64_t address)
{
    uint64_t number = address / PAGE_BYTES;
    struct page **recent = &checker->recent_pages[spread_key(number, RECENT_PAGE_BITS)];
    if (RARELY(!*recent || (*recent)->number != number))
        *recent = page_numbered(checker, number);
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

static inline size_t line_in_page(uint64_t address)
{
    return address / LINE_BYTES % PAGE_LINES;
}

static inline uint64_t touched(const struct page *page, unsigned ways, size_t line)
{
    uint64_t bits = 0;
    EACH_LANE(way, ways & page->ways)
        bits |= page->bits[way][line];
    return bits;
}

void add_witness(const struct machine *machine, struct page *page, const struct entry *entry,
                 struct stretch stretch, unsigned way);
struct ptx_touch find_witness(const struct page *page, unsigned ways, uint64_t address);

/* backlog.c */

/* Takes on the marking of those of an entry's listed lanes that can wait. Returns the others. */
uint32_t backlog_take(struct checker *checker, const struct entry *entry, const uint64_t *addresses,
                      uint32_t lanes, unsigned way);
