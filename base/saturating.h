/* Arithmetic on sizes that stops at UINT64_MAX, which no limit lets pass. */
#pragma once

#include <stdint.h>

static inline uint64_t saturating_product(uint64_t left, uint64_t right)
{
    uint64_t product;
    return __builtin_mul_overflow(left, right, &product) ? UINT64_MAX : product;
}

static inline uint64_t saturating_sum(uint64_t left, uint64_t right)
{
    uint64_t sum;
    return __builtin_add_overflow(left, right, &sum) ? UINT64_MAX : sum;
}
