#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/math/reduction.h"
#include "replayer/cpu/reference/sizes.h"

struct cudnnReduceTensorStruct {
    cudnnReduceTensorOp_t op;
    cudnnDataType_t compute_type;
    cudnnNanPropagation_t nan;
    cudnnReduceTensorIndices_t indices;
    cudnnIndicesType_t indices_type;
};

struct reduce_call {
    struct reduction reduction;
    struct named_tensor a, c;
    struct layout indices; /* zeroed if there are none */
    struct blend blend;
};

static void describe(const void *object, struct text *text)
{
    const struct cudnnReduceTensorStruct *descriptor = object;
    text_add(text, "%s in %s%s", reduction_name(descriptor->op),
             element_name(element_of_cudnn(descriptor->compute_type)),
             descriptor->indices ? ", with indices" : "");
}

const struct object_class reduce_tensor_class = {sizeof(struct cudnnReduceTensorStruct),
                                                 .describe = describe};

enum outcome reference_cudnnSetReduceTensorDescriptor(
    cudnnReduceTensorDescriptor_t descriptor, cudnnReduceTensorOp_t reduceTensorOp,
    cudnnDataType_t type, cudnnNanPropagation_t reduceTensorNanOpt,
    cudnnReduceTensorIndices_t reduceTensorIndices, cudnnIndicesType_t reduceTensorIndicesType)
{
    REQUIRE_ENUM(reduceTensorOp, CUDNN_REDUCE_TENSOR_MUL_NO_ZEROS);
    REQUIRE(TYPES_OLD_FLOAT >> element_of_cudnn(type) & 1,
            "reduceTensorCompType is %d, and must be fp64, fp32 or fp16", type);
    REQUIRE_ENUM(reduceTensorNanOpt, CUDNN_PROPAGATE_NAN);
    REQUIRE_ENUM(reduceTensorIndices, CUDNN_REDUCE_TENSOR_FLATTENED_INDICES);
    REQUIRE_ENUM(reduceTensorIndicesType, CUDNN_8BIT_INDICES);
    *descriptor = (struct cudnnReduceTensorStruct){reduceTensorOp, type, reduceTensorNanOpt,
                                                   reduceTensorIndices, reduceTensorIndicesType};
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetReduceTensorDescriptor(cudnnReduceTensorDescriptor_t descriptor,
                                                      cudnnReduceTensorOp_t *op,
                                                      cudnnDataType_t *type,
                                                      cudnnNanPropagation_t *nan,
                                                      cudnnReduceTensorIndices_t *indices,
                                                      cudnnIndicesType_t *indices_type)
{
    *op = descriptor->op;
    *type = descriptor->compute_type;
    *nan = descriptor->nan;
    *indices = descriptor->indices;
    *indices_type = descriptor->indices_type;
    return OUTCOME_DONE;
}

static enum outcome take_call(struct reduce_call *call, cudnnReduceTensorDescriptor_t descriptor,
                              cudnnTensorDescriptor_t aDesc, const void *A,
                              cudnnTensorDescriptor_t cDesc, const void *C)
{
    *call = (struct reduce_call){.reduction = {descriptor->op,
                                               element_of_cudnn(descriptor->compute_type),
                                               descriptor->nan == CUDNN_PROPAGATE_NAN}};
    TAKE_TENSOR(call->a, aDesc, A);
    TAKE_TENSOR(call->c, cDesc, C);
    CHECK(require_broadcast(&call->c, &call->a));
    if (descriptor->indices && reduction_picks(descriptor->op)) {
        if (descriptor->indices_type != CUDNN_32BIT_INDICES)
            return UNSUPPORTED("reduceTensorDesc asks for indices that are not of 32 bits");
        call->indices = layout_packed(ELEMENT_U32, call->c.layout.rank, call->c.layout.dims);
    }
    return OUTCOME_DONE;
}

static uint64_t workspace_key(const struct reduce_call *call)
{
    uint64_t key = key_with_number(key_of_text("reduction workspace"), call->reduction.op);
    key = key_with_number(key_with_number(key, call->reduction.type), call->indices.rank);
    return key_with_layout(key_with_layout(key, &call->a.layout), &call->c.layout);
}

/* As if for one partial result each. */
static uint64_t own_workspace(const struct reduce_call *call)
{
    return saturating_product(layout_count(&call->c.layout), element_bytes(call->reduction.type));
}

enum outcome reference_cudnnGetReductionIndicesSize(cudnnHandle_t handle,
                                                    cudnnReduceTensorDescriptor_t descriptor,
                                                    cudnnTensorDescriptor_t aDesc,
                                                    cudnnTensorDescriptor_t cDesc, size_t *size)
{
    (void)handle;
    struct reduce_call call;
    CHECK(take_call(&call, descriptor, aDesc, NULL, cDesc, NULL));
    *size = layout_extent(&call.indices);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetReductionWorkspaceSize(cudnnHandle_t handle,
                                                      cudnnReduceTensorDescriptor_t descriptor,
                                                      cudnnTensorDescriptor_t aDesc,
                                                      cudnnTensorDescriptor_t cDesc, size_t *size)
{
    (void)handle;
    struct reduce_call call;
    CHECK(take_call(&call, descriptor, aDesc, NULL, cDesc, NULL));
    size_answer(workspace_key(&call), own_workspace(&call), size);
    return OUTCOME_DONE;
}

static void run(struct operation *operation)
{
    const struct reduce_call *call = operation->parameters;
    struct array indices;
    operand_blend(operation, 1,
                  reduce(&call->reduction, operation_view(operation, 0), &call->c.layout, &indices),
                  call->blend);
    operand_store(operation, 2, indices);
}

static enum outcome check_types(const struct reduce_call *call)
{
    enum element input = call->a.layout.type;
    enum element output = call->c.layout.type;
    CHECK(require_type(&call->a, TYPES_FLOAT_OR_INT8));
    CHECK(require_type(&call->c, TYPES_FLOAT_OR_INT8));
    if (input == ELEMENT_F64 || output == ELEMENT_F64)
        CHECK(require_same_type(&call->a, &call->c));
    REQUIRE_SUPPORT(call->reduction.type == working_type(input),
                    "reduceTensorDesc computes in %s, but %s needs %s",
                    element_name(call->reduction.type), element_name(input),
                    element_name(working_type(input)));
    EXPLAIN_FAILURE(input != ELEMENT_BF16 && output != ELEMENT_BF16,
                    "aDesc or cDesc is bf16, which this function does not take");
    return OUTCOME_DONE;
}

enum outcome reference_cudnnReduceTensor(cudnnHandle_t handle,
                                         cudnnReduceTensorDescriptor_t descriptor, void *indices,
                                         size_t indicesSizeInBytes, void *workspace,
                                         size_t workspaceSizeInBytes, const void *alpha,
                                         cudnnTensorDescriptor_t aDesc, const void *A,
                                         const void *beta, cudnnTensorDescriptor_t cDesc, void *C)
{
    (void)handle;
    struct reduce_call call;
    CHECK(take_call(&call, descriptor, aDesc, A, cDesc, C));
    CHECK(check_types(&call));
    size_t indices_size = layout_extent(&call.indices);
    REQUIRE_AS(CUDNN_STATUS_INVALID_VALUE, indicesSizeInBytes >= indices_size,
               "indicesSizeInBytes is %zu, but the indices take %zu bytes", indicesSizeInBytes,
               indices_size);
    /* With nothing to reduce, some versions refuse and others leave C as it was. */
    bool reduces = !layouts_have_same_dims(&call.a.layout, &call.c.layout);
    EXPLAIN_FAILURE(reduces, "aDesc and cDesc have the same dimensions, so nothing is reduced");
    call.blend = blend_for(&call.c, alpha, beta);
    struct operation *operation =
        operation_new(reduces || may_guess() ? run : NULL, &call, sizeof call);
    operation_add_tensor(operation, &call.a, USE_READ);
    operation_add_tensor(operation, &call.c, use_with_beta(call.blend.beta) | USE_IN_PLACE);
    /* NVIDIA does not say how the indices are ordered where C is not row-major. */
    operation_add(operation, "indices", indices_size ? indices : NULL, "cDesc", &call.indices,
                  layout_is_row_major(&call.c.layout) ? USE_WRITE : USE_SCRATCH);
    ADD_WORKSPACE(operation, workspace, workspaceSizeInBytes,
                  size_needed(workspace_key(&call), own_workspace(&call)));
    return operation_submit(operation);
}
