/* The convolution descriptor, and its three operations. */
#include <inttypes.h>
#include <math.h>

#include "replayer/cpu/dnn/backend/node.h"
#include "replayer/cpu/dnn/convolution/convolution.h"

enum {
    MAX_SPATIAL_DIMS = CUDNN_DIM_MAX - 2,
};

#define ATTR(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name

static const struct direction {
    const struct descriptor_kind *kind;
    cudnnBackendAttributeName_t ports[TENSOR_COUNT], geometry, alpha, beta;
    int output;
} directions[] = {
    [CONVOLUTION_FORWARD] = {&convolution_forward_kind,
                             {ATTR(FORWARD_X), ATTR(FORWARD_W), ATTR(FORWARD_Y)},
                             ATTR(FORWARD_CONV_DESC),
                             ATTR(FORWARD_ALPHA),
                             ATTR(FORWARD_BETA),
                             TENSOR_Y},
    [CONVOLUTION_BACKWARD_DATA] = {&convolution_data_kind,
                                   {ATTR(BWD_DATA_DX), ATTR(BWD_DATA_W), ATTR(BWD_DATA_DY)},
                                   ATTR(BWD_DATA_CONV_DESC),
                                   ATTR(BWD_DATA_ALPHA),
                                   ATTR(BWD_DATA_BETA),
                                   TENSOR_X},
    [CONVOLUTION_BACKWARD_FILTER] = {&convolution_filter_kind,
                                     {ATTR(BWD_FILTER_X), ATTR(BWD_FILTER_DW), ATTR(BWD_FILTER_DY)},
                                     ATTR(BWD_FILTER_CONV_DESC),
                                     ATTR(BWD_FILTER_ALPHA),
                                     ATTR(BWD_FILTER_BETA),
                                     TENSOR_W},
};

static enum outcome finalize_geometry(struct descriptor *geometry)
{
    int64_t axes = descriptor_integer(geometry, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 0);
    REQUIRE(axes > 0 && axes <= MAX_SPATIAL_DIMS,
            "CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS is %" PRId64 ", and must be 1 to %d", axes,
            MAX_SPATIAL_DIMS);
    for (cudnnBackendAttributeName_t name = CUDNN_ATTR_CONVOLUTION_DILATIONS;
         name <= CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS; name++) {
        int least = name <= CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES;
        for (int axis = 0; axis < axes; axis++) {
            int64_t value = descriptor_integer_at(geometry, name, axis, 0);
            REQUIRE(value >= least, "%s[%d] is %" PRId64 ", and must be at least %d",
                    attribute_title(name), axis, value, least);
        }
    }
    return OUTCOME_DONE;
}

static void describe_list(const struct descriptor *geometry, cudnnBackendAttributeName_t name,
                          const char *words, struct text *text)
{
    const struct attribute *list = descriptor_get(geometry, name);
    if (list) {
        text_add(text, "%s ", words);
        describe_numbers(text, list->elements,
                         list->count < MAX_SPATIAL_DIMS ? (int)list->count : MAX_SPATIAL_DIMS);
    }
}

static bool flips(const struct descriptor *geometry)
{
    return descriptor_integer(geometry, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_CONVOLUTION) ==
           CUDNN_CONVOLUTION;
}

static void describe_geometry(const struct descriptor *geometry, struct text *text)
{
    text_add(text, "%s in %s", flips(geometry) ? "convolution" : "cross-correlation",
             element_name(descriptor_compute_type(geometry, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)));
    describe_list(geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, ", padding", text);
    describe_list(geometry, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, " and", text);
    describe_list(geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, ", stride", text);
    describe_list(geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS, ", dilation", text);
}

static const struct direction *direction_of(const struct descriptor *operation)
{
    const struct direction *direction = directions;
    while (direction->kind != operation->kind)
        direction++;
    return direction;
}

/* What a finalized operation derives. Its tensors have no axis for the groups. */
struct setup {
    struct convolution convolution;
    struct layout tensors[TENSOR_COUNT];
    bool has_group_axis;
    bool is_computable;
};

/* [n, groups, c, ...] or [groups, k, c, ...], as if packed, with the groups joined to what follows.
 */
static struct layout without_group_axis(const struct layout *layout, int tensor)
{
    int group_axis = tensor != TENSOR_W;
    int64_t dims[MAX_RANK] = {0};
    for (int axis = 0; axis < layout->rank - 1; axis++)
        dims[axis] = layout->dims[axis + (axis > group_axis)];
    uint64_t joined =
        saturating_product((uint64_t)dims[group_axis], (uint64_t)layout->dims[group_axis + 1]);
    dims[group_axis] = saturating_signed(joined);
    return layout_packed(layout->type, layout->rank - 1, dims);
}

