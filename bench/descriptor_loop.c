/* Calls real cuDNN in a loop, which needs no device, and prints the nanoseconds that a call took.
 */
#include <cudnn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

/* The shape varies, so that a trace does not compress better than a real one would. */
static int describe(cudnnTensorDescriptor_t tensor, long step)
{
    return cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + step % 61,
                                      1 + step % 127, 1 + step % 53, 1 + step % 59);
}

int main(int argc, char **argv)
{
    long calls = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (calls <= 0) {
        fprintf(stderr, "usage: %s CALLS\n", argv[0]);
        return 2;
    }

    /* The first calls load cuDNN's other libraries, and are not timed. */
    cudnnTensorDescriptor_t tensor;
    if (cudnnCreateTensorDescriptor(&tensor) || describe(tensor, 0))
        return 1;

    double start = now_ns();
    for (long step = 0; step < calls; step++)
        if (describe(tensor, step))
            return 1;
    printf("%.1f\n", (now_ns() - start) / calls);
    return cudnnDestroyTensorDescriptor(tensor) ? 1 : 0;
}
