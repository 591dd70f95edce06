/* cudnnOpTensor, and the simpler calls that add to, fill or scale a tensor. */
#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/math/pointwise.h"

enum {
    MAX_BROADCAST_RANK = 5,
};

struct cudnnOpTensorStruct {
    cudnnOpTensorOp_t op;
    cudnnDataType_t compute_type;
    cudnnNanPropagation_t nan;
};

static const struct {
    const char *name;
    cudnnPointwiseMode_t mode;
    bool reads_b;
} ops[] = {
    [CUDNN_OP_TENSOR_ADD] = {"add", CUDNN_POINTWISE_ADD, true},
    [CUDNN_OP_TENSOR_MUL] = {"mul", CUDNN_POINTWISE_MUL, true},
    [CUDNN_OP_TENSOR_MIN] = {"min", CUDNN_POINTWISE_MIN, true},
    [CUDNN_OP_TENSOR_MAX] = {"max", CUDNN_POINTWISE_MAX, true},
    [CUDNN_OP_TENSOR_SQRT] = {"sqrt", CUDNN_POINTWISE_SQRT, false},
    [CUDNN_OP_TENSOR_NOT] = {"not", CUDNN_POINTWISE_ADD, false}, /* -A + 1 */
};

/* Its operands are the output, then the inputs. An input that is left out is 1. */
struct arithmetic {
    struct pointwise function;
    struct blend blend;
};

static void describe(const void *object, struct text *text)
{
    const struct cudnnOpTensorStruct *descriptor = object;
    text_add(text, "%s in %s", ops[descriptor->op].name,
             element_name(element_of_cudnn(descriptor->compute_type)));
}

const struct object_class op_tensor_class = {sizeof(struct cudnnOpTensorStruct),
                                             .describe = describe};

