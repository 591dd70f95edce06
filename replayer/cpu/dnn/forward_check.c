#include <limits.h>

#include "replayer/cpu/dnn/elements.h"
#include "replayer/cpu/dnn/rules.h"

cudnnStatus_t dnn_forward_output_dims(const struct dnn_convolution *convolution,
                                      const struct dnn_tensor *x, const struct dnn_tensor *w,
                                      int *dims, struct error *why)
{
    if (!x->rank || !w->rank)
        return BAD_PARAM(why, "the %s descriptor was never set", x->rank ? "filter" : "input");
    if (x->rank != w->rank)
        return BAD_PARAM(why, "the input has %d dimensions and the filter has %d", x->rank,
                         w->rank);
    if (convolution->rank != w->rank - 2)
        return BAD_PARAM(why, "the convolution has %d spatial dimensions and the filter has %d",
                         convolution->rank, w->rank - 2);
    if (dnn_stored_dim(x, 1) != (int64_t)dnn_stored_dim(w, 1) * convolution->groups)
        return BAD_PARAM(why, "the input has %d channels, but the filter takes %d in each of %d %s",
                         x->dims[1], w->dims[1], convolution->groups,
                         convolution->groups == 1 ? "group" : "groups");
    dims[0] = x->dims[0];
    dims[1] = w->dims[0];
    for (int axis = 2; axis < x->rank; axis++) {
        int64_t padded = x->dims[axis] + 2 * (int64_t)convolution->pads[axis - 2];
        int64_t reach = (int64_t)(w->dims[axis] - 1) * convolution->dilations[axis - 2] + 1;
        if (padded > INT_MAX)
            return BAD_PARAM(why, "dimension %d of the padded input exceeds %d", axis, INT_MAX);
        if (reach > padded)
            return BAD_PARAM(why,
                             "in dimension %d the filter covers %lld, but the padded input "
                             "has only %lld",
                             axis, (long long)reach, (long long)padded);
        dims[axis] = (int)((padded - reach) / convolution->strides[axis - 2]) + 1;
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_shapes(const struct dnn_forward *forward, struct error *why)
{
    const struct dnn_tensor *x = forward->x;
    const struct dnn_tensor *y = forward->y;
    int dims[CUDNN_DIM_MAX] = {0};
    cudnnStatus_t status = dnn_forward_output_dims(forward->convolution, x, forward->w, dims, why);
    if (status)
        return status;
    if (!y->rank)
        return BAD_PARAM(why, "the output descriptor was never set");
    if (y->rank != x->rank)
        return BAD_PARAM(why, "the input has %d dimensions and the output has %d", x->rank,
                         y->rank);
    for (int axis = 0; axis < y->rank; axis++) {
        if (y->dims[axis] != dims[axis])
            return BAD_PARAM(why, "dimension %d of the output is %d, but the convolution gives %d",
                             axis, y->dims[axis], dims[axis]);
    }
    if (forward->convolution->groups < 1 || dims[1] % forward->convolution->groups)
        return BAD_PARAM(why, "%d output channels do not divide into %d groups", dims[1],
                         forward->convolution->groups);
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t check_types(const struct dnn_forward *forward, struct error *why)
{
    cudnnDataType_t type = forward->x->type;
    cudnnDataType_t compute = forward->convolution->compute_type;
    if (!dnn_codec(type))
        return NOT_SUPPORTED(why, "there is no reference convolution for dataType %d", type);
    if (forward->w->type != type || forward->y->type != type)
        return BAD_PARAM(why, "the input, filter and output have dataTypes %d, %d and %d", type,
                         forward->w->type, forward->y->type);
    if (compute != type && (compute != CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE))
        return NOT_SUPPORTED(why, "computeType %d does not suit dataType %d", compute, type);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t dnn_forward_check(const struct dnn_forward *forward, struct error *why)
{
    cudnnStatus_t status = check_shapes(forward, why);
    if (!status)
        status = check_types(forward, why);
    if (status)
        return status;
    if (forward->x->rank != 4 && forward->x->rank != 5)
        return NOT_SUPPORTED(why, "the tensors have %d dimensions, not 4 or 5", forward->x->rank);
    if (forward->x->format == CUDNN_TENSOR_NCHW_VECT_C ||
        forward->y->format == CUDNN_TENSOR_NCHW_VECT_C)
        return NOT_SUPPORTED(why, "there is no reference convolution for NCHW_VECT_C");
    if (!dnn_extent(forward->x) || !dnn_extent(forward->y))
        return NOT_SUPPORTED(why, "the input or the output has a negative stride");
    if (dnn_extent(forward->w) > INT64_MAX)
        return NOT_SUPPORTED(why, "the filter is larger than any address space");
    return CUDNN_STATUS_SUCCESS;
}

uint64_t dnn_forward_work(const struct dnn_forward *forward)
{
    uint64_t work = 1;
    for (int axis = 0; axis < forward->y->rank; axis++)
        work = saturating_product(work, (uint64_t)forward->y->dims[axis]);
    for (int axis = 1; axis < forward->w->rank; axis++)
        work = saturating_product(work, (uint64_t)forward->w->dims[axis]);
    return work;
}
