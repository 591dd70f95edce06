/* A hash map from 64-bit keys to non-NULL pointers. A zeroed one is empty. Needs only libc. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    void *value;
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

void *map_get(const struct map *map, uint64_t key);

/* Replaces any value under the key. False when memory ran out; the map is then unchanged. */
bool map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, uint64_t key);

/* Empties the map, passing each value to `release` unless that is NULL. */
void map_free(struct map *map, void (*release)(void *));

/* The used entry after `entry`, or the first for NULL. */
struct map_entry *map_next(const struct map *map, struct map_entry *entry);

/* Declares `entry` as each used entry in turn. The loop must not add or remove keys. */
#define MAP_EACH(entry, map)                                                                       \
    for (struct map_entry *entry = map_next(map, NULL); entry; entry = map_next(map, entry))
