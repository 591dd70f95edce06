/* The spatial transformer. Its results have no error bounds, so only the emulator computes them. */
#include <inttypes.h>

#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/math/sampling.h"

enum {
    IMAGE_RANK = 4,
};

struct cudnnSpatialTransformerStruct {
    enum element type;
    int rank;
    int64_t dims[IMAGE_RANK]; /* of the output */
};

static void describe(const void *object, struct text *text)
{
    const struct cudnnSpatialTransformerStruct *transformer = object;
    if (transformer->rank != IMAGE_RANK)
        return;
    text_add(text, "bilinear, to %s ", element_name(transformer->type));
    describe_numbers(text, transformer->dims, IMAGE_RANK);
}

const struct object_class spatial_transformer_class = {sizeof(struct cudnnSpatialTransformerStruct),
                                                       .describe = describe};

enum outcome
reference_cudnnSetSpatialTransformerNdDescriptor(cudnnSpatialTransformerDescriptor_t transformer,
                                                 cudnnSamplerType_t samplerType,
                                                 cudnnDataType_t type, int rank, const int *dims)
{
    REQUIRE_ENUM(samplerType, CUDNN_SAMPLER_BILINEAR);
    if (type == CUDNN_DATA_INT8)
        return UNSUPPORTED("dataType is int8, and must be fp64, fp32 or fp16");
    REQUIRE(TYPES_OLD_FLOAT >> element_of_cudnn(type) & 1,
            "dataType is %d, and must be fp64, fp32 or fp16", type);
    *transformer = (struct cudnnSpatialTransformerStruct){element_of_cudnn(type), rank, {0}};
    for (int axis = 0; axis < rank && axis < IMAGE_RANK; axis++)
        transformer->dims[axis] = dims[axis];
    return OUTCOME_DONE;
}

static enum outcome check_descriptor(const struct cudnnSpatialTransformerStruct *transformer)
{
    REQUIRE(transformer->type, "stDesc was never set");
    if (transformer->rank != IMAGE_RANK)
        return UNSUPPORTED("stDesc has %d dimensions, and only %d can be run", transformer->rank,
                           IMAGE_RANK);
    for (int axis = 0; axis < IMAGE_RANK; axis++)
        REQUIRE(transformer->dims[axis] > 0 || axis == 1,
                "dimension %d of stDesc is %" PRId64 ", and must be positive", axis,
                transformer->dims[axis]);
    return OUTCOME_DONE;
}

/* A pair of coordinates for each pixel of the output. */
static struct named_tensor grid_at(const struct cudnnSpatialTransformerStruct *transformer,
                                   const char *name, const void *address)
{
    const int64_t *dims = transformer->dims;
    return (struct named_tensor){
        name, "stDesc", address,
        layout_packed(transformer->type, 4, (int64_t[]){dims[0], dims[2], dims[3], 2})};
}

/* An affine matrix for each image. */
static struct named_tensor theta_at(const struct cudnnSpatialTransformerStruct *transformer,
                                    const char *name, const void *address)
{
    return (struct named_tensor){
        name, "stDesc", address,
        layout_packed(transformer->type, 3, (int64_t[]){transformer->dims[0], 2, 3})};
}

static struct operation *guess_new(void (*run)(struct operation *), const struct blend *blends,
                                   size_t count)
{
    return operation_new(may_guess() ? run : NULL, blends, count * sizeof *blends);
}

static void run_generator(struct operation *operation)
{
    const struct layout *shape = &operation_view(operation, 1)->layout;
    struct array input = operand_load(operation, 0);
    operand_store(operation, 1,
                  shape->rank == IMAGE_RANK ? affine_grid(&input, shape->dims)
                                            : affine_grid_backward(&input));
    array_free(&input);
}

static enum outcome submit_generator(struct named_tensor input, struct named_tensor output)
{
    struct operation *operation = guess_new(run_generator, NULL, 0);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &output, USE_WRITE);
    return operation_submit(operation);
}

enum outcome reference_cudnnSpatialTfGridGeneratorForward(
    cudnnHandle_t handle, cudnnSpatialTransformerDescriptor_t stDesc, const void *theta, void *grid)
{
    (void)handle;
    CHECK(check_descriptor(stDesc));
    return submit_generator(theta_at(stDesc, "theta", theta), grid_at(stDesc, "grid", grid));
}

enum outcome
reference_cudnnSpatialTfGridGeneratorBackward(cudnnHandle_t handle,
                                              cudnnSpatialTransformerDescriptor_t stDesc,
                                              const void *dgrid, void *dtheta)
{
    (void)handle;
    CHECK(check_descriptor(stDesc));
    return submit_generator(grid_at(stDesc, "dgrid", dgrid), theta_at(stDesc, "dtheta", dtheta));
}

