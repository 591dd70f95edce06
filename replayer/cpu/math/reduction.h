/* Reductions over any set of axes, and the rows on which softmax and normalisation work too. */
#pragma once

#include "replayer/cpu/math/estimate.h"
#include "replayer/cpu/reference/vendor.h"

/* `axes` has a bit for each that is reduced. Moves them to the end, so they load as one row. */
struct view view_as_rows(const struct view *view, unsigned axes);
size_t row_length(const struct layout *layout, unsigned axes);

/* Neighbouring elements of an array. */
struct array array_row(const struct array *array, size_t row, size_t length);

/* A sum that a kernel shares out among its threads. Starts zeroed. */
struct tally {
    double sum, magnitude, error;
    size_t terms;
};

static inline void tally_add(struct tally *tally, struct estimate term)
{
    tally->sum += term.value;
    tally->magnitude += reach(term);
    tally->error += term.error;
    tally->terms++;
}

struct estimate tally_sum(const struct tally *tally, double epsilon);
struct estimate tally_mean(const struct tally *tally, double epsilon);

struct reduction {
    cudnnReduceTensorOp_t op; /* up to CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS */
    enum element type;        /* in which the library computes */
    bool propagates_nan;      /* through MIN, MAX and AMAX */
};

/* "amax" */
const char *reduction_name(cudnnReduceTensorOp_t op);

/* Whether the result is one of the elements, and so has an index. */
bool reduction_picks(cudnnReduceTensorOp_t op);

/* `index` may be NULL. It gets the place of the element picked; among ties, any is accepted. */
struct estimate reduce_row(const struct reduction *reduction, const struct array *row,
                           struct estimate *index);

/*
 * The result has the dimensions of `shape`, which must broadcast to the input's. `indices` may be
 * NULL; it gets a new array of places, counted in row-major order over the reduced axes.
 */
struct array reduce(const struct reduction *reduction, const struct view *input,
                    const struct layout *shape, struct array *indices);
