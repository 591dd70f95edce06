/* A strided gradient, restated as one with no stride on tensors whose pixels are folded. */
#include <limits.h>

#include "replayer/cpu/dnn/convolution/convolution.h"
#include "replayer/cpu/dnn/layers/transform.h"

enum {
    RANK = 4,
    CHANNEL_MULTIPLE = 8, /* what tensor cores want */
};

struct folding {
    int w[RANK], dy[RANK], dx[RANK];
    struct cudnnConvolutionStruct convolution;
    struct cudnnTensorTransformStruct fold_filter, pad_dy, fold_dx, unfold_dx;
    bool overflows;
};

static int64_t round_up(int64_t number, int64_t multiple)
{
    return parts_in(number, multiple) * multiple;
}

static int narrow(struct folding *folding, int64_t number)
{
    folding->overflows |= number > INT_MAX || number < -INT_MAX;
    return folding->overflows ? 1 : (int)number;
}

static void fold_channels(struct folding *folding, const int *w, const int *dx)
{
    int64_t area =
        narrow(folding, (int64_t)folding->convolution.strides[0] * folding->convolution.strides[1]);
    int extra = (int)(round_up(w[1] * area, CHANNEL_MULTIPLE) / area - w[1]);
    folding->w[0] = folding->dy[1] = narrow(folding, round_up(w[0], CHANNEL_MULTIPLE));
    folding->w[1] = narrow(folding, ((int64_t)w[1] + extra) * area);
    folding->dx[0] = folding->dy[0] = dx[0];
    folding->dx[1] = narrow(folding, ((int64_t)dx[1] + extra) * area);
    folding->fold_filter.after[0] = folding->pad_dy.after[1] = folding->w[0] - w[0];
    folding->fold_filter.after[1] = folding->fold_dx.after[1] = extra;
    folding->unfold_dx.after[1] = -extra;
}

/* As the real library does it, which takes no notice of dilation. */
static void fold_axis(struct folding *folding, int axis, int w, int dy, int dx)
{
    int64_t stride = folding->convolution.strides[axis - 2];
    int64_t pad = folding->convolution.pads[axis - 2];
    int64_t folded_pad = parts_in(pad, stride);
    int64_t before = folded_pad * stride - pad;
    int64_t taps = parts_in(before + w, stride);
    int64_t length = parts_in(dx, stride);
    int64_t surplus = length + 2 * folded_pad - taps - (dx + 2 * pad - w) / stride;
    if (surplus > folded_pad) {
        /* No tap reaches the last pixels, so they are cropped. */
        length -= surplus - folded_pad;
        surplus = folded_pad;
        folding->fold_dx.after[axis] = narrow(folding, length * stride - dx);
    }
    folding->w[axis] = narrow(folding, taps);
    folding->dy[axis] = narrow(folding, dy + surplus);
    folding->dx[axis] = narrow(folding, length);
    folding->convolution.pads[axis - 2] = (int)folded_pad;
    folding->convolution.strides[axis - 2] = 1;
    folding->fold_filter.before[axis] = (int)before;
    folding->fold_filter.after[axis] = (int)(taps * stride - before - w);
    folding->pad_dy.after[axis] = narrow(folding, surplus);
    folding->unfold_dx.after[axis] = narrow(folding, dx - length * stride);
    folding->fold_filter.folds[axis - 2] = folding->fold_dx.folds[axis - 2] =
        folding->unfold_dx.folds[axis - 2] = (uint32_t)stride;
}

enum outcome reference_cudnnGetFoldedConvBackwardDataDescriptors(
    cudnnHandle_t handle, cudnnFilterDescriptor_t filterDesc, cudnnTensorDescriptor_t diffDesc,
    cudnnConvolutionDescriptor_t convDesc, cudnnTensorDescriptor_t gradDesc,
    cudnnTensorFormat_t transformFormat, cudnnFilterDescriptor_t foldedFilterDesc,
    cudnnTensorDescriptor_t paddedDiffDesc, cudnnConvolutionDescriptor_t foldedConvDesc,
    cudnnTensorDescriptor_t foldedGradDesc, cudnnTensorTransformDescriptor_t filterFoldTransDesc,
    cudnnTensorTransformDescriptor_t diffPadTransDesc,
    cudnnTensorTransformDescriptor_t gradFoldTransDesc,
    cudnnTensorTransformDescriptor_t gradUnfoldTransDesc)
{
    (void)handle;
    const struct tensor_shape w = filterDesc->shape;
    const struct tensor_shape dy = diffDesc->shape;
    const struct tensor_shape dx = gradDesc->shape;
    REQUIRE(w.rank == RANK && dy.rank == RANK && dx.rank == RANK && convDesc->rank == RANK - 2,
            "only a 2-D convolution can be folded");
    if (transformFormat != CUDNN_TENSOR_NCHW && transformFormat != CUDNN_TENSOR_NHWC)
        return UNSUPPORTED("transformFormat is neither NCHW nor NHWC");
    if (lanes_of_cudnn(w.type) > 1)
        return LACKING("the reference does not fold vectors");
    struct cudnnTensorTransformStruct blank = {.rank = RANK, .format = transformFormat};
    struct folding folding = {.convolution = *convDesc, blank, blank, blank, blank};
    folding.unfold_dx.direction = CUDNN_TRANSFORM_UNFOLD;
    folding.unfold_dx.format = dx.strides[1] == 1 ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    fold_channels(&folding, w.dims, dx.dims);
    for (int axis = 2; axis < RANK; axis++)
        fold_axis(&folding, axis, w.dims[axis], dy.dims[axis], dx.dims[axis]);
    if (folding.overflows)
        return UNSUPPORTED("a folded dimension exceeds %d", INT_MAX);
    CHECK(reference_cudnnSetFilterNdDescriptor(foldedFilterDesc, w.type, transformFormat, RANK,
                                               folding.w));
    CHECK(reference_cudnnSetTensorNdDescriptorEx(paddedDiffDesc, transformFormat, dy.type, RANK,
                                                 folding.dy));
    CHECK(reference_cudnnSetTensorNdDescriptorEx(foldedGradDesc, transformFormat, dx.type, RANK,
                                                 folding.dx));
    *foldedConvDesc = folding.convolution;
    *filterFoldTransDesc = folding.fold_filter;
    *diffPadTransDesc = folding.pad_dy;
    *gradFoldTransDesc = folding.fold_dx;
    *gradUnfoldTransDesc = folding.unfold_dx;
    return OUTCOME_DONE;
}
