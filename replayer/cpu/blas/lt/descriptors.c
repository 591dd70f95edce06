#include "replayer/cpu/blas/lt/descriptors.h"

#include "replayer/cpu/blas/epilogue.h"

enum {
    OPAQUE_BYTES = 64,
    OPAQUE_MATMUL_BYTES = 56, /* the rest is for the library to allocate */
    DEFAULT_ALIGNMENT = 256,
};

static enum outcome find_attribute(const struct attribute **table, int attr)
{
    while ((*table)->size && (*table)->number != attr)
        (*table)++;
    REQUIRE((*table)->size, "attr is %d, which is not one of its values", attr);
    return OUTCOME_DONE;
}

static enum outcome check_buffer(const struct attribute *attribute, const void *buf, size_t size)
{
    REQUIRE(buf, "buf is NULL");
    REQUIRE(size == attribute->size, "sizeInBytes is %zu, but this attribute takes %zu", size,
            attribute->size);
    return OUTCOME_DONE;
}

enum outcome attribute_set(void *object, const struct attribute *table, int attr, const void *buf,
                           size_t sizeInBytes)
{
    CHECK(find_attribute(&table, attr));
    CHECK(check_buffer(table, buf, sizeInBytes));
    memcpy((char *)object + table->offset, buf, sizeInBytes);
    return OUTCOME_DONE;
}

enum outcome attribute_get(const void *object, const struct attribute *table, int attr, void *buf,
                           size_t sizeInBytes, size_t *sizeWritten)
{
    CHECK(find_attribute(&table, attr));
    REQUIRE(sizeInBytes || sizeWritten, "sizeInBytes is 0, so sizeWritten cannot be NULL");
    if (sizeInBytes) {
        CHECK(check_buffer(table, buf, sizeInBytes));
        memcpy(buf, (const char *)object + table->offset, sizeInBytes);
    }
    if (sizeWritten)
        *sizeWritten = table->size;
    return OUTCOME_DONE;
}

#define LAYOUT(name, field) ATTRIBUTE(CUBLASLT_MATRIX_LAYOUT_##name, lt_layout, field)
static const struct attribute lt_layout_attributes[] = {
    LAYOUT(TYPE, type),
    LAYOUT(ORDER, order),
    LAYOUT(ROWS, rows),
    LAYOUT(COLS, columns),
    LAYOUT(LD, ld),
    LAYOUT(BATCH_COUNT, batch_count),
    LAYOUT(STRIDED_BATCH_OFFSET, batch_offset),
    LAYOUT(PLANE_OFFSET, plane_offset),
    LAYOUT(BATCH_MODE, batch_mode),
    {0},
};

