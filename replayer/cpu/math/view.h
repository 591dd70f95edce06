/*
 * Tensors in memory, and the packed fp64 arrays that the references compute on.
 *
 * Each value travels with an error: how far a correct library's value may honestly lie from it,
 * given the precision that the call asked for. An operation adds its own rounding to what its
 * inputs bring. An error that is infinite or NaN means that any value is acceptable.
 */
#pragma once

#include "replayer/cpu/math/layout.h"

struct view {
    struct layout layout;
    uint8_t *bytes;
    /*
     * The elements' errors, at the elements' own offsets. NULL in an input that is exact, and in an
     * output that will not be compared, for which a costly error need not be worked out.
     */
    double *errors;
};

/* Row-major. */
struct array {
    int rank;
    int64_t dims[MAX_RANK];
    size_t count;
    double *values, *errors;
};

/* Zeroed. Errors take no memory until they are written. */
struct array array_new(int rank, const int64_t *dims);
void array_free(struct array *array);

/* The array itself, as a tensor that operations can read and write. */
struct view array_view(const struct array *array);

struct array view_load(const struct view *view);

/* The counts must agree. Storing adds the rounding to the view's type to the errors. */
void view_store(const struct view *view, const struct array *array);

/* Stores alpha * array + beta * view, and changes the array. With a beta of 0, reads nothing. */
void view_blend(const struct view *view, struct array *array, double alpha, double beta);

/* On the vector axis, `first` and `count` are multiples of the vector's length. */
struct view view_slice(const struct view *view, int axis, int64_t first, int64_t count);

/* For reading: repeats each axis of one element to the length in `dims`. */
struct view view_broadcast(const struct view *view, const int64_t *dims);

/* Axis i of the result is axis order[i] of the view. */
struct view view_permute(const struct view *view, const int *order);

/* Swaps the last two axes. */
struct view view_transpose(const struct view *view);

/* The type in which a library computes on elements of this type: fp64, or else fp32. */
static inline enum element working_type(enum element type)
{
    return type == ELEMENT_F64 ? ELEMENT_F64 : ELEMENT_F32;
}
