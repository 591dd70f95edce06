#include "replayer/cpu/blas/handle.h"

#include "replayer/cpu/reference/sizes.h"

enum {
    ALL_MATH_BITS = 31,
};

static void start(void *object)
{
    ((cublasHandle_t)object)->special_values = ALL_SPECIAL_VALUES;
}

static void describe(const void *object, struct text *text)
{
    const struct cublasContext *handle = object;
    int flags = handle->math_mode & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (!handle->math_mode && !handle->pointer_mode)
        return;
    text_add(text, "%s", enum_value_name("cublasMath_t", handle->math_mode ^ flags));
    text_add(text, "%s", flags ? ", no reduced-precision reduction" : "");
    text_add(text, "%s", handle->pointer_mode ? ", scalars on the device" : "");
}

const struct object_class cublas_class = {sizeof(struct cublasContext), .start = start,
                                          .describe = describe};

#define DEFINE_SETTING(name, version, type, argument, field, is_valid)                             \
    enum outcome reference_cublasSet##name##version(cublasHandle_t handle, type argument)          \
    {                                                                                              \
        REQUIRE_IN_SOME_VERSIONS(is_valid, "%s is %d, which is not one of its values", #argument,  \
                                 (int)(argument));                                                 \
        handle->field = (int)(argument);                                                           \
        return OUTCOME_DONE;                                                                       \
    }                                                                                              \
    enum outcome reference_cublasGet##name##version(cublasHandle_t handle,                         \
                                                    __typeof__(type) *(argument))                  \
    {                                                                                              \
        *(argument) = (type)handle->field;                                                         \
        return OUTCOME_DONE;                                                                       \
    }

DEFINE_SETTING(PointerMode, _v2, cublasPointerMode_t, mode, pointer_mode,
               mode <= CUBLAS_POINTER_MODE_DEVICE)
DEFINE_SETTING(AtomicsMode, , cublasAtomicsMode_t, mode, atomics_mode,
               mode <= CUBLAS_ATOMICS_ALLOWED)
DEFINE_SETTING(MathMode, , cublasMath_t, mode, math_mode, (unsigned)mode <= ALL_MATH_BITS)
DEFINE_SETTING(SmCountTarget, , int, smCountTarget, sm_count, smCountTarget >= 0)
DEFINE_SETTING(EmulationStrategy, , cublasEmulationStrategy_t, emulationStrategy,
               emulation_strategy, emulationStrategy <= CUBLAS_EMULATION_STRATEGY_EAGER)
DEFINE_SETTING(EmulationSpecialValuesSupport, , cudaEmulationSpecialValuesSupport, mask,
               special_values, (unsigned)mask <= ALL_SPECIAL_VALUES)
DEFINE_SETTING(FixedPointEmulationMantissaControl, , cudaEmulationMantissaControl, mantissaControl,
               mantissa_control, (unsigned)mantissaControl <= 1)
DEFINE_SETTING(FixedPointEmulationMaxMantissaBitCount, , int, maxMantissaBitCount, mantissa_bits,
               maxMantissaBitCount >= 0)
DEFINE_SETTING(FixedPointEmulationMantissaBitOffset, , int, mantissaBitOffset, mantissa_offset,
               true)

enum outcome reference_cublasSetFixedPointEmulationMantissaBitCountPointer(cublasHandle_t handle,
                                                                           int *mantissaBitCount)
{
    handle->mantissa_count = mantissaBitCount;
    return OUTCOME_DONE;
}

enum outcome reference_cublasGetFixedPointEmulationMantissaBitCountPointer(cublasHandle_t handle,
                                                                           int **mantissaBitCount)
{
    *mantissaBitCount = handle->mantissa_count;
    return OUTCOME_DONE;
}

enum outcome reference_cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace,
                                             size_t workspaceSizeInBytes)
{
    REQUIRE_IN_SOME_VERSIONS((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0,
                             "workspace is %p, and must be a multiple of %d", workspace,
                             WORKSPACE_ALIGNMENT);
    handle->workspace = workspace;
    handle->workspace_bytes = workspaceSizeInBytes;
    return OUTCOME_DONE;
}

/* It goes back to the library's own workspace. The stream is the caller's to keep. */
enum outcome reference_cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId)
{
    (void)streamId;
    return reference_cublasSetWorkspace_v2(handle, NULL, 0);
}

enum outcome handle_scalar(cublasHandle_t handle, struct matrix *scalar, const char *name,
                           const void *address, cudaDataType type)
{
    return scalar_of(scalar, name, address, type, handle->pointer_mode == CUBLAS_POINTER_MODE_HOST);
}

enum outcome handle_submit(cublasHandle_t handle, const struct routine *routines, size_t count)
{
    struct operation *operation;
    CHECK(routines_prepare(routines, count, &operation));
    /* There is no asking how much of it a call will use. */
    if (operation->operands.count)
        operation_add_space(operation, "the handle's workspace", handle->workspace,
                            "cublasSetWorkspace's size", handle->workspace_bytes,
                            reference_recorded() ? SIZE_NOT_KNOWN : 0, 0,
                            USE_SCRATCH | USE_OPTIONAL);
    return operation_submit(operation);
}

struct product_types types_of(cudaDataType input, cudaDataType output)
{
    cublasComputeType_t compute =
        number_type_of(input).part == ELEMENT_F64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    return (struct product_types){compute, scale_type_for(compute, output), input, input, output,
                                  output};
}

enum outcome check_leading(const struct matrix *matrix, const char *ld, const char *rows)
{
    bool is_empty = !matrix->rows || !matrix->columns;
    REQUIRE(matrix->column_step >= (matrix->rows > 1 ? matrix->rows : 1) ||
                (is_empty && reference_recorded() == RECORDED_SUCCESS),
            "%s is %" PRId64 ", but must be at least 1 and at least %s, which is %" PRId64, ld,
            matrix->column_step, rows, matrix->rows);
    return OUTCOME_DONE;
}

enum outcome check_execution_type(cudaDataType data, cudaDataType execution)
{
    struct number_type type = number_type_of(data);
    if (element_is_integer(type.part) || is_fp8(type) ||
        number_type_of(execution).part != working_type(type.part))
        return UNSUPPORTED("x is %s, which cannot be worked on in %s", data_type_name(data),
                           data_type_name(execution));
    return OUTCOME_DONE;
}
