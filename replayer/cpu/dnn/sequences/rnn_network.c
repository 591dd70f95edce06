#include "replayer/cpu/dnn/sequences/rnn_network.h"

#include "replayer/cpu/math/product.h"

/* One direction of one layer. Its matrices have a row for each vector of the schedule. */
struct pseudo_layer {
    const struct network *network;
    const struct rnn *rnn;
    int64_t index;
    struct array input;
    struct array previous;    /* the h that each step started from */
    struct array unprojected; /* the cells' outputs */
    struct cell_memory *cells;
};

/* Where a step's vectors are among the rows. */
struct span {
    int64_t first, count;
};

static struct array matrix_new(int64_t rows, int64_t columns)
{
    return array_new(2, (int64_t[]){rows, columns});
}

/* These two share the array's memory. */
static struct array matrix_at(const struct array *array, struct place place)
{
    return (struct array){2,
                          {place.rows, place.columns},
                          (size_t)(place.rows * place.columns),
                          array->values + place.offset,
                          array->errors + place.offset};
}

static struct array rows_of(const struct array *matrix, int64_t first, int64_t count)
{
    int64_t columns = matrix->dims[1];
    return matrix_at(matrix, (struct place){(uint64_t)(first * columns), count, columns});
}

static struct estimate get(const struct array *matrix, int64_t row, int64_t column)
{
    return array_get(matrix, (size_t)(row * matrix->dims[1] + column));
}

static void put(const struct array *matrix, int64_t row, int64_t column, struct estimate value)
{
    array_put(matrix, (size_t)(row * matrix->dims[1] + column), value);
}

static void copy_into(struct array to, const struct array *from)
{
    for (size_t i = 0; to.values && i < from->count; i++)
        array_put(&to, i, array_get(from, i));
}

static struct array transposed(const struct array *matrix)
{
    struct view view = array_view(matrix);
    view = view_transpose(&view);
    return view_load(&view);
}

void signals_free(struct signals *signals)
{
    array_free(&signals->rows);
    array_free(&signals->h);
    array_free(&signals->c);
}

/* `pieces` is how many partial sums a library may round to the stored type. */
static struct array multiply(const struct network *network, const struct array *a,
                             const struct array *b, int64_t pieces)
{
    const struct rnn *rnn = network->rules.rnn;
    enum element stored = network->rules.stored;
    bool rounds_factors = rnn->type == CUDNN_DATA_FLOAT && rnn->math != CUDNN_FMA_MATH;
    enum element sums = element_of_cudnn(rnn->precision);
    struct precision precision = {rounds_factors ? TF32_EPSILON : 0,
                                  element_epsilon(sums) + element_epsilon(stored) * (double)pieces /
                                                              (double)(a->dims[1] + 1)};
    struct array result = matrix_product(a, b, precision, network->with_errors);
    double underflow =
        (double)(sums == ELEMENT_F16 ? a->dims[1] : pieces) * element_spacing(stored, 0);
    for (size_t i = 0; network->with_errors && i < result.count; i++) {
        result.errors[i] += underflow;
        array_put(&result, i, cell_kept(&network->rules, array_get(&result, i)));
    }
    return result;
}

static struct array weights_of(const struct pseudo_layer *layer, enum part part)
{
    return matrix_at(layer->network->weights, rnn_place(layer->rnn, layer->index, part));
}

/* A copy. In place of a matrix, CUDNN_SKIP_INPUT hands the input to every gate. */
static struct array input_matrix(const struct pseudo_layer *layer)
{
    struct array given = weights_of(layer, PART_INPUT_MATRIX);
    struct array matrix =
        matrix_new((int64_t)rnn_gates(layer->rnn) * layer->rnn->hidden, given.dims[1]);
    copy_into(matrix, &given);
    for (int64_t row = 0; !given.count && row < matrix.dims[0]; row++)
        put(&matrix, row, row % matrix.dims[1], exactly(1));
    return matrix;
}

static struct array affine(const struct pseudo_layer *layer, const struct array *rows,
                           const struct array *turned_matrix, enum part bias_part)
{
    struct array sums = multiply(layer->network, rows, turned_matrix, 1);
    struct array bias = weights_of(layer, bias_part);
    for (size_t i = 0; bias.count && i < sums.count; i++)
        array_put(&sums, i,
                  cell_sum(&layer->network->rules, array_get(&sums, i),
                           array_get(&bias, i % bias.count)));
    return sums;
}

