/* Reads one convolution and the bytes of its buffers; prints the status, then y or the reason. */
#include "base/alloc.h"
#include "tests/unit/dnn/numbers.h"

/* Exactly as large as the tensor, so that a sanitizer sees any stray access. */
static uint8_t *next_buffer(const struct dnn_tensor *tensor)
{
    uint8_t *bytes = must_alloc(dnn_extent(tensor), 1);
    for (uint64_t at = 0; at < dnn_extent(tensor); at++)
        bytes[at] = (uint8_t)next_int();
    return bytes;
}

static struct dnn_tensor next_filter(void)
{
    int dims[CUDNN_DIM_MAX];
    struct dnn_tensor filter;
    struct error why;
    int type = next_int();
    int format = next_int();
    int rank = next_int();
    next_ints(dims, rank);
    if (dnn_set_filter(&filter, format, type, rank, dims, &why))
        exit(2);
    return filter;
}

static struct dnn_convolution next_convolution(void)
{
    int geometry[3][CUDNN_DIM_MAX];
    struct dnn_convolution convolution = {.groups = next_int()};
    struct error why;
    int mode = next_int();
    int type = next_int();
    int rank = next_int();
    for (int part = 0; part < 3; part++)
        next_ints(geometry[part], rank);
    if (dnn_set_convolution(&convolution, rank, geometry[0], geometry[1], geometry[2], mode, type,
                            &why))
        exit(2);
    return convolution;
}

int main(void)
{
    struct dnn_tensor x = next_tensor();
    struct dnn_tensor w = next_filter();
    struct dnn_tensor y = next_tensor();
    struct dnn_convolution convolution = next_convolution();
    struct dnn_forward forward = {.x = &x, .w = &w, .y = &y, .convolution = &convolution};
    forward.alpha = next_number();
    forward.beta = next_number();
    struct error why;
    cudnnStatus_t status = dnn_forward_check(&forward, &why);
    printf("%d %s", status, status ? why.text : "");
    if (status)
        return 0;
    uint8_t *input = next_buffer(&x);
    uint8_t *weights = next_buffer(&w);
    uint8_t *output = next_buffer(&y);
    dnn_forward_run(&forward, input, weights, output);
    for (uint64_t at = 0; at < dnn_extent(&y); at++)
        printf("%02x", output[at]);
    free(input);
    free(weights);
    free(output);
    return 0;
}
