/* Quick paths for moves, predicates, and integers of 32 and 64 bits. */
#include "replayer/cpu/ptx/quick/vectors.h"

INLINED bool are_affine(const struct form *a, const struct form *b)
{
    return (a->shape | b->shape) == SHAPE_AFFINE;
}

INLINED bool are_uniform(const struct form *a, const struct form *b)
{
    return form_is_uniform(a) && form_is_uniform(b);
}

/* Sets the result's lanes to an expression of the inputs' lanes a, b and c. */
#define COMPUTE(type, get, put, count, expression)                                                 \
    do {                                                                                           \
        struct lanes rooms[3];                                                                     \
        const type *as = get(frame, in, 1, &rooms[0]);                                             \
        const type *bs = (count) > 1 ? get(frame, in, 2, &rooms[1]) : as;                          \
        const type *cs = (count) > 2 ? get(frame, in, 3, &rooms[2]) : as;                          \
        __typeof__(type) *out = put(frame, in, lanes, marks);                                      \
        ALL_OF(i) {                                                                                \
            MAYBE_UNUSED type a = as[i], b = bs[i], c = cs[i];                                     \
            out[i] = (type)(expression);                                                           \
        }                                                                                          \
    } while (0)

/* Kept apart, so that the affine case needs no stack frame. */
#define BY_LANE(name, count, expression)                                                           \
    OUT_OF_LINE static bool name(struct frame *frame, const struct instruction *in,                \
                                 uint32_t lanes, struct marks marks)                               \
    {                                                                                              \
        if (in->mode.bits == 32)                                                                   \
            COMPUTE(uint32_t, words_of, put_words, count, expression);                             \
        else                                                                                       \
            COMPUTE(uint64_t, wide_of, put_wide, count, expression);                               \
        return true;                                                                               \
    }

BY_LANE(copy_lanes, 1, a)
BY_LANE(add_lanes, 2, a + b)
BY_LANE(subtract_lanes, 2, a - b)
BY_LANE(multiply_lanes, 3, (a * b) + c)
BY_LANE(and_lanes, 2, (a & b))
BY_LANE(or_lanes, 2, a | b)
BY_LANE(xor_lanes, 2, a ^ b)
BY_LANE(not_lanes, 1, ~a)
BY_LANE(left_lanes, 2, (uint32_t)b < 8 * sizeof a ? a << (b & (8 * sizeof a - 1)) : 0)
BY_LANE(right_lanes, 2, (uint32_t)b < 8 * sizeof a ? a >> (b & (8 * sizeof a - 1)) : 0)

#define BEGIN(count, flow)                                                                         \
    struct marks marks;                                                                            \
    if (!begin(frame, in, lanes, count, flow, &marks))                                             \
        return false;                                                                              \
    MAYBE_UNUSED const struct form *first = form_of(frame, in, 1), *second = form_of(frame, in, 2)

QUICK(copy)
{
    BEGIN(1, FLOW_COPY);
    if (first->shape != SHAPE_AFFINE)
        return copy_lanes(frame, in, lanes, marks);
    return put_affine(frame, in, lanes, marks, first->base, first->step, first->row_step);
}

/* As when offsets are added to a pointer. */
INLINED bool add_to_lanes(struct frame *frame, const struct instruction *in, uint32_t lanes,
                          struct marks marks, unsigned operand, uint64_t term)
{
    const uint64_t *values = data_of(frame, in, operand)->of;
    uint64_t *out = put_wide(frame, in, lanes, marks);
    ALL_OF(i)
        out[i] = values[i] + term;
    return true;
}

INLINED bool add_with_flow(struct frame *frame, const struct instruction *in, uint32_t lanes,
                           enum flow flow)
{
    BEGIN(2, flow);
    if (first->shape == SHAPE_WIDE && form_is_uniform(second) && in->mode.bits == 64)
        return add_to_lanes(frame, in, lanes, marks, 1, second->base);
    if (second->shape == SHAPE_WIDE && form_is_uniform(first) && in->mode.bits == 64)
        return add_to_lanes(frame, in, lanes, marks, 2, first->base);
    if (!are_affine(first, second))
        return add_lanes(frame, in, lanes, marks);
    return put_affine(frame, in, lanes, marks, first->base + second->base,
                      first->step + second->step, first->row_step + second->row_step);
}

