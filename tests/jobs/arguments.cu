// Healthy: the ways a pointer reaches a kernel, some of which look like faults to a careless check.
#include "device_array.cuh"

constexpr int COUNT = 128;

struct View {
    char tag;
    float *data;
    short stride;
    double scale;
};

__global__ void copy_view(char bias, View to, View from)
{
    to.data[threadIdx.x * to.stride] =
        from.data[threadIdx.x * from.stride] * from.scale + to.tag + bias;
}

static void struct_by_value()
{
    DeviceArray<float> from(sequence<float>(2 * COUNT)), to(COUNT);
    copy_view<<<1, COUNT>>>(3, View{4, to.data, 1, 1}, View{0, from.data + 1, 2, 0.5});
    auto result = to.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], (2 * i + 1) * 0.5 + 7);
}

__global__ void sum_rows(int *sums, int *const *rows, int row_count)
{
    int sum = 0;
    for (int row = 0; row < row_count; row++)
        sum += rows[row][threadIdx.x];
    sums[threadIdx.x] = sum;
}

static void pointer_table()
{
    DeviceArray<int> first(sequence<int>(COUNT)), second(sequence(2 * COUNT, 0, 10)), sums(COUNT);
    DeviceArray<int *> rows(std::vector<int *>{first.data, second.data, second.data + COUNT});
    sum_rows<<<1, COUNT>>>(sums.data, rows.data, 3);
    auto result = sums.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], i + 10 * i + 10 * (COUNT + i));
}

__global__ void reverse(int *out, const int *begin, const int *end)
{
    if (threadIdx.x < end - begin)
        out[threadIdx.x] = end[-1 - static_cast<int>(threadIdx.x)];
}

// 512 bytes each, so that the end of one buffer is likely to be the start of the next.
static void one_past_the_end()
{
    DeviceArray<int> values(sequence<int>(COUNT)), out(COUNT);
    reverse<<<1, 2 * COUNT>>>(out.data, values.data, values.data + COUNT);
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], COUNT - 1 - i);
}

__global__ void number_threads(int *out, int first)
{
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[i] = first + i;
}

static void expect_numbered(const DeviceArray<int> &out, int first)
{
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], first + i);
}

static void launch_functions()
{
    DeviceArray<int> out(COUNT);
    cudaLaunchConfig_t config = {};
    config.gridDim = dim3(2, 2);
    config.blockDim = dim3(4, 4, 2);
    CHECK(cudaLaunchKernelEx, &config, number_threads, out.data, 1000);
    expect_numbered(out, 1000);

    int first = 2000;
    void *arguments[] = {&out.data, &first};
    CHECK(cudaLaunchKernel, number_threads, dim3(1, 4), dim3(2, 2, 8), arguments, 0, 0);
    expect_numbered(out, 2000);
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"struct_by_value", struct_by_value},
        {"pointer_table", pointer_table},
        {"one_past_the_end", one_past_the_end},
        {"launch_functions", launch_functions},
    };
    return run_case(argc, argv, cases);
}