static void read_geometry(const struct descriptor *geometry, struct convolution *convolution)
{
    convolution->flips = flips(geometry);
    for (int axis = 0; axis < MAX_CONVOLVED_AXES; axis++) {
        convolution->pads_before[axis] =
            descriptor_integer_at(geometry, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axis, 0);
        convolution->pads_after[axis] =
            descriptor_integer_at(geometry, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, axis, 0);
        convolution->strides[axis] =
            descriptor_integer_at(geometry, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axis, 1);
        convolution->dilations[axis] =
            descriptor_integer_at(geometry, CUDNN_ATTR_CONVOLUTION_DILATIONS, axis, 1);
    }
}

static enum outcome finalize_convolution(struct descriptor *operation)
{
    const struct direction *direction = direction_of(operation);
    const struct descriptor *geometry = descriptor_child(operation, direction->geometry);
    int axes = (int)descriptor_integer(geometry, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 0);
    struct setup *setup = operation->derived = must_alloc(1, sizeof *setup);
    struct layout *tensors = setup->tensors;
    struct convolution *convolution = &setup->convolution;
    for (int i = 0; i < TENSOR_COUNT; i++) {
        tensors[i] = *port_layout(operation, direction->ports[i]);
        if (tensors[i].rank == axes + 3) {
            setup->has_group_axis = true;
            tensors[i] = without_group_axis(&tensors[i], i);
        }
    }
    int64_t channels = tensors[TENSOR_W].dims[1];
    convolution->direction = (enum convolution_direction)(direction - directions);
    convolution->groups =
        channels && tensors[TENSOR_X].dims[1] > channels ? tensors[TENSOR_X].dims[1] / channels : 1;
    convolution->alpha = descriptor_number(operation, direction->alpha, 1);
    convolution->beta = descriptor_number(operation, direction->beta, 0);
    read_geometry(geometry, convolution);
    enum outcome outcome = convolution_check_shapes(convolution, axes, &tensors[TENSOR_X],
                                                    &tensors[TENSOR_W], &tensors[TENSOR_Y]);
    setup->is_computable = !outcome;
    return outcome == OUTCOME_BAD_ARGUMENT ? outcome : OUTCOME_DONE;
}

static enum outcome support_convolution(const struct descriptor *operation)
{
    const struct setup *setup = operation->derived;
    return setup->is_computable
               ? OUTCOME_DONE
               : LACKING("the convolution has too many dimensions, or too long ones");
}

static struct node_cost cost_convolution(const struct descriptor *operation)
{
    const struct setup *setup = operation->derived;
    const struct layout *tensors = setup->tensors;
    return (struct node_cost){
        convolution_multiplications(&setup->convolution, &tensors[TENSOR_X], &tensors[TENSOR_W],
                                    &tensors[TENSOR_Y]),
        convolution_scratch(&tensors[TENSOR_X], &tensors[TENSOR_W], &tensors[TENSOR_Y]),
        !setup->has_group_axis};
}

static unsigned use_with_blending(const struct descriptor *operation,
                                  cudnnBackendAttributeName_t port)
{
    const struct setup *setup = operation->derived;
    const struct direction *direction = direction_of(operation);
    return port == direction->ports[direction->output] ? use_with_beta(setup->convolution.beta) : 0;
}

static enum convolution_method method_of(const struct node *node, const struct layout *w)
{
    /* Winograd's tiles serve only filters with a side of 3 or 5 taps. */
    bool may_be_tiled = false;
    for (int axis = 2; axis < w->rank; axis++)
        may_be_tiled |= w->dims[axis] == 3 || w->dims[axis] == 5;
    if (may_be_tiled && node_has_note(node, CUDNN_NUMERICAL_NOTE_WINOGRAD))
        return METHOD_WINOGRAD_LARGE_TILES;
    return node_has_note(node, CUDNN_NUMERICAL_NOTE_FFT) ? METHOD_FOURIER : METHOD_SUMS;
}

