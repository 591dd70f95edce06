// Jobs to slice, dump, minimize and redact. Run as `JOB CASE NUMBER`.
#include <cassert>
#include <cstdint>
#include <cudnn.h>

#include "../../include/culprit.h"
#include "../jobs/job.cuh"

enum {
    N = 64,
    WILD = 2000000000
};

template <typename T> static T *upload(const std::vector<T> &values)
{
    T *buffer;
    CHECK(cudaMalloc, &buffer, values.size() * sizeof(T));
    CHECK(cudaMemcpy, buffer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return buffer;
}

template <typename T> static void save(const char *name, const std::vector<T> &values)
{
    FILE *file = fopen(name, "wb");
    fwrite(values.data(), sizeof(T), values.size(), file);
    fclose(file);
}

__global__ void gather(float *out, const float *table, const int *index)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] += table[index[i]];
}

#ifndef INDEX_ELSEWHERE
#include "make_index.cu"
#else
void launch_make_index(int *index, int wild_at);
#endif

// A megabyte of weights, many steps, and one bad index in the last batch.
static void training(int calls)
{
    srandom(1);
    std::vector<float> weights(400000);
    for (float &weight : weights)
        weight = random();
    float *table = upload(weights), *out = upload(std::vector<float>(N));
    std::vector<int> batch(N);
    int *index = upload(batch);
    for (int step = 0, steps = calls / 4; step <= steps; step++) {
        for (int &each : batch)
            each = random() % weights.size();
        batch[17] = step == steps ? WILD : batch[17];
        CHECK(cudaMemcpy, index, batch.data(), N * sizeof(int), cudaMemcpyHostToDevice);
        gather<<<2, N / 2>>>(out, table, index);
        cudaGetLastError();
        CHECK(cudaDeviceSynchronize);
    }
}

__global__ void spin(unsigned *state, unsigned long long rounds)
{
    unsigned value = state[threadIdx.x];
    for (unsigned long long i = 0; i < (unsigned)rounds; i++)
        value = value * value + 1;
    if (value == ~0U) // never, so the blocks do not race
        state[threadIdx.x] = value;
}

// A test makes `spin` endless in the trace. With 1, the index depends on it; with 2, none is bad.
static void spinning(int variant)
{
    float *table = upload(sequence<float>(N)), *out = upload(std::vector<float>(N));
    int *index = upload(sequence<int>(N));
    unsigned *state = variant == 1 ? (unsigned *)index : upload(sequence<unsigned>(N));
    launch_make_index(index, variant == 2 ? -1 : 9);
    spin<<<64, N>>>(state, 0x5350494e00000000);
    for (int i = 0; i < 3; i++)
        gather<<<1, 8>>>(out, table, index);
    CHECK(cudaDeviceSynchronize);
    gather<<<1, N>>>(out, table, index);
    CHECK(cudaDeviceSynchronize);
}

__device__ int bias[N];

__global__ void mix(int *to, const int *a, const int *b)
{
    to[threadIdx.x] = (a[threadIdx.x] * 3 + b[threadIdx.x] + bias[threadIdx.x]) % N;
}

__global__ void bump_bias(const int *by)
{
    bias[threadIdx.x] = (bias[threadIdx.x] + by[threadIdx.x]) % N;
}

struct Pair {
    int *to;
    long padding;
    const int *from;
};

__global__ void add_half(Pair pair)
{
    pair.to[threadIdx.x] = (pair.to[threadIdx.x] + pair.from[threadIdx.x]) % N;
}

__global__ void point(int **table, int *to, int *from)
{
    table[0] = to, table[1] = from;
}

__global__ void add_through(int *const *table)
{
    table[0][threadIdx.x] = (table[0][threadIdx.x] + table[1][threadIdx.x] + 1) % N;
}

__global__ void poke(int *out, const int *index, int thread, int stride)
{
    int i = threadIdx.x;
    out[i == thread ? N + (index[i] + bias[i]) * stride + stride : i] = 0;
}

// While it is open, the stream's work goes into a graph, which runs when it is closed.
struct Capture {
    cudaStream_t stream;
    bool is_open;

    void open()
    {
        if (!is_open)
            CHECK(cudaStreamBeginCapture, stream, cudaStreamCaptureModeGlobal);
        is_open = true;
    }

