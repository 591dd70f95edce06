#include "replayer/cpu/math/pooling.h"

#include <inttypes.h>
#include <limits.h>

#include "replayer/cpu/dnn/arguments.h"

enum {
    MAX_POOLED_AXES = CUDNN_DIM_MAX - 2,
};

struct cudnnPoolingStruct {
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nan;
    int rank;
    int64_t window[MAX_POOLED_AXES], padding[MAX_POOLED_AXES], strides[MAX_POOLED_AXES];
};

struct pooling_call {
    struct pooling pooling;
    struct blend blend;
};

static const struct {
    const char *name;
    enum pooling_kind kind;
} modes[] = {
    [CUDNN_POOLING_MAX] = {"max", POOL_MAX},
    [CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING] = {"average with padding",
                                                     POOL_AVERAGE_WITH_ZEROS},
    [CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING] = {"average without padding", POOL_AVERAGE},
    [CUDNN_POOLING_MAX_DETERMINISTIC] = {"deterministic max", POOL_MAX},
};

static void describe(const void *object, struct text *text)
{
    const struct cudnnPoolingStruct *pooling = object;
    if (!pooling->rank)
        return;
    text_add(text, "%s, window ", modes[pooling->mode].name);
    describe_numbers(text, pooling->window, pooling->rank);
    text_add(text, " pad ");
    describe_numbers(text, pooling->padding, pooling->rank);
    text_add(text, " stride ");
    describe_numbers(text, pooling->strides, pooling->rank);
}

const struct object_class pooling_class = {sizeof(struct cudnnPoolingStruct), .describe = describe};