static void set_precision(const struct node *node, struct convolution *convolution)
{
    const struct direction *direction = direction_of(node->operation);
    const struct layout *tensors = ((const struct setup *)node->operation->derived)->tensors;
    const struct descriptor *geometry = descriptor_child(node->operation, direction->geometry);
    enum element left = tensors[(direction->output + 1) % TENSOR_COUNT].type;
    enum element right = tensors[(direction->output + 2) % TENSOR_COUNT].type;
    convolution->precision = node_precision(
        node, left, right, descriptor_compute_type(geometry, CUDNN_ATTR_CONVOLUTION_COMP_TYPE),
        tensors[direction->output].type);
    convolution->may_narrow =
        (left == ELEMENT_F32 || right == ELEMENT_F32) &&
        (left != right || node_has_note(node, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS));
    if (convolution->direction != CONVOLUTION_FORWARD &&
        node_has_note(node, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
        convolution_allow_for(convolution, METHOD_ATOMIC_SUMS, &tensors[TENSOR_W],
                              &tensors[TENSOR_Y]);
    /* Transforms are for fp32 and fp16 only. */
    if (left == ELEMENT_F32 || left == ELEMENT_F16)
        convolution_allow_for(convolution, method_of(node, &tensors[TENSOR_W]), &tensors[TENSOR_W],
                              &tensors[TENSOR_Y]);
}

static void run_convolution(const struct node *node)
{
    const struct direction *direction = direction_of(node->operation);
    const struct setup *setup = node->operation->derived;
    struct convolution convolution = setup->convolution;
    struct array copies[TENSOR_COUNT] = {0};
    struct view views[TENSOR_COUNT];
    set_precision(node, &convolution);
    for (int i = 0; i < TENSOR_COUNT; i++) {
        views[i] = *node_view(node, direction->ports[i]);
        if (!setup->has_group_axis)
            continue;
        if (i != direction->output) {
            copies[i] = view_load(&views[i]);
            views[i] = array_view(&copies[i]);
        }
        views[i].layout =
            layout_packed(ELEMENT_F64, setup->tensors[i].rank, setup->tensors[i].dims);
    }
    convolution_run(&convolution, &views[TENSOR_X], &views[TENSOR_W], &views[TENSOR_Y]);
    for (int i = 0; i < TENSOR_COUNT; i++)
        array_free(&copies[i]);
}

static void describe_convolution(const struct descriptor *operation, struct text *text)
{
    text_add(text, "%s: ", operation->kind->name);
    describe_geometry(descriptor_child(operation, direction_of(operation)->geometry), text);
    describe_ports(operation, text);
}

static const struct node_kind convolution_node = {run_convolution, support_convolution,
                                                  cost_convolution, use_with_blending,
                                                  .mixes_elements = true};

const struct descriptor_kind convolution_kind = {
    "convolution",
    RULES(SETTING(CONVOLUTION_COMP_TYPE, DATA_TYPE, 0),
          SETTING(CONVOLUTION_CONV_MODE, CONVOLUTION_MODE, 0),
          SETTING(CONVOLUTION_DILATIONS, INT64, REQUIRED | MANY),
          SETTING(CONVOLUTION_FILTER_STRIDES, INT64, REQUIRED | MANY),
          SETTING(CONVOLUTION_POST_PADDINGS, INT64, MANY),
          SETTING(CONVOLUTION_PRE_PADDINGS, INT64, MANY),
          SETTING(CONVOLUTION_SPATIAL_DIMS, INT64, REQUIRED)),
    .finalize = finalize_geometry,
    .describe = describe_geometry,
};

#define SCALES_AND_GEOMETRY(direction)                                                             \
    NUMBER(OPERATION_CONVOLUTION_##direction##_ALPHA, 0),                                          \
        NUMBER(OPERATION_CONVOLUTION_##direction##_BETA, 0),                                       \
        CHILD(OPERATION_CONVOLUTION_##direction##_CONV_DESC, CONVOLUTION, REQUIRED)

const struct descriptor_kind convolution_forward_kind = {
    "convolution forward",
    RULES(SCALES_AND_GEOMETRY(FORWARD), INPUT(CONVOLUTION_FORWARD_X, "x", REQUIRED),
          INPUT(CONVOLUTION_FORWARD_W, "w", REQUIRED),
          OUTPUT(CONVOLUTION_FORWARD_Y, "y", REQUIRED)),
    .finalize = finalize_convolution,
    .describe = describe_convolution,
    .node = &convolution_node,
};

const struct descriptor_kind convolution_data_kind = {
    "convolution backward data",
    RULES(SCALES_AND_GEOMETRY(BWD_DATA), INPUT(CONVOLUTION_BWD_DATA_DY, "dy", REQUIRED),
          INPUT(CONVOLUTION_BWD_DATA_W, "w", REQUIRED),
          OUTPUT(CONVOLUTION_BWD_DATA_DX, "dx", REQUIRED)),
    .finalize = finalize_convolution,
    .describe = describe_convolution,
    .node = &convolution_node,
};

const struct descriptor_kind convolution_filter_kind = {
    "convolution backward filter",
    RULES(SCALES_AND_GEOMETRY(BWD_FILTER), INPUT(CONVOLUTION_BWD_FILTER_X, "x", REQUIRED),
          INPUT(CONVOLUTION_BWD_FILTER_DY, "dy", REQUIRED),
          OUTPUT(CONVOLUTION_BWD_FILTER_DW, "dw", REQUIRED)),
    .finalize = finalize_convolution,
    .describe = describe_convolution,
    .node = &convolution_node,
};
