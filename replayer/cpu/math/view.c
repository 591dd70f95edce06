#include "replayer/cpu/math/view.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

struct transfer {
    const struct view *view;
    const struct array *array;
};

struct array array_new(int rank, const int64_t *dims)
{
    struct layout layout = layout_packed(ELEMENT_F64, rank, dims);
    struct array array = {.rank = rank, .count = layout_count(&layout)};
    for (int axis = 0; axis < rank; axis++)
        array.dims[axis] = dims[axis];
    array.values = must_alloc(array.count, sizeof *array.values);
    array.errors = must_alloc(array.count, sizeof *array.errors);
    return array;
}

void array_free(struct array *array)
{
    free(array->values);
    free(array->errors);
    *array = (struct array){0};
}

struct view array_view(const struct array *array)
{
    return (struct view){layout_packed(ELEMENT_F64, array->rank, array->dims),
                         (uint8_t *)array->values, array->errors};
}

static void load_run(void *context, struct run run)
{
    const struct transfer *transfer = context;
    const struct view *view = transfer->view;
    int64_t width = element_bytes(view->layout.type);
    elements_load(view->layout.type, view->bytes + run.offset * width, run.step * width, run.count,
                  transfer->array->values + run.position);
    for (size_t i = 0; view->errors && i < run.count; i++)
        transfer->array->errors[run.position + i] =
            view->errors[run.offset + (int64_t)i * run.step];
}

struct array view_load(const struct view *view)
{
    struct array array = array_new(view->layout.rank, view->layout.dims);
    layout_each_run(&view->layout, load_run, &(struct transfer){view, &array});
    return array;
}

/* How far apart two values may be once both are rounded, if they were `error` apart before. */
static double error_when_stored(enum element type, double value, double error)
{
    double reach = fabs(value) + error;
    if (element_is_integer(type))
        return error == 0 && value == rint(value) ? 0 : error + 1;
    return reach <= element_largest(type) ? error + element_spacing(type, reach) : INFINITY;
}

static void store_run(void *context, struct run run)
{
    const struct transfer *transfer = context;
    const struct view *view = transfer->view;
    const double *values = transfer->array->values + run.position;
    const double *errors = transfer->array->errors + run.position;
    enum element type = view->layout.type;
    int64_t width = element_bytes(type);
    elements_store(type, view->bytes + run.offset * width, run.step * width, run.count, values);
    for (size_t i = 0; view->errors && i < run.count; i++)
        view->errors[run.offset + (int64_t)i * run.step] =
            error_when_stored(type, values[i], errors[i]);
}

void view_store(const struct view *view, const struct array *array)
{
    layout_each_run(&view->layout, store_run, &(struct transfer){view, array});
}

void view_blend(const struct view *view, struct array *array, double alpha, double beta)
{
    struct array prior = beta != 0 ? view_load(view) : (struct array){0};
    double epsilon = 2 * element_epsilon(working_type(view->layout.type));
    for (size_t i = 0; (alpha != 1 || beta != 0) && i < array->count; i++) {
        double fresh = alpha * array->values[i];
        double kept = prior.values ? beta * prior.values[i] : 0;
        array->values[i] = fresh + kept;
        if (view->errors)
            array->errors[i] = fabs(alpha) * array->errors[i] +
                               (prior.errors ? fabs(beta) * prior.errors[i] : 0) +
                               epsilon * (fabs(fresh) + fabs(kept));
    }
    array_free(&prior);
    view_store(view, array);
}

struct view view_slice(const struct view *view, int axis, int64_t first, int64_t count)
{
    int64_t index[MAX_RANK] = {0};
    index[axis] = first;
    int64_t offset = layout_offset(&view->layout, index);
    struct view slice = {view->layout, view->bytes + offset * element_bytes(view->layout.type),
                         view->errors ? view->errors + offset : NULL};
    slice.layout.dims[axis] = count;
    return slice;
}

struct view view_broadcast(const struct view *view, const int64_t *dims)
{
    struct view wide = *view;
    for (int axis = 0; axis < wide.layout.rank; axis++) {
        if (wide.layout.dims[axis] == 1) {
            wide.layout.dims[axis] = dims[axis];
            wide.layout.strides[axis] = 0;
        }
    }
    return wide;
}

struct view view_permute(const struct view *view, const int *order)
{
    struct view turned = *view;
    for (int axis = 0; axis < view->layout.rank; axis++) {
        turned.layout.dims[axis] = view->layout.dims[order[axis]];
        turned.layout.strides[axis] = view->layout.strides[order[axis]];
        if (order[axis] == view->layout.vector_axis)
            turned.layout.vector_axis = axis;
    }
    return turned;
}

struct view view_transpose(const struct view *view)
{
    int order[MAX_RANK];
    int last = view->layout.rank - 1;
    for (int axis = 0; axis < MAX_RANK; axis++)
        order[axis] = axis == last ? last - 1 : axis == last - 1 ? last : axis;
    return view_permute(view, order);
}
