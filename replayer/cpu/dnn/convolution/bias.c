/* A convolution with its bias and activation, and the bias's gradient. */
#include <inttypes.h>

#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/dnn/convolution/algorithms.h"
#include "replayer/cpu/dnn/convolution/reorder.h"
#include "replayer/cpu/dnn/layers/activation.h"
#include "replayer/cpu/math/reduction.h"

enum {
    BATCH_ELEMENTS = 1 << 18, /* of y that are held at once, unless one image has more */
};

enum {
    BIAS = TENSOR_COUNT,
    RESIDUAL,
};

struct fusion {
    struct problem problem;
    double alpha1, alpha2;
    struct pointwise activation;
    int residual; /* the operand that is z */
};

static int64_t image_elements(const struct layout *y)
{
    return (int64_t)layout_count(y) / y->dims[0];
}

/* Turns the sums of some images into their results. */
static void finish(const struct fusion *fusion, struct array *sums, const struct array *bias,
                   const struct array *z)
{
    /* A library may run the steps apart, and keep what is between them in y. */
    enum element type = fusion->problem.tensors[TENSOR_Y].type;
    double epsilon = element_epsilon(element_is_integer(type) ? ELEMENT_F32 : type);
    size_t area = sums->count / (size_t)(sums->dims[0] * sums->dims[1]);
    for (size_t i = 0; i < sums->count; i++) {
        struct estimate sum = times(exactly(fusion->alpha1), array_get(sums, i), epsilon);
        struct estimate offset = rounded(array_get(bias, i / area % bias->count), epsilon);
        if (z->values)
            offset = plus(offset, times(exactly(fusion->alpha2), array_get(z, i), 2 * epsilon), 0);
        sum = plus(rounded(sum, epsilon), offset, epsilon);
        array_put(sums, i, pointwise_one(&fusion->activation, &sum));
    }
}

static void run_images(const struct operation *operation, const struct array *bias, int64_t first,
                       int64_t count)
{
    const struct fusion *fusion = operation->parameters;
    struct view x = view_slice(operation_view(operation, TENSOR_X), 0, first, count);
    struct view y = view_slice(operation_view(operation, TENSOR_Y), 0, first, count);
    struct array sums = array_new(y.layout.rank, y.layout.dims);
    struct view into = array_view(&sums);
    into.errors = y.errors ? into.errors : NULL;
    problem_run(&fusion->problem, &x, operation_view(operation, TENSOR_W), &into);
    struct array z = {0};
    if (fusion->alpha2 != 0) {
        struct view part =
            view_slice(operation_view(operation, (size_t)fusion->residual), 0, first, count);
        z = view_load(&part);
    }
    finish(fusion, &sums, bias, &z);
    view_store(&y, &sums);
    array_free(&z);
    array_free(&sums);
}

static void run_fusion(struct operation *operation)
{
    const struct fusion *fusion = operation->parameters;
    const struct layout *y = &fusion->problem.tensors[TENSOR_Y];
    struct array bias = (fusion->problem.is_reordered ? reorder_restore_bias
                                                      : view_load)(operation_view(operation, BIAS));
    int64_t step = 1 + BATCH_ELEMENTS / image_elements(y);
    for (int64_t first = 0; first < y->dims[0]; first += step)
        run_images(operation, &bias, first, y->dims[0] - first < step ? y->dims[0] - first : step);
    array_free(&bias);
}

static enum outcome check_bias(const struct layout *bias, const char *name, const struct layout *y)
{
    REQUIRE(bias->dims[1] == y->dims[1], "%s has %" PRId64 " channels, but there are %" PRId64,
            name, bias->dims[1], y->dims[1]);
    for (int axis = 0; axis < bias->rank; axis++)
        REQUIRE(axis == 1 || bias->dims[axis] == 1,
                "dimension %d of %s is %" PRId64 ", and must be 1", axis, name, bias->dims[axis]);
    return OUTCOME_DONE;
}

static enum outcome check_fusion(const struct problem *problem, const struct layout *bias,
                                 const struct layout *z, cudnnActivationMode_t mode)
{
    const struct layout *y = &problem->tensors[TENSOR_Y];
    CHECK(check_bias(bias, "biasDesc", y));
    REQUIRE(layouts_have_same_dims(z, y), "zDesc and yDesc have different dimensions");
    REQUIRE_SUPPORT(z->type == y->type, "zDesc is %s, but yDesc is %s", element_name(z->type),
                    element_name(y->type));
    REQUIRE_SUPPORT(bias->type == y->type || bias->type == ELEMENT_F32,
                    "biasDesc is %s, but yDesc is %s", element_name(bias->type),
                    element_name(y->type));
    REQUIRE_SUPPORT(mode == CUDNN_ACTIVATION_RELU || mode == CUDNN_ACTIVATION_IDENTITY,
                    "activationDesc's mode is neither RELU nor IDENTITY");
    if (!problem->is_reordered)
        return OUTCOME_DONE;
    if (!layout_is_dense(bias))
        return LACKING("a reordered bias has gaps");
    return reorder_check(&problem->tensors[TENSOR_W], true);
}

