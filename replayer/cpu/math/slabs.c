#include "replayer/cpu/math/slabs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "replayer/cpu/math/parallel.h"

enum {
    SLAB_ELEMENTS = 1 << 18,
    MOST_TERMS = 288,   /* channels times taps, in one product */
    MOST_FILTERS = 512, /* rows of one product */
    MOST_POSITIONS = 896,
};

/* An axis of `length`, cut into `count` pieces of `size`; the last may be shorter. */
struct cut {
    int64_t length, size, count;
};

struct plan {
    const struct correlation *correlation;
    const struct view *output;
    bool is_gradient; /* of the filter */
    bool is_turned;   /* the filter is [c, k, t] in each group */
    int64_t taps, tiles;
    struct cut filters, channels;      /* of one group */
    struct cut positions[WINDOW_RANK]; /* of images and spatial axes */
    int64_t terms;                     /* in each whole sum */
    size_t capacity;                   /* of each matrix, in elements */
};

/* One product's part of the work. */
struct slab {
    int64_t group, tile;
    struct span filters, channels;
};

/* A factor of a product. All but the values are there only when the output has errors. */
struct matrix {
    double *values, *errors, *magnitudes;
    size_t count;
};

struct scratch {
    struct matrix left, rows;
    struct array sums;
    double *spare;
};

static struct cut cut_evenly(int64_t length, int64_t most)
{
    most = most < 1 ? 1 : most;
    int64_t count = parts_in(length, most);
    return (struct cut){length, parts_in(length, count), count};
}

static struct span piece_of(struct cut cut, int64_t index)
{
    int64_t first = index * cut.size;
    return (struct span){first, lesser_of(cut.length - first, cut.size), 1};
}

static struct plan make_plan(const struct correlation *correlation)
{
    const struct convolution *convolution = correlation->convolution;
    struct plan plan = {correlation,
                        &correlation->result,
                        convolution->direction == CONVOLUTION_BACKWARD_FILTER,
                        convolution->direction == CONVOLUTION_BACKWARD_DATA,
                        window_area(&correlation->weights),
                        .tiles = 1};
    int64_t taps = plan.taps ? plan.taps : 1;
    const int64_t *dims = correlation->result.layout.dims;
    plan.channels = cut_evenly(correlation->image.layout.dims[AXIS_CHANNEL] / convolution->groups,
                               MOST_TERMS / taps);
    int64_t terms = plan.channels.size * taps;
    plan.filters = cut_evenly(dims[AXIS_CHANNEL] / convolution->groups,
                              lesser_of(MOST_FILTERS, SLAB_ELEMENTS / terms));
    int64_t widest = terms > plan.filters.size ? terms : plan.filters.size;
    int64_t room = lesser_of(MOST_POSITIONS, SLAB_ELEMENTS / widest);
    int64_t positions = 1;
    for (int axis = AXIS_WIDTH; axis >= 0; axis--) {
        int64_t length = axis >= AXIS_DEPTH ? correlation->places.axes[axis].count : dims[axis];
        plan.positions[axis] = cut_evenly(axis == AXIS_CHANNEL ? 1 : length, room / positions);
        positions *= plan.positions[axis].size;
        plan.tiles *= plan.positions[axis].count;
    }
    plan.capacity =
        (size_t)(widest * positions > terms * plan.filters.size ? widest * positions
                                                                : terms * plan.filters.size);
    plan.terms = plan.channels.length * plan.taps;
    if (plan.is_gradient) {
        plan.output = &correlation->filter;
        plan.terms = dims[AXIS_IMAGE] * window_area(&correlation->places);
    }
    return plan;
}

static struct span in_group(struct span span, struct cut cut, int64_t group)
{
    span.first += group * cut.length;
    return span;
}

static struct window tile_of(const struct plan *plan, struct window window, int64_t tile,
                             struct span channels)
{
    window.axes[AXIS_IMAGE] = window.axes[AXIS_CHANNEL] = (struct span){0, 0, 1};
    for (int axis = AXIS_WIDTH; axis >= 0; axis--) {
        struct span piece = piece_of(plan->positions[axis], tile % plan->positions[axis].count);
        tile /= plan->positions[axis].count;
        window.axes[axis].first += piece.first * window.axes[axis].step;
        window.axes[axis].count = piece.count;
    }
    window.axes[AXIS_CHANNEL] = channels;
    return window;
}