#define MATMUL(name, field) ATTRIBUTE(CUBLASLT_MATMUL_DESC_##name, lt_matmul, field)
#define SCALE(name, field)                                                                         \
    MATMUL(name##_SCALE_POINTER, field.address), MATMUL(name##_SCALE_MODE, field.mode)
static const struct attribute lt_matmul_attributes[] = {
    MATMUL(COMPUTE_TYPE, compute_type),
    MATMUL(SCALE_TYPE, scale_type),
    MATMUL(POINTER_MODE, pointer_mode),
    MATMUL(TRANSA, transa),
    MATMUL(TRANSB, transb),
    MATMUL(TRANSC, transc),
    MATMUL(FILL_MODE, fill_mode),
    MATMUL(EPILOGUE, epilogue),
    MATMUL(BIAS_POINTER, bias),
    MATMUL(BIAS_BATCH_STRIDE, bias_stride),
    MATMUL(BIAS_DATA_TYPE, bias_type),
    MATMUL(EPILOGUE_AUX_POINTER, aux),
    MATMUL(EPILOGUE_AUX_LD, aux_ld),
    MATMUL(EPILOGUE_AUX_BATCH_STRIDE, aux_stride),
    MATMUL(EPILOGUE_AUX_DATA_TYPE, aux_type),
    MATMUL(EPILOGUE_AUX_AMAX_POINTER, aux_amax),
    MATMUL(ALPHA_VECTOR_BATCH_STRIDE, alpha_stride),
    MATMUL(SM_COUNT_TARGET, sm_count),
    ATTRIBUTE(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET + 1, lt_matmul, undocumented),
    MATMUL(AMAX_D_POINTER, d_amax),
    MATMUL(FAST_ACCUM, fast_accumulation),
    MATMUL(EMULATION_DESCRIPTOR, emulation),
    SCALE(A, a_scale),
    SCALE(B, b_scale),
    SCALE(C, c_scale),
    SCALE(D, d_scale),
    SCALE(EPILOGUE_AUX, aux_scale),
    SCALE(D_OUT, d_out_scale),
    {0},
};

#define TRANSFORM(name, field) ATTRIBUTE(CUBLASLT_MATRIX_TRANSFORM_DESC_##name, lt_transform, field)
static const struct attribute lt_transform_attributes[] = {
    TRANSFORM(SCALE_TYPE, scale_type),
    TRANSFORM(POINTER_MODE, pointer_mode),
    TRANSFORM(TRANSA, transa),
    TRANSFORM(TRANSB, transb),
    {0},
};

#define EMULATION(name, field) ATTRIBUTE(CUBLASLT_EMULATION_DESC_##name, lt_emulation, field)
static const struct attribute lt_emulation_attributes[] = {
    EMULATION(STRATEGY, strategy),
    EMULATION(SPECIAL_VALUES_SUPPORT, special_values),
    EMULATION(FIXEDPOINT_MANTISSA_CONTROL, mantissa_control),
    EMULATION(FIXEDPOINT_MAX_MANTISSA_BIT_COUNT, mantissa_bits),
    EMULATION(FIXEDPOINT_MANTISSA_BIT_OFFSET, mantissa_offset),
    EMULATION(FIXEDPOINT_MANTISSA_BIT_COUNT_POINTER, mantissa_count),
    {0},
};

#define PREFERENCE(name, field) ATTRIBUTE(CUBLASLT_MATMUL_PREF_##name, lt_preference, field)
static const struct attribute lt_preference_attributes[] = {
    PREFERENCE(SEARCH_MODE, search_mode),
    PREFERENCE(MAX_WORKSPACE_BYTES, workspace_bytes),
    PREFERENCE(REDUCTION_SCHEME_MASK, reduction_mask),
    PREFERENCE(MIN_ALIGNMENT_A_BYTES, alignments[0]),
    PREFERENCE(MIN_ALIGNMENT_B_BYTES, alignments[1]),
    PREFERENCE(MIN_ALIGNMENT_C_BYTES, alignments[2]),
    PREFERENCE(MIN_ALIGNMENT_D_BYTES, alignments[3]),
    PREFERENCE(MAX_WAVES_COUNT, waves),
    PREFERENCE(IMPL_MASK, implementations),
    {0},
};

static void describe_layout(const void *object, struct text *text)
{
    static const char *const orders[] = {"column-major", "row-major", "COL32", "COL4_4R2_8C",
                                         "COL32_2R_4R4"};
    const struct lt_layout *layout = object;
    struct number_type type = number_type_of(layout->type);
    text_add(text, "%s%s [%" PRId64 ",%" PRId64 "] %s ld %" PRId64,
             type.is_complex ? "complex " : "",
             type.part ? element_name(type.part) : data_type_name(layout->type), layout->rows,
             layout->columns,
             (unsigned)layout->order < COUNT_OF(orders) ? orders[layout->order] : "unknown order",
             layout->ld);
    if (layout->batch_mode)
        text_add(text, ", %d by pointers", layout->batch_count);
    else if (layout->batch_count != 1)
        text_add(text, ", %d at a stride of %" PRId64, layout->batch_count, layout->batch_offset);
}

static void describe_operations(int scale_type, int transa, int transb, int pointer_mode,
                                struct text *text)
{
    static const char letters[] = "NTC?";
    text_add(text, "%c%c, scalars %s", letters[(unsigned)transa < 3 ? transa : 3],
             letters[(unsigned)transb < 3 ? transb : 3], data_type_name(scale_type));
    if (pointer_mode)
        text_add(text, " %s",
                 pointer_mode == CUBLASLT_POINTER_MODE_DEVICE ? "on the device" : "for each row");
}

static void describe_matmul(const void *object, struct text *text)
{
    const struct lt_matmul *matmul = object;
    text_add(text, "%s ", enum_value_name("cublasComputeType_t", matmul->compute_type));
    describe_operations(matmul->scale_type, matmul->transa, matmul->transb, matmul->pointer_mode,
                        text);
    if (matmul->epilogue != CUBLASLT_EPILOGUE_DEFAULT)
        text_add(text, ", %s", epilogue_name(matmul->epilogue));
}

static void describe_transform(const void *object, struct text *text)
{
    const struct lt_transform *transform = object;
    describe_operations(transform->scale_type, transform->transa, transform->transb,
                        transform->pointer_mode, text);
}

static void describe_preference(const void *object, struct text *text)
{
    text_add(text, "workspace up to %" PRIu64 " bytes",
             ((const struct lt_preference *)object)->workspace_bytes);
}

static void start_matmul(void *object)
{
    *(struct lt_matmul *)object = (struct lt_matmul){.fill_mode = CUBLAS_FILL_MODE_FULL,
                                                     .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
                                                     .bias_type = -1,
                                                     .aux_type = -1};
}

static void start_emulation(void *object)
{
    ((struct lt_emulation *)object)->special_values = ALL_SPECIAL_VALUES;
}

static void start_preference(void *object)
{
    struct lt_preference *preference = object;
    preference->reduction_mask = CUBLASLT_REDUCTION_SCHEME_MASK;
    preference->implementations = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(preference->alignments); i++)
        preference->alignments[i] = DEFAULT_ALIGNMENT;
}

const struct object_class lt_layout_class = {sizeof(struct lt_layout), .describe = describe_layout};
const struct object_class lt_matmul_class = {sizeof(struct lt_matmul), start_matmul,
                                             .describe = describe_matmul};
const struct object_class lt_transform_class = {sizeof(struct lt_transform),
                                                .describe = describe_transform};
