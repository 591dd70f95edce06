// Jobs that outrun a small budget. Usage: long_jobs CASE COUNT [faulty]
#include <cuda_runtime.h>
#include <cudnn.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

static long count;
static bool faulty;
const int N = 32, WILD = 2000000000;

#define CHECK(call)                                                                                \
    do {                                                                                           \
        if (int status = (call)) {                                                                 \
            printf("%s failed with %d\n", #call, status);                                          \
            exit(3);                                                                               \
        }                                                                                          \
    } while (0)

__device__ int steps_taken;
__constant__ int stride;

__global__ void step(int *counter)
{
    ++*counter;
}

__global__ void step_variable()
{
    steps_taken++;
}

__global__ void scatter(float *out, const int *indices)
{
    out[indices[threadIdx.x]] = 1; // fault: scatter
}

// Goes wild only if every earlier step has been counted.
__global__ void write_at_count(float *out, const int *counter, int expected, int distance)
{
    out[*counter == expected ? distance : 0] = 1; // fault: write_at_count
}

__global__ void write_at_variable(float *out, int expected)
{
    out[steps_taken == expected ? stride : 0] = 1; // fault: write_at_variable
}

template <typename T> static T *on_device(const std::vector<T> &values)
{
    T *buffer;
    CHECK(cudaMalloc(&buffer, values.size() * sizeof(T)));
    CHECK(cudaMemcpy(buffer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return buffer;
}

static std::vector<float> noise(size_t size, unsigned long long seed)
{
    std::vector<float> values(size);
    for (float &value : values) {
        seed = seed * 6364136223846793005 + 1442695040888963407;
        value = (int)(seed >> 32) / 2147483648.0f;
    }
    return values;
}

static int *make_indices(size_t size = N)
{
    std::vector<int> indices(size);
    for (size_t i = 0; i < size; i++)
        indices[i] = i * 7 % N;
    indices[size - 5] = faulty ? WILD : 0;
    return on_device(indices) + size - N;
}

static void take_steps(long steps, cudaStream_t stream = 0)
{
    static int *counter = on_device<int>({0});
    for (long i = 0; i < steps; i++)
        step<<<1, 1, 0, stream>>>(counter);
}

static float *out;

static void end_with_scatter(const int *indices)
{
    scatter<<<1, N>>>(out, indices);
    CHECK(cudaDeviceSynchronize());
}

static void old_indices()
{
    int *indices = make_indices();
    take_steps(count);
    end_with_scatter(indices);
}

static void variables()
{
    int distance = faulty ? WILD : 1;
    CHECK(cudaMemcpyToSymbol(stride, &distance, sizeof distance));
    for (long i = 0; i < count; i++)
        step_variable<<<1, 1>>>();
    write_at_variable<<<1, 1>>>(out, count);
    CHECK(cudaDeviceSynchronize());
}

// A checkpoint that missed a step on either stream, or saw one twice, would hide the fault.
static void two_threads()
{
    int *counters[2];
    std::thread threads[2];
    std::atomic<long> claimed{0};
    int taken[2] = {0, 0};
    for (int i = 0; i < 2; i++) {
        counters[i] = on_device<int>({0});
        threads[i] = std::thread([&, i] {
            cudaStream_t stream;
            CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
            for (; claimed++ < count; taken[i]++)
                step<<<1, 1, 0, stream>>>(counters[i]);
            CHECK(cudaStreamSynchronize(stream));
        });
    }
    for (std::thread &thread : threads)
        thread.join();
    for (int i = 0; i < 2; i++)
        write_at_count<<<1, 1>>>(out, counters[i], taken[i], faulty ? i ? WILD : N : 0);
    CHECK(cudaDeviceSynchronize());
}

// The floats are many times the budget, and the indices are neither small nor recent.
static void crowded()
{
    int *indices = make_indices(600 << 10);
    for (int i = 0; i < 4; i++)
        on_device(noise(1 << 20, i));
    take_steps(count);
    end_with_scatter(indices);
}

static void uploads()
{
    int *indices = make_indices();
    float *batch = on_device(noise(64 << 10, 0));
    for (long i = 1; i <= count; i++) {
        CHECK(cudaMemcpy(batch, noise(64 << 10, i).data(), 256 << 10, cudaMemcpyHostToDevice));
        take_steps(1);
    }
    end_with_scatter(indices);
}

static void large_uploads()
{
    std::vector<float> pixels = noise(4 << 20, 0);
    std::vector<int> chosen(1 << 20, 1);
    float *batch = on_device(pixels);
    int *indices = nullptr;
    for (long i = 1; i < count; i++)
        CHECK(cudaMemcpy(batch, pixels.data(), 16 << 20, cudaMemcpyHostToDevice));
    for (int i = 0; i < 8; i++) {
        chosen[7] = faulty && i == 7 ? WILD : i;
        indices = on_device(chosen);
    }
    end_with_scatter(indices);
}

static void freed_long_ago()
{
    int *indices = on_device(std::vector<int>(N));
    float *large;
    CHECK(cudaMalloc(&large, 4 << 20));
    if (faulty)
        CHECK(cudaFree(large));
    take_steps(count);
    out = large;
    end_with_scatter(indices);
}

struct Softmax {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t shape;
    cudaStream_t stream;
    float *x = on_device(noise(N, 1)), one = 1, zero = 0;

    Softmax()
    {
        CHECK(cudnnCreate(&handle));
        CHECK(cudaStreamCreate(&stream));
        CHECK(cudnnSetStream(handle, stream));
        CHECK(cudnnCreateTensorDescriptor(&shape));
        resize(N);
    }
    void resize(int size)
    {
        CHECK(
            cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, size, 1, 1));
    }
    int run(cudnnTensorDescriptor_t other = nullptr)
    {
        return cudnnSoftmaxForward(handle, CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_CHANNEL, &one,
                                   shape, x, &zero, other ? other : shape, out);
    }
    void fail()
    {
        cudnnTensorDescriptor_t other;
        CHECK(cudnnCreateTensorDescriptor(&other));
        CHECK(cudnnSetTensor4dDescriptor(other, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 3, 1, 1));
        printf("status %d\n", run(other));
    }
};

// Objects come and go all the time, and those from the start are used at the end.
static void objects()
{
    Softmax softmax;
    cudaEvent_t event;
    CHECK(cudaEventCreate(&event));
    for (int size = 1; size < 100; size++)
        softmax.resize(size);
    softmax.resize(faulty ? N + 8 : N);
    for (long i = 0; i < count; i++) {
        cudnnTensorDescriptor_t shape;
        cudaEvent_t brief;
        void *scratch;
        CHECK(cudnnCreateTensorDescriptor(&shape));
        CHECK(cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 2));
        CHECK(cudaEventCreate(&brief));
        CHECK(cudaMalloc(&scratch, 256 + i % 7 * 512));
        take_steps(1, softmax.stream);
        CHECK(cudaFree(scratch));
        CHECK(cudaEventDestroy(brief));
        CHECK(cudnnDestroyTensorDescriptor(shape));
    }
    CHECK(softmax.run());
    CHECK(cudaEventRecord(event, softmax.stream));
    CHECK(cudaEventSynchronize(event));
}

static void leaks()
{
    int *indices = make_indices();
    for (long i = 0; i < count; i++) {
        cudnnTensorDescriptor_t shape;
        CHECK(cudnnCreateTensorDescriptor(&shape));
        CHECK(
            cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, i + 1));
        take_steps(1);
    }
    end_with_scatter(indices);
}

