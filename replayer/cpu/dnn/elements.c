#include "replayer/cpu/dnn/elements.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"

static double load_double(const uint8_t *element)
{
    double value;
    memcpy(&value, element, sizeof value);
    return value;
}

static double load_float(const uint8_t *element)
{
    float value;
    memcpy(&value, element, sizeof value);
    return value;
}

static double load_bfloat(const uint8_t *element)
{
    return load_float((const uint8_t[]){0, 0, element[0], element[1]});
}

static double load_half(const uint8_t *element)
{
    unsigned exponent = element[1] >> 2 & 31;
    unsigned fraction = (element[1] & 3U) << 8 | element[0];
    double value = fraction * 0x1p-24;
    if (exponent == 31)
        value = fraction ? NAN : INFINITY;
    else if (exponent)
        value = (fraction + 1024) * 0x1p-25 * (1U << exponent);
    return element[1] & 0x80 ? -value : value;
}

static void store_double(uint8_t *element, double value)
{
    memcpy(element, &value, sizeof value);
}

static void store_float(uint8_t *element, double value)
{
    float narrow = (float)value;
    memcpy(element, &narrow, sizeof narrow);
}

/* Stores a 16-bit binary float that has `fraction_bits` after the point. */
static void store_narrow(uint8_t *element, double value, int fraction_bits)
{
    int least_exponent = 2 - (1 << (14 - fraction_bits));
    long infinity = 0x7fffL >> fraction_bits << fraction_bits;
    long bits = isnan(value) ? 0x7fff : infinity;
    if (isfinite(value)) {
        int exponent = value == 0 || ilogb(value) < least_exponent ? least_exponent : ilogb(value);
        /* The leading bit, and any carry from rounding, add themselves to the exponent. */
        bits = ((long)(exponent - least_exponent) << fraction_bits) +
               lrint(ldexp(fabs(value), fraction_bits - exponent));
        if (bits > infinity)
            bits = infinity;
    }
    element[0] = (uint8_t)bits;
    element[1] = (uint8_t)(bits >> 8 | (signbit(value) && !isnan(value) ? 0x80 : 0));
}

static void store_half(uint8_t *element, double value)
{
    store_narrow(element, value, 10);
}

static void store_bfloat(uint8_t *element, double value)
{
    store_narrow(element, value, 7);
}

/* One loop for each type, so that the load is inlined. */
#define DEFINE_ACCUMULATE(type)                                                                    \
    static void accumulate_##type(double *sums, int64_t count, const uint8_t *first, int64_t step, \
                                  double weight)                                                   \
    {                                                                                              \
        for (int64_t at = 0; at < count; at++)                                                     \
            sums[at] += weight * load_##type(first + at * step);                                   \
    }

DEFINE_ACCUMULATE(double)
DEFINE_ACCUMULATE(float)
DEFINE_ACCUMULATE(half)
DEFINE_ACCUMULATE(bfloat)

const struct dnn_codec *dnn_codec(cudnnDataType_t type)
{
    static const struct dnn_codec codecs[] = {
        [CUDNN_DATA_DOUBLE] = {load_double, store_double, accumulate_double},
        [CUDNN_DATA_FLOAT] = {load_float, store_float, accumulate_float},
        [CUDNN_DATA_HALF] = {load_half, store_half, accumulate_half},
        [CUDNN_DATA_BFLOAT16] = {load_bfloat, store_bfloat, accumulate_bfloat},
    };
    return (unsigned)type < COUNT_OF(codecs) && codecs[type].load ? &codecs[type] : NULL;
}
