/* cuDNN calls that need no device. The first argument picks how the program goes on. */
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 4
};

static cudnnTensorDescriptor_t tensor;
static long repeats;

static void set_many(cudnnTensorDescriptor_t descriptor)
{
    for (int i = 1; i <= repeats; i++)
        cudnnSetTensor4dDescriptor(descriptor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, i, 1, 1, 1);
}

static int describe(void)
{
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t convolution;
    int dims[4];
    size_t bytes;
    cudnnCreateFilterDescriptor(&filter);
    cudnnCreateConvolutionDescriptor(&convolution);
    cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_HALF, 4, (int[]){20, 16, 1, 50},
                               (int[]){800, 50, 50, 1});
    cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 33, 16, 1, 3);
    cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 2, 1, 1, CUDNN_CROSS_CORRELATION,
                                    CUDNN_DATA_FLOAT);
    cudnnGetConvolutionNdForwardOutputDim(convolution, tensor, filter, 4, dims);
    cudnnGetTensorSizeInBytes(tensor, &bytes);
    return cudnnDestroyFilterDescriptor(filter);
}

static int use_device(void)
{
    void *buffer;
    cudnnHandle_t handle;
    printf("%d ", cudaMalloc(&buffer, 4096));
    printf("%d ", cudaMemcpy((void *)0x1000, (void *)0x2000, 64, cudaMemcpyHostToDevice));
    printf("%d ", cudaGetLastError());
    printf("%d\n", cudnnCreate(&handle));
    return 0;
}

static int pass_bad_size(void)
{
    return cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, -1, 3, 8, 8) !=
           0;
}

/* With a count of 0 it goes on to another descriptor, which is no second try. */
static int try_again(void)
{
    pass_bad_size();
    if (!repeats)
        cudnnCreateTensorDescriptor(&tensor);
    return cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 3, 8, 8);
}

/* cuDNN refuses the rank before it reads the arrays, so the probe must not fault on them. */
static int pass_wild_arrays(void)
{
    errno = EDOM;
    cudnnStatus_t status =
        cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_FLOAT, 99, (int *)0x10000, (int *)0x20000);
    printf("%d %d\n", status, errno == EDOM);
    return 0;
}

static int crash_in_cudnn(void)
{
    return cudnnSetTensorNdDescriptor(tensor, CUDNN_DATA_FLOAT, 4, NULL, NULL);
}

static int pass_reals(void)
{
    cudnnPoolingDescriptor_t pooling;
    cudnnCreatePoolingDescriptor(&pooling);
    cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_PROPAGATE_NAN, 2, 3, 4, 5, 6, 7);
    cudnnPoolingMode_t mode;
    cudnnNanPropagation_t nan;
    int got[6];
    cudnnGetPooling2dDescriptor(pooling, &mode, &nan, &got[0], &got[1], &got[2], &got[3], &got[4],
                                &got[5]);
    cudnnActivationDescriptor_t activation;
    cudnnActivationMode_t kind;
    double ceiling;
    cudnnCreateActivationDescriptor(&activation);
    cudnnSetActivationDescriptor(activation, CUDNN_ACTIVATION_CLIPPED_RELU, nan, 6.5);
    cudnnGetActivationDescriptor(activation, &kind, &nan, &ceiling);
    printf("%d %d %g\n", got[0], got[5], ceiling);
    return 0;
}

static int die_by_sigkill(void)
{
    set_many(tensor);
    return raise(SIGKILL);
}

static void *run_thread(void *unused)
{
    cudnnTensorDescriptor_t own;
    cudnnCreateTensorDescriptor(&own);
    set_many(own);
    return unused;
}

static int use_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, run_thread, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

static int use_fork(void)
{
    int status = 0;
    pid_t child = fork();
    run_thread(NULL);
    if (child)
        waitpid(child, &status, 0);
    return status != 0;
}

/* By then the function takes the probe's short way, which a child has to find anew. */
static int fail_and_fork_late(void)
{
    errno = EDOM;
    set_many(tensor);
    printf("%d ", errno == EDOM);
    printf("%d\n", pass_bad_size());
    fflush(stdout);
    return use_fork();
}

/* Lets a test act on the recorder, and then goes on. */
static int pause_between(void)
{
    for (int i = 0; i < 2; i++) {
        puts("waiting");
        fflush(stdout);
        getchar();
        set_many(tensor);
        repeats = 3;
    }
    cudnnDestroyTensorDescriptor(tensor);
    puts("done");
    return 7;
}

int main(int count, char **words)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } modes[] = {
        {"describe", describe}, {"device", use_device},      {"bad", pass_bad_size},
        {"again", try_again},   {"wild", pass_wild_arrays},  {"crash", crash_in_cudnn},
        {"reals", pass_reals},  {"sigkill", die_by_sigkill}, {"threads", use_threads},
        {"fork", use_fork},     {"pause", pause_between},    {"late", fail_and_fork_late},
    };
    repeats = count > 2 ? strtol(words[2], NULL, 10) : 0;
    cudnnCreateTensorDescriptor(&tensor);
    for (size_t i = 0; count > 1 && i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(words[1], modes[i].name) == 0)
            return modes[i].run();
    }
    return 99;
}
