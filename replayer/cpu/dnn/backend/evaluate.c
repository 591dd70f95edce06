/*
 * Runs a graph's nodes in order. Results are held as arrays and reach memory only at the end, so an
 * output may take the place of an input.
 */
#include <math.h>

#include "replayer/cpu/dnn/backend/execution.h"
#include "replayer/cpu/dnn/convolution/reorder.h"

struct slot {
    struct view view; /* without bytes until it is needed */
    struct array array;
};

struct evaluation {
    const struct operation *operation;
    const struct graph *graph;
    const struct binding *bindings;
    struct slot *slots; /* as the graph's tensors */
    bool with_errors;
};

static void hold(const struct evaluation *evaluation, int index, struct array array)
{
    const struct layout *layout = &evaluation->graph->tensors.items[index].tensor->layout;
    struct slot *slot = &evaluation->slots[index];
    array_free(&slot->array);
    array.rank = layout->rank;
    memcpy(array.dims, layout->dims, sizeof array.dims);
    *slot = (struct slot){array_view(&array), array};
    if (!evaluation->with_errors)
        slot->view.errors = NULL;
}

static struct array load_prior(const struct view *memory)
{
    struct array array = view_load(&(struct view){memory->layout, memory->bytes, NULL});
    /* The library scales and adds in its own precision, where the node does so in fp64. */
    double epsilon = 2 * element_epsilon(working_type(memory->layout.type));
    for (size_t i = 0; memory->errors && i < array.count; i++)
        array.errors[i] = epsilon * fabs(array.values[i]);
    return array;
}

static void open_slot(const struct evaluation *evaluation, int index)
{
    const struct graph_tensor *each = &evaluation->graph->tensors.items[index];
    const struct tensor *tensor = each->tensor;
    const struct binding *binding = &evaluation->bindings[index];
    bool is_read = each->use & USE_READ && !tensor->is_virtual;
    if (tensor_is_plain(tensor)) {
        const struct view *memory = operation_view(evaluation->operation, (size_t)binding->operand);
        if (each->writer == NO_INDEX && tensor->reordering == CUDNN_TENSOR_REORDERING_INT8x32)
            hold(evaluation, index,
                 (tensor->bits == 8 ? reorder_restore_filter : reorder_restore_bias)(memory));
        else if (each->writer == NO_INDEX || evaluation->graph->cost.works_in_slabs)
            evaluation->slots[index].view = *memory;
        else
            hold(evaluation, index,
                 is_read ? load_prior(memory)
                         : array_new(tensor->layout.rank, tensor->layout.dims));
    } else if (is_read && !tensor->is_by_value) {
        hold(evaluation, index, stored_load(evaluation->operation, tensor, binding->operand));
    } else {
        hold(evaluation, index, array_new(tensor->layout.rank, tensor->layout.dims));
        evaluation->slots[index].array.values[0] = binding->value;
    }
}

static const struct link *find_link(const struct node *node, cudnnBackendAttributeName_t port,
                                    int64_t index)
{
    ARRAY_EACH(link, &node->source->links) {
        if (link->port == port && !index--)
            return link;
    }
    return NULL;
}

const struct view *node_view_at(const struct node *node, cudnnBackendAttributeName_t port,
                                int64_t index)
{
    const struct link *link = find_link(node, port, index);
    if (!link)
        return NULL;
    struct slot *slot = &node->evaluation->slots[link->tensor];
    if (!slot->view.bytes)
        open_slot(node->evaluation, link->tensor);
    return &slot->view;
}

void node_give(const struct node *node, cudnnBackendAttributeName_t port, struct array array)
{
    const struct link *link = find_link(node, port, 0);
    if (link)
        hold(node->evaluation, link->tensor, array);
    else
        array_free(&array);
}

