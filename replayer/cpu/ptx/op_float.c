/*
 * Floating-point arithmetic. Each operation is written once, on doubles. A double has more than
 * twice the precision of the narrower formats, so rounding its result again gives the right
 * answer; only the fused multiply-add needs care. Approximate operations are computed exactly.
 */
#include <math.h>

#include "replayer/cpu/ptx/lanewise.h"

#define REAL(name)                                                                                 \
    static double name(MAYBE_UNUSED const struct mode *mode, double a, MAYBE_UNUSED double b,      \
                       MAYBE_UNUSED double c)

enum {
    PROPAGATE_NAN = 1,
    MAGNITUDES = 2,
    XOR_SIGNS = 4,
};

REAL(sum)
{
    return a + b;
}

REAL(difference)
{
    return a - b;
}

REAL(product)
{
    return a * b;
}

/* For the 16-bit formats the sum is rounded to odd, which makes the second rounding harmless. */
REAL(fused)
{
    if (mode->bits >= 32)
        return mode->bits == 64 ? fma(a, b, c) : fmaf((float)a, (float)b, (float)c);
    double exact = a * b;
    double total = exact + c;
    double from_c = total - exact;
    double lost = (exact - (total - from_c)) + (c - from_c);
    if (!isfinite(total) || lost == 0 || f64_result(total) % 2)
        return total;
    return nextafter(total, lost > 0 ? INFINITY : -INFINITY);
}

REAL(ratio)
{
    return a / b;
}

/* The card multiplies by a reciprocal, which underflows for the largest divisors. */
REAL(fast_ratio)
{
    return fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
}

REAL(reciprocal)
{
    return 1 / a;
}

REAL(square_root)
{
    return sqrt(a);
}

REAL(reciprocal_root)
{
    return 1 / sqrt(a);
}

REAL(sine)
{
    return sin(a);
}

REAL(cosine)
{
    return cos(a);
}

REAL(logarithm)
{
    return log2(a);
}

REAL(power_of_two)
{
    return exp2(a);
}

REAL(hyperbolic_tangent)
{
    return tanh(a);
}

static double extreme(const struct mode *mode, double a, double b, bool largest)
{
    if (mode->variant & PROPAGATE_NAN && (isnan(a) || isnan(b)))
        return NAN;
    bool signs_differ = !signbit(a) != !signbit(b);
    if (mode->variant & MAGNITUDES) {
        a = fabs(a);
        b = fabs(b);
    }
    bool a_is_less = a < b || (a == b && signbit(a));
    double chosen = isnan(a) ? b : isnan(b) || a_is_less != largest ? a : b;
    return mode->variant & XOR_SIGNS && signs_differ ? -chosen : chosen;
}

REAL(least)
{
    return extreme(mode, a, b, false);
}

REAL(greatest)
{
    return extreme(mode, a, b, true);
}

LANEWISE(any_format)
{
    const struct type *type = mode->type;
    uint64_t result = 0;
    for (unsigned at = 0; at < type->parts * type->bits; at += type->bits) {
        double value = mode->real(mode, real_from_bits(type, a >> at, mode->flush),
                                  real_from_bits(type, b >> at, mode->flush),
                                  real_from_bits(type, c >> at, mode->flush));
        if (mode->saturate)
            value = clamp_to_unit(value);
        if (mode->relu && value <= 0)
            value = 0;
        result |= real_to_bits(type, value, mode->rounding, mode->flush) << at;
    }
    return result;
}

/* These touch only the sign, so they keep a NaN's payload. */
static uint64_t sign_bits(const struct type *type)
{
    uint64_t sign = type_sign_bit(type);
    return type->parts == 2 ? sign | sign << type->bits : sign;
}

static uint64_t flushed(const struct mode *mode, uint64_t bits)
{
    if (!mode->flush)
        return bits;
    uint64_t low = flush_subnormal(mode->type, bits) & mode->mask;
    if (mode->type->parts == 1)
        return low;
    return low | flush_subnormal(mode->type, bits >> mode->bits) << mode->bits;
}

LANEWISE(flip_sign)
{
    return flushed(mode, a) ^ sign_bits(mode->type);
}

LANEWISE(clear_sign)
{
    return flushed(mode, a) & ~sign_bits(mode->type);
}

LANEWISE(copy_sign)
{
    return (a & sign_bits(mode->type)) | (b & ~sign_bits(mode->type));
}

