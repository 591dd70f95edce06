#include "replayer/cpu/dnn/sequences/rnn_call.h"

#include <inttypes.h>

#include "replayer/cpu/reference/sizes.h"

enum {
    /* Rough costs, in multiplications and in elements, by which replay skips too large a call. */
    COST_OF_A_STEP = 20000,
    COST_OF_A_UNIT = 5000,
    PRODUCTS_FOR_A_WEIGHT = 4,
    HELD_FOR_A_UNIT = 8,
    HELD_FOR_A_LAYER = 64,
};

/* Finds the network, and holds its input to it. */
static enum outcome describe_input(struct rnn_work *work, cudnnRNNDescriptor_t descriptor,
                                   const struct sequence_source *source, bool is_old)
{
    struct rnn *rnn = &work->rnn;
    const struct sequences *x = &work->x;
    *rnn = descriptor->rnn;
    REQUIRE(is_old ? rnn->layers : rnn->input, "rnnDesc was never set%s",
            is_old ? "" : " by cudnnSetRNNDescriptor_v8");
    CHECK(sequences_from(source, &work->x));
    if (is_old) {
        rnn->type = x->type;
        rnn->input = x->width;
    }
    REQUIRE(x->type == rnn->type, "%s is %s, but rnnDesc is %s", source->name, type_name(x->type),
            type_name(rnn->type));
    REQUIRE(x->width == rnn->input, "%s has vectors of %d, but rnnDesc's inputSize is %d",
            source->name, x->width, rnn->input);
    return OUTCOME_DONE;
}

static uint64_t space_key(const char *question, const struct rnn_work *work, bool is_training)
{
    struct layout x = sequences_layout(&work->x);
    const struct rnn *rnn = &work->rnn;
    const int64_t numbers[] = {is_training,  (int64_t)work->x.digest, work->x.order,
                               rnn->padding, rnn->precision,          rnn->math};
    uint64_t key = key_with_layout(rnn_key(question, rnn), &x);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        key = key_with_number(key, numbers[i]);
    return key;
}

struct space {
    uint64_t key, own;
};

/* The reference uses none, but asks for one layer's gates, so that a job's mistakes show. */
static struct space workspace_for(const struct rnn_work *work, bool is_training)
{
    const struct rnn *rnn = &work->rnn;
    struct layout gates =
        layout_packed(element_of_cudnn(rnn->type), 4,
                      (int64_t[]){work->x.steps, work->x.batch, rnn_gates(rnn), rnn->hidden});
    return (struct space){space_key("RNN workspace", work, is_training), layout_extent(&gates)};
}

static struct space reserve_for(const struct rnn_work *work, bool is_training)
{
    uint64_t count = is_training ? rnn_reserve_count(&work->rnn, &work->x) : 0;
    return (struct space){space_key("RNN reserve space", work, is_training),
                          saturating_product(count, sizeof(double))};
}

enum outcome rnn_space_sizes(cudnnRNNDescriptor_t descriptor, struct sequence_source x,
                             enum pass pass, size_t *workspace, size_t *reserve)
{
    struct rnn_work work = {0};
    CHECK(describe_input(&work, descriptor, &x, !x.data));
    struct space space = workspace_for(&work, pass != PASS_INFERENCE);
    size_answer(space.key, space.own, workspace);
    space = reserve_for(&work, pass != PASS_INFERENCE);
    size_answer(space.key, space.own, reserve);
    return OUTCOME_DONE;
}

