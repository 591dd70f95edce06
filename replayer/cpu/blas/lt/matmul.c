#include "replayer/cpu/blas/lt/matmul.h"

#include "replayer/cpu/blas/epilogue.h"

enum {
    FP8_ALIGNMENT = 16,
    INT8_ALIGNMENT = 4,
    WORKSPACE_ALIGNMENT = 16, /* that of the most lenient version */
    MASK_ALIGNMENT = 128,     /* in bits */
    AUX_ALIGNMENT = 8,        /* in elements */
    WIDE_BLOCK = 128,
    SCALE_TILE_COLUMNS = 4,
    SCALE_TILE_BYTES = 512,
};

static cudaDataType type_in(cublasLtMatrixLayout_t layout)
{
    return ((const struct lt_layout *)object_find(layout, &lt_layout_class))->type;
}

/* What the epilogue reads or writes for each of D's matrices. */
static struct matrix beside_result(const struct lt_problem *problem, struct matrix one,
                                   int64_t stride)
{
    one.count = problem->routine.slots[SLOT_D].count;
    one.batch_step = stride;
    one.measure = "Ddesc";
    return one;
}

static cudaDataType bias_type_of(const struct lt_problem *problem)
{
    const struct product_types *types = &problem->types;
    if (problem->how->bias_type >= 0)
        return problem->how->bias_type;
    if (types->d == CUDA_R_8I)
        return types->scale;
    if (is_fp8(number_type_of(types->a)))
        return types->c == CUDA_R_16F ? CUDA_R_16F : CUDA_R_16BF;
    return types->d;
}

static enum outcome describe_aux(struct lt_problem *problem)
{
    const struct lt_matmul *how = problem->how;
    const struct matrix *d = &problem->routine.slots[SLOT_D];
    bool is_mask = how->epilogue & (EPILOGUE_RELU | EPILOGUE_DRELU);
    int64_t multiple = is_mask ? MASK_ALIGNMENT : AUX_ALIGNMENT;
    int64_t packed = is_mask ? MASK_BITS : 1;
    REQUIRE(how->aux_ld >= d->rows && how->aux_ld % multiple == 0,
            "EPILOGUE_AUX_LD is %" PRId64 ", but must be a multiple of %" PRId64
            " and at least the %" PRId64 " rows of D",
            how->aux_ld, multiple, d->rows);
    REQUIRE(how->aux_stride % multiple == 0 || d->count <= 1,
            "EPILOGUE_AUX_BATCH_STRIDE is %" PRId64 ", but must be a multiple of %" PRId64,
            how->aux_stride, multiple);
    cudaDataType type = is_mask              ? CUDA_R_8U
                        : how->aux_type >= 0 ? (cudaDataType)how->aux_type
                                             : problem->types.d;
    struct matrix aux =
        matrix_of("EPILOGUE_AUX_POINTER", how->aux, type, parts_in(d->rows, packed), d->columns,
                  how->aux_ld / packed,
                  how->epilogue & (EPILOGUE_DRELU | EPILOGUE_DGELU) ? USE_READ : USE_WRITE);
    problem->routine.slots[SLOT_AUX] = beside_result(problem, aux, how->aux_stride / packed);
    return OUTCOME_DONE;
}

static enum outcome describe_epilogue(struct lt_problem *problem)
{
    const struct lt_matmul *how = problem->how;
    struct matrix *slots = problem->routine.slots;
    const struct matrix *d = &slots[SLOT_D];
    int epilogue = how->epilogue;
    int gradients = EPILOGUE_BGRAD | EPILOGUE_BGRADA | EPILOGUE_BGRADB;
    REQUIRE(epilogue_exists(epilogue), "EPILOGUE is %d, which is not one of its values", epilogue);
    if (epilogue != CUBLASLT_EPILOGUE_DEFAULT && d->type.is_complex)
        return UNSUPPORTED("D is complex, and %s is for real types", epilogue_name(epilogue));
    problem->routine.epilogue = epilogue;
    problem->routine.always_reads_factors = epilogue & (EPILOGUE_BGRADA | EPILOGUE_BGRADB);
    if (epilogue & (EPILOGUE_BIAS | gradients)) {
        int64_t length = epilogue & EPILOGUE_BGRADB ? d->columns : d->rows;
        struct matrix bias = vector_of("BIAS_POINTER", how->bias, bias_type_of(problem), length, 1,
                                       epilogue & gradients ? USE_WRITE : USE_READ);
        slots[SLOT_BIAS] = beside_result(problem, bias, how->bias_stride);
    }
    if (epilogue & EPILOGUE_AUX)
        CHECK(describe_aux(problem));
    for (enum slot slot = SLOT_BIAS; slot <= SLOT_AUX; slot++) {
        if (slots[slot].use && (!slots[slot].type.part || d->is_listed))
            return LACKING("there is no reference for %s in this type or batch mode",
                           slots[slot].name);
    }
    return OUTCOME_DONE;
}