static enum outcome check_sampler(const struct cudnnSpatialTransformerStruct *transformer,
                                  const struct named_tensor *source,
                                  const struct named_tensor *sampled)
{
    CHECK(check_descriptor(transformer));
    CHECK(require_rank(source, IMAGE_RANK, IMAGE_RANK));
    CHECK(require_rank(sampled, IMAGE_RANK, IMAGE_RANK));
    CHECK(require_same_type(source, sampled));
    CHECK(require_type(source, TYPES_OLD_FLOAT));
    for (int axis = 0; axis < IMAGE_RANK; axis++) {
        int64_t length = sampled->layout.dims[axis];
        REQUIRE(axis == 1 || length == transformer->dims[axis],
                "dimension %d of %s is %" PRId64 ", and must be %" PRId64 " as in stDesc", axis,
                sampled->descriptor, length, transformer->dims[axis]);
        REQUIRE(axis > 1 || length == source->layout.dims[axis],
                "dimension %d of %s is %" PRId64 ", and must be %" PRId64 " as in %s", axis,
                sampled->descriptor, length, source->layout.dims[axis], source->descriptor);
    }
    return OUTCOME_DONE;
}

static void run_sampler(struct operation *operation)
{
    const struct blend *blend = operation->parameters;
    struct array x = operand_load(operation, 0);
    struct array grid = operand_load(operation, 1);
    operand_blend(operation, 2, grid_sample(&x, &grid), *blend);
    array_free(&x);
    array_free(&grid);
}

enum outcome reference_cudnnSpatialTfSamplerForward(cudnnHandle_t handle,
                                                    cudnnSpatialTransformerDescriptor_t stDesc,
                                                    const void *alpha,
                                                    cudnnTensorDescriptor_t xDesc, const void *x,
                                                    const void *grid, const void *beta,
                                                    cudnnTensorDescriptor_t yDesc, void *y)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(output, yDesc, y);
    CHECK(check_sampler(stDesc, &input, &output));
    struct named_tensor places = grid_at(stDesc, "grid", grid);
    struct blend blend = blend_for(&output, alpha, beta);
    struct operation *operation = guess_new(run_sampler, &blend, 1);
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &places, USE_READ);
    operation_add_tensor(operation, &output, use_with_beta(blend.beta));
    return operation_submit(operation);
}

static void run_sampler_backward(struct operation *operation)
{
    const struct blend *blends = operation->parameters;
    struct array x = operand_load(operation, 0);
    struct array dy = operand_load(operation, 1);
    struct array grid = operand_load(operation, 2);
    struct array dgrid;
    operand_blend(operation, 3, grid_sample_backward(&x, &grid, &dy, &dgrid), blends[0]);
    operand_blend(operation, 4, dgrid, blends[1]);
    array_free(&x);
    array_free(&dy);
    array_free(&grid);
}

enum outcome reference_cudnnSpatialTfSamplerBackward(
    cudnnHandle_t handle, cudnnSpatialTransformerDescriptor_t stDesc, const void *alpha,
    cudnnTensorDescriptor_t xDesc, const void *x, const void *beta, cudnnTensorDescriptor_t dxDesc,
    void *dx, const void *alphaDgrid, cudnnTensorDescriptor_t dyDesc, const void *dy,
    const void *grid, const void *betaDgrid, void *dgrid)
{
    (void)handle;
    TENSOR(input, xDesc, x);
    TENSOR(incoming, dyDesc, dy);
    TENSOR(outgoing, dxDesc, dx);
    CHECK(check_sampler(stDesc, &input, &incoming));
    CHECK(require_alike(&outgoing, &input));
    struct named_tensor places = grid_at(stDesc, "grid", grid);
    struct named_tensor moves = grid_at(stDesc, "dgrid", dgrid);
    struct blend blends[] = {blend_for(&incoming, alpha, beta),
                             blend_for(&incoming, alphaDgrid, betaDgrid)};
    struct operation *operation = guess_new(run_sampler_backward, blends, COUNT_OF(blends));
    operation_add_tensor(operation, &input, USE_READ);
    operation_add_tensor(operation, &incoming, USE_READ);
    operation_add_tensor(operation, &places, USE_READ);
    operation_add_tensor(operation, &outgoing, use_with_beta(blends[0].beta));
    operation_add_tensor(operation, &moves, use_with_beta(blends[1].beta) | USE_IN_PLACE);
    return operation_submit(operation);
}
