// What a job sees through the runtime API and cuDNN. Some of it holds on a card only by luck.
#include <assert.h>
#include <cudnn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

static const long WILD = 1L << 33;

__device__ int counter = 5;
__constant__ int table[4];

extern "C" __global__ void store(int *to, long index, int value)
{
    to[index] = value;
}

__global__ void append_digit(int *number, int digit)
{
    *number = *number * 10 + digit;
}

__global__ void add_table()
{
    counter += table[2];
}

__global__ void misbehave(char how, int *pointer)
{
    assert(how != 'a');
    if (how == 't')
        __trap();
    while (how == 's' && !*(volatile int *)pointer)
        continue;
    if (how == 'u')
        *pointer = tex1Dfetch<int>(1, 0);
}

__global__ void greet()
{
    printf("hello from %d\n", threadIdx.x);
}

__global__ void __launch_bounds__(64) use_shared(int *to, int index)
{
    extern __shared__ int scratch[];
    scratch[index] = 8;
    __syncthreads();
    *to = scratch[index];
}

static int *on_device(size_t bytes = 4)
{
    int *pointer;
    OK(cudaMalloc(&pointer, bytes));
    OK(cudaMemset(pointer, 0, bytes));
    return pointer;
}

// The host can watch these without a call that would make work run.
static int *pinned()
{
    int *pointer;
    OK(cudaMallocHost(&pointer, 16));
    memset(pointer, 0, 16);
    return pointer;
}

