/* What the descriptor and operation checks share. */
#pragma once

#include "replayer/cpu/dnn/dnn.h"

/* Each explains itself in `why` and gives the status to return. */
#define BAD_PARAM(why, ...) (fail(why, __VA_ARGS__), CUDNN_STATUS_BAD_PARAM)
#define NOT_SUPPORTED(why, ...) (fail(why, __VA_ARGS__), CUDNN_STATUS_NOT_SUPPORTED)

static inline uint64_t saturating_product(uint64_t left, uint64_t right)
{
    uint64_t product;
    return __builtin_mul_overflow(left, right, &product) ? UINT64_MAX : product;
}

static inline uint64_t saturating_sum(uint64_t left, uint64_t right)
{
    uint64_t sum;
    return __builtin_add_overflow(left, right, &sum) ? UINT64_MAX : sum;
}

/* The length of an axis in stored elements: NCHW_VECT_C packs several channels into one. */
int dnn_stored_dim(const struct dnn_tensor *tensor, int axis);
