// Faults on cudaMalloc's buffers. A `fault:` comment marks the line that must be blamed.
#include "device_array.cuh"

// 400 bytes, so a card leaves padding after each buffer.
constexpr int COUNT = 100;
constexpr int WILD = 2000000000;

__global__ void increment(int *values)
{
    values[threadIdx.x]++;
}

__global__ void gather(int *out, const int *values, const int *index)
{
    out[threadIdx.x] = values[index[threadIdx.x]]; // fault: gather
}

static void expect_gathered(const DeviceArray<int> &out, const std::vector<int> &index, int first)
{
    auto result = out.download();
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[i], first + index[i]);
}

static void wild_read()
{
    auto host_index = sequence(COUNT, COUNT - 1, -1);
    if (faulty)
        host_index[41] = WILD;
    DeviceArray<int> values(sequence<int>(COUNT)), index(host_index), out(COUNT);
    increment<<<1, COUNT>>>(values.data);
    gather<<<1, COUNT>>>(out.data, values.data, index.data);
    for (int i = 0; i < 3; i++)
        increment<<<1, COUNT>>>(out.data);
    CHECK(cudaDeviceSynchronize);
    expect_gathered(out, host_index, 4);
}

static void negative_index()
{
    auto host_index = sequence<int>(COUNT);
    if (faulty)
        host_index[7] = -1;
    DeviceArray<int> index(host_index), values(sequence(COUNT, 10)), out(COUNT);
    gather<<<1, COUNT>>>(out.data, values.data, index.data);
    expect_gathered(out, host_index, 10);
}

__global__ void make_index(int *index, int stride)
{
    index[threadIdx.x] = threadIdx.x == 60 ? 60 * stride : threadIdx.x;
}

static void computed_index()
{
    DeviceArray<int> values(sequence(COUNT, 10)), index(COUNT), out(COUNT);
    make_index<<<1, COUNT>>>(index.data, faulty ? WILD / 60 : 1);
    CHECK(cudaDeviceSynchronize);
    gather<<<1, COUNT>>>(out.data, values.data, index.data);
    expect_gathered(out, sequence<int>(COUNT), 10);
}

__global__ void fill_through(int *out, int last)
{
    if (threadIdx.x <= last)
        out[threadIdx.x] = threadIdx.x; // fault: fill_through
}

static void off_by_one()
{
    DeviceArray<int> out(COUNT);
    fill_through<<<1, 128>>>(out.data, faulty ? COUNT : COUNT - 1);
    expect_gathered(out, sequence<int>(COUNT), 0);
}

__global__ void poke(int *values, long long offset)
{
    values[offset] = -1; // fault: poke
}

static void neighbour()
{
    DeviceArray<int> mine(sequence<int>(COUNT)), theirs(sequence<int>(COUNT));
    long long gap =
        reinterpret_cast<long long>(theirs.data) - reinterpret_cast<long long>(mine.data);
    poke<<<1, 1>>>(mine.data, 5 + (faulty ? gap / 4 : 0));
    expect_gathered(theirs, sequence<int>(COUNT), 0);
    EXPECT_EQUAL(mine.download()[5], -1);
}

__global__ void read_word(int *out, const char *bytes, int offset)
{
    *out = *reinterpret_cast<const int *>(bytes + offset); // fault: read_word
}

static void misaligned()
{
    DeviceArray<char> bytes(sequence<char>(COUNT));
    DeviceArray<int> out(1);
    read_word<<<1, 1>>>(out.data, bytes.data, faulty ? 6 : 4);
    EXPECT_EQUAL(out.download()[0], 0x07060504);
}

static void use_after_free()
{
    DeviceArray<int> index(sequence<int>(COUNT)), out(COUNT);
    auto host_values = sequence(COUNT, 10);
    int *values;
    CHECK(cudaMalloc, &values, out.bytes());
    CHECK(cudaMemcpy, values, host_values.data(), out.bytes(), cudaMemcpyHostToDevice);
    if (faulty)
        CHECK(cudaFree, values);
    gather<<<1, COUNT>>>(out.data, values, index.data);
    expect_gathered(out, sequence<int>(COUNT), 10);
    if (!faulty)
        CHECK(cudaFree, values);
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"wild_read", wild_read},           {"negative_index", negative_index},
        {"computed_index", computed_index}, {"off_by_one", off_by_one},
        {"neighbour", neighbour},           {"misaligned", misaligned},
        {"use_after_free", use_after_free},
    };
    return run_case(argc, argv, cases);
}
