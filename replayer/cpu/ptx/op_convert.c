/* cvt between all integer and floating-point types. */
#include <math.h>

#include "replayer/cpu/ptx/lanewise.h"

enum {
    TO_INTEGRAL = 1,
    SATURATE_FINITE = 2,
    TWO_INPUTS = 4,
    TF32_SHIFT = 13,
};

static uint64_t largest_integer(const struct type *type)
{
    return low_bits(type->bits - (type->class == CLASS_SIGNED));
}

static int64_t smallest_integer(const struct type *type)
{
    return type->class == CLASS_SIGNED ? (int64_t)~largest_integer(type) : 0;
}

/* A register may be wider than the result type, so the result is extended too. */
LANEWISE(resize)
{
    uint64_t mask = low_bits(mode->result_type->bits);
    uint64_t sign = (uint64_t)smallest_integer(mode->result_type) & mask;
    return ((extend(mode, a) & mask) ^ sign) - sign;
}

LANEWISE(resize_saturated)
{
    uint64_t value = extend(mode, a);
    int64_t smallest = smallest_integer(mode->result_type);
    uint64_t largest = largest_integer(mode->result_type);
    if (a & mode->sign)
        return (int64_t)value < smallest ? (uint64_t)smallest : value;
    return value > largest ? largest : value;
}

/* In a conversion, .ftz concerns single precision only. */
static double read_real(const struct mode *mode, uint64_t bits)
{
    double value = real_from_bits(mode->type, bits, mode->flush && mode->bits == 32);
    return mode->variant & TO_INTEGRAL ? rint(value) : value;
}

static uint64_t write_real(const struct mode *mode, double value)
{
    const struct type *type = mode->result_type;
    if (mode->saturate)
        value = clamp_to_unit(value);
    if (mode->relu && value <= 0)
        value = 0;
    if (mode->variant & SATURATE_FINITE && fabs(value) > ptx_largest_float(type))
        value = copysign(ptx_largest_float(type), value);
    uint64_t bits = real_to_bits(type, value, mode->rounding, mode->flush && type->bits == 32);
    return type == &ptx_types[TYPE_TF32] ? bits << TF32_SHIFT : bits;
}

LANEWISE(real_to_real)
{
    if (mode->result_type->parts == 1)
        return write_real(mode, read_real(mode, a));
    uint64_t low = mode->variant & TWO_INPUTS ? b : a;
    uint64_t high = mode->variant & TWO_INPUTS ? a : a >> mode->bits;
    return write_real(mode, read_real(mode, low)) | write_real(mode, read_real(mode, high))
                                                        << mode->result_type->bits;
}

LANEWISE(real_to_integer)
{
    const struct type *type = mode->result_type;
    double value = read_real(mode, a);
    /* NaN gives zero, except that a 64-bit type on either side sets the top bit. */
    if (isnan(value))
        return mode->bits == 64 || type->bits == 64 ? type_sign_bit(type) : 0;
    if (value <= (double)smallest_integer(type))
        return (uint64_t)smallest_integer(type);
    /* Halving keeps the bound a power of two that fits, so no rounding mode can move it. */
    if (value / 2 >= (double)((largest_integer(type) >> 1) + 1))
        return largest_integer(type);
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

LANEWISE(integer_to_real)
{
    bool negative = a & mode->sign;
    uint64_t magnitude = negative ? 0 - extend(mode, a) : extend(mode, a);
    /* Rounding to odd keeps the step through double exact for the narrower formats. */
    if (mode->result_type->bits < 64 && magnitude >> 53 && magnitude % 2048)
        magnitude = (magnitude & ~UINT64_C(2047)) | 2048;
    if (magnitude == 0)
        return 0;
    return write_real(mode, negative ? (double)(int64_t)(0 - magnitude) : (double)magnitude);
}

static void take_rounding(struct decoder *decoder, struct instruction *in)
{
    int rounding = decoder_take_choice(decoder, "rni rzi rmi rpi");
    if (rounding >= 0)
        in->mode.variant |= TO_INTEGRAL;
    else
        rounding = decoder_take_choice(decoder, "rn rz rm rp rna");
    if (rounding > ROUND_NEAREST) {
        in->mode.rounding = (uint8_t)rounding;
        in->run = ptx_run_rounded;
    }
}

static void decode_convert(struct decoder *decoder, const struct opcode *opcode)
{
    const struct type *to = decoder_take_type(decoder);
    const struct type *from = decoder_take_type(decoder);
    struct instruction in = decoder_operation_of(decoder, opcode, from);
    in.mode.result_type = to;
    in.mode.flush = decoder_take(decoder, "ftz");
    in.mode.saturate = decoder_take(decoder, "sat");
    in.mode.relu = decoder_take(decoder, "relu");
    in.mode.variant = decoder_take(decoder, "satfinite") ? SATURATE_FINITE : 0;
    take_rounding(decoder, &in);

    if (from->class == CLASS_FLOAT) {
        in.compute = to->class == CLASS_FLOAT ? real_to_real : real_to_integer;
    } else if (to->class == CLASS_FLOAT) {
        in.compute = integer_to_real;
    } else {
        in.compute = in.mode.saturate ? resize_saturated : resize;
        in.flow = in.mode.saturate ? FLOW_MIX : FLOW_RESIZE;
    }
    if (to->parts > from->parts) {
        in.mode.variant |= TWO_INPUTS;
        in.count = 2;
    }
    if (to->parts < from->parts || (to->parts == 2 && in.compute != real_to_real))
        decoder_reject(decoder, NULL);
    decoder_finish_arithmetic(decoder, &in);
}

LANEWISE(pack_saturated)
{
    unsigned bits = mode->result_type->bits;
    uint64_t high = resize_saturated_lane(mode, a, 0, 0, 0) & low_bits(bits);
    uint64_t low = resize_saturated_lane(mode, b, 0, 0, 0) & low_bits(bits);
    return (c << bits | high) << bits | low;
}

static void decode_pack(struct decoder *decoder, const struct opcode *opcode)
{
    const struct type *to = decoder_take_type(decoder);
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    in.mode.result_type = to;
    in.count += decoder_take(decoder, "b32");
    if (to->bits > 16)
        decoder_reject(decoder, NULL);
    decoder_finish_arithmetic(decoder, &in);
}

const struct opcode ptx_convert_opcodes[] = {
    {"cvt.pack.sat", CLASS_INTEGER, decode_pack, 2, pack_saturated, .flow = FLOW_MIX},
    {"cvt", CLASS_INTEGER | CLASS_FLOAT, decode_convert, 1, .flow = FLOW_MEASURE},
    {0},
};
