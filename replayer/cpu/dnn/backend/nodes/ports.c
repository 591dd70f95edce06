#include "replayer/cpu/dnn/backend/nodes/ports.h"

struct array node_load(const struct node *node, cudnnBackendAttributeName_t port)
{
    const struct view *view = node_view(node, port);
    return view ? view_load(view) : (struct array){0};
}

double node_scalar(const struct node *node, cudnnBackendAttributeName_t port)
{
    const struct view *view = node_view(node, port);
    return element_load(view->layout.type, view->bytes);
}

static const char *label_of(const struct descriptor *operation, cudnnBackendAttributeName_t port)
{
    return attribute_rule_of(operation->kind, port)->label;
}

enum outcome port_needs(const struct descriptor *operation, cudnnBackendAttributeName_t port,
                        cudnnBackendAttributeName_t other)
{
    REQUIRE(!port_tensor(operation, port) || port_tensor(operation, other),
            "%s is set, so %s must be too", attribute_title(port), attribute_title(other));
    return OUTCOME_DONE;
}

static enum outcome compare(const struct descriptor *operation, cudnnBackendAttributeName_t port,
                            cudnnBackendAttributeName_t other,
                            bool (*fits)(const struct layout *, const struct layout *))
{
    const struct layout *layouts[] = {port_layout(operation, port), port_layout(operation, other)};
    struct text shapes[2] = {0};
    if (!layouts[0] || !layouts[1])
        return port_needs(operation, port, other);
    if (fits(layouts[0], layouts[1]))
        return OUTCOME_DONE;
    for (int i = 0; i < 2; i++)
        describe_numbers(&shapes[i], layouts[i]->dims, layouts[i]->rank);
    reference_explain(CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH, "%s is %s, which does not fit %s, %s",
                      label_of(operation, port), shapes[0].characters, label_of(operation, other),
                      shapes[1].characters);
    return OUTCOME_BAD_ARGUMENT;
}

enum outcome port_matches(const struct descriptor *operation, cudnnBackendAttributeName_t port,
                          cudnnBackendAttributeName_t other)
{
    return compare(operation, port, other, layouts_have_same_dims);
}

enum outcome port_broadcasts(const struct descriptor *operation, cudnnBackendAttributeName_t port,
                             cudnnBackendAttributeName_t whole)
{
    return compare(operation, port, whole, layout_broadcasts_to);
}

enum outcome port_is_by_value(const struct descriptor *operation, cudnnBackendAttributeName_t port)
{
    const struct tensor *tensor = port_tensor(operation, port);
    REQUIRE_IN_SOME_VERSIONS(!tensor || tensor->is_by_value,
                             "%s must be a tensor that is passed by value",
                             label_of(operation, port));
    return OUTCOME_DONE;
}
