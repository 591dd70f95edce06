/* What follows from a graph as a whole: how it uses memory, whether it can run, and its cost. */
#include <inttypes.h>

#include "replayer/cpu/dnn/backend/graph.h"
#include "replayer/cpu/dnn/convolution/reorder.h"

enum {
    MULTIPLICATIONS_PER_ELEMENT = 200, /* what takes as long as one pointwise function */
};

static bool is_exponential(const struct descriptor *operation)
{
    return descriptor_integer(
               descriptor_child(operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR),
               CUDNN_ATTR_POINTWISE_MODE, 0) == CUDNN_POINTWISE_EXP;
}

/* Products around a softmax, which cuDNN recognises and runs as one kernel. 0 for other graphs. */
static int count_attention_products(const struct graph *graph)
{
    int products = 0;
    bool has_exponential = false;
    ARRAY_EACH(node, &graph->nodes) {
        products += node->operation->kind == &matmul_operation_kind;
        has_exponential |= is_exponential(node->operation);
    }
    return has_exponential && products > 1 ? products : 0;
}

static unsigned further_use(const struct descriptor *operation, const struct link *link)
{
    const struct node_kind *kind = operation->kind->node;
    return kind->further_use ? kind->further_use(operation, link->port) : 0;
}

/* Returns whether the node reads something that only the real library knows. */
static bool note_inputs(struct graph *graph, int index)
{
    const struct graph_node *node = &graph->nodes.items[index];
    bool reads_unknown = false;
    ARRAY_EACH(link, &node->links) {
        struct graph_tensor *input = &graph->tensors.items[link->tensor];
        if (link->is_output)
            continue;
        unsigned use = further_use(node->operation, link);
        input->last_reader = index;
        reads_unknown |= input->use & USE_UNKNOWN || input->tensor->reordering;
        if (input->writer == NO_INDEX && !(use & USE_IGNORED))
            input->use &= ~(unsigned)USE_IGNORED;
        if (node->operation->kind->node->mixes_elements)
            input->use &= ~(unsigned)USE_IN_PLACE;
    }
    return reads_unknown;
}

/*
 * Attention may put its running maxima and sums in the job's memory, and backward attention keeps
 * all its intermediates there in an order of its own.
 */
static bool is_private(const struct graph *graph, const struct graph_tensor *each, int products)
{
    if (each->writer == NO_INDEX || each->last_reader == NO_INDEX || !products)
        return false;
    return products > 2 ||
           graph->nodes.items[each->writer].operation->kind == &reduction_operation_kind;
}

static void note_uses(struct graph *graph, int products)
{
    ARRAY_EACH(each, &graph->tensors)
        each->use = each->writer == NO_INDEX ? USE_READ | USE_IGNORED | USE_IN_PLACE : USE_WRITE;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct graph_node *node = &graph->nodes.items[i];
        bool reads_unknown = note_inputs(graph, (int)i);
        ARRAY_EACH(link, &node->links) {
            if (link->is_output)
                graph->tensors.items[link->tensor].use |=
                    further_use(node->operation, link) | (reads_unknown ? USE_UNKNOWN : 0);
        }
    }
    ARRAY_EACH(each, &graph->tensors) {
        if (is_private(graph, each, products) ||
            (each->writer != NO_INDEX && each->tensor->reordering))
            each->use |= USE_UNKNOWN;
        if (each->ragged_offsets != NO_INDEX)
            graph->tensors.items[each->ragged_offsets].use = USE_READ;
    }
}

static enum outcome check_ragged(const struct tensor *tensor)
{
    const struct tensor *offsets = tensor->ragged_offsets;
    const struct layout *layout = &tensor->layout;
    if (layout->rank != 4 || layout->vector_count > 1 || tensor->bits < 8 || tensor->is_by_value ||
        layout->dims[0] > MAX_RAGGED_BATCH || !layout->strides[2] || offsets->is_virtual ||
        offsets->is_by_value || offsets->ragged_offsets || offsets->bits < 32 ||
        !element_is_integer(offsets->layout.type) || !offsets->layout.type ||
        offsets->layout.dims[0] <= layout->dims[0])
        return LACKING("the tensor with UID %" PRId64 " is ragged in a way that is not known",
                       tensor->uid);
    return OUTCOME_DONE;
}

static bool can_restore(const struct layout *layout, bool is_filter)
{
    if (layout_extent(layout) / element_bytes(layout->type) != layout_count(layout))
        return false;
    return is_filter ? layout->vector_count == 32 && layout->vector_axis == 1 &&
                           !reorder_check(layout, false)
                     : layout_count(layout) % 32 == 0;
}

