#include "replayer/cpu/dnn/layers/dropout.h"

#include <inttypes.h>

#include "replayer/cpu/dnn/arguments.h"
#include "replayer/cpu/reference/sizes.h"

enum {
    OWN_STATES_SIZE = 4096,
};

enum {
    INPUT,
    OUTPUT,
    RESERVE, /* a bit for each element that was kept */
    STATES,
};

struct dropout_call {
    double probability;
    bool is_forward;
};

static void describe(const void *object, struct text *text)
{
    const struct cudnnDropoutStruct *dropout = object;
    text_add(text, "probability %g, seed %llu", dropout->probability, dropout->seed);
}

const struct object_class dropout_class = {sizeof(struct cudnnDropoutStruct), .describe = describe};

static uint64_t states_key(void)
{
    return key_of_text("dropout states");
}

enum outcome reference_cudnnDropoutGetStatesSize(cudnnHandle_t handle, size_t *size)
{
    (void)handle;
    size_answer(states_key(), OWN_STATES_SIZE, size);
    return OUTCOME_DONE;
}

/* Whole words of 32 bits, as in cuDNN. */
static uint64_t reserve_size(uint64_t count)
{
    return count ? ((count - 1) / 32 + 1) * 4 : 4;
}

static uint64_t reserve_key(uint64_t count)
{
    return key_with_number(key_of_text("dropout reserve"), (int64_t)count);
}

enum outcome reference_cudnnDropoutGetReserveSpaceSize(cudnnTensorDescriptor_t xdesc, size_t *size)
{
    uint64_t count = 1;
    REQUIRE_SUPPORT(xdesc->shape.type != CUDNN_DATA_INT8,
                    "xdesc is int8, which dropout does not take");
    for (int axis = 0; axis < xdesc->shape.rank; axis++)
        count = saturating_product(count, (uint64_t)shape_stored_dim(&xdesc->shape, axis));
    size_answer(reserve_key(count), reserve_size(count), size);
    return OUTCOME_DONE;
}

/* Without states, only the probability changes. */
enum outcome reference_cudnnRestoreDropoutDescriptor(cudnnDropoutDescriptor_t descriptor,
                                                     cudnnHandle_t handle, float dropout,
                                                     void *states, size_t stateSizeInBytes,
                                                     unsigned long long seed)
{
    (void)handle;
    uint64_t needed = size_needed(states_key(), OWN_STATES_SIZE);
    REQUIRE(dropout >= 0 && dropout <= 1, "dropout is %g, and must be from 0 to 1", dropout);
    REQUIRE_AS(CUDNN_STATUS_INVALID_VALUE,
               !states || stateSizeInBytes >= needed || needed == SIZE_NOT_KNOWN ||
                   reference_recorded() == RECORDED_SUCCESS,
               "stateSizeInBytes is %zu, but the library needs %" PRIu64 " bytes as states",
               stateSizeInBytes, needed);
    descriptor->probability = dropout;
    if (states)
        *descriptor = (struct cudnnDropoutStruct){
            dropout, states, needed < stateSizeInBytes ? needed : stateSizeInBytes, seed};
    return OUTCOME_DONE;
}

static void run_seeding(struct operation *operation)
{
    const struct view *states = operation_view(operation, 0);
    if (states)
        memcpy(states->bytes, operation->parameters, sizeof(uint64_t));
}

enum outcome reference_cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t descriptor,
                                                 cudnnHandle_t handle, float dropout, void *states,
                                                 size_t stateSizeInBytes, unsigned long long seed)
{
    CHECK(reference_cudnnRestoreDropoutDescriptor(descriptor, handle, dropout, states,
                                                  stateSizeInBytes, seed));
    if (!states)
        return OUTCOME_DONE;
    struct operation *operation = operation_new(run_seeding, &seed, sizeof seed);
    ADD_WORKSPACE(operation, states, stateSizeInBytes, size_needed(states_key(), OWN_STATES_SIZE));
    return operation_submit(operation);
}

