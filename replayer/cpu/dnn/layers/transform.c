#include "replayer/cpu/dnn/layers/transform.h"

#include <inttypes.h>
#include <limits.h>

#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/math/estimate.h"

struct transform_call {
    struct cudnnTensorTransformStruct transform;
    struct blend blend;
};

static int64_t fold_of(const struct cudnnTensorTransformStruct *transform, int axis)
{
    return axis >= 2 && transform->folds[axis - 2] ? transform->folds[axis - 2] : 1;
}

/* How many pixels share a block; more than INT_MAX counts as one more. */
static int64_t block_of(const struct cudnnTensorTransformStruct *transform, int rank)
{
    uint64_t block = 1;
    for (int axis = 2; axis < rank; axis++)
        block = saturating_product(block, (uint64_t)fold_of(transform, axis));
    return block > INT_MAX ? INT_MAX + INT64_C(1) : (int64_t)block;
}

static bool unfolds(const struct cudnnTensorTransformStruct *transform)
{
    return transform->direction == CUDNN_TRANSFORM_UNFOLD;
}

static void describe(const void *object, struct text *text)
{
    static const char *const formats[] = {"NCHW", "NHWC", "NCHW_VECT_C"};
    const struct cudnnTensorTransformStruct *transform = object;
    int64_t numbers[3][CUDNN_DIM_MAX];
    if (!transform->rank)
        return;
    for (int axis = 0; axis < transform->rank; axis++) {
        numbers[0][axis] = transform->before[axis];
        numbers[1][axis] = transform->after[axis];
        numbers[2][axis] = fold_of(transform, axis);
    }
    text_add(text, "to %s, pad ", formats[transform->format]);
    describe_numbers(text, numbers[0], transform->rank);
    text_add(text, " and ");
    describe_numbers(text, numbers[1], transform->rank);
    text_add(text, unfolds(transform) ? ", unfold " : ", fold ");
    describe_numbers(text, numbers[2] + 2, transform->rank - 2);
}

const struct object_class transform_class = {sizeof(struct cudnnTensorTransformStruct),
                                             .describe = describe};

static void copy_if_given(void *to, const void *from, uint32_t count)
{
    if (to && from)
        memcpy(to, from, count * sizeof(int32_t));
}