void array_narrow(const struct array *array, enum element type)
{
    /* These types lose too much to be skipped; a library may keep any other in a wider register. */
    bool is_applied = element_is_integer(type) || element_bytes(type) == 1;
    for (size_t i = 0; type != ELEMENT_F64 && i < array->count; i++) {
        double value = array->values[i];
        double held = element_round(type, value);
        double reach = fabs(value) + array->errors[i];
        bool is_normal = held == 0 || !(fabs(held) < element_spacing(type, 0));
        if (is_applied)
            array->values[i] = held;
        if (array->errors[i] == 0 && held == value && is_normal)
            continue;
        array->errors[i] +=
            reach <= element_largest(type) || is_applied
                ? (1 + is_applied) * element_spacing(type, fmin(reach, element_largest(type)))
                : INFINITY;
    }
}

struct precision node_precision(const struct node *node, enum element left, enum element right,
                                enum element compute, enum element output)
{
    struct precision precision = {0, element_epsilon(compute)};
    bool may_shorten = node_has_note(node, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ||
                       node_has_note(node, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
    if (left != right)
        precision.factor = fmax(element_epsilon(left), element_epsilon(right));
    else if (left == ELEMENT_F32 && may_shorten)
        precision.factor = TF32_EPSILON;
    if (element_bytes(left) == 1 && !element_is_integer(left))
        precision.sum = fmax(precision.sum, FP8_SUM_EPSILON);
    /* Partial sums meet in the output's type. This allows for 32 of them. */
    if (node_has_note(node, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION) &&
        element_bytes(output) > 1)
        precision.factor += 8 * element_epsilon(output);
    return precision;
}

static void make_boolean(const struct array *array)
{
    for (size_t i = 0; i < array->count; i++) {
        array->errors[i] = array->errors[i] != 0 && !(fabs(array->values[i]) > array->errors[i]);
        array->values[i] = array->values[i] != 0;
    }
}

static void settle(const struct evaluation *evaluation, const struct link *link, int node)
{
    const struct graph_tensor *each = &evaluation->graph->tensors.items[link->tensor];
    const struct tensor *tensor = each->tensor;
    struct slot *slot = &evaluation->slots[link->tensor];
    enum element type = tensor->layout.type;
    if (link->is_output && !slot->view.bytes)
        open_slot(evaluation, link->tensor);
    if (link->is_output && tensor->bits == 1)
        make_boolean(&slot->array);
    else if (link->is_output && each->last_reader != NO_INDEX &&
             (evaluation->with_errors || element_is_integer(type) || tensor->bits == 8))
        array_narrow(&slot->array, type);
    if (each->last_reader <= node && (tensor->is_virtual || each->writer == NO_INDEX))
        array_free(&slot->array);
}

static void save(const struct evaluation *evaluation, size_t index)
{
    const struct tensor *tensor = evaluation->graph->tensors.items[index].tensor;
    const struct array *array = &evaluation->slots[index].array;
    int operand = evaluation->bindings[index].operand;
    if (tensor_is_plain(tensor))
        view_store(operation_view(evaluation->operation, (size_t)operand), array);
    else
        stored_save(evaluation->operation, tensor, operand, array);
}

void execution_run(struct operation *operation)
{
    const struct execution *execution = operation->parameters;
    const struct graph *graph = graph_of(execution->graph);
    struct evaluation evaluation = {operation, graph, execution->bindings,
                                    must_alloc(graph->tensors.count, sizeof(struct slot)), false};
    ARRAY_EACH(operand, &operation->operands)
        evaluation.with_errors |= operand->view.errors != NULL;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct graph_node *source = &graph->nodes.items[i];
        source->operation->kind->node->run(&(struct node){source->operation, evaluation.with_errors,
                                                          graph->is_attention, execution->notes,
                                                          &evaluation, source});
        ARRAY_EACH(link, &source->links)
            settle(&evaluation, link, (int)i);
    }
    for (size_t i = 0; i < graph->tensors.count; i++) {
        if (evaluation.slots[i].array.values)
            save(&evaluation, i);
        array_free(&evaluation.slots[i].array);
    }
    free(evaluation.slots);
}
