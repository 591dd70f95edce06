// Overruns of a kernel's own arrays, and a failed assertion.
#include <cassert>

#include "device_array.cuh"

constexpr int COUNT = 24;

__device__ int counters[COUNT];
__constant__ int squares[4] = {0, 1, 4, 9};

__global__ void mirror(int *values, int shift)
{
    __shared__ int tile[COUNT];
    tile[threadIdx.x + shift] = values[threadIdx.x]; // fault: mirror
    __syncthreads();
    values[threadIdx.x] = tile[COUNT - 1 - threadIdx.x];
}

static void shared_overrun()
{
    DeviceArray<int> values(sequence<int>(COUNT));
    mirror<<<1, COUNT>>>(values.data, faulty);
    auto result = values.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], COUNT - 1 - i);
}

__global__ void running_sum(int *out, const int *values, int position)
{
    int sums[COUNT];
    for (int i = 0, sum = 0; i < COUNT; i++)
        sums[i] = sum += values[i];
    *out = sums[position]; // fault: running_sum
}

static void local_overrun()
{
    DeviceArray<int> values(sequence<int>(COUNT)), out(1);
    running_sum<<<1, 1>>>(out.data, values.data, faulty ? COUNT : COUNT - 1);
    EXPECT_EQUAL(out.download()[0], COUNT * (COUNT - 1) / 2);
}

__global__ void set_counters(int shift)
{
    counters[threadIdx.x + shift] = threadIdx.x; // fault: set_counters
}

static void variable_overrun()
{
    int result[COUNT];
    set_counters<<<1, COUNT>>>(faulty);
    CHECK(cudaMemcpyFromSymbol, result, counters, sizeof result);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], i);
}

__global__ void look_up_squares(int *out, int modulus)
{
    out[threadIdx.x] = squares[threadIdx.x % modulus]; // fault: look_up_squares
}

static void constant_overrun()
{
    DeviceArray<int> out(COUNT);
    look_up_squares<<<1, COUNT>>>(out.data, faulty ? 5 : 4);
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], (i % 4) * (i % 4));
}

__global__ void count_labels(int *counts, const int *labels, int classes)
{
    int label = labels[threadIdx.x];
    assert(label < classes); // fault: count_labels
    atomicAdd(&counts[label], 1);
}

static void assertion()
{
    auto host_labels = sequence<int>(COUNT);
    if (faulty)
        host_labels[9] = COUNT;
    DeviceArray<int> labels(host_labels), counts(COUNT);
    count_labels<<<1, COUNT>>>(counts.data, labels.data, COUNT);
    for (int count : counts.download())
        EXPECT_EQUAL(count, 1);
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"shared_overrun", shared_overrun},
        {"local_overrun", local_overrun},
        {"variable_overrun", variable_overrun},
        {"constant_overrun", constant_overrun},
        {"assertion", assertion},
    };
    return run_case(argc, argv, cases);
}
