#include "base/ranges.h"

#include <string.h>

/* The index of the first range that ends after the address. */
static size_t seek(const ranges *set, uint64_t address)
{
    size_t low = 0;
    size_t high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].base + set->items[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct range *ranges_overlapping(const ranges *set, uint64_t base, uint64_t size)
{
    size_t at = seek(set, base);
    if (at == set->count || (set->items[at].base > base && set->items[at].base - base >= size))
        return NULL;
    return &set->items[at];
}

struct range *ranges_at(const ranges *set, uint64_t address)
{
    return ranges_overlapping(set, address, 1);
}

void ranges_add(ranges *set, struct range range)
{
    size_t at = seek(set, range.base);
    ARRAY_PUSH(set, range);
    memmove(&set->items[at + 1], &set->items[at], (set->count - 1 - at) * sizeof range);
    set->items[at] = range;
}

static struct range *first_touching(const ranges *set, uint64_t base, uint64_t end)
{
    size_t at = base ? seek(set, base - 1) : 0;
    return at < set->count && set->items[at].base <= end ? &set->items[at] : NULL;
}

void ranges_merge(ranges *set, uint64_t base, uint64_t size)
{
    uint64_t end = base + size;
    for (struct range *other; (other = first_touching(set, base, end));) {
        end = other->base + other->size > end ? other->base + other->size : end;
        base = other->base < base ? other->base : base;
        ranges_remove(set, other);
    }
    ranges_add(set, (struct range){base, end - base, 0});
}

void ranges_remove(ranges *set, struct range *range)
{
    set->count--;
    memmove(range, range + 1, (size_t)(set->items + set->count - range) * sizeof *range);
}

void ranges_evict(ranges *set, uint64_t base, uint64_t size)
{
    for (struct range *found; (found = ranges_overlapping(set, base, size));)
        ranges_remove(set, found);
}

void ranges_cut(ranges *set, uint64_t base, uint64_t size)
{
    uint64_t end = base + size;
    for (struct range *found; (found = ranges_overlapping(set, base, size));) {
        struct range old = *found;
        ranges_remove(set, found);
        if (old.base < base)
            ranges_add(set, (struct range){old.base, base - old.base, old.word});
        if (old.base + old.size > end)
            ranges_add(set, (struct range){end, old.base + old.size - end, old.word});
    }
}
