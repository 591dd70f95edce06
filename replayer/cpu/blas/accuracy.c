#include "replayer/cpu/blas/accuracy.h"

#include "base/alloc.h"
#include "replayer/cpu/math/product.h"

enum {
    SHORTEST_PART = 64, /* of a sum that is split among blocks */
    FP8_PROMOTION_INTERVAL = 128,
    BF16X9_PRODUCTS = 9,
};

/* Also takes a data type, as cuBLAS 10 did. */
static enum element accumulator_of(cublasComputeType_t compute)
{
    switch ((int)compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC:
        return ELEMENT_F16;
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
    case COMPUTE_32F_EMULATED:
        return ELEMENT_F32;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
    case COMPUTE_64F_EMULATED:
        return ELEMENT_F64;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC:
        return ELEMENT_I32;
    default:
        return number_type_of((cudaDataType)compute).part;
    }
}

cudaDataType scale_type_for(cublasComputeType_t compute, cudaDataType output)
{
    bool is_complex = number_type_of(output).is_complex;
    switch (accumulator_of(compute)) {
    case ELEMENT_F16:
        return CUDA_R_16F;
    case ELEMENT_I32:
        return CUDA_R_32I;
    case ELEMENT_F64:
        return is_complex ? CUDA_C_64F : CUDA_R_64F;
    default:
        return is_complex ? CUDA_C_32F : CUDA_R_32F;
    }
}

static bool is_listed(const struct product_types *types, bool is_lt)
{
    static const struct combination {
        enum element accumulator;
        cudaDataType scale, input, output;
        bool needs_lt;
    } combinations[] = {
        {ELEMENT_F16, CUDA_R_16F, CUDA_R_16F, CUDA_R_16F, false},
        {ELEMENT_I32, CUDA_R_32I, CUDA_R_8I, CUDA_R_32I, false},
        {ELEMENT_I32, CUDA_R_32F, CUDA_R_8I, CUDA_R_8I, true},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_16BF, CUDA_R_16BF, false},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_16F, CUDA_R_16F, false},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_8I, CUDA_R_32F, false},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_16BF, CUDA_R_32F, false},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_16F, CUDA_R_32F, false},
        {ELEMENT_F32, CUDA_R_32F, CUDA_R_32F, CUDA_R_32F, false},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_8I, CUDA_C_32F, false},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_32F, CUDA_C_32F, false},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_16F, CUDA_C_16F, true},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_16F, CUDA_C_32F, true},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_16BF, CUDA_C_16BF, true},
        {ELEMENT_F32, CUDA_C_32F, CUDA_C_16BF, CUDA_C_32F, true},
        {ELEMENT_F64, CUDA_R_64F, CUDA_R_64F, CUDA_R_64F, false},
        {ELEMENT_F64, CUDA_C_64F, CUDA_C_64F, CUDA_C_64F, false},
    };
    for (const struct combination *each = combinations;
         each < combinations + COUNT_OF(combinations); each++) {
        if (each->accumulator == accumulator_of(types->compute) && each->scale == types->scale &&
            each->input == types->a && each->output == types->c && (is_lt || !each->needs_lt))
            return types->a == types->b && types->c == types->d;
    }
    return false;
}

static bool is_fp8_product(const struct product_types *types)
{
    bool has_e5m2 = types->a == CUDA_R_8F_E5M2 || types->b == CUDA_R_8F_E5M2;
    bool is_narrow = types->d == CUDA_R_8F_E4M3 || (types->d == CUDA_R_8F_E5M2 && has_e5m2);
    bool has_half_c = types->c == CUDA_R_16F || types->c == CUDA_R_16BF;
    return accumulator_of(types->compute) == ELEMENT_F32 && types->scale == CUDA_R_32F &&
           is_fp8(number_type_of(types->a)) && is_fp8(number_type_of(types->b)) &&
           (types->a == CUDA_R_8F_E4M3 || types->b == CUDA_R_8F_E4M3) &&
           (is_narrow ? has_half_c
                      : types->c == types->d && (has_half_c || types->c == CUDA_R_32F));
}

enum outcome product_types_check(const struct product_types *types, bool is_lt)
{
    const cudaDataType all[] = {types->scale, types->a, types->b, types->c, types->d};
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        bool is_packed = all[i] >= CUDA_R_6F_E2M3 && all[i] <= CUDA_R_4F_E2M1;
        if (!number_type_of(all[i]).part && (is_packed || reference_recorded() == RECORDED_SUCCESS))
            return LACKING("there is no reference for %s", data_type_name(all[i]));
    }
    REQUIRE_SUPPORT(is_listed(types, is_lt) || (is_lt && is_fp8_product(types)),
                    "there is no product with A in %s, B in %s, C in %s, the result in %s, "
                    "scalars in %s and a computeType of %s",
                    data_type_name(types->a), data_type_name(types->b), data_type_name(types->c),
                    data_type_name(types->d), data_type_name(types->scale),
                    enum_value_name("cublasComputeType_t", types->compute));
    if (!accumulator_of(types->compute) ||
        number_type_of(types->a).is_complex != number_type_of(types->b).is_complex)
        return LACKING("there is no reference for this combination of types");
    return OUTCOME_DONE;
}

