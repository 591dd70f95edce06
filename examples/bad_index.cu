// Scatters pixels into an image and blurs it with cuDNN. One index is bad, but the error that the
// program prints comes from the convolution. With any argument, the indices are all good.
//
//     nvcc -cudart shared -lineinfo bad_index.cu -lcudnn -o bad_index
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <cudnn.h>

constexpr int SIDE = 16, PIXELS = SIDE * SIDE, BLURRED_SIDE = SIDE - 2;

#define CHECK(function, ...) check(function(__VA_ARGS__), #function)

static void check(cudaError_t status, const char *function)
{
    if (status != cudaSuccess) {
        fprintf(stderr, "%s failed: %s\n", function, cudaGetErrorString(status));
        exit(1);
    }
}

static void check(cudnnStatus_t status, const char *function)
{
    if (status != CUDNN_STATUS_SUCCESS) {
        fprintf(stderr, "%s failed: %s\n", function, cudnnGetErrorString(status));
        exit(1);
    }
}

__global__ void scatter(float *out, const int *index, const float *values, int count)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        out[index[i]] = values[i]; // fault: scatter
}

static void blur(cudnnHandle_t cudnn, const float *image, const float *weights, float *blurred)
{
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    CHECK(cudnnCreateTensorDescriptor, &x);
    CHECK(cudnnCreateTensorDescriptor, &y);
    CHECK(cudnnCreateFilterDescriptor, &w);
    CHECK(cudnnCreateConvolutionDescriptor, &convolution);
    CHECK(cudnnSetTensor4dDescriptor, x, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, SIDE, SIDE);
    CHECK(cudnnSetTensor4dDescriptor, y, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, BLURRED_SIDE,
          BLURRED_SIDE);
    CHECK(cudnnSetFilter4dDescriptor, w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 3, 3);
    CHECK(cudnnSetConvolution2dDescriptor, convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
          CUDNN_DATA_FLOAT);

    float one = 1, zero = 0;
    CHECK(cudnnConvolutionForward, cudnn, &one, x, image, w, weights, convolution,
          CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0, &zero, y, blurred);

    cudnnDestroyConvolutionDescriptor(convolution);
    cudnnDestroyFilterDescriptor(w);
    cudnnDestroyTensorDescriptor(y);
    cudnnDestroyTensorDescriptor(x);
}

static bool matches_host(const int *index, const float *values, const float *weights,
                         const float *blurred)
{
    float image[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        image[index[i]] = values[i];
    for (int row = 0; row < BLURRED_SIDE; row++) {
        for (int column = 0; column < BLURRED_SIDE; column++) {
            float sum = 0;
            for (int tap = 0; tap < 9; tap++)
                sum += weights[tap] * image[(row + tap / 3) * SIDE + column + tap % 3];
            if (!(fabsf(sum - blurred[row * BLURRED_SIDE + column]) < 1e-3f))
                return false;
        }
    }
    return true;
}

int main(int argc, char **)
{
    int index[PIXELS];
    float values[PIXELS], blurred[BLURRED_SIDE * BLURRED_SIDE];
    float weights[9] = {.0625f, .125f, .0625f, .125f, .25f, .125f, .0625f, .125f, .0625f};
    for (int i = 0; i < PIXELS; i++) {
        index[i] = i * 7 % PIXELS;
        values[i] = i;
    }
    if (argc == 1)
        index[137] = 2000000000;

    cudnnHandle_t cudnn;
    int *d_index;
    float *d_values, *d_weights, *d_image, *d_blurred;
    CHECK(cudaMalloc, &d_index, sizeof index);
    CHECK(cudaMalloc, &d_values, sizeof values);
    CHECK(cudaMalloc, &d_weights, sizeof weights);
    CHECK(cudaMalloc, &d_image, PIXELS * sizeof(float));
    CHECK(cudaMalloc, &d_blurred, sizeof blurred);
    CHECK(cudnnCreate, &cudnn);
    CHECK(cudaMemcpy, d_index, index, sizeof index, cudaMemcpyHostToDevice);
    CHECK(cudaMemcpy, d_values, values, sizeof values, cudaMemcpyHostToDevice);
    CHECK(cudaMemcpy, d_weights, weights, sizeof weights, cudaMemcpyHostToDevice);

    scatter<<<PIXELS / 64, 64>>>(d_image, d_index, d_values, PIXELS);
    blur(cudnn, d_image, d_weights, d_blurred);
    CHECK(cudaMemcpy, blurred, d_blurred, sizeof blurred, cudaMemcpyDeviceToHost);

    CHECK(cudnnDestroy, cudnn);
    void *buffers[] = {d_index, d_values, d_weights, d_image, d_blurred};
    for (void *buffer : buffers)
        CHECK(cudaFree, buffer);

    bool right = matches_host(index, values, weights, blurred);
    puts(right ? "ok" : "wrong result");
    return right ? 0 : 3;
}
