#include <limits.h>

#include "base/alloc.h"
#include "replayer/cpu/dnn/rules.h"

/* cuDNN's header marks the names of these as deprecated, which would warn at each use. */
enum {
    INT8_X4 = 5,
    UINT8_X4 = 7,
    INT8_X32 = 8,
};

enum {
    MAX_SPATIAL_RANK = CUDNN_DIM_MAX - 2,
};

unsigned dnn_element_bytes(cudnnDataType_t type)
{
    static const unsigned char bytes[] = {
        [CUDNN_DATA_FLOAT] = 4,    [CUDNN_DATA_DOUBLE] = 8, [CUDNN_DATA_HALF] = 2,
        [CUDNN_DATA_INT8] = 1,     [CUDNN_DATA_INT32] = 4,  [INT8_X4] = 4,
        [CUDNN_DATA_UINT8] = 1,    [UINT8_X4] = 4,          [INT8_X32] = 32,
        [CUDNN_DATA_BFLOAT16] = 2,
    };
    return (unsigned)type < COUNT_OF(bytes) ? bytes[type] : 0;
}

static bool is_vector_type(int type)
{
    return type == INT8_X4 || type == UINT8_X4 || type == INT8_X32;
}

static int channels_per_element(const struct dnn_tensor *tensor)
{
    if (tensor->format != CUDNN_TENSOR_NCHW_VECT_C)
        return 1;
    return (int)tensor->type == INT8_X32 ? 32 : 4;
}

int dnn_stored_dim(const struct dnn_tensor *tensor, int axis)
{
    return axis == 1 ? tensor->dims[1] / channels_per_element(tensor) : tensor->dims[axis];
}

static uint64_t magnitude(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

static uint64_t span_in_elements(const struct dnn_tensor *tensor)
{
    uint64_t span = tensor->rank > 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int length = dnn_stored_dim(tensor, axis);
        if (length <= 0)
            return 0;
        span = saturating_sum(
            span, saturating_product((uint64_t)length - 1, magnitude(tensor->strides[axis])));
    }
    return span;
}

uint64_t dnn_reported_bytes(const struct dnn_tensor *tensor)
{
    return saturating_product(span_in_elements(tensor), dnn_element_bytes(tensor->type));
}

uint64_t dnn_extent(const struct dnn_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->strides[axis] < 0)
            return 0;
    }
    return dnn_reported_bytes(tensor);
}

bool dnn_is_dense(const struct dnn_tensor *tensor)
{
    if (!dnn_extent(tensor))
        return false;
    /* From the shortest stride up, each axis must start no later than the filled part ends. */
    uint64_t filled = 1;
    unsigned done = 0;
    for (int round = 0; round < tensor->rank; round++) {
        for (int axis = 0; axis < tensor->rank; axis++) {
            uint64_t steps = (uint64_t)dnn_stored_dim(tensor, axis) - 1;
            uint64_t stride = (uint64_t)tensor->strides[axis];
            if (!(done >> axis & 1) && (!steps || stride <= filled)) {
                filled = saturating_sum(filled, saturating_product(steps, stride));
                done |= 1U << axis;
            }
        }
    }
    return done == (1U << tensor->rank) - 1;
}

/* Checks what tensors and filters have in common, and copies the dimensions. */
static cudnnStatus_t take_shape(struct dnn_tensor *tensor, int least_rank, const int *dims,
                                struct error *why)
{
    if (tensor->rank < least_rank)
        return BAD_PARAM(why, "nbDims is %d, and must be at least %d", tensor->rank, least_rank);
    if (!dnn_element_bytes(tensor->type))
        return BAD_PARAM(why, "dataType %d is not one that a descriptor can hold", tensor->type);
    if ((unsigned)tensor->format > CUDNN_TENSOR_NCHW_VECT_C)
        return BAD_PARAM(why, "format %d is not a cudnnTensorFormat_t", tensor->format);
    if (tensor->rank > CUDNN_DIM_MAX)
        return NOT_SUPPORTED(why, "nbDims is %d, and the limit is %d", tensor->rank, CUDNN_DIM_MAX);
    if (!dims)
        return BAD_PARAM(why, "the array of dimensions is NULL");
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (dims[axis] <= 0)
            return BAD_PARAM(why, "dimension %d is %d, and must be positive", axis, dims[axis]);
        tensor->dims[axis] = dims[axis];
    }
    return CUDNN_STATUS_SUCCESS;
}

/* The axis that is `place` steps from the outermost in memory. */
static int axis_at(const struct dnn_tensor *tensor, int place)
{
    if (tensor->format != CUDNN_TENSOR_NHWC || place == 0)
        return place;
    return place == tensor->rank - 1 ? 1 : place + 1;
}