static enum outcome describe_output(struct rnn_work *work, const struct sequence_source *source,
                                    const char *x_name)
{
    const struct sequences *x = &work->x;
    const struct sequences *y = &work->y;
    const char *name = source->name;
    int64_t width = rnn_directions(&work->rnn) * work->rnn.output;
    CHECK(sequences_from(source, &work->y));
    REQUIRE(y->type == x->type, "%s is %s, but %s is %s", name, type_name(y->type), x_name,
            type_name(x->type));
    REQUIRE(y->order == x->order, "%s and %s have different layouts", x_name, name);
    REQUIRE(y->steps == x->steps && y->batch == x->batch,
            "%s has %d steps and a batch of %d, but %s has %d and %d", name, y->steps, y->batch,
            x_name, x->steps, x->batch);
    REQUIRE(y->digest == x->digest && y->rows == x->rows,
            "%s and %s have different sequence lengths", x_name, name);
    REQUIRE(y->width == width, "%s has vectors of %d, but the network gives %" PRId64, name,
            y->width, width);
    return OUTCOME_DONE;
}

static enum outcome check_network(const struct rnn_work *work, const char *x_name)
{
    const struct rnn *rnn = &work->rnn;
    const struct sequences *x = &work->x;
    bool is_plain = x->order == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED ||
                    (x->order == CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED &&
                     x->rows == (int64_t)x->steps * x->batch);
    REQUIRE_IN_SOME_VERSIONS(is_plain || rnn->padding,
                             "%s is padded or batch-major, but rnnDesc was set without "
                             "CUDNN_RNN_PADDED_IO_ENABLED",
                             x_name);
    REQUIRE(rnn->input_mode != CUDNN_SKIP_INPUT || rnn->input == rnn->hidden,
            "CUDNN_SKIP_INPUT needs an input of hiddenSize, %d, but %s has vectors of %d",
            rnn->hidden, x_name, rnn->input);
    return check_precision(rnn->type, rnn->precision, "mathPrec");
}

static bool is_cell_state(enum slot slot)
{
    return slot >= SLOT_CX && slot <= SLOT_DCX;
}

static struct layout layout_for(const struct rnn_work *work, enum slot slot)
{
    const struct rnn *rnn = &work->rnn;
    enum element type = element_of_cudnn(rnn->type);
    if (slot <= SLOT_DY)
        return sequences_layout(slot == SLOT_X ? &work->x : &work->y);
    if (slot == SLOT_WEIGHTS)
        return layout_of_elements(type, rnn_weight_count(rnn));
    if (slot == SLOT_LENGTHS)
        return layout_of_elements(ELEMENT_I32, (uint64_t)work->x.batch);
    return layout_packed(type, 3,
                         (int64_t[]){rnn_pseudo_layers(rnn), work->x.batch,
                                     is_cell_state(slot) ? rnn->hidden : rnn->output});
}

static unsigned use_of(const struct rnn_call *call, enum slot slot)
{
    enum {
        STATE_IN = USE_READ | USE_OPTIONAL,
        STATE_OUT = USE_WRITE | USE_OPTIONAL | USE_IN_PLACE,
        /* Since cuDNN 8.9.1, the descriptors' own lengths are enough. */
        LENGTHS = USE_READ | USE_OPTIONAL | USE_IGNORED,
    };
    /* Forward, backward for the data, and backward for the weights. */
    static const unsigned uses[][3] = {
        [SLOT_X] = {USE_READ, USE_WRITE, USE_READ},
        [SLOT_Y] = {USE_WRITE, USE_READ, USE_READ},
        [SLOT_DY] = {0, USE_READ, 0},
        [SLOT_HX] = {STATE_IN, STATE_IN, STATE_IN},
        [SLOT_HY] = {STATE_OUT, STATE_IN, 0},
        [SLOT_DHX] = {0, STATE_OUT, 0},
        [SLOT_CX] = {STATE_IN, STATE_IN, 0},
        [SLOT_CY] = {STATE_OUT, STATE_IN, 0},
        [SLOT_DCX] = {0, STATE_OUT, 0},
        [SLOT_WEIGHTS] = {USE_READ, USE_READ, USE_UPDATE},
        [SLOT_LENGTHS] = {LENGTHS, LENGTHS, LENGTHS},
        [SLOT_WORKSPACE] = {USE_SCRATCH, USE_SCRATCH, USE_SCRATCH},
        [SLOT_RESERVE] = {USE_WRITE | USE_PRIVATE, USE_UPDATE | USE_PRIVATE,
                          USE_UPDATE | USE_PRIVATE},
    };
    if ((is_cell_state(slot) && call->descriptor->rnn.cell != CUDNN_LSTM) ||
        (slot == SLOT_RESERVE && call->pass == PASS_INFERENCE))
        return 0;
    if (slot == SLOT_WEIGHTS && call->overwrites)
        return USE_WRITE;
    /* The old interface declares these two const. */
    if (call->is_old && call->pass == PASS_BACKWARD_WEIGHTS && slot >= SLOT_WORKSPACE)
        return USE_READ | (slot == SLOT_RESERVE ? USE_PRIVATE : USE_IGNORED);
    return uses[slot][call->pass <= PASS_TRAINING ? 0 : call->pass - PASS_TRAINING];
}