enum outcome reference_cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t pooling,
                                                   cudnnPoolingMode_t mode,
                                                   cudnnNanPropagation_t maxpoolingNanOpt, int rank,
                                                   const int *window, const int *padding,
                                                   const int *strides)
{
    struct cudnnPoolingStruct wanted = {.mode = mode, .nan = maxpoolingNanOpt, .rank = rank};
    REQUIRE(rank > 0, "nbDims is %d, and must be positive", rank);
    if (rank > MAX_POOLED_AXES)
        return UNSUPPORTED("nbDims is %d, and the limit is %d", rank, MAX_POOLED_AXES);
    REQUIRE_ENUM(mode, CUDNN_POOLING_MAX_DETERMINISTIC);
    REQUIRE_ENUM(maxpoolingNanOpt, CUDNN_PROPAGATE_NAN);
    for (int axis = 0; axis < rank; axis++) {
        REQUIRE(window[axis] > 0, "window size %d is %d, and must be positive", axis, window[axis]);
        REQUIRE(strides[axis] > 0, "stride %d is %d, and must be positive", axis, strides[axis]);
        wanted.window[axis] = window[axis];
        wanted.padding[axis] = padding[axis];
        wanted.strides[axis] = strides[axis];
    }
    *pooling = wanted;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetPooling2dDescriptor(cudnnPoolingDescriptor_t pooling,
                                                   cudnnPoolingMode_t mode,
                                                   cudnnNanPropagation_t nan, int window_h,
                                                   int window_w, int pad_h, int pad_w, int stride_h,
                                                   int stride_w)
{
    return reference_cudnnSetPoolingNdDescriptor(pooling, mode, nan, 2, (int[]){window_h, window_w},
                                                 (int[]){pad_h, pad_w},
                                                 (int[]){stride_h, stride_w});
}

enum outcome reference_cudnnGetPoolingNdDescriptor(cudnnPoolingDescriptor_t pooling, int room,
                                                   cudnnPoolingMode_t *mode,
                                                   cudnnNanPropagation_t *nan, int *rank,
                                                   int *window, int *padding, int *strides)
{
    if (room > MAX_POOLED_AXES)
        return UNSUPPORTED("nbDimsRequested is %d, and the limit is %d", room, MAX_POOLED_AXES);
    *mode = pooling->mode;
    *nan = pooling->nan;
    *rank = pooling->rank;
    for (int axis = 0; axis < room && axis < pooling->rank; axis++) {
        window[axis] = (int)pooling->window[axis];
        padding[axis] = (int)pooling->padding[axis];
        strides[axis] = (int)pooling->strides[axis];
    }
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetPooling2dDescriptor(cudnnPoolingDescriptor_t pooling,
                                                   cudnnPoolingMode_t *mode,
                                                   cudnnNanPropagation_t *nan, int *window_h,
                                                   int *window_w, int *pad_h, int *pad_w,
                                                   int *stride_h, int *stride_w)
{
    *mode = pooling->mode;
    *nan = pooling->nan;
    *window_h = (int)pooling->window[0];
    *window_w = (int)pooling->window[1];
    *pad_h = (int)pooling->padding[0];
    *pad_w = (int)pooling->padding[1];
    *stride_h = (int)pooling->strides[0];
    *stride_w = (int)pooling->strides[1];
    return OUTCOME_DONE;
}

static struct sliding window_of(const struct cudnnPoolingStruct *pooling)
{
    struct sliding window = sliding_new();
    for (int axis = 0; axis < pooling->rank; axis++)
        window.axes[axis + 2] = (struct slide){pooling->window[axis], pooling->strides[axis],
                                               pooling->padding[axis], pooling->padding[axis]};
    return window;
}

static enum outcome check_rank(const struct cudnnPoolingStruct *pooling, const char *name, int rank)
{
    REQUIRE(pooling->rank, "poolingDesc was never set");
    REQUIRE(rank == pooling->rank + 2, "%s has %d dimensions, but %d-D pooling needs %d", name,
            rank, pooling->rank, pooling->rank + 2);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetPoolingNdForwardOutputDim(cudnnPoolingDescriptor_t pooling,
                                                         cudnnTensorDescriptor_t input, int rank,
                                                         int *dims)
{
    struct sliding window = window_of(pooling);
    REQUIRE(input->shape.rank == rank, "inputTensorDesc has %d dimensions, not %d",
            input->shape.rank, rank);
    CHECK(check_rank(pooling, "inputTensorDesc", rank));
    for (int axis = 0; axis < rank; axis++) {
        int64_t outputs = slide_outputs(window.axes[axis], input->shape.dims[axis]);
        REQUIRE(outputs > 0 && outputs <= INT_MAX,
                "a window of %" PRId64 " does not fit dimension %d, which is %d with a padding of "
                "%" PRId64,
                window.axes[axis].size, axis, input->shape.dims[axis], window.axes[axis].before);
        dims[axis] = (int)outputs;
    }
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetPooling2dForwardOutputDim(cudnnPoolingDescriptor_t pooling,
                                                         cudnnTensorDescriptor_t input, int *n,
                                                         int *c, int *h, int *w)
{
    int dims[4] = {0};
    CHECK(reference_cudnnGetPoolingNdForwardOutputDim(pooling, input, 4, dims));
    *n = dims[0];
    *c = dims[1];
    *h = dims[2];
    *w = dims[3];
    return OUTCOME_DONE;
}

/* The output's other dimensions are the job's choice: that is how it rounds them up. */
static enum outcome take_call(struct pooling_call *call, const struct cudnnPoolingStruct *pooling,
                              const struct named_tensor *large, const struct named_tensor *small)
{
    call->pooling = (struct pooling){modes[pooling->mode].kind, window_of(pooling),
                                     large->layout.type, pooling->nan == CUDNN_PROPAGATE_NAN};
    CHECK(check_rank(pooling, large->descriptor, large->layout.rank));
    CHECK(check_rank(pooling, small->descriptor, small->layout.rank));
    for (int axis = 0; axis < 2; axis++)
        REQUIRE(large->layout.dims[axis] == small->layout.dims[axis],
                "dimension %d of %s is %" PRId64 ", and must be %" PRId64 " as in %s", axis,
                small->descriptor, small->layout.dims[axis], large->layout.dims[axis],
                large->descriptor);
    CHECK(require_same_type(large, small));
    REQUIRE_SUPPORT(pooling->rank == 2 || pooling->rank == 3,
                    "poolingDesc has %d dimensions, and only 2 or 3 can be run", pooling->rank);
    for (int axis = 0; axis < pooling->rank; axis++)
        EXPLAIN_FAILURE(pooling->padding[axis] < pooling->window[axis],
                        "padding %d is %" PRId64 ", and must be less than the window, %" PRId64,
                        axis, pooling->padding[axis], pooling->window[axis]);
    return OUTCOME_DONE;
}

static void run_forward(struct operation *operation)
{
    const struct pooling_call *call = operation->parameters;
    struct array x = operand_load(operation, 0);
    operand_blend(operation, 1,
                  pool(&call->pooling, &x, &operation_view(operation, 1)->layout, NULL),
                  call->blend);
    array_free(&x);
}

enum outcome reference_cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                           const void *alpha, cudnnTensorDescriptor_t xDesc,
                                           const void *x, const void *beta,
                                           cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(output, yDesc, y);
    struct pooling_call call = {.blend = blend_for(&output, alpha, beta)};
    CHECK(take_call(&call, pooling, &input, &output));
    CHECK(require_type(&input, TYPES_FLOAT_OR_INT8 | TYPES_VECTOR));
    struct operation *operation = operation_new(run_forward, &call, sizeof call);
    operation->multiplications = sliding_cost(&call.pooling.window, &input.layout, &output.layout);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &output, use_with_beta(call.blend.beta));
    return operation_submit(operation);
}

static void run_backward(struct operation *operation)
{
    const struct pooling_call *call = operation->parameters;
    struct array dy = operand_load(operation, 0);
    struct array x = operand_load(operation, 2);
    struct array y = operand_load(operation, 3);
    operand_blend(operation, 1,
                  pool_backward(&call->pooling, (struct pooled){&x, &y, NULL}, &dy,
                                &operation_view(operation, 1)->layout),
                  call->blend);
    array_free(&dy);
    array_free(&x);
    array_free(&y);
}

static enum outcome check_twin(const struct named_tensor *forward,
                               const struct named_tensor *gradient)
{
    REQUIRE(forward->layout.rank, "%s is NULL, which only average pooling allows",
            forward->descriptor);
    CHECK(require_alike(gradient, forward));
    REQUIRE(layouts_are_equal(&forward->layout, &gradient->layout),
            "%s and %s must have the same strides", forward->descriptor, gradient->descriptor);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                            const void *alpha, cudnnTensorDescriptor_t yDesc,
                                            const void *y, cudnnTensorDescriptor_t dyDesc,
                                            const void *dy, cudnnTensorDescriptor_t xDesc,
                                            const void *x, const void *beta,
                                            cudnnTensorDescriptor_t dxDesc, void *dx)
{
    (void)handle;
    TENSOR(incoming, dyDesc, dy);
    TENSOR(outgoing, dxDesc, dx);
    struct named_tensor input = {0};
    struct named_tensor output = {0};
    struct pooling_call call = {.blend = blend_for(&outgoing, alpha, beta)};
    CHECK(take_call(&call, pooling, &outgoing, &incoming));
    CHECK(require_type(&incoming, TYPES_FLOAT));
    if (pooling_picks(&call.pooling)) {
        TAKE_TENSOR(input, xDesc, x);
        TAKE_TENSOR(output, yDesc, y);
        CHECK(check_twin(&input, &outgoing));
        CHECK(check_twin(&output, &incoming));
    }
    struct operation *operation = operation_new(run_backward, &call, sizeof call);
    operation->multiplications =
        sliding_cost(&call.pooling.window, &outgoing.layout, &incoming.layout);
    operation_add_tensor(operation, &incoming, USE_READ);
    operation_add_tensor(operation, &outgoing, use_with_beta(call.blend.beta) | USE_IN_PLACE);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &output, USE_READ);
    return operation_submit(operation);
}
