/* What the hot path needs of a function's row, in one word that is worked out at its first call. */
#pragma once

#include <stdatomic.h>

#include "schema/api/api.h"
#include "schema/record.h"

enum {
    BRIEF_SLOTS = 16,
    SPARE_SLOTS = 6, /* a later release may give a function more arguments than its row has */
    MAX_SIGNATURES = 8192,
    SIGNATURE_KNOWN = 1 << 0,
    SIGNATURE_BRIEF = 1 << 1,   /* it takes no real, and fits in BRIEF_SLOTS with some to spare */
    SIGNATURE_ON_HOST = 1 << 2, /* a call on a descriptor, which needs nothing but its arguments */
    SIGNATURE_SETTER = 1 << 3,  /* such a call, which only stores ints in its descriptor */
    SIGNATURE_FLAG_BITS = 4,
    WORD_CLASS_BITS = 2,
};

/* After the flags, one for each leading argument that is a plain number in its own slot. */
enum word_class {
    WORD_NONE,
    WORD_WHOLE,
    WORD_SIGNED_HALF,
    WORD_UNSIGNED_HALF,
};

extern _Atomic uint64_t signatures[MAX_SIGNATURES];

uint64_t signature_learn(const struct api_function *function);

static inline uint64_t signature_of(const struct api_function *function)
{
    uint64_t known = atomic_load_explicit(
        &signatures[(size_t)(function - api_functions) % MAX_SIGNATURES], memory_order_relaxed);
    return known ? known : signature_learn(function);
}

static inline unsigned signature_word_count(uint64_t signature)
{
    uint64_t classes = signature >> SIGNATURE_FLAG_BITS;
    return classes ? (unsigned)(63 - __builtin_clzll(classes)) / WORD_CLASS_BITS + 1 : 0;
}

/* Writes the leading plain numbers as arguments, given room for the longest that they could be. */
static inline uint8_t *signature_put_words(uint8_t *at, uint64_t signature, const uint64_t *slots)
{
    uint64_t classes = signature >> SIGNATURE_FLAG_BITS;
    for (unsigned key = 0; classes; classes >>= WORD_CLASS_BITS, key += 2, slots++) {
        enum word_class class = classes % (1 << WORD_CLASS_BITS);
        uint64_t word = class == WORD_WHOLE ? *slots : (uint32_t)*slots;
        if (__builtin_expect(word < 0x80, true)) {
            memcpy(at, &(uint16_t){(uint16_t)(key | word << 8)}, sizeof(uint16_t));
            at += sizeof(uint16_t);
        } else {
            *at = (uint8_t)key;
            at = put_number_loosely(at + 1,
                                    class == WORD_SIGNED_HALF ? (uint64_t)(int32_t)word : word);
        }
    }
    return at;
}
