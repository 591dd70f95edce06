/* Calls for the real cuDNN to log. There is no device and so no handle, but it logs first. */
#ifndef CUDNN_HEADER
#define CUDNN_HEADER <cudnn.h>
#endif
#include CUDNN_HEADER
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

/* Some calls crash on a NULL handle. */
#define APART(call) (fork() ? (void)wait(NULL) : (signal(SIGSEGV, _exit), (call), _exit(0)))

static void *const X = (void *)0x7f0000000000, *const W = (void *)0x7f0000100000,
                   *const Y = (void *)0x7f0000200000;
static const float one = 1, half = 0.5f;

static cudnnTensorDescriptor_t tensor(int n, int c, int h, int w)
{
    cudnnTensorDescriptor_t made;
    cudnnCreateTensorDescriptor(&made);
    cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n, c, h, w);
    return made;
}

static void legacy(void)
{
    cudnnTensorDescriptor_t x = tensor(2, 8, 9, 9), y = tensor(2, 4, 5, 9);
    cudnnTensorDescriptor_t pooled = tensor(2, 8, 4, 4), scale = tensor(1, 8, 1, 1);
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
    cudnnCreateFilterDescriptor(&w);
    cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 4, 4, 3, 1);
    cudnnCreateConvolutionDescriptor(&convolution);
    cudnnSetConvolution2dDescriptor(convolution, 1, 0, 2, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                    CUDNN_DATA_FLOAT);
    cudnnSetConvolutionGroupCount(convolution, 2);
    cudnnCreatePoolingDescriptor(&pooling);
    cudnnSetPooling2dDescriptor(pooling, CUDNN_POOLING_MAX, CUDNN_NOT_PROPAGATE_NAN, 2, 2, 0, 0, 2,
                                2);
    APART(cudnnConvolutionForward(NULL, &one, x, X, w, W, convolution, 0, NULL, 0, &half, y, Y));
    APART(
        cudnnConvolutionBackwardData(NULL, &one, w, W, y, Y, convolution, 0, NULL, 0, &half, x, X));
    APART(cudnnPoolingForward(NULL, pooling, &one, x, X, &half, pooled, Y));
    APART(cudnnBatchNormalizationForwardInference(NULL, CUDNN_BATCHNORM_SPATIAL, &one, &half, x, X,
                                                  x, Y, scale, W, W, W, W, 1e-3));
    cudnnDestroyFilterDescriptor(w);
}

#if CUDNN_MAJOR >= 8
#define SET(descriptor, name, type, c_type, ...)                                                   \
    cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_##name, CUDNN_TYPE_##type,                     \
                             sizeof((c_type[]){__VA_ARGS__}) / sizeof(c_type),                     \
                             (c_type[]){__VA_ARGS__})
#define NUMBERS(descriptor, name, ...) SET(descriptor, name, INT64, int64_t, __VA_ARGS__)
#define CHILD(descriptor, name, child) SET(descriptor, name, BACKEND_DESCRIPTOR, void *, child)

static void *blank(cudnnBackendDescriptorType_t type)
{
    cudnnBackendDescriptor_t made;
    cudnnBackendCreateDescriptor(type, &made);
    return made;
}

static void *port(int64_t uid, int64_t n, int64_t c, int64_t side)
{
    void *made = blank(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    NUMBERS(made, TENSOR_DIMENSIONS, n, c, side, side);
    NUMBERS(made, TENSOR_STRIDES, c * side * side, side * side, side, 1);
    NUMBERS(made, TENSOR_UNIQUE_ID, uid);
    NUMBERS(made, TENSOR_BYTE_ALIGNMENT, 16);
    cudnnBackendFinalize(made);
    return made;
}

static void backend(void)
{
    void *x = port(1, 2, 8, 6), *w = port(2, 4, 8, 3), *y = port(3, 2, 4, 4);
    void *geometry = blank(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
    NUMBERS(geometry, CONVOLUTION_SPATIAL_DIMS, 2);
    NUMBERS(geometry, CONVOLUTION_DILATIONS, 1, 1);
    NUMBERS(geometry, CONVOLUTION_FILTER_STRIDES, 1, 1);
    NUMBERS(geometry, CONVOLUTION_PRE_PADDINGS, 0, 0);
    NUMBERS(geometry, CONVOLUTION_POST_PADDINGS, 0, 0);
    cudnnBackendFinalize(geometry);
    void *operation = blank(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    CHILD(operation, OPERATION_CONVOLUTION_FORWARD_CONV_DESC, geometry);
    CHILD(operation, OPERATION_CONVOLUTION_FORWARD_X, x);
    CHILD(operation, OPERATION_CONVOLUTION_FORWARD_W, w);
    CHILD(operation, OPERATION_CONVOLUTION_FORWARD_Y, y);
    cudnnBackendFinalize(operation);
    void *graph = blank(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    CHILD(graph, OPERATIONGRAPH_OPS, operation);
    void *engine = blank(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    CHILD(engine, ENGINE_OPERATION_GRAPH, graph);
    NUMBERS(engine, ENGINE_GLOBAL_INDEX, 0);
    void *config = blank(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    CHILD(config, ENGINECFG_ENGINE, engine);
    void *plan = blank(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    CHILD(plan, EXECUTION_PLAN_ENGINE_CONFIG, config);
    void *pack = blank(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    NUMBERS(pack, VARIANT_PACK_UNIQUE_IDS, 1, 2, 3);
    SET(pack, VARIANT_PACK_DATA_POINTERS, VOID_PTR, void *, X, W, Y);
    cudnnBackendFinalize(pack);
    APART(cudnnBackendExecute(NULL, plan, pack));
}
#endif

int main(void)
{
    legacy();
#if CUDNN_MAJOR >= 8
    backend();
#endif
    return 0;
}
