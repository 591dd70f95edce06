/* Local response normalisation, across channels, and divisive normalisation, within each. */
#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/math/local_response.h"

struct cudnnLRNStruct {
    unsigned size;
    double alpha, beta, k;
};

/* The operands. The result is y, or for a backward call dx. */
enum {
    X,
    RESULT,
    MEANS,
    Y,
    DY,
    DMEANS,
    TEMP,
    TEMP2,
    TENSORS,
};

struct local_call {
    struct local_response response;
    struct blend blend;
};

static void start(void *object)
{
    *(struct cudnnLRNStruct *)object = (struct cudnnLRNStruct){5, 1e-4, 0.75, 2};
}

static void describe(const void *object, struct text *text)
{
    const struct cudnnLRNStruct *lrn = object;
    text_add(text, "window %u, alpha %g, beta %g, k %g", lrn->size, lrn->alpha, lrn->beta, lrn->k);
}

const struct object_class lrn_class = {sizeof(struct cudnnLRNStruct), .start = start,
                                       .describe = describe};

enum outcome reference_cudnnSetLRNDescriptor(cudnnLRNDescriptor_t lrn, unsigned size, double alpha,
                                             double beta, double k)
{
    REQUIRE(size >= CUDNN_LRN_MIN_N && size <= CUDNN_LRN_MAX_N,
            "lrnN is %u, and must be from %d to %d", size, CUDNN_LRN_MIN_N, CUDNN_LRN_MAX_N);
    REQUIRE(!(beta < CUDNN_LRN_MIN_BETA), "lrnBeta is %g, and must be at least %g", beta,
            CUDNN_LRN_MIN_BETA);
    REQUIRE(!(k < CUDNN_LRN_MIN_K), "lrnK is %g, and must be at least %g", k, CUDNN_LRN_MIN_K);
    *lrn = (struct cudnnLRNStruct){size, alpha, beta, k};
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetLRNDescriptor(cudnnLRNDescriptor_t lrn, unsigned *size,
                                             double *alpha, double *beta, double *k)
{
    GIVE(size, lrn->size);
    GIVE(alpha, lrn->alpha);
    GIVE(beta, lrn->beta);
    GIVE(k, lrn->k);
    return OUTCOME_DONE;
}

static void run(struct operation *operation)
{
    const struct local_call *call = operation->parameters;
    struct array x = operand_load(operation, X);
    struct array means = operand_load(operation, MEANS);
    struct array y = operand_load(operation, Y);
    struct array dy = operand_load(operation, DY);
    struct array dmeans = {0};
    operand_blend(operation, RESULT,
                  dy.values ? local_response_backward(&call->response, &x, &means, &y, &dy, &dmeans)
                            : local_response_forward(&call->response, &x, &means),
                  call->blend);
    operand_blend(operation, DMEANS, dmeans, call->blend);
    array_free(&x);
    array_free(&means);
    array_free(&y);
    array_free(&dy);
}

/* The divisive form keeps its sums in the job's `temp` tensors. */
static struct local_response response_of(const struct cudnnLRNStruct *lrn, const struct layout *x,
                                         bool is_divisive)
{
    struct local_response response = {sliding_new(), lrn->alpha, lrn->beta, lrn->k,
                                      is_divisive ? x->type : working_type(x->type)};
    for (int axis = is_divisive ? 2 : 1; axis < (is_divisive ? x->rank : 2); axis++) {
        response.window.axes[axis] =
            (struct slide){lrn->size, 1, (lrn->size - 1) / 2, lrn->size / 2};
        response.alpha /= lrn->size;
    }
    return response;
}

static enum outcome submit(const struct cudnnLRNStruct *lrn, const struct named_tensor *tensors,
                           const void *alpha, const void *beta)
{
    const struct layout *x = &tensors[X].layout;
    CHECK(require_rank(&tensors[X], 4, 5));
    CHECK(require_type(&tensors[X], TYPES_FLOAT));
    for (int i = 0; i < TENSORS; i++) {
        if (tensors[i].name)
            CHECK(require_alike(&tensors[i], &tensors[X]));
    }
    struct local_call call = {response_of(lrn, x, tensors[TEMP].name),
                              blend_for(&tensors[X], alpha, beta)};
    unsigned result = use_with_beta(call.blend.beta);
    const unsigned uses[TENSORS] = {[X] = USE_READ,
                                    [RESULT] = result | USE_IN_PLACE,
                                    [MEANS] = USE_READ | USE_OPTIONAL,
                                    [Y] = USE_READ,
                                    [DY] = USE_READ,
                                    [DMEANS] = result | USE_OPTIONAL,
                                    [TEMP] = USE_SCRATCH,
                                    [TEMP2] = USE_SCRATCH};
    /* NVIDIA does not say just how the means enter. */
    bool is_defined = !tensors[MEANS].address && !tensors[DMEANS].address;
    struct operation *operation =
        operation_new(is_defined || may_guess() ? run : NULL, &call, sizeof call);
    operation->multiplications = 2 * sliding_cost(&call.response.window, x, x);
    operation->scratch_elements = layout_count(x);
    for (int i = 0; i < TENSORS; i++)
        operation_add_tensor(operation, &tensors[i], uses[i]);
    return operation_submit(operation);
}

enum outcome reference_cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t lrn,
                                                   cudnnLRNMode_t lrnMode, const void *alpha,
                                                   cudnnTensorDescriptor_t xDesc, const void *x,
                                                   const void *beta, cudnnTensorDescriptor_t yDesc,
                                                   void *y)
{
    (void)handle;
    struct named_tensor tensors[TENSORS] = {0};
    REQUIRE_ENUM(lrnMode, CUDNN_LRN_CROSS_CHANNEL_DIM1);
    TAKE_TENSOR(tensors[X], xDesc, x);
    TAKE_TENSOR(tensors[RESULT], yDesc, y);
    return submit(lrn, tensors, alpha, beta);
}

