#include "replayer/cpu/dnn/backend/tensor.h"

#include <inttypes.h>

#include "replayer/cpu/dnn/backend/kinds.h"

/* 0 for a type that is newer than the headers. */
static int bits_of(cudnnDataType_t type)
{
    static const uint8_t bits[] = {
        [CUDNN_DATA_BOOLEAN] = 1,       [CUDNN_DATA_FP8_E8M0] = 8,      [CUDNN_DATA_FP4_E2M1] = 4,
        [CUDNN_DATA_INT4] = 4,          [CUDNN_DATA_UINT4] = 4,         [CUDNN_DATA_UINT32] = 32,
        [CUDNN_DATA_COMPLEX_FP32] = 64, [CUDNN_DATA_COMPLEX_FP64] = 128};
    if (element_of_cudnn(type))
        return 8 * (int)element_bytes(element_of_cudnn(type));
    return (unsigned)type < COUNT_OF(bits) ? bits[type] : 0;
}

static int64_t scaled(int64_t number, int64_t factor)
{
    return number > INT64_MAX / factor ? INT64_MAX / factor * factor : number * factor;
}

/* The descriptor counts whole vectors, in its dimensions and in its strides. */
static enum outcome read_vectors(const struct descriptor *descriptor, struct tensor *tensor)
{
    struct layout *layout = &tensor->layout;
    int64_t lanes = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_VECTOR_COUNT, 1);
    int64_t axis = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION, -1);
    if (lanes <= 1)
        return OUTCOME_DONE;
    REQUIRE_SUPPORT(tensor->bits == 8 ? lanes == 4 || lanes == 32 : lanes <= 32,
                    "there are no vectors of %" PRId64 " %s", lanes, element_name(layout->type));
    tensor->is_foreign |= axis < 0 || axis >= layout->rank;
    layout->vector_count = lanes;
    layout->vector_axis = axis < 0 || axis >= layout->rank ? layout->rank - 1 : (int)axis;
    layout->dims[layout->vector_axis] = scaled(layout->dims[layout->vector_axis], lanes);
    for (int each = 0; each < layout->rank; each++)
        layout->strides[each] = scaled(layout->strides[each], lanes);
    return OUTCOME_DONE;
}

static enum outcome read_shape(const struct descriptor *descriptor, struct layout *layout)
{
    int64_t rank = descriptor_count(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    int64_t strides = descriptor_count(descriptor, CUDNN_ATTR_TENSOR_STRIDES);
    REQUIRE(rank == strides, "the tensor has %" PRId64 " dimensions and %" PRId64 " strides", rank,
            strides);
    REQUIRE(rank <= CUDNN_DIM_MAX, "the tensor has %" PRId64 " dimensions, and may have %d", rank,
            CUDNN_DIM_MAX);
    layout->rank = (int)rank;
    for (int axis = 0; axis < rank; axis++) {
        layout->dims[axis] =
            descriptor_integer_at(descriptor, CUDNN_ATTR_TENSOR_DIMENSIONS, axis, 0);
        layout->strides[axis] =
            descriptor_integer_at(descriptor, CUDNN_ATTR_TENSOR_STRIDES, axis, 0);
        REQUIRE(layout->dims[axis] >= 0 && layout->strides[axis] >= 0,
                "dimension %d is %" PRId64 " with a stride of %" PRId64
                ", and neither may be negative",
                axis, layout->dims[axis], layout->strides[axis]);
    }
    return OUTCOME_DONE;
}

static enum outcome read_type(const struct descriptor *descriptor, struct tensor *tensor)
{
    cudnnDataType_t type =
        (cudnnDataType_t)descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_DATA_TYPE, 0);
    tensor->data_type = type;
    tensor->bits = bits_of(type);
    tensor->layout.type = type == CUDNN_DATA_BOOLEAN  ? ELEMENT_U8
                          : type == CUDNN_DATA_UINT32 ? ELEMENT_U32
                                                      : element_of_cudnn(type);
    tensor->is_foreign |= !tensor->layout.type;
    REQUIRE_IN_SOME_VERSIONS(
        tensor->bits, "CUDNN_ATTR_TENSOR_DATA_TYPE is %d, which no tensor can have", (int)type);
    int bytes = tensor->bits > 8 ? tensor->bits / 8 : 1;
    REQUIRE(tensor->alignment > 0 && tensor->alignment % bytes == 0,
            "CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT is %" PRId64
            ", and must be a positive multiple of %d",
            tensor->alignment, bytes);
    return OUTCOME_DONE;
}

