/*
 * A collective is three pieces of work in its stream: a kernel posts this rank's share, a host
 * function waits for the others', and a kernel writes the result.
 */
#include "base/alloc.h"
#include "emulator/nccl/library.h"

struct arguments {
    const void *from;
    void *to;
    size_t count;
    int type, operation, peer;
    struct communicator *communicator;
    CUstream stream;
};

struct exchange {
    struct arguments arguments;
    struct transfer transfer;
    uint64_t sequence;
    struct scaled_sum scaled;
    bool is_captured; /* so it may run again, and is numbered each time */
    uint8_t *result;
};

static bool reduces(enum collective_kind kind)
{
    return kind <= COLLECTIVE_REDUCE;
}

static bool flows(const struct exchange *exchange, int from, int to)
{
    int peer = exchange->arguments.peer;
    int own = exchange->arguments.communicator->rank;
    switch (exchange->transfer.kind) {
    case COLLECTIVE_SEND:
        return from == own && to == peer;
    case COLLECTIVE_RECEIVE:
        return from == peer && to == own;
    case COLLECTIVE_REDUCE:
    case COLLECTIVE_GATHER:
        return to == peer;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SCATTER:
        return from == peer;
    default:
        return true;
    }
}

/* Ranks that disagree on a call never meet, so the job hangs, as it mostly does on a card. */
static struct label label_of(const struct exchange *exchange)
{
    enum collective_kind kind = exchange->transfer.kind;
    bool is_pairwise = collective_is_pairwise(kind);
    return (struct label){is_pairwise ? LANE_PAIR : LANE_COLLECTIVE, exchange->sequence,
                          is_pairwise ? 0 : kind, exchange->transfer.share_bytes};
}

static void number(struct exchange *exchange)
{
    struct communicator *communicator = exchange->arguments.communicator;
    int peer = exchange->arguments.peer;
    enum collective_kind kind = exchange->transfer.kind;
    exchange->sequence = kind == COLLECTIVE_SEND      ? ++communicator->sends[peer]
                         : kind == COLLECTIVE_RECEIVE ? ++communicator->receipts[peer]
                                                      : ++communicator->collectives;
}

static CUresult post(const void *parameters)
{
    struct exchange *exchange = *(struct exchange *const *)parameters;
    const struct communicator *communicator = exchange->arguments.communicator;
    const struct transfer *transfer = &exchange->transfer;
    if (exchange->is_captured)
        number(exchange);
    if (!transfer->sent_bytes)
        return CUDA_SUCCESS;
    uint8_t *borrowed = emulator_borrow(transfer->from, transfer->sent_bytes);
    if (!borrowed)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    uint8_t *bytes = must_copy(borrowed, transfer->sent_bytes);
    emulator_give_back(borrowed, transfer->from, transfer->sent_bytes, false);
    int type = exchange->arguments.type;
    unsigned width = collective_element_bytes((uint64_t)type);
    for (size_t at = 0; exchange->scaled.is_used && at < transfer->sent_bytes; at += width)
        reduce(type, REDUCE_PRODUCT, bytes + at, (const uint8_t *)&exchange->scaled.factor, 1);
    size_t step = transfer->sent_bytes > transfer->share_bytes ? transfer->share_bytes : 0;
    for (int i = 0; i < communicator->ranks; i++) {
        if (flows(exchange, communicator->rank, i))
            mesh_send(communicator->mesh, i, label_of(exchange), bytes + (size_t)i * step);
    }
    free(bytes);
    return CUDA_SUCCESS;
}

static void gather(void *argument)
{
    struct exchange *exchange = argument;
    const struct arguments *arguments = &exchange->arguments;
    const struct communicator *communicator = arguments->communicator;
    const struct transfer *transfer = &exchange->transfer;
    size_t step = transfer->received_bytes > transfer->share_bytes ? transfer->share_bytes : 0;
    uint8_t *result = transfer->received_bytes ? must_alloc(transfer->received_bytes, 1) : NULL;
    for (int i = 0; result && i < communicator->ranks; i++) {
        if (!flows(exchange, i, communicator->rank))
            continue;
        uint8_t *share = mesh_take(communicator->mesh, i, label_of(exchange));
        if (!share) {
            free(result);
            return;
        }
        if (i && reduces(transfer->kind))
            reduce(arguments->type, (enum reduction)arguments->operation, result, share,
                   arguments->count);
        else
            memcpy(result + (size_t)i * step, share, transfer->share_bytes);
        free(share);
    }
    if (result && arguments->operation == REDUCE_AVERAGE)
        reduce_divide(arguments->type, result, arguments->count, communicator->ranks);
    exchange->result = result;
}