struct accuracy accuracy_of(const struct product_types *types, cublasMath_t math)
{
    unsigned mode = math & 3; /* the other bits are flags */
    int compute = types->compute;
    struct number_type input = number_type_of(types->a);
    enum element output = number_type_of(types->d).part;
    struct accuracy accuracy = {accumulator_of(types->compute), number_type_of(types->scale).part,
                                .rough_terms = is_fp8(input) ? FP8_PROMOTION_INTERVAL : 0};
    if (input.part == ELEMENT_F32 && compute != CUBLAS_COMPUTE_32F_PEDANTIC) {
        if (compute == CUBLAS_COMPUTE_32F_FAST_16BF)
            accuracy.narrowed = ELEMENT_BF16;
        else if (compute == CUBLAS_COMPUTE_32F_FAST_16F || mode == CUBLAS_TENSOR_OP_MATH)
            accuracy.narrowed = ELEMENT_F16;
        accuracy.may_use_tf32 =
            compute == CUBLAS_COMPUTE_32F_FAST_TF32 || mode == CUBLAS_TF32_TENSOR_OP_MATH;
        accuracy.may_split_factors = compute == COMPUTE_32F_EMULATED || math & MATH_FP32_EMULATED;
    }
    accuracy.may_use_fixed_point =
        input.part == ELEMENT_F64 && (compute == COMPUTE_64F_EMULATED || math & MATH_FP64_EMULATED);
    if ((output == ELEMENT_F16 || output == ELEMENT_BF16) &&
        !(math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
        accuracy.reduced = output;
    return accuracy;
}

double reduction_epsilon(const struct accuracy *accuracy, int64_t terms)
{
    int64_t parts = terms > SHORTEST_PART ? parts_in(terms, SHORTEST_PART) : 0;
    return accuracy->reduced ? (double)parts * element_epsilon(accuracy->reduced) / 2 : 0;
}

/* What a relative error leaves out: overflow in a narrower type, and subnormals that are flushed.
 */
static void allow_for_range(const struct array *input, const struct accuracy *accuracy)
{
    enum element type = accuracy->narrowed                     ? accuracy->narrowed
                        : accuracy->accumulator == ELEMENT_F64 ? ELEMENT_F64
                                                               : ELEMENT_F32;
    double least = element_spacing(type, 0);
    double largest = element_largest(type);
    for (size_t i = 0; i < input->count; i++) {
        double size = fabs(input->values[i]);
        input->errors[i] += size > largest ? INFINITY : size < least ? size : 0;
    }
}

static struct precision precision_of(const struct accuracy *accuracy, int64_t terms)
{
    double epsilon = element_epsilon(accuracy->accumulator);
    double rough = (double)(terms < accuracy->rough_terms ? terms : accuracy->rough_terms);
    double once = reduction_epsilon(accuracy, terms) + rough * FP8_SUM_EPSILON;
    return (struct precision){accuracy->narrowed       ? element_epsilon(accuracy->narrowed)
                              : accuracy->may_use_tf32 ? TF32_EPSILON
                                                       : 0,
                              (accuracy->may_split_factors ? BF16X9_PRODUCTS : 1) * epsilon +
                                  once / (double)(terms + 1)};
}

/* Partial sums may overflow though the whole does not, and each may underflow. */
static void allow_for_sums(const struct array *sums, const struct accuracy *accuracy, int64_t terms,
                           double gain)
{
    enum element type = accuracy->accumulator;
    double relative = sum_error(precision_of(accuracy, terms), terms, 1);
    double largest = element_largest(type);
    double underflow = element_spacing(type, 0) * (type == ELEMENT_F16 ? element_epsilon(type) : 1);
    if (reduction_epsilon(accuracy, terms) > 0)
        largest = fmin(largest, element_largest(accuracy->reduced) / fmax(gain, 1));
    for (size_t i = 0; !element_is_integer(type) && i < sums->count; i++)
        sums->errors[i] +=
            sums->errors[i] > relative * largest ? INFINITY : (double)terms * underflow;
}

static struct array real_product(const struct array *a, const struct array *b,
                                 const struct accuracy *accuracy, double gain, bool with_errors)
{
    struct array sums = matrix_product(a, b, precision_of(accuracy, a->dims[2]), with_errors);
    if (with_errors)
        allow_for_sums(&sums, accuracy, a->dims[2], gain);
    return sums;
}

struct numbers numbers_product(struct numbers *a, struct numbers *b,
                               const struct accuracy *accuracy, double gain, bool with_errors)
{
    const struct array *inputs[] = {&a->real, &a->imaginary, &b->real, &b->imaginary};
    for (size_t i = 0; with_errors && i < COUNT_OF(inputs); i++)
        allow_for_range(inputs[i], accuracy);
    struct numbers sums = {.real = real_product(&a->real, &b->real, accuracy, gain, with_errors)};
    if (!a->imaginary.count)
        return sums;
    sums.imaginary = real_product(&a->real, &b->imaginary, accuracy, gain, with_errors);
    struct numbers rest = {real_product(&a->imaginary, &b->imaginary, accuracy, gain, with_errors),
                           real_product(&a->imaginary, &b->real, accuracy, gain, with_errors)};
    for (size_t i = 0; i < sums.real.count; i++) {
        /* Gauss's way, with three products, lets all four terms' errors into each part. */
        double error = 3 * (sums.real.errors[i] + sums.imaginary.errors[i] + rest.real.errors[i] +
                            rest.imaginary.errors[i]);
        sums.real.values[i] -= rest.real.values[i];
        sums.imaginary.values[i] += rest.imaginary.values[i];
        sums.real.errors[i] = sums.imaginary.errors[i] = error;
    }
    numbers_free(&rest);
    return sums;
}
