/* Arithmetic is written for one lane, and this makes the loop over a warp. */
#pragma once

#include "replayer/cpu/ptx/decoder.h"

#ifdef __clang__
#define INDEPENDENT_ITERATIONS
#else
#define INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

#define MAYBE_UNUSED __attribute__((unused))

#define LANE_FUNCTION(name)                                                                        \
    static inline uint64_t name(MAYBE_UNUSED const struct mode *mode, MAYBE_UNUSED uint64_t a,     \
                                MAYBE_UNUSED uint64_t b, MAYBE_UNUSED uint64_t c,                  \
                                MAYBE_UNUSED uint64_t d)

/*
 * Defines the compute_function `name`, and `name_lane` with the body that follows. The body sees
 * `mode` and the inputs `a` to `d`. A result may overwrite an input, but only lane for lane.
 */
#define LANEWISE(name)                                                                             \
    LANE_FUNCTION(name##_lane);                                                                    \
    static void name(const struct mode *mode, uint32_t lanes, uint64_t *result,                    \
                     const uint64_t *const inputs[MAX_INPUTS])                                     \
    {                                                                                              \
        const struct mode own = *mode;                                                             \
        const uint64_t *a = inputs[0], *b = inputs[1], *c = inputs[2], *d = inputs[3];             \
        if (lanes == ALL_LANES) {                                                                  \
            INDEPENDENT_ITERATIONS                                                                 \
            for (int i = 0; i < WARP_SIZE; i++)                                                    \
                result[i] = name##_lane(&own, a[i], b[i], c[i], d[i]);                             \
        } else {                                                                                   \
            EACH_LANE(i, lanes)                                                                    \
                result[i] = name##_lane(&own, a[i], b[i], c[i], d[i]);                             \
        }                                                                                          \
    }                                                                                              \
    LANE_FUNCTION(name##_lane)

/* Extends an integer of the mode's type to 64 bits. */
static inline uint64_t extend(const struct mode *mode, uint64_t value)
{
    return ((value & mode->mask) ^ mode->sign) - mode->sign;
}

/* Maps an integer of the mode's type so that unsigned comparison orders it. */
static inline uint64_t ordered(const struct mode *mode, uint64_t value)
{
    return (value & mode->mask) ^ mode->sign;
}

static inline uint64_t compute_one(const struct instruction *in, const struct mode *mode,
                                   const uint64_t values[MAX_INPUTS])
{
    uint64_t result = 0;
    const uint64_t *const inputs[] = {&values[0], &values[1], &values[2], &values[3]};
    in->compute(mode, 1, &result, inputs);
    return result;
}

static inline uint32_t lanes_not_finite(const struct type *type, const uint64_t *values)
{
    uint64_t exponent = low_bits(type->exponent_bits) << type->fraction_bits;
    uint64_t upper = type->parts == 2 ? exponent << type->bits : exponent;
    uint32_t found = 0;
    for (uint32_t lane = 0; lane < WARP_SIZE; lane++)
        found |= (uint32_t)(!(~values[lane] & exponent) | !(~values[lane] & upper)) << lane;
    return found;
}
