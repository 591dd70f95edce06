#include "replayer/cpu/ptx/share.h"

#include "replayer/cpu/ptx/access.h"

enum {
    PAGE_BYTES = 4096,
    PAGE_WORDS = PAGE_BYTES / WORD_BYTES,
    SLAB_BYTES = 64 << 10,
    SHELVED_TOGETHER_BYTES = 64 << 10,
    MAX_LISTED_OBJECTS = 16,
};

struct page {
    struct allocation *allocation;
    uint64_t offset;
};

struct page_marks {
    struct page page;
    uint64_t key;
    uint64_t stored_from, stored_to;
    uint64_t bits[2][PAGE_WORDS / 64]; /* read, and written */
};

struct saved_page {
    uint8_t bytes[PAGE_BYTES], known[PAGE_BYTES / 8];
};

static size_t page_size(struct page page)
{
    uint64_t left = page.allocation->size - page.offset;
    return left < PAGE_BYTES ? left : PAGE_BYTES;
}

/* Stays the same until `used_bytes` is moved past it. */
static void *free_room(struct share *share, size_t size)
{
    size_t left = SLAB_BYTES - share->used_bytes % SLAB_BYTES;
    share->used_bytes += left < size ? left : 0;
    if (share->used_bytes / SLAB_BYTES == share->slabs.count)
        ARRAY_PUSH(&share->slabs, must_realloc(NULL, SLAB_BYTES, 1));
    return share->slabs.items[share->used_bytes / SLAB_BYTES] + share->used_bytes % SLAB_BYTES;
}

static struct shelf *shelf_of(struct ledger *ledger, uint64_t key)
{
    return &ledger->shelves[key / SHELVED_TOGETHER_BYTES % SHELF_COUNT];
}

/* No thread stores to a page before it has offered a copy, so the first one offered is true. */
OUT_OF_LINE static void save(struct share *share, const struct page_marks *marks)
{
    struct page page = marks->page;
    struct saved_page *saved = free_room(share, sizeof *saved);
    memcpy(saved->bytes, page.allocation->bytes + page.offset, page_size(page));
    if (page.allocation->known)
        memcpy(saved->known, page.allocation->known + page.offset / 8, (page_size(page) + 7) / 8);
    struct shelf *shelf = shelf_of(share->ledger, marks->key);
    pthread_mutex_lock(&shelf->lock);
    if (!map_get(&shelf->saved, marks->key)) {
        ptx_remember(&shelf->saved, marks->key, saved);
        share->used_bytes += sizeof *saved;
    }
    pthread_mutex_unlock(&shelf->lock);
}

static void restore(struct ledger *ledger, const struct page_marks *marks)
{
    const struct saved_page *saved = map_get(&shelf_of(ledger, marks->key)->saved, marks->key);
    struct page page = marks->page;
    uint8_t *bytes = page.allocation->bytes + page.offset;
    /* In the emulator, the job's own threads may be changing the rest of the page. */
    for (size_t at = 0, size = page_size(page); at < size; at++) {
        if (marks->bits[1][at / WORD_BYTES / 64] >> at / WORD_BYTES % 64 & 1)
            bytes[at] = saved->bytes[at];
    }
    if (page.allocation->known)
        memcpy(page.allocation->known + page.offset / 8, saved->known, (page_size(page) + 7) / 8);
}

OUT_OF_LINE static struct page_marks *find_marks(struct share *share, struct page page,
                                                 uint64_t key)
{
    struct page_marks *marks = map_get(&share->pages, key);
    if (!marks) {
        marks = free_room(share, sizeof *marks);
        share->used_bytes += sizeof *marks;
        *marks = (struct page_marks){page, .key = key};
        ptx_remember(&share->pages, key, marks);
    }
    return marks;
}

static inline void mark_span(struct share *share, const struct touch *touch, uint64_t from,
                             uint64_t to)
{
    while (from < to) {
        struct page page = {touch->allocation, from - from % PAGE_BYTES};
        uint64_t key = (uintptr_t)page.allocation->bytes + page.offset;
        struct page_marks **recent = &share->recent[spread_key(key / PAGE_BYTES, RECENT_MARK_BITS)];
        if (!*recent || (*recent)->key != key)
            *recent = find_marks(share, page, key);
        struct page_marks *marks = *recent;
        uint64_t end = (from | (64 * WORD_BYTES - 1)) + 1;
        end = to < end ? to : end;
        if (touch->is_write) {
            if (!marks->stored_to) {
                save(share, marks);
                marks->stored_from = from;
            }
            marks->stored_from = from < marks->stored_from ? from : marks->stored_from;
            marks->stored_to = end > marks->stored_to ? end : marks->stored_to;
        }
        marks->bits[touch->is_write][from % PAGE_BYTES / WORD_BYTES / 64] |=
            UINT64_MAX << from / WORD_BYTES % 64 & UINT64_MAX >> (63 - (end - 1) / WORD_BYTES % 64);
        from = end;
    }
}

