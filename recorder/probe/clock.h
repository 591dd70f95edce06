/* The monotonic clock, read through the cycle counter where the kernel itself trusts that. */
#pragma once

#include <stdint.h>

/* One for each thread. A zeroed one is ready. */
struct clock {
    uint64_t anchor_cycles, anchor_ns;
    uint64_t good_cycles; /* for how long the anchor serves; 0 while the rate is not known */
    uint64_t rate;        /* nanoseconds in 2^32 cycles */
    uint64_t first_cycles, first_ns;
    uint64_t latest_ns;
};

/* Asks the system, and anchors the counter there. */
uint64_t clock_read_slowly(struct clock *clock);

/* Never goes back, and stays within a microsecond of CLOCK_MONOTONIC. */
static inline uint64_t clock_read(struct clock *clock)
{
#if defined(__x86_64__)
    if (clock->good_cycles) {
        uint64_t cycles = __builtin_ia32_rdtsc() - clock->anchor_cycles;
        if (__builtin_expect(cycles < clock->good_cycles, 1))
            return clock->latest_ns = clock->anchor_ns + (cycles * clock->rate >> 32);
    }
#endif
    return clock_read_slowly(clock);
}