static CUresult deliver(const void *parameters)
{
    struct exchange *exchange = *(struct exchange *const *)parameters;
    const struct transfer *transfer = &exchange->transfer;
    void *to = exchange->result ? emulator_borrow(transfer->to, transfer->received_bytes) : NULL;
    CUresult status = exchange->result && !to ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
    if (to) {
        memcpy(to, exchange->result, transfer->received_bytes);
        emulator_give_back(to, transfer->to, transfer->received_bytes, true);
    }
    free(exchange->result);
    exchange->result = NULL;
    if (!exchange->is_captured)
        free(exchange);
    return status;
}

CUresult collectives_load_kernels(struct communicator *communicator)
{
    static const char ptx[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                              ".visible .entry emulated_nccl_post(.param .u64 call) { trap; }\n"
                              ".visible .entry emulated_nccl_deliver(.param .u64 call) { trap; }\n";
    const struct driver_entries *driver = emulator_driver();
    CUmodule module;
    TRY(driver->cuModuleLoadData(&module, ptx));
    TRY(driver->cuModuleGetFunction(&communicator->post, module, "emulated_nccl_post"));
    TRY(driver->cuModuleGetFunction(&communicator->deliver, module, "emulated_nccl_deliver"));
    emulator_make_native(communicator->post, post);
    emulator_make_native(communicator->deliver, deliver);
    return CUDA_SUCCESS;
}

static CUresult launch(CUfunction kernel, struct exchange *exchange)
{
    return emulator_driver()->cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0,
                                             exchange->arguments.stream, (void *[]){&exchange}, 0);
}

/* The task is the exchange as it was asked for. The copy that is queued outlives it. */
struct task {
    struct exchange asked, *queued;
};

static CUresult queue_post(struct task *task)
{
    CUstreamCaptureStatus capture;
    TRY(emulator_driver()->cuStreamIsCapturing(task->asked.arguments.stream, &capture));
    task->queued = must_copy(&task->asked, sizeof task->asked);
    task->queued->is_captured = capture != CU_STREAM_CAPTURE_STATUS_NONE;
    if (!task->queued->is_captured)
        number(task->queued);
    return launch(task->asked.arguments.communicator->post, task->queued);
}

static CUresult queue_delivery(struct task *task)
{
    TRY(emulator_driver()->cuLaunchHostFunc(task->asked.arguments.stream, gather, task->queued));
    return launch(task->asked.arguments.communicator->deliver, task->queued);
}

/* Streams run late here, but the other ranks cannot wait for this one to synchronise. */
static CUresult hurry(struct task *task)
{
    if (!task->queued->is_captured)
        emulator_catch_up();
    return CUDA_SUCCESS;
}

static int in_context(CUresult (*step)(struct task *), struct task *task)
{
    CUcontext context = task->asked.arguments.communicator->context;
    TRY(nccl_driver_step(emulator_driver()->cuCtxPushCurrent_v2(context)));
    CUresult status = step(task);
    emulator_driver()->cuCtxPopCurrent_v2(&context);
    return nccl_driver_step(status);
}

static int post_step(void *task)
{
    return in_context(queue_post, task);
}

static int hurry_step(void *task)
{
    return in_context(hurry, task);
}

/* A fault of the post is one that a card would report later. */
static int delivery_step(void *task)
{
    in_context(queue_delivery, task);
    return NCCL_SUCCESS;
}

static uint64_t word_of(const void *call, enum api_role role)
{
    const struct arguments *arguments = call;
    const uint64_t words[ROLE_END] = {[ROLE_FROM] = (uintptr_t)arguments->from,
                                      [ROLE_TO] = (uintptr_t)arguments->to,
                                      [ROLE_COUNT] = arguments->count,
                                      [ROLE_ELEMENT] = (uint64_t)arguments->type,
                                      [ROLE_PEER] = (uint64_t)arguments->peer};
    return words[role];
}