    void close()
    {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        if (!is_open)
            return;
        is_open = false;
        CHECK(cudaStreamEndCapture, stream, &graph);
        CHECK(cudaGraphInstantiate, &executable, graph, 0);
        CHECK(cudaGraphDestroy, graph);
        CHECK(cudaGraphLaunch, executable, stream);
    }
};

// Seeded steps of every kind, which the host mirrors. The last one leaves its buffer.
// Half of the seeds have graphs, and half of those fail inside one.
static void random_steps(int seed)
{
    enum {
        BUFFERS = 6
    };
    srandom(seed + 1);
    std::vector<int> host[BUFFERS], host_bias(N);
    int *device[BUFFERS], **table = upload(std::vector<int *>(2));
    cudaStream_t stream;
    CHECK(cudaStreamCreate, &stream);
    Capture capture = {stream, false};
    for (int i = 0; i < BUFFERS; i++)
        device[i] = upload(host[i] = sequence<int>(N, 0, i % 2));
    for (int steps = 10 + random() % 60; steps--;) {
        int t = random() % BUFFERS, a = (t + 1 + random() % (BUFFERS - 1)) % BUFFERS;
        int b = random() % BUFFERS, start = random() % (N / 2), count = 1 + random() % (N / 2);
        int kind = random() % 10, *pair[] = {device[t], device[a]};
        if (kind == 0 || kind == 3 || kind == 5 || kind == 7)
            capture.close();
        else if (seed % 8 >= 4 && random() % 2)
            capture.open();
        cudaStream_t on = random() % 2 || capture.is_open ? stream : 0;
        std::vector<int> &to = host[t];
        if (kind == 0) {
            for (int i = 0; i < count; i++)
                to[start + i] = random() % N;
            CHECK(cudaMemcpy, device[t] + start, &to[start], count * 4, cudaMemcpyHostToDevice);
        } else if (kind == 1) {
            memset(&to[start], 0, count * 4);
            CHECK(cudaMemsetAsync, device[t] + start, 0, count * 4, on);
        } else if (kind == 2) {
            memcpy(&to[start], &host[a][0], count * 4);
            CHECK(cudaMemcpyAsync, device[t] + start, device[a], count * 4, cudaMemcpyDefault, on);
        } else if (kind == 3) {
            CHECK(cudaFree, device[t]);
            device[t] = upload(to = host[a]);
        } else if (kind == 4) {
            for (int i = 0; i < N; i++)
                host_bias[i] = (host_bias[i] + host[a][i]) % N;
            bump_bias<<<1, N, 0, on>>>(device[a]);
        } else if (kind == 5) {
            CHECK(cudaMemcpyToSymbol, bias, &(host_bias = host[a])[0], N * 4);
        } else if (kind == 6) {
            for (int i = 0; i < N / 2; i++)
                to[start + i] = (to[start + i] + host[a][i]) % N;
            add_half<<<1, N / 2, 0, on>>>({device[t] + start, 0, device[a]});
        } else if (kind == 7) {
            for (int i = 0; i < N; i++)
                to[i] = (to[i] + host[a][i] + 1) % N;
            if (random() % 2)
                point<<<1, 1, 0, on>>>(table, pair[0], pair[1]);
            else
                CHECK(cudaMemcpy, table, pair, sizeof pair, cudaMemcpyHostToDevice);
            add_through<<<1, N, 0, on>>>(table);
        } else {
            for (int i = 0; i < N; i++)
                to[i] = (host[a][i] * 3 + host[b][i] + host_bias[i]) % N;
            mix<<<1, N, 0, on>>>(device[t], device[a], device[b]);
        }
        if (random() % 4 == 0 && !capture.is_open)
            CHECK(cudaDeviceSynchronize);
    }
    int source = 1 + random() % (BUFFERS - 1), thread = random() % N;
    int stride = seed % 2 ? 1 << 23 : 1;
    save("index.bin", host[source]);
    save("bias.bin", host_bias);
    printf("%ld\n", 4L * (N + (host[source][thread] + host_bias[thread]) * stride + stride));
    if (seed % 8 >= 6)
        capture.open();
    else
        capture.close();
    poke<<<1, N, 0, capture.is_open ? stream : 0>>>(device[0], device[source], thread, stride);
    capture.close();
    CHECK(cudaDeviceSynchronize);
}