static struct matrix one_float(const char *name, const void *address, unsigned use)
{
    return vector_of(name, address, CUDA_R_32F, 1, 1, use | USE_OPTIONAL);
}

/* Laid out as for A, with a row for each of `outer` rows and a column for each block of k. */
static enum outcome describe_scale(const char *name, struct lt_scale scale, int64_t outer,
                                   int64_t k, struct matrix *matrix, struct block *block)
{
    *block = (struct block){1, WIDE_BLOCK};
    *matrix = one_float(name, scale.address, USE_READ);
    switch (scale.mode) {
    case CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F:
        return OUTCOME_DONE;
    case CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F:
        *matrix = vector_of(name, scale.address, CUDA_R_32F, outer, 1, USE_READ);
        return OUTCOME_DONE;
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F:
        *matrix = matrix_of(name, scale.address, CUDA_R_32F, outer, parts_in(k, WIDE_BLOCK), outer,
                            USE_READ);
        return OUTCOME_DONE;
    case CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F:
        block->rows = WIDE_BLOCK;
        *matrix = matrix_of(name, scale.address, CUDA_R_32F, parts_in(outer, WIDE_BLOCK),
                            parts_in(k, WIDE_BLOCK), 1, USE_READ);
        matrix->row_step = parts_in(matrix->columns, SCALE_TILE_COLUMNS) * SCALE_TILE_COLUMNS;
        return OUTCOME_DONE;
    case CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0:
        block->columns = 32;
        *matrix = matrix_of(name, scale.address, CUDA_R_8U, outer, parts_in(k, block->columns),
                            SCALE_TILE_BYTES, USE_READ);
        matrix->tiling = TILING_BLOCK_SCALES;
        matrix->row_step =
            (int64_t)(saturating_product((uint64_t)parts_in(matrix->columns, SCALE_TILE_COLUMNS),
                                         SCALE_TILE_BYTES) &
                      INT64_MAX);
        return OUTCOME_DONE;
    default:
        return LACKING("there is no reference for scale mode %d of %s", scale.mode, name);
    }
}

static enum outcome describe_scales(struct lt_problem *problem)
{
    const struct lt_matmul *how = problem->how;
    struct routine *routine = &problem->routine;
    struct matrix *slots = routine->slots;
    int64_t k = columns_of(&slots[SLOT_A]);
    struct block turned;
    CHECK(describe_scale("A_SCALE_POINTER", how->a_scale, slots[SLOT_D].rows, k,
                         &slots[SLOT_A_SCALE], &routine->a_block));
    CHECK(describe_scale("B_SCALE_POINTER", how->b_scale, slots[SLOT_D].columns, k,
                         &slots[SLOT_B_SCALE], &turned));
    slots[SLOT_B_SCALE].is_transposed = true;
    routine->b_block = (struct block){turned.columns, turned.rows};
    if (how->c_scale.mode || how->d_scale.mode || how->aux_scale.mode || how->d_out_scale.address ||
        ((how->a_scale.mode || how->b_scale.mode) && slots[SLOT_D].count > 1))
        return LACKING("there is no reference for block scales of an output or of a batch");
    slots[SLOT_C_SCALE] = one_float("C_SCALE_POINTER", how->c_scale.address, USE_READ);
    slots[SLOT_D_SCALE] = one_float("D_SCALE_POINTER", how->d_scale.address, USE_READ);
    slots[SLOT_D_AMAX] = one_float("AMAX_D_POINTER", how->d_amax, USE_WRITE);
    if (how->epilogue & EPILOGUE_AUX && how->epilogue & EPILOGUE_GELU) {
        slots[SLOT_AUX_SCALE] =
            one_float("EPILOGUE_AUX_SCALE_POINTER", how->aux_scale.address, USE_READ);
        slots[SLOT_AUX_AMAX] = one_float("EPILOGUE_AUX_AMAX_POINTER", how->aux_amax, USE_WRITE);
    }
    return OUTCOME_DONE;
}