enum outcome reference_cudnnConvolutionBiasActivationForward(
    cudnnHandle_t handle, const void *alpha1, cudnnTensorDescriptor_t xDesc, const void *x,
    cudnnFilterDescriptor_t wDesc, const void *w, cudnnConvolutionDescriptor_t convDesc,
    cudnnConvolutionFwdAlgo_t algo, void *workSpace, size_t workSpaceSizeInBytes,
    const void *alpha2, cudnnTensorDescriptor_t zDesc, const void *z,
    cudnnTensorDescriptor_t biasDesc, const void *bias, cudnnActivationDescriptor_t activationDesc,
    cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    uint64_t needed;
    PROBLEM_OF(FORWARD, xDesc, wDesc, convDesc, yDesc);
    LAYOUT_OF(offsets, biasDesc);
    LAYOUT_OF(residual, zDesc);
    CHECK(check_fusion(&problem, &offsets, &residual, activationDesc->mode));
    CHECK(algorithm_adopt((int)algo, &problem, &needed));
    const struct layout *output = &problem.tensors[TENSOR_Y];
    /* z may be y, but x may not. */
    bool is_in_place = z == y && layouts_are_equal(&residual, output);
    struct fusion fusion = {problem, scalar_for(output, alpha1), scalar_for(output, alpha2),
                            activation_function(activationDesc, working_type(output->type)),
                            is_in_place ? TENSOR_Y : RESIDUAL};
    struct operation *operation = operation_new(run_fusion, &fusion, sizeof fusion);
    problem_add_operands(&problem, operation, x, w, y,
                         use_with_beta(is_in_place ? fusion.alpha2 : 0));
    operation->scratch_elements = saturating_sum(operation->scratch_elements,
                                                 layout_count(output) / (uint64_t)output->dims[0]);
    operation_add(operation, "bias", bias, "biasDesc", &offsets, USE_READ);
    if (!is_in_place && fusion.alpha2 != 0)
        operation_add(operation, "z", z, "zDesc", &residual, USE_READ);
    ADD_WORKSPACE(operation, workSpace, workSpaceSizeInBytes, needed);
    CHECK(operation_submit(operation));
    CHECK(problem_explain_failure(&problem));
    EXPLAIN_FAILURE(activationDesc->mode != CUDNN_ACTIVATION_IDENTITY ||
                        algo == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                    "activationDesc's mode is IDENTITY, so algo must be IMPLICIT_PRECOMP_GEMM");
    return OUTCOME_DONE;
}

static void run_gradient(struct operation *operation)
{
    const struct blend *blend = operation->parameters;
    const struct view *dy = operation_view(operation, 0);
    const struct view *db = operation_view(operation, 1);
    struct reduction sum = {CUDNN_REDUCE_TENSOR_ADD, working_type(dy->layout.type), true};
    operand_blend(operation, 1, reduce(&sum, dy, &db->layout, NULL), *blend);
}

enum outcome reference_cudnnConvolutionBackwardBias(cudnnHandle_t handle, const void *alpha,
                                                    cudnnTensorDescriptor_t dyDesc, const void *dy,
                                                    const void *beta,
                                                    cudnnTensorDescriptor_t dbDesc, void *db)
{
    (void)handle;
    TENSOR(gradient, dyDesc, dy);
    TENSOR(sums, dbDesc, db);
    CHECK(check_bias(&sums.layout, "dbDesc", &gradient.layout));
    CHECK(require_same_type(&gradient, &sums));
    CHECK(require_type(&gradient, TYPES_FLOAT));
    struct blend blend = blend_for(&gradient, alpha, beta);
    for (int axis = sums.layout.rank; axis < gradient.layout.rank; axis++)
        sums.layout.dims[axis] = 1;
    sums.layout.rank = gradient.layout.rank;
    struct operation *operation = operation_new(run_gradient, &blend, sizeof blend);
    operation_add_tensor(operation, &gradient, USE_READ);
    operation_add_tensor(operation, &sums, use_with_beta(blend.beta));
    return operation_submit(operation);
}