static cudnnStatus_t accept_tensor(struct dnn_tensor *tensor, const struct dnn_tensor *wanted,
                                   struct error *why)
{
    for (int axis = 0; axis < wanted->rank; axis++) {
        if (!wanted->strides[axis] && dnn_stored_dim(wanted, axis) != 1)
            return BAD_PARAM(why, "stride %d is 0, for a dimension of %d", axis,
                             wanted->dims[axis]);
    }
    if (span_in_elements(wanted) > INT_MAX)
        return NOT_SUPPORTED(why, "the tensor spans more than %d elements", INT_MAX);
    *tensor = *wanted;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_set_tensor(struct dnn_tensor *tensor, cudnnDataType_t type, int rank,
                             const int *dims, const int *strides, struct error *why)
{
    struct dnn_tensor wanted = {.type = type, .rank = rank};
    cudnnStatus_t status = take_shape(&wanted, 2, dims, why);
    if (status)
        return status;
    if (!strides)
        return BAD_PARAM(why, "the array of strides is NULL");
    for (int axis = 0; axis < rank; axis++)
        wanted.strides[axis] = strides[axis];
    return accept_tensor(tensor, &wanted, why);
}

cudnnStatus_t dnn_set_packed_tensor(struct dnn_tensor *tensor, cudnnTensorFormat_t format,
                                    cudnnDataType_t type, int rank, const int *dims,
                                    struct error *why)
{
    struct dnn_tensor wanted = {.type = type, .format = format, .rank = rank};
    cudnnStatus_t status = take_shape(&wanted, 2, dims, why);
    if (status)
        return status;
    if (format == CUDNN_TENSOR_NHWC && rank < 3)
        return BAD_PARAM(why, "NHWC needs at least 3 dimensions, and nbDims is %d", rank);
    if (dims[1] % channels_per_element(&wanted))
        return BAD_PARAM(why, "NCHW_VECT_C needs a multiple of %d channels, not %d",
                         channels_per_element(&wanted), dims[1]);
    uint32_t stride = 1;
    for (int place = rank - 1; place >= 0; place--) {
        wanted.strides[axis_at(&wanted, place)] = (int32_t)stride;
        stride *= (uint32_t)dnn_stored_dim(&wanted, axis_at(&wanted, place));
    }
    /* cuDNN's strides wrap at 32 bits, and one that wraps to 0 changes the status. */
    status = accept_tensor(tensor, &wanted, why);
    if (status)
        fail(why, "the tensor has more than %d elements", INT_MAX);
    return status;
}

cudnnStatus_t dnn_set_filter(struct dnn_tensor *filter, cudnnTensorFormat_t format,
                             cudnnDataType_t type, int rank, const int *dims, struct error *why)
{
    struct dnn_tensor wanted = {.type = type, .format = format, .rank = rank};
    if (type == CUDNN_DATA_INT32)
        return BAD_PARAM(why, "a filter cannot hold CUDNN_DATA_INT32");
    cudnnStatus_t status = take_shape(&wanted, 3, dims, why);
    if (status)
        return status;
    if (format == CUDNN_TENSOR_NCHW_VECT_C && !is_vector_type((int)type))
        return BAD_PARAM(why, "NCHW_VECT_C needs a vector dataType, not %d", type);
    wanted.dims[1] -= dims[1] % channels_per_element(&wanted);
    uint64_t stride = 1;
    for (int place = rank - 1; place >= 0; place--) {
        int axis = axis_at(&wanted, place);
        wanted.strides[axis] = stride > INT64_MAX ? INT64_MAX : (int64_t)stride;
        stride = saturating_product(stride, (uint64_t)dnn_stored_dim(&wanted, axis));
    }
    *filter = wanted;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_set_convolution(struct dnn_convolution *convolution, int rank, const int *pads,
                                  const int *strides, const int *dilations,
                                  cudnnConvolutionMode_t mode, cudnnDataType_t compute_type,
                                  struct error *why)
{
    if (rank < 0)
        return BAD_PARAM(why, "arrayLength is %d, and cannot be negative", rank);
    if (mode != CUDNN_CONVOLUTION && mode != CUDNN_CROSS_CORRELATION)
        return BAD_PARAM(why, "mode %d is not a cudnnConvolutionMode_t", mode);
    if ((unsigned)compute_type > CUDNN_DATA_HALF && compute_type != CUDNN_DATA_INT32)
        return BAD_PARAM(why, "computeType %d is not FLOAT, DOUBLE, HALF or INT32", compute_type);
    if (rank > MAX_SPATIAL_RANK)
        return NOT_SUPPORTED(why, "arrayLength is %d, and the limit is %d", rank, MAX_SPATIAL_RANK);
    if (rank && (!pads || !strides || !dilations))
        return BAD_PARAM(why, "the array of pads, strides or dilations is NULL");
    struct dnn_convolution wanted = *convolution;
    for (int axis = 0; axis < rank; axis++) {
        if (pads[axis] < 0)
            return BAD_PARAM(why, "pad %d is %d, and cannot be negative", axis, pads[axis]);
        if (strides[axis] <= 0)
            return BAD_PARAM(why, "stride %d is %d, and must be positive", axis, strides[axis]);
        if (dilations[axis] <= 0)
            return BAD_PARAM(why, "dilation %d is %d, and must be positive", axis, dilations[axis]);
        wanted.pads[axis] = pads[axis];
        wanted.strides[axis] = strides[axis];
        wanted.dilations[axis] = dilations[axis];
    }
    wanted.rank = rank;
    wanted.mode = mode;
    wanted.compute_type = compute_type;
    *convolution = wanted;
    return CUDNN_STATUS_SUCCESS;
}