QUICK(add)
{
    return add_with_flow(frame, in, lanes, FLOW_ADD);
}

QUICK(displace)
{
    return add_with_flow(frame, in, lanes, FLOW_COPY);
}

QUICK(subtract)
{
    BEGIN(2, FLOW_SUBTRACT);
    if (!are_affine(first, second))
        return subtract_lanes(frame, in, lanes, marks);
    return put_affine(frame, in, lanes, marks, first->base - second->base,
                      first->step - second->step, first->row_step - second->row_step);
}

/* A product is affine if one factor is uniform, which makes the terms of the other vanish. */
INLINED bool put_product(struct frame *frame, const struct instruction *in, uint32_t lanes,
                         struct marks marks, const struct form *a, const struct form *b)
{
    const struct form *c = form_of(frame, in, 3);
    return put_affine(frame, in, lanes, marks, a->base * b->base + c->base,
                      a->step * b->base + b->step * a->base + c->step,
                      a->row_step * b->base + b->row_step * a->base + c->row_step);
}

INLINED bool product_is_affine(const struct frame *frame, const struct instruction *in)
{
    const struct form *a = form_of(frame, in, 1);
    const struct form *b = form_of(frame, in, 2);
    return (a->shape | b->shape | form_of(frame, in, 3)->shape) == SHAPE_AFFINE &&
           (form_is_uniform(b) || form_is_uniform(a));
}

QUICK(multiply)
{
    BEGIN(3, in->flow == FLOW_MIX ? FLOW_MIX : FLOW_MULTIPLY_ADD);
    if (!product_is_affine(frame, in))
        return multiply_lanes(frame, in, lanes, marks);
    return put_product(frame, in, lanes, marks, first, second);
}

OUT_OF_LINE static bool multiply_wide_lanes(struct frame *frame, const struct instruction *in,
                                            uint32_t lanes, struct marks marks)
{
    struct lanes rooms[3];
    struct lanes products;
    const uint32_t *a = words_of(frame, in, 1, &rooms[0]);
    const uint32_t *b = words_of(frame, in, 2, &rooms[1]);
    const uint64_t *c = wide_of(frame, in, 3, &rooms[2]);
    if (in->mode.sign) {
        ALL_OF(i)
            products.of[i] = (uint64_t)((int64_t)(int32_t)a[i] * (int32_t)b[i]);
    } else {
        ALL_OF(i)
            products.of[i] = (uint64_t)a[i] * b[i];
    }
    uint64_t *out = put_wide(frame, in, lanes, marks);
    ALL_OF(i)
        out[i] = products.of[i] + c[i];
    return true;
}

/* As when indices are made offsets, by a factor that is a power of two. */
OUT_OF_LINE static bool scale_lanes(struct frame *frame, const struct instruction *in,
                                    uint32_t lanes, struct marks marks)
{
    const uint32_t factor = (uint32_t)form_of(frame, in, 2)->base;
    const uint32_t sign = (uint32_t)in->mode.sign;
    /* Moving the indices up by the sign bit makes them all unsigned. */
    const uint64_t term = form_of(frame, in, 3)->base - (uint64_t)sign * factor;
    const uint32_t *indices = data_of(frame, in, 1)->words;
    const unsigned shift = (unsigned)__builtin_ctz(factor);
    uint32_t moved[WARP_SIZE];
    ALL_OF(i)
        moved[i] = indices[i] ^ sign;
    uint64_t *out = put_wide(frame, in, lanes, marks);
    ALL_OF(i)
        out[i] = ((uint64_t)moved[i] << shift) + term;
    return true;
}

QUICK(multiply_wide)
{
    BEGIN(3, in->flow == FLOW_MIX ? FLOW_MIX : FLOW_MULTIPLY_ADD);
    const struct form *third = form_of(frame, in, 3);
    uint32_t size = (uint32_t)second->base;
    if (first->shape == SHAPE_WORDS && are_uniform(second, third) && (int32_t)size > 0 &&
        !(size & (size - 1)))
        return scale_lanes(frame, in, lanes, marks);
    struct line a;
    if (!form_is_uniform(second) || third->shape != SHAPE_AFFINE ||
        !extend_line(frame, first, in->mode.sign, &a))
        return multiply_wide_lanes(frame, in, lanes, marks);
    uint64_t factor = extend(&in->mode, second->base);
    return put_affine(frame, in, lanes, marks, (uint64_t)a.base * factor + third->base,
                      (uint64_t)a.step * factor + third->step,
                      (uint64_t)a.row_step * factor + third->row_step);
}

