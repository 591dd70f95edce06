/* What the attention operations borrow from the nodes of which they are made. */
#pragma once

#include "replayer/cpu/dnn/backend/node.h"
#include "replayer/cpu/math/reduction.h"

/* Attention kernels may take a short polynomial for the exponential. */
#define ATTENTION_EXP_EPSILON 0x1p-12

enum {
    LIMIT_M,
    LIMIT_N,
    LIMIT_K,
    LIMIT_COUNT,
};

struct batched_product {
    struct precision precision;
    bool with_errors;
    const struct view *limits[LIMIT_COUNT]; /* of each matrix, by batch; NULL for all of it */
    struct estimate padding;                /* of the result beyond them */
};

/* [..., m, k] times [..., k, n]. Neighbours along a leading axis share a matrix of a shorter one.
 */
struct array batched_product(const struct batched_product *product, const struct view *a,
                             const struct view *b);

/* A length from a tensor of them, held to 0..most. `index` has the leading axes of `dims`. */
int64_t limit_at(const struct view *limits, const int64_t *index, const int64_t *dims,
                 int64_t most);

/* Each element of `shape` stands for a block of neighbours. blocks_fit() must hold. */
struct array reduce_blocks(const struct reduction *reduction, const struct array *input,
                           const struct layout *shape);
bool blocks_fit(const struct layout *input, const struct layout *shape);

/* [pages, heads, page length, d] and [batch, 1, pages, 1] give [batch, heads, length, d]. */
struct array pages_gather(const struct view *container, const struct view *table,
                          const struct view *lengths, int64_t length);
