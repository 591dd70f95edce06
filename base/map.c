#include "base/map.h"

#include <stdlib.h>

static size_t home(const struct map *map, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15U;
    return (key ^ key >> 29) & (map->capacity - 1);
}

/* The entry that holds the key, or the free one where it belongs. */
static struct map_entry *locate(const struct map *map, uint64_t key)
{
    size_t at = home(map, key);
    while (map->entries[at].value && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static bool grow(struct map *map)
{
    struct map bigger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    bigger.entries = calloc(bigger.capacity, sizeof *bigger.entries);
    if (!bigger.entries)
        return false;
    MAP_EACH(entry, map)
        *locate(&bigger, entry->key) = *entry;
    free(map->entries);
    *map = bigger;
    return true;
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? locate(map, key)->value : NULL;
}

bool map_put(struct map *map, uint64_t key, void *value)
{
    if (2 * map->count >= map->capacity && !grow(map))
        return false;
    struct map_entry *entry = locate(map, key);
    map->count += !entry->value;
    *entry = (struct map_entry){key, value};
    return true;
}

void *map_remove(struct map *map, uint64_t key)
{
    void *value = map_get(map, key);
    if (!value)
        return NULL;
    /* Close the hole, so that no later entry is cut off from its home. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(locate(map, key) - map->entries);
    for (size_t at = (hole + 1) & mask; map->entries[at].value; at = (at + 1) & mask) {
        if (((at - home(map, map->entries[at].key)) & mask) >= ((at - hole) & mask)) {
            map->entries[hole] = map->entries[at];
            hole = at;
        }
    }
    map->entries[hole].value = NULL;
    map->count--;
    return value;
}

void map_free(struct map *map, void (*release)(void *))
{
    if (release) {
        MAP_EACH(entry, map)
            release(entry->value);
    }
    free(map->entries);
    *map = (struct map){0};
}

struct map_entry *map_next(const struct map *map, struct map_entry *entry)
{
    for (size_t at = entry ? (size_t)(entry - map->entries) + 1 : 0; at < map->capacity; at++) {
        if (map->entries[at].value)
            return &map->entries[at];
    }
    return NULL;
}
