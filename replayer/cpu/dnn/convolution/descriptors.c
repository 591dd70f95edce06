#include "replayer/cpu/dnn/convolution/convolution.h"

enum {
    MAX_SPATIAL_RANK = CUDNN_DIM_MAX - 2,
};

static void start(void *object)
{
    ((cudnnConvolutionDescriptor_t)object)->groups = 1;
}

static void describe_axes(struct text *text, const char *name, const int *values, int count)
{
    int64_t numbers[CUDNN_DIM_MAX];
    for (int axis = 0; axis < count; axis++)
        numbers[axis] = values[axis];
    text_add(text, " %s ", name);
    describe_numbers(text, numbers, count);
}

static void describe(const void *object, struct text *text)
{
    static const char *const maths[] = {"", " TENSOR_OP_MATH", " ALLOW_CONVERSION", " FMA_MATH"};
    const struct cudnnConvolutionStruct *convolution = object;
    if (!convolution->rank)
        return;
    text_add(text, "%s %s", element_name(element_of_cudnn(convolution->compute_type)),
             convolution->mode == CUDNN_CONVOLUTION ? "convolution" : "cross-correlation");
    describe_axes(text, "pad", convolution->pads, convolution->rank);
    describe_axes(text, "stride", convolution->strides, convolution->rank);
    describe_axes(text, "dilation", convolution->dilations, convolution->rank);
    if (convolution->groups > 1)
        text_add(text, " groups %d", convolution->groups);
    text_add(text, "%s%s", maths[convolution->math_type],
             convolution->reorder_type == CUDNN_NO_REORDER ? " NO_REORDER" : "");
}

const struct object_class convolution_class = {sizeof(struct cudnnConvolutionStruct),
                                               .start = start, .describe = describe};

