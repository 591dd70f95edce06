/* Integer arithmetic. One function serves every width: only the low bits of a result count. */
#include "replayer/cpu/ptx/lanewise.h"

__extension__ typedef unsigned __int128 uint128;
__extension__ typedef __int128 int128;

static int64_t extend_signed(const struct mode *mode, uint64_t value)
{
    return (int64_t)extend(mode, value);
}

static uint64_t saturate_s32(int64_t value)
{
    return (uint64_t)(value > INT32_MAX ? INT32_MAX : value < INT32_MIN ? INT32_MIN : value);
}

LANEWISE(add)
{
    return a + b;
}

LANEWISE(subtract)
{
    return a - b;
}

LANEWISE(add_saturated)
{
    return saturate_s32((int64_t)(int32_t)a + (int32_t)b);
}

LANEWISE(subtract_saturated)
{
    return saturate_s32((int64_t)(int32_t)a - (int32_t)b);
}

LANEWISE(negate)
{
    return 0 - a;
}

LANEWISE(absolute)
{
    return a & mode->sign ? 0 - a : a;
}

LANEWISE(minimum)
{
    uint64_t least = ordered(mode, a) < ordered(mode, b) ? a : b;
    return mode->relu && (least & mode->sign) ? 0 : least;
}

LANEWISE(maximum)
{
    uint64_t most = ordered(mode, a) > ordered(mode, b) ? a : b;
    return mode->relu && (most & mode->sign) ? 0 : most;
}

/* The products serve mul too, whose third input is zero. */
LANEWISE(multiply_low)
{
    return a * b + c;
}

LANEWISE(multiply_wide)
{
    return extend(mode, a) * extend(mode, b) + c;
}

LANEWISE(multiply_high)
{
    if (mode->bits < 64)
        return (extend(mode, a) * extend(mode, b) >> mode->bits) + c;
    uint128 product = mode->sign ? (uint128)((int128)(int64_t)a * (int64_t)b) : (uint128)a * b;
    return (uint64_t)(product >> 64) + c;
}

LANEWISE(multiply_high_saturated)
{
    return add_saturated_lane(mode, multiply_high_lane(mode, a, b, 0, 0), c, 0, 0);
}

LANEWISE(multiply_24_low)
{
    const struct mode narrow = {.mask = 0xffffff, .sign = mode->sign ? 0x800000 : 0};
    return multiply_wide_lane(&narrow, a, b, c, 0);
}

LANEWISE(multiply_24_high)
{
    return (multiply_24_low_lane(mode, a, b, 0, 0) >> 16) + c;
}

LANEWISE(multiply_24_high_saturated)
{
    return add_saturated_lane(mode, multiply_24_high_lane(mode, a, b, 0, 0), c, 0, 0);
}

LANEWISE(add_absolute_difference)
{
    return c + (ordered(mode, a) < ordered(mode, b) ? b - a : a - b);
}

/* PTX leaves division by zero to the machine, which does not trap. */
LANEWISE(quotient)
{
    if (!(b & mode->mask))
        return UINT64_MAX;
    if (!mode->sign)
        return (a & mode->mask) / (b & mode->mask);
    int64_t divisor = extend_signed(mode, b);
    return divisor == -1 ? 0 - a : (uint64_t)(extend_signed(mode, a) / divisor);
}

LANEWISE(remainder_of)
{
    return a - quotient_lane(mode, a, b, 0, 0) * b;
}

LANEWISE(add_with_carry)
{
    return a + b + (c & 1);
}

LANEWISE(carry_out)
{
    return (uint64_t)(((uint128)(a & mode->mask) + (b & mode->mask) + (c & 1)) >> mode->bits);
}

enum {
    DOT_FOUR,
    DOT_TWO_LOW,
    DOT_TWO_HIGH,
};

static uint64_t field(uint64_t word, unsigned index, unsigned bits, const struct type *type)
{
    const struct mode part = {.mask = low_bits(bits),
                              .sign = (uint64_t)(type->class == CLASS_SIGNED) << (bits - 1)};
    return extend(&part, word >> index * bits);
}

/* The second input's type is kept as the result type. */
LANEWISE(dot_product)
{
    unsigned terms = mode->variant == DOT_FOUR ? 4 : 2;
    unsigned skipped = mode->variant == DOT_TWO_HIGH ? 2 : 0;
    for (unsigned i = 0; i < terms; i++)
        c += field(a, i, 32 / terms, mode->type) * field(b, skipped + i, 8, mode->result_type);
    return c;
}

