/* cuBLAS's data types, and real or complex numbers that carry their errors along. */
#pragma once

#include "replayer/cpu/math/estimate.h"
#include "replayer/cpu/reference/handlers.h"
#include "replayer/cpu/reference/names.h"

struct number_type {
    enum element part;
    bool is_complex;
};

/* Its part is ELEMENT_NONE for a type that the reference lacks. */
struct number_type number_type_of(cudaDataType type);

static inline unsigned number_bytes(struct number_type type)
{
    return element_bytes(type.part) << type.is_complex;
}

static inline bool is_fp8(struct number_type type)
{
    return type.part == ELEMENT_E4M3 || type.part == ELEMENT_E5M2;
}

static inline const char *data_type_name(int type)
{
    return enum_value_name("cudaDataType", type);
}

struct number {
    struct estimate real, imaginary;
    bool is_complex;
};

static inline struct number real_number(struct estimate value)
{
    return (struct number){.real = value};
}

static inline bool number_is_zero(struct number a)
{
    return a.real.value == 0 && a.imaginary.value == 0;
}

struct number number_plus(struct number a, struct number b, double epsilon);

/* A weight of 0 gives 0, whatever the other number is. */
struct number number_weighted(struct number weight, struct number a, double epsilon);

/* A batch of matrices, as [batch, row, column]. A zeroed one stands for an absent operand. */
struct numbers {
    struct array real, imaginary;
};

struct place {
    int64_t batch, row, column;
};

struct numbers numbers_new(int64_t count, int64_t rows, int64_t columns, bool is_complex);
void numbers_free(struct numbers *numbers);

/* An axis of one element is repeated, and absent numbers are all `otherwise`. */
struct number numbers_get(const struct numbers *numbers, struct place place, double otherwise);
void numbers_put(const struct numbers *numbers, struct place place, struct number number);

/* Declares `at` as each place in turn. */
#define EACH_PLACE(at, numbers)                                                                    \
    for (struct place at = {0}; (numbers)->real.count && at.batch < (numbers)->real.dims[0];       \
         numbers_advance(numbers, &at))

static inline void numbers_advance(const struct numbers *numbers, struct place *at)
{
    if (++at->column == numbers->real.dims[2])
        *at = at->row + 1 < numbers->real.dims[1] ? (struct place){at->batch, at->row + 1, 0}
                                                  : (struct place){at->batch + 1, 0, 0};
}