static int issue(const char *symbol, struct arguments arguments)
{
    static const task_step steps[TASK_STEPS] = {post_step, hurry_step, delivery_step};
    struct communicator *communicator = arguments.communicator;
    TRY(communicator_check(communicator));
    struct task task = {.asked = {.arguments = arguments}};
    task.asked.transfer =
        transfer_of(api_find(symbol), communicator->rank, communicator->ranks, word_of, &arguments);
    unsigned scaled = (unsigned)arguments.operation - REDUCE_FIRST_SCALED;
    if (scaled < MAX_SCALED_SUMS)
        task.asked.scaled = communicator->scaled_sums[scaled];
    if (task.asked.transfer.flaw || arguments.peer < 0 || arguments.peer >= communicator->ranks ||
        ((unsigned)arguments.operation > REDUCE_AVERAGE && !task.asked.scaled.is_used))
        return group_refuse(NCCL_INVALID_ARGUMENT, "the type, operation, root or peer is invalid");
    return group_add(steps, must_copy(&task, sizeof task));
}

#define ON_STREAM struct communicator *communicator, CUstream stream
#define BOTH_BUFFERS const void *from, void *to, size_t count, int type
#define ISSUE(from, to, operation, peer)                                                           \
    {                                                                                              \
        return issue(__func__, (struct arguments){from, to, count, type, operation, peer,          \
                                                  communicator, stream});                          \
    }

// clang-format off
EXPORTED int ncclAllReduce(BOTH_BUFFERS, int how, ON_STREAM) ISSUE(from, to, how, 0)
EXPORTED int ncclReduceScatter(BOTH_BUFFERS, int how, ON_STREAM) ISSUE(from, to, how, 0)
EXPORTED int ncclReduce(BOTH_BUFFERS, int how, int root, ON_STREAM) ISSUE(from, to, how, root)
EXPORTED int ncclAllGather(BOTH_BUFFERS, ON_STREAM) ISSUE(from, to, 0, 0)
EXPORTED int ncclAlltoAll(BOTH_BUFFERS, ON_STREAM) ISSUE(from, to, 0, 0)
EXPORTED int ncclBroadcast(BOTH_BUFFERS, int root, ON_STREAM) ISSUE(from, to, 0, root)
EXPORTED int ncclGather(BOTH_BUFFERS, int root, ON_STREAM) ISSUE(from, to, 0, root)
EXPORTED int ncclScatter(BOTH_BUFFERS, int root, ON_STREAM) ISSUE(from, to, 0, root)
EXPORTED int ncclBcast(void *to, size_t count, int type, int root, ON_STREAM) ISSUE(to, to, 0, root)
EXPORTED int ncclSend(void *from, size_t count, int type, int peer, ON_STREAM) ISSUE(from, 0, 0, peer)
EXPORTED int ncclRecv(void *to, size_t count, int type, int peer, ON_STREAM) ISSUE(0, to, 0, peer)

EXPORTED int ncclRedOpCreatePreMulSum(int *operation, const void *factor, int type, int is_on_host,
                                      struct communicator *communicator)
// clang-format on
{
    TRY(communicator_check(communicator));
    if (!is_on_host)
        emulator_lacks("ncclRedOpCreatePreMulSum with a factor on the device");
    for (int i = 0; is_on_host && operation && factor && i < MAX_SCALED_SUMS; i++) {
        struct scaled_sum *sum = &communicator->scaled_sums[i];
        if (sum->is_used)
            continue;
        sum->is_used = true;
        memcpy(&sum->factor, factor, collective_element_bytes((uint64_t)type));
        *operation = REDUCE_FIRST_SCALED + i;
        return NCCL_SUCCESS;
    }
    return NCCL_INVALID_ARGUMENT;
}

EXPORTED int ncclRedOpDestroy(int operation, struct communicator *communicator)
{
    unsigned scaled = (unsigned)operation - REDUCE_FIRST_SCALED;
    TRY(communicator_check(communicator));
    if (scaled >= MAX_SCALED_SUMS)
        return NCCL_INVALID_ARGUMENT;
    communicator->scaled_sums[scaled].is_used = false;
    return NCCL_SUCCESS;
}