/* A pseudo-layer's share of the states, in the schedule's order. */
static struct array state_take(const struct pseudo_layer *layer, const struct array *states)
{
    const struct schedule *schedule = layer->network->schedule;
    int64_t size = states->dims[2];
    struct array state = matrix_new(schedule->batch, size);
    for (int64_t place = 0; place < schedule->batch; place++) {
        int64_t first = (layer->index * schedule->batch + schedule->samples[place]) * size;
        for (int64_t i = 0; i < size; i++)
            put(&state, place, i,
                cell_kept(&layer->network->rules, array_get(states, (size_t)(first + i))));
    }
    return state;
}

/* What becomes of an empty sequence's state is not documented. */
static void state_give_back(const struct pseudo_layer *layer, const struct array *states,
                            struct array *state)
{
    const struct schedule *schedule = layer->network->schedule;
    int64_t size = states->dims[2];
    for (int64_t place = 0; place < schedule->batch; place++) {
        int64_t first = (layer->index * schedule->batch + schedule->samples[place]) * size;
        for (int64_t i = 0; i < size; i++) {
            struct estimate value = get(state, place, i);
            array_put(states, (size_t)(first + i),
                      place < schedule_active(schedule, 0) ? value : either(value, exactly(0)));
        }
    }
    array_free(state);
}

/* The `turn`th step in the direction of the pseudo-layer. */
static struct span span_at(const struct pseudo_layer *layer, int64_t turn)
{
    const struct schedule *schedule = layer->network->schedule;
    int64_t step = layer->index % rnn_directions(layer->rnn) ? schedule->steps - 1 - turn : turn;
    return (struct span){schedule->starts[step], schedule_active(schedule, step)};
}

/* Where the pseudo-layer's columns start in the layer's output. */
static int64_t first_column(const struct pseudo_layer *layer)
{
    return layer->index % rnn_directions(layer->rnn) * layer->rnn->output;
}

static void run_cells(const struct pseudo_layer *layer, struct span span,
                      const struct array *input_sums, const struct array *state_sums,
                      const struct array *carriers)
{
    int64_t hidden = layer->rnn->hidden;
    for (int64_t place = 0; place < span.count; place++) {
        int64_t row = span.first + place;
        for (int64_t unit = 0; unit < hidden; unit++) {
            struct gate_sums sums = {0};
            for (int gate = 0; gate < rnn_gates(layer->rnn); gate++) {
                sums.input[gate] = get(input_sums, row, gate * hidden + unit);
                sums.state[gate] = get(state_sums, place, gate * hidden + unit);
            }
            struct estimate carried = get(carriers, place, unit);
            put(&layer->unprojected, row, unit,
                cell_forward(&layer->network->rules, &sums, &carried,
                             &layer->cells[row * hidden + unit]));
            put(carriers, place, unit, carried);
        }
    }
}

/* Overwrites `to` with the product, or with the rows themselves if there is no matrix. */
static void project(const struct network *network, struct array to, struct array rows,
                    const struct array *matrix)
{
    struct array projected =
        matrix->count ? multiply(network, &rows, matrix, 1) : (struct array){0};
    copy_into(to, matrix->count ? &projected : &rows);
    array_free(&projected);
}

static struct array input_sums_of(const struct pseudo_layer *layer)
{
    struct array matrix = input_matrix(layer);
    struct array turned = transposed(&matrix);
    struct array sums = affine(layer, &layer->input, &turned, PART_INPUT_BIAS);
    array_free(&matrix);
    array_free(&turned);
    return sums;
}

/* Worst cases multiply from step to step, but y shows how far the card's h really was. */
static struct estimate narrowed(const struct pseudo_layer *layer, int64_t row, int64_t column,
                                struct estimate h)
{
    const struct network *network = layer->network;
    if (!network->witness.values ||
        layer->index / rnn_directions(layer->rnn) + 1 < layer->rnn->layers)
        return h;
    struct estimate seen =
        cell_kept(&network->rules, get(&network->witness, row, first_column(layer) + column));
    h.error = fmin(h.error, fabs(seen.value - h.value) + seen.error);
    return h;
}

