/* What the descriptors of RNNs, attention and CTC have in common. */
#pragma once

#include "replayer/cpu/dnn/layers/dropout.h"

static inline bool is_floating(cudnnDataType_t type)
{
    return (unsigned)type <= CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16;
}

static inline const char *type_name(cudnnDataType_t type)
{
    return is_floating(type) ? element_name(element_of_cudnn(type)) : "not floating-point";
}

static inline enum outcome check_floating(cudnnDataType_t type, const char *name)
{
    REQUIRE((unsigned)type <= CUDNN_DATA_FAST_FLOAT_FOR_FP8, "%s is %d, which is no data type",
            name, type);
    return is_floating(type) ? OUTCOME_DONE
                             : UNSUPPORTED("%s is %d, which is not floating-point", name, type);
}

/* Whether cuDNN computes on `data` in `precision`, which is the argument `name`. */
static inline enum outcome check_precision(cudnnDataType_t data, cudnnDataType_t precision,
                                           const char *name)
{
    bool is_narrow = data == CUDNN_DATA_HALF || data == CUDNN_DATA_BFLOAT16;
    if ((precision == data && (unsigned)data <= CUDNN_DATA_HALF) ||
        (precision == CUDNN_DATA_FLOAT && is_narrow))
        return OUTCOME_DONE;
    return UNSUPPORTED("the data are %s, and %s cannot then be %s", type_name(data), name,
                       type_name(precision));
}
