/* Takes and passes on a call's integer arguments without knowing how many it has. */
#pragma once

#include "recorder/probe/signatures.h"

#define EIGHT_SLOTS(s)                                                                             \
    uint64_t s##0, uint64_t s##1, uint64_t s##2, uint64_t s##3, uint64_t s##4, uint64_t s##5,      \
        uint64_t s##6, uint64_t s##7
#define EIGHT(s) s##0, s##1, s##2, s##3, s##4, s##5, s##6, s##7

/* For a function with SIGNATURE_BRIEF. */
static inline uint64_t invoke_with_slots(void *target, const uint64_t *s)
{
    _Static_assert(BRIEF_SLOTS == 16, "they are spelt out here");
    return ((uint64_t(*)(EIGHT_SLOTS(a), EIGHT_SLOTS(b)))target)(s[0], s[1], s[2], s[3], s[4], s[5],
                                                                 s[6], s[7], s[8], s[9], s[10],
                                                                 s[11], s[12], s[13], s[14], s[15]);
}
