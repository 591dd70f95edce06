// Healthy: copies, fills, symbols, streams, events and host threads.
#include <thread>

#include "device_array.cuh"

constexpr int COUNT = 96;
constexpr size_t BYTES = COUNT * sizeof(int);

__device__ int launches = 40;
__device__ int table[COUNT];
__constant__ int factors[4] = {2, 3, 5, 7};

__global__ void multiply_add(int *values, int factor, int term)
{
    values[threadIdx.x] = values[threadIdx.x] * factor + term;
}

// Values used as indices, so that a replay with wrong or missing bytes cannot come out clean.
__global__ void gather(int *out, const int *values, const int *index)
{
    out[threadIdx.x] = values[index[threadIdx.x]];
}

__global__ void scale_table()
{
    table[threadIdx.x] *= factors[threadIdx.x % 4];
    if (threadIdx.x == 0)
        launches++;
}

static void copies()
{
    DeviceArray<int> values(sequence(COUNT, 100)), index(COUNT), out(COUNT);
    DeviceArray<int> reversed(sequence(COUNT, COUNT - 1, -1));
    CHECK(cudaMemset, index.data, 0x7f, BYTES);
    CHECK(cudaMemcpy, index.data, reversed.data, BYTES / 2, cudaMemcpyDeviceToDevice);
    CHECK(cudaMemset, index.data + COUNT / 2, 0, BYTES / 2);
    int five = 5;
    CHECK(cudaMemcpy, index.data + COUNT - 1, &five, sizeof five, cudaMemcpyDefault);
    CHECK(cudaMemcpy, index.data, &five, 0, cudaMemcpyHostToDevice);
    gather<<<1, COUNT>>>(out.data, values.data, index.data);
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], 100 + (i < COUNT / 2 ? COUNT - 1 - i : i == COUNT - 1 ? 5 : 0));
}

static void symbols()
{
    int eleven = 11, host_factors[] = {2, 3, 11, 7}, host_launches;
    auto values = sequence<int>(COUNT);
    CHECK(cudaMemcpyToSymbol, table, values.data(), BYTES);
    CHECK(cudaMemcpyToSymbol, factors, &eleven, sizeof eleven, 2 * sizeof(int));
    scale_table<<<1, COUNT>>>();

    void *address;
    size_t size;
    CHECK(cudaGetSymbolAddress, &address, table);
    CHECK(cudaGetSymbolSize, &size, table);
    EXPECT_EQUAL(size, BYTES);
    multiply_add<<<1, COUNT>>>(static_cast<int *>(address), 1, 9);
    CHECK(cudaMemcpyFromSymbol, values.data(), table, BYTES);
    CHECK(cudaMemcpyFromSymbol, &host_launches, launches, sizeof host_launches);
    EXPECT_EQUAL(host_launches, 41);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(values[i], i * host_factors[i % 4] + 9);
}

static void streams()
{
    DeviceArray<int> values(sequence<int>(COUNT));
    CHECK(cudaDeviceSynchronize);
    cudaStream_t first, second;
    cudaEvent_t doubled, finished;
    CHECK(cudaStreamCreate, &first);
    CHECK(cudaStreamCreateWithFlags, &second, cudaStreamNonBlocking);
    CHECK(cudaEventCreate, &doubled);
    CHECK(cudaEventCreateWithFlags, &finished, cudaEventDisableTiming);

    multiply_add<<<1, COUNT, 0, first>>>(values.data, 2, 1);
    CHECK(cudaEventRecord, doubled, first);
    CHECK(cudaStreamWaitEvent, second, doubled, 0);
    multiply_add<<<1, COUNT, 0, second>>>(values.data, 3, 0);
    CHECK(cudaMemsetAsync, values.data, 0, sizeof(int), second);
    CHECK(cudaEventRecord, finished, second);
    CHECK(cudaEventSynchronize, finished);
    CHECK(cudaStreamQuery, second);
    auto result = values.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], i ? (2 * i + 1) * 3 : 0);

    CHECK(cudaEventDestroy, doubled);
    CHECK(cudaEventDestroy, finished);
    CHECK(cudaStreamDestroy, first);
    CHECK(cudaStreamDestroy, second);
}

static void pinned()
{
    DeviceArray<int> values(COUNT), index(COUNT), out(COUNT);
    int *host;
    cudaStream_t stream;
    CHECK(cudaMallocHost, &host, 3 * BYTES);
    CHECK(cudaStreamCreate, &stream);
    int *host_values = host, *host_index = host + COUNT, *result = host + 2 * COUNT;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++) {
            host_values[i] = i * i;
            host_index[i] = (i + round) % COUNT;
        }
        CHECK(cudaMemcpyAsync, values.data, host_values, BYTES, cudaMemcpyHostToDevice, stream);
        CHECK(cudaMemcpyAsync, index.data, host_index, BYTES, cudaMemcpyHostToDevice, stream);
        gather<<<1, COUNT, 0, stream>>>(out.data, values.data, index.data);
        CHECK(cudaMemcpyAsync, result, out.data, BYTES, cudaMemcpyDeviceToHost, stream);
        CHECK(cudaStreamSynchronize, stream);
        for (int i = 0; i < COUNT; i++)
            EXPECT_EQUAL(result[i], host_index[i] * host_index[i]);
    }
    CHECK(cudaStreamDestroy, stream);
    CHECK(cudaFreeHost, host);
}

// When the upload is issued, the staging buffer may still hold its wild indices.
static void pinned_round_trip()
{
    DeviceArray<int> values(sequence(COUNT, 100)), made(sequence<int>(COUNT));
    DeviceArray<int> index(COUNT), out(COUNT);
    int *staging;
    cudaStream_t stream;
    CHECK(cudaHostAlloc, &staging, BYTES, cudaHostAllocDefault);
    CHECK(cudaStreamCreate, &stream);
    memset(staging, 0x7f, BYTES);
    multiply_add<<<1, COUNT, 0, stream>>>(made.data, -1, COUNT - 1);
    CHECK(cudaMemcpyAsync, staging, made.data, BYTES, cudaMemcpyDeviceToHost, stream);
    CHECK(cudaMemcpyAsync, index.data, staging, BYTES, cudaMemcpyHostToDevice, stream);
    gather<<<1, COUNT, 0, stream>>>(out.data, values.data, index.data);
    CHECK(cudaStreamSynchronize, stream);
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], 100 + COUNT - 1 - i);
    CHECK(cudaStreamDestroy, stream);
    CHECK(cudaFreeHost, staging);
}

static void count_up(int step)
{
    DeviceArray<int> values(sequence<int>(COUNT));
    for (int round = 0; round < 5; round++)
        multiply_add<<<1, COUNT>>>(values.data, 1, step);
    auto result = values.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], i + 5 * step);
}

static void threads()
{
    std::vector<std::thread> workers;
    for (int step = 1; step <= 4; step++)
        workers.emplace_back(count_up, step);
    for (std::thread &worker : workers)
        worker.join();
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"copies", copies},
        {"symbols", symbols},
        {"streams", streams},
        {"pinned", pinned},
        {"pinned_round_trip", pinned_round_trip},
        {"threads", threads},
    };
    return run_case(argc, argv, cases);
}
