/* All algorithms give the same result. They differ in what they accept and in their workspace. */
#include "base/alloc.h"
#include "emulator/cudnn/convolution.h"

enum {
    ANY_FILTER = 0,
};

/* Best first, as the queries report them. */
static const struct algorithm {
    cudnnConvolutionFwdAlgo_t id;
    bool exists;
    bool transforms; /* so it needs two dimensions, and no stride or dilation */
    int filter_size;
    /* The workspace holds this many copies of the filter and of the input. */
    unsigned filter_copies, input_copies;
} algorithms[] = {
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, true, false, ANY_FILTER, 1, 0},
    {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, true, false, ANY_FILTER, 0, 0},
    {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, true, false, ANY_FILTER, 0, 2},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD, true, true, 3, 2, 0},
    {CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED, true, true, ANY_FILTER, 4, 2},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING, true, true, ANY_FILTER, 4, 3},
    {CUDNN_CONVOLUTION_FWD_ALGO_FFT, true, true, ANY_FILTER, 4, 4},
    {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, false, false, ANY_FILTER, 0, 0},
};

static bool accepts(const struct algorithm *algorithm, const struct dnn_forward *forward)
{
    const struct dnn_convolution *convolution = forward->convolution;
    for (int axis = 0; algorithm->transforms && axis < convolution->rank; axis++) {
        if (axis > 1 || convolution->strides[axis] != 1 || convolution->dilations[axis] != 1 ||
            (algorithm->filter_size && forward->w->dims[axis + 2] != algorithm->filter_size))
            return false;
    }
    return algorithm->exists && dnn_extent(forward->w) < SIZE_MAX / 16;
}

static size_t workspace_bytes(const struct algorithm *algorithm, const struct dnn_forward *forward)
{
    return algorithm->filter_copies * dnn_extent(forward->w) +
           algorithm->input_copies * dnn_extent(forward->x);
}

cudnnStatus_t algorithm_workspace(cudnnConvolutionFwdAlgo_t id, const struct dnn_forward *forward,
                                  size_t *bytes)
{
    for (size_t at = 0; at < COUNT_OF(algorithms); at++) {
        if (algorithms[at].id != id)
            continue;
        if (!accepts(&algorithms[at], forward))
            return FAILURE(CUDNN_STATUS_NOT_SUPPORTED, "algorithm %d cannot do this convolution",
                           id);
        *bytes = workspace_bytes(&algorithms[at], forward);
        return CUDNN_STATUS_SUCCESS;
    }
    return FAILURE(CUDNN_STATUS_BAD_PARAM, "%d is not a cudnnConvolutionFwdAlgo_t", id);
}

cudnnStatus_t emulate_cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t *bytes)
{
    struct dnn_forward forward;
    REQUIRE(handle && bytes);
    TRY(convolution_describe(&forward, x, w, convolution, y));
    return algorithm_workspace(algorithm, &forward, bytes);
}

cudnnStatus_t emulate_cudnnGetConvolutionForwardAlgorithmMaxCount(cudnnHandle_t handle, int *count)
{
    REQUIRE(handle && count);
    *count = COUNT_OF(algorithms);
    return CUDNN_STATUS_SUCCESS;
}

/* Lists the usable algorithms, then the others. The times are made up. */
static cudnnStatus_t rank_algorithms(const struct dnn_forward *forward, size_t workspace_limit,
                                     int wanted, int *count, cudnnConvolutionFwdAlgoPerf_t *results)
{
    REQUIRE(wanted > 0 && count && results);
    *count = 0;
    for (int usable = 1; usable >= 0; usable--) {
        for (size_t at = 0; at < COUNT_OF(algorithms) && *count < wanted; at++) {
            const struct algorithm *algorithm = &algorithms[at];
            size_t bytes = workspace_bytes(algorithm, forward);
            if ((accepts(algorithm, forward) && bytes <= workspace_limit) != usable)
                continue;
            results[(*count)++] = (cudnnConvolutionFwdAlgoPerf_t){
                .algo = algorithm->id,
                .status = usable ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
                .time = usable ? (float)at + 1 : -1,
                .memory = usable ? bytes : 0,
                .determinism = CUDNN_DETERMINISTIC,
                .mathType = forward->convolution->math_type,
            };
        }
    }
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t emulate_cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int wanted, int *count,
    cudnnConvolutionFwdAlgoPerf_t *results)
{
    struct dnn_forward forward;
    REQUIRE(handle);
    TRY(convolution_describe(&forward, x, w, convolution, y));
    return rank_algorithms(&forward, SIZE_MAX, wanted, count, results);
}

/* A real search times its candidates, so it waits for the stream and meets any earlier fault. */
static cudnnStatus_t wait_as_a_search_does(cudnnHandle_t handle)
{
    TRY(driver_step(cudnn_ensure_context(), CUDNN_STATUS_EXECUTION_FAILED));
    emulator_catch_up();
    return driver_step(emulator_driver()->cuStreamSynchronize(handle->stream),
                       CUDNN_STATUS_EXECUTION_FAILED);
}

cudnnStatus_t emulate_cudnnFindConvolutionForwardAlgorithm(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y, int wanted, int *count,
    cudnnConvolutionFwdAlgoPerf_t *results)
{
    TRY(emulate_cudnnGetConvolutionForwardAlgorithm_v7(handle, x, w, convolution, y, wanted, count,
                                                       results));
    return wait_as_a_search_does(handle);
}

cudnnStatus_t emulate_cudnnFindConvolutionForwardAlgorithmEx(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x_shape, const void *x,
    cudnnFilterDescriptor_t w_shape, const void *w, cudnnConvolutionDescriptor_t convolution,
    cudnnTensorDescriptor_t y_shape, void *y, int wanted, int *count,
    cudnnConvolutionFwdAlgoPerf_t *results, void *workspace, size_t workspace_limit)
{
    struct dnn_forward forward;
    REQUIRE(handle && x && w && y);
    TRY(convolution_describe(&forward, x_shape, w_shape, convolution, y_shape));
    TRY(rank_algorithms(&forward, workspace ? workspace_limit : 0, wanted, count, results));
    return wait_as_a_search_does(handle);
}
