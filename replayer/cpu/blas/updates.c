/* Calls that work element by element: axpy, scal, copy, swap, geam, and ger's outer product. */
#include "replayer/cpu/blas/handle.h"

static struct routine routine_for(routine_formula *formula, cudaDataType type)
{
    enum element working = working_type(number_type_of(type).part);
    return (struct routine){formula, .accuracy = {.accumulator = working, .scale = working}};
}

static enum outcome set_result(struct routine *routine, struct matrix result, bool is_read)
{
    if (!result.type.part || (!result.row_step && result.rows > 1))
        return LACKING("there is no reference for %s with this type or an increment of 0",
                       result.name);
    routine->slots[SLOT_C] = routine->slots[SLOT_D] = result;
    routine->slots[SLOT_C].use = is_read ? USE_READ | USE_IN_PLACE : 0;
    return OUTCOME_DONE;
}

static struct matrix input_vector(const void *x, cudaDataType type, int64_t n, int64_t incx)
{
    return vector_of("x", x, type, n > 0 ? n : 0, incx, USE_READ | USE_IN_PLACE);
}

static struct matrix output_vector(const char *name, void *address, cudaDataType type, int64_t n,
                                   int64_t increment)
{
    return vector_of(name, address, type, n > 0 ? n : 0, increment, USE_WRITE);
}

static enum outcome axpy(cublasHandle_t handle, int64_t n, const void *alpha,
                         cudaDataType alphaType, const void *x, cudaDataType xType, int64_t incx,
                         void *y, int64_t incy)
{
    struct routine routine = routine_for(combine, xType);
    routine.slots[SLOT_A] = input_vector(x, xType, n, incx);
    CHECK(set_result(&routine, output_vector("y", y, xType, n, incy), true));
    CHECK(handle_scalar(handle, &routine.slots[SLOT_ALPHA], "alpha", alpha, alphaType));
    return routine_submit(&routine);
}

static enum outcome scal(cublasHandle_t handle, int64_t n, const void *alpha,
                         cudaDataType alphaType, void *x, cudaDataType xType, int64_t incx)
{
    struct routine routine = routine_for(combine, xType);
    routine.always_reads_factors = true;
    routine.slots[SLOT_A] = input_vector(x, xType, n, incx);
    CHECK(set_result(&routine, output_vector("x", x, xType, incx > 0 ? n : 0, incx), false));
    CHECK(handle_scalar(handle, &routine.slots[SLOT_ALPHA], "alpha", alpha, alphaType));
    return routine_submit(&routine);
}

static enum outcome copy(int64_t n, const void *x, int64_t incx, void *y, int64_t incy,
                         cudaDataType type)
{
    struct routine routine = routine_for(combine, type);
    routine.slots[SLOT_A] = input_vector(x, type, n, incx);
    CHECK(set_result(&routine, output_vector("y", y, type, n, incy), false));
    return routine_submit(&routine);
}

static void exchange(const struct routine *routine, struct numbers *slots, bool with_errors)
{
    (void)routine;
    (void)with_errors;
    EACH_PLACE(at, &slots[SLOT_D]) {
        numbers_put(&slots[SLOT_D], at, numbers_get(&slots[SLOT_A], at, 0));
        numbers_put(&slots[SLOT_AUX], at, numbers_get(&slots[SLOT_C], at, 0));
    }
}

static enum outcome swap(int64_t n, void *x, int64_t incx, void *y, int64_t incy, cudaDataType type)
{
    struct routine routine = routine_for(exchange, type);
    if (x == y && incx == incy)
        return copy(n, x, incx, y, incy, type);
    CHECK(set_result(&routine, output_vector("x", x, type, n, incx), true));
    routine.slots[SLOT_A] = routine.slots[SLOT_C];
    routine.slots[SLOT_AUX] = routine.slots[SLOT_D];
    CHECK(set_result(&routine, output_vector("y", y, type, n, incy), true));
    return routine_submit(&routine);
}