enum outcome reference_cudnnSetOpTensorDescriptor(cudnnOpTensorDescriptor_t descriptor,
                                                  cudnnOpTensorOp_t opTensorOp,
                                                  cudnnDataType_t type,
                                                  cudnnNanPropagation_t opTensorNanOpt)
{
    REQUIRE_ENUM(opTensorOp, CUDNN_OP_TENSOR_NOT);
    REQUIRE(TYPES_FLOAT >> element_of_cudnn(type) & 1,
            "opTensorCompType is %d, and must be fp64, fp32, fp16 or bf16", type);
    REQUIRE_ENUM(opTensorNanOpt, CUDNN_PROPAGATE_NAN);
    *descriptor = (struct cudnnOpTensorStruct){opTensorOp, type, opTensorNanOpt};
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetOpTensorDescriptor(cudnnOpTensorDescriptor_t descriptor,
                                                  cudnnOpTensorOp_t *op, cudnnDataType_t *type,
                                                  cudnnNanPropagation_t *nan)
{
    *op = descriptor->op;
    *type = descriptor->compute_type;
    *nan = descriptor->nan;
    return OUTCOME_DONE;
}

static void run(struct operation *operation)
{
    const struct arithmetic *arithmetic = operation->parameters;
    const struct view *output = operation_view(operation, 0);
    double one = 1;
    struct view ones = {{.type = ELEMENT_F64, .rank = output->layout.rank}, (uint8_t *)&one, NULL};
    memcpy(ones.layout.dims, output->layout.dims, sizeof ones.layout.dims);
    struct view inputs[] = {ones, ones};
    for (size_t i = 1; i < operation->operands.count; i++)
        inputs[i - 1] = *operation_view(operation, i);
    operand_blend(operation, 0,
                  pointwise_map(&arithmetic->function, inputs, &output->layout, output->errors),
                  arithmetic->blend);
}

static struct operation *arithmetic_new(const struct named_tensor *output,
                                        struct pointwise function, struct blend blend)
{
    struct arithmetic arithmetic = {function, blend};
    struct operation *operation = operation_new(run, &arithmetic, sizeof arithmetic);
    operation_add_tensor(operation, output, use_with_beta(blend.beta) | USE_IN_PLACE);
    return operation;
}

static struct pointwise copying(const struct named_tensor *output)
{
    return pointwise_new(CUDNN_POINTWISE_IDENTITY, working_type(output->layout.type));
}

static enum outcome check_broadcast(const struct named_tensor *part,
                                    const struct named_tensor *output)
{
    CHECK(require_broadcast(part, output));
    CHECK(require_type(part, TYPES_FLOAT_OR_INT8));
    CHECK(require_type(output, TYPES_FLOAT_OR_INT8));
    REQUIRE_SUPPORT(output->layout.rank <= MAX_BROADCAST_RANK,
                    "%s has %d dimensions, and the limit is %d", output->descriptor,
                    output->layout.rank, MAX_BROADCAST_RANK);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnOpTensor(cudnnHandle_t handle, cudnnOpTensorDescriptor_t opTensorDesc,
                                     const void *alpha1, cudnnTensorDescriptor_t aDesc,
                                     const void *A, const void *alpha2,
                                     cudnnTensorDescriptor_t bDesc, const void *B, const void *beta,
                                     cudnnTensorDescriptor_t cDesc, void *C)
{
    (void)handle;
    TENSOR(a, aDesc, A);
    TENSOR(b, bDesc, B);
    TENSOR(c, cDesc, C);
    enum element type = element_of_cudnn(opTensorDesc->compute_type);
    bool reads_b = ops[opTensorDesc->op].reads_b;
    CHECK(require_same_dims(&a, &c));
    CHECK(check_broadcast(reads_b ? &b : &a, &c));
    if (reads_b)
        CHECK(require_same_type(&b, &a));
    REQUIRE(!reads_b || B != C || A == C, "B is the same memory as C, so A must be too");
    REQUIRE_SUPPORT(type == working_type(a.layout.type) && type == working_type(c.layout.type),
                    "opTensorDesc computes in %s, which does not suit %s in A and %s in C",
                    element_name(type), element_name(a.layout.type), element_name(c.layout.type));
    struct pointwise function = pointwise_new(ops[opTensorDesc->op].mode, type);
    function.propagates_nan = opTensorDesc->nan == CUDNN_PROPAGATE_NAN;
    function.scales[0] =
        scalar_for(&c.layout, alpha1) * (opTensorDesc->op == CUDNN_OP_TENSOR_NOT ? -1 : 1);
    function.scales[1] = reads_b ? scalar_for(&c.layout, alpha2) : 1;
    struct operation *operation =
        arithmetic_new(&c, function, (struct blend){1, scalar_for(&c.layout, beta)});
    operation_add_tensor(operation, &a, USE_READ);
    if (reads_b)
        operation_add_tensor(operation, &b, USE_READ);
    return operation_submit(operation);
}

enum outcome reference_cudnnAddTensor(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t aDesc, const void *A,
                                      const void *beta, cudnnTensorDescriptor_t cDesc, void *C)
{
    (void)handle;
    TENSOR(a, aDesc, A);
    TENSOR(c, cDesc, C);
    CHECK(require_same_type(&a, &c));
    CHECK(check_broadcast(&a, &c));
    struct operation *operation = arithmetic_new(&c, copying(&c), blend_for(&c, alpha, beta));
    operation_add_tensor(operation, &a, USE_READ);
    return operation_submit(operation);
}

enum outcome reference_cudnnSetTensor(cudnnHandle_t handle, cudnnTensorDescriptor_t yDesc, void *y,
                                      const void *valuePtr)
{
    (void)handle;
    TENSOR(output, yDesc, y);
    struct blend blend = {element_load(output.layout.type, valuePtr), 0};
    return operation_submit(arithmetic_new(&output, copying(&output), blend));
}

enum outcome reference_cudnnScaleTensor(cudnnHandle_t handle, cudnnTensorDescriptor_t yDesc,
                                        void *y, const void *alpha)
{
    (void)handle;
    TENSOR(output, yDesc, y);
    struct blend blend = {0, scalar_for(&output.layout, alpha)};
    struct operation *operation = arithmetic_new(&output, copying(&output), blend);
    /* Even a factor of 0 may keep a NaN. */
    operation->operands.items[0].use |= USE_READ;
    return operation_submit(operation);
}
