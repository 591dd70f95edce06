/* Forward convolution, a piece of an output row at a time, so that the sums stay in cache. */
#include <string.h>

#include "replayer/cpu/dnn/dnn.h"
#include "replayer/cpu/dnn/elements.h"

enum {
    PIECE_COLUMNS = 512,
};

/* A spatial axis. Steps are in bytes. */
struct axis {
    int64_t inputs, taps, outputs;
    int64_t pad, stride, dilation;
    int64_t x_step, w_step, y_step;
};

struct plan {
    const struct dnn_forward *forward;
    const struct dnn_codec *codec;
    int64_t element_bytes;
    struct axis depth, height, width;
};

/* Output columns [first, end) of one row. */
struct piece {
    int64_t layer, row, first, end;
    double sums[PIECE_COLUMNS];
};

static int64_t smaller(int64_t left, int64_t right)
{
    return left < right ? left : right;
}

/* A 2-D convolution has a depth of one. */
static struct axis describe_axis(const struct dnn_forward *forward, int from_last)
{
    const struct dnn_convolution *convolution = forward->convolution;
    int spatial = convolution->rank - 1 - from_last;
    if (spatial < 0)
        return (struct axis){.inputs = 1, .taps = 1, .outputs = 1, .stride = 1, .dilation = 1};
    int64_t bytes = dnn_element_bytes(forward->x->type);
    return (struct axis){
        .inputs = forward->x->dims[spatial + 2],
        .taps = forward->w->dims[spatial + 2],
        .outputs = forward->y->dims[spatial + 2],
        .pad = convolution->pads[spatial],
        .stride = convolution->strides[spatial],
        .dilation = convolution->dilations[spatial],
        .x_step = forward->x->strides[spatial + 2] * bytes,
        .w_step = forward->w->strides[spatial + 2] * bytes,
        .y_step = forward->y->strides[spatial + 2] * bytes,
    };
}

static int64_t input_index(const struct axis *axis, int64_t output, int64_t tap)
{
    return output * axis->stride + tap * axis->dilation - axis->pad;
}

static int64_t weight_offset(const struct plan *plan, const struct axis *axis, int64_t tap)
{
    bool flipped = plan->forward->convolution->mode == CUDNN_CONVOLUTION;
    return (flipped ? axis->taps - 1 - tap : tap) * axis->w_step;
}

/* Adds one row of taps, over the same input row of every channel in the group. */
static void add_row(const struct plan *plan, struct piece *piece, const uint8_t *x,
                    const uint8_t *w)
{
    const struct axis *width = &plan->width;
    int64_t x_channel = plan->forward->x->strides[1] * plan->element_bytes;
    int64_t w_channel = plan->forward->w->strides[1] * plan->element_bytes;
    for (int64_t tap = 0; tap < width->taps; tap++) {
        int64_t first = piece->first;
        if (input_index(width, first, tap) < 0)
            first = (width->stride - 1 - input_index(width, 0, tap)) / width->stride;
        int64_t column = input_index(width, first, tap);
        if (first >= piece->end || column >= width->inputs)
            continue;
        int64_t count =
            smaller(piece->end - first, (width->inputs - 1 - column) / width->stride + 1);
        int64_t step = count > 1 ? width->stride * width->x_step : 0;
        const uint8_t *weights = w + weight_offset(plan, width, tap);
        for (int64_t channel = 0; channel < plan->forward->w->dims[1]; channel++)
            plan->codec->accumulate(piece->sums + (first - piece->first), count,
                                    x + channel * x_channel + column * width->x_step, step,
                                    plan->codec->load(weights + channel * w_channel));
    }
}

static void sum_piece(const struct plan *plan, struct piece *piece, const uint8_t *x,
                      const uint8_t *w)
{
    memset(piece->sums, 0, (size_t)(piece->end - piece->first) * sizeof *piece->sums);
    for (int64_t deep = 0; deep < plan->depth.taps; deep++) {
        int64_t layer = input_index(&plan->depth, piece->layer, deep);
        if (layer < 0 || layer >= plan->depth.inputs)
            continue;
        for (int64_t high = 0; high < plan->height.taps; high++) {
            int64_t row = input_index(&plan->height, piece->row, high);
            if (row < 0 || row >= plan->height.inputs)
                continue;
            add_row(plan, piece, x + layer * plan->depth.x_step + row * plan->height.x_step,
                    w + weight_offset(plan, &plan->depth, deep) +
                        weight_offset(plan, &plan->height, high));
        }
    }
}

static void store_piece(const struct plan *plan, const struct piece *piece, uint8_t *y)
{
    y += piece->layer * plan->depth.y_step + piece->row * plan->height.y_step;
    for (int64_t column = piece->first; column < piece->end; column++) {
        uint8_t *element = y + column * plan->width.y_step;
        double value = plan->forward->alpha * piece->sums[column - piece->first];
        /* With a beta of 0 the output is not read: it may hold NaN. */
        if (plan->forward->beta != 0)
            value += plan->forward->beta * plan->codec->load(element);
        plan->codec->store(element, value);
    }
}

/* One output channel of one image. */
static void convolve_channel(const struct plan *plan, const uint8_t *x, const uint8_t *w,
                             uint8_t *y)
{
    struct piece piece;
    for (piece.layer = 0; piece.layer < plan->depth.outputs; piece.layer++) {
        for (piece.row = 0; piece.row < plan->height.outputs; piece.row++) {
            for (piece.first = 0; piece.first < plan->width.outputs; piece.first = piece.end) {
                piece.end = smaller(piece.first + PIECE_COLUMNS, plan->width.outputs);
                sum_piece(plan, &piece, x, w);
                store_piece(plan, &piece, y);
            }
        }
    }
}

void dnn_forward_run(const struct dnn_forward *forward, const void *x, const void *w, void *y)
{
    struct plan plan = {
        .forward = forward,
        .codec = dnn_codec(forward->x->type),
        .element_bytes = dnn_element_bytes(forward->x->type),
        .depth = describe_axis(forward, 2),
        .height = describe_axis(forward, 1),
        .width = describe_axis(forward, 0),
    };
    int64_t filters_per_group = forward->w->dims[0] / forward->convolution->groups;
    for (int64_t image = 0; image < forward->y->dims[0]; image++) {
        for (int64_t filter = 0; filter < forward->y->dims[1]; filter++) {
            int64_t first_channel = filter / filters_per_group * forward->w->dims[1];
            int64_t x_at = image * forward->x->strides[0] + first_channel * forward->x->strides[1];
            int64_t w_at = filter * forward->w->strides[0];
            int64_t y_at = image * forward->y->strides[0] + filter * forward->y->strides[1];
            convolve_channel(&plan, (const uint8_t *)x + x_at * plan.element_bytes,
                             (const uint8_t *)w + w_at * plan.element_bytes,
                             (uint8_t *)y + y_at * plan.element_bytes);
        }
    }
}
