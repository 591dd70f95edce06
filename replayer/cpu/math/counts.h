/* Arithmetic on counts and lengths, which a trace may make as large as it likes. */
#pragma once

#include <stdint.h>

static inline int64_t saturating_signed(uint64_t count)
{
    return count > INT64_MAX ? INT64_MAX : (int64_t)count;
}

static inline int64_t lesser_of(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

/* How many parts of that length it takes to cover `length`, which is not negative. */
static inline int64_t parts_in(int64_t length, int64_t part)
{
    return length / part + (length % part > 0);
}
