// Healthy: kernels that cooperate, call and compute.
#include "device_array.cuh"

constexpr int BLOCK = 64, COUNT = 200, BLOCKS = (COUNT + BLOCK - 1) / BLOCK;

__global__ void block_sums(int *sums, const int *values, int count)
{
    extern __shared__ int partial[];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < count ? values[i] : 0;
    for (int half = blockDim.x / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0)
        sums[blockIdx.x] = partial[0];
}

static void reduction()
{
    auto values = sequence(COUNT, -50, 3);
    DeviceArray<int> input(values), sums(BLOCKS);
    block_sums<<<BLOCKS, BLOCK, BLOCK * sizeof(int)>>>(sums.data, input.data, COUNT);
    std::vector<int> expected(BLOCKS), result = sums.download();
    for (int i = 0; i < COUNT; i++)
        expected[i / BLOCK] += values[i];
    for (int block = 0; block < BLOCKS; block++)
        EXPECT_EQUAL(result[block], expected[block]);
}

__global__ void warp_scan(int *prefixes, int *totals, unsigned *odd, const int *values)
{
    int value = values[threadIdx.x], prefix = value, total = value;
    for (int distance = 1; distance < 32; distance *= 2) {
        int before = __shfl_up_sync(~0u, prefix, distance);
        if (threadIdx.x % 32 >= distance)
            prefix += before;
        total += __shfl_xor_sync(~0u, total, distance);
    }
    prefixes[threadIdx.x] = prefix;
    totals[threadIdx.x] = total;
    odd[threadIdx.x] = __ballot_sync(~0u, value & 1);
}

static void shuffles()
{
    auto values = sequence(BLOCK, 1, 5);
    DeviceArray<int> input(values), prefixes(BLOCK), totals(BLOCK);
    DeviceArray<unsigned> odd(BLOCK);
    warp_scan<<<1, BLOCK>>>(prefixes.data, totals.data, odd.data, input.data);
    auto prefix = prefixes.download(), total = totals.download();
    for (int i = 0, sum = 0; i < BLOCK; i++) {
        sum = (i % 32 ? sum : 0) + values[i];
        EXPECT_EQUAL(prefix[i], sum);
        EXPECT_EQUAL(total[i], prefix[i | 31]);
    }
    for (unsigned lanes : odd.download())
        EXPECT_EQUAL(lanes, 0x55555555u);
}

struct Statistics {
    unsigned bins[8];
    int largest, first_claim;
    double sum;
};

__global__ void summarise(Statistics *statistics, const int *values, int count)
{
    __shared__ unsigned bins[8];
    if (threadIdx.x < 8)
        bins[threadIdx.x] = 0;
    __syncthreads();
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        atomicAdd(&bins[values[i] * values[i] % 8], 1);
        atomicMax(&statistics->largest, values[i]);
        atomicAdd(&statistics->sum, values[i] / 2.0);
        atomicCAS(&statistics->first_claim, 0, 77);
    }
    __syncthreads();
    if (threadIdx.x < 8)
        atomicAdd(&statistics->bins[threadIdx.x], bins[threadIdx.x]);
}

static void atomics()
{
    auto values = sequence(COUNT, 2, 3);
    DeviceArray<int> input(values);
    DeviceArray<Statistics> statistics(1);
    summarise<<<BLOCKS, BLOCK>>>(statistics.data, input.data, COUNT);
    Statistics result = statistics.download()[0], expected = {};
    for (int value : values) {
        expected.bins[value * value % 8]++;
        expected.sum += value / 2.0;
    }
    for (int bin = 0; bin < 8; bin++)
        EXPECT_EQUAL(result.bins[bin], expected.bins[bin]);
    EXPECT_EQUAL(result.sum, expected.sum);
    EXPECT_EQUAL(result.largest, values.back());
    EXPECT_EQUAL(result.first_claim, 77);
}

__host__ __device__ __noinline__ int fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ __noinline__ void divide(int dividend, int divisor, int *quotient, int *remainder)
{
    *quotient = dividend / divisor;
    *remainder = dividend % divisor;
}

__global__ void call_functions(int *out, int divisor)
{
    int quotient, remainder;
    divide(fibonacci(threadIdx.x % 8), divisor, &quotient, &remainder);
    out[threadIdx.x] = 100 * quotient + remainder;
}

static void calls()
{
    DeviceArray<int> out(BLOCK);
    call_functions<<<1, BLOCK>>>(out.data, 3);
    auto result = out.download();
    for (int i = 0; i < BLOCK; i++)
        EXPECT_EQUAL(result[i], 100 * (fibonacci(i % 8) / 3) + fibonacci(i % 8) % 3);
}

template <typename T> __host__ __device__ T formula(T x)
{
    return sin(x) * exp(-x / 9) + log(x + 1) / sqrt(x + 2) + pow(x, T(1.5)) * tanh(x) + erf(x);
}

template <typename T> __global__ void apply_formula(T *values)
{
    values[threadIdx.x] = formula(values[threadIdx.x]);
}

template <typename T> static void check_formula(double tolerance)
{
    auto inputs = sequence<T>(BLOCK, 0.125, 0.375);
    DeviceArray<T> values(inputs);
    apply_formula<<<1, BLOCK>>>(values.data);
    auto result = values.download();
    for (int i = 0; i < BLOCK; i++)
        EXPECT_NEAR(result[i], formula<double>(inputs[i]), tolerance);
}

static void maths()
{
    check_formula<float>(1e-5);
    check_formula<double>(1e-13);
}

__global__ void greet(long long large)
{
    if (threadIdx.x == 3)
        printf("thread %d of %s: %.2f %lld %#x\n", threadIdx.x, "greet", 2.5f, large, 255);
}

static void print()
{
    greet<<<1, 8>>>(1LL << 40);
    CHECK(cudaDeviceSynchronize);
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"reduction", reduction}, {"shuffles", shuffles}, {"atomics", atomics},
        {"calls", calls},         {"maths", maths},       {"print", print},
    };
    return run_case(argc, argv, cases);
}