QUICK(shift_left)
{
    BEGIN(2, FLOW_SHIFT);
    uint32_t by = (uint32_t)second->base;
    if (first->shape != SHAPE_AFFINE || !form_is_uniform(second) || by >= 64)
        return left_lanes(frame, in, lanes, marks);
    return put_affine(frame, in, lanes, marks, first->base << by, first->step << by,
                      first->row_step << by);
}

INLINED bool put_computed(struct frame *frame, const struct instruction *in, uint32_t lanes,
                          struct marks marks, uint64_t a, uint64_t b)
{
    uint64_t value = compute_one(in, &in->mode, (uint64_t[]){a, b, 0, 0});
    return put_affine(frame, in, lanes, marks, value, 0, 0);
}

/* Whether all lanes agree from that bit up, as a thread's index does from the bits of its warp. */
INLINED bool agree_from(const struct frame *frame, const struct form *form, uint32_t bit)
{
    struct line line;
    return bit < 32 && extend_line(frame, form, false, &line) && !((line.low ^ line.high) >> bit);
}

QUICK(shift_right)
{
    BEGIN(2, FLOW_SHIFT);
    if (are_uniform(first, second) || (in->mode.bits == 32 && form_is_uniform(second) &&
                                       agree_from(frame, first, (uint32_t)second->base)))
        return put_computed(frame, in, lanes, marks, first->base, second->base);
    if (!in->mode.sign)
        return right_lanes(frame, in, lanes, marks);
    if (in->mode.bits == 32)
        COMPUTE(uint32_t, words_of, put_words, 2, (int32_t)a >> (b < 31 ? b : 31));
    else
        COMPUTE(uint64_t, wide_of, put_wide, 2, (int64_t)a >> ((uint32_t)b < 63 ? b & 63 : 63));
    return true;
}

QUICK(bit_and)
{
    BEGIN(2, FLOW_AND);
    if (are_uniform(first, second))
        return put_affine(frame, in, lanes, marks, first->base & second->base, 0, 0);
    uint32_t mask = (uint32_t)second->base;
    if (in->mode.bits == 32 && form_is_uniform(second) && !(mask & (mask + 1)) &&
        agree_from(frame, first, (uint32_t)__builtin_popcount(mask)))
        return put_affine(frame, in, lanes, marks, first->base & mask, first->step,
                          first->row_step);
    return and_lanes(frame, in, lanes, marks);
}

#define LOGIC(name, count, flow, by_lane)                                                          \
    QUICK(name)                                                                                    \
    {                                                                                              \
        BEGIN(count, flow);                                                                        \
        if (are_uniform(first, second))                                                            \
            return put_computed(frame, in, lanes, marks, first->base, second->base);               \
        return by_lane(frame, in, lanes, marks);                                                   \
    }

