// Situations that the recorder and the explanations must get right. The argument picks one.
#include <cstdio>
#include <cstring>
#include <signal.h>
#include <unistd.h>

#include <cuda.h>
#include <cudnn.h>

constexpr int N = 64, WILD = 2000000000;
static int *data, *indices;

__global__ void count_up(int *out)
{
    out[threadIdx.x] = threadIdx.x;
}

__global__ void scatter(int *out, const int *index)
{
    out[index[threadIdx.x]] = 1;
}

__global__ void peek_past(int *out, const int *in)
{
    out[threadIdx.x] = in[threadIdx.x + 1];
}

__global__ void sample(float *out, cudaTextureObject_t texture)
{
    out[0] = tex1Dfetch<float>(texture, 0);
}

__device__ int cursor;

__global__ void append(int *out)
{
    out[cursor] = 1;
    cursor += N;
}

__global__ void store_at(int *out, int index)
{
    out[index] = 1;
}

static void upload(int bad_at)
{
    int host[N];
    for (int i = 0; i < N; i++)
        host[i] = i == bad_at ? WILD : i;
    cudaMemcpy(indices, host, sizeof host, cudaMemcpyHostToDevice);
}

static int finish()
{
    return cudaDeviceSynchronize() != cudaSuccess;
}

static int healthy()
{
    count_up<<<1, N>>>(indices);
    scatter<<<1, N>>>(data, indices);
    return finish();
}

static int fault_among_launches()
{
    cudaStream_t other;
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    count_up<<<1, 1, 0, other>>>(data);
    cudaStreamSynchronize(other);
    upload(5);
    count_up<<<1, 2>>>(data);
    scatter<<<1, N>>>(data, indices);
    count_up<<<1, 3>>>(data);
    return finish();
}

static int fault_after_event()
{
    cudaStream_t first, second;
    cudaEvent_t event;
    cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
    cudaEventCreate(&event);
    upload(5);
    count_up<<<1, 1, 0, first>>>(data);
    cudaEventRecord(event, first);
    cudaStreamWaitEvent(second, event);
    cudaStreamSynchronize(second);
    scatter<<<1, N, 0, first>>>(data, indices);
    return finish();
}

static int stray_read_then_fault()
{
    upload(5);
    peek_past<<<1, N>>>(data, indices);
    cudaDeviceSynchronize();
    upload(5);
    scatter<<<1, N>>>(data, indices);
    return finish();
}

// The read just passes the end of a buffer that is larger than the write's distance from its own.
static int near_miss_then_fault()
{
    constexpr int COUNT = 4 << 20;
    int *large;
    cudaMalloc(&large, COUNT * sizeof(int));
    peek_past<<<1, N>>>(data, large + COUNT - N);
    store_at<<<1, 1>>>(data, -COUNT / 2);
    return finish();
}

static int copied_index()
{
    int *second;
    cudaMalloc(&second, N * sizeof(int));
    upload(9);
    cudaMemcpy(second, indices, N * sizeof(int), cudaMemcpyDeviceToDevice);
    scatter<<<1, N>>>(data, second);
    return finish();
}

// The copy reads the buffer only when its stream gets there, after the host has changed it.
static int changed_pinned_input()
{
    int *pinned;
    cudaMallocHost(&pinned, N * sizeof(int));
    memset(pinned, 0, N * sizeof(int));
    cudaMemcpyAsync(indices, pinned, N * sizeof(int), cudaMemcpyHostToDevice);
    pinned[11] = WILD;
    scatter<<<1, N>>>(data, indices);
    return finish();
}

static int managed_input()
{
    int *managed;
    cudaMallocManaged(&managed, N * sizeof(int));
    for (int i = 0; i < N; i++)
        managed[i] = i == 3 ? WILD : i;
    scatter<<<1, N>>>(data, managed);
    return finish();
}

// The device is busy, so the recorder cannot tell what the host has written.
static int managed_index()
{
    count_up<<<1, N>>>(data);
    return managed_input();
}

static int stray_read_then_unknown_fault()
{
    upload(-1);
    peek_past<<<1, N>>>(data, indices);
    cudaDeviceSynchronize();
    return managed_index();
}

static void die(void *)
{
    kill(getpid(), SIGKILL);
}

static int killed_in_a_call()
{
    count_up<<<1, N>>>(data);
    cudaLaunchHostFunc(0, die, nullptr);
    return finish();
}

static int last_error()
{
    count_up<<<1, 2000>>>(data);
    count_up<<<1, N>>>(data);
    cudaError_t first = cudaGetLastError();
    printf("%d %d\n", first, cudaGetLastError());
    return first != cudaSuccess;
}

static int capture()
{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    scatter<<<1, N, 0, stream>>>(nullptr, nullptr);
    printf("%d\n", cudaStreamEndCapture(stream, &graph));
    return 0;
}

static int reset()
{
    healthy();
    cudaDeviceReset();
    cudaMalloc(&data, N * sizeof(int));
    count_up<<<1, N>>>(data);
    return finish();
}

