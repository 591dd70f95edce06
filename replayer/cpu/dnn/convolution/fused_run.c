/* What the fused ops compute: a batch normalisation, shared out between two convolutions. */
#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/dnn/convolution/fused.h"
#include "replayer/cpu/math/reduction.h"

static size_t channel_at(const struct array *array, size_t position)
{
    size_t channels = (size_t)array->dims[1];
    return position / (array->count / (size_t)array->dims[0] / channels) % channels;
}

static struct estimate as_stored(struct estimate estimate, enum element type)
{
    return (struct estimate){estimate.value,
                             estimate.error + element_spacing(type, reach(estimate))};
}

/* The convolution's own input, which a kernel works out in x's type. */
static struct array activate(const struct operation *operation)
{
    const struct cudnnFusedOpsPlanStruct *plan =
        &((const struct fused_call *)operation->parameters)->plan;
    enum element type = plan->layouts[CUDNN_PTR_XDATA].type;
    double epsilon = element_epsilon(type);
    struct pointwise activation = activation_function(&plan->activation, working_type(type));
    struct array x = operand_load(operation, CUDNN_PTR_XDATA);
    struct array scale = operand_load(operation, CUDNN_PTR_BN_EQSCALE);
    struct array bias = operand_load(operation, CUDNN_PTR_BN_EQBIAS);
    for (size_t i = 0; i < x.count; i++) {
        size_t channel = channel_at(&x, i);
        struct estimate value = times(array_get(&x, i), array_get_or(&scale, channel, 1), epsilon);
        value = as_stored(plus(value, rounded(array_get_or(&bias, channel, 0), epsilon), 0), type);
        array_put(&x, i, plan->activates ? pointwise_one(&activation, &value) : value);
    }
    array_free(&scale);
    array_free(&bias);
    return x;
}

/* A kernel may add up y before it is rounded, or after. */
static void sum_channels(const struct array *y, enum element type, bool squares,
                         const struct view *output)
{
    if (!output)
        return;
    double epsilon = element_epsilon(working_type(type));
    struct array sums = array_new(1, &y->dims[1]);
    struct tally *tallies = must_alloc(sums.count, sizeof *tallies);
    for (size_t i = 0; i < y->count; i++) {
        struct estimate term = as_stored(array_get(y, i), type);
        tally_add(&tallies[channel_at(y, i)], squares ? times(term, term, epsilon) : term);
    }
    for (size_t channel = 0; channel < sums.count; channel++)
        array_put(&sums, channel, tally_sum(&tallies[channel], epsilon));
    view_store(output, &sums);
    free(tallies);
    array_free(&sums);
}

void fused_run_convolution(struct operation *operation)
{
    const struct fused_call *call = operation->parameters;
    const struct view *y = operation_view(operation, CUDNN_PTR_YDATA);
    struct array x = activate(operation);
    struct array sums = array_new(y->layout.rank, y->layout.dims);
    struct view from = array_view(&x);
    struct view into = array_view(&sums);
    problem_run(&call->plan.problem, &from, operation_view(operation, CUDNN_PTR_WDATA), &into);
    view_store(y, &sums);
    sum_channels(&sums, y->layout.type, false, operation_view(operation, CUDNN_PTR_YSUM));
    sum_channels(&sums, y->layout.type, true, operation_view(operation, CUDNN_PTR_YSQSUM));
    array_free(&x);
    array_free(&sums);
}

void fused_run_filter_gradient(struct operation *operation)
{
    const struct fused_call *call = operation->parameters;
    struct array x = activate(operation);
    struct view from = array_view(&x);
    problem_run(&call->plan.problem, &from, operation_view(operation, CUDNN_PTR_DWDATA),
                operation_view(operation, CUDNN_PTR_DYDATA));
    array_free(&x);
}

/* One channel's value under each pointer's label. */
struct channel {
    struct estimate of[FUSED_POINTERS];
};

static struct estimate averaged(struct estimate running, struct estimate fresh, double factor,
                                double epsilon)
{
    struct estimate kept = minus(exactly(1), rounded(exactly(factor), epsilon), epsilon);
    return plus(times(kept, running, epsilon), times(exactly(factor), fresh, epsilon), epsilon);
}

