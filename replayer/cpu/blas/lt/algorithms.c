/*
 * The emulator has two algorithms, of which one needs a workspace. On replay an algorithm is the
 * real library's and is opaque, so only what the job was told about it is kept.
 */
#include "replayer/cpu/blas/lt/matmul.h"
#include "replayer/cpu/reference/sizes.h"

enum {
    ALGORITHM_PLAIN,
    ALGORITHM_SPLIT,
    ALGORITHM_COUNT,
    ALGORITHM_MARK = 0x6f676c61,
    OUTPUT_REDUCTIONS = CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE,
};

struct algorithm {
    int32_t mark, id, tile, splits, reduction, swizzling, option, stages;
    uint16_t inner_shape, cluster_shape;
};

_Static_assert(sizeof(struct algorithm) <= sizeof(cublasLtMatmulAlgo_t), "it lives in the job's");

#define SETTING(name, field) ATTRIBUTE(CUBLASLT_ALGO_CONFIG_##name, algorithm, field)
static const struct attribute settings[] = {
    SETTING(ID, id),
    SETTING(TILE_ID, tile),
    SETTING(SPLITK_NUM, splits),
    SETTING(REDUCTION_SCHEME, reduction),
    SETTING(CTA_SWIZZLING, swizzling),
    SETTING(CUSTOM_OPTION, option),
    SETTING(STAGES_ID, stages),
    SETTING(INNER_SHAPE_ID, inner_shape),
    SETTING(CLUSTER_SHAPE_ID, cluster_shape),
    {0},
};

struct abilities {
    int32_t yes, no, splits, reductions, pointer_modes, epilogues, tile, stages;
    uint64_t implementation;
};

#define ABILITY(name, field) ATTRIBUTE(CUBLASLT_ALGO_CAP_##name, abilities, field)
static const struct attribute abilities[] = {
    ABILITY(SPLITK_SUPPORT, splits),
    ABILITY(REDUCTION_SCHEME_MASK, reductions),
    ABILITY(CTA_SWIZZLING_SUPPORT, no),
    ABILITY(STRIDED_BATCH_SUPPORT, yes),
    ABILITY(OUT_OF_PLACE_RESULT_SUPPORT, yes),
    ABILITY(UPLO_SUPPORT, no),
    ABILITY(TILE_IDS, tile),
    ABILITY(CUSTOM_OPTION_MAX, no),
    ABILITY(CUSTOM_MEMORY_ORDER, yes),
    ABILITY(POINTER_MODE_MASK, pointer_modes),
    ABILITY(EPILOGUE_MASK, epilogues),
    ABILITY(STAGES_IDS, stages),
    ABILITY(LD_NEGATIVE, no),
    ABILITY(NUMERICAL_IMPL_FLAGS, implementation),
    ABILITY(MIN_ALIGNMENT_A_BYTES, yes),
    ABILITY(MIN_ALIGNMENT_B_BYTES, yes),
    ABILITY(MIN_ALIGNMENT_C_BYTES, yes),
    ABILITY(MIN_ALIGNMENT_D_BYTES, yes),
    ABILITY(POINTER_ARRAY_BATCH_SUPPORT, yes),
    ABILITY(FLOATING_POINT_EMULATION_SUPPORT, no),
    {0},
};

static struct algorithm unpack(const cublasLtMatmulAlgo_t *algo)
{
    struct algorithm algorithm = {0};
    if (algo)
        memcpy(&algorithm, algo, sizeof algorithm);
    return algorithm;
}

static cublasLtMatmulAlgo_t algorithm_new(int id)
{
    cublasLtMatmulAlgo_t algo = {0};
    struct algorithm algorithm = {ALGORITHM_MARK, id, .splits = 1};
    if (id == ALGORITHM_SPLIT) {
        algorithm.splits = 2;
        algorithm.reduction = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    }
    memcpy(&algo, &algorithm, sizeof algorithm);
    return algo;
}

static enum outcome check_origin(const cublasLtMatmulAlgo_t *algo)
{
    REQUIRE(!algo || reference_recorded() || unpack(algo).mark == ALGORITHM_MARK,
            "algo did not come from cublasLtMatmulAlgoGetHeuristic or cublasLtMatmulAlgoInit");
    return OUTCOME_DONE;
}