// culprit has no row for this call.
static void write_by_stream(int *place)
{
    int (*write)(cudaStream_t, void *, unsigned, unsigned);
    cudaGetDriverEntryPointByVersion("cuStreamWriteValue32", (void **)&write, 12000, 0);
    write(0, place, 1, 0);
}

static int unknown_call()
{
    write_by_stream(data);
    return finish();
}

static int texture()
{
    sample<<<1, 1>>>((float *)data, 0);
    return finish();
}

static int long_copy()
{
    int host[2 * N] = {};
    return cudaMemcpy(data, host, sizeof host, cudaMemcpyHostToDevice) != cudaSuccess;
}

static int double_free()
{
    cudaFree(data);
    return cudaFree(data) != cudaSuccess;
}

static int ignored_exhaustion()
{
    int *huge = nullptr;
    cudaMalloc(&huge, 1ULL << 40);
    count_up<<<1, N>>>(huge);
    return finish();
}

static int handled_exhaustion()
{
    if (cudaMalloc(&data, 1ULL << 40) != cudaSuccess)
        cudaMalloc(&data, N * sizeof(int));
    cudaGetLastError();
    return healthy();
}

static int fatal_exhaustion()
{
    int *huge;
    cudaError_t status = cudaMalloc(&huge, 1ULL << 40);
    cudaMalloc(&data, 4);
    return status != cudaSuccess;
}

static int exhaustion_then_null()
{
    int *huge = nullptr;
    cudaMalloc(&huge, 1ULL << 40);
    cudaMalloc(&data, 4);
    count_up<<<1, N>>>(huge);
    return finish();
}

static int fallback_to_host()
{
    if (cudaMalloc(&data, 1ULL << 40) != cudaSuccess)
        cudaMallocHost(&data, N * sizeof(int));
    return healthy();
}

// A second append on the same instance of `cursor` would overrun.
static int variable_per_card_and_reset()
{
    for (int round = 0; round < 4; round++) {
        cudaSetDevice(round % 2);
        if (round >= 2)
            cudaDeviceReset();
        cudaMalloc(&data, N * sizeof(int));
        append<<<1, 1>>>(data);
        if (finish())
            return 1;
    }
    return 0;
}

static int variable_kept()
{
    append<<<1, 1>>>(data);
    append<<<1, 1>>>(data);
    return finish();
}

static int offset_pointer()
{
    store_at<<<1, 1>>>(indices - 100, 100);
    return finish();
}

static int unknown_call_then_fault()
{
    write_by_stream(data);
    store_at<<<1, 1>>>(data, WILD);
    return finish();
}

static int raised_limit()
{
    cudaDeviceSetLimit(cudaLimitStackSize, 8192);
    return healthy();
}

static int fault_before_cudnn_starts()
{
    cudnnHandle_t handle;
    upload(1);
    scatter<<<1, N>>>(data, indices);
    return cudnnCreate(&handle) != CUDNN_STATUS_SUCCESS;
}

static int entry_point()
{
    CUresult (*fill)(CUdeviceptr, unsigned, size_t);
    cudaGetDriverEntryPointByVersion("cuMemsetD32", (void **)&fill, 12000, cudaEnableDefault);
    fill((CUdeviceptr)indices, 7, N);
    scatter<<<1, N>>>(data, indices);
    return finish();
}

static int launch_checked()
{
    count_up<<<1, N>>>(indices);
    return cudaGetLastError() != cudaSuccess || finish();
}

#define SCENE(name)                                                                                \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int, char **words)
{
    static const struct {
        const char *name;
        int (*run)();
    } scenes[] = {
        SCENE(healthy),
        SCENE(fault_among_launches),
        SCENE(fault_after_event),
        SCENE(stray_read_then_fault),
        SCENE(near_miss_then_fault),
        SCENE(copied_index),
        SCENE(changed_pinned_input),
        SCENE(stray_read_then_unknown_fault),
        SCENE(managed_input),
        SCENE(managed_index),
        SCENE(killed_in_a_call),
        SCENE(last_error),
        SCENE(capture),
        SCENE(reset),
        SCENE(unknown_call),
        SCENE(texture),
        SCENE(long_copy),
        SCENE(double_free),
        SCENE(ignored_exhaustion),
        SCENE(handled_exhaustion),
        SCENE(fault_before_cudnn_starts),
        SCENE(fatal_exhaustion),
        SCENE(exhaustion_then_null),
        SCENE(fallback_to_host),
        SCENE(variable_per_card_and_reset),
        SCENE(variable_kept),
        SCENE(offset_pointer),
        SCENE(unknown_call_then_fault),
        SCENE(raised_limit),
        SCENE(entry_point),
        SCENE(launch_checked),
    };
    if (cudaMalloc(&data, N * sizeof(int)) || cudaMalloc(&indices, N * sizeof(int)))
        return 1;
    for (auto &scene : scenes) {
        if (strcmp(words[1], scene.name) == 0)
            return scene.run();
    }
    return 99;
}
