/*
 * The compact forms of a register. Most values are known, share one origin, and are either evenly
 * spaced over the lanes or fit 32 bits. The quick paths work on these forms alone. The general
 * code spreads a register into 64-bit lanes and a shadow when it first looks at it.
 */
#pragma once

#include "replayer/cpu/ptx/program.h"

enum form_shape {
    SHAPE_AFFINE, /* base + step * column + row_step * row; uniform when both steps are 0 */
    SHAPE_MASK,   /* a predicate: a bit for each lane, in `base` */
    SHAPE_WORDS,  /* in the register's `words` */
    SHAPE_WIDE,   /* in its `of` */
    SHAPE_SPREAD, /* in its `of` and its shadow; the rest of the form is zero */
};

/* A zeroed form is a register that was never set. */
struct form {
    uint64_t base, step, row_step;
    uint32_t set; /* the lanes that have a value */
    uint8_t shape;
    bool sourced; /* the shadow's `sources` hold, for all those lanes */
    uint16_t origin;
};

/* A warp of a narrow block covers several of its rows. Otherwise it is one row. */
struct rows {
    uint32_t column[WARP_SIZE];
    uint32_t row[WARP_SIZE];
    uint32_t shift, last_column, last_row;
    bool is_block; /* they span a whole block, so nothing can be done lane by lane */
};

static inline struct form form_uniform(uint64_t value)
{
    return (struct form){.base = value, .set = ALL_LANES};
}

static inline bool form_is_uniform(const struct form *form)
{
    return form->shape == SHAPE_AFFINE && !(form->step | form->row_step);
}

static inline uint64_t form_lane(const struct form *form, const struct lanes *data,
                                 const struct rows *rows, uint32_t lane)
{
    switch (form->shape) {
    case SHAPE_AFFINE:
        return form->base + form->step * rows->column[lane] + form->row_step * rows->row[lane];
    case SHAPE_MASK:
        return form->base >> lane & 1;
    case SHAPE_WORDS:
        return data->words[lane];
    default:
        return data->of[lane];
    }
}

void rows_set_up(struct rows *rows, uint32_t block_width);

/* Sets the form's steps, and tells whether they give the low `bits` of those lanes' values. */
bool form_fit(struct form *form, const struct rows *rows, const uint64_t *values, uint32_t lanes,
              unsigned bits);