static struct window result_window(const struct plan *plan, const struct slab *slab)
{
    return tile_of(plan, plan->correlation->places, slab->tile,
                   in_group(slab->filters, plan->filters, slab->group));
}

static struct window filter_window(const struct plan *plan, const struct slab *slab)
{
    struct window window = plan->correlation->weights;
    window.axes[0] = plan->is_turned ? in_group(slab->channels, plan->channels, slab->group)
                                     : in_group(slab->filters, plan->filters, slab->group);
    window.axes[1] = plan->is_turned ? slab->filters : slab->channels;
    return window;
}

static struct view errors_of(const struct view *view)
{
    struct view errors = {view->layout, (uint8_t *)view->errors, NULL};
    errors.layout.type = ELEMENT_F64;
    return errors;
}

/* Adds what a library may lose of each factor, whatever its size, and notes how large it may be. */
static void measure(const struct convolution *convolution, const struct view *view,
                    struct matrix *matrix, double extra)
{
    enum element type = view->layout.type;
    double largest = convolution->may_narrow ? element_largest(ELEMENT_F16) : INFINITY;
    if (convolution->may_narrow)
        extra += element_spacing(ELEMENT_F16, 0) * element_epsilon(ELEMENT_F16);
    for (size_t i = 0; i < matrix->count; i++) {
        double size = fabs(matrix->values[i]);
        double error = (view->errors ? matrix->errors[i] : 0) + extra;
        /* A subnormal may be flushed to zero. */
        error += size < 0x1p-126 && type != ELEMENT_F64 ? size : 0;
        matrix->errors[i] = size > largest ? INFINITY : error;
        matrix->magnitudes[i] = size + matrix->errors[i];
    }
}

/* The factor that is not unfolded: the filter, or the result's gradient. */
static void load_left(const struct plan *plan, const struct slab *slab, struct matrix *left)
{
    const struct correlation *correlation = plan->correlation;
    const struct view *view = plan->is_gradient ? &correlation->result : &correlation->filter;
    struct window window = (plan->is_gradient ? result_window : filter_window)(plan, slab);
    struct placement placement =
        (plan->is_gradient || plan->is_turned ? window_by_channel : window_by_image)(&window);
    left->count = (size_t)(window.axes[0].count * window.axes[1].count * window_area(&window));
    window_load(view, &window, placement, left->values);
    if (!plan->output->errors)
        return;
    struct view errors = errors_of(view);
    if (view->errors)
        window_load(&errors, &window, placement, left->errors);
    measure(correlation->convolution, view, left, 0);
}

/* Returns the length of a row. */
static int64_t load_rows(const struct plan *plan, const struct slab *slab, struct scratch *scratch)
{
    const struct correlation *correlation = plan->correlation;
    const struct view *view = &correlation->image;
    struct matrix *rows = &scratch->rows;
    struct window window = tile_of(plan, correlation->seen, slab->tile,
                                   in_group(slab->channels, plan->channels, slab->group));
    int64_t positions = window_by_channel(&window).channel_stride;
    rows->count = (size_t)(slab->channels.count * plan->taps * positions);
    window_unfold(view, &window, &correlation->taps, rows->values, scratch->spare);
    if (!plan->output->errors)
        return positions;
    struct view errors = errors_of(view);
    if (view->errors)
        window_unfold(&errors, &window, &correlation->taps, rows->errors, scratch->spare);
    measure(correlation->convolution, view, rows, correlation->image_error);
    return positions;
}

static void multiply(struct gemm gemm, const double *left, const double *rows, double *sums)
{
    gemm.a = left;
    gemm.b = rows;
    gemm.c = sums;
    gemm_run(&gemm);
}

static bool has_errors(const struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->count; i++) {
        if (matrix->errors[i] != 0)
            return true;
    }
    return false;
}

