/* Batch normalisation, which cudnnBatchNormalization* and cudnnNormalization* both ask for. */
#pragma once

#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/dnn/layers/activation.h"

enum batch_pass {
    BATCH_INFERENCE,
    BATCH_TRAINING,
    BATCH_BACKWARD,
};

/* An operation's operands, in order. Each pass leaves some out. */
enum batch_operand {
    BATCH_X,
    BATCH_Y,
    BATCH_Z,
    BATCH_DY,
    BATCH_DX,
    BATCH_DZ,
    BATCH_SCALE, /* from here on they have the statistics' dimensions */
    BATCH_BIAS,
    BATCH_DSCALE,
    BATCH_DBIAS,
    BATCH_RUNNING_MEAN,
    BATCH_RUNNING_VARIANCE,
    BATCH_SAVED_MEAN,
    BATCH_SAVED_INVERSE,
    BATCH_TENSORS,
    BATCH_RESERVE = BATCH_TENSORS,
};

/* A zeroed one is that of a call which takes none. */
struct batch_space {
    const char *name, *measure;
    const void *address;
    size_t size;
};

#define BATCH_SPACE(address, size) ((struct batch_space){#address, #size, address, size})

struct batch_call {
    enum batch_pass pass;
    cudnnBatchNormMode_t mode;
    cudnnBatchNormOps_t ops;
    struct cudnnActivationStruct activation;
    struct named_tensor tensors[BATCH_TENSORS];
    struct blend blend, parameter_blend;
    double factor, epsilon;
    struct batch_space workspace, reserve;
};

/* Declares `call` with what every function takes, or returns the refusal. */
#define BATCH_CALL(call, pass, mode, ops, activation, descriptor, address)                         \
    struct batch_call call;                                                                        \
    CHECK(batch_start(&(call), pass, mode, ops, activation));                                      \
    BATCH_TENSOR(call, BATCH_X, descriptor, address)

#define BATCH_TENSOR(call, operand, descriptor, address)                                           \
    TAKE_TENSOR((call).tensors[operand], descriptor, address)

/* Two parameters or statistics that share a descriptor, and are neighbours in batch_operand. */
#define BATCH_PAIR(call, operand, descriptor, first, second)                                       \
    BATCH_TENSOR(call, operand, descriptor, first);                                                \
    BATCH_TENSOR(call, (operand) + 1, descriptor, second)

/* z or dz, whose descriptor need not be set unless the call adds. */
#define BATCH_ADDEND(call, operand, descriptor, address)                                           \
    if (batch_adds(&(call)))                                                                       \
    BATCH_TENSOR(call, operand, descriptor, address)

enum outcome batch_start(struct batch_call *call, enum batch_pass pass, cudnnBatchNormMode_t mode,
                         cudnnBatchNormOps_t ops, const struct cudnnActivationStruct *activation);

enum outcome batch_answer_workspace(const struct batch_call *call, size_t *size);
enum outcome batch_answer_reserve(const struct batch_call *call, size_t *size);

struct batch_scalars {
    const void *alpha, *beta;
    const void *parameter_alpha, *parameter_beta; /* only in the backward pass */
    double epsilon, factor;
};

enum outcome batch_submit(struct batch_call *call, struct batch_scalars scalars);

/* After an addition, the reserve space says in a byte which way each element took the ReLU. */
static inline bool batch_adds(const struct batch_call *call)
{
    return call->ops == CUDNN_BATCHNORM_OPS_BN_ADD_ACTIVATION;
}

/* The operation's parameters are the call. */
void batch_run(struct operation *operation);
