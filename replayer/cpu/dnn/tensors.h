/* Tensor and filter descriptors. They accept and refuse what the real library does. */
#pragma once

#include "replayer/cpu/reference/handlers.h"
#include "replayer/cpu/reference/operation.h"

/* A zeroed one has not been set. */
struct tensor_shape {
    cudnnDataType_t type;
    cudnnTensorFormat_t format; /* as given, where one was */
    int rank;
    int dims[CUDNN_DIM_MAX];
    int64_t strides[CUDNN_DIM_MAX]; /* in elements; a vector type's element is the vector */
};

struct cudnnTensorStruct {
    struct tensor_shape shape;
};

struct cudnnFilterStruct {
    struct tensor_shape shape;
};

/* Of one lane, for a vector type. ELEMENT_NONE for a type that the reference lacks. */
enum element element_of_cudnn(cudnnDataType_t type);

/* 4 or 32 for a vector type, else 1. */
int lanes_of_cudnn(cudnnDataType_t type);

/* The length of an axis in stored elements: NCHW_VECT_C packs several channels into one. */
int shape_stored_dim(const struct tensor_shape *shape, int axis);

/* Refuses a descriptor that was never set, or that no operation takes. `name` is for messages. */
enum outcome shape_layout(const struct tensor_shape *shape, const char *name,
                          struct layout *layout);

/* Declares `layout` as that of a tensor or filter argument, or returns the refusal. */
#define LAYOUT_OF(layout_name, descriptor)                                                         \
    struct layout layout_name;                                                                     \
    CHECK(shape_layout(&(descriptor)->shape, #descriptor, &(layout_name)))

/* Writes each value through its own pointer. */
static inline void give_each(int *const outputs[], const int *values, int count)
{
    for (int at = 0; at < count; at++)
        *outputs[at] = values[at];
}

/* Reads an alpha or a beta. The layout is that of the descriptor that its row names. */
static inline double scalar_for(const struct layout *layout, const void *scalar)
{
    return element_load(working_type(layout->type), scalar);
}
