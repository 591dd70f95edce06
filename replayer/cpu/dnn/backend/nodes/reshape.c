/* The reshape operation: y is another view of the memory that x has, or would have. */
#include <inttypes.h>

#include "replayer/cpu/dnn/backend/node.h"
#include "replayer/cpu/math/estimate.h"

#define X CUDNN_ATTR_OPERATION_RESHAPE_XDESC
#define Y CUDNN_ATTR_OPERATION_RESHAPE_YDESC

static enum outcome finalize_reshape(struct descriptor *operation)
{
    uint64_t given = layout_count(port_layout(operation, X));
    uint64_t needed = layout_count(port_layout(operation, Y));
    REQUIRE(given == needed, "x has %" PRIu64 " elements and y has %" PRIu64, given, needed);
    return OUTCOME_DONE;
}

static uint64_t span_of(const struct descriptor *operation)
{
    const struct layout *x = port_layout(operation, X);
    const struct layout *y = port_layout(operation, Y);
    uint64_t first = layout_extent(x) / element_bytes(x->type);
    uint64_t second = layout_extent(y) / element_bytes(y->type);
    return first > second ? first : second;
}

static struct node_cost cost_reshape(const struct descriptor *operation)
{
    return (struct node_cost){(double)span_of(operation), span_of(operation), false};
}

struct scatter {
    const struct array *from, *to;
};

static void scatter_run(void *context, struct run run)
{
    const struct scatter *scatter = context;
    for (size_t i = 0; i < run.count; i++)
        array_put(scatter->to, (size_t)(run.offset + (int64_t)i * run.step),
                  array_get(scatter->from, run.position + i));
}

static struct array reinterpret(const struct descriptor *operation, const struct view *x)
{
    struct array values = view_load(x);
    struct array memory = array_new(1, (int64_t[]){(int64_t)span_of(operation)});
    bool has_gaps = !layout_is_dense(port_layout(operation, X));
    for (size_t i = 0; has_gaps && i < memory.count; i++)
        memory.errors[i] = INFINITY;
    layout_each_run(port_layout(operation, X), scatter_run, &(struct scatter){&values, &memory});
    array_free(&values);
    struct view y = {*port_layout(operation, Y), (uint8_t *)memory.values, memory.errors};
    y.layout.type = ELEMENT_F64;
    struct array result = view_load(&y);
    array_free(&memory);
    return result;
}

static void run_reshape(const struct node *node)
{
    const struct view *x = node_view(node, X);
    struct view turned = x->layout.rank > 1 ? view_transpose(x) : *x;
    /* Older frontends write attention's transposes with any strides, and cuDNN knows them. */
    if (node->in_attention &&
        layouts_have_same_dims(&turned.layout, port_layout(node->operation, Y)))
        node_give(node, Y, view_load(&turned));
    else
        node_give(node, Y, reinterpret(node->operation, x));
}

const struct descriptor_kind reshape_kind = {
    "reshape",
    RULES(INPUT(RESHAPE_XDESC, "x", REQUIRED), OUTPUT(RESHAPE_YDESC, "y", REQUIRED)),
    .finalize = finalize_reshape,
    .node = &(const struct node_kind){run_reshape, .cost = cost_reshape},
};
