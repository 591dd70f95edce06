#include "emulator/cudnn/convolution.h"

#include <stdio.h>

#define KERNEL_NAME "emulated_cudnn_convolution_forward"

enum {
    X,
    W,
    Y,
    WORKSPACE,
    BUFFER_COUNT,
};

/* The kernel's one parameter. It holds copies, since the descriptors may change before it runs. */
struct job {
    struct dnn_tensor x, w, y;
    struct dnn_convolution convolution;
    double alpha, beta;
    struct {
        CUdeviceptr address;
        uint64_t size;
    } buffers[BUFFER_COUNT];
};

static CUresult run_job(const void *parameters)
{
    const struct job *job = parameters;
    if ((job->buffers[X].address | job->buffers[W].address | job->buffers[Y].address) %
        dnn_element_bytes(job->x.type))
        return CUDA_ERROR_MISALIGNED_ADDRESS;
    void *bytes[BUFFER_COUNT];
    bool mapped = true;
    for (int at = 0; at < BUFFER_COUNT; at++) {
        uint64_t size = job->buffers[at].size;
        bytes[at] = size ? emulator_borrow(job->buffers[at].address, size) : NULL;
        mapped &= bytes[at] || !size;
    }
    if (mapped) {
        struct dnn_forward forward = {&job->x,           &job->w,    &job->y,
                                      &job->convolution, job->alpha, job->beta};
        /* What an algorithm leaves in its workspace is nobody's business. */
        if (bytes[WORKSPACE])
            memset(bytes[WORKSPACE], 0xcd, job->buffers[WORKSPACE].size);
        dnn_forward_run(&forward, bytes[X], bytes[W], bytes[Y]);
    }
    for (int at = 0; at < BUFFER_COUNT; at++)
        emulator_give_back(bytes[at], job->buffers[at].address, job->buffers[at].size, at >= Y);
    return mapped ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

/* The PTX only gives the kernel a name and a parameter, for those who watch the launch. */
CUresult convolution_load_kernel(cudnnHandle_t handle)
{
    char ptx[256];
    snprintf(ptx, sizeof ptx,
             ".version 7.0\n.target sm_75\n.address_size 64\n"
             ".visible .entry " KERNEL_NAME "(.param .align 8 .b8 job[%zu])\n{\n    trap;\n}\n",
             sizeof(struct job));
    TRY(emulator_driver()->cuModuleLoadData(&handle->module, ptx));
    TRY(emulator_driver()->cuModuleGetFunction(&handle->convolve, handle->module, KERNEL_NAME));
    emulator_make_native(handle->convolve, run_job);
    return CUDA_SUCCESS;
}

cudnnStatus_t convolution_describe(struct dnn_forward *forward, cudnnTensorDescriptor_t x,
                                   cudnnFilterDescriptor_t w,
                                   cudnnConvolutionDescriptor_t convolution,
                                   cudnnTensorDescriptor_t y)
{
    REQUIRE(x && w && convolution && y);
    *forward = (struct dnn_forward){
        .x = &x->shape, .w = &w->shape, .y = &y->shape, .convolution = &convolution->shape};
    return dnn_forward_check(forward, last_failure());
}

static double read_scalar(const void *scalar, cudnnDataType_t type)
{
    return type == CUDNN_DATA_DOUBLE ? *(const double *)scalar : *(const float *)scalar;
}

cudnnStatus_t emulate_cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                              cudnnTensorDescriptor_t x_shape, const void *x,
                                              cudnnFilterDescriptor_t w_shape, const void *w,
                                              cudnnConvolutionDescriptor_t convolution,
                                              cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                              size_t workspace_bytes, const void *beta,
                                              cudnnTensorDescriptor_t y_shape, void *y)
{
    struct dnn_forward forward;
    size_t needed_bytes;
    REQUIRE(handle && alpha && beta && x && w && y);
    TRY(convolution_describe(&forward, x_shape, w_shape, convolution, y_shape));
    TRY(algorithm_workspace(algorithm, &forward, &needed_bytes));
    if (needed_bytes && (!workspace || workspace_bytes < needed_bytes))
        return FAILURE(CUDNN_STATUS_BAD_PARAM, "algorithm %d needs a workspace of %zu bytes",
                       algorithm, needed_bytes);
    struct job job = {
        .x = *forward.x,
        .w = *forward.w,
        .y = *forward.y,
        .convolution = *forward.convolution,
        .alpha = read_scalar(alpha, forward.y->type),
        .beta = read_scalar(beta, forward.y->type),
        .buffers = {[X] = {(CUdeviceptr)x, dnn_extent(forward.x)},
                    [W] = {(CUdeviceptr)w, dnn_extent(forward.w)},
                    [Y] = {(CUdeviceptr)y, dnn_extent(forward.y)},
                    [WORKSPACE] = {(CUdeviceptr)workspace, needed_bytes}},
    };
    TRY(driver_step(cudnn_ensure_context(), CUDNN_STATUS_EXECUTION_FAILED));
    emulator_catch_up();
    return driver_step(emulator_driver()->cuLaunchKernel(handle->convolve, 1, 1, 1, 32, 1, 1, 0,
                                                         handle->stream, (void *[]){&job}, NULL),
                       CUDNN_STATUS_EXECUTION_FAILED);
}