// Its output is fp16, channels last, and padded.
static void convolution(int)
{
    const uint16_t halves[] = {0xc000, 0xbc00, 0x3800, 0x3c00, 0x4200};
    std::vector<uint16_t> x(2 * 3 * 5 * 4), w(2 * 3 * 2 * 2);
    for (size_t i = 0; i < x.size(); i++)
        x[i] = halves[i * 7 % 5];
    for (size_t i = 0; i < w.size(); i++)
        w[i] = halves[i * i % 7 % 5];
    save("x.bin", x);
    save("w.bin", w);
    cudnnHandle_t cudnn;
    cudnnTensorDescriptor_t x_desc, y_desc;
    cudnnFilterDescriptor_t w_desc;
    cudnnConvolutionDescriptor_t conv;
    void *y;
    float one = 1, zero = 0;
    CHECK(cudaMalloc, &y, 2 * 2 * 48);
    CHECK(cudnnCreate, &cudnn);
    CHECK(cudnnCreateTensorDescriptor, &x_desc);
    CHECK(cudnnCreateTensorDescriptor, &y_desc);
    CHECK(cudnnCreateFilterDescriptor, &w_desc);
    CHECK(cudnnCreateConvolutionDescriptor, &conv);
    CHECK(cudnnSetTensor4dDescriptor, x_desc, CUDNN_TENSOR_NCHW, CUDNN_DATA_HALF, 2, 3, 5, 4);
    CHECK(cudnnSetTensor4dDescriptorEx, y_desc, CUDNN_DATA_HALF, 2, 2, 4, 3, 48, 1, 12, 4);
    CHECK(cudnnSetFilter4dDescriptor, w_desc, CUDNN_DATA_HALF, CUDNN_TENSOR_NCHW, 2, 3, 2, 2);
    CHECK(cudnnSetConvolution2dDescriptor, conv, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
          CUDNN_DATA_FLOAT);
    CHECK(cudnnConvolutionForward, cudnn, &one, x_desc, upload(x), w_desc, upload(w), conv,
          CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, nullptr, 0, &zero, y_desc, y);
    CHECK(cudaDeviceSynchronize);
}

__constant__ char motto[32];

struct Padded {
    int limit;
    char leftovers[28];
};

__global__ void check_labels(const int *labels, const char *notes, Padded padded)
{
    if (notes[threadIdx.x] == motto[0] + 1)
        printf("PLANTED_format %d\n", padded.leftovers[threadIdx.x]);
    assert(labels[threadIdx.x] < padded.limit && "PLANTED_condition");
}

static __attribute__((noinline)) void PLANTED_function_(int label)
{
    std::vector<char> notes(600000);
    for (size_t i = 0; i < notes.size(); i++)
        notes[i] = "PLANTED_tensor__"[i % 16];
    char *pinned, *on_device = upload(notes);
    CHECK(cudaMallocHost, &pinned, 64);
    strcpy(pinned, "PLANTED_pinned");
    CHECK(cudaMemcpyAsync, on_device, pinned, 64, cudaMemcpyHostToDevice);
    CHECK(cudaMemcpyToSymbol, motto, "PLANTED_variable", 17);
    culprit_mark("PLANTED_mark");
    fprintf(stderr, "RuntimeError: PLANTED_output\n");
    std::vector<int> labels = sequence<int>(N);
    check_labels<<<1, N>>>(upload(labels), on_device, {N, "PLANTED_padding"});
    labels[17] = label;
    check_labels<<<1, N>>>(upload(labels), on_device, {N, "PLANTED_padding"});
    CHECK(cudaDeviceSynchronize);
}

int main(int, char **words)
{
    const struct {
        const char *name;
        void (*run)(int);
    } cases[] = {{"training", training},
                 {"spinning", spinning},
                 {"random", random_steps},
                 {"convolution", convolution},
                 {"secrets", PLANTED_function_}};
    for (auto each : cases) {
        if (strcmp(words[1], each.name) == 0) {
            each.run(atoi(words[2]));
            return 0;
        }
    }
    return 2;
}
