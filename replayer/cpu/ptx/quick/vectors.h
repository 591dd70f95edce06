/* What the quick paths share. Their loops over lanes are meant to be vectorised. */
#pragma once

#include "replayer/cpu/ptx/lanewise.h"
#include "replayer/cpu/ptx/machine.h"

#define JOINED(name, set) name##_##set
#define FOR_SET(name, set) JOINED(name, set)
#define FOR_THIS_SET(name) FOR_SET(name, INSTRUCTION_SET)

#define SINGLE_EXPONENT 0x7f800000U

#define ALL_OF(lane) INDEPENDENT_ITERATIONS for (uint32_t lane = 0; lane < WARP_SIZE; (lane)++)
#define QUICK(name)                                                                                \
    static bool name(struct frame *frame, const struct instruction *in, uint32_t lanes)

/* Each gives NULL where it has no path. */
quick_function *FOR_THIS_SET(quick_integer)(const struct instruction *in);
quick_function *FOR_THIS_SET(quick_float)(const struct instruction *in);
quick_function *FOR_THIS_SET(quick_load)(const struct instruction *in);
quick_function *FOR_THIS_SET(quick_store)(const struct instruction *in);
quick_function *FOR_THIS_SET(quick_collective)(const struct instruction *in);

/* Gives the result its sources. False, with nothing changed, if that needs the general code. */
bool FOR_THIS_SET(pass_sources)(struct frame *frame, const struct instruction *in);

#define EIGHT_BITS(from)                                                                           \
    1U << (from), 2U << (from), 4U << (from), 8U << (from), 16U << (from), 32U << (from),          \
        64U << (from), 128U << (from)

static const _Alignas(32) uint32_t lane_bits[WARP_SIZE] = {EIGHT_BITS(0), EIGHT_BITS(8),
                                                           EIGHT_BITS(16), EIGHT_BITS(24)};

/*
 * For copies. A memcpy may use a string instruction that is slow to start, or narrower stores,
 * which stall the vector load that follows.
 */
typedef uint32_t eight_words __attribute__((vector_size(32), aligned(1), may_alias));

INLINED void copy_vectors(void *to, const void *from, size_t size)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < size / sizeof(eight_words); i++)
        ((eight_words *)to)[i] = ((const eight_words *)from)[i];
}

INLINED struct form *form_of(const struct frame *frame, const struct instruction *in,
                             unsigned operand)
{
    return &frame->forms[in->forms[operand]];
}

INLINED struct lanes *data_of(const struct frame *frame, const struct instruction *in,
                              unsigned operand)
{
    return &frame->registers[in->forms[operand]];
}

INLINED struct source *sources_of(const struct frame *frame, const struct instruction *in,
                                  unsigned operand)
{
    return frame->shadows[in->forms[operand]].sources;
}

/* These give an operand's lanes, in `room` if it does not hold them that way itself. */

INLINED const uint32_t *words_of(const struct frame *frame, const struct instruction *in,
                                 unsigned operand, struct lanes *room)
{
    const struct form *form = form_of(frame, in, operand);
    if (form->shape == SHAPE_WORDS)
        return data_of(frame, in, operand)->words;
    const struct rows *rows = frame->rows;
    uint32_t base = (uint32_t)form->base;
    uint32_t step = (uint32_t)form->step;
    uint32_t row_step = (uint32_t)form->row_step;
    if (form->shape == SHAPE_WIDE) {
        const uint64_t *wide = data_of(frame, in, operand)->of;
        ALL_OF(i)
            room->words[i] = (uint32_t)wide[i];
    } else if (form->shape == SHAPE_MASK) {
        ALL_OF(i)
            room->words[i] = (base & lane_bits[i]) != 0;
    } else if (step | row_step) {
        ALL_OF(i)
            room->words[i] = base + step * rows->column[i] + row_step * rows->row[i];
    } else {
        ALL_OF(i)
            room->words[i] = base;
    }
    return room->words;
}

const uint64_t *FOR_THIS_SET(widen)(const struct form *form, const struct lanes *data,
                                    const struct rows *rows, struct lanes *room);

INLINED const uint64_t *wide_of(const struct frame *frame, const struct instruction *in,
                                unsigned operand, struct lanes *room)
{
    const struct form *form = form_of(frame, in, operand);
    if (form->shape == SHAPE_WIDE)
        return data_of(frame, in, operand)->of;
    if (!in->operands[operand].is_register)
        return frame->function->constants.items[in->operands[operand].index].of;
    return FOR_THIS_SET(widen)(form, data_of(frame, in, operand), frame->rows, room);
}

INLINED uint32_t mask_of(const struct frame *frame, const struct instruction *in, unsigned operand)
{
    const struct form *form = form_of(frame, in, operand);
    if (form->shape == SHAPE_MASK)
        return (uint32_t)form->base;
    struct lanes room;
    const uint32_t *words = words_of(frame, in, operand, &room);
    uint32_t mask = 0;
    ALL_OF(i)
        mask |= (0 - (words[i] & 1)) & lane_bits[i];
    return mask;
}

/* What a result carries beside its bits. */
struct marks {
    bool sourced;
    uint16_t origin;
};

INLINED struct form *mark(const struct frame *frame, const struct instruction *in, unsigned operand,
                          uint32_t lanes, enum form_shape shape, struct marks marks)
{
    struct form *form = form_of(frame, in, operand);
    form->set = lanes;
    form->shape = (uint8_t)shape;
    form->sourced = marks.sourced;
    form->origin = marks.origin;
    return form;
}