static enum outcome finalize_tensor(struct descriptor *descriptor)
{
    struct tensor tensor = {
        .uid = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_UNIQUE_ID, 0),
        .alignment = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 1),
        .is_virtual = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, 0),
        .is_by_value = descriptor_integer(descriptor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, 0),
        .is_foreign = descriptor->has_foreign_setting,
        .reordering = (cudnnBackendTensorReordering_t)descriptor_integer(
            descriptor, CUDNN_ATTR_TENSOR_REORDERING_MODE, 0),
        .ragged_offsets = port_tensor(descriptor, CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC),
    };
    CHECK(read_shape(descriptor, &tensor.layout));
    CHECK(read_type(descriptor, &tensor));
    CHECK(read_vectors(descriptor, &tensor));
    REQUIRE(!tensor.is_by_value || layout_count(&tensor.layout) <= 1,
            "a tensor that is passed by value must have one element");
    if (lanes_of_cudnn(tensor.data_type) > 1)
        return UNSUPPORTED("a vector type is given as its lane's type and "
                           "CUDNN_ATTR_TENSOR_VECTOR_COUNT");
    descriptor->derived = must_copy(&tensor, sizeof tensor);
    return OUTCOME_DONE;
}

struct layout tensor_memory(const struct tensor *tensor)
{
    const struct layout *layout = &tensor->layout;
    if (layout->type && tensor->bits >= 8)
        return *layout;
    /* Such a layout takes an element for a byte. */
    uint64_t bits = saturating_product(layout_extent(layout), (uint64_t)tensor->bits);
    return layout_of_bytes(saturating_sum(bits, 7) / 8);
}

static void describe_tensor(const struct descriptor *descriptor, struct text *text)
{
    const struct tensor *tensor = tensor_of(descriptor);
    if (!tensor) {
        text_add(text, "tensor");
        return;
    }
    if (tensor->data_type == CUDNN_DATA_BOOLEAN) {
        text_add(text, "bool ");
        describe_numbers(text, tensor->layout.dims, tensor->layout.rank);
    } else {
        layout_describe(&tensor->layout, text);
    }
    text_add(text, ", UID %" PRId64 "%s%s%s", tensor->uid, tensor->is_virtual ? ", virtual" : "",
             tensor->is_by_value ? ", by value" : "", tensor->ragged_offsets ? ", ragged" : "");
}

static enum outcome answer_default(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                                   int64_t count)
{
    (void)count;
    const struct attribute_rule *rule = attribute_rule_of(descriptor->kind, name);
    int64_t value =
        name == CUDNN_ATTR_TENSOR_VECTOR_COUNT || name == CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT ? 1
        : name == CUDNN_ATTR_TENSOR_VECTORIZED_DIMENSION                                   ? -1
                                                                                           : 0;
    if (name != CUDNN_ATTR_TENSOR_RAGGED_OFFSET_DESC)
        descriptor_put(descriptor, name, __builtin_ctz(rule->types), 1, &value);
    return OUTCOME_DONE;
}

const struct descriptor_kind tensor_kind = {
    "tensor",
    RULES(SETTING(TENSOR_BYTE_ALIGNMENT, INT64, 0), SETTING(TENSOR_DATA_TYPE, DATA_TYPE, 0),
          SETTING(TENSOR_DIMENSIONS, INT64, REQUIRED | MANY),
          SETTING(TENSOR_STRIDES, INT64, REQUIRED | MANY), SETTING(TENSOR_VECTOR_COUNT, INT64, 0),
          SETTING(TENSOR_VECTORIZED_DIMENSION, INT64, 0), SETTING(TENSOR_UNIQUE_ID, INT64, 0),
          SETTING(TENSOR_IS_VIRTUAL, BOOLEAN, 0), SETTING(TENSOR_IS_BY_VALUE, BOOLEAN, 0),
          SETTING(TENSOR_REORDERING_MODE, TENSOR_REORDERING_MODE, 0),
          CHILD(TENSOR_RAGGED_OFFSET_DESC, TENSOR, 0)),
    .finalize = finalize_tensor,
    .describe = describe_tensor,
    .answer = answer_default,
};
