/* The matrix that a convolution by GEMM multiplies: a row for each place in the output. */
#include "replayer/cpu/dnn/convolution/convolution.h"
#include "replayer/cpu/math/window.h"

struct unfolding {
    struct window seen;
    struct taps taps;
    int64_t tap_count;
};

static void run(struct operation *operation)
{
    struct unfolding *unfolding = operation->parameters;
    struct view x = window_view(operation_view(operation, 0));
    int64_t dims[] = {unfolding->tap_count, window_area(&unfolding->seen)};
    struct array rows = array_new(2, dims);
    struct array scratch = array_new(2, dims);
    for (int64_t image = 0; image < x.layout.dims[AXIS_IMAGE]; image++) {
        struct view part = view_slice(operation_view(operation, 1), 0, image * dims[1], dims[1]);
        for (int64_t channel = 0; channel < x.layout.dims[AXIS_CHANNEL]; channel++) {
            unfolding->seen.axes[AXIS_IMAGE] = (struct span){image, 1, 1};
            unfolding->seen.axes[AXIS_CHANNEL] = (struct span){channel, 1, 1};
            window_unfold(&x, &unfolding->seen, &unfolding->taps, rows.values, scratch.values);
            struct view block = view_slice(&part, 1, channel * dims[0], dims[0]);
            block = view_transpose(&block);
            view_store(&block, &rows);
        }
    }
    array_free(&rows);
    array_free(&scratch);
}

enum outcome reference_cudnnIm2Col(cudnnHandle_t handle, cudnnTensorDescriptor_t xDesc,
                                   const void *x, cudnnFilterDescriptor_t wDesc,
                                   cudnnConvolutionDescriptor_t convDesc, void *colBuffer)
{
    (void)handle;
    int y[CUDNN_DIM_MAX] = {0};
    LAYOUT_OF(input, xDesc);
    CHECK(convolution_output_dims(convDesc, &xDesc->shape, &wDesc->shape, y));
    if (input.rank != 4)
        return UNSUPPORTED("xDesc has %d dimensions, and must have 4", input.rank);
    const int *w = wDesc->shape.dims;
    struct unfolding unfolding = {.tap_count = (int64_t)w[2] * w[3]};
    unfolding.seen.axes[AXIS_DEPTH] = unfolding.taps.axes[AXIS_DEPTH] = (struct span){0, 1, 1};
    for (int axis = 0; axis < 2; axis++) {
        int64_t step = convDesc->dilations[axis];
        int64_t last = convDesc->mode == CUDNN_CONVOLUTION ? (w[axis + 2] - 1) * step : 0;
        unfolding.seen.axes[AXIS_HEIGHT + axis] =
            (struct span){last - convDesc->pads[axis], y[axis + 2], convDesc->strides[axis]};
        unfolding.taps.axes[AXIS_HEIGHT + axis] =
            (struct span){0, w[axis + 2], last ? -step : step};
    }
    uint64_t rows = saturating_product((uint64_t)y[0], (uint64_t)window_area(&unfolding.seen));
    uint64_t columns = saturating_product((uint64_t)input.dims[1], (uint64_t)unfolding.tap_count);
    if (saturating_product(rows, columns) > INT64_MAX)
        return UNSUPPORTED("colBuffer would not fit in any memory");
    struct layout matrix =
        layout_packed(input.type, 2, (const int64_t[]){(int64_t)rows, (int64_t)columns});
    struct operation *operation =
        operation_new(may_guess() ? run : NULL, &unfolding, sizeof unfolding);
    operation_add(operation, "x", x, "xDesc", &input, USE_READ);
    operation_add(operation, "colBuffer", colBuffer, "the convolution", &matrix, USE_WRITE);
    return operation_submit(operation);
}
