/* Quick paths for single and double precision, rounded to nearest, and for their conversions. */
#include <math.h>

#include "replayer/cpu/ptx/quick/vectors.h"

#ifdef __F16C__
#include <immintrin.h>
#endif

enum {
    HALF_NAN = 0x7fff,
    HALF_EXPONENT = 0x7c00,
};

#define SIGN 0x80000000U

INLINED uint32_t single(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return isnan(value) ? ~SIGN : word;
}

/* The expression sees the inputs' bits as a, b and c, and their values as x, y and z. */
#define PATH(name, count, type, real, get, put, exponent, expression)                              \
    QUICK(name)                                                                                    \
    {                                                                                              \
        struct marks marks;                                                                        \
        if (!begin(frame, in, lanes, count, FLOW_MEASURE, &marks))                                 \
            return false;                                                                          \
        struct lanes rooms[3];                                                                     \
        const type *as = get(frame, in, 1, &rooms[0]);                                             \
        const type *bs = (count) > 1 ? get(frame, in, 2, &rooms[1]) : as;                          \
        const type *cs = (count) > 2 ? get(frame, in, 3, &rooms[2]) : as;                          \
        type out[WARP_SIZE];                                                                       \
        ALL_OF(i) {                                                                                \
            MAYBE_UNUSED type a = as[i], b = bs[i], c = cs[i];                                     \
            MAYBE_UNUSED real x, y, z;                                                             \
            memcpy(&x, &a, sizeof x);                                                              \
            memcpy(&y, &b, sizeof y);                                                              \
            memcpy(&z, &c, sizeof z);                                                              \
            out[i] = (expression);                                                                 \
        }                                                                                          \
        if ((exponent) != 0 && IS_NON_FINITE(frame, out, lanes, (type)(exponent)))                 \
            return false;                                                                          \
        copy_vectors(put(frame, in, lanes, marks), out, sizeof out);                               \
        return true;                                                                               \
    }

#define FROM_SINGLE(name, exponent, expression)                                                    \
    PATH(name, 1, uint32_t, float, words_of, put_words, exponent, expression)
#define SINGLE(name, count, expression)                                                            \
    PATH(name, count, uint32_t, float, words_of, put_words, SINGLE_EXPONENT, expression)
#define DOUBLE(name, count, expression)                                                            \
    PATH(name, count, uint64_t, double, wide_of, put_wide, UINT64_C(0x7ff) << 52,                  \
         f64_result(expression))

/* Of two zeros, the negative one is the less. */
INLINED uint32_t extreme(float x, float y, bool prefers_x, uint32_t tie)
{
    uint32_t chosen = single(prefers_x || isnan(y) ? x : y);
    return x == y ? tie : chosen;
}

INLINED uint32_t truncated(float x)
{
    float inside = x > -0x1p31F ? x : -0x1p31F;
    uint32_t whole = (uint32_t)(int32_t)(x < 0x1p31F ? inside : 0);
    return x >= 0x1p31F ? ~SIGN : whole;
}

SINGLE(add_single, 2, single(x + y))
SINGLE(subtract_single, 2, single(x - y))
SINGLE(multiply_single, 2, single((x * y)))
SINGLE(fuse_single, 3, single(fmaf(x, y, z)))
SINGLE(divide_single, 2, single(x / y))
SINGLE(invert_single, 1, single(1 / x))
SINGLE(root_single, 1, single(sqrtf(x)))
SINGLE(least_single, 2, extreme(x, y, x < y, a | b))
SINGLE(greatest_single, 2, extreme(x, y, x > y, (a & b)))
SINGLE(negate_single, 1, a ^ SIGN)
SINGLE(magnitude_single, 1, a & ~SIGN)
FROM_SINGLE(single_to_integer, 0, truncated(x))
SINGLE(integer_to_single, 1, single((float)(int32_t)a))
SINGLE(brain_to_single, 1, single(as_f32(a << 16)))
FROM_SINGLE(single_to_brain, SINGLE_EXPONENT >> 16,
            isnan(x) ? HALF_NAN : (a + 0x7fff + (a >> 16 & 1)) >> 16)
DOUBLE(add_double, 2, x + y)
DOUBLE(subtract_double, 2, x - y)
DOUBLE(multiply_double, 2, (x * y))
DOUBLE(fuse_double, 3, fma(x, y, z))
DOUBLE(divide_double, 2, x / y)