enum outcome reference_cudnnLRNCrossChannelBackward(cudnnHandle_t handle, cudnnLRNDescriptor_t lrn,
                                                    cudnnLRNMode_t lrnMode, const void *alpha,
                                                    cudnnTensorDescriptor_t yDesc, const void *y,
                                                    cudnnTensorDescriptor_t dyDesc, const void *dy,
                                                    cudnnTensorDescriptor_t xDesc, const void *x,
                                                    const void *beta,
                                                    cudnnTensorDescriptor_t dxDesc, void *dx)
{
    (void)handle;
    struct named_tensor tensors[TENSORS] = {0};
    REQUIRE_ENUM(lrnMode, CUDNN_LRN_CROSS_CHANNEL_DIM1);
    TAKE_TENSOR(tensors[X], xDesc, x);
    TAKE_TENSOR(tensors[Y], yDesc, y);
    TAKE_TENSOR(tensors[DY], dyDesc, dy);
    TAKE_TENSOR(tensors[RESULT], dxDesc, dx);
    return submit(lrn, tensors, alpha, beta);
}

static enum outcome take_divisive(struct named_tensor *tensors, cudnnDivNormMode_t mode,
                                  cudnnTensorDescriptor_t xDesc, const void *x, const void *means,
                                  void *temp, void *temp2)
{
    REQUIRE_ENUM(mode, CUDNN_DIVNORM_PRECOMPUTED_MEANS);
    TAKE_TENSOR(tensors[X], xDesc, x);
    TAKE_TENSOR(tensors[MEANS], xDesc, means);
    TAKE_TENSOR(tensors[TEMP], xDesc, temp);
    TAKE_TENSOR(tensors[TEMP2], xDesc, temp2);
    return OUTCOME_DONE;
}

enum outcome reference_cudnnDivisiveNormalizationForward(
    cudnnHandle_t handle, cudnnLRNDescriptor_t lrn, cudnnDivNormMode_t mode, const void *alpha,
    cudnnTensorDescriptor_t xDesc, const void *x, const void *means, void *temp, void *temp2,
    const void *beta, cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    struct named_tensor tensors[TENSORS] = {0};
    CHECK(take_divisive(tensors, mode, xDesc, x, means, temp, temp2));
    TAKE_TENSOR(tensors[RESULT], yDesc, y);
    return submit(lrn, tensors, alpha, beta);
}

enum outcome reference_cudnnDivisiveNormalizationBackward(
    cudnnHandle_t handle, cudnnLRNDescriptor_t lrn, cudnnDivNormMode_t mode, const void *alpha,
    cudnnTensorDescriptor_t xDesc, const void *x, const void *means, const void *dy, void *temp,
    void *temp2, const void *beta, cudnnTensorDescriptor_t dXdMeansDesc, void *dx, void *dMeans)
{
    (void)handle;
    struct named_tensor tensors[TENSORS] = {0};
    CHECK(take_divisive(tensors, mode, xDesc, x, means, temp, temp2));
    TAKE_TENSOR(tensors[DY], xDesc, dy);
    TAKE_TENSOR(tensors[RESULT], dXdMeansDesc, dx);
    TAKE_TENSOR(tensors[DMEANS], dXdMeansDesc, dMeans);
    return submit(lrn, tensors, alpha, beta);
}