/* Earlier reads of it went unnoted, so this attempt only serves to learn of it. */
static void learn_written(struct ledger *ledger, uint64_t base, uint64_t size)
{
    ARRAY_EACH(range, &ledger->written) {
        if (range->base <= base && base + size <= range->base + range->size)
            return;
    }
    pthread_mutex_lock(&ledger->lock);
    bool is_new = ledger->newly_written.count <= MAX_LISTED_OBJECTS;
    ARRAY_EACH(range, &ledger->newly_written)
        is_new &= range->base != base || range->size != size;
    if (is_new)
        ARRAY_PUSH(&ledger->newly_written, (struct range){base, size, 0});
    ledger->must_retry = true;
    pthread_mutex_unlock(&ledger->lock);
}

void share_note(struct machine *machine, const struct touch *touch, uint64_t base, uint64_t size)
{
    struct share *share = machine->share;
    if (touch->in && touch->in->access.polls)
        machine_needs_order(machine);
    if (touch->is_write && !share->ledger->all_are_written)
        learn_written(share->ledger, base, size);
    if (touch->offsets || touch->lanes != ALL_LANES || touch->step != touch->size) {
        EACH_LANE(lane, touch->lanes) {
            uint64_t offset = touch_offset(touch, lane);
            mark_span(share, touch, offset, offset + touch->size);
        }
        return;
    }
    for (uint64_t row = 0; row < (uint64_t)WARP_SIZE >> touch->row_shift; row++) {
        uint64_t offset = touch->first + row * touch->row_step;
        mark_span(share, touch, offset, offset + (touch->size << touch->row_shift));
    }
}

/* Adds `marks` to `all`, and tells whether they clash. */
static bool combine(struct page_marks *all, const struct page_marks *marks)
{
    uint64_t clashes = 0;
    for (size_t i = 0; i < COUNT_OF(all->bits[0]); i++) {
        clashes |= (marks->bits[1][i] & (all->bits[0][i] | all->bits[1][i])) |
                   (marks->bits[0][i] & all->bits[1][i]);
        all->bits[0][i] |= marks->bits[0][i];
        all->bits[1][i] |= marks->bits[1][i];
    }
    return clashes;
}

static bool any_clash(struct share *const *shares, size_t count)
{
    struct map all = {0};
    bool clash = false;
    for (size_t i = 0; i < count && !clash; i++) {
        MAP_EACH(entry, &shares[i]->pages) {
            struct page_marks *earlier = map_get(&all, entry->key);
            if (earlier)
                clash |= combine(earlier, entry->value);
            else if (i + 1 < count)
                ptx_remember(&all, entry->key, entry->value);
        }
    }
    map_free(&all, NULL);
    return clash;
}

bool ledger_settle(struct ledger *ledger, struct share *const *shares, size_t count)
{
    if (!ledger->is_void && !ledger->must_retry && any_clash(shares, count))
        ledger->is_void = true;
    bool keeps = !ledger->is_void && !ledger->must_retry;
    for (size_t i = 0; i < count; i++) {
        MAP_EACH(entry, &shares[i]->pages) {
            const struct page_marks *marks = entry->value;
            if (keeps && marks->stored_to)
                allocation_note_stored(marks->page.allocation, marks->stored_from,
                                       marks->stored_to);
            else if (marks->stored_to)
                restore(ledger, marks);
        }
        map_free(&shares[i]->pages, NULL);
        shares[i]->used_bytes = 0;
        memset(shares[i]->recent, 0, sizeof shares[i]->recent);
    }
    for (size_t i = 0; i < SHELF_COUNT; i++)
        map_free(&ledger->shelves[i].saved, NULL);
    ARRAY_EACH(range, &ledger->newly_written)
        ARRAY_PUSH(&ledger->written, *range);
    ledger->all_are_written |= ledger->written.count > MAX_LISTED_OBJECTS;
    ledger->newly_written.count = 0;
    ledger->must_retry = false;
    return keeps;
}

void ledger_start(struct ledger *ledger)
{
    *ledger = (struct ledger){.lock = BRIEF_LOCK};
    for (size_t i = 0; i < SHELF_COUNT; i++)
        ledger->shelves[i] = (struct shelf){.lock = BRIEF_LOCK};
}

void ledger_free(struct ledger *ledger)
{
    ARRAY_FREE(&ledger->written);
    ARRAY_FREE(&ledger->newly_written);
    pthread_mutex_destroy(&ledger->lock);
    for (size_t i = 0; i < SHELF_COUNT; i++)
        pthread_mutex_destroy(&ledger->shelves[i].lock);
}

void share_free(struct share *share)
{
    ARRAY_EACH(slab, &share->slabs)
        free(*slab);
    ARRAY_FREE(&share->slabs);
}
