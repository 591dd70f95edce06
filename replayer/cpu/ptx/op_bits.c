/* Logic, shifts and bit fields. */
#include "replayer/cpu/ptx/lanewise.h"

enum {
    WRAP,
    CLAMP,
};

LANEWISE(bit_and)
{
    return a & b;
}

LANEWISE(bit_or)
{
    return a | b;
}

LANEWISE(bit_xor)
{
    return a ^ b;
}

LANEWISE(bit_not)
{
    return ~a;
}

LANEWISE(is_zero)
{
    return !(a & mode->mask);
}

LANEWISE(lookup_table)
{
    uint64_t result = 0;
    for (unsigned row = 0; row < 8; row++) {
        if (d >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    }
    return result;
}

LANEWISE(shift_left)
{
    return (uint32_t)b < 64 ? a << (b & 63) : 0;
}

LANEWISE(shift_right)
{
    uint64_t fill = a & mode->sign ? UINT64_MAX : 0;
    return ((uint32_t)b < 64 ? (extend(mode, a) ^ fill) >> (b & 63) : 0) ^ fill;
}

static unsigned shift_amount(const struct mode *mode, uint64_t amount)
{
    return mode->variant == CLAMP && (uint32_t)amount > 31 ? 32 : amount & 31;
}

LANEWISE(funnel_left)
{
    return (b << 32 | (uint32_t)a) << shift_amount(mode, c) >> 32;
}

LANEWISE(funnel_right)
{
    return (b << 32 | (uint32_t)a) >> shift_amount(mode, c);
}

LANEWISE(count_ones)
{
    return (uint64_t)__builtin_popcountll(a & mode->mask);
}

static unsigned bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

LANEWISE(count_leading_zeros)
{
    return mode->bits - bit_length(a & mode->mask);
}

LANEWISE(find_highest)
{
    return (uint64_t)bit_length((a & mode->sign ? ~a : a) & mode->mask) - 1;
}

LANEWISE(find_shift_amount)
{
    uint64_t position = find_highest_lane(mode, a, 0, 0, 0);
    return position == UINT64_MAX ? position : mode->bits - 1U - position;
}

LANEWISE(find_nth_set)
{
    int64_t offset = (int32_t)c;
    int64_t step = offset > 0 ? 1 : -1;
    int64_t left = offset * step;
    for (int64_t at = (uint32_t)b; at >= 0 && at < 32; at += step) {
        if ((a >> at & 1) && --left <= 0)
            return (uint64_t)at;
        if (offset == 0)
            break;
    }
    return UINT64_MAX;
}

LANEWISE(reverse_bits)
{
    a = (a & 0x5555555555555555U) << 1 | (a >> 1 & 0x5555555555555555U);
    a = (a & 0x3333333333333333U) << 2 | (a >> 2 & 0x3333333333333333U);
    a = (a & 0x0f0f0f0f0f0f0f0fU) << 4 | (a >> 4 & 0x0f0f0f0f0f0f0f0fU);
    return __builtin_bswap64(a) >> (64 - mode->bits);
}

LANEWISE(extract_field)
{
    unsigned length = c & 0xff;
    uint64_t mask = low_bits(length);
    uint64_t value = shift_right_lane(mode, a, b & 0xff, 0, 0) & mask;
    return mode->sign && (value & ~(mask >> 1)) ? value | ~mask : value;
}

LANEWISE(insert_field)
{
    uint64_t mask = shift_left_lane(mode, low_bits(d & 0xff), c & 0xff, 0, 0);
    return (b & ~mask) | (shift_left_lane(mode, a, c & 0xff, 0, 0) & mask);
}

LANEWISE(extend_field)
{
    return extract_field_lane(mode, a, 0, shift_amount(mode, b), 0);
}

LANEWISE(make_mask)
{
    return low_bits(shift_amount(mode, b)) << shift_amount(mode, a);
}

/* Each named mode of prmt is four ordinary selectors, chosen by the low bits of the third input. */
static const uint16_t mode_selectors[][4] = {
    {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
    {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
    {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
};

LANEWISE(permute_bytes)
{
    uint64_t selectors = mode->variant ? mode_selectors[mode->variant - 1][c & 3] : c;
    uint64_t bytes = b << 32 | (uint32_t)a;
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++, selectors >>= 4) {
        uint64_t byte = bytes >> 8 * (selectors & 7) & 0xff;
        result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

static void decode_permute(struct decoder *decoder, const struct opcode *opcode)
{
    struct opcode row = *opcode;
    row.variant = (uint8_t)(1 + decoder_take_choice(decoder, "f4e b4e rc8 ecl ecr rc16"));
    decode_arithmetic(decoder, &row);
}

#define ROW(name, count, function, how, mode)                                                      \
    {                                                                                              \
        name, CLASS_LOGICAL, decode_arithmetic, count, function, .flow = (how), .variant = (mode)  \
    }

const struct opcode ptx_bit_opcodes[] = {
    ROW("and", 2, bit_and, FLOW_AND, 0),
    ROW("or", 2, bit_or, FLOW_OR, 0),
    ROW("xor", 2, bit_xor, FLOW_XOR, 0),
    ROW("not", 1, bit_not, FLOW_XOR, 0),
    ROW("cnot", 1, is_zero, FLOW_MEASURE, 0),
    ROW("lop3", 4, lookup_table, FLOW_XOR, 0),
    ROW("shl", 2, shift_left, FLOW_SHIFT, 0),
    ROW("shr", 2, shift_right, FLOW_SHIFT, 0),
    ROW("shf.l.wrap", 3, funnel_left, FLOW_SPLICE, WRAP),
    ROW("shf.l.clamp", 3, funnel_left, FLOW_SPLICE, CLAMP),
    ROW("shf.r.wrap", 3, funnel_right, FLOW_SPLICE, WRAP),
    ROW("shf.r.clamp", 3, funnel_right, FLOW_SPLICE, CLAMP),
    ROW("popc", 1, count_ones, FLOW_MEASURE, 0),
    ROW("clz", 1, count_leading_zeros, FLOW_MEASURE, 0),
    ROW("bfind.shiftamt", 1, find_shift_amount, FLOW_MEASURE, 0),
    ROW("bfind", 1, find_highest, FLOW_MEASURE, 0),
    ROW("fns", 3, find_nth_set, FLOW_MEASURE, 0),
    ROW("brev", 1, reverse_bits, FLOW_SHIFT, 0),
    ROW("bfe", 3, extract_field, FLOW_SHIFT, 0),
    ROW("bfi", 4, insert_field, FLOW_SPLICE, 0),
    ROW("szext.wrap", 2, extend_field, FLOW_SHIFT, WRAP),
    ROW("szext.clamp", 2, extend_field, FLOW_SHIFT, CLAMP),
    ROW("bmsk.wrap", 2, make_mask, FLOW_MEASURE, WRAP),
    ROW("bmsk.clamp", 2, make_mask, FLOW_MEASURE, CLAMP),
    {"prmt", CLASS_INTEGER, decode_permute, 3, permute_bytes, .flow = FLOW_SPLICE},
    {0},
};
