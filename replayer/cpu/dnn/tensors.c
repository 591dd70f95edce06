#include "replayer/cpu/dnn/tensors.h"

#include <limits.h>

enum element element_of_cudnn(cudnnDataType_t type)
{
    static const uint8_t elements[] = {
        [CUDNN_DATA_FLOAT] = ELEMENT_F32,     [CUDNN_DATA_DOUBLE] = ELEMENT_F64,
        [CUDNN_DATA_HALF] = ELEMENT_F16,      [CUDNN_DATA_INT8] = ELEMENT_I8,
        [CUDNN_DATA_INT32] = ELEMENT_I32,     [CUDNN_DATA_INT8x4] = ELEMENT_I8,
        [CUDNN_DATA_UINT8] = ELEMENT_U8,      [CUDNN_DATA_UINT8x4] = ELEMENT_U8,
        [CUDNN_DATA_INT8x32] = ELEMENT_I8,    [CUDNN_DATA_BFLOAT16] = ELEMENT_BF16,
        [CUDNN_DATA_INT64] = ELEMENT_I64,     [CUDNN_DATA_FP8_E4M3] = ELEMENT_E4M3,
        [CUDNN_DATA_FP8_E5M2] = ELEMENT_E5M2,
    };
    return (unsigned)type < COUNT_OF(elements) ? elements[type] : ELEMENT_NONE;
}

int lanes_of_cudnn(cudnnDataType_t type)
{
    return type == CUDNN_DATA_INT8x32                                ? 32
           : type == CUDNN_DATA_INT8x4 || type == CUDNN_DATA_UINT8x4 ? 4
                                                                     : 1;
}

static int channels_per_element(const struct tensor_shape *shape)
{
    if (shape->format != CUDNN_TENSOR_NCHW_VECT_C)
        return 1;
    return shape->type == CUDNN_DATA_INT8x32 ? 32 : 4;
}

int shape_stored_dim(const struct tensor_shape *shape, int axis)
{
    return axis == 1 ? shape->dims[1] / channels_per_element(shape) : shape->dims[axis];
}

/* Negative strides count as positive ones, as they do for cudnnGetTensorSizeInBytes. */
static uint64_t span_in_elements(const struct tensor_shape *shape)
{
    uint64_t span = shape->rank > 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int length = shape_stored_dim(shape, axis);
        int64_t stride = shape->strides[axis];
        if (length <= 0)
            return 0;
        span = saturating_sum(span, saturating_product((uint64_t)length - 1,
                                                       (uint64_t)(stride < 0 ? -stride : stride)));
    }
    return span;
}

static size_t reported_bytes(const struct tensor_shape *shape)
{
    return saturating_product(span_in_elements(shape),
                              (uint64_t)lanes_of_cudnn(shape->type) *
                                  element_bytes(element_of_cudnn(shape->type)));
}

static struct layout layout_as_given(const struct tensor_shape *shape)
{
    int lanes = lanes_of_cudnn(shape->type);
    struct layout layout = {.type = element_of_cudnn(shape->type),
                            .rank = shape->rank,
                            .vector_count = lanes,
                            .vector_axis = 1};
    for (int axis = 0; axis < shape->rank; axis++) {
        layout.dims[axis] = axis == 1 && lanes > 1 ? (int64_t)shape_stored_dim(shape, 1) * lanes
                                                   : shape->dims[axis];
        if (__builtin_mul_overflow(shape->strides[axis], lanes, &layout.strides[axis]))
            layout.strides[axis] = INT64_MAX;
    }
    return layout;
}

static bool has_negative_stride(const struct tensor_shape *shape)
{
    bool found = false;
    for (int axis = 0; axis < shape->rank; axis++)
        found |= shape->strides[axis] < 0;
    return found;
}

static bool is_plain(const struct tensor_shape *shape)
{
    return !has_negative_stride(shape) &&
           (channels_per_element(shape) == 1 || lanes_of_cudnn(shape->type) > 1);
}

enum outcome shape_layout(const struct tensor_shape *shape, const char *name, struct layout *layout)
{
    *layout = layout_as_given(shape);
    REQUIRE(shape->rank, "%s was never set", name);
    if (has_negative_stride(shape))
        return UNSUPPORTED("%s has a negative stride", name);
    if (!is_plain(shape))
        return UNSUPPORTED("%s is NCHW_VECT_C, but its dataType is not a vector", name);
    return OUTCOME_DONE;
}