static void forward_one(struct pseudo_layer *layer, const struct signals *signals,
                        const struct array *output)
{
    const struct rnn *rnn = layer->rnn;
    const struct schedule *schedule = layer->network->schedule;
    layer->input = matrix_new(schedule->rows, signals->rows.dims[1]);
    layer->previous = matrix_new(schedule->rows, rnn->output);
    layer->unprojected = matrix_new(schedule->rows, rnn->hidden);
    layer->cells = must_alloc(layer->unprojected.count, sizeof *layer->cells);
    for (size_t i = 0; i < layer->input.count; i++)
        array_put(&layer->input, i,
                  cell_kept(&layer->network->rules, array_get(&signals->rows, i)));

    struct array input_sums = input_sums_of(layer);
    struct array given[] = {weights_of(layer, PART_STATE_MATRIX),
                            weights_of(layer, PART_PROJECTION)};
    struct array state_matrix = transposed(&given[0]);
    struct array projection = transposed(&given[1]);
    struct array h = state_take(layer, &signals->h);
    struct array c = state_take(layer, &signals->c);
    for (int64_t turn = 0; turn < schedule->steps; turn++) {
        struct span span = span_at(layer, turn);
        struct array active = rows_of(&h, 0, span.count);
        struct array state_sums = affine(layer, &active, &state_matrix, PART_STATE_BIAS);
        copy_into(rows_of(&layer->previous, span.first, span.count), &active);
        run_cells(layer, span, &input_sums, &state_sums, rnn->cell == CUDNN_LSTM ? &c : &h);
        project(layer->network, active, rows_of(&layer->unprojected, span.first, span.count),
                &projection);
        for (int64_t place = 0; place < span.count; place++) {
            for (int64_t i = 0; i < rnn->output; i++) {
                put(output, span.first + place, first_column(layer) + i, get(&h, place, i));
                put(&h, place, i, narrowed(layer, span.first + place, i, get(&h, place, i)));
            }
        }
        array_free(&state_sums);
    }
    state_give_back(layer, &signals->h, &h);
    state_give_back(layer, &signals->c, &c);
    array_free(&input_sums);
    array_free(&state_matrix);
    array_free(&projection);
}

static void forget(struct pseudo_layer *layer)
{
    array_free(&layer->input);
    array_free(&layer->previous);
    array_free(&layer->unprojected);
    free(layer->cells);
    layer->cells = NULL;
}

/* Applies the mask that lies below that layer. */
static void drop_out(const struct network *network, int64_t layer, const struct array *rows)
{
    for (size_t i = 0; layer && network->mask.probability > 0 && i < rows->count; i++)
        rows->values[i] *= dropout_factor(network->mask, (uint64_t)layer * rows->count + i);
}

void network_forward(struct network *network, struct signals *signals)
{
    const struct rnn *rnn = network->rules.rnn;
    int64_t directions = rnn_directions(rnn);
    for (size_t i = 0; rnn->cell == CUDNN_GRU && i < signals->h.count; i++)
        network->rules.ceiling = fmax(network->rules.ceiling, fabs(signals->h.values[i]));
    network->layers = must_alloc((size_t)rnn_pseudo_layers(rnn), sizeof *network->layers);
    for (int64_t level = 0; level < rnn->layers; level++) {
        struct array output = matrix_new(network->schedule->rows, directions * rnn->output);
        drop_out(network, level, &signals->rows);
        for (int64_t index = level * directions; index < (level + 1) * directions; index++) {
            network->layers[index] = (struct pseudo_layer){network, rnn, .index = index};
            forward_one(&network->layers[index], signals, &output);
            if (!network->remembers)
                forget(&network->layers[index]);
        }
        array_free(&signals->rows);
        signals->rows = output;
    }
}

/* The gradients of one pseudo-layer's inner values, at every step. */
struct inner_gradients {
    struct array input_sums, state_sums, h, unprojected;
};

static void run_cells_backward(const struct pseudo_layer *layer, struct span span,
                               const struct inner_gradients *inner, const struct array *carriers)
{
    int64_t hidden = layer->rnn->hidden;
    for (int64_t place = 0; place < span.count; place++) {
        int64_t row = span.first + place;
        for (int64_t unit = 0; unit < hidden; unit++) {
            struct estimate carried = get(carriers, place, unit);
            struct gate_sums sums =
                cell_backward(&layer->network->rules, &layer->cells[row * hidden + unit],
                              get(&inner->unprojected, row, unit), &carried);
            put(carriers, place, unit, carried);
            for (int gate = 0; gate < rnn_gates(layer->rnn); gate++) {
                put(&inner->input_sums, row, gate * hidden + unit, sums.input[gate]);
                put(&inner->state_sums, row, gate * hidden + unit, sums.state[gate]);
            }
        }
    }
}

static void add_to(const struct network *network, const struct array *sums,
                   const struct array *terms)
{
    for (size_t i = 0; i < sums->count; i++)
        array_put(sums, i, cell_sum(&network->rules, array_get(sums, i), array_get(terms, i)));
}