static void decode_dot_product(struct decoder *decoder, const struct opcode *opcode)
{
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    in.mode.result_type = decoder_take_type(decoder);
    decoder_finish_arithmetic(decoder, &in);
}

enum {
    ACCUMULATE = 8,
};

/* The variant holds the number of fields. The second input's type is kept as the result type. */
LANEWISE(field_differences)
{
    unsigned count = mode->variant % ACCUMULATE;
    unsigned bits = 32 / count;
    uint64_t result = mode->variant & ACCUMULATE ? c : 0;
    for (unsigned i = 0; i < count; i++) {
        uint64_t distance = (uint64_t)llabs(
            (int64_t)(field(a, i, bits, mode->type) - field(b, i, bits, mode->result_type)));
        result += mode->variant & ACCUMULATE ? distance : (distance & low_bits(bits)) << i * bits;
    }
    return result;
}

static void decode_field_differences(struct decoder *decoder, const struct opcode *opcode)
{
    decoder_take_type(decoder);
    decode_dot_product(decoder, opcode);
}

/* For operations that also come as .s16x2 and .u16x2, where each half is done alone. */
static void decode_halves(struct decoder *decoder, const struct opcode *opcode)
{
    const struct type *word = &ptx_types[TYPE_U32];
    struct instruction in = decoder_operation_of(decoder, opcode, decoder_take_type(decoder));
    in.mode.relu = opcode->compute != add && decoder_take(decoder, "relu");
    if (in.mode.type->parts == 1) {
        decoder_finish_arithmetic(decoder, &in);
        return;
    }
    struct operand result = decoder_read_output(decoder);
    struct operand sixteen = decoder_constant(decoder, 16);
    struct operand low = in.operands[0] = decoder_temporary(decoder, 32);
    for (int i = 1; i <= 2; i++)
        in.operands[i] = decoder_read_input(decoder, word);
    decoder_emit(decoder, &in);
    for (int i = 1; i <= 2; i++) {
        struct operand shift[] = {decoder_temporary(decoder, 32), in.operands[i], sixteen};
        decoder_emit_operation(decoder, "shr", word, shift);
        in.operands[i] = shift[0];
    }
    struct operand high = in.operands[0] = decoder_temporary(decoder, 32);
    decoder_emit(decoder, &in);
    decoder_emit_operation(decoder, "bfi", word,
                           (struct operand[]){result, high, low, sixteen, sixteen});
}

enum {
    CARRY_IN = 1,
    CARRY_OUT = 2,
    SUBTRACTS = 4,
};

/*
 * The carry flag is one more register. Subtraction adds the complement, so it leaves the flag set
 * when there is no borrow. The PTX manual says the opposite, but nvcc's own 128-bit division
 * follows subc.cc with addc and works only this way.
 */
static void decode_carry_chain(struct decoder *decoder, const struct opcode *opcode)
{
    const struct type *type = decoder_take_type(decoder);
    if (!decoder->carry.is_register)
        decoder->carry = decoder_new_register(decoder, 1);
    struct operand result = decoder_read_output(decoder);
    struct instruction in = decoder_operation_of(decoder, opcode, type);
    in.operands[1] = decoder_read_input(decoder, type);
    in.operands[2] = decoder_read_input(decoder, type);
    if (opcode->inputs == 3) {
        struct operand product[] = {decoder_temporary(decoder, type->bits), in.operands[1],
                                    in.operands[2]};
        int half = decoder_take_choice(decoder, "lo hi");
        decoder_emit_operation(decoder, half == 1 ? "mul.hi" : "mul.lo", type, product);
        in.operands[1] = product[0];
        in.operands[2] = decoder_read_input(decoder, type);
    }
    if (opcode->variant & SUBTRACTS) {
        struct operand complement[] = {decoder_temporary(decoder, type->bits), in.operands[2]};
        decoder_emit_operation(decoder, "not", type, complement);
        in.operands[2] = complement[0];
        in.operands[3] = decoder_constant(decoder, 1);
    }
    in.count = 3;
    if (opcode->variant & CARRY_IN)
        in.operands[3] = decoder->carry;
    if (!(opcode->variant & CARRY_OUT)) {
        in.operands[0] = result;
        decoder_emit(decoder, &in);
        return;
    }
    struct operand sum = in.operands[0] = decoder_temporary(decoder, type->bits);
    decoder_emit(decoder, &in);
    in.compute = carry_out;
    in.operands[0] = decoder->carry;
    decoder_emit(decoder, &in);
    decoder_emit_operation(decoder, "mov", type, (struct operand[]){result, sum});
}