static bool find_layout(const void *object, struct layout *layout)
{
    const struct tensor_shape *shape = object;
    *layout = layout_as_given(shape);
    return shape->rank && is_plain(shape);
}

static void describe(const void *object, struct text *text)
{
    const struct tensor_shape *shape = object;
    struct layout layout = layout_as_given(shape);
    if (shape->rank)
        layout_describe(&layout, text);
}

const struct object_class tensor_class = {sizeof(struct cudnnTensorStruct), .describe = describe,
                                          .layout = find_layout};
const struct object_class filter_class = {sizeof(struct cudnnFilterStruct), .describe = describe,
                                          .layout = find_layout};

/* Checks what tensors and filters have in common, and copies the dimensions. */
static enum outcome take_dims(struct tensor_shape *shape, int least_rank, const int *dims)
{
    REQUIRE(shape->rank >= least_rank, "nbDims is %d, and must be at least %d", shape->rank,
            least_rank);
    REQUIRE((unsigned)shape->type <= CUDNN_DATA_BFLOAT16,
            "dataType %d is not one that a descriptor can hold", shape->type);
    REQUIRE((unsigned)shape->format <= CUDNN_TENSOR_NCHW_VECT_C,
            "format %d is not a cudnnTensorFormat_t", shape->format);
    if (shape->rank > CUDNN_DIM_MAX)
        return UNSUPPORTED("nbDims is %d, and the limit is %d", shape->rank, CUDNN_DIM_MAX);
    for (int axis = 0; axis < shape->rank; axis++) {
        REQUIRE(dims[axis] > 0, "dimension %d is %d, and must be positive", axis, dims[axis]);
        shape->dims[axis] = dims[axis];
    }
    return OUTCOME_DONE;
}

/* The axis that is `place` steps from the outermost in memory. */
static int axis_at(const struct tensor_shape *shape, int place)
{
    if (shape->format != CUDNN_TENSOR_NHWC || place == 0)
        return place;
    return place == shape->rank - 1 ? 1 : place + 1;
}

static enum outcome accept_tensor(cudnnTensorDescriptor_t tensor, const struct tensor_shape *wanted)
{
    for (int axis = 0; axis < wanted->rank; axis++)
        REQUIRE(wanted->strides[axis] || shape_stored_dim(wanted, axis) == 1,
                "stride %d is 0, for a dimension of %d", axis, wanted->dims[axis]);
    if (span_in_elements(wanted) > INT_MAX)
        return UNSUPPORTED("the tensor spans more than %d elements", INT_MAX);
    tensor->shape = *wanted;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor,
                                                  cudnnDataType_t type, int rank, const int *dims,
                                                  const int *strides)
{
    struct tensor_shape wanted = {.type = type, .rank = rank};
    CHECK(take_dims(&wanted, 2, dims));
    for (int axis = 0; axis < rank; axis++)
        wanted.strides[axis] = strides[axis];
    return accept_tensor(tensor, &wanted);
}

enum outcome reference_cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t tensor,
                                                    cudnnTensorFormat_t format,
                                                    cudnnDataType_t type, int rank, const int *dims)
{
    struct tensor_shape wanted = {.type = type, .format = format, .rank = rank};
    CHECK(take_dims(&wanted, 2, dims));
    REQUIRE(format != CUDNN_TENSOR_NHWC || rank >= 3,
            "NHWC needs at least 3 dimensions, and nbDims is %d", rank);
    REQUIRE(dims[1] % channels_per_element(&wanted) == 0,
            "NCHW_VECT_C needs a multiple of %d channels, not %d", channels_per_element(&wanted),
            dims[1]);
    uint32_t stride = 1;
    for (int place = rank - 1; place >= 0; place--) {
        wanted.strides[axis_at(&wanted, place)] = (int32_t)stride;
        stride *= (uint32_t)shape_stored_dim(&wanted, axis_at(&wanted, place));
    }
    /* cuDNN's strides wrap at 32 bits, and one that wraps to 0 changes the status. */
    enum outcome outcome = accept_tensor(tensor, &wanted);
    if (outcome)
        reference_explain(0, "the tensor has more than %d elements", INT_MAX);
    return outcome;
}

