#include "replayer/cpu/memory.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/array.h"

enum {
    SMALLEST_MAPPING = 1 << 16,
    MAX_UNSET_RANGES = 1 << 14, /* beyond this, uninitialised bytes count as unknown */
};

struct owned_allocation {
    struct allocation allocation;
    bool owns_bytes;
};

/* In address order, without overlaps. */
typedef ARRAY(struct allocation *) allocation_list;

struct memory {
    bool checked;
    allocation_list visible;
    /* What unchecked memory freed. Callers may hold these until the address is used again. */
    allocation_list forgotten;
    struct tensor_blocks tensors;
    struct kernel_heap heap;
};

/* Zeroed. Large blocks are mapped without reserve, so that only the touched pages cost. */
static uint8_t *take_pages(uint64_t size)
{
    if (size < SMALLEST_MAPPING)
        return calloc(size, 1);
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static void give_pages(uint8_t *pages, uint64_t size)
{
    if (size < SMALLEST_MAPPING)
        free(pages);
    else if (pages)
        munmap(pages, size);
}

/* With room to spare, so that any offset's bits can be read as a 64-bit word. */
static uint64_t bitmap_size(uint64_t size)
{
    return size / 8 + 8;
}

static void release_contents(struct allocation *allocation)
{
    if (((struct owned_allocation *)allocation)->owns_bytes)
        give_pages(allocation->bytes, allocation->size);
    give_pages(allocation->known, bitmap_size(allocation->size));
    allocation->bytes = allocation->known = NULL;
    ARRAY_FREE(&allocation->unset);
}

static void destroy_allocation(struct allocation *allocation)
{
    release_contents(allocation);
    ARRAY_FREE(&allocation->mapped);
    free(allocation->name);
    free(allocation);
}

static size_t list_seek(const allocation_list *list, uint64_t address)
{
    size_t low = 0;
    size_t high = list->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (list->items[middle]->base + list->items[middle]->size > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void list_remove(allocation_list *list, size_t from, size_t to)
{
    if (from == to)
        return;
    memmove(list->items + from, list->items + to, (list->count - to) * sizeof(void *));
    list->count -= to - from;
}

static void list_insert(allocation_list *list, struct allocation *allocation)
{
    size_t at = list_seek(list, allocation->base);
    ARRAY_PUSH(list, NULL);
    memmove(list->items + at + 1, list->items + at, (list->count - 1 - at) * sizeof(void *));
    list->items[at] = allocation;
}

static void list_destroy_range(allocation_list *list, uint64_t base, uint64_t end)
{
    size_t from = list_seek(list, base);
    size_t to = from;
    while (to < list->count && list->items[to]->base < end)
        destroy_allocation(list->items[to++]);
    list_remove(list, from, to);
}

struct memory *memory_create(bool checked)
{
    struct memory *memory = must_alloc(1, sizeof *memory);
    memory->checked = checked;
    return memory;
}

void memory_destroy(struct memory *memory)
{
    if (!memory)
        return;
    list_destroy_range(&memory->visible, 0, UINT64_MAX);
    list_destroy_range(&memory->forgotten, 0, UINT64_MAX);
    ARRAY_FREE(&memory->visible);
    ARRAY_FREE(&memory->forgotten);
    tensor_blocks_free(&memory->tensors);
    free(memory);
}

bool memory_is_checked(const struct memory *memory)
{
    return memory->checked;
}

static bool overlaps_live(const allocation_list *list, uint64_t base, uint64_t end)
{
    for (size_t i = list_seek(list, base); i < list->count && list->items[i]->base < end; i++) {
        if (!list->items[i]->freed)
            return true;
    }
    return false;
}

struct allocation *memory_add(struct memory *memory, uint64_t base, uint64_t size,
                              enum allocation_kind kind, void *backing)
{
    if (size == 0 || size > UINT64_MAX - base || overlaps_live(&memory->visible, base, base + size))
        return NULL;
    struct owned_allocation *owned = must_alloc(1, sizeof *owned);
    struct allocation *allocation = &owned->allocation;
    *allocation = (struct allocation){.base = base, .size = size, .kind = kind};
    owned->owns_bytes = !backing;
    allocation->bytes = backing ? backing : take_pages(size);
    if (memory->checked)
        allocation->known = take_pages(bitmap_size(size));
    if (!allocation->bytes || (memory->checked && !allocation->known)) {
        destroy_allocation(allocation);
        return NULL;
    }
    list_destroy_range(&memory->visible, base, base + size);
    list_destroy_range(&memory->forgotten, base, base + size);
    list_insert(&memory->visible, allocation);
    return allocation;
}

void memory_free(struct memory *memory, struct allocation *allocation)
{
    if (allocation->freed)
        return;
    release_contents(allocation);
    allocation->freed = true;
    tensor_blocks_drop(&memory->tensors, allocation->base, allocation->size);
    if (!memory->checked) {
        size_t at = list_seek(&memory->visible, allocation->base);
        list_remove(&memory->visible, at, at + 1);
        list_insert(&memory->forgotten, allocation);
    }
}

struct allocation *memory_at(const struct memory *memory, uint64_t address)
{
    size_t at = list_seek(&memory->visible, address);
    if (at == memory->visible.count || memory->visible.items[at]->base > address)
        return NULL;
    struct allocation *allocation = memory->visible.items[at];
    return !allocation->is_arena || ranges_at(&allocation->mapped, address) ? allocation : NULL;
}

struct buffer memory_buffer_at(const struct memory *memory, uint64_t address)
{
    struct allocation *allocation = memory_at(memory, address);
    if (!allocation)
        return (struct buffer){0};
    struct buffer whole = buffer_of(allocation);
    const struct range *run = allocation->is_arena ? ranges_at(&allocation->mapped, address) : NULL;
    whole.base = run ? run->base : whole.base;
    whole.size = run ? run->size : whole.size;
    const struct tensor_block *tensor = tensor_blocks_at(&memory->tensors, address);
    if (!tensor || whole.freed || !buffer_holds(whole, tensor->base, tensor->block_size))
        return whole;
    return (struct buffer){tensor->base, tensor->size, tensor->state == BLOCK_FREED, allocation,
                           tensor};
}

struct tensor_blocks *memory_tensors(struct memory *memory)
{
    return &memory->tensors;
}

struct kernel_heap *memory_kernel_heap(struct memory *memory)
{
    return &memory->heap;
}

size_t memory_count(const struct memory *memory)
{
    return memory->visible.count;
}

struct allocation *memory_item(const struct memory *memory, size_t index)
{
    return memory->visible.items[index];
}

size_t memory_seek(const struct memory *memory, uint64_t address)
{
    return list_seek(&memory->visible, address);
}

static bool get_bit(const uint8_t *bits, uint64_t at)
{
    return bits[at / 8] >> at % 8 & 1;
}

static void put_bit(uint8_t *bits, uint64_t at, bool value)
{
    bits[at / 8] = (uint8_t)((bits[at / 8] & ~(1U << at % 8)) | (unsigned)value << at % 8);
}

/* Whole pages of a large bitmap, which is always a mapping, go back to the system. */
static void clear_bitmap_bytes(uint8_t *bytes, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t head = (page - (uintptr_t)bytes % page) % page;
    size_t whole = size >= SMALLEST_MAPPING + page ? (size - head) / page * page : 0;
    if (whole && madvise(bytes + head, whole, MADV_DONTNEED) == 0) {
        memset(bytes, 0, head);
        memset(bytes + head + whole, 0, size - head - whole);
    } else {
        memset(bytes, 0, size);
    }
}

static void cut_unset(struct allocation *allocation, uint64_t offset, uint64_t size)
{
    if (allocation->unset.count > MAX_UNSET_RANGES)
        ARRAY_FREE(&allocation->unset);
    if (size)
        ranges_cut(&allocation->unset, offset, size);
}

void allocation_mark_unset(struct allocation *allocation, uint64_t offset, uint64_t size,
                           uint64_t word)
{
    cut_unset(allocation, offset, size);
    if (size)
        ranges_add(&allocation->unset, (struct range){offset, size, word});
}

/* The first offset whose bit has that value, or `end`. */
static uint64_t find_bit(const uint8_t *bits, uint64_t at, uint64_t end, bool value)
{
    const uint64_t others = value ? 0 : UINT64_MAX;
    while (at < end && get_bit(bits, at) != value)
        at += at % 64 == 0 && end - at >= 64 && memcmp(bits + at / 8, &others, 8) == 0 ? 64 : 1;
    return at;
}

bool allocation_find_unset(const struct allocation *allocation, uint64_t offset, uint64_t end,
                           struct range *run)
{
    const struct range *range;
    while (offset < end && (range = ranges_overlapping(&allocation->unset, offset, end - offset))) {
        uint64_t limit = range->base + range->size < end ? range->base + range->size : end;
        offset =
            find_bit(allocation->known, range->base > offset ? range->base : offset, limit, false);
        if (offset < limit) {
            *run = (struct range){offset, find_bit(allocation->known, offset, limit, true) - offset,
                                  range->word};
            return true;
        }
    }
    return false;
}

static void copy_unset(struct allocation *to, uint64_t to_offset, const struct allocation *from,
                       uint64_t from_offset, uint64_t size)
{
    ranges moved = {0};
    uint64_t end = from_offset + size;
    struct range run;
    for (uint64_t at = from_offset; allocation_find_unset(from, at, end, &run);) {
        const struct range *whole = ranges_at(&from->unset, run.base);
        at = whole->base + whole->size < end ? whole->base + whole->size : end;
        ARRAY_PUSH(&moved,
                   (struct range){run.base - from_offset + to_offset, at - run.base, run.word});
    }
    cut_unset(to, to_offset, size);
    ARRAY_EACH(range, &moved)
        allocation_mark_unset(to, range->base, range->size, range->word);
    ARRAY_FREE(&moved);
}

void allocation_set_known(struct allocation *allocation, uint64_t offset, uint64_t size, bool known)
{
    if (!allocation->known)
        return;
    if (!known)
        cut_unset(allocation, offset, size);
    uint64_t end = offset + size;
    while (offset < end && offset % 8)
        put_bit(allocation->known, offset++, known);
    while (offset < end && end % 8)
        put_bit(allocation->known, --end, known);
    if (known)
        memset(allocation->known + offset / 8, UINT8_MAX, (end - offset) / 8);
    else
        clear_bitmap_bytes(allocation->known + offset / 8, (end - offset) / 8);
}

bool allocation_is_known(const struct allocation *allocation, uint64_t offset, uint64_t size)
{
    if (!allocation->known)
        return true;
    uint64_t end = offset + size;
    while (offset < end && offset % 8) {
        if (!get_bit(allocation->known, offset++))
            return false;
    }
    while (offset < end && end % 8) {
        if (!get_bit(allocation->known, --end))
            return false;
    }
    const uint8_t *whole = allocation->known + offset / 8;
    return offset == end ||
           (*whole == UINT8_MAX && memcmp(whole, whole + 1, (end - offset) / 8 - 1) == 0);
}

static void copy_bits(uint8_t *to, uint64_t to_at, const uint8_t *from, uint64_t from_at,
                      uint64_t count)
{
    bool backwards = to == from && to_at > from_at;
    for (uint64_t done = 0; done < count;) {
        uint64_t edge = backwards ? count - done : done;
        uint64_t step = (to_at + edge) % 8 == 0 && count - done >= 8 ? 8 : 1;
        uint64_t at = backwards ? edge - step : edge;
        uint64_t source = from_at + at;
        if (step == 8)
            to[(to_at + at) / 8] =
                (uint8_t)((from[source / 8] | from[source / 8 + 1] << 8) >> source % 8);
        else
            put_bit(to, to_at + at, get_bit(from, source));
        done += step;
    }
}

void allocation_copy(struct allocation *to, uint64_t to_offset, const struct allocation *from,
                     uint64_t from_offset, uint64_t size)
{
    memmove(to->bytes + to_offset, from->bytes + from_offset, size);
    copy_unset(to, to_offset, from, from_offset, size);
    if (to->known && from->known)
        copy_bits(to->known, to_offset, from->known, from_offset, size);
    else
        allocation_set_known(to, to_offset, size, true);
}
