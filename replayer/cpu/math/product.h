/* Sums of products in fp64, and how far a library's own may lie from them. */
#pragma once

#include "replayer/cpu/math/view.h"

/* What a library may do to a sum of products, as relative errors. */
struct precision {
    double factor; /* of each factor, before it is multiplied: TF32_EPSILON, or 0 */
    double sum;    /* of each addition */
};

#define TF32_EPSILON 0x1p-10

/* Tensor cores keep only some 14 bits of a sum of fp8 products. */
#define FP8_SUM_EPSILON 0x1p-13

/*
 * The worst case in any order of summation. `magnitude` is the sum of the terms' absolute values.
 * Tensor cores truncate, so their errors add up and do not average out.
 */
double sum_error(struct precision precision, int64_t terms, double magnitude);

/* c = a * b + beta * c on row-major matrices; c is m by n, and beta is 0 or 1. */
struct gemm {
    int64_t m, n, k;
    const double *a, *b;
    double *c;
    int64_t a_stride, b_stride, c_stride; /* between rows, as they are stored */
    bool a_transposed, b_transposed;
    double beta;
};

void gemm_run(const struct gemm *gemm);

/*
 * [..., m, k] times [..., k, n], of one rank. A leading dimension of 1 is repeated. The errors are
 * worked out only when asked for.
 */
struct array matrix_product(const struct array *a, const struct array *b,
                            struct precision precision, bool with_errors);