static enum outcome check_state(const struct rnn_buffer *buffer, const struct layout *wanted)
{
    const char *measure = buffer->measure;
    struct layout given;
    struct text shapes = {0};
    REQUIRE(buffer->shape, "%s is NULL, but %s is not", measure, buffer->name);
    CHECK(shape_layout(buffer->shape, measure, &given));
    describe_numbers(&shapes, given.dims, given.rank);
    text_add(&shapes, ", but must be ");
    describe_numbers(&shapes, wanted->dims, wanted->rank);
    REQUIRE(given.rank >= 3 && memcmp(given.dims, wanted->dims, 3 * sizeof *given.dims) == 0,
            "%s is %s: layers times directions, batch, and the state's size", measure,
            shapes.characters);
    REQUIRE(layout_is_row_major(&given), "%s is not fully packed", measure);
    REQUIRE_IN_SOME_VERSIONS(given.type == wanted->type, "%s is %s, but the network is %s", measure,
                             element_name(given.type), element_name(wanted->type));
    return OUTCOME_DONE;
}

static enum outcome check_weights(const struct rnn_buffer *buffer, const struct rnn *rnn)
{
    uint64_t size = buffer->size;
    if (buffer->shape) {
        struct layout filter;
        CHECK(shape_layout(buffer->shape, buffer->measure, &filter));
        REQUIRE(buffer->shape->type == rnn->type, "%s is %s, but the input is %s", buffer->measure,
                type_name(buffer->shape->type), type_name(rnn->type));
        size = layout_extent(&filter);
    }
    REQUIRE(size >= rnn_weight_bytes(rnn) || !rnn_places_hold(rnn),
            "%s gives %" PRIu64 " bytes, but the network's weights take %" PRIu64, buffer->measure,
            size, rnn_weight_bytes(rnn));
    return OUTCOME_DONE;
}

static enum outcome describe(struct rnn_work *work, const struct rnn_call *call)
{
    const struct rnn_buffer *buffers = call->buffers;
    const char *x_name = buffers[SLOT_X].measure;
    CHECK(describe_input(work, call->descriptor, &buffers[SLOT_X].source, call->is_old));
    if (buffers[SLOT_DY].name)
        CHECK(describe_output(work, &buffers[SLOT_DY].source, x_name));
    CHECK(describe_output(work, &buffers[SLOT_Y].source, x_name));
    CHECK(check_network(work, x_name));
    for (enum slot slot = SLOT_HX; slot <= SLOT_DCX; slot++) {
        struct layout wanted = layout_for(work, slot);
        if (buffers[slot].address && use_of(call, slot))
            CHECK(check_state(&buffers[slot], &wanted));
    }
    return check_weights(&buffers[SLOT_WEIGHTS], &work->rnn);
}

