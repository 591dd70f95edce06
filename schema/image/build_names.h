/*
 * Parts of mangled names that differ between two builds of the same source: nvcc names an anonymous
 * namespace with hashes, and CUB and Thrust name theirs after the target architectures.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct build_name {
    const char *start; /* of the length that precedes it */
    size_t size;
    uint64_t key; /* the same in every build */
};

/* The first in the text, which has a NUL at `end`. Its `start` is NULL if there is none. */
struct build_name build_name_next(const char *text, const char *end);

/* A hash of a mangled name that is the same in every build. */
uint64_t portable_name_hash(const char *name, size_t size);
