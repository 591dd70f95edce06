/*
 * Reference versions of cuDNN's descriptors and operations, over host memory. Shared by the CPU
 * device and the emulator. Enums and statuses are cuDNN 9's. No argument is trusted.
 */
#pragma once

#include <cudnn.h>
#include <stdint.h>

#include "base/error.h"

/* A tensor or a filter. A zeroed one has not been set. */
struct dnn_tensor {
    cudnnDataType_t type;
    cudnnTensorFormat_t format; /* as given, where one was */
    int rank;
    int dims[CUDNN_DIM_MAX];
    int64_t strides[CUDNN_DIM_MAX]; /* in elements */
};

struct dnn_convolution {
    int rank; /* spatial; 0 until it is set */
    int pads[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX], dilations[CUDNN_DIM_MAX];
    cudnnConvolutionMode_t mode;
    cudnnDataType_t compute_type;
    cudnnMathType_t math_type;
    int groups; /* 1 in a new descriptor */
};

/*
 * These answer as the real library does. On failure the descriptor is unchanged and `why` names
 * the argument and the rule. Arrays are read only when `rank` is in range.
 */
cudnnStatus_t dnn_set_tensor(struct dnn_tensor *tensor, cudnnDataType_t type, int rank,
                             const int *dims, const int *strides, struct error *why);
cudnnStatus_t dnn_set_packed_tensor(struct dnn_tensor *tensor, cudnnTensorFormat_t format,
                                    cudnnDataType_t type, int rank, const int *dims,
                                    struct error *why);
cudnnStatus_t dnn_set_filter(struct dnn_tensor *filter, cudnnTensorFormat_t format,
                             cudnnDataType_t type, int rank, const int *dims, struct error *why);
cudnnStatus_t dnn_set_convolution(struct dnn_convolution *convolution, int rank, const int *pads,
                                  const int *strides, const int *dilations,
                                  cudnnConvolutionMode_t mode, cudnnDataType_t compute_type,
                                  struct error *why);

/* 0 for a type that is not known here. */
unsigned dnn_element_bytes(cudnnDataType_t type);

/* The bytes from the first element to the end of the last; 0 if unset or a stride is negative. */
uint64_t dnn_extent(const struct dnn_tensor *tensor);

/* What cudnnGetTensorSizeInBytes answers: the extent, with negative strides counted as positive. */
uint64_t dnn_reported_bytes(const struct dnn_tensor *tensor);

/* Whether the elements fill the extent, with no gaps. */
bool dnn_is_dense(const struct dnn_tensor *tensor);

struct dnn_forward {
    const struct dnn_tensor *x, *w, *y;
    const struct dnn_convolution *convolution;
    double alpha, beta;
};

/* Fills in x->rank dimensions. */
cudnnStatus_t dnn_forward_output_dims(const struct dnn_convolution *convolution,
                                      const struct dnn_tensor *x, const struct dnn_tensor *w,
                                      int *dims, struct error *why);

/* BAD_PARAM where the descriptors disagree; NOT_SUPPORTED where there is no reference for them. */
cudnnStatus_t dnn_forward_check(const struct dnn_forward *forward, struct error *why);

/* The multiplications that a run takes, for callers that bound their time. Saturates. */
uint64_t dnn_forward_work(const struct dnn_forward *forward);

/* Needs a passed check, and dnn_extent() bytes behind each pointer. Accumulates in fp64. */
void dnn_forward_run(const struct dnn_forward *forward, const void *x, const void *w, void *y);
