/* Floating-point elements in memory of any alignment. */
#pragma once

#include "replayer/cpu/dnn/dnn.h"

struct dnn_codec {
    double (*load)(const uint8_t *element);
    void (*store)(uint8_t *element, double value); /* rounds once, to nearest even */
    /* Adds `weight` times each of `count` elements, `step` bytes apart, to `sums`. */
    void (*accumulate)(double *sums, int64_t count, const uint8_t *first, int64_t step,
                       double weight);
};

/* NULL unless the type is fp64, fp32, fp16 or bf16. */
const struct dnn_codec *dnn_codec(cudnnDataType_t type);