INLINED bool put_affine(const struct frame *frame, const struct instruction *in, uint32_t lanes,
                        struct marks marks, uint64_t base, uint64_t step, uint64_t row_step)
{
    struct form *form = mark(frame, in, 0, lanes, SHAPE_AFFINE, marks);
    form->base = base;
    form->step = step;
    form->row_step = row_step;
    return true;
}

INLINED bool put_mask(const struct frame *frame, const struct instruction *in, uint32_t lanes,
                      struct marks marks, uint32_t mask)
{
    mark(frame, in, 0, lanes, SHAPE_MASK, marks)->base = mask;
    return true;
}

/* These return the result's lanes to be filled. An input of the same width may lie there. */

INLINED uint32_t *put_words(const struct frame *frame, const struct instruction *in, uint32_t lanes,
                            struct marks marks)
{
    mark(frame, in, 0, lanes, SHAPE_WORDS, marks);
    return data_of(frame, in, 0)->words;
}

INLINED uint64_t *put_wide(const struct frame *frame, const struct instruction *in, uint32_t lanes,
                           struct marks marks)
{
    mark(frame, in, 0, lanes, SHAPE_WIDE, marks);
    return data_of(frame, in, 0)->of;
}

void FOR_THIS_SET(put_values)(struct frame *frame, const struct instruction *in, unsigned operand,
                              uint32_t lanes, struct marks marks, const uint64_t *values);

/* Whether a watcher wants to see a result, because a lane has that whole exponent set. */
#define IS_NON_FINITE(frame, results, lanes, exponent)                                             \
    (RARELY((frame)->machine->on_non_finite) && __extension__({                                    \
         uint32_t found = 0;                                                                       \
         ALL_OF(each)                                                                              \
             found |= ~(results)[each] & (exponent) ? 0 : lane_bits[each];                         \
         found &(lanes);                                                                           \
     }))

/* As in flow.c, for the flows in which the values play no part. */
INLINED bool pass_origin(enum flow flow, uint16_t a, uint16_t b, uint16_t c, uint16_t *origin)
{
    switch (flow) {
    case FLOW_MEASURE:
        *origin = ORIGIN_NONE;
        return true;
    case FLOW_COPY:
        *origin = a;
        return true;
    case FLOW_ADD:
        *origin = a && b ? ORIGIN_MANGLED : a | b;
        return true;
    case FLOW_MULTIPLY_ADD:
        *origin = a || b ? ORIGIN_MANGLED : c;
        return true;
    case FLOW_SUBTRACT:
        *origin = a == b && a != ORIGIN_MANGLED ? ORIGIN_NONE : b ? ORIGIN_MANGLED : a;
        return true;
    case FLOW_SELECT:
        *origin = a;
        return a == b;
    case FLOW_RESIZE:
    case FLOW_AND:
    case FLOW_OR:
    case FLOW_XOR:
        return false;
    default:
        *origin = ORIGIN_MANGLED;
        return true;
    }
}

/* Starts an arithmetic instruction, which must not decline once this has succeeded. */
INLINED bool begin(struct frame *frame, const struct instruction *in, uint32_t lanes,
                   unsigned count, enum flow flow, struct marks *marks)
{
    const struct form *a = form_of(frame, in, 1);
    const struct form *b = count > 1 ? form_of(frame, in, 2) : a;
    const struct form *c = count > 2 ? form_of(frame, in, 3) : a;
    const struct form *d = count > 3 ? form_of(frame, in, 4) : a;
    if (RARELY(lanes & ~(a->set & b->set & c->set & d->set)))
        return false;
    *marks = (struct marks){0};
    if ((a->origin | b->origin | c->origin | d->origin) &&
        !pass_origin(flow, a->origin, count > 1 ? b->origin : 0, count > 2 ? c->origin : 0,
                     &marks->origin))
        return false;
    marks->sourced = (a->sourced | b->sourced | c->sourced | d->sourced) & in->keeps_source;
    if (!marks->sourced)
        return true;
    /* An index that is changed in its own place keeps them. */
    const struct form *out = form_of(frame, in, 0);
    bool has_others = (a != out && a->sourced) || (b != out && b->sourced) ||
                      (c != out && c->sourced) || (d != out && d->sourced);
    return (!has_others && flow != FLOW_SELECT && in->mode.type->class != CLASS_FLOAT) ||
           FOR_THIS_SET(pass_sources)(frame, in);
}

/* An affine form as true integers, with the least and the greatest of its lanes. */
struct line {
    int64_t base, step, row_step;
    int64_t low, high;
};

/* The steps must fit 32 bits, and the base 62. */
INLINED struct line line_of(const struct rows *rows, int64_t base, int64_t step, int64_t row_step)
{
    int64_t across = step * rows->last_column;
    int64_t down = row_step * rows->last_row;
    if (RARELY((across | down) < 0)) {
        int64_t low = base + (across < 0 ? across : 0) + (down < 0 ? down : 0);
        return (struct line){base, step, row_step, low, 2 * base + across + down - low};
    }
    return (struct line){base, step, row_step, base, base + across + down};
}

/* False if the operand is not affine, or some lane wraps around as an integer of that kind. */
INLINED bool extend_line(const struct frame *frame, const struct form *form, bool is_signed,
                         struct line *line)
{
    int64_t least = is_signed ? INT32_MIN : 0;
    int64_t base = is_signed ? (int64_t)(int32_t)form->base : (int64_t)(uint32_t)form->base;
    if (form->shape != SHAPE_AFFINE)
        return false;
    *line = line_of(frame->rows, base, (int32_t)form->step, (int32_t)form->row_step);
    return line->low >= least && line->high <= least + UINT32_MAX;
}

static inline bool is_named(const struct instruction *in, const char *name)
{
    return in->operation && strcmp(in->operation, name) == 0;
}