#define PLAIN(name, count, function, how)                                                          \
    {                                                                                              \
        name, CLASS_INTEGER, decode_arithmetic, count, function, .flow = (how)                     \
    }
#define HALVES(name, function, how)                                                                \
    {                                                                                              \
        name, CLASS_INTEGER, decode_halves, 2, function, .flow = (how)                             \
    }
#define CARRY(name, count, carry)                                                                  \
    {                                                                                              \
        name, CLASS_INTEGER, decode_carry_chain, count, add_with_carry, .variant = (carry)         \
    }
#define DOT(name, terms)                                                                           \
    {                                                                                              \
        name, CLASS_INTEGER, decode_dot_product, 3, dot_product, .variant = (terms)                \
    }
#define DIFFERENCES(name, fields)                                                                  \
    {                                                                                              \
        name, CLASS_INTEGER, decode_field_differences, 3, field_differences, .variant = (fields)   \
    }

const struct opcode ptx_integer_opcodes[] = {
    CARRY("add.cc", 2, CARRY_OUT),
    CARRY("addc.cc", 2, CARRY_IN | CARRY_OUT),
    CARRY("addc", 2, CARRY_IN),
    CARRY("sub.cc", 2, SUBTRACTS | CARRY_OUT),
    CARRY("subc.cc", 2, SUBTRACTS | CARRY_IN | CARRY_OUT),
    CARRY("subc", 2, SUBTRACTS | CARRY_IN),
    CARRY("mad.cc", 3, CARRY_OUT),
    CARRY("madc.cc", 3, CARRY_IN | CARRY_OUT),
    CARRY("madc", 3, CARRY_IN),
    PLAIN("add.sat", 2, add_saturated, FLOW_MIX),
    HALVES("add", add, FLOW_ADD),
    PLAIN("sub.sat", 2, subtract_saturated, FLOW_MIX),
    PLAIN("sub", 2, subtract, FLOW_SUBTRACT),
    PLAIN("mul.lo", 2, multiply_low, FLOW_MIX),
    PLAIN("mul.hi", 2, multiply_high, FLOW_MIX),
    PLAIN("mul.wide", 2, multiply_wide, FLOW_MIX),
    PLAIN("mad.lo", 3, multiply_low, FLOW_MULTIPLY_ADD),
    PLAIN("mad.hi.sat", 3, multiply_high_saturated, FLOW_MIX),
    PLAIN("mad.hi", 3, multiply_high, FLOW_MIX),
    PLAIN("mad.wide", 3, multiply_wide, FLOW_MULTIPLY_ADD),
    PLAIN("mul24.lo", 2, multiply_24_low, FLOW_MIX),
    PLAIN("mul24.hi", 2, multiply_24_high, FLOW_MIX),
    PLAIN("mad24.lo", 3, multiply_24_low, FLOW_MULTIPLY_ADD),
    PLAIN("mad24.hi.sat", 3, multiply_24_high_saturated, FLOW_MIX),
    PLAIN("mad24.hi", 3, multiply_24_high, FLOW_MIX),
    PLAIN("sad", 3, add_absolute_difference, FLOW_MIX),
    PLAIN("div", 2, quotient, FLOW_MIX),
    PLAIN("rem", 2, remainder_of, FLOW_MIX),
    PLAIN("abs", 1, absolute, FLOW_MIX),
    PLAIN("neg", 1, negate, FLOW_MIX),
    HALVES("min", minimum, FLOW_MIX),
    HALVES("max", maximum, FLOW_MIX),
    DOT("dp4a", DOT_FOUR),
    DOT("dp2a.lo", DOT_TWO_LOW),
    DOT("dp2a.hi", DOT_TWO_HIGH),
    DIFFERENCES("vabsdiff2.add", 2 | ACCUMULATE),
    DIFFERENCES("vabsdiff2", 2),
    DIFFERENCES("vabsdiff4.add", 4 | ACCUMULATE),
    DIFFERENCES("vabsdiff4", 4),
    {0},
};