enum outcome reference_cudnnGetDropoutDescriptor(cudnnDropoutDescriptor_t descriptor,
                                                 cudnnHandle_t handle, float *dropout,
                                                 void **states, unsigned long long *seed)
{
    (void)handle;
    GIVE(dropout, descriptor->probability);
    GIVE(states, descriptor->states);
    GIVE(seed, descriptor->seed);
    return OUTCOME_DONE;
}

static void draw_bits(const struct operation *operation, double probability, size_t count)
{
    struct dropout_mask mask = dropout_draw(probability, operation_view(operation, STATES));
    uint8_t *bits = operation_view(operation, RESERVE)->bytes;
    memset(bits, 0, reserve_size(count));
    for (size_t i = 0; i < count; i++)
        bits[i / 8] |= (uint8_t)((dropout_factor(mask, i) != 0) << i % 8);
}

static void run(struct operation *operation)
{
    const struct dropout_call *call = operation->parameters;
    struct array values = operand_load(operation, INPUT);
    if (call->probability > 0) {
        const uint8_t *bits = operation_view(operation, RESERVE)->bytes;
        if (call->is_forward)
            draw_bits(operation, call->probability, values.count);
        for (size_t i = 0; i < values.count; i++)
            values.values[i] =
                bits[i / 8] >> i % 8 & 1 ? values.values[i] / (1 - call->probability) : 0;
    }
    operand_store(operation, OUTPUT, values);
}

static enum outcome submit(const struct cudnnDropoutStruct *dropout, bool is_forward,
                           const struct named_tensor *input, const struct named_tensor *output,
                           const void *reserve, size_t given)
{
    uint64_t count = layout_count(&input->layout);
    bool drops = dropout->probability > 0;
    REQUIRE(count == layout_count(&output->layout),
            "%s has %" PRIu64 " elements and %s has %" PRIu64, input->descriptor, count,
            output->descriptor, layout_count(&output->layout));
    CHECK(require_same_type(input, output));
    CHECK(require_type(input, TYPES_FLOAT));
    REQUIRE(dropout->states || !is_forward || (!drops && reference_recorded() != RECORDED_FAILURE),
            "dropoutDesc was never given states");
    struct dropout_call call = {dropout->probability, is_forward};
    struct operation *operation = operation_new(run, &call, sizeof call);
    operation_add_tensor(operation, input, USE_READ);
    operation_add_tensor(operation, output, USE_WRITE | USE_IN_PLACE);
    operation_add_space(operation, "reserveSpace", reserve, "reserveSpaceSizeInBytes", given,
                        size_needed(reserve_key(count), reserve_size(count)), 0,
                        is_forward ? USE_SCRATCH : USE_READ | USE_IGNORED);
    dropout_add_states(operation, is_forward ? dropout : NULL);
    if (drops)
        operation->unknown_because = "dropout draws a random mask";
    return operation_submit(operation);
}

enum outcome reference_cudnnDropoutForward(cudnnHandle_t handle, cudnnDropoutDescriptor_t dropout,
                                           cudnnTensorDescriptor_t xdesc, const void *x,
                                           cudnnTensorDescriptor_t ydesc, void *y, void *reserve,
                                           size_t reserve_bytes)
{
    (void)handle;
    TENSOR(input, xdesc, x);
    TENSOR(output, ydesc, y);
    return submit(dropout, true, &input, &output, reserve, reserve_bytes);
}

enum outcome reference_cudnnDropoutBackward(cudnnHandle_t handle, cudnnDropoutDescriptor_t dropout,
                                            cudnnTensorDescriptor_t dydesc, const void *dy,
                                            cudnnTensorDescriptor_t dxdesc, void *dx, void *reserve,
                                            size_t reserve_bytes)
{
    (void)handle;
    TENSOR(incoming, dydesc, dy);
    TENSOR(outgoing, dxdesc, dx);
    return submit(dropout, false, &incoming, &outgoing, reserve, reserve_bytes);
}
