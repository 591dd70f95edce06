/* What the parts of the stand-in cuDNN share. A descriptor is a struct of dnn.h on the heap. */
#pragma once

#include "emulator/core.h"
#include "emulator/cudnn_handlers.h"
#include "replayer/cpu/dnn/dnn.h"

struct cudnnContext {
    CUstream stream;
    CUdeviceptr scratch;
    CUmodule module;
    CUfunction convolve;
};

struct cudnnTensorStruct {
    struct dnn_tensor shape;
};

struct cudnnFilterStruct {
    struct dnn_tensor shape;
};

struct cudnnConvolutionStruct {
    struct dnn_convolution shape;
};

/* Where this thread's failures are explained, for cudnnGetLastErrorString. */
struct error *last_failure(void);

#define FAILURE(status, ...) (fail(last_failure(), __VA_ARGS__), (status))

/* Returns BAD_PARAM unless the condition on the arguments holds. */
#define REQUIRE(condition)                                                                         \
    TRY((condition)                                                                                \
            ? CUDNN_STATUS_SUCCESS                                                                 \
            : FAILURE(CUDNN_STATUS_BAD_PARAM, "an argument fails the check %s", #condition))

/* Explains a driver's failure, and gives `status` for it. */
cudnnStatus_t driver_step(CUresult result, cudnnStatus_t status);

/* Like the runtime, cuDNN takes the primary context if the thread has none. */
CUresult cudnn_ensure_context(void);

/* For the generated entry points. */
cudnnStatus_t cudnn_lacks(const char *name);