enum outcome reference_cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                                  cudnnTensorFormat_t format, cudnnDataType_t type,
                                                  int n, int c, int h, int w)
{
    return reference_cudnnSetTensorNdDescriptorEx(tensor, format, type, 4, (int[]){n, c, h, w});
}

enum outcome reference_cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t tensor,
                                                    cudnnDataType_t type, int n, int c, int h,
                                                    int w, int n_stride, int c_stride, int h_stride,
                                                    int w_stride)
{
    return reference_cudnnSetTensorNdDescriptor(tensor, type, 4, (int[]){n, c, h, w},
                                                (int[]){n_stride, c_stride, h_stride, w_stride});
}

enum outcome reference_cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int room,
                                                  cudnnDataType_t *type, int *rank, int *dims,
                                                  int *strides)
{
    REQUIRE(room > 0, "nbDimsRequested is %d, and must be positive", room);
    *type = tensor->shape.type;
    *rank = tensor->shape.rank;
    for (int axis = 0; axis < room && axis < *rank; axis++) {
        dims[axis] = tensor->shape.dims[axis];
        strides[axis] = (int)tensor->shape.strides[axis];
    }
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                                  cudnnDataType_t *type, int *n, int *c, int *h,
                                                  int *w, int *n_stride, int *c_stride,
                                                  int *h_stride, int *w_stride)
{
    int rank;
    int dims[4] = {0};
    int strides[4] = {0};
    CHECK(reference_cudnnGetTensorNdDescriptor(tensor, 4, type, &rank, dims, strides));
    give_each((int *[]){n, c, h, w}, dims, 4);
    give_each((int *[]){n_stride, c_stride, h_stride, w_stride}, strides, 4);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetTensorSizeInBytes(cudnnTensorDescriptor_t tensor, size_t *size)
{
    *size = reported_bytes(&tensor->shape);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter,
                                                  cudnnDataType_t type, cudnnTensorFormat_t format,
                                                  int rank, const int *dims)
{
    struct tensor_shape wanted = {.type = type, .format = format, .rank = rank};
    REQUIRE(type != CUDNN_DATA_INT32, "a filter cannot hold CUDNN_DATA_INT32");
    CHECK(take_dims(&wanted, 3, dims));
    REQUIRE(format != CUDNN_TENSOR_NCHW_VECT_C || lanes_of_cudnn(type) > 1,
            "NCHW_VECT_C needs a vector dataType, not %d", type);
    wanted.dims[1] -= dims[1] % channels_per_element(&wanted);
    uint64_t stride = 1;
    for (int place = rank - 1; place >= 0; place--) {
        int axis = axis_at(&wanted, place);
        wanted.strides[axis] = saturating_signed(stride);
        stride = saturating_product(stride, (uint64_t)shape_stored_dim(&wanted, axis));
    }
    filter->shape = wanted;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter,
                                                  cudnnDataType_t type, cudnnTensorFormat_t format,
                                                  int k, int c, int h, int w)
{
    return reference_cudnnSetFilterNdDescriptor(filter, type, format, 4, (int[]){k, c, h, w});
}

enum outcome reference_cudnnGetFilterNdDescriptor(cudnnFilterDescriptor_t filter, int room,
                                                  cudnnDataType_t *type,
                                                  cudnnTensorFormat_t *format, int *rank, int *dims)
{
    REQUIRE(room > 0, "nbDimsRequested is %d, and must be positive", room);
    *type = filter->shape.type;
    *format = filter->shape.format;
    *rank = filter->shape.rank;
    memcpy(dims, filter->shape.dims, (size_t)(room < *rank ? room : *rank) * sizeof *dims);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetFilter4dDescriptor(cudnnFilterDescriptor_t filter,
                                                  cudnnDataType_t *type,
                                                  cudnnTensorFormat_t *format, int *k, int *c,
                                                  int *h, int *w)
{
    int rank;
    int dims[4] = {0};
    CHECK(reference_cudnnGetFilterNdDescriptor(filter, 4, type, format, &rank, dims));
    give_each((int *[]){k, c, h, w}, dims, 4);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetFilterSizeInBytes(cudnnFilterDescriptor_t filter, size_t *size)
{
    *size = reported_bytes(&filter->shape);
    return OUTCOME_DONE;
}
