/* Growable arrays. A zeroed one is empty; growing moves the items. */
#pragma once

#include <stdlib.h>

#include "base/alloc.h"

#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

static inline void *array_grown(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 8;
    return must_realloc(items, *capacity, item_size);
}

/* Appends a value, which must not depend on the array itself. */
#define ARRAY_PUSH(array, ...)                                                                     \
    do {                                                                                           \
        (array)->items = array_grown((array)->items, (array)->count, &(array)->capacity,           \
                                     sizeof(__typeof__(*(array)->items)));                         \
        (array)->items[(array)->count] = (__VA_ARGS__);                                            \
        (array)->count++;                                                                          \
    } while (0)

#define ARRAY_LAST(array) (&(array)->items[(array)->count - 1])

/* Declares `item` as a pointer to each item in turn. */
#define ARRAY_EACH(item, array)                                                                    \
    for (__typeof__(*(array)->items) *item = (array)->items;                                       \
         item && item < (array)->items + (array)->count; item++)

/* Removes a pointer from an array of them, whose order does not matter. */
#define ARRAY_DROP(array, pointer)                                                                 \
    ARRAY_EACH(candidate, array) {                                                                 \
        if (*candidate == (pointer)) {                                                             \
            *candidate = (array)->items[--(array)->count];                                         \
            break;                                                                                 \
        }                                                                                          \
    }

#define ARRAY_FREE(array)                                                                          \
    do {                                                                                           \
        free((array)->items);                                                                      \
        (array)->items = NULL;                                                                     \
        (array)->count = (array)->capacity = 0;                                                    \
    } while (0)