static void second_card()
{
    CHECK(cudaSetDevice(1));
    CHECK(cudaMalloc(&out, N * sizeof(float)));
    int *indices = make_indices();
    for (int i = 0; i < 100; i++)
        CHECK(cudaSetDevice(i % 2));
    take_steps(count);
    end_with_scatter(indices);
}

static void carries_on()
{
    int *indices = make_indices();
    take_steps(count);
    scatter<<<1, N>>>(out, indices);
    printf("status %d\n", cudaDeviceSynchronize());
    take_steps(2 * count);
    exit(3);
}

static void refused_and_carries_on()
{
    Softmax softmax;
    take_steps(count);
    softmax.fail();
    take_steps(2 * count);
    exit(3);
}

static void gets_over_it()
{
    Softmax softmax;
    int *indices = make_indices();
    for (int i = 0; i < 4; i++) {
        softmax.fail();
        CHECK(softmax.run());
        take_steps(count / 2);
    }
    scatter<<<1, N>>>(out, indices);
    printf("status %d\n", cudaDeviceSynchronize());
    take_steps(count);
    exit(3);
}

static void graph()
{
    int *indices = make_indices();
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t kept, brief;
    CHECK(cudaStreamCreate(&stream));
    take_steps(1);
    for (long i = 0; i <= count / 8; i++) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        if (i)
            take_steps(2, stream);
        else
            scatter<<<1, N, 0, stream>>>(out, indices);
        CHECK(cudaStreamEndCapture(stream, &graph));
        CHECK(cudaGraphInstantiate(i ? &brief : &kept, graph, 0));
        CHECK(cudaGraphDestroy(graph));
        if (i) {
            CHECK(cudaGraphLaunch(brief, stream));
            CHECK(cudaGraphExecDestroy(brief));
        }
    }
    CHECK(cudaGraphLaunch(kept, stream));
    CHECK(cudaDeviceSynchronize());
}

int main(int argc, char **argv)
{
#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name                                                                                \
    }
    const struct {
        const char *name;
        void (*run)();
    } cases[] = {CASE(old_indices), CASE(variables),    CASE(two_threads),
                 CASE(crowded),     CASE(uploads),      CASE(freed_long_ago),
                 CASE(objects),     CASE(leaks),        CASE(second_card),
                 CASE(carries_on),  CASE(gets_over_it), CASE(refused_and_carries_on),
                 CASE(graph),       CASE(large_uploads)};
    for (const auto &each : cases) {
        if (argc < 3 || strcmp(argv[1], each.name) != 0)
            continue;
        count = atol(argv[2]);
        faulty = argc > 3;
        CHECK(cudaMalloc(&out, N * sizeof(float)));
        each.run();
        puts("ok");
        return 0;
    }
    return 2;
}