/* Returns the batch's variance. */
static struct estimate train(struct channel *channel, const struct fused_scalars *scalars,
                             double epsilon)
{
    struct estimate *of = channel->of;
    double count = (double)scalars->count;
    struct estimate share = rounded(exactly(1 / count), epsilon);
    struct estimate mean = times(of[CUDNN_PTR_YSUM], share, epsilon);
    struct estimate variance =
        minus(times(of[CUDNN_PTR_YSQSUM], share, epsilon), times(mean, mean, epsilon), epsilon);
    /* NVIDIA does not say that the running variance is unbiased here, as it is elsewhere. */
    struct estimate unbiased = times(variance, exactly(count / fmax(count - 1, 1)), epsilon);
    of[CUDNN_PTR_BN_SAVED_MEAN] = mean;
    of[CUDNN_PTR_BN_RUNNING_MEAN] =
        averaged(of[CUDNN_PTR_BN_RUNNING_MEAN], mean, scalars->average_factor, epsilon);
    of[CUDNN_PTR_BN_RUNNING_VAR] = averaged(
        of[CUDNN_PTR_BN_RUNNING_VAR], either(unbiased, variance), scalars->average_factor, epsilon);
    return variance;
}

static void finalize(struct channel *channel, const struct fused_call *call, enum element type)
{
    struct estimate *of = channel->of;
    double epsilon = 2 * element_epsilon(type);
    bool trains = call->plan.ops == CUDNN_FUSED_BN_FINALIZE_STATISTICS_TRAINING;
    struct estimate variance =
        trains ? train(channel, &call->scalars, epsilon) : of[CUDNN_PTR_BN_RUNNING_VAR];
    struct estimate mean = of[trains ? CUDNN_PTR_BN_SAVED_MEAN : CUDNN_PTR_BN_RUNNING_MEAN];
    struct pointwise inverse_root = pointwise_new(CUDNN_POINTWISE_RSQRT, type);
    variance = plus(variance, exactly(call->scalars.epsilon), epsilon);
    of[CUDNN_PTR_BN_SAVED_INVSTD] = pointwise_one(&inverse_root, &variance);
    of[CUDNN_PTR_BN_EQSCALE] =
        times(of[CUDNN_PTR_BN_SCALE], of[CUDNN_PTR_BN_SAVED_INVSTD], epsilon);
    /* The bias may be worked out from the scale as it was stored. */
    struct estimate scale = rounded(of[CUDNN_PTR_BN_EQSCALE],
                                    element_epsilon(call->plan.layouts[CUDNN_PTR_BN_EQBIAS].type));
    of[CUDNN_PTR_BN_EQBIAS] = minus(of[CUDNN_PTR_BN_BIAS], times(mean, scale, epsilon), epsilon);
}

void fused_run_statistics(struct operation *operation)
{
    const struct fused_call *call = operation->parameters;
    struct array arrays[FUSED_POINTERS];
    for (size_t label = 0; label < FUSED_POINTERS; label++)
        arrays[label] = operand_load(operation, label);
    int variances = arrays[CUDNN_PTR_YSQSUM].values ? CUDNN_PTR_YSQSUM : CUDNN_PTR_BN_RUNNING_VAR;
    for (size_t i = 0; i < arrays[variances].count; i++) {
        struct channel channel;
        for (size_t label = 0; label < FUSED_POINTERS; label++)
            channel.of[label] = array_get_or(&arrays[label], i, label == CUDNN_PTR_BN_SCALE);
        finalize(&channel, call, working_type(call->plan.layouts[variances].type));
        for (size_t label = 0; label < FUSED_POINTERS; label++) {
            if (arrays[label].values)
                array_put(&arrays[label], i, channel.of[label]);
        }
    }
    for (size_t label = 0; label < FUSED_POINTERS; label++) {
        if (arrays[label].values && operation->operands.items[label].use & USE_WRITE)
            view_store(operation_view(operation, label), &arrays[label]);
        array_free(&arrays[label]);
    }
}
