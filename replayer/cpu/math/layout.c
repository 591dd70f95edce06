#include "replayer/cpu/math/layout.h"

#include <inttypes.h>
#include <string.h>

/* A layout without vectors. In row-major order, its elements come as the original's do. */
struct plain {
    int rank;
    uint64_t dims[MAX_RANK + 1], strides[MAX_RANK + 1];
};

/* Axes of one element are left out, and an axis that continues the one before is joined to it. */
static void add_axis(struct plain *plain, uint64_t length, uint64_t stride)
{
    int last = plain->rank - 1;
    if (length == 1)
        return;
    if (last >= 0 && plain->strides[last] == saturating_product(length, stride)) {
        plain->dims[last] = saturating_product(plain->dims[last], length);
        plain->strides[last] = stride;
    } else {
        plain->dims[plain->rank] = length;
        plain->strides[plain->rank++] = stride;
    }
}

static uint64_t lanes_of(const struct layout *layout, int axis)
{
    return layout->vector_count > 1 && axis == layout->vector_axis ? (uint64_t)layout->vector_count
                                                                   : 1;
}

static struct plain make_plain(const struct layout *layout)
{
    struct plain plain = {0};
    for (int axis = 0; axis < layout->rank; axis++) {
        uint64_t lanes = lanes_of(layout, axis);
        add_axis(&plain, (uint64_t)layout->dims[axis] / lanes, (uint64_t)layout->strides[axis]);
        add_axis(&plain, lanes, 1);
    }
    return plain;
}

struct layout layout_packed(enum element type, int rank, const int64_t *dims)
{
    struct layout layout = {.type = type, .rank = rank};
    uint64_t stride = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        layout.dims[axis] = dims[axis];
        layout.strides[axis] = saturating_signed(stride);
        stride = saturating_product(stride, (uint64_t)dims[axis]);
    }
    return layout;
}

struct layout layout_of_elements(enum element type, uint64_t count)
{
    return layout_packed(type, 1, (int64_t[]){saturating_signed(count)});
}

struct layout layout_of_bytes(uint64_t size)
{
    return layout_of_elements(ELEMENT_U8, size);
}

uint64_t layout_count(const struct layout *layout)
{
    uint64_t count = layout->rank > 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        uint64_t length = layout->dims[axis] > 0 ? (uint64_t)layout->dims[axis] : 0;
        count = saturating_product(count, length - length % lanes_of(layout, axis));
    }
    return count;
}

uint64_t layout_extent(const struct layout *layout)
{
    if (!layout_count(layout))
        return 0;
    struct plain plain = make_plain(layout);
    uint64_t span = 1;
    for (int axis = 0; axis < plain.rank; axis++)
        span = saturating_sum(span, saturating_product(plain.dims[axis] - 1, plain.strides[axis]));
    return saturating_product(span, element_bytes(layout->type));
}

bool layout_is_dense(const struct layout *layout)
{
    if (!layout_count(layout))
        return false;
    /* From the shortest stride up, each axis must start no later than the filled part ends. */
    struct plain plain = make_plain(layout);
    uint64_t filled = 1;
    unsigned done = 0;
    for (int round = 0; round < plain.rank; round++) {
        for (int axis = 0; axis < plain.rank; axis++) {
            if (!(done >> axis & 1) && plain.strides[axis] <= filled) {
                filled = saturating_sum(
                    filled, saturating_product(plain.dims[axis] - 1, plain.strides[axis]));
                done |= 1U << axis;
            }
        }
    }
    return done == (1U << plain.rank) - 1;
}

bool layouts_have_same_dims(const struct layout *left, const struct layout *right)
{
    return left->rank == right->rank &&
           memcmp(left->dims, right->dims, (size_t)left->rank * sizeof *left->dims) == 0;
}

bool layouts_are_equal(const struct layout *left, const struct layout *right)
{
    struct plain first = make_plain(left);
    struct plain second = make_plain(right);
    return element_bytes(left->type) == element_bytes(right->type) && first.rank == second.rank &&
           memcmp(first.dims, second.dims, sizeof first.dims) == 0 &&
           memcmp(first.strides, second.strides, sizeof first.strides) == 0;
}

bool layout_is_row_major(const struct layout *layout)
{
    struct layout packed = layout_packed(layout->type, layout->rank, layout->dims);
    return layouts_are_equal(layout, &packed);
}

bool layout_broadcasts_to(const struct layout *part, const struct layout *whole)
{
    bool fits = part->rank == whole->rank;
    for (int axis = 0; fits && axis < part->rank; axis++)
        fits = part->dims[axis] == 1 || part->dims[axis] == whole->dims[axis];
    return fits;
}

int64_t layout_offset(const struct layout *layout, const int64_t *index)
{
    int64_t offset = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        int64_t lanes = (int64_t)lanes_of(layout, axis);
        offset += index[axis] / lanes * layout->strides[axis] + index[axis] % lanes;
    }
    return offset;
}

void layout_each_run(const struct layout *layout, void (*visit)(void *context, struct run run),
                     void *context)
{
    struct plain plain = make_plain(layout);
    uint64_t index[MAX_RANK + 1] = {0};
    uint64_t total = layout_count(layout);
    int inner = plain.rank - 1;
    struct run run = {0, inner < 0 ? 1 : (int64_t)plain.strides[inner],
                      inner < 0 ? 1 : plain.dims[inner], 0};
    for (; run.position < total; run.position += run.count) {
        visit(context, run);
        for (int axis = inner - 1; axis >= 0; axis--) {
            run.offset += (int64_t)plain.strides[axis];
            if (++index[axis] < plain.dims[axis])
                break;
            run.offset -= (int64_t)(plain.strides[axis] * plain.dims[axis]);
            index[axis] = 0;
        }
    }
}

void describe_numbers(struct text *text, const int64_t *numbers, int count)
{
    text_add(text, "[");
    for (int i = 0; i < count; i++)
        text_add(text, "%s%" PRId64, i ? "," : "", numbers[i]);
    text_add(text, "]");
}

/* Whether the axes are packed in order, with the channels either second or last. */
static bool is_packed(const struct layout *layout, bool channels_last)
{
    uint64_t stride = lanes_of(layout, layout->vector_axis);
    for (int place = layout->rank - 1; place >= 0; place--) {
        int axis = !channels_last || !place ? place : place == layout->rank - 1 ? 1 : place + 1;
        uint64_t length = (uint64_t)layout->dims[axis] / lanes_of(layout, axis);
        if (length != 1 && (uint64_t)layout->strides[axis] != stride)
            return false;
        stride = saturating_product(stride, length);
    }
    return true;
}

void layout_describe(const struct layout *layout, struct text *text)
{
    /* Three axes are more often a batch of matrices, or of sequences, than of 1-D images. */
    static const char *const names[MAX_RANK + 1][2] = {
        [4] = {"NCHW", "NHWC"}, [5] = {"NCDHW", "NDHWC"}};
    const char *const *name = names[layout->rank];
    bool has_vectors = layout->vector_count > 1;
    text_add(text, "%s", element_name(layout->type));
    if (has_vectors)
        text_add(text, "x%" PRId64, layout->vector_count);
    text_add(text, " ");
    describe_numbers(text, layout->dims, layout->rank);
    if (is_packed(layout, false)) {
        if (name[0])
            text_add(text, " %s%s", name[0], has_vectors ? "_VECT_C" : "");
    } else if (name[1] && is_packed(layout, true)) {
        text_add(text, " %s", name[1]);
    } else {
        text_add(text, " strides ");
        describe_numbers(text, layout->strides, layout->rank);
    }
}