static int64_t leading_dimension(const struct matrix *matrix)
{
    return matrix->row_step > matrix->column_step ? matrix->row_step : matrix->column_step;
}

/* Whether the terms of a sum lie side by side, as in the "TN" form of column-major matrices. */
static bool runs_along_k(const struct matrix *factor, bool is_a)
{
    return (factor->is_transposed == is_a ? factor->row_step : factor->column_step) == 1;
}

static enum outcome check_narrow_types(const struct matrix *slots)
{
    bool has_fp8 = is_fp8(slots[SLOT_A].type);
    if (!has_fp8 && (slots[SLOT_A].type.part != ELEMENT_I8 || slots[SLOT_A].tiling ||
                     !element_is_integer(slots[SLOT_D].type.part)))
        return OUTCOME_DONE;
    REQUIRE_SUPPORT(!has_fp8 ||
                        (runs_along_k(&slots[SLOT_A], true) && runs_along_k(&slots[SLOT_B], false)),
                    "for fp8, TRANSA must be CUBLAS_OP_T and TRANSB must be CUBLAS_OP_N");
    for (enum slot slot = SLOT_A; slot <= (has_fp8 ? SLOT_D : SLOT_B); slot++) {
        int64_t multiple =
            has_fp8 ? FP8_ALIGNMENT / number_bytes(slots[slot].type) : INT8_ALIGNMENT;
        REQUIRE_SUPPORT(leading_dimension(&slots[slot]) % multiple == 0,
                        "the ld of %s is %" PRId64 ", and for %s it must be a multiple of %" PRId64,
                        slots[slot].measure, leading_dimension(&slots[slot]),
                        has_fp8 ? "fp8" : "int8", multiple);
    }
    return OUTCOME_DONE;
}

static enum outcome check_shapes(const struct lt_matmul *how, struct matrix *slots)
{
    const struct matrix *d = &slots[SLOT_D];
    CHECK(matrix_apply(&slots[SLOT_A], "TRANSA", how->transa));
    CHECK(matrix_apply(&slots[SLOT_B], "TRANSB", how->transb));
    int64_t k = columns_of(&slots[SLOT_A]);
    CHECK(lt_check_shape(&slots[SLOT_A], d->rows, k, "it has the rows of Ddesc", d));
    CHECK(lt_check_shape(&slots[SLOT_B], k, d->columns,
                         "it has a row for each column of op(A), and the columns of Ddesc", d));
    CHECK(lt_check_shape(&slots[SLOT_C], d->rows, d->columns, "the shape of Ddesc", d));
    if (how->transc != CUBLAS_OP_N)
        return UNSUPPORTED("TRANSC is %d, and must be CUBLAS_OP_N", how->transc);
    if (how->fill_mode != CUBLAS_FILL_MODE_FULL)
        return LACKING("there is no reference for a FILL_MODE of %d", how->fill_mode);
    return OUTCOME_DONE;
}

enum outcome lt_problem_of(struct lt_problem *problem, cublasLtMatmulDesc_t description,
                           cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc,
                           cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc)
{
    const struct lt_matmul *how = object_find(description, &lt_matmul_class);
    struct product_types types = {how->compute_type, how->scale_type, type_in(Adesc),
                                  type_in(Bdesc),    type_in(Cdesc),  type_in(Ddesc)};
    *problem = (struct lt_problem){
        how, types, {multiply, .accuracy = accuracy_of(&types, CUBLAS_DEFAULT_MATH)}};
    struct matrix *slots = problem->routine.slots;
    if (how->fast_accumulation && problem->routine.accuracy.rough_terms)
        problem->routine.accuracy.rough_terms = INT64_MAX;
    CHECK(lt_matrix(&slots[SLOT_A], "A", NULL, "Adesc", Adesc, USE_READ));
    CHECK(lt_matrix(&slots[SLOT_B], "B", NULL, "Bdesc", Bdesc, USE_READ));
    CHECK(lt_matrix(&slots[SLOT_C], "C", NULL, "Cdesc", Cdesc, USE_READ | USE_IN_PLACE));
    CHECK(lt_matrix(&slots[SLOT_D], "D", NULL, "Ddesc", Ddesc, USE_WRITE));
    CHECK(check_shapes(how, slots));
    CHECK(product_types_check(&types, true));
    CHECK(check_narrow_types(slots));
    REQUIRE((unsigned)how->pointer_mode <= CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST,
            "POINTER_MODE is %d, which is not one of its values", how->pointer_mode);
    CHECK(describe_epilogue(problem));
    return describe_scales(problem);
}

