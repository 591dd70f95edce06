#include "replayer/cpu/dnn/layers/activation.h"

#include "replayer/cpu/dnn/arguments.h"

struct activation_call {
    struct cudnnActivationStruct activation;
    struct blend blend;
};

static void start(void *object)
{
    ((struct cudnnActivationStruct *)object)->swish_beta = 1;
}

static void describe(const void *object, struct text *text)
{
    static const char *const names[] = {"sigmoid", "relu",     "tanh", "clipped relu",
                                        "elu",     "identity", "swish"};
    const struct cudnnActivationStruct *activation = object;
    text_add(text, "%s", names[activation->mode]);
    if (activation->mode == CUDNN_ACTIVATION_CLIPPED_RELU ||
        activation->mode == CUDNN_ACTIVATION_ELU)
        text_add(text, " %g", activation->coef);
    if (activation->mode == CUDNN_ACTIVATION_SWISH)
        text_add(text, " %g", activation->swish_beta);
}

const struct object_class activation_class = {sizeof(struct cudnnActivationStruct), .start = start,
                                              .describe = describe};

enum outcome reference_cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                                    cudnnActivationMode_t mode,
                                                    cudnnNanPropagation_t reluNanOpt, double coef)
{
    REQUIRE_ENUM(mode, CUDNN_ACTIVATION_SWISH);
    REQUIRE_ENUM(reluNanOpt, CUDNN_PROPAGATE_NAN);
    *activation = (struct cudnnActivationStruct){mode, reluNanOpt, coef, activation->swish_beta};
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                                    cudnnActivationMode_t *mode,
                                                    cudnnNanPropagation_t *nan, double *coef)
{
    *mode = activation->mode;
    *nan = activation->nan;
    *coef = activation->coef;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetActivationDescriptorSwishBeta(cudnnActivationDescriptor_t activation,
                                                             double beta)
{
    activation->swish_beta = beta;
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetActivationDescriptorSwishBeta(cudnnActivationDescriptor_t activation,
                                                             double *beta)
{
    *beta = activation->swish_beta;
    return OUTCOME_DONE;
}

static enum outcome check_pair(const struct cudnnActivationStruct *activation,
                               const struct named_tensor *input, const struct named_tensor *output)
{
    REQUIRE_IN_SOME_VERSIONS(
        activation->mode != CUDNN_ACTIVATION_IDENTITY,
        "activationDesc is CUDNN_ACTIVATION_IDENTITY, which only fused calls take");
    CHECK(require_alike(output, input));
    REQUIRE(input->address != output->address || layouts_are_equal(&input->layout, &output->layout),
            "%s and %s are the same memory, so %s and %s must have the same strides", input->name,
            output->name, input->descriptor, output->descriptor);
    return OUTCOME_DONE;
}

static void run_forward(struct operation *operation)
{
    const struct activation_call *call = operation->parameters;
    const struct view *y = operation_view(operation, 1);
    struct pointwise function =
        activation_function(&call->activation, working_type(y->layout.type));
    operand_blend(operation, 1,
                  pointwise_map(&function, operation_view(operation, 0), &y->layout, y->errors),
                  call->blend);
}

enum outcome reference_cudnnActivationForward(cudnnHandle_t handle,
                                              cudnnActivationDescriptor_t activationDesc,
                                              const void *alpha, cudnnTensorDescriptor_t xDesc,
                                              const void *x, const void *beta,
                                              cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(output, yDesc, y);
    CHECK(check_pair(activationDesc, &input, &output));
    CHECK(require_type(&input, TYPES_FLOAT_OR_INT8 | TYPES_VECTOR));
    struct activation_call call = {*activationDesc, blend_for(&output, alpha, beta)};
    struct operation *operation = operation_new(run_forward, &call, sizeof call);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &output, use_with_beta(call.blend.beta) | USE_IN_PLACE);
    return operation_submit(operation);
}

static void run_backward(struct operation *operation)
{
    const struct activation_call *call = operation->parameters;
    enum element type = working_type(operation_view(operation, 3)->layout.type);
    struct array x = operand_load(operation, 0);
    struct array y = operand_load(operation, 1);
    struct array gradient = operand_load(operation, 2);
    for (size_t i = 0; i < gradient.count; i++)
        array_put(&gradient, i,
                  activation_gradient(&call->activation, type, array_get(&x, i), array_get(&y, i),
                                      array_get(&gradient, i)));
    operand_blend(operation, 3, gradient, call->blend);
    array_free(&x);
    array_free(&y);
}

enum outcome reference_cudnnActivationBackward(cudnnHandle_t handle,
                                               cudnnActivationDescriptor_t activationDesc,
                                               const void *alpha, cudnnTensorDescriptor_t yDesc,
                                               const void *y, cudnnTensorDescriptor_t dyDesc,
                                               const void *dy, cudnnTensorDescriptor_t xDesc,
                                               const void *x, const void *beta,
                                               cudnnTensorDescriptor_t dxDesc, void *dx)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(output, yDesc, y);
    TENSOR(incoming, dyDesc, dy);
    TENSOR(outgoing, dxDesc, dx);
    CHECK(check_pair(activationDesc, &incoming, &outgoing));
    CHECK(require_alike(&input, &incoming));
    CHECK(require_alike(&output, &incoming));
    CHECK(require_type(&incoming, TYPES_FLOAT));
    REQUIRE_SUPPORT(layouts_are_equal(&input.layout, &outgoing.layout),
                    "xDesc and dxDesc must have the same strides");
    REQUIRE_SUPPORT(layouts_are_equal(&output.layout, &incoming.layout),
                    "yDesc and dyDesc must have the same strides");
    EXPLAIN_FAILURE(layouts_are_equal(&incoming.layout, &outgoing.layout),
                    "dyDesc and dxDesc must have the same strides");
    struct activation_call call = {*activationDesc, blend_for(&outgoing, alpha, beta)};
    struct operation *operation = operation_new(run_backward, &call, sizeof call);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &output, USE_READ);
    operation_add_tensor(operation, &incoming, USE_READ);
    operation_add_tensor(operation, &outgoing, use_with_beta(call.blend.beta) | USE_IN_PLACE);
    return operation_submit(operation);
}
