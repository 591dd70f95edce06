/* Writes a series of close numbers, such as times, by encoding only their low bits afresh. */
#pragma once

#include "schema/record.h"

enum {
    NEAR_BITS = 14,  /* two bytes */
    SHORT_BITS = 56, /* eight */
};

/* A number of at most SHORT_BITS, as a record has it. */
struct short_number {
    uint64_t bytes;
    size_t size;
};

static inline struct short_number encode_short(uint64_t number)
{
    uint8_t bytes[RECORD_MAX_NUMBER_BYTES] = {0};
    struct short_number encoded = {.size = (size_t)(put_number(bytes, number) - bytes)};
    memcpy(&encoded.bytes, bytes, sizeof encoded.bytes);
    return encoded;
}

/* As put_number_loosely(). */
static inline uint8_t *put_short(uint8_t *at, struct short_number number)
{
    memcpy(at, &number.bytes, sizeof number.bytes);
    return at + number.size;
}

/* A zeroed one is ready. */
struct near_number {
    uint64_t high;               /* the bits above NEAR_BITS, plus 1 */
    struct short_number encoded; /* with the low bits at zero */
};

static inline struct short_number encode_near(struct near_number *last, uint64_t number)
{
    uint64_t high = number >> NEAR_BITS;
    if (__builtin_expect(high + 1 != last->high, false)) {
        if (!high)
            return encode_short(number);
        *last = (struct near_number){high + 1, encode_short(high << NEAR_BITS)};
    }
    uint64_t low = (number & 0x3fff) + (number & 0x3f80);
    return (struct short_number){last->encoded.bytes | low, last->encoded.size};
}

/* For any number. */
static inline uint8_t *put_near(uint8_t *at, struct near_number *last, uint64_t number)
{
    return number >> SHORT_BITS ? put_number(at, number) : put_short(at, encode_near(last, number));
}