static void back_through_time(const struct pseudo_layer *layer, const struct signals *signals,
                              const struct inner_gradients *inner)
{
    const struct network *network = layer->network;
    struct array state_matrix = weights_of(layer, PART_STATE_MATRIX);
    struct array projection = weights_of(layer, PART_PROJECTION);
    struct array dh = state_take(layer, &signals->h);
    struct array dc = state_take(layer, &signals->c);
    for (int64_t turn = network->schedule->steps; turn--;) {
        struct span span = span_at(layer, turn);
        struct array active = rows_of(&dh, 0, span.count);
        for (int64_t place = 0; place < span.count; place++) {
            int64_t row = span.first + place;
            for (int64_t i = 0; i < layer->rnn->output; i++)
                put(&inner->h, row, i,
                    cell_sum(&network->rules, get(&dh, place, i),
                             get(&signals->rows, row, first_column(layer) + i)));
        }
        project(network, rows_of(&inner->unprojected, span.first, span.count),
                rows_of(&inner->h, span.first, span.count), &projection);
        run_cells_backward(layer, span, inner, &dc);
        project(network, active, rows_of(&inner->state_sums, span.first, span.count),
                &state_matrix);
        if (layer->rnn->cell == CUDNN_GRU)
            add_to(network, &active, &dc);
    }
    state_give_back(layer, &signals->h, &dh);
    state_give_back(layer, &signals->c, &dc);
}

/* Sums the outer products of a part's output gradients and its inputs, over all steps. */
static void find_gradient(const struct pseudo_layer *layer, const struct array *gradients,
                          enum part part, const struct array *outputs, const struct array *inputs)
{
    struct place place = rnn_place(layer->rnn, layer->index, part);
    if (!place.rows)
        return;
    struct array turned = transposed(outputs);
    /* Nothing is computed from these sums, so even a trial can leave their worst case as it is. */
    struct network network = *layer->network;
    network.rules.noise = NULL;
    struct array sums = multiply(&network, &turned, inputs, network.schedule->steps);
    copy_into(matrix_at(gradients, place), &sums);
    array_free(&turned);
    array_free(&sums);
}

static void backward_one(const struct pseudo_layer *layer, const struct signals *signals,
                         const struct array *gradients, const struct array *below)
{
    const struct rnn *rnn = layer->rnn;
    int64_t rows = layer->network->schedule->rows;
    int64_t width = (int64_t)rnn_gates(rnn) * rnn->hidden;
    struct inner_gradients inner = {matrix_new(rows, width), matrix_new(rows, width),
                                    matrix_new(rows, rnn->output), matrix_new(rows, rnn->hidden)};
    struct array ones = matrix_new(rows, 1);
    for (size_t i = 0; i < ones.count; i++)
        ones.values[i] = 1;
    back_through_time(layer, signals, &inner);
    find_gradient(layer, gradients, PART_INPUT_MATRIX, &inner.input_sums, &layer->input);
    find_gradient(layer, gradients, PART_STATE_MATRIX, &inner.state_sums, &layer->previous);
    find_gradient(layer, gradients, PART_PROJECTION, &inner.h, &layer->unprojected);
    find_gradient(layer, gradients, PART_INPUT_BIAS, &inner.input_sums, &ones);
    find_gradient(layer, gradients, PART_STATE_BIAS, &inner.state_sums, &ones);
    struct array matrix = input_matrix(layer);
    struct array share = multiply(layer->network, &inner.input_sums, &matrix, rnn_gates(rnn));
    add_to(layer->network, below, &share);
    struct array *made[] = {
        &inner.input_sums, &inner.state_sums, &inner.h, &inner.unprojected, &ones, &matrix, &share};
    for (size_t i = 0; i < COUNT_OF(made); i++)
        array_free(made[i]);
}

void network_backward(struct network *network, struct signals *signals,
                      const struct array *gradients)
{
    int64_t directions = rnn_directions(network->rules.rnn);
    for (int64_t level = network->rules.rnn->layers; level--;) {
        const struct pseudo_layer *layers = &network->layers[level * directions];
        struct array below = array_new(2, layers->input.dims);
        for (int64_t direction = 0; direction < directions; direction++)
            backward_one(&layers[direction], signals, gradients, &below);
        drop_out(network, level, &below);
        array_free(&signals->rows);
        signals->rows = below;
    }
}

void network_free(struct network *network)
{
    for (int64_t i = 0; network->layers && i < rnn_pseudo_layers(network->rules.rnn); i++)
        forget(&network->layers[i]);
    free(network->layers);
}