static struct matrix for_each_row(const struct lt_problem *problem, const char *name,
                                  const void *address, int64_t stride)
{
    int64_t rows = problem->routine.slots[SLOT_D].rows;
    return beside_result(problem, vector_of(name, address, problem->types.scale, rows, 1, USE_READ),
                         stride);
}

static enum outcome describe_scalars(struct lt_problem *problem, const void *alpha,
                                     const void *beta)
{
    struct matrix *slots = problem->routine.slots;
    int mode = problem->how->pointer_mode;
    cudaDataType type = problem->types.scale;
    bool is_batched = mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
    if (mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR)
        slots[SLOT_ALPHA] =
            for_each_row(problem, "alpha", alpha, is_batched ? problem->how->alpha_stride : 0);
    else
        CHECK(scalar_of(&slots[SLOT_ALPHA], "alpha", alpha, type,
                        mode == CUBLASLT_POINTER_MODE_HOST));
    if (mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO)
        slots[SLOT_C].use = 0;
    else if (mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR)
        slots[SLOT_BETA] = for_each_row(problem, "beta", beta, 0);
    else
        CHECK(
            scalar_of(&slots[SLOT_BETA], "beta", beta, type, mode != CUBLASLT_POINTER_MODE_DEVICE));
    /* The library cannot see whether such a beta is 0. */
    if (slots[SLOT_C].use && !slots[SLOT_BETA].is_on_host)
        slots[SLOT_C].use |= USE_OPTIONAL;
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatmul(cublasLtHandle_t lightHandle,
                                      cublasLtMatmulDesc_t computeDesc, const void *alpha,
                                      const void *A, cublasLtMatrixLayout_t Adesc, const void *B,
                                      cublasLtMatrixLayout_t Bdesc, const void *beta, const void *C,
                                      cublasLtMatrixLayout_t Cdesc, void *D,
                                      cublasLtMatrixLayout_t Ddesc,
                                      const cublasLtMatmulAlgo_t *algo, void *workspace,
                                      size_t workspaceSizeInBytes, cudaStream_t stream)
{
    (void)lightHandle;
    (void)stream;
    struct lt_problem problem;
    struct matrix *slots = problem.routine.slots;
    struct operation *operation;
    CHECK(lt_problem_of(&problem, computeDesc, Adesc, Bdesc, Cdesc, Ddesc));
    CHECK(lt_check_algorithm(algo));
    CHECK(describe_scalars(&problem, alpha, beta));
    REQUIRE_IN_SOME_VERSIONS(
        (uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0 || !workspaceSizeInBytes,
        "workspace is %p, and must be a multiple of %d", workspace, WORKSPACE_ALIGNMENT);
    const void *addresses[] = {A, B, C, D};
    for (enum slot slot = SLOT_A; slot <= SLOT_D; slot++)
        slots[slot].address = addresses[slot - SLOT_A];
    const struct lt_emulation *emulation = object_find(problem.how->emulation, &lt_emulation_class);
    if (emulation && problem.routine.accuracy.may_use_fixed_point)
        slots[SLOT_MANTISSA_BITS] = mantissa_count_at(emulation->mantissa_count);
    if (!lt_may_reduce_in_output(&problem, algo))
        problem.routine.accuracy.reduced = ELEMENT_NONE;
    CHECK(routines_prepare(&problem.routine, 1, &operation));
    ADD_WORKSPACE(operation, workspace, workspaceSizeInBytes, lt_workspace_needed(&problem, algo));
    return operation_submit(operation);
}