const struct object_class lt_emulation_class = {sizeof(struct lt_emulation),
                                                .start = start_emulation};
const struct object_class lt_preference_class = {sizeof(struct lt_preference), start_preference,
                                                 .describe = describe_preference};

#define DEFINE_ACCESS(Name, Attribute, kind)                                                       \
    enum outcome reference_cublasLt##Name##SetAttribute(cublasLt##Name##_t handle, Attribute attr, \
                                                        const void *buf, size_t sizeInBytes)       \
    {                                                                                              \
        return attribute_set(object_find(handle, &kind##_class), kind##_attributes, attr, buf,     \
                             sizeInBytes);                                                         \
    }                                                                                              \
    enum outcome reference_cublasLt##Name##GetAttribute(cublasLt##Name##_t handle, Attribute attr, \
                                                        void *buf, size_t sizeInBytes,             \
                                                        size_t *sizeWritten)                       \
    {                                                                                              \
        return attribute_get(object_find(handle, &kind##_class), kind##_attributes, attr, buf,     \
                             sizeInBytes, sizeWritten);                                            \
    }

DEFINE_ACCESS(MatrixLayout, cublasLtMatrixLayoutAttribute_t, lt_layout)
DEFINE_ACCESS(MatmulDesc, cublasLtMatmulDescAttributes_t, lt_matmul)
DEFINE_ACCESS(MatrixTransformDesc, cublasLtMatrixTransformDescAttributes_t, lt_transform)
DEFINE_ACCESS(EmulationDesc, cublasLtEmulationDescAttributes_t, lt_emulation)
DEFINE_ACCESS(MatmulPreference, cublasLtMatmulPreferenceAttributes_t, lt_preference)

static enum outcome make_in(const void *storage, size_t size, const struct object_class *class)
{
    size_t needed = class == &lt_matmul_class ? OPAQUE_MATMUL_BYTES : OPAQUE_BYTES;
    REQUIRE(storage, "the descriptor is NULL");
    REQUIRE_AS(CUBLAS_STATUS_ALLOC_FAILED,
               size >= needed || reference_recorded() == RECORDED_SUCCESS,
               "size is %zu, and must be at least %zu", size, needed);
    object_new_at(class, storage);
    return OUTCOME_DONE;
}

static enum outcome set_layout(const void *handle, cudaDataType type, uint64_t rows, uint64_t cols,
                               int64_t ld)
{
    *(struct lt_layout *)object_find(handle, &lt_layout_class) = (struct lt_layout){
        type, .batch_count = 1, .rows = (int64_t)rows, .columns = (int64_t)cols, .ld = ld};
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *matLayout,
                                                  cudaDataType type, uint64_t rows, uint64_t cols,
                                                  int64_t ld)
{
    *matLayout = object_new(&lt_layout_class);
    return set_layout(*matLayout, type, rows, cols, ld);
}

enum outcome reference_cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout,
                                                         size_t size, cudaDataType type,
                                                         uint64_t rows, uint64_t cols, int64_t ld)
{
    CHECK(make_in(matLayout, size, &lt_layout_class));
    return set_layout(matLayout, type, rows, cols, ld);
}

static enum outcome set_types(const void *handle, cublasComputeType_t compute, cudaDataType scale)
{
    struct lt_matmul *matmul = object_find(handle, &lt_matmul_class);
    matmul->compute_type = compute;
    matmul->scale_type = scale;
    return OUTCOME_DONE;
}

enum outcome reference_cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *matmulDesc,
                                                cublasComputeType_t computeType,
                                                cudaDataType scaleType)
{
    *matmulDesc = object_new(&lt_matmul_class);
    return set_types(*matmulDesc, computeType, scaleType);
}

enum outcome reference_cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t size,
                                                       cublasComputeType_t computeType,
                                                       cudaDataType scaleType)
{
    CHECK(make_in(matmulDesc, size, &lt_matmul_class));
    return set_types(matmulDesc, computeType, scaleType);
}

static enum outcome set_scale_type(const void *handle, cudaDataType scale)
{
    ((struct lt_transform *)object_find(handle, &lt_transform_class))->scale_type = scale;
    return OUTCOME_DONE;
}

enum outcome
reference_cublasLtMatrixTransformDescCreate(cublasLtMatrixTransformDesc_t *transformDesc,
                                            cudaDataType scaleType)
{
    *transformDesc = object_new(&lt_transform_class);
    return set_scale_type(*transformDesc, scaleType);
}

enum outcome
reference_cublasLtMatrixTransformDescInit_internal(cublasLtMatrixTransformDesc_t transformDesc,
                                                   size_t size, cudaDataType scaleType)
{
    CHECK(make_in(transformDesc, size, &lt_transform_class));
    return set_scale_type(transformDesc, scaleType);
}

enum outcome reference_cublasLtEmulationDescInit_internal(cublasLtEmulationDesc_t emulationDesc,
                                                          size_t size)
{
    return make_in(emulationDesc, size, &lt_emulation_class);
}

enum outcome reference_cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref,
                                                             size_t size)
{
    return make_in(pref, size, &lt_preference_class);
}