enum outcome lt_check_algorithm(const cublasLtMatmulAlgo_t *algo)
{
    CHECK(check_origin(algo));
    REQUIRE_SUPPORT(!algo || reference_offers(unpack(algo).id), "this card lacks algo");
    return OUTCOME_DONE;
}

static uint64_t own_workspace(const struct lt_problem *problem, const cublasLtMatmulAlgo_t *algo)
{
    const struct matrix *d = &problem->routine.slots[SLOT_D];
    struct layout layout = matrix_layout(d, d->count);
    return unpack(algo).splits > 1 ? saturating_product(layout_count(&layout), sizeof(float)) : 0;
}

static uint64_t key_of(const char *question, const struct lt_problem *problem,
                       const cublasLtMatmulAlgo_t *algo)
{
    uint64_t key = key_with_number(key_of_text(question), problem->how->epilogue);
    for (size_t i = 0; i < COUNT_OF(algo->data); i++)
        key = key_with_number(key, (int64_t)algo->data[i]);
    for (enum slot slot = SLOT_A; slot <= SLOT_D; slot++) {
        const struct matrix *matrix = &problem->routine.slots[slot];
        struct layout layout = matrix_layout(matrix, matrix->count);
        key = key_with_layout(key_with_number(key, matrix->is_transposed), &layout);
    }
    return key;
}

uint64_t lt_workspace_needed(const struct lt_problem *problem, const cublasLtMatmulAlgo_t *algo)
{
    if (!algo)
        return reference_recorded() ? SIZE_NOT_KNOWN : 0;
    return size_needed(key_of("workspace", problem, algo), own_workspace(problem, algo));
}

bool lt_may_reduce_in_output(const struct lt_problem *problem, const cublasLtMatmulAlgo_t *algo)
{
    return !algo || size_needed(key_of("reductions", problem, algo), 0) & OUTPUT_REDUCTIONS;
}

static void assess(const struct lt_problem *problem, const cublasLtMatmulAlgo_t *algo,
                   cublasLtMatmulHeuristicResult_t *result)
{
    size_answer(key_of("workspace", problem, algo), own_workspace(problem, algo),
                &result->workspaceSize);
    result->state = CUBLAS_STATUS_SUCCESS;
    result->wavesCount = 1;
}

/* The first needs a workspace, so that a job which allows one and passes none finds out. */
static int offer(const struct lt_problem *problem, const struct lt_preference *wishes,
                 int requested, cublasLtMatmulHeuristicResult_t *results)
{
    int count = 0;
    int only =
        wishes->search_mode == CUBLASLT_SEARCH_LIMITED_BY_ALGO_ID ? unpack(&results->algo).id : -1;
    for (int id = ALGORITHM_COUNT - 1; id >= 0 && count < requested; id--) {
        cublasLtMatmulAlgo_t algo = algorithm_new(id);
        if (reference_offers(id) &&
            size_on_card(own_workspace(problem, &algo)) <= wishes->workspace_bytes &&
            (only < 0 || only == id) &&
            !((unsigned)unpack(&algo).reduction & ~wishes->reduction_mask))
            results[count++] = (cublasLtMatmulHeuristicResult_t){.algo = algo};
    }
    return count;
}

