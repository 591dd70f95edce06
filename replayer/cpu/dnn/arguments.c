#include "replayer/cpu/dnn/arguments.h"

#include <inttypes.h>

enum outcome tensor_take(struct named_tensor *tensor, const struct tensor_shape *shape,
                         const char *descriptor, const void *address, const char *name)
{
    *tensor = (struct named_tensor){name, descriptor, shape ? address : NULL, {0}};
    return shape ? shape_layout(shape, descriptor, &tensor->layout) : OUTCOME_DONE;
}

void operation_add_tensor(struct operation *operation, const struct named_tensor *tensor,
                          unsigned use)
{
    operation_add(operation, tensor->name ? tensor->name : "", tensor->address, tensor->descriptor,
                  &tensor->layout, use);
}

enum outcome require_type(const struct named_tensor *tensor, unsigned types)
{
    REQUIRE_SUPPORT(types >> tensor->layout.type & 1, "%s is %s, which this function does not take",
                    tensor->descriptor, element_name(tensor->layout.type));
    REQUIRE_SUPPORT(tensor->layout.vector_count <= 1 || types & TYPES_VECTOR,
                    "%s has a vector type, which this function does not take", tensor->descriptor);
    return OUTCOME_DONE;
}

enum outcome require_rank(const struct named_tensor *tensor, int least, int most)
{
    int rank = tensor->layout.rank;
    REQUIRE(rank >= least && rank <= most, "%s has %d dimensions, and must have from %d to %d",
            tensor->descriptor, rank, least, most);
    return OUTCOME_DONE;
}

enum outcome require_same_type(const struct named_tensor *first, const struct named_tensor *second)
{
    REQUIRE(first->layout.type == second->layout.type, "%s is %s and %s is %s, but they must agree",
            first->descriptor, element_name(first->layout.type), second->descriptor,
            element_name(second->layout.type));
    return OUTCOME_DONE;
}

static enum outcome require_dims(const struct named_tensor *first,
                                 const struct named_tensor *second, bool allows_one)
{
    REQUIRE(first->layout.rank == second->layout.rank, "%s has %d dimensions and %s has %d",
            first->descriptor, first->layout.rank, second->descriptor, second->layout.rank);
    for (int axis = 0; axis < first->layout.rank; axis++) {
        int64_t length = first->layout.dims[axis];
        REQUIRE(length == second->layout.dims[axis] || (allows_one && length == 1),
                "dimension %d of %s is %" PRId64 ", and must be %s%" PRId64 " as in %s", axis,
                first->descriptor, length, allows_one ? "1, or " : "", second->layout.dims[axis],
                second->descriptor);
    }
    return OUTCOME_DONE;
}

enum outcome require_same_dims(const struct named_tensor *first, const struct named_tensor *second)
{
    return require_dims(first, second, false);
}

enum outcome require_alike(const struct named_tensor *first, const struct named_tensor *second)
{
    CHECK(require_same_dims(first, second));
    return require_same_type(first, second);
}

enum outcome require_broadcast(const struct named_tensor *part, const struct named_tensor *whole)
{
    return require_dims(part, whole, true);
}

struct array operand_load(const struct operation *operation, size_t index)
{
    const struct view *view = operation_view(operation, index);
    return view ? view_load(view) : (struct array){0};
}

void operand_blend(const struct operation *operation, size_t index, struct array result,
                   struct blend blend)
{
    const struct view *view = operation_view(operation, index);
    if (view)
        view_blend(view, &result, blend.alpha, blend.beta);
    array_free(&result);
}