enum outcome reference_cudnnSetTensorTransformDescriptor(cudnnTensorTransformDescriptor_t transform,
                                                         uint32_t rank, cudnnTensorFormat_t format,
                                                         const int32_t *before,
                                                         const int32_t *after,
                                                         const uint32_t *folds,
                                                         cudnnFoldingDirection_t direction)
{
    REQUIRE(rank >= 2, "nbDims is %u, and must be at least 2", rank);
    if (rank > CUDNN_DIM_MAX)
        return UNSUPPORTED("nbDims is %u, and the limit is %d", rank, CUDNN_DIM_MAX);
    if ((unsigned)format > CUDNN_TENSOR_NCHW_VECT_C)
        return UNSUPPORTED("destFormat %d is not a cudnnTensorFormat_t", format);
    transform->rank = (int)rank;
    transform->format = format;
    transform->direction = direction;
    copy_if_given(transform->before, before, rank);
    copy_if_given(transform->after, after, rank);
    copy_if_given(transform->folds, folds, rank - 2);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetTensorTransformDescriptor(cudnnTensorTransformDescriptor_t transform,
                                                         uint32_t room, cudnnTensorFormat_t *format,
                                                         int32_t *before, int32_t *after,
                                                         uint32_t *folds,
                                                         cudnnFoldingDirection_t *direction)
{
    REQUIRE(room > 2 && room <= CUDNN_DIM_MAX, "nbDimsRequested is %u, and must be from 3 to %d",
            room, CUDNN_DIM_MAX);
    copy_if_given(format, &transform->format, 1);
    copy_if_given(before, transform->before, room);
    copy_if_given(after, transform->after, room);
    copy_if_given(folds, transform->folds, room - 2);
    copy_if_given(direction, &transform->direction, 1);
    return OUTCOME_DONE;
}

/* 0 if either end crops it all. */
static int64_t padded_length(const struct cudnnTensorTransformStruct *transform, int axis,
                             int64_t length)
{
    int64_t before = transform->before[axis];
    int64_t after = transform->after[axis];
    return length > -before && length > -after ? length + before + after : 0;
}

/* `length` fits in an int. */
static int64_t transformed_length(const struct cudnnTensorTransformStruct *transform, int rank,
                                  int axis, int64_t length)
{
    int64_t grows = axis == 1 ? block_of(transform, rank) : 1;
    int64_t shrinks = fold_of(transform, axis);
    if (unfolds(transform))
        return padded_length(transform, axis, parts_in(length, grows) * shrinks);
    length = padded_length(transform, axis, length);
    return length <= 0 || length > INT_MAX ? length : parts_in(length, shrinks) * grows;
}

enum outcome reference_cudnnInitTransformDest(cudnnTensorTransformDescriptor_t transform,
                                              cudnnTensorDescriptor_t srcDesc,
                                              cudnnTensorDescriptor_t destDesc, size_t *size)
{
    const struct tensor_shape *source = &srcDesc->shape;
    int lanes = lanes_of_cudnn(source->type);
    int dims[CUDNN_DIM_MAX] = {0};
    REQUIRE(source->rank, "srcDesc was never set");
    for (int axis = 0; axis < source->rank; axis++) {
        int64_t length =
            transformed_length(transform, source->rank, axis, shape_stored_dim(source, axis));
        REQUIRE(length > 0 && length <= INT_MAX / lanes,
                "the transform makes dimension %d of srcDesc %" PRId64, axis, length);
        dims[axis] = (int)length * (axis == 1 ? lanes : 1);
    }
    if (transform->format == CUDNN_TENSOR_NCHW_VECT_C && lanes == 1)
        return UNSUPPORTED("destFormat is NCHW_VECT_C, but srcDesc does not have a vector type");
    CHECK(reference_cudnnSetTensorNdDescriptorEx(
        destDesc, lanes > 1 ? CUDNN_TENSOR_NCHW_VECT_C : transform->format, source->type,
        source->rank, dims));
    return reference_cudnnGetTensorSizeInBytes(destDesc, size);
}

/* Turns an index of the result into one of the source, which may lie in the padding. */
static void trace_back(const struct cudnnTensorTransformStruct *transform, int rank,
                       int64_t plain_channels, int64_t *index)
{
    int64_t pixel = 0;
    if (!unfolds(transform)) {
        pixel = index[1] / plain_channels;
        index[1] %= plain_channels;
        for (int axis = rank - 1; axis >= 2; pixel /= fold_of(transform, axis--))
            index[axis] = index[axis] * fold_of(transform, axis) + pixel % fold_of(transform, axis);
    }
    for (int axis = 0; axis < rank; axis++)
        index[axis] -= transform->before[axis];
    if (!unfolds(transform) || index[1] < 0)
        return;
    for (int axis = 2; axis < rank; axis++) {
        if (index[axis] < 0)
            return;
        pixel = pixel * fold_of(transform, axis) + index[axis] % fold_of(transform, axis);
        index[axis] /= fold_of(transform, axis);
    }
    index[1] = index[1] < plain_channels ? pixel * plain_channels + index[1] : -1;
}

static struct array rearrange(const struct cudnnTensorTransformStruct *transform,
                              const struct array *source, const struct layout *shape)
{
    int rank = shape->rank;
    struct array result = array_new(rank, shape->dims);
    int64_t plain_channels =
        parts_in(unfolds(transform) ? source->dims[1] : shape->dims[1], block_of(transform, rank));
    for (size_t i = 0; i < result.count; i++) {
        int64_t index[MAX_RANK] = {0};
        for (int64_t axis = rank - 1, rest = (int64_t)i; axis >= 0; rest /= shape->dims[axis--])
            index[axis] = rest % shape->dims[axis];
        trace_back(transform, rank, plain_channels, index);
        int64_t position = 0;
        for (int axis = 0; axis < rank && position >= 0; axis++)
            position = index[axis] >= 0 && index[axis] < source->dims[axis]
                           ? position * source->dims[axis] + index[axis]
                           : -1;
        if (position >= 0)
            array_put(&result, i, array_get(source, (size_t)position));
    }
    return result;
}

static void run_copy(struct operation *operation)
{
    const struct transform_call *call = operation->parameters;
    operand_blend(operation, 1, operand_load(operation, 0), call->blend);
}

static void run_rearrangement(struct operation *operation)
{
    const struct transform_call *call = operation->parameters;
    struct array source = operand_load(operation, 0);
    operand_blend(operation, 1,
                  rearrange(&call->transform, &source, &operation_view(operation, 1)->layout),
                  call->blend);
    array_free(&source);
}

static enum outcome submit(void (*run)(struct operation *), const struct transform_call *call,
                           const struct named_tensor *source, const struct named_tensor *result)
{
    struct operation *operation = operation_new(run, call, sizeof *call);
    operation_add_tensor(operation, source, USE_READ);
    operation_add_tensor(operation, result, use_with_beta(call->blend.beta) | USE_IN_PLACE);
    return operation_submit(operation);
}

enum outcome reference_cudnnTransformTensor(cudnnHandle_t handle, const void *alpha,
                                            cudnnTensorDescriptor_t xDesc, const void *x,
                                            const void *beta, cudnnTensorDescriptor_t yDesc,
                                            void *y)
{
    (void)handle;
    TENSOR(source, xDesc, x);
    TENSOR(result, yDesc, y);
    CHECK(require_same_dims(&result, &source));
    struct transform_call call = {.blend = blend_for(&result, alpha, beta)};
    return submit(run_copy, &call, &source, &result);
}

static enum outcome submit_rearrangement(const struct cudnnTensorTransformStruct *transform,
                                         const void *alpha, const struct named_tensor *source,
                                         const void *beta, const struct named_tensor *result)
{
    int rank = source->layout.rank;
    int64_t block = block_of(transform, rank);
    CHECK(require_rank(result, rank, rank));
    REQUIRE(layout_count(&source->layout) && layout_count(&result->layout),
            "srcDesc or destDesc has no channels");
    if (block > INT_MAX || source->layout.dims[1] > INT_MAX)
        return UNSUPPORTED("the transform has more than %d channels", INT_MAX);
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = transformed_length(transform, rank, axis, source->layout.dims[axis]);
        REQUIRE(result->layout.dims[axis] == length,
                "dimension %d of destDesc is %" PRId64 ", but the transform gives %" PRId64, axis,
                result->layout.dims[axis], length);
    }
    /* NVIDIA does not say in which order a block's pixels go into the channels. */
    struct transform_call call = {*transform, blend_for(source, alpha, beta)};
    return submit(block == 1 || may_guess() ? run_rearrangement : NULL, &call, source, result);
}

enum outcome reference_cudnnTransformTensorEx(cudnnHandle_t handle,
                                              cudnnTensorTransformDescriptor_t transform,
                                              const void *alpha, cudnnTensorDescriptor_t srcDesc,
                                              const void *srcData, const void *beta,
                                              cudnnTensorDescriptor_t destDesc, void *destData)
{
    (void)handle;
    TENSOR(source, srcDesc, srcData);
    TENSOR(result, destDesc, destData);
    return submit_rearrangement(transform, alpha, &source, beta, &result);
}

enum outcome reference_cudnnTransformFilter(cudnnHandle_t handle,
                                            cudnnTensorTransformDescriptor_t transform,
                                            const void *alpha, cudnnFilterDescriptor_t srcDesc,
                                            const void *srcData, const void *beta,
                                            cudnnFilterDescriptor_t destDesc, void *destData)
{
    (void)handle;
    TENSOR(source, srcDesc, srcData);
    TENSOR(result, destDesc, destData);
    return submit_rearrangement(transform, alpha, &source, beta, &result);
}
