/* Paces the saving of bulk data: a stock of bytes, which grows back at a steady rate. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "recorder/session.h"

struct ration {
    _Atomic uint64_t whole_at_ns; /* when the stock will have grown back */
};

/* Takes all of `bytes` or none. */
static inline bool ration_take(struct ration *ration, uint64_t bytes, uint64_t stock_bytes,
                               uint64_t ns_for_a_byte)
{
    uint64_t now = monotonic_ns();
    uint64_t before = ration->whole_at_ns;
    uint64_t after;
    do {
        after = (before > now ? before : now) + bytes * ns_for_a_byte;
        if (bytes > stock_bytes || after - now > stock_bytes * ns_for_a_byte)
            return false;
    } while (!atomic_compare_exchange_weak(&ration->whole_at_ns, &before, after));
    return true;
}
