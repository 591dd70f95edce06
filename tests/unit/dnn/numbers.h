/* The test drivers read white-space-separated numbers from standard input. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "replayer/cpu/dnn/dnn.h"

static inline double next_number(void)
{
    char word[64];
    if (scanf("%63s", word) != 1)
        exit(2);
    return strtod(word, NULL);
}

static inline int next_int(void)
{
    return (int)next_number();
}

static inline void next_ints(int *values, int count)
{
    for (int at = 0; at < count; at++)
        values[at] = next_int();
}

/* Type, rank, dimensions, strides. */
static inline struct dnn_tensor next_tensor(void)
{
    int dims[CUDNN_DIM_MAX];
    int strides[CUDNN_DIM_MAX];
    struct dnn_tensor tensor;
    struct error why;
    int type = next_int();
    int rank = next_int();
    next_ints(dims, rank);
    next_ints(strides, rank);
    if (dnn_set_tensor(&tensor, type, rank, dims, strides, &why))
        exit(2);
    return tensor;
}
