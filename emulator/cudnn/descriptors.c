/* Tensor, filter and convolution descriptors. The rules are dnn.h's. */
#include <stdlib.h>

#include "base/alloc.h"
#include "emulator/cudnn/calls.h"

static int smaller(int left, int right)
{
    return left < right ? left : right;
}

/* Writes each value through its own pointer. */
static void scatter(int *const outputs[], const int *values, int count)
{
    for (int at = 0; at < count; at++)
        *outputs[at] = values[at];
}

cudnnStatus_t emulate_cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *tensor)
{
    REQUIRE(tensor);
    *tensor = must_alloc(1, sizeof **tensor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor)
{
    free(tensor);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor,
                                                 cudnnDataType_t type, int rank, const int *dims,
                                                 const int *strides)
{
    REQUIRE(tensor);
    return dnn_set_tensor(&tensor->shape, type, rank, dims, strides, last_failure());
}

cudnnStatus_t emulate_cudnnSetTensorNdDescriptorEx(cudnnTensorDescriptor_t tensor,
                                                   cudnnTensorFormat_t format, cudnnDataType_t type,
                                                   int rank, const int *dims)
{
    REQUIRE(tensor);
    return dnn_set_packed_tensor(&tensor->shape, format, type, rank, dims, last_failure());
}

cudnnStatus_t emulate_cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                                 cudnnTensorFormat_t format, cudnnDataType_t type,
                                                 int n, int c, int h, int w)
{
    return emulate_cudnnSetTensorNdDescriptorEx(tensor, format, type, 4, (int[]){n, c, h, w});
}

cudnnStatus_t emulate_cudnnSetTensor4dDescriptorEx(cudnnTensorDescriptor_t tensor,
                                                   cudnnDataType_t type, int n, int c, int h, int w,
                                                   int n_stride, int c_stride, int h_stride,
                                                   int w_stride)
{
    return emulate_cudnnSetTensorNdDescriptor(tensor, type, 4, (int[]){n, c, h, w},
                                              (int[]){n_stride, c_stride, h_stride, w_stride});
}

