// The driver API alone. Run as `driver CASE healthy|faulty MODULE`, on a build of
// driver_kernels.cu.
#include <cuda.h>

#include "job.cuh"

constexpr int COUNT = 48;
constexpr size_t BYTES = COUNT * sizeof(int);

static const char *module_path;

// Ends in a NUL, which PTX text needs.
static std::vector<char> read_module()
{
    std::vector<char> image;
    FILE *file = fopen(module_path, "rb");
    check(!file, "fopen");
    for (int byte; (byte = fgetc(file)) != EOF;)
        image.push_back(byte);
    fclose(file);
    image.push_back('\0');
    return image;
}

enum Passing {
    POINTERS,
    EXTRA_BUFFER
};

static void scatter_and_check(CUfunction scatter, int bias, Passing passing = POINTERS)
{
    auto index = sequence(COUNT, COUNT - 1, -1);
    if (faulty)
        index[33] = 2000000000;
    struct {
        CUdeviceptr out;
        char factor;
        CUdeviceptr index;
    } packed = {0, 3, 0};
    CUstream stream;
    CHECK(cuStreamCreate, &stream, CU_STREAM_DEFAULT);
    CHECK(cuMemAlloc, &packed.out, BYTES);
    CHECK(cuMemAlloc, &packed.index, BYTES);
    CHECK(cuMemsetD32, packed.out, 0xdeadbeef, COUNT);
    CHECK(cuMemcpyHtoD, packed.index, index.data(), BYTES);

    size_t size = sizeof packed;
    void *pointers[] = {&packed.out, &packed.factor, &packed.index};
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    CHECK(cuLaunchKernel, scatter, 1, 1, 1, COUNT, 1, 1, 0, stream,
          passing == POINTERS ? pointers : nullptr, passing == POINTERS ? nullptr : extra);
    CHECK(cuStreamSynchronize, stream);

    int result[COUNT];
    CHECK(cuMemcpyDtoH, result, packed.out, BYTES);
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(result[COUNT - 1 - i], 3 * i + bias);
    CHECK(cuMemFree, packed.out);
    CHECK(cuMemFree, packed.index);
    CHECK(cuStreamDestroy, stream);
}

static void use_module(CUmodule module, int bias, Passing passing = POINTERS)
{
    CUfunction scatter;
    CHECK(cuModuleGetFunction, &scatter, module, "scatter");
    scatter_and_check(scatter, bias, passing);
    CHECK(cuModuleUnload, module);
}

// The image is wiped and freed before the launch, so a recorder must have copied it.
static CUmodule load_from_memory()
{
    CUmodule module;
    auto image = read_module();
    CHECK(cuModuleLoadData, &module, image.data());
    memset(image.data(), 0, image.size());
    return module;
}

static void from_memory()
{
    use_module(load_from_memory(), 5);
}

static void from_file()
{
    CUmodule module;
    CHECK(cuModuleLoad, &module, module_path);
    use_module(module, 5);
}

static void extra_buffer()
{
    use_module(load_from_memory(), 5, EXTRA_BUFFER);
}

static void module_global()
{
    CUmodule module = load_from_memory();
    CUdeviceptr address;
    size_t size;
    int bias;
    CHECK(cuModuleGetGlobal, &address, &size, module, "bias");
    EXPECT_EQUAL(size, sizeof bias);
    CHECK(cuMemcpyDtoH, &bias, address, size);
    bias *= 100;
    CHECK(cuMemcpyHtoD, address, &bias, size);
    use_module(module, 500);
}

static void library()
{
    auto image = read_module();
    CUlibrary loaded;
    CUkernel kernel;
    CUfunction function;
    CHECK(cuLibraryLoadData, &loaded, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    CHECK(cuLibraryGetKernel, &kernel, loaded, "scatter");
    scatter_and_check(reinterpret_cast<CUfunction>(kernel), 5);
    CHECK(cuKernelGetFunction, &function, kernel);
    scatter_and_check(function, 5);
    CHECK(cuLibraryUnload, loaded);
}

int main(int argc, char **argv)
{
    const Case cases[] = {
        {"from_memory", from_memory},     {"from_file", from_file}, {"extra_buffer", extra_buffer},
        {"module_global", module_global}, {"library", library},
    };
    module_path = argc > 3 ? argv[3] : "driver_kernels.fatbin";
    CUdevice device;
    CUcontext context;
    CHECK(cuInit, 0);
    CHECK(cuDeviceGet, &device, 0);
    CHECK(cuDevicePrimaryCtxRetain, &context, device);
    CHECK(cuCtxSetCurrent, context);
    int code = run_case(argc, argv, cases);
    CHECK(cuDevicePrimaryCtxRelease, device);
    return code;
}
