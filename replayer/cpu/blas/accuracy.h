/* Which types may be multiplied, and how far from exact cuBLAS may be when it multiplies them. */
#pragma once

#include "replayer/cpu/blas/numbers.h"

/* CUDA 13.0's first headers lack some of these. */
enum {
    COMPUTE_32F_EMULATED = 78,
    COMPUTE_64F_EMULATED = 79,
    MATH_FP32_EMULATED = 4,
    MATH_FP64_EMULATED = 8,
    ALL_SPECIAL_VALUES = 0xffff,
};

struct product_types {
    cublasComputeType_t compute;
    cudaDataType scale, a, b, c, d;
};

struct accuracy {
    enum element accumulator;
    enum element scale; /* in which alpha and beta are applied */
    /* Inputs may be rounded to this type, or to TF32. */
    enum element narrowed;
    bool may_use_tf32;
    bool may_split_factors; /* into three bf16 each */
    bool may_use_fixed_point;
    /* The parts of a long sum may be added up in this type, the output's. */
    enum element reduced;
    /* fp8 tensor cores add this many terms with fewer bits than fp32 has. */
    int64_t rough_terms;
};

/* The type of alpha and beta in cuBLAS, where the job does not name it. */
cudaDataType scale_type_for(cublasComputeType_t compute, cudaDataType output);

/* cuBLASLt takes more combinations than cuBLAS. */
enum outcome product_types_check(const struct product_types *types, bool is_lt);

struct accuracy accuracy_of(const struct product_types *types, cublasMath_t math);

/* `gain` is the most by which the sums are then scaled. Changes the inputs' errors. */
struct numbers numbers_product(struct numbers *a, struct numbers *b,
                               const struct accuracy *accuracy, double gain, bool with_errors);

/* The relative error from adding the parts of a sum in the output's type. */
double reduction_epsilon(const struct accuracy *accuracy, int64_t terms);
