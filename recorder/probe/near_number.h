/* Writes a series of close numbers, such as times, by encoding only their low bits afresh. */
#pragma once

#include "schema/record.h"

enum {
    NEAR_BITS = 14, /* two bytes */
};

/* A zeroed one is ready. */
struct near_number {
    uint64_t high;    /* the bits above those, plus 1 */
    uint64_t encoded; /* with the low bits at zero */
    size_t size;
};

/* As put_number_loosely(). */
static inline uint8_t *put_near(uint8_t *at, struct near_number *last, uint64_t number)
{
    uint64_t high = number >> NEAR_BITS;
    if (__builtin_expect(high + 1 != last->high, false)) {
        uint8_t *end = put_number(at, number);
        if (high && (size_t)(end - at) <= sizeof last->encoded) {
            *last = (struct near_number){high + 1, 0, (size_t)(end - at)};
            memcpy(&last->encoded, at, sizeof last->encoded);
            last->encoded &= ~UINT64_C(0x7f7f);
        }
        return end;
    }
    uint64_t encoded = last->encoded | ((number & 0x3fff) + (number & 0x3f80));
    uint8_t *end = at + last->size;
    memcpy(at, &encoded, sizeof encoded);
    return end;
}