LANEWISE(add_f32)
{
    return f32_result(as_f32(a) + as_f32(b));
}

LANEWISE(subtract_f32)
{
    return f32_result(as_f32(a) - as_f32(b));
}

LANEWISE(multiply_f32)
{
    return f32_result(as_f32(a) * as_f32(b));
}

LANEWISE(fused_f32)
{
    return f32_result(fmaf(as_f32(a), as_f32(b), as_f32(c)));
}

/* The commonest operations skip the general path when they have no modifiers. */
static const struct {
    real_function *real;
    compute_function *single;
} shortcuts[] = {
    {sum, add_f32},
    {difference, subtract_f32},
    {product, multiply_f32},
    {fused, fused_f32},
};

static struct instruction take_modifiers(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    if (in.mode.bits < 16 || in.mode.type == &ptx_types[TYPE_TF32])
        decoder_reject(decoder, NULL);
    decoder_take_choice(decoder, "approx full");
    in.mode.flush = decoder_take(decoder, "ftz");
    in.mode.saturate = decoder_take(decoder, "sat");
    in.mode.relu = decoder_take(decoder, "relu");
    int rounding = decoder_take_choice(decoder, "rn rz rm rp");
    if (rounding > ROUND_NEAREST) {
        in.mode.rounding = (uint8_t)rounding;
        in.run = ptx_run_rounded;
    }
    return in;
}

static void decode_float(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = take_modifiers(decoder, opcode);
    bool plain = !in.mode.flush && !in.mode.saturate && !in.mode.relu;
    for (size_t i = 0; i < COUNT_OF(shortcuts); i++) {
        if (plain && in.mode.type == &ptx_types[TYPE_F32] && shortcuts[i].real == opcode->real)
            in.compute = shortcuts[i].single;
    }
    decoder_finish_arithmetic(decoder, &in);
}

static void decode_extreme(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = take_modifiers(decoder, opcode);
    in.mode.variant |= decoder_take(decoder, "NaN") ? PROPAGATE_NAN : 0;
    in.mode.variant |= decoder_take(decoder, "abs") ? MAGNITUDES : 0;
    in.mode.variant |= decoder_take(decoder, "xorsign") ? XOR_SIGNS : 0;
    struct operand result = decoder_read_output(decoder);
    in.operands[1] = decoder_read_input(decoder, in.mode.type);
    in.operands[2] = decoder_read_input(decoder, in.mode.type);
    if (!ptx_at(&decoder->lexer, ";")) {
        in.operands[0] = decoder_temporary(decoder, in.mode.bits);
        decoder_emit(decoder, &in);
        in.operands[1] = in.operands[0];
        in.operands[2] = decoder_read_input(decoder, in.mode.type);
    }
    in.operands[0] = result;
    decoder_emit(decoder, &in);
}

#define ROW(name, count, function)                                                                 \
    {                                                                                              \
        name, CLASS_FLOAT, decode_float, count, any_format, .flow = FLOW_MEASURE,                  \
                                                            .real = (function)                     \
    }
#define EXTREME(name, function)                                                                    \
    {                                                                                              \
        name, CLASS_FLOAT, decode_extreme, 2, any_format, .flow = FLOW_MEASURE, .real = (function) \
    }
#define SIGN(name, count, function)                                                                \
    {                                                                                              \
        name, CLASS_FLOAT, decode_float, count, function, .flow = FLOW_MEASURE                     \
    }

const struct opcode ptx_float_opcodes[] = {
    ROW("add", 2, sum),
    ROW("sub", 2, difference),
    ROW("mul", 2, product),
    ROW("fma", 3, fused),
    ROW("mad", 3, fused),
    ROW("div.approx", 2, fast_ratio),
    ROW("div", 2, ratio),
    ROW("rcp", 1, reciprocal),
    ROW("sqrt", 1, square_root),
    ROW("rsqrt", 1, reciprocal_root),
    ROW("sin", 1, sine),
    ROW("cos", 1, cosine),
    ROW("lg2", 1, logarithm),
    ROW("ex2", 1, power_of_two),
    ROW("tanh", 1, hyperbolic_tangent),
    EXTREME("min", least),
    EXTREME("max", greatest),
    SIGN("neg", 1, flip_sign),
    SIGN("abs", 1, clear_sign),
    SIGN("copysign", 2, copy_sign),
    {0},
};