enum outcome reference_cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t *heuristicResultsArray, int *returnAlgoCount)
{
    (void)lightHandle;
    const struct lt_preference *wishes = object_find(preference, &lt_preference_class);
    struct lt_problem problem;
    int told = reference_recorded() ? *returnAlgoCount : 0;
    *returnAlgoCount = 0;
    REQUIRE_POSITIVE(requestedAlgoCount);
    CHECK(lt_problem_of(&problem, operationDesc, Adesc, Bdesc, Cdesc, Ddesc));
    *returnAlgoCount = reference_recorded()
                           ? told
                           : offer(&problem, wishes, requestedAlgoCount, heuristicResultsArray);
    for (int i = 0; i < *returnAlgoCount && i < requestedAlgoCount; i++) {
        cublasLtMatmulHeuristicResult_t *result = &heuristicResultsArray[i];
        size_t reductions = wishes->reduction_mask;
        if (result->state != CUBLAS_STATUS_SUCCESS)
            continue;
        size_answer(key_of("reductions", &problem, &result->algo), 0, &reductions);
        assess(&problem, &result->algo, result);
    }
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatmulAlgoCheck(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    const cublasLtMatmulAlgo_t *algo, cublasLtMatmulHeuristicResult_t *result)
{
    (void)lightHandle;
    struct lt_problem problem;
    CHECK(lt_problem_of(&problem, operationDesc, Adesc, Bdesc, Cdesc, Ddesc));
    CHECK(lt_check_algorithm(algo));
    assess(&problem, algo, result);
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatmulAlgoGetIds(cublasLtHandle_t lightHandle,
                                                cublasComputeType_t computeType,
                                                cudaDataType scaleType, cudaDataType Atype,
                                                cudaDataType Btype, cudaDataType Ctype,
                                                cudaDataType Dtype, int requestedAlgoCount,
                                                int *algoIdsArray, int *returnAlgoCount)
{
    (void)lightHandle;
    struct product_types types = {computeType, scaleType, Atype, Btype, Ctype, Dtype};
    REQUIRE_POSITIVE(requestedAlgoCount);
    int count = product_types_check(&types, true) ? 0 : ALGORITHM_COUNT;
    *returnAlgoCount = count < requestedAlgoCount ? count : requestedAlgoCount;
    for (int id = 0; id < *returnAlgoCount; id++)
        algoIdsArray[id] = id;
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatmulAlgoInit(cublasLtHandle_t lightHandle,
                                              cublasComputeType_t computeType,
                                              cudaDataType scaleType, cudaDataType Atype,
                                              cudaDataType Btype, cudaDataType Ctype,
                                              cudaDataType Dtype, int algoId,
                                              cublasLtMatmulAlgo_t *algo)
{
    (void)lightHandle;
    REQUIRE(algoId >= 0, "algoId is %d, and cannot be negative", algoId);
    *algo = algorithm_new(algoId);
    return product_types_check(
        &(struct product_types){computeType, scaleType, Atype, Btype, Ctype, Dtype}, true);
}

enum outcome reference_cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                         cublasLtMatmulAlgoCapAttributes_t attr,
                                                         void *buf, size_t sizeInBytes,
                                                         size_t *sizeWritten)
{
    bool splits = unpack(algo).id == ALGORITHM_SPLIT;
    struct abilities answers = {
        .yes = 1,
        .splits = splits,
        .reductions = splits ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE : 0,
        .pointer_modes = 2 * CUBLASLT_POINTER_MODE_MASK_ALPHA_DEVICE_VECTOR_BETA_HOST - 1,
        .epilogues = 2 * CUBLASLT_EPILOGUE_BGRADB - 1,
        .implementation = CUBLASLT_NUMERICAL_IMPL_FLAGS_FMA};
    CHECK(check_origin(algo));
    /* These are lists, and may be given more room than they need. */
    if ((attr == CUBLASLT_ALGO_CAP_TILE_IDS || attr == CUBLASLT_ALGO_CAP_STAGES_IDS) &&
        sizeInBytes > sizeof answers.tile)
        sizeInBytes = sizeof answers.tile;
    return attribute_get(&answers, abilities, attr, buf, sizeInBytes, sizeWritten);
}

enum outcome
reference_cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                               cublasLtMatmulAlgoConfigAttributes_t attr, void *buf,
                                               size_t sizeInBytes, size_t *sizeWritten)
{
    CHECK(check_origin(algo));
    return attribute_get(algo, settings, attr, buf, sizeInBytes, sizeWritten);
}

enum outcome
reference_cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t *algo,
                                               cublasLtMatmulAlgoConfigAttributes_t attr,
                                               const void *buf, size_t sizeInBytes)
{
    CHECK(check_origin(algo));
    REQUIRE(attr != CUBLASLT_ALGO_CONFIG_ID,
            "attr is CUBLASLT_ALGO_CONFIG_ID, which cannot be set");
    return attribute_set(algo, settings, attr, buf, sizeInBytes);
}

/* There is no cache, but a job may ask what it had set. */
static size_t cache_capacity = 8192;

enum outcome reference_cublasLtHeuristicsCacheSetCapacity(size_t capacity)
{
    cache_capacity = capacity;
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtHeuristicsCacheGetCapacity(size_t *capacity)
{
    *capacity = cache_capacity;
    return OUTCOME_DONE;
}
