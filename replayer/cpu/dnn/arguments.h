/* The tensors of a legacy call under their own names, and the rules that most calls share. */
#pragma once

#include "replayer/cpu/dnn/tensors.h"

/* A zeroed one was left out. */
struct named_tensor {
    const char *name, *descriptor;
    const void *address;
    struct layout layout;
};

/* `shape` may be NULL, for an optional descriptor. */
enum outcome tensor_take(struct named_tensor *tensor, const struct tensor_shape *shape,
                         const char *descriptor, const void *address, const char *name);

#define TAKE_TENSOR(tensor, descriptor, address)                                                   \
    CHECK(tensor_take(&(tensor), (descriptor) ? &(descriptor)->shape : NULL, #descriptor, address, \
                      #address))

/* Declares `variable`, or returns the refusal. */
#define TENSOR(variable, descriptor, address)                                                      \
    struct named_tensor variable;                                                                  \
    TAKE_TENSOR(variable, descriptor, address)

void operation_add_tensor(struct operation *operation, const struct named_tensor *tensor,
                          unsigned use);

/* Sets of types, for require_type(). */
enum {
    TYPES_OLD_FLOAT = 1 << ELEMENT_F64 | 1 << ELEMENT_F32 | 1 << ELEMENT_F16,
    TYPES_FLOAT = TYPES_OLD_FLOAT | 1 << ELEMENT_BF16,
    TYPES_FLOAT_OR_INT8 = TYPES_FLOAT | 1 << ELEMENT_I8,
    TYPES_VECTOR = 1 << ELEMENT_END,
};

enum outcome require_type(const struct named_tensor *tensor, unsigned types);
enum outcome require_rank(const struct named_tensor *tensor, int least, int most);
enum outcome require_same_type(const struct named_tensor *first, const struct named_tensor *second);
enum outcome require_same_dims(const struct named_tensor *first, const struct named_tensor *second);

/* The same dimensions and type. */
enum outcome require_alike(const struct named_tensor *first, const struct named_tensor *second);
enum outcome require_broadcast(const struct named_tensor *part, const struct named_tensor *whole);

/* An output becomes alpha times the result, plus beta times what it held. */
struct blend {
    double alpha, beta;
};

static inline struct blend blend_for(const struct named_tensor *tensor, const void *alpha,
                                     const void *beta)
{
    return (struct blend){scalar_for(&tensor->layout, alpha), scalar_for(&tensor->layout, beta)};
}

/* An empty array, for an operand that was left out. */
struct array operand_load(const struct operation *operation, size_t index);

/* Frees the result. The operand may have been left out. */
void operand_blend(const struct operation *operation, size_t index, struct array result,
                   struct blend blend);

static inline void operand_store(const struct operation *operation, size_t index,
                                 struct array result)
{
    operand_blend(operation, index, result, (struct blend){1, 0});
}