static enum outcome ger(cublasHandle_t handle, int64_t m, int64_t n, const void *alpha,
                        const void *x, int64_t incx, const void *y, int64_t incy, void *A,
                        int64_t lda, cudaDataType type, bool conjugates)
{
    struct routine routine = routine_for(multiply, type);
    REQUIRE_SIZE("m", m);
    REQUIRE_SIZE("n", n);
    REQUIRE(incx, "incx cannot be 0");
    REQUIRE(incy, "incy cannot be 0");
    routine.slots[SLOT_A] = vector_of("x", x, type, m, incx, USE_READ);
    routine.slots[SLOT_B] = vector_of("y", y, type, n, incy, USE_READ);
    routine.slots[SLOT_B].is_transposed = true;
    routine.slots[SLOT_B].is_conjugated = conjugates;
    CHECK(set_result(&routine, matrix_of("A", A, type, m, n, lda, USE_WRITE), true));
    CHECK(check_leading(&routine.slots[SLOT_D], "lda", "m"));
    CHECK(handle_scalar(handle, &routine.slots[SLOT_ALPHA], "alpha", alpha, type));
    return routine_submit(&routine);
}

struct term {
    const char *name, *trans_name, *ld_name;
    cublasOperation_t trans;
    const void *address;
    int64_t ld;
};

static enum outcome describe_term(const struct term *term, const struct matrix *sum,
                                  struct matrix *matrix)
{
    bool turns = term->trans != CUBLAS_OP_N;
    *matrix = *sum;
    matrix->name = term->name;
    matrix->address = term->address;
    matrix->use = turns ? USE_READ : USE_READ | USE_IN_PLACE;
    matrix->rows = turns ? sum->columns : sum->rows;
    matrix->columns = turns ? sum->rows : sum->columns;
    matrix->column_step = term->ld;
    CHECK(matrix_apply(matrix, term->trans_name, term->trans));
    REQUIRE_IN_SOME_VERSIONS(term->address != sum->address ||
                                 (!turns && term->ld == sum->column_step),
                             "%s is C itself, so %s must be CUBLAS_OP_N and %s must be ldc",
                             term->name, term->trans_name, term->ld_name);
    return check_leading(matrix, term->ld_name, turns ? "n" : "m");
}

static enum outcome geam(cublasHandle_t handle, const void *alpha, struct term a, const void *beta,
                         struct term b, struct matrix sum, cudaDataType type)
{
    struct routine routine = routine_for(combine, type);
    REQUIRE_SIZE("m", sum.rows);
    REQUIRE_SIZE("n", sum.columns);
    CHECK(describe_term(&a, &sum, &routine.slots[SLOT_A]));
    CHECK(describe_term(&b, &sum, &routine.slots[SLOT_C]));
    CHECK(check_leading(&sum, "ldc", "m"));
    routine.slots[SLOT_D] = sum;
    CHECK(handle_scalar(handle, &routine.slots[SLOT_ALPHA], "alpha", alpha, type));
    CHECK(handle_scalar(handle, &routine.slots[SLOT_BETA], "beta", beta, type));
    return routine_submit(&routine);
}