static int fetch(const int *pointer)
{
    int value;
    OK(cudaMemcpy(&value, pointer, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

static cudaStream_t new_stream(unsigned flags = 0)
{
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

CASE(describe)
{
    int count = 0, driver;
    cudaDeviceProp card;
    OK(cudaDriverGetVersion(&driver));
    cudaError_t status = cudaGetDeviceCount(&count);
    printf("%s driver %d", cudaGetErrorName(status), driver);
    if (!status && !cudaGetDeviceProperties(&card, count - 1))
        printf(": %d x %s, %d.%d, %zu MiB", count, card.name, card.major, card.minor,
               card.totalGlobalMem >> 20);
}

CASE(one_launch)
{
    int *cell = on_device();
    store<<<1, 1>>>(cell, 0, 7);
    cudaError_t status = cudaGetLastError();
    printf("%d %d\n", status, fetch(cell));
}

CASE(addresses_are_aligned_spaced_and_reused)
{
    char *first = (char *)on_device(512), *second = (char *)on_device(1);
    EXPECT((uintptr_t)first % 512, 0);
    EXPECT(second - first, *argument ? 512 : 1024);
    OK(cudaFree(first));
    EXPECT(on_device(100), first);
    EXPECT(cudaFree(second + 1), cudaErrorInvalidValue);
    OK(cudaFree(second));
    EXPECT(cudaFree(second), cudaErrorInvalidValue);
}

CASE(the_host_cannot_read_device_memory)
{
    int ends[2];
    OK(pipe(ends));
    EXPECT(write(ends[1], on_device(), 4), -1);
}

CASE(a_small_overrun_is_silent_and_hits_the_neighbour)
{
    int *first = on_device(), *second = on_device(), word;
    store<<<1, 1>>>(first, second - first, 9);
    EXPECT(fetch(second), 9);
    EXPECT(cudaMemcpy(&word, first + 1, 4, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
}

CASE(memory_runs_out)
{
    size_t free_bytes, total;
    void *more;
    cudnnHandle_t cudnn;
    int *most = on_device(14 << 20);
    OK(cudaMemGetInfo(&free_bytes, &total));
    EXPECT(total, 16 << 20);
    EXPECT(free_bytes, 2 << 20);
    EXPECT(cudaMalloc(&more, 3 << 20), cudaErrorMemoryAllocation);
    EXPECT(cudaMalloc(&more, SIZE_MAX), cudaErrorMemoryAllocation);
    EXPECT(cudnnCreate(&cudnn), CUDNN_STATUS_NOT_INITIALIZED);
    OK(cudaFree(most));
    OK(cudaMalloc(&more, 16 << 20));
}

CASE(fault)
{
    int *cell = on_device(), *after = pinned();
    if (*argument == 'w')
        store<<<1, 1>>>(cell, WILD, 1);
    else if (*argument == 'm')
        store<<<1, 1>>>((int *)((char *)cell + 1), 0, 1);
    else
        misbehave<<<1, 1>>>(*argument, cell);
    store<<<1, 1>>>(after, 0, 1);
    OK(cudaGetLastError());
    cudaError_t status = cudaDeviceSynchronize();
    EXPECT(*after, 0);
    EXPECT(cudaGetLastError(), status);
    EXPECT(cudaMalloc(&cell, 4), status);
    EXPECT(cudaStreamQuery(0), status);
    OK(cudaDeviceReset());
    store<<<1, 1>>>(cell = on_device(), 0, 3);
    EXPECT(fetch(cell), 3);
    printf("%d", status);
}

CASE(a_sync_runs_only_what_it_must)
{
    int *seen = pinned();
    cudaStream_t one = new_stream(), other = new_stream();
    store<<<1, 1, 0, one>>>(seen, 0, 1);
    store<<<1, 1, 0, other>>>(seen, 1, 1);
    EXPECT(seen[0] + seen[1], 0);
    OK(cudaStreamSynchronize(other));
    EXPECT(seen[0] * 10 + seen[1], 1);
    OK(cudaFree(on_device()));
    EXPECT(seen[0], 1);
}

CASE(the_legacy_stream_orders_blocking_streams_only)
{
    int *number = pinned();
    cudaStream_t blocking = new_stream(), free_running = new_stream(cudaStreamNonBlocking);
    append_digit<<<1, 1, 0, free_running>>>(number, 9);
    append_digit<<<1, 1, 0, blocking>>>(number, 1);
    append_digit<<<1, 1, 0, cudaStreamLegacy>>>(number, 2);
    append_digit<<<1, 1, 0, cudaStreamPerThread>>>(number, 3);
    append_digit<<<1, 1, 0, blocking>>>(number, 4);
    OK(cudaStreamSynchronize(cudaStreamPerThread));
    EXPECT(*number, 123);
    OK(cudaDeviceSynchronize());
    EXPECT(*number, 12394);
}

CASE(events_order_streams)
{
    int *number = pinned();
    float elapsed;
    cudaEvent_t start, done;
    cudaStream_t one = new_stream(), other = new_stream();
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&done));
    EXPECT(cudaEventElapsedTime(&elapsed, start, done), cudaErrorInvalidResourceHandle);
    OK(cudaEventRecord(start, one));
    append_digit<<<1, 1, 0, one>>>(number, 1);
    OK(cudaEventRecord(done, one));
    append_digit<<<1, 1, 0, one>>>(number, 3);
    OK(cudaStreamWaitEvent(other, done));
    append_digit<<<1, 1, 0, other>>>(number, 2);
    OK(cudaStreamSynchronize(other));
    EXPECT(*number, 12);
    OK(cudaEventElapsedTime(&elapsed, start, done));
    EXPECT(elapsed > 0, true);
}

CASE(polling_makes_progress)
{
    store<<<1, 1>>>(pinned(), 0, 1);
    EXPECT(cudaStreamQuery(0), cudaErrorNotReady);
    OK(cudaGetLastError());
    OK(cudaStreamQuery(0));
}

CASE(the_queue_is_bounded)
{
    int *latest = pinned();
    for (int launch = 1; launch <= 5000; launch++)
        store<<<1, 1>>>(latest, 0, launch);
    EXPECT(*latest > 3000 && *latest < 5000, true);
}

CASE(pinned_sources_are_read_late_and_pageable_ones_at_once)
{
    int *cells = on_device(8), *late = pinned(), early = 1;
    OK(cudaMemcpyAsync(cells, late, 4, cudaMemcpyHostToDevice));
    OK(cudaMemcpyAsync(cells + 1, &early, 4, cudaMemcpyHostToDevice));
    *late = early = 2;
    EXPECT(fetch(cells), 2);
    EXPECT(fetch(cells + 1), 1);
    OK(cudaMemcpyAsync(late + 1, late, 4, cudaMemcpyHostToHost));
    EXPECT(late[1], 2);
}

CASE(only_callbacks_outlive_a_fault)
{
    static int calls[3];
    cudaHostFn_t mark = [](void *flag) { *(int *)flag = cudaDeviceSynchronize(); };
    OK(cudaLaunchHostFunc(0, mark, &calls[0]));
    store<<<1, 1>>>(on_device(), WILD, 1);
    OK(cudaLaunchHostFunc(0, mark, &calls[1]));
    OK(cudaStreamAddCallback(
        0, [](cudaStream_t, cudaError_t status, void *) { calls[2] = status; }, NULL, 0));
    EXPECT(cudaStreamSynchronize(0), cudaErrorIllegalAddress);
    EXPECT(calls[0], cudaErrorNotPermitted);
    EXPECT(calls[1], 0);
    EXPECT(calls[2], cudaErrorIllegalAddress);
}

CASE(a_host_function_may_block_and_the_job_may_wait_for_one)
{
    static sem_t started, released;
    cudaStream_t held = new_stream(cudaStreamNonBlocking);
    OK(sem_init(&started, 0, 0) || sem_init(&released, 0, 0));
    OK(cudaLaunchHostFunc(
        held, [](void *) { sem_post(&started), sem_wait(&released); }, NULL));
    OK(sem_wait(&started));
    EXPECT(cudaStreamQuery(held), cudaErrorNotReady);
    EXPECT(fetch(on_device()), 0);
    OK(sem_post(&released));
    OK(cudaStreamSynchronize(held));
}

CASE(threads_share_the_device)
{
    pthread_t threads[4];
    auto work = [](void *) -> void * {
        for (int round = 0; round < 200; round++) {
            int *cell = on_device();
            store<<<1, 1, 0, cudaStreamPerThread>>>(cell, 0, round);
            OK(cudaLaunchHostFunc(
                cudaStreamPerThread, [](void *) {}, NULL));
            EXPECT(fetch(cell), round);
            OK(cudaFree(cell));
        }
        return NULL;
    };
    for (pthread_t &thread : threads)
        OK(pthread_create(&thread, NULL, work, NULL));
    for (pthread_t thread : threads)
        OK(pthread_join(thread, NULL));
}

CASE(work_outlives_the_threads_that_queued_it)
{
    int *cells = on_device(600 * 4);
    auto work = [](void *cell) -> void * {
        append_digit<<<1, 1, 0, cudaStreamPerThread>>>((int *)cell, 1);
        return NULL;
    };
    for (int at = 0; at < 600; at++) {
        pthread_t thread;
        OK(pthread_create(&thread, NULL, work, cells + at) || pthread_join(thread, NULL));
        if (at % 200 == 199)
            EXPECT(fetch(cells + at - 199) + fetch(cells + at), 2);
    }
}

CASE(a_forked_child_cannot_use_the_device)
{
    int *cell = on_device(), status;
    if (!fork())
        _exit(cudaMemset(cell, 1, 4));
    wait(&status);
    EXPECT(WEXITSTATUS(status), cudaErrorInitializationError);
    EXPECT(fetch(cell), 0);
}

CASE(print_without_waiting)
{
    greet<<<1, 2>>>();
    puts("launched");
}

CASE(a_wait_breaks_a_capture)
{
    int *seen = pinned();
    void *more;
    cudaGraph_t graph;
    cudaStreamCaptureStatus state;
    cudaStream_t stream = new_stream();
    const cudaError_t refusals[] = {
        cudaSuccess, cudaErrorStreamCaptureUnsupported, cudaErrorStreamCaptureUnsupported,
        cudaErrorStreamCaptureUnsupported, cudaErrorStreamCaptureImplicit};
    for (int breach = 0; breach < 5; breach++) {
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        store<<<1, 1, 0, stream>>>(seen, 0, 1);
        EXPECT(cudaStreamIsCapturing(0, &state), cudaErrorStreamCaptureImplicit);
        OK(cudaStreamIsCapturing(stream, &state));
        EXPECT(state, cudaStreamCaptureStatusActive);
        EXPECT(breach == 1   ? cudaStreamSynchronize(stream)
               : breach == 2 ? cudaDeviceSynchronize()
               : breach == 3 ? cudaMalloc(&more, 4)
               : breach == 4 ? cudaMemset(seen, 0, 4)
                             : cudaSuccess,
               refusals[breach]);
        EXPECT(cudaStreamEndCapture(stream, &graph),
               breach ? cudaErrorStreamCaptureInvalidated : cudaSuccess);
        EXPECT(graph != NULL, !breach);
    }
    OK(cudaDeviceSynchronize());
    EXPECT(*seen, 0);
}

CASE(symbols_are_bounded_and_start_afresh_after_a_reset)
{
    int values[5] = {0, 0, 30}, sum;
    OK(cudaMemcpyToSymbol(table, values, 16));
    EXPECT(cudaMemcpyToSymbol(table, values, 20), cudaErrorInvalidValue);
    EXPECT(cudaMemcpyToSymbol(values, values, 4), cudaErrorInvalidSymbol);
    add_table<<<1, 1>>>();
    OK(cudaMemcpyFromSymbol(&sum, counter, 4));
    EXPECT(sum, 35);
    OK(cudaDeviceReset());
    OK(cudaMemcpyFromSymbol(&sum, counter, 4));
    EXPECT(sum, 5);
}

CASE(launches_are_held_to_the_limits)
{
    int *cell = on_device(), blocks, threads;
    cudaFuncAttributes facts;
    store<<<1, 1025>>>(cell, 0, 1);
    EXPECT(cudaGetLastError(), cudaErrorInvalidConfiguration);
    store<<<0, 1>>>(cell, 0, 1);
    EXPECT(cudaGetLastError(), cudaErrorInvalidConfiguration);
    use_shared<<<1, 65, 4>>>(cell, 0);
    EXPECT(cudaGetLastError(), cudaErrorInvalidValue);
    use_shared<<<1, 1, 64 << 10>>>(cell, 16000);
    EXPECT(cudaGetLastError(), cudaErrorInvalidValue);
    OK(cudaFuncSetAttribute(use_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 << 10));
    use_shared<<<1, 1, 64 << 10>>>(cell, 16000);
    EXPECT(fetch(cell), 8);
    OK(cudaFuncGetAttributes(&facts, use_shared));
    EXPECT(facts.maxThreadsPerBlock, 64);
    OK(cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, store));
    EXPECT(threads, 768);
    EXPECT(blocks, 2 * 170);
}

CASE(pitched_copies_and_fills)
{
    char volume[2][2][4] = {{"abc", "def"}, {"ghi", "jkl"}}, back[4][3];
    cudaPitchedPtr pitched;
    cudaMemcpy3DParms upload = {};
    upload.extent = make_cudaExtent(3, 2, 2);
    OK(cudaMalloc3D(&pitched, upload.extent));
    EXPECT(pitched.pitch, 512);
    upload.srcPtr = make_cudaPitchedPtr(volume, 4, 3, 2);
    upload.dstPtr = pitched;
    upload.kind = cudaMemcpyHostToDevice;
    OK(cudaMemcpy3DAsync(&upload));
    OK(cudaMemset2D((char *)pitched.ptr + 1, 512, '-', 1, 3));
    OK(cudaMemcpy2D(back, 3, pitched.ptr, 512, 3, 4, cudaMemcpyDefault));
    OK(memcmp(back, "a-cd-fg-ijkl", sizeof back));
    EXPECT(cudaMemset2D(pitched.ptr, 512, 0, 1, 5), cudaErrorInvalidValue);
}

CASE(pointers_know_their_kind)
{
    static int registered[4];
    int pageable, *managed, *pooled;
    OK(cudaMallocManaged(&managed, 4));
    OK(cudaMallocAsync(&pooled, 4, 0));
    OK(cudaHostRegister(registered, sizeof registered, 0));
    EXPECT(cudaHostRegister(registered + 1, 4, 0), cudaErrorHostMemoryAlreadyRegistered);
    auto kind = [](const void *pointer) {
        cudaPointerAttributes facts;
        OK(cudaPointerGetAttributes(&facts, pointer));
        return facts.type;
    };
    EXPECT(kind(&pageable), cudaMemoryTypeUnregistered);
    EXPECT(kind(registered + 3), cudaMemoryTypeHost);
    EXPECT(kind(pooled), cudaMemoryTypeDevice);
    EXPECT(kind(managed), cudaMemoryTypeManaged);
    store<<<1, 1>>>(pooled, 0, 6);
    OK(cudaMemcpyAsync(managed, pooled, 4, cudaMemcpyDefault));
    OK(cudaFreeAsync(pooled, 0));
    OK(cudaDeviceSynchronize());
    EXPECT(*managed, 6);
    EXPECT(kind(pooled), cudaMemoryTypeUnregistered);
}

CASE(each_card_has_its_own_streams_and_faults)
{
    int *first = on_device();
    cudaStream_t stream = new_stream();
    store<<<1, 1>>>(first, 0, 4);
    OK(cudaSetDevice(1));
    int *second = on_device();
    OK(cudaMemcpyPeer(second, 1, first, 0, 4));
    EXPECT(fetch(second), 4);
    store<<<1, 1, 0, stream>>>(second, 0, 1);
    EXPECT(cudaGetLastError(), cudaErrorInvalidResourceHandle);
    store<<<1, 1>>>(second, WILD, 1);
    EXPECT(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    EXPECT(cudaSetDevice(2), cudaErrorInvalidDevice);
    OK(cudaSetDevice(0));
    EXPECT(fetch(first), 4);
}

CASE(call_what_is_lacking)
{
    cudaIpcMemHandle_t handle;
    for (int twice = 0; twice < 2; twice++)
        EXPECT(cudaIpcGetMemHandle(&handle, on_device()), cudaErrorNotSupported);
    EXPECT(cudaGetLastError(), cudaErrorNotSupported);
}

// Squares the one element of `x` into `y`.
static cudnnStatus_t convolve(cudnnHandle_t cudnn, const void *x, void *y,
                              cudnnConvolutionFwdAlgo_t algorithm = {})
{
    cudnnTensorDescriptor_t tensor;
    cudnnFilterDescriptor_t filter;
    cudnnConvolutionDescriptor_t shape;
    float one = 1, zero = 0;
    OK(cudnnCreateTensorDescriptor(&tensor) || cudnnCreateFilterDescriptor(&filter) ||
       cudnnCreateConvolutionDescriptor(&shape));
    OK(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 1));
    OK(cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 1, 1));
    OK(cudnnSetConvolution2dDescriptor(shape, 0, 0, 1, 1, 1, 1, CUDNN_CONVOLUTION,
                                       CUDNN_DATA_FLOAT));
    cudnnStatus_t status = cudnnConvolutionForward(cudnn, &one, tensor, x, filter, x, shape,
                                                   algorithm, NULL, 0, &zero, tensor, y);
    OK(cudnnDestroyTensorDescriptor(tensor) || cudnnDestroyFilterDescriptor(filter) ||
       cudnnDestroyConvolutionDescriptor(shape));
    return status;
}

CASE(a_convolution_runs_in_stream_order)
{
    cudnnHandle_t cudnn;
    OK(cudnnCreate(&cudnn));
    float *cells = (float *)pinned();
    cudaStream_t stream = new_stream(cudaStreamNonBlocking);
    OK(cudnnSetStream(cudnn, stream));
    EXPECT(convolve(cudnn, cells, cells + 1, CUDNN_CONVOLUTION_FWD_ALGO_GEMM),
           CUDNN_STATUS_BAD_PARAM);
    OK(convolve(cudnn, cells, cells + 1));
    cells[0] = 3;
    OK(cudaStreamSynchronize(0));
    EXPECT(cells[1], 0);
    OK(cudaStreamSynchronize(stream));
    EXPECT(cells[1], 9);
    OK(convolve(cudnn, cells + WILD, cells));
    EXPECT(cudaStreamSynchronize(stream), cudaErrorIllegalAddress);
    OK(cudnnDestroy(cudnn));
}

CASE(cudnn_notices_an_earlier_fault)
{
    cudnnHandle_t cudnn, second;
    char why[200];
    int *cells = on_device(8);
    OK(cudnnCreate(&cudnn));
    store<<<1, 1>>>(cells, WILD, 1);
    OK(cudaGetLastError());
    if (!*argument)
        EXPECT(convolve(cudnn, cells, cells + 1), CUDNN_STATUS_EXECUTION_FAILED);
    EXPECT(cudnnCreate(&second), CUDNN_STATUS_NOT_INITIALIZED);
    cudnnGetLastErrorString(why, sizeof why);
    EXPECT(strstr(why, "700") != NULL, true);
    OK(cudnnDestroy(cudnn));
}

int main(int count, char **words)
{
    return run_case(count, words);
}
