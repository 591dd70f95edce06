// cuDNN's forward convolution against host loops, and buffers shorter than their descriptors.
#include <cuda_fp16.h>
#include <cudnn.h>
#include <type_traits>

#include "device_array.cuh"

constexpr int BATCH = 2, CHANNELS = 4, HEIGHT = 7, WIDTH = 6, FILTERS = 6, TAPS = 3;

struct Problem {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
    cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
    int groups = 1, pad = 1, stride = 1, dilation = 1;
    double alpha = 1, beta = 0;
    int x_lacks = 0, y_lacks = 0; // elements left out of the buffers

    int output_size(int input_size) const
    {
        return (input_size + 2 * pad - dilation * (TAPS - 1) - 1) / stride + 1;
    }
};

struct Tensor {
    cudnnTensorFormat_t format;
    int n, c, h, w;
    std::vector<double> values;

    // Small multiples of 1/4: every sum is exact, even in half precision.
    Tensor(cudnnTensorFormat_t format, int n, int c, int h, int w)
        : format(format), n(n), c(c), h(h), w(w), values(n * c * h * w)
    {
        for (size_t i = 0; i < values.size(); i++)
            values[i] = (static_cast<int>((i * 7 + i / 5) % 9) - 4) / 4.0;
    }

    double &at(int image, int channel, int row, int column)
    {
        if (format == CUDNN_TENSOR_NHWC)
            return values[((image * h + row) * w + column) * c + channel];
        return values[((image * c + channel) * h + row) * w + column];
    }

    template <typename T> std::vector<T> as(int lacks = 0) const
    {
        return std::vector<T>(values.begin(), values.end() - lacks);
    }
};

static double window_sum(const Problem &p, Tensor &x, Tensor &w, int n, int k, int row, int column)
{
    double sum = 0;
    int first_channel = k / (FILTERS / p.groups) * w.c;
    for (int c = 0; c < w.c; c++) {
        for (int tap = 0; tap < TAPS * TAPS; tap++) {
            int x_row = row * p.stride - p.pad + tap / TAPS * p.dilation;
            int x_column = column * p.stride - p.pad + tap % TAPS * p.dilation;
            int w_tap = p.mode == CUDNN_CONVOLUTION ? TAPS * TAPS - 1 - tap : tap;
            if (x_row >= 0 && x_row < HEIGHT && x_column >= 0 && x_column < WIDTH)
                sum += x.at(n, first_channel + c, x_row, x_column) *
                       w.at(k, c, w_tap / TAPS, w_tap % TAPS);
        }
    }
    return sum;
}

static void convolve_on_host(const Problem &p, Tensor &x, Tensor &w, Tensor &y)
{
    for (int n = 0; n < y.n; n++)
        for (int k = 0; k < y.c; k++)
            for (int row = 0; row < y.h; row++)
                for (int column = 0; column < y.w; column++) {
                    double &out = y.at(n, k, row, column);
                    out = p.alpha * window_sum(p, x, w, n, k, row, column) + p.beta * out;
                }
}

template <typename T> static void convolve(const Problem &p)
{
    Tensor x(p.format, BATCH, CHANNELS, HEIGHT, WIDTH);
    Tensor w(p.format, FILTERS, CHANNELS / p.groups, TAPS, TAPS);
    Tensor y(p.format, BATCH, FILTERS, p.output_size(HEIGHT), p.output_size(WIDTH));
    DeviceArray<T> d_x(x.as<T>(p.x_lacks)), d_w(w.as<T>()), d_y(y.as<T>(p.y_lacks));

    cudnnHandle_t cudnn;
    cudnnTensorDescriptor_t x_desc, y_desc;
    cudnnFilterDescriptor_t w_desc;
    cudnnConvolutionDescriptor_t convolution;
    CHECK(cudnnCreate, &cudnn);
    CHECK(cudnnCreateTensorDescriptor, &x_desc);
    CHECK(cudnnCreateTensorDescriptor, &y_desc);
    CHECK(cudnnCreateFilterDescriptor, &w_desc);
    CHECK(cudnnCreateConvolutionDescriptor, &convolution);
    CHECK(cudnnSetTensor4dDescriptor, x_desc, p.format, p.type, x.n, x.c, x.h, x.w);
    CHECK(cudnnSetTensor4dDescriptor, y_desc, p.format, p.type, y.n, y.c, y.h, y.w);
    CHECK(cudnnSetFilter4dDescriptor, w_desc, p.type, p.format, w.n, w.c, w.h, w.w);
    CHECK(cudnnSetConvolution2dDescriptor, convolution, p.pad, p.pad, p.stride, p.stride,
          p.dilation, p.dilation, p.mode, p.type == CUDNN_DATA_HALF ? CUDNN_DATA_FLOAT : p.type);
    CHECK(cudnnSetConvolutionGroupCount, convolution, p.groups);

    auto algorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    size_t workspace_bytes;
    CHECK(cudnnGetConvolutionForwardWorkspaceSize, cudnn, x_desc, w_desc, convolution, y_desc,
          algorithm, &workspace_bytes);
    DeviceArray<char> workspace(workspace_bytes + 1);
    std::conditional_t<sizeof(T) == 8, double, float> alpha = p.alpha, beta = p.beta;
    CHECK(cudnnConvolutionForward, cudnn, &alpha, x_desc, d_x.data, w_desc, d_w.data, convolution,
          algorithm, workspace.data, workspace_bytes, &beta, y_desc, d_y.data);

    auto result = d_y.download();
    convolve_on_host(p, x, w, y);
    for (size_t i = 0; i < result.size(); i++)
        EXPECT_NEAR(static_cast<double>(result[i]), y.values[i], 1e-6);

    CHECK(cudnnDestroyConvolutionDescriptor, convolution);
    CHECK(cudnnDestroyFilterDescriptor, w_desc);
    CHECK(cudnnDestroyTensorDescriptor, y_desc);
    CHECK(cudnnDestroyTensorDescriptor, x_desc);
    CHECK(cudnnDestroy, cudnn);
}

static void layouts()
{
    convolve<float>({.format = CUDNN_TENSOR_NCHW});
    convolve<float>({.format = CUDNN_TENSOR_NHWC});
}

static void geometry()
{
    convolve<float>({.groups = 2});
    convolve<float>({.mode = CUDNN_CONVOLUTION, .pad = 0, .stride = 2});
    convolve<float>({.pad = 2, .dilation = 2});
}

static void types()
{
    convolve<__half>({.type = CUDNN_DATA_HALF});
    convolve<double>({.type = CUDNN_DATA_DOUBLE, .alpha = 0.25});
}

static void blending()
{
    convolve<float>({.alpha = 2, .beta = -0.5});
}

static void short_input()
{
    convolve<float>({.x_lacks = faulty ? WIDTH : 0});
}

static void short_output()
{
    convolve<float>({.y_lacks = faulty ? WIDTH : 0});
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"layouts", layouts},   {"geometry", geometry},       {"types", types},
        {"blending", blending}, {"short_input", short_input}, {"short_output", short_output},
    };
    return run_case(argc, argv, cases);
}
