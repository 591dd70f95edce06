/* Forward convolution: its algorithms, and the kernel that computes it. */
#pragma once

#include "emulator/cudnn/calls.h"

/* Checks the descriptors and points `forward` at them. */
cudnnStatus_t convolution_describe(struct dnn_forward *forward, cudnnTensorDescriptor_t x,
                                   cudnnFilterDescriptor_t w,
                                   cudnnConvolutionDescriptor_t convolution,
                                   cudnnTensorDescriptor_t y);

/* NOT_SUPPORTED if the algorithm cannot do this convolution. */
cudnnStatus_t algorithm_workspace(cudnnConvolutionFwdAlgo_t algorithm,
                                  const struct dnn_forward *forward, size_t *bytes);

/* Fills in the handle's module and kernel, in the current context. */
CUresult convolution_load_kernel(cudnnHandle_t handle);