static enum outcome check_mixed(cudaDataType alphaType, cudaDataType xType, cudaDataType yType,
                                cudaDataType executionType)
{
    if (xType != yType || alphaType != executionType)
        return UNSUPPORTED("yType must be xType, and alphaType must be the execution type");
    return check_execution_type(xType, executionType);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define DEFINE_AXPY(name, INT, T, type)                                                            \
    enum outcome name(cublasHandle_t handle, INT n, const T *alpha, const T *x, INT incx, T *y,    \
                      INT incy)                                                                    \
    {                                                                                              \
        return axpy(handle, n, alpha, type, x, type, incx, y, incy);                               \
    }

#define DEFINE_MIXED_AXPY(name, INT, T)                                                            \
    enum outcome name(cublasHandle_t handle, INT n, const T *alpha, cudaDataType alphaType,        \
                      const T *x, cudaDataType xType, INT incx, T *y, cudaDataType yType,          \
                      INT incy, cudaDataType executiontype)                                        \
    {                                                                                              \
        CHECK(check_mixed(alphaType, xType, yType, executiontype));                                \
        return axpy(handle, n, alpha, alphaType, x, xType, incx, y, incy);                         \
    }

#define DEFINE_SCAL_BY(name, INT, T, type, SCALAR, scalar)                                         \
    enum outcome name(cublasHandle_t handle, INT n, const SCALAR *alpha, T *x, INT incx)           \
    {                                                                                              \
        return scal(handle, n, alpha, scalar, x, type, incx);                                      \
    }

#define DEFINE_SCAL(name, INT, T, type) DEFINE_SCAL_BY(name, INT, T, type, T, type)

#define DEFINE_MIXED_SCAL(name, INT, T)                                                            \
    enum outcome name(cublasHandle_t handle, INT n, const T *alpha, cudaDataType alphaType, T *x,  \
                      cudaDataType xType, INT incx, cudaDataType executionType)                    \
    {                                                                                              \
        CHECK(check_execution_type(xType, executionType));                                         \
        CHECK(check_execution_type(xType, alphaType));                                             \
        return scal(handle, n, alpha, alphaType, x, xType, incx);                                  \
    }

#define DEFINE_COPY(name, INT, T, type)                                                            \
    enum outcome name(cublasHandle_t handle, INT n, const T *x, INT incx, T *y, INT incy)          \
    {                                                                                              \
        (void)handle;                                                                              \
        return copy(n, x, incx, y, incy, type);                                                    \
    }

#define DEFINE_SWAP(name, INT, T, type)                                                            \
    enum outcome name(cublasHandle_t handle, INT n, T *x, INT incx, T *y, INT incy)                \
    {                                                                                              \
        (void)handle;                                                                              \
        return swap(n, x, incx, y, incy, type);                                                    \
    }

#define DEFINE_GER(name, INT, T, type, conjugates)                                                 \
    enum outcome name(cublasHandle_t handle, INT m, INT n, const T *alpha, const T *x, INT incx,   \
                      const T *y, INT incy, T *A, INT lda)                                         \
    {                                                                                              \
        return ger(handle, m, n, alpha, x, incx, y, incy, A, lda, type, conjugates);               \
    }

#define DEFINE_GEAM(name, INT, T, type)                                                            \
    enum outcome name(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,   \
                      INT m, INT n, const T *alpha, const T *A, INT lda, const T *beta,            \
                      const T *B, INT ldb, T *C, INT ldc)                                          \
    {                                                                                              \
        return geam(handle, alpha, (struct term){"A", "transa", "lda", transa, A, lda}, beta,      \
                    (struct term){"B", "transb", "ldb", transb, B, ldb},                           \
                    matrix_of("C", C, type, m, n, ldc, USE_WRITE), type);                          \
    }
// NOLINTEND(bugprone-macro-parentheses)

IN_EACH_TYPE(DEFINE_AXPY, axpy_v2)
IN_BOTH_SIZES(DEFINE_MIXED_AXPY, AxpyEx, void)
IN_EACH_TYPE(DEFINE_SCAL, scal_v2)
IN_BOTH_SIZES(DEFINE_SCAL_BY, Csscal_v2, cuComplex, CUDA_C_32F, float, CUDA_R_32F)
IN_BOTH_SIZES(DEFINE_SCAL_BY, Zdscal_v2, cuDoubleComplex, CUDA_C_64F, double, CUDA_R_64F)
IN_BOTH_SIZES(DEFINE_MIXED_SCAL, ScalEx, void)
IN_EACH_TYPE(DEFINE_COPY, copy_v2)
IN_EACH_TYPE(DEFINE_SWAP, swap_v2)
IN_BOTH_SIZES(DEFINE_GER, Sger_v2, float, CUDA_R_32F, false)
IN_BOTH_SIZES(DEFINE_GER, Dger_v2, double, CUDA_R_64F, false)
IN_BOTH_SIZES(DEFINE_GER, Cgeru_v2, cuComplex, CUDA_C_32F, false)
IN_BOTH_SIZES(DEFINE_GER, Cgerc_v2, cuComplex, CUDA_C_32F, true)
IN_BOTH_SIZES(DEFINE_GER, Zgeru_v2, cuDoubleComplex, CUDA_C_64F, false)
IN_BOTH_SIZES(DEFINE_GER, Zgerc_v2, cuDoubleComplex, CUDA_C_64F, true)
IN_EACH_TYPE(DEFINE_GEAM, geam)
