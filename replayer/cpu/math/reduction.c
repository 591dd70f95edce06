#include "replayer/cpu/math/reduction.h"

/* A bit for each axis on which `part` has one element. */
static unsigned axes_of_one(const struct layout *part)
{
    unsigned axes = 0;
    for (int axis = 0; axis < part->rank; axis++)
        axes |= (unsigned)(part->dims[axis] == 1) << axis;
    return axes;
}

struct view view_as_rows(const struct view *view, unsigned axes)
{
    int order[MAX_RANK] = {0};
    int placed = 0;
    for (unsigned reduced = 0; reduced <= 1; reduced++) {
        for (int axis = 0; axis < view->layout.rank; axis++) {
            if ((axes >> axis & 1) == reduced)
                order[placed++] = axis;
        }
    }
    return view_permute(view, order);
}

size_t row_length(const struct layout *layout, unsigned axes)
{
    uint64_t length = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        length = saturating_product(length, axes >> axis & 1 ? (uint64_t)layout->dims[axis] : 1);
    return length;
}

struct array array_row(const struct array *array, size_t row, size_t length)
{
    return (struct array){
        1, {(int64_t)length}, length, array->values + row * length, array->errors + row * length};
}

/* The worst case in any order for a short sum. A long one is shared among a warp at least. */
struct estimate tally_sum(const struct tally *tally, double epsilon)
{
    double additions = fmin((double)tally->terms, 1024 + (double)tally->terms / 32);
    return (struct estimate){tally->sum, tally->error + epsilon * additions * tally->magnitude};
}

struct estimate tally_mean(const struct tally *tally, double epsilon)
{
    return times(tally_sum(tally, epsilon), exactly(1 / (double)tally->terms), 4 * epsilon);
}

const char *reduction_name(cudnnReduceTensorOp_t op)
{
    static const char *const names[] = {"add", "mul",   "min",   "max",         "amax",
                                        "avg", "norm1", "norm2", "mul_no_zeros"};
    return names[op];
}

bool reduction_picks(cudnnReduceTensorOp_t op)
{
    return op == CUDNN_REDUCE_TENSOR_MIN || op == CUDNN_REDUCE_TENSOR_MAX ||
           op == CUDNN_REDUCE_TENSOR_AMAX;
}

/* The element with the highest merit is picked. */
static double merit(cudnnReduceTensorOp_t op, double value)
{
    return op == CUDNN_REDUCE_TENSOR_MIN    ? -value
           : op == CUDNN_REDUCE_TENSOR_AMAX ? fabs(value)
                                            : value;
}

static struct estimate pick(const struct reduction *reduction, const struct array *row,
                            struct estimate *index)
{
    cudnnReduceTensorOp_t op = reduction->op;
    size_t best = 0;
    for (size_t i = 1; i < row->count; i++) {
        bool is_better = merit(op, row->values[i]) > merit(op, row->values[best]);
        if (reduction->propagates_nan ? isnan(row->values[i]) : isnan(row->values[best]))
            is_better = true;
        best = is_better ? i : best;
    }
    struct estimate result = array_get(row, best);
    struct estimate place = exactly((double)best);
    for (size_t i = 0; i < row->count; i++) {
        double gap = merit(op, result.value) - merit(op, row->values[i]);
        if (isnan(row->values[i]) || isnan(row->errors[i]))
            result.error = INFINITY;
        result.error = fmax(result.error, row->errors[i] - gap);
        if (i != best && !(gap > row->errors[best] + row->errors[i]))
            place.error = INFINITY;
    }
    if (index)
        *index = place;
    result.value = op == CUDNN_REDUCE_TENSOR_AMAX ? fabs(result.value) : result.value;
    return result;
}

static struct estimate multiply(const struct reduction *reduction, const struct array *row)
{
    struct estimate product = exactly(1);
    double highest = 1;
    double lowest = 1;
    for (size_t i = 0; i < row->count; i++) {
        struct estimate factor = array_get(row, i);
        if (reduction->op == CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS && fabs(factor.value) <= factor.error)
            factor = (struct estimate){factor.value == 0 ? 1 : factor.value,
                                       factor.error == 0 ? 0 : INFINITY};
        product = times(product, factor, element_epsilon(reduction->type));
        highest *= fmax(reach(factor), 1);
        lowest *= factor.value == 0 ? 1 : fmin(fabs(factor.value), 1);
    }
    /* In some order, a partial product overflows, or is flushed to zero. */
    if (highest > element_largest(reduction->type))
        product.error = INFINITY;
    if (lowest < element_spacing(reduction->type, 0))
        product.error += highest * element_spacing(reduction->type, 0);
    return product;
}

static struct estimate add_up(const struct reduction *reduction, const struct array *row)
{
    double epsilon = element_epsilon(reduction->type);
    struct tally tally = {0};
    for (size_t i = 0; i < row->count; i++) {
        struct estimate term = array_get(row, i);
        if (reduction->op == CUDNN_REDUCE_TENSOR_NORM1)
            term.value = fabs(term.value);
        if (reduction->op == CUDNN_REDUCE_TENSOR_NORM2)
            term = times(term, term, epsilon);
        tally_add(&tally, term);
    }
    if (tally.magnitude > element_largest(reduction->type))
        tally.error = INFINITY;
    if (!element_is_integer(reduction->type))
        tally.error += (double)tally.terms * element_spacing(reduction->type, 0);
    if (reduction->op == CUDNN_REDUCE_TENSOR_AVG)
        return tally_mean(&tally, epsilon);
    struct estimate sum = tally_sum(&tally, epsilon);
    if (reduction->op != CUDNN_REDUCE_TENSOR_NORM2)
        return sum;
    double norm = sqrt(sum.value);
    return rounded((struct estimate){norm, fmin(sqrt(sum.error), sum.error / norm)}, 4 * epsilon);
}

struct estimate reduce_row(const struct reduction *reduction, const struct array *row,
                           struct estimate *index)
{
    if (reduction_picks(reduction->op))
        return pick(reduction, row, index);
    bool multiplies = reduction->op == CUDNN_REDUCE_TENSOR_MUL ||
                      reduction->op == CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS;
    return multiplies ? multiply(reduction, row) : add_up(reduction, row);
}

struct array reduce(const struct reduction *reduction, const struct view *input,
                    const struct layout *shape, struct array *indices)
{
    struct view turned = view_as_rows(input, axes_of_one(shape));
    struct array rows = view_load(&turned);
    struct array result = array_new(shape->rank, shape->dims);
    if (indices)
        *indices = array_new(shape->rank, shape->dims);
    for (size_t i = 0; rows.count && i < result.count; i++) {
        struct array row = array_row(&rows, i, rows.count / result.count);
        struct estimate index = {0};
        array_put(&result, i, reduce_row(reduction, &row, &index));
        if (indices)
            array_put(indices, i, index);
    }
    array_free(&rows);
    return result;
}