static enum outcome check_tensor(const struct graph_tensor *each)
{
    const struct tensor *tensor = each->tensor;
    if (tensor->is_virtual && each->writer == NO_INDEX)
        return UNSUPPORTED("no operation writes the virtual tensor with UID %" PRId64, tensor->uid);
    if (tensor->is_by_value && each->writer != NO_INDEX && !tensor->is_virtual)
        return UNSUPPORTED("the output with UID %" PRId64 " is passed by value", tensor->uid);
    if (tensor->is_foreign || !layout_count(&tensor->layout))
        return LACKING("the tensor with UID %" PRId64 " is empty, or of a type without a reference",
                       tensor->uid);
    if (tensor->reordering == CUDNN_TENSOR_REORDERING_INT8x32 &&
        !can_restore(&tensor->layout, tensor->bits == 8))
        return LACKING("the tensor with UID %" PRId64
                       " is reordered, but is no int8x32 filter or bias",
                       tensor->uid);
    return each->ragged_offsets == NO_INDEX ? OUTCOME_DONE : check_ragged(tensor);
}

static bool has_foreign_setting(const struct descriptor *operation)
{
    bool has_any = operation->has_foreign_setting;
    ARRAY_EACH(attribute, &operation->attributes) {
        const struct descriptor *child = descriptor_child(operation, attribute->name);
        has_any |= child && child->has_foreign_setting;
    }
    return has_any;
}

static enum outcome check_node(const struct descriptor *operation)
{
    const struct node_kind *kind = operation->kind->node;
    if (!kind->run)
        return LACKING("there is no reference for the %s operation", operation->kind->name);
    if (has_foreign_setting(operation))
        return LACKING("the %s operation has an attribute that is not known",
                       operation->kind->name);
    return kind->support ? kind->support(operation) : OUTCOME_DONE;
}

/* That cuDNN cannot run it says more than that the reference cannot. */
static void note_support(struct graph *graph, enum outcome outcome)
{
    if (!outcome || graph->support == OUTCOME_UNSUPPORTED || graph->support == outcome)
        return;
    free(graph->why);
    graph->why = must_format("%s", reference_failure()->why.text);
    graph->support = outcome == OUTCOME_LACKING ? OUTCOME_LACKING : OUTCOME_UNSUPPORTED;
}

static uint64_t elements_of(const struct graph *graph, const struct link *link)
{
    return layout_count(&graph->tensors.items[link->tensor].tensor->layout);
}

/* An output is held until its last reader, or to the end if it has memory. */
static void add_up_cost(struct graph *graph)
{
    uint64_t held = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct graph_node *node = &graph->nodes.items[i];
        const struct node_kind *kind = node->operation->kind->node;
        struct node_cost cost = kind->cost ? kind->cost(node->operation) : (struct node_cost){0};
        if (cost.works_in_slabs && graph->nodes.count == 1) {
            graph->cost = cost;
            return;
        }
        uint64_t used = 0;
        ARRAY_EACH(link, &node->links) {
            used = saturating_sum(used, elements_of(graph, link));
            held = saturating_sum(held, link->is_output ? elements_of(graph, link) : 0);
        }
        /* Replay allows for three copies of each. */
        uint64_t peak = saturating_sum(saturating_sum(held / 3, used), cost.scratch_elements);
        if (peak > graph->cost.scratch_elements)
            graph->cost.scratch_elements = peak;
        graph->cost.multiplications +=
            cost.multiplications + (double)used * MULTIPLICATIONS_PER_ELEMENT;
        ARRAY_EACH(each, &graph->tensors) {
            uint64_t count = each->last_reader == (int)i && each->tensor->is_virtual
                                 ? layout_count(&each->tensor->layout)
                                 : 0;
            held -= count < held ? count : held;
        }
    }
}

void graph_survey(struct graph *graph)
{
    int products = count_attention_products(graph);
    graph->is_attention = products > 0;
    note_uses(graph, products);
    graph->is_understood = true;
    ARRAY_EACH(node, &graph->nodes)
        graph->is_understood &=
            node->operation->kind != &foreign_kind && !node->operation->has_foreign_child;
    ARRAY_EACH(each, &graph->tensors) {
        note_support(graph, check_tensor(each));
        graph->is_understood &= each->tensor->bits > 0;
    }
    ARRAY_EACH(node, &graph->nodes)
        note_support(graph, check_node(node->operation));
    if (graph->support)
        return;
    add_up_cost(graph);
    ARRAY_EACH(each, &graph->tensors) {
        const struct tensor *tensor = each->tensor;
        if (graph->cost.works_in_slabs && (!tensor_is_plain(tensor) || tensor->reordering)) {
            graph->cost.scratch_elements =
                saturating_sum(graph->cost.scratch_elements, layout_count(&tensor->layout));
        }
    }
}