static void add_operand(struct operation *operation, const struct rnn_call *call, enum slot slot)
{
    const struct rnn_work *work = operation->parameters;
    const struct rnn_buffer *buffer = &call->buffers[slot];
    unsigned use = buffer->name ? use_of(call, slot) : 0;
    /* The old interface has one query for both modes. */
    bool is_training = call->is_old || call->pass != PASS_INFERENCE;
    if (!use) {
        operation_add(operation, "", NULL, NULL, NULL, USE_OPTIONAL);
    } else if (slot == SLOT_WEIGHTS && !rnn_places_hold(&work->rnn)) {
        operation_add(operation, buffer->name, buffer->address, NULL, NULL, use);
    } else if (slot < SLOT_WORKSPACE) {
        struct layout layout = layout_for(work, slot);
        operation_add(operation, buffer->name, buffer->address, buffer->measure, &layout, use)
            ->feeds_back = slot == SLOT_Y;
    } else {
        struct space space = slot == SLOT_RESERVE ? reserve_for(work, is_training)
                                                  : workspace_for(work, is_training);
        struct layout *held =
            &operation_add_space(operation, buffer->name, buffer->address, buffer->measure,
                                 buffer->size, size_needed(space.key, space.own), 0, use)
                 ->view.layout;
        if (slot == SLOT_RESERVE)
            *held = layout_of_elements(ELEMENT_F64, space.own / sizeof(double));
    }
}

static void estimate_cost(struct operation *operation, const struct rnn_work *work)
{
    const struct rnn *rnn = &work->rnn;
    uint64_t layers = (uint64_t)rnn_pseudo_layers(rnn);
    uint64_t vectors = (uint64_t)(work->x.rows + work->x.batch);
    uint64_t units = saturating_product(vectors, saturating_product(layers, (uint64_t)rnn->hidden));
    double forward = (double)vectors * (double)rnn_weight_count(rnn) * PRODUCTS_FOR_A_WEIGHT +
                     (double)units * COST_OF_A_UNIT +
                     (double)layers * work->x.steps *
                         (COST_OF_A_STEP + (double)rnn->hidden * rnn->output * rnn_gates(rnn));
    /* The gradients of the data take a forward pass and twice as much again. */
    operation->multiplications = work->pass == PASS_BACKWARD_WEIGHTS ? 0
                                 : work->pass == PASS_BACKWARD_DATA  ? 3 * forward
                                                                     : forward;
    operation->scratch_elements =
        saturating_sum(saturating_product(units, HELD_FOR_A_UNIT), layers * HELD_FOR_A_LAYER);
}

static void release(void *parameters)
{
    free(((struct rnn_work *)parameters)->lengths.numbers);
}

enum outcome rnn_submit(const struct rnn_call *call)
{
    struct rnn_work work = {.pass = call->pass, .overwrites = call->overwrites};
    CHECK(describe(&work, call));
    REQUIRE_SUPPORT(reference_offers(work.rnn.algo), "this card lacks rnnDesc's algorithm");
    const struct cudnnDropoutStruct *dropout =
        call->pass == PASS_TRAINING && work.rnn.layers > 1 ? call->descriptor->dropout : NULL;
    work.dropout = dropout ? dropout->probability : 0;
    work.lengths = lengths_from(&call->buffers[SLOT_X].source);
    /* The emulator computes the old interface's calls too, but no card is held to them. */
    bool has_reference = !call->is_search && rnn_places_hold(&work.rnn) &&
                         (!call->is_old || reference_recorded() == RECORDED_NOTHING);
    struct operation *operation = operation_new(has_reference ? rnn_run : NULL, &work, sizeof work);
    operation->release = release;
    estimate_cost(operation, &work);
    for (enum slot slot = 0; slot < SLOT_DROPOUT; slot++)
        add_operand(operation, call, slot);
    dropout_add_states(operation, dropout);
    if (call->is_search)
        operation->unknown_because = "a search leaves any values in its outputs";
    return operation_submit(operation);
}
