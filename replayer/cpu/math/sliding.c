#include "replayer/cpu/math/sliding.h"

#include <stdlib.h>

#include "base/alloc.h"

enum {
    COST_OF_A_VISIT = 64,
};

struct sliding sliding_new(void)
{
    struct sliding window;
    for (int axis = 0; axis < MAX_RANK; axis++)
        window.axes[axis] = (struct slide){.size = 1, .stride = 1};
    return window;
}

int64_t slide_outputs(struct slide axis, int64_t length)
{
    int64_t travel = length + axis.before + axis.after - axis.size;
    return travel < 0 ? 0 : 1 + travel / axis.stride;
}

/* How many elements of the input it covers at most. */
static uint64_t sliding_room(const struct sliding *window, const struct layout *input)
{
    uint64_t room = 1;
    for (int axis = 0; axis < input->rank; axis++)
        room = saturating_product(room,
                                  (uint64_t)lesser_of(window->axes[axis].size, input->dims[axis]));
    return room;
}

double sliding_cost(const struct sliding *window, const struct layout *input,
                    const struct layout *output)
{
    return COST_OF_A_VISIT * (double)layout_count(output) * (double)sliding_room(window, input);
}

struct cover cover_new(const struct sliding *window, const struct array *input,
                       const struct array *output)
{
    struct view view = array_view(input);
    return (struct cover){window, input, output,
                          .positions =
                              must_alloc(sliding_room(window, &view.layout), sizeof(size_t))};
}

/* Repeats the positions so far at each of `length` steps along an outer axis. */
static void extend(struct cover *cover, size_t first, size_t length, size_t stride)
{
    for (size_t step = length; step--;) {
        for (size_t i = 0; i < cover->count; i++)
            cover->positions[step * cover->count + i] =
                cover->positions[i] + (first + step) * stride;
    }
    cover->count *= length;
}

void cover_move(struct cover *cover, size_t output_position)
{
    size_t stride = 1;
    cover->positions[0] = 0;
    cover->count = 1;
    cover->padded_count = cover->full_count = 1;
    for (int axis = cover->input->rank - 1; axis >= 0; axis--) {
        struct slide along = cover->window->axes[axis];
        int64_t length = cover->input->dims[axis];
        size_t outputs = (size_t)cover->output->dims[axis];
        int64_t start = (int64_t)(output_position % outputs) * along.stride - along.before;
        int64_t first = start > 0 ? start : 0;
        int64_t end = lesser_of(start + along.size, length);
        extend(cover, (size_t)first, end > first ? (size_t)(end - first) : 0, stride);
        cover->padded_count *= (double)lesser_of(along.size, length + along.after - start);
        cover->full_count *= (double)along.size;
        output_position /= outputs;
        stride *= (size_t)length;
    }
}

void cover_free(struct cover *cover)
{
    free(cover->positions);
}
