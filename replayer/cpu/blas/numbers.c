#include "replayer/cpu/blas/numbers.h"

#include "base/alloc.h"

struct number_type number_type_of(cudaDataType type)
{
    static const struct number_type types[] = {
        [CUDA_R_64F] = {ELEMENT_F64, false},      [CUDA_C_64F] = {ELEMENT_F64, true},
        [CUDA_R_32F] = {ELEMENT_F32, false},      [CUDA_C_32F] = {ELEMENT_F32, true},
        [CUDA_R_16F] = {ELEMENT_F16, false},      [CUDA_C_16F] = {ELEMENT_F16, true},
        [CUDA_R_16BF] = {ELEMENT_BF16, false},    [CUDA_C_16BF] = {ELEMENT_BF16, true},
        [CUDA_R_8I] = {ELEMENT_I8, false},        [CUDA_C_8I] = {ELEMENT_I8, true},
        [CUDA_R_8U] = {ELEMENT_U8, false},        [CUDA_R_32I] = {ELEMENT_I32, false},
        [CUDA_R_32U] = {ELEMENT_U32, false},      [CUDA_R_64I] = {ELEMENT_I64, false},
        [CUDA_R_8F_E4M3] = {ELEMENT_E4M3, false}, [CUDA_R_8F_E5M2] = {ELEMENT_E5M2, false},
    };
    return (unsigned)type < COUNT_OF(types) ? types[type] : (struct number_type){0};
}

struct number number_plus(struct number a, struct number b, double epsilon)
{
    return (struct number){plus(a.real, b.real, epsilon), plus(a.imaginary, b.imaginary, epsilon),
                           a.is_complex || b.is_complex};
}

struct number number_weighted(struct number weight, struct number a, double epsilon)
{
    if (number_is_zero(weight))
        return (struct number){0};
    struct number product = {times(weight.real, a.real, epsilon),
                             .is_complex = weight.is_complex || a.is_complex};
    if (a.is_complex)
        product.imaginary = times(weight.real, a.imaginary, epsilon);
    if (weight.is_complex) {
        product.real = minus(product.real, times(weight.imaginary, a.imaginary, epsilon), epsilon);
        product.imaginary =
            plus(product.imaginary, times(weight.imaginary, a.real, epsilon), epsilon);
    }
    return product;
}

struct numbers numbers_new(int64_t count, int64_t rows, int64_t columns, bool is_complex)
{
    int64_t dims[] = {count, rows, columns};
    return (struct numbers){array_new(3, dims),
                            is_complex ? array_new(3, dims) : (struct array){0}};
}

void numbers_free(struct numbers *numbers)
{
    array_free(&numbers->real);
    array_free(&numbers->imaginary);
}

static size_t position_of(const struct numbers *numbers, struct place place)
{
    const int64_t *dims = numbers->real.dims;
    int64_t row = (dims[0] > 1 ? place.batch * dims[1] : 0) + (dims[1] > 1 ? place.row : 0);
    return (size_t)(row * dims[2] + (dims[2] > 1 ? place.column : 0));
}

struct number numbers_get(const struct numbers *numbers, struct place place, double otherwise)
{
    if (!numbers->real.count)
        return real_number(exactly(otherwise));
    size_t position = position_of(numbers, place);
    bool is_complex = numbers->imaginary.count;
    return (struct number){array_get(&numbers->real, position),
                           is_complex ? array_get(&numbers->imaginary, position) : exactly(0),
                           is_complex};
}

void numbers_put(const struct numbers *numbers, struct place place, struct number number)
{
    size_t position = position_of(numbers, place);
    if (numbers->real.count)
        array_put(&numbers->real, position, number.real);
    if (numbers->imaginary.count)
        array_put(&numbers->imaginary, position, number.imaginary);
}
