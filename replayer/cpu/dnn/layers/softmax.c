#include "replayer/cpu/math/softmax.h"

#include "replayer/cpu/dnn/arguments.h"

/* Its operands are the output, the tensor that becomes it, and for a backward call y. */
struct softmax_call {
    struct softmax softmax;
    unsigned axes;
    struct blend blend;
};

static struct view rows_of(const struct operation *operation, size_t index)
{
    const struct softmax_call *call = operation->parameters;
    return view_as_rows(operation_view(operation, index), call->axes);
}

static void run(struct operation *operation)
{
    const struct softmax_call *call = operation->parameters;
    bool is_backward = operation->operands.count > 2;
    struct view output = rows_of(operation, 0);
    struct view input = rows_of(operation, 1);
    struct array rows = view_load(&input);
    struct array y = {0};
    if (is_backward) {
        struct view forward_output = rows_of(operation, 2);
        y = view_load(&forward_output);
    }
    size_t length = row_length(&operation_view(operation, 0)->layout, call->axes);
    for (size_t i = 0; i < rows.count / length; i++) {
        struct array row = array_row(&rows, i, length);
        if (is_backward) {
            struct array y_row = array_row(&y, i, length);
            softmax_row_backward(&call->softmax, &y_row, &row);
        } else {
            softmax_row(&call->softmax, &row);
        }
    }
    view_blend(&output, &rows, call->blend.alpha, call->blend.beta);
    array_free(&rows);
    array_free(&y);
}

/* `y` is NULL for a forward call. */
static enum outcome submit(cudnnSoftmaxAlgorithm_t algo, cudnnSoftmaxMode_t mode,
                           struct blend blend, const struct named_tensor *output,
                           const struct named_tensor *input, const struct named_tensor *y)
{
    REQUIRE_ENUM(algo, CUDNN_SOFTMAX_LOG);
    REQUIRE_ENUM(mode, CUDNN_SOFTMAX_MODE_CHANNEL);
    CHECK(require_alike(output, input));
    CHECK(require_type(input, TYPES_FLOAT));
    struct softmax_call call = {
        {algo, output->layout.type}, mode == CUDNN_SOFTMAX_MODE_CHANNEL ? 1U << 1 : ~1U, blend};
    struct operation *operation = operation_new(run, &call, sizeof call);
    operation_add_tensor(operation, output, use_with_beta(blend.beta) | USE_IN_PLACE);
    operation_add_tensor(operation, input, USE_READ);
    if (y)
        operation_add_tensor(operation, y, USE_READ);
    return operation_submit(operation);
}

enum outcome reference_cudnnSoftmaxForward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algo,
                                           cudnnSoftmaxMode_t mode, const void *alpha,
                                           cudnnTensorDescriptor_t xDesc, const void *x,
                                           const void *beta, cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(output, yDesc, y);
    return submit(algo, mode, blend_for(&output, alpha, beta), &output, &input, NULL);
}

enum outcome reference_cudnnSoftmaxBackward(cudnnHandle_t handle, cudnnSoftmaxAlgorithm_t algo,
                                            cudnnSoftmaxMode_t mode, const void *alpha,
                                            cudnnTensorDescriptor_t yDesc, const void *y,
                                            cudnnTensorDescriptor_t dyDesc, const void *dy,
                                            const void *beta, cudnnTensorDescriptor_t dxDesc,
                                            void *dx)
{
    (void)handle;
    TENSOR(output, yDesc, y);
    TENSOR(incoming, dyDesc, dy);
    TENSOR(outgoing, dxDesc, dx);
    CHECK(require_alike(&incoming, &output));
    CHECK(require_alike(&outgoing, &output));
    EXPLAIN_FAILURE(layouts_are_equal(&incoming.layout, &outgoing.layout),
                    "dyDesc and dxDesc must have the same strides");
    return submit(algo, mode, blend_for(&outgoing, alpha, beta), &outgoing, &incoming, &output);
}