cudnnStatus_t emulate_cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int room,
                                                 cudnnDataType_t *type, int *rank, int *dims,
                                                 int *strides)
{
    REQUIRE(tensor && room > 0 && type && rank && dims && strides);
    *type = tensor->shape.type;
    *rank = tensor->shape.rank;
    for (int axis = 0; axis < smaller(room, *rank); axis++) {
        dims[axis] = tensor->shape.dims[axis];
        strides[axis] = (int)tensor->shape.strides[axis];
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetTensor4dDescriptor(cudnnTensorDescriptor_t tensor,
                                                 cudnnDataType_t *type, int *n, int *c, int *h,
                                                 int *w, int *n_stride, int *c_stride,
                                                 int *h_stride, int *w_stride)
{
    int rank;
    int dims[4] = {0};
    int strides[4] = {0};
    REQUIRE(n && c && h && w && n_stride && c_stride && h_stride && w_stride);
    TRY(emulate_cudnnGetTensorNdDescriptor(tensor, 4, type, &rank, dims, strides));
    scatter((int *[]){n, c, h, w}, dims, 4);
    scatter((int *[]){n_stride, c_stride, h_stride, w_stride}, strides, 4);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetTensorSizeInBytes(cudnnTensorDescriptor_t tensor, size_t *size)
{
    REQUIRE(tensor && size);
    *size = dnn_reported_bytes(&tensor->shape);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *filter)
{
    REQUIRE(filter);
    *filter = must_alloc(1, sizeof **filter);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter)
{
    free(filter);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter,
                                                 cudnnDataType_t type, cudnnTensorFormat_t format,
                                                 int rank, const int *dims)
{
    REQUIRE(filter);
    return dnn_set_filter(&filter->shape, format, type, rank, dims, last_failure());
}

cudnnStatus_t emulate_cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter,
                                                 cudnnDataType_t type, cudnnTensorFormat_t format,
                                                 int k, int c, int h, int w)
{
    return emulate_cudnnSetFilterNdDescriptor(filter, type, format, 4, (int[]){k, c, h, w});
}

cudnnStatus_t emulate_cudnnGetFilterNdDescriptor(cudnnFilterDescriptor_t filter, int room,
                                                 cudnnDataType_t *type, cudnnTensorFormat_t *format,
                                                 int *rank, int *dims)
{
    REQUIRE(filter && room > 0 && type && format && rank && dims);
    *type = filter->shape.type;
    *format = filter->shape.format;
    *rank = filter->shape.rank;
    memcpy(dims, filter->shape.dims, (size_t)smaller(room, *rank) * sizeof *dims);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetFilter4dDescriptor(cudnnFilterDescriptor_t filter,
                                                 cudnnDataType_t *type, cudnnTensorFormat_t *format,
                                                 int *k, int *c, int *h, int *w)
{
    int rank;
    int dims[4] = {0};
    REQUIRE(k && c && h && w);
    TRY(emulate_cudnnGetFilterNdDescriptor(filter, 4, type, format, &rank, dims));
    scatter((int *[]){k, c, h, w}, dims, 4);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetFilterSizeInBytes(cudnnFilterDescriptor_t filter, size_t *size)
{
    REQUIRE(filter && size);
    *size = dnn_reported_bytes(&filter->shape);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *convolution)
{
    REQUIRE(convolution);
    *convolution = must_alloc(1, sizeof **convolution);
    (*convolution)->shape.groups = 1;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution)
{
    free(convolution);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                      int rank, const int *pads, const int *strides,
                                                      const int *dilations,
                                                      cudnnConvolutionMode_t mode,
                                                      cudnnDataType_t type)
{
    REQUIRE(convolution);
    return dnn_set_convolution(&convolution->shape, rank, pads, strides, dilations, mode, type,
                               last_failure());
}

cudnnStatus_t emulate_cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                      int pad_h, int pad_w, int stride_h,
                                                      int stride_w, int dilation_h, int dilation_w,
                                                      cudnnConvolutionMode_t mode,
                                                      cudnnDataType_t type)
{
    return emulate_cudnnSetConvolutionNdDescriptor(convolution, 2, (int[]){pad_h, pad_w},
                                                   (int[]){stride_h, stride_w},
                                                   (int[]){dilation_h, dilation_w}, mode, type);
}

cudnnStatus_t emulate_cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution,
                                                    int groups)
{
    REQUIRE(convolution && groups > 0);
    convolution->shape.groups = groups;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                                  cudnnMathType_t math)
{
    REQUIRE(convolution && (unsigned)math <= CUDNN_FMA_MATH);
    convolution->shape.math_type = math;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                      int room, int *rank, int *pads, int *strides,
                                                      int *dilations, cudnnConvolutionMode_t *mode,
                                                      cudnnDataType_t *type)
{
    REQUIRE(convolution && room >= 0 && rank && pads && strides && dilations && mode && type);
    if (room > CUDNN_DIM_MAX - 2)
        return FAILURE(CUDNN_STATUS_NOT_SUPPORTED, "arrayLengthRequested is %d", room);
    const struct dnn_convolution *shape = &convolution->shape;
    size_t bytes = (size_t)smaller(room, shape->rank) * sizeof(int);
    *rank = shape->rank;
    memcpy(pads, shape->pads, bytes);
    memcpy(strides, shape->strides, bytes);
    memcpy(dilations, shape->dilations, bytes);
    *mode = shape->mode;
    *type = shape->compute_type;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution,
                                                      int *pad_h, int *pad_w, int *stride_h,
                                                      int *stride_w, int *dilation_h,
                                                      int *dilation_w, cudnnConvolutionMode_t *mode,
                                                      cudnnDataType_t *type)
{
    int rank;
    int values[6] = {0};
    REQUIRE(pad_h && pad_w && stride_h && stride_w && dilation_h && dilation_w);
    TRY(emulate_cudnnGetConvolutionNdDescriptor(convolution, 2, &rank, values, values + 2,
                                                values + 4, mode, type));
    scatter((int *[]){pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w}, values, 6);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution,
                                                    int *groups)
{
    REQUIRE(convolution && groups);
    *groups = convolution->shape.groups;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                                  cudnnMathType_t *math)
{
    REQUIRE(convolution && math);
    *math = convolution->shape.math_type;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
emulate_cudnnGetConvolutionNdForwardOutputDim(cudnnConvolutionDescriptor_t convolution,
                                              cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
                                              int rank, int *dims)
{
    int all[CUDNN_DIM_MAX] = {0};
    REQUIRE(convolution && x && w && dims && rank >= 0 && rank <= x->shape.rank);
    cudnnStatus_t status =
        dnn_forward_output_dims(&convolution->shape, &x->shape, &w->shape, all, last_failure());
    /* The real library stops at the first bad dimension, and does not look past those asked for. */
    for (int axis = 0; axis < rank && all[axis]; axis++)
        dims[axis] = all[axis];
    return rank && all[rank - 1] ? CUDNN_STATUS_SUCCESS : status;
}

cudnnStatus_t emulate_cudnnGetConvolution2dForwardOutputDim(
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x,
    cudnnFilterDescriptor_t filter, int *n, int *c, int *h, int *w)
{
    int dims[4] = {0};
    REQUIRE(n && c && h && w);
    cudnnStatus_t status =
        emulate_cudnnGetConvolutionNdForwardOutputDim(convolution, x, filter, 4, dims);
    scatter((int *[]){n, c, h, w}, dims, 4);
    return status;
}