static void add_slab(const struct plan *plan, const struct slab *slab, struct scratch *scratch,
                     bool is_first)
{
    struct matrix *left = &scratch->left;
    struct matrix *rows = &scratch->rows;
    load_left(plan, slab, left);
    int64_t positions = load_rows(plan, slab, scratch);
    int64_t terms = slab->channels.count * plan->taps;
    int64_t n = plan->is_gradient ? terms : positions;
    int64_t k = plan->is_gradient ? positions : terms;
    struct gemm gemm = {slab->filters.count,
                        n,
                        k,
                        .a_stride = k,
                        .b_stride = positions,
                        .c_stride = n,
                        .b_transposed = plan->is_gradient,
                        .beta = !is_first};
    multiply(gemm, left->values, rows->values, scratch->sums.values);
    if (!plan->output->errors)
        return;
    double share = sum_error(plan->correlation->convolution->precision, plan->terms, 1);
    for (size_t i = 0; i < left->count; i++)
        left->errors[i] += share * left->magnitudes[i];
    multiply(gemm, left->errors, rows->magnitudes, scratch->sums.errors);
    gemm.beta = 1;
    if (has_errors(rows))
        multiply(gemm, left->magnitudes, rows->errors, scratch->sums.errors);
}

/* A term can underflow, and a partial sum can overflow though the whole does not. */
static void allow_for_range(const struct plan *plan, const struct array *sums)
{
    struct precision precision = plan->correlation->convolution->precision;
    enum element type = precision.sum >= element_epsilon(ELEMENT_F16)   ? ELEMENT_F16
                        : precision.sum >= element_epsilon(ELEMENT_F32) ? ELEMENT_F32
                                                                        : ELEMENT_F64;
    double lost = element_spacing(type, 0) * (type == ELEMENT_F16 ? precision.sum : 1);
    double limit = sum_error(precision, plan->terms, element_largest(type));
    for (size_t i = 0; precision.sum != 0 && i < sums->count; i++)
        sums->errors[i] =
            sums->errors[i] > limit ? INFINITY : sums->errors[i] + lost * (double)plan->terms;
}

static void store_sums(const struct plan *plan, const struct slab *slab, struct array *sums)
{
    const struct convolution *convolution = plan->correlation->convolution;
    struct window window = (plan->is_gradient ? filter_window : result_window)(plan, slab);
    sums->count = (size_t)(window.axes[0].count * window.axes[1].count * window_area(&window));
    if (!plan->taps)
        memset(sums->values, 0, sums->count * sizeof *sums->values);
    if (!plan->taps && plan->output->errors)
        memset(sums->errors, 0, sums->count * sizeof *sums->errors);
    if (plan->output->errors)
        allow_for_range(plan, sums);
    window_blend(plan->output, &window,
                 (plan->is_gradient ? window_by_image : window_by_channel)(&window), sums,
                 convolution->alpha, convolution->beta);
}

/* A task is a block of the output. It sums over the channels, or over the tiles for a gradient. */
static void run_task(const struct plan *plan, int64_t task, struct scratch *scratch)
{
    int64_t groups = plan->correlation->convolution->groups;
    struct slab slab = {.filters = piece_of(plan->filters, task % plan->filters.count),
                        .group = task / plan->filters.count % groups};
    int64_t own = task / plan->filters.count / groups;
    for (int64_t step = 0; step < (plan->is_gradient ? plan->tiles : plan->channels.count);
         step++) {
        slab.tile = plan->is_gradient ? step : own;
        slab.channels = piece_of(plan->channels, plan->is_gradient ? own : step);
        if (plan->taps)
            add_slab(plan, &slab, scratch, step == 0);
    }
    store_sums(plan, &slab, &scratch->sums);
}

static void work(const void *context, struct tasks *tasks)
{
    const struct plan *plan = context;
    struct scratch scratch = {0};
    double **parts[] = {&scratch.left.values, &scratch.rows.values,     &scratch.sums.values,
                        &scratch.spare,       &scratch.sums.errors,     &scratch.left.errors,
                        &scratch.rows.errors, &scratch.left.magnitudes, &scratch.rows.magnitudes};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = must_realloc(NULL, plan->capacity, sizeof(double));
    for (int64_t task; tasks_take(tasks, &task);)
        run_task(plan, task, &scratch);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        free(*parts[i]);
}

void correlation_run(const struct correlation *correlation)
{
    struct plan plan = make_plan(correlation);
    int64_t tasks = correlation->convolution->groups * plan.filters.count *
                    (plan.is_gradient ? plan.channels.count : plan.tiles);
    double products = (double)plan.terms * (double)layout_count(&plan.output->layout);
    parallel_run(work, &plan, tasks, products);
}