enum outcome convolution_output_dims(const struct cudnnConvolutionStruct *convolution,
                                     const struct tensor_shape *x, const struct tensor_shape *w,
                                     int *dims)
{
    if (!x->rank || !w->rank)
        return BAD_ARGUMENT("the %s descriptor was never set", x->rank ? "filter" : "input");
    if (x->rank != w->rank)
        return BAD_ARGUMENT("the input has %d dimensions and the filter has %d", x->rank, w->rank);
    if (convolution->rank != w->rank - 2)
        return BAD_ARGUMENT("the convolution has %d spatial dimensions and the filter has %d",
                            convolution->rank, w->rank - 2);
    if (shape_stored_dim(x, 1) != (int64_t)shape_stored_dim(w, 1) * convolution->groups)
        return BAD_ARGUMENT("the input has %d channels, but the filter takes %d in each of %d %s",
                            x->dims[1], w->dims[1], convolution->groups,
                            convolution->groups == 1 ? "group" : "groups");
    dims[0] = x->dims[0];
    dims[1] = w->dims[0];
    for (int axis = 2; axis < x->rank; axis++) {
        int64_t padded = x->dims[axis] + 2 * (int64_t)convolution->pads[axis - 2];
        int64_t dilation = convolution->dilations[axis - 2];
        CHECK(convolution_check_reach(axis, padded, w->dims[axis], dilation));
        int64_t reach = (w->dims[axis] - 1) * dilation + 1;
        dims[axis] = (int)((padded - reach) / convolution->strides[axis - 2]) + 1;
    }
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetConvolutionNdDescriptor(struct cudnnConvolutionStruct *convolution,
                                                       int rank, const int *pads,
                                                       const int *strides, const int *dilations,
                                                       cudnnConvolutionMode_t mode,
                                                       cudnnDataType_t compute_type)
{
    if (rank < 0)
        return BAD_ARGUMENT("arrayLength is %d, and cannot be negative", rank);
    if (mode != CUDNN_CONVOLUTION && mode != CUDNN_CROSS_CORRELATION)
        return BAD_ARGUMENT("mode %d is not a cudnnConvolutionMode_t", mode);
    if ((unsigned)compute_type > CUDNN_DATA_HALF && compute_type != CUDNN_DATA_INT32)
        return BAD_ARGUMENT("computeType %d is not FLOAT, DOUBLE, HALF or INT32", compute_type);
    if (rank > MAX_SPATIAL_RANK)
        return UNSUPPORTED("arrayLength is %d, and the limit is %d", rank, MAX_SPATIAL_RANK);
    if (rank && (!pads || !strides || !dilations))
        return BAD_ARGUMENT("the array of pads, strides or dilations is NULL");
    struct cudnnConvolutionStruct wanted = *convolution;
    for (int axis = 0; axis < rank; axis++) {
        if (pads[axis] < 0)
            return BAD_ARGUMENT("pad %d is %d, and cannot be negative", axis, pads[axis]);
        if (strides[axis] <= 0)
            return BAD_ARGUMENT("stride %d is %d, and must be positive", axis, strides[axis]);
        if (dilations[axis] <= 0)
            return BAD_ARGUMENT("dilation %d is %d, and must be positive", axis, dilations[axis]);
        wanted.pads[axis] = pads[axis];
        wanted.strides[axis] = strides[axis];
        wanted.dilations[axis] = dilations[axis];
    }
    wanted.rank = rank;
    wanted.mode = mode;
    wanted.compute_type = compute_type;
    *convolution = wanted;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                       int pad_h, int pad_w, int stride_h,
                                                       int stride_w, int dilation_h, int dilation_w,
                                                       cudnnConvolutionMode_t mode,
                                                       cudnnDataType_t type)
{
    return reference_cudnnSetConvolutionNdDescriptor(convolution, 2, (int[]){pad_h, pad_w},
                                                     (int[]){stride_h, stride_w},
                                                     (int[]){dilation_h, dilation_w}, mode, type);
}

enum outcome reference_cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution,
                                                     int groups)
{
    REQUIRE(groups > 0, "groupCount is %d, and must be at least 1", groups);
    convolution->groups = groups;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                                   cudnnMathType_t math)
{
    REQUIRE_ENUM(math, CUDNN_FMA_MATH);
    convolution->math_type = math;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetConvolutionReorderType(cudnnConvolutionDescriptor_t convolution,
                                                      cudnnReorderType_t reorderType)
{
    REQUIRE_ENUM(reorderType, CUDNN_NO_REORDER);
    convolution->reorder_type = reorderType;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetConvolutionReorderType(cudnnConvolutionDescriptor_t convolution,
                                                      cudnnReorderType_t *reorderType)
{
    *reorderType = convolution->reorder_type;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                       int room, int *rank, int *pads, int *strides,
                                                       int *dilations, cudnnConvolutionMode_t *mode,
                                                       cudnnDataType_t *type)
{
    REQUIRE(room >= 0, "arrayLengthRequested is %d", room);
    if (room > MAX_SPATIAL_RANK)
        return UNSUPPORTED("arrayLengthRequested is %d", room);
    const struct cudnnConvolutionStruct *shape = convolution;
    size_t bytes = (size_t)lesser_of(room, shape->rank) * sizeof(int);
    *rank = shape->rank;
    memcpy(pads, shape->pads, bytes);
    memcpy(strides, shape->strides, bytes);
    memcpy(dilations, shape->dilations, bytes);
    *mode = shape->mode;
    *type = shape->compute_type;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetConvolution2dDescriptor(
    cudnnConvolutionDescriptor_t convolution, int *pad_h, int *pad_w, int *stride_h, int *stride_w,
    int *dilation_h, int *dilation_w, cudnnConvolutionMode_t *mode, cudnnDataType_t *type)
{
    int rank;
    int values[6] = {0};
    CHECK(reference_cudnnGetConvolutionNdDescriptor(convolution, 2, &rank, values, values + 2,
                                                    values + 4, mode, type));
    give_each((int *[]){pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w}, values, 6);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution,
                                                     int *groups)
{
    *groups = convolution->groups;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                                   cudnnMathType_t *math)
{
    *math = convolution->math_type;
    return OUTCOME_DONE;
}

enum outcome
reference_cudnnGetConvolutionNdForwardOutputDim(cudnnConvolutionDescriptor_t convolution,
                                                cudnnTensorDescriptor_t x,
                                                cudnnFilterDescriptor_t w, int rank, int *dims)
{
    int all[CUDNN_DIM_MAX] = {0};
    REQUIRE(rank >= 0 && rank <= x->shape.rank, "nbDims is %d, and the input has %d", rank,
            x->shape.rank);
    enum outcome status = convolution_output_dims(convolution, &x->shape, &w->shape, all);
    /* The real library stops at the first bad dimension, and does not look past those asked for. */
    for (int axis = 0; axis < rank && all[axis]; axis++)
        dims[axis] = all[axis];
    return rank && all[rank - 1] ? OUTCOME_DONE : status;
}

enum outcome reference_cudnnGetConvolution2dForwardOutputDim(
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnFilterDescriptor_t filter, int *n, int *c, int *h, int *w)
{
    int dims[4] = {0};
    enum outcome status =
        reference_cudnnGetConvolutionNdForwardOutputDim(convolution, x, filter, 4, dims);
    give_each((int *[]){n, c, h, w}, dims, 4);
    return status;
}
