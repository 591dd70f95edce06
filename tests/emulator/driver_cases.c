/* What the recorder's probe and the GPU replayer rely on, through the driver API and CUPTI. */
#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "cases.h"

enum {
    GRANULE = 2 << 20,
};

static const char store_ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                ".visible .entry store(.param .u32 value, .param .u64 to)\n{\n"
                                ".reg .b32 %v;\n.reg .b64 %p;\n"
                                "ld.param.u32 %v, [value];\nld.param.u64 %p, [to];\n"
                                "st.global.u32 [%p], %v;\nret;\n}\n";

static const CUmemAllocationProp on_card = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                            .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
static const CUmemAccessDesc full_access = {.location.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                            .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE};

static void start(void)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
}

static CUfunction load_store(void)
{
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, store_ptx));
    OK(cuModuleGetFunction(&function, module, "store"));
    return function;
}

static void store(CUdeviceptr to, unsigned value)
{
    uint64_t packed[] = {value, to};
    size_t size = sizeof packed;
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    OK(cuLaunchKernel(load_store(), 1, 1, 1, 1, 1, 1, 0, CU_STREAM_LEGACY, NULL, extra));
}

CASE(calls_need_cuinit_and_a_live_context)
{
    CUdeviceptr address;
    CUcontext context;
    CUstream stream;
    EXPECT(cuMemAlloc(&address, 4), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    EXPECT(cuMemAlloc(&address, 4), CUDA_ERROR_INVALID_CONTEXT);
    OK(cuCtxCreate(&context, NULL, 0, 0));
    OK(cuCtxPushCurrent(context));
    OK(cuStreamCreate(&stream, 0));
    OK(cuCtxDestroy(context));
    EXPECT(cuMemAlloc(&address, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    EXPECT(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
}

CASE(bad_modules_and_parameters_are_refused)
{
    CUmodule module;
    size_t offset;
    size_t size;
    start();
    EXPECT(cuModuleLoadData(&module, "no"), CUDA_ERROR_INVALID_IMAGE);
    EXPECT(cuModuleLoad(&module, "no such file"), CUDA_ERROR_FILE_NOT_FOUND);
    CUfunction function = load_store();
    OK(cuFuncGetParamInfo(function, 1, &offset, &size));
    EXPECT(offset * 100 + size, 808);
    EXPECT(cuFuncGetParamInfo(function, 2, &offset, &size), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL),
           CUDA_ERROR_INVALID_VALUE);
}

CASE(written_values_stop_at_a_fault_and_a_reset_drops_the_registration)
{
    static uint64_t marks[2];
    CUdeviceptr mapped;
    start();
    OK(cuMemHostRegister(marks, sizeof marks, CU_MEMHOSTREGISTER_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&mapped, marks, 0));
    OK(cuStreamWriteValue64(NULL, mapped, 1ULL << 40, 0));
    OK(cuStreamWriteValue32(NULL, mapped + 8, 1, 0));
    store(8, 1);
    OK(cuStreamWriteValue32(NULL, mapped + 8, 2, 0));
    EXPECT(marks[0], 0);
    EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    EXPECT(marks[0], 1ULL << 40);
    EXPECT(marks[1], 1);
    OK(cuDevicePrimaryCtxReset(0));
    start();
    EXPECT(cuMemHostGetDevicePointer(&mapped, marks, 0), CUDA_ERROR_INVALID_VALUE);
}

CASE(print_an_address)
{
    CUdeviceptr address;
    start();
    OK(cuMemAlloc(&address, 4));
    printf("%llu", address);
}

CASE(reserve_at)
{
    CUdeviceptr hint = strtoull(argument, NULL, 10);
    CUdeviceptr first;
    CUdeviceptr second;
    start();
    load_store();
    OK(cuMemAddressReserve(&first, GRANULE, 0, hint, 0));
    OK(cuMemAddressReserve(&second, GRANULE, 0, hint, 0));
    EXPECT(second == first, 0);
    printf("%llu", first);
}

CASE(mappings_follow_the_documented_rules)
{
    CUdeviceptr base;
    CUmemGenericAllocationHandle memory;
    size_t granularity;
    unsigned words[2] = {0};
    start();
    OK(cuMemGetAllocationGranularity(&granularity, &on_card, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    EXPECT(granularity, GRANULE);
    EXPECT(cuMemAddressReserve(&base, 100, 0, 0, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuMemCreate(&memory, 4096, &on_card, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemAddressReserve(&base, 3 * granularity, 0, 0, 0));
    OK(cuMemCreate(&memory, GRANULE, &on_card, 0));
    EXPECT(cuMemMap(base + 4096, GRANULE, 0, memory, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuMemMap(base, GRANULE, 4096, memory, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemMap(base, GRANULE, 0, memory, 0));
    EXPECT(cuMemMap(base, GRANULE, 0, memory, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemMap(base + GRANULE, GRANULE, 0, memory, 0));
    OK(cuMemRelease(memory));
    EXPECT(cuMemsetD8(base, 0, 1), CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuMemSetAccess(base, 3 * granularity, &full_access, 1), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemSetAccess(base, 2 * granularity, &full_access, 1));

    /* Both mappings show the same memory, and a copy may cross from one to the other. */
    store(base, 7);
    OK(cuMemsetD16Async(base + 2 * granularity - 4, 1, 2, NULL));
    OK(cuMemcpyDtoH(words, base + GRANULE - 4, sizeof words));
    EXPECT(words[0], 0x10001);
    EXPECT(words[1], 7);

    EXPECT(cuMemAddressFree(base, 3 * granularity), CUDA_ERROR_INVALID_VALUE);
    OK(cuMemUnmap(base, 2 * granularity));
    store(base, 7);
    EXPECT(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuMemAddressFree(base, 3 * granularity));
}

static void expect_entry_point(const char *name, int version, int flags, const char *symbol)
{
    void *found;
    OK(cuGetProcAddress(name, &found, version, flags, NULL));
    EXPECT(found != NULL, symbol != NULL);
    if (symbol)
        EXPECT(found, dlsym(RTLD_DEFAULT, symbol));
}

CASE(entry_points_depend_on_version_and_flags)
{
    void *found;
    expect_entry_point("cuMemAlloc", 13000, 0, "cuMemAlloc_v2");
    expect_entry_point("cuCtxCreate", 11000, 0, "cuCtxCreate_v2");
    expect_entry_point("cuCtxCreate", 13000, 0, "cuCtxCreate_v4");
    expect_entry_point("cuCtxSynchronize", 12000, 0, "cuCtxSynchronize");
    expect_entry_point("cuMemcpyHtoD", 12000, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM,
                       "cuMemcpyHtoD_v2_ptds");
    expect_entry_point("cuLibraryLoadData", 11000, 0, NULL);
    expect_entry_point("cuNothing", 13000, 0, NULL);
    EXPECT(cuGetProcAddress("cuInit", &found, 99000, 0, NULL), CUDA_ERROR_INVALID_VALUE);
}

static atomic_bool other_thread_finished;
static bool finished_in_time;
static pthread_t other_thread;

static void *call_from_other_thread(void *unused)
{
    int count;
    OK(cuDeviceGetCount(&count));
    other_thread_finished = true;
    return unused;
}

static void call_inside(void *patience, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data)
{
    (void)domain, (void)id;
    CUdeviceptr address;
    if (((const CUpti_CallbackData *)data)->callbackSite != CUPTI_API_ENTER)
        return;
    EXPECT(cuMemAlloc(&address, 4), CUDA_ERROR_NOT_PERMITTED);
    OK(cuCtxSynchronize());
    OK(cuStreamSynchronize(NULL));
    OK(pthread_create(&other_thread, NULL, call_from_other_thread, NULL));
    for (long waited = 0; waited < (long)patience && !other_thread_finished; waited++)
        usleep(1000);
    finished_in_time = other_thread_finished;
}

/* The argument is how many milliseconds the callback waits for the other thread. */
CASE(call_from_a_callback)
{
    CUpti_SubscriberHandle subscriber;
    size_t bytes;
    start();
    OK(cuptiSubscribe(&subscriber, call_inside, (void *)strtol(argument, NULL, 10)));
    OK(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
                           CUPTI_DRIVER_TRACE_CBID_cuMemGetInfo_v2));
    OK(cuMemGetInfo(&bytes, &bytes));
    OK(pthread_join(other_thread, NULL));
    printf("%s", finished_in_time ? "served" : "blocked");
}

CASE(subscribe_three_times)
{
    CUpti_SubscriberHandle first = NULL;
    CUpti_SubscriberHandle second;
    printf("%d", cuptiSubscribe(&first, call_inside, NULL));
    printf(" %d", cuptiSubscribe(&second, call_inside, NULL));
    cuptiUnsubscribe(first);
    printf(" %d", cuptiSubscribe(&second, call_inside, NULL));
}

static void note_resource(void *history, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                          const void *data)
{
    (void)domain;
    EXPECT(((const CUpti_ResourceData *)data)->context != NULL, 1);
    *(unsigned *)history = *(unsigned *)history * 10 + id;
}

CASE(contexts_and_streams_are_announced)
{
    static unsigned history;
    CUpti_SubscriberHandle subscriber;
    CUstream stream;
    OK(cuptiSubscribe(&subscriber, note_resource, &history));
    OK(cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE));
    start();
    OK(cuStreamCreate(&stream, 0));
    OK(cuStreamDestroy(stream));
    OK(cuDevicePrimaryCtxRelease(0));
    EXPECT(history, 1342);
}

CASE(cudnn_takes_the_threads_own_context)
{
    CUcontext context;
    CUcontext current;
    size_t free_bytes;
    size_t total;
    static void *handle;
    int (*create)(void **) = dlsym(dlopen("libcudnn.so.9", RTLD_NOW), "cudnnCreate");
    OK(cuInit(0));
    OK(cuCtxCreate(&context, NULL, 0, 0));
    OK(create(&handle));
    OK(cuCtxGetCurrent(&current));
    EXPECT(current, context);
    OK(cuMemGetInfo(&free_bytes, &total));
    EXPECT(total - free_bytes, 4 << 20);
    EXPECT(dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD), NULL);
}

/* The argument is the library. */
CASE(print_the_status_of_cublas_create)
{
    static void *handle;
    int (*create)(void **) = dlsym(dlopen(argument, RTLD_NOW), "cublasCreate_v2");
    printf("%d", create(&handle));
}

CASE(each_card_has_its_own_mark_of_graph_memory)
{
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.bytesize = GRANULE};
    cuuint64_t most;
    start();
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &allocation));
    OK(cuDeviceGetGraphMemAttribute(0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &most));
    EXPECT(most, GRANULE);
    OK(cuDeviceGetGraphMemAttribute(1, CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &most));
    EXPECT(most, 0);
}

CASE(print_where_it_loads_from)
{
    Dl_info place;
    void *library = dlopen(argument, RTLD_NOW);
    EXPECT(library && dladdr(dlsym(library, "cudnnCreate"), &place), 1);
    printf("%s", library ? place.dli_fname : "");
}

CASE(load_a_library_and_start)
{
    EXPECT(dlopen(argument, RTLD_NOW) != NULL, 1);
    start();
}

int main(int count, char **words)
{
    return run_case(count, words);
}