#ifdef __F16C__
INLINED bool convert_half(struct frame *frame, const struct instruction *in, uint32_t lanes,
                          bool widens)
{
    struct marks marks;
    if (!begin(frame, in, lanes, 1, FLOW_MEASURE, &marks))
        return false;
    struct lanes room;
    const uint32_t *words = words_of(frame, in, 1, &room);
    uint32_t out[WARP_SIZE];
    uint16_t halves[WARP_SIZE];
    float values[WARP_SIZE];
    if (widens) {
        ALL_OF(i)
            halves[i] = (uint16_t)words[i];
        for (int i = 0; i < WARP_SIZE; i += 8)
            _mm256_storeu_ps(values + i, _mm256_cvtph_ps(_mm_loadu_si128((void *)(halves + i))));
        ALL_OF(i)
            out[i] = single(values[i]);
    } else {
        for (int i = 0; i < WARP_SIZE; i += 8)
            _mm_storeu_si128((void *)(halves + i),
                             _mm256_cvtps_ph(_mm256_loadu_ps((const void *)(words + i)), 0));
        ALL_OF(i)
            out[i] = isnan(as_f32(words[i])) ? HALF_NAN : halves[i];
    }
    if (IS_NON_FINITE(frame, out, lanes, widens ? SINGLE_EXPONENT : HALF_EXPONENT))
        return false;
    copy_vectors(put_words(frame, in, lanes, marks), out, sizeof out);
    return true;
}

QUICK(half_to_single)
{
    return convert_half(frame, in, lanes, true);
}

QUICK(single_to_half)
{
    return convert_half(frame, in, lanes, false);
}
#endif

QUICK(compare_single)
{
    struct marks marks;
    if (!begin(frame, in, lanes, 2, FLOW_MEASURE, &marks))
        return false;
    struct lanes rooms[2];
    const uint32_t *a = words_of(frame, in, 1, &rooms[0]);
    const uint32_t *b = words_of(frame, in, 2, &rooms[1]);
    const uint32_t outcomes = in->mode.variant;
    uint32_t mask = 0;
    ALL_OF(i) {
        float x = as_f32(a[i]);
        float y = as_f32(b[i]);
        uint32_t outcome = x < y ? IS_LESS : x == y ? IS_EQUAL : x > y ? IS_GREATER : IS_UNORDERED;
        mask |= outcome & outcomes ? lane_bits[i] : 0;
    }
    return put_mask(frame, in, lanes, marks, mask);
}

static const struct {
    const char *name, *from, *to;
    quick_function *path;
} paths[] = {
    {"add", "f32", "f32", add_single},        {"add", "f64", "f64", add_double},
    {"sub", "f32", "f32", subtract_single},   {"sub", "f64", "f64", subtract_double},
    {"mul", "f32", "f32", multiply_single},   {"mul", "f64", "f64", multiply_double},
    {"fma", "f32", "f32", fuse_single},       {"fma", "f64", "f64", fuse_double},
    {"div", "f32", "f32", divide_single},     {"div", "f64", "f64", divide_double},
    {"rcp", "f32", "f32", invert_single},     {"sqrt", "f32", "f32", root_single},
    {"min", "f32", "f32", least_single},      {"max", "f32", "f32", greatest_single},
    {"neg", "f32", "f32", negate_single},     {"abs", "f32", "f32", magnitude_single},
    {"cvt", "s32", "f32", integer_to_single}, {"cvt", "bf16", "f32", brain_to_single},
    {"cvt", "f32", "bf16", single_to_brain},
#ifdef __F16C__
    {"cvt", "f16", "f32", half_to_single},    {"cvt", "f32", "f16", single_to_half},
#endif
};

static bool converts(const struct instruction *in, const char *from, const char *to)
{
    return strcmp(in->mode.type->name, from) == 0 && strcmp(in->mode.result_type->name, to) == 0 &&
           in->operands[0].bits == in->mode.result_type->bits;
}

quick_function *FOR_THIS_SET(quick_float)(const struct instruction *in)
{
    const struct mode *mode = &in->mode;
    if (mode->flush || mode->saturate || mode->relu)
        return NULL;
    if (is_named(in, "setp") && mode->type == &ptx_types[TYPE_F32] && in->operands[0].bits == 1)
        return compare_single;
    if (is_named(in, "cvt") && mode->rounding == ROUND_TOWARD_ZERO && converts(in, "f32", "s32"))
        return single_to_integer;
    for (size_t i = 0; !mode->variant && !mode->rounding && i < COUNT_OF(paths); i++) {
        if (is_named(in, paths[i].name) && converts(in, paths[i].from, paths[i].to))
            return paths[i].path;
    }
    return NULL;
}