#define EXTREME(name, relation)                                                                    \
    BY_LANE(name##_lanes, 2,                                                                       \
            (__typeof__(a))(a ^ in->mode.sign) relation(__typeof__(a))(b ^ in->mode.sign) ? a : b) \
    LOGIC(name, 2, FLOW_MIX, name##_lanes)

LOGIC(bit_or, 2, FLOW_OR, or_lanes)
LOGIC(bit_xor, 2, FLOW_XOR, xor_lanes)
LOGIC(bit_not, 1, FLOW_XOR, not_lanes)
EXTREME(minimum, <)
EXTREME(maximum, >)

QUICK(multiply_high)
{
    BEGIN(2, FLOW_MIX);
    if (are_uniform(first, second))
        return put_computed(frame, in, lanes, marks, first->base, second->base);
    if (in->mode.sign)
        COMPUTE(uint32_t, words_of, put_words, 2, ((int64_t)(int32_t)a * (int32_t)b) >> 32);
    else
        COMPUTE(uint32_t, words_of, put_words, 2, ((uint64_t)a * b) >> 32);
    return true;
}

QUICK(select_input)
{
    BEGIN(3, FLOW_SELECT);
    uint32_t firsts = mask_of(frame, in, 3);
    const struct form *only = !(lanes & ~firsts) ? first : !(lanes & firsts) ? second : NULL;
    if (only && only->shape == SHAPE_AFFINE)
        return put_affine(frame, in, lanes, marks, only->base, only->step, only->row_step);
    if (in->mode.bits == 32)
        COMPUTE(uint32_t, words_of, put_words, 2, (firsts & lane_bits[i]) ? a : b);
    else
        COMPUTE(uint64_t, wide_of, put_wide, 2, (firsts & lane_bits[i]) ? a : b);
    return true;
}

QUICK(select_single)
{
    struct lanes rooms[2];
    if (RARELY(frame->machine->on_non_finite)) {
        uint32_t firsts = mask_of(frame, in, 3);
        const uint32_t *a = words_of(frame, in, 1, &rooms[0]);
        const uint32_t *b = words_of(frame, in, 2, &rooms[1]);
        if (IS_NON_FINITE(frame, a, lanes & firsts, SINGLE_EXPONENT) ||
            IS_NON_FINITE(frame, b, lanes & ~firsts, SINGLE_EXPONENT))
            return false;
    }
    return select_input(frame, in, lanes);
}

/* Between 32 and 64 bits, a pointer keeps its origin if it keeps its value. */
QUICK(resize)
{
    const struct form *first = form_of(frame, in, 1);
    bool narrows = in->mode.bits == 64;
    struct line line;
    bool is_line = extend_line(frame, first, !narrows && in->mode.sign, &line);
    if (first->origin && !(is_line && line.low >= 0 &&
                           (!narrows || !((first->base | first->step | first->row_step) >> 31))))
        return false;
    struct marks marks;
    if (!begin(frame, in, lanes, 1, FLOW_COPY, &marks))
        return false;
    if (is_line)
        return put_affine(frame, in, lanes, marks, (uint64_t)line.base, (uint64_t)line.step,
                          (uint64_t)line.row_step);
    struct lanes room;
    uint32_t words[WARP_SIZE];
    copy_vectors(words, words_of(frame, in, 1, &room), sizeof words);
    if (narrows) {
        copy_vectors(put_words(frame, in, lanes, marks), words, sizeof words);
        return true;
    }
    const uint64_t sign = in->mode.sign;
    uint64_t *out = put_wide(frame, in, lanes, marks);
    ALL_OF(i)
        out[i] = (words[i] ^ sign) - sign;
    return true;
}

INLINED uint32_t holding(const struct instruction *in, uint32_t less, uint32_t greater)
{
    unsigned outcomes = in->mode.variant;
    return (outcomes & IS_LESS ? less : 0) | (outcomes & IS_GREATER ? greater : 0) |
           (outcomes & IS_EQUAL ? ~(less | greater) : 0);
}

#define ORDER(type, get)                                                                           \
    do {                                                                                           \
        const type sign = (type)in->mode.sign;                                                     \
        const type *a = get(frame, in, 1, &rooms[0]);                                              \
        const type *b = get(frame, in, 2, &rooms[1]);                                              \
        ALL_OF(i) {                                                                                \
            less |= (a[i] ^ sign) < (b[i] ^ sign) ? lane_bits[i] : 0;                              \
            greater |= (a[i] ^ sign) > (b[i] ^ sign) ? lane_bits[i] : 0;                           \
        }                                                                                          \
    } while (0)

OUT_OF_LINE static bool compare_lanes(struct frame *frame, const struct instruction *in,
                                      uint32_t lanes, struct marks marks)
{
    struct lanes rooms[2];
    uint32_t less = 0;
    uint32_t greater = 0;
    if (frame->rows->is_block)
        return false;
    if (in->mode.bits == 32)
        ORDER(uint32_t, words_of);
    else
        ORDER(uint64_t, wide_of);
    return put_mask(frame, in, lanes, marks, holding(in, less, greater));
}

INLINED bool line_to_compare(const struct frame *frame, const struct instruction *in,
                             const struct form *form, struct line *line)
{
    if (in->mode.bits == 32)
        return extend_line(frame, form, in->mode.sign, line);
    if (form->shape != SHAPE_AFFINE || form->base >> 60 || (form->step | form->row_step) >> 31)
        return false;
    *line = line_of(frame->rows, (int64_t)form->base, (int64_t)form->step, (int64_t)form->row_step);
    return true;
}

QUICK(compare)
{
    BEGIN(2, FLOW_MEASURE);
    struct line a;
    struct line b;
    if (!line_to_compare(frame, in, first, &a) || !line_to_compare(frame, in, second, &b))
        return compare_lanes(frame, in, lanes, marks);
    unsigned possible = (a.low < b.high ? IS_LESS : 0) | (a.high > b.low ? IS_GREATER : 0) |
                        (a.low <= b.high && a.high >= b.low ? IS_EQUAL : 0);
    unsigned holds = possible & in->mode.variant;
    if (holds && holds != possible)
        return compare_lanes(frame, in, lanes, marks);
    return put_mask(frame, in, lanes, marks, holds ? ALL_LANES : 0);
}

#define PREDICATE(name, count, flow, expression)                                                   \
    QUICK(name)                                                                                    \
    {                                                                                              \
        BEGIN(count, flow);                                                                        \
        MAYBE_UNUSED uint32_t a = mask_of(frame, in, 1), b = mask_of(frame, in, count);            \
        return put_mask(frame, in, lanes, marks, expression);                                      \
    }

PREDICATE(both, 2, FLOW_AND, (a & b))
PREDICATE(either, 2, FLOW_OR, a | b)
PREDICATE(only_one, 2, FLOW_XOR, a ^ b)
PREDICATE(opposite, 1, FLOW_XOR, ~a)
PREDICATE(same, 1, FLOW_COPY, a)

static const struct {
    const char *name;
    quick_function *for_words, *for_wide, *for_predicates;
    bool takes_floats;
} paths[] = {
    {"mov", copy, copy, same, true},
    {"selp", select_input, select_input, NULL, false},
    {"cvta", displace, displace, NULL, false},
    {"add", add, add, NULL, false},
    {"sub", subtract, subtract, NULL, false},
    {"mul.lo", multiply, multiply, NULL, false},
    {"mad.lo", multiply, multiply, NULL, false},
    {"mul.hi", multiply_high, NULL, NULL, false},
    {"shl", shift_left, shift_left, NULL, false},
    {"shr", shift_right, shift_right, NULL, false},
    {"and", bit_and, bit_and, both, false},
    {"or", bit_or, bit_or, either, false},
    {"xor", bit_xor, bit_xor, only_one, false},
    {"not", bit_not, bit_not, opposite, false},
    {"min", minimum, minimum, NULL, false},
    {"max", maximum, maximum, NULL, false},
};

quick_function *FOR_THIS_SET(quick_integer)(const struct instruction *in)
{
    const struct mode *mode = &in->mode;
    unsigned bits = mode->bits;
    unsigned result_bits = in->operands[0].bits;
    bool is_integer = mode->type->class != CLASS_FLOAT;
    if (mode->type->parts != 1 || mode->relu || in->flow == FLOW_PACK)
        return NULL;
    if (is_named(in, "setp") && is_integer && bits >= 32 && result_bits == 1)
        return compare;
    if ((is_named(in, "mul.wide") || is_named(in, "mad.wide")) && bits == 32 && result_bits == 64)
        return multiply_wide;
    if (in->flow == FLOW_RESIZE && bits + result_bits == 96 && in->operands[1].bits == bits &&
        mode->result_type->bits == result_bits)
        return resize;
    if (is_named(in, "selp") && !is_integer && bits == 32 && result_bits == 32)
        return select_single;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (!is_named(in, paths[i].name) || !(is_integer || paths[i].takes_floats) ||
            result_bits > bits || (result_bits == 1) != (bits == 1))
            continue;
        return bits == 32   ? paths[i].for_words
               : bits == 64 ? paths[i].for_wide
               : bits == 1  ? paths[i].for_predicates
                            : NULL;
    }
    return NULL;
}
