/* Runs an operation as a kernel, so that it is late, ordered and seen as a real library's is. */
#include <pthread.h>
#include <stdio.h>

#include "base/map.h"
#include "emulator/math/calls.h"

enum {
    OPAQUE_BYTE = 0xcd,
    NAN_BYTE = 0xff,
};

/* A graph may run such an operation any number of times, so it is kept for good. */
#define CAPTURED_KEY (UINT64_C(1) << 63)

/* The kernel's parameter is a key here, so that a copy of its launch cannot run it twice. */
static struct {
    pthread_mutex_t lock;
    struct map operations;
    uint64_t last_key;
} queued = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct operation *take_queued(uint64_t key)
{
    pthread_mutex_lock(&queued.lock);
    struct operation *operation =
        key & CAPTURED_KEY ? map_get(&queued.operations, key) : map_remove(&queued.operations, key);
    pthread_mutex_unlock(&queued.lock);
    return operation;
}

static CUresult borrow(struct operation *operation, size_t first)
{
    for (size_t i = first; i < operation->operands.count; i++) {
        struct operand *operand = &operation->operands.items[i];
        uint64_t size = operand_bytes(operand);
        if (size && operand->alignment && operand->address % operand->alignment)
            return CUDA_ERROR_MISALIGNED_ADDRESS;
        if (size && !(operand->view.bytes = emulator_borrow(operand->address, size)))
            return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    return CUDA_SUCCESS;
}

static void spoil_run(void *context, struct run run)
{
    const struct view *view = context;
    int64_t width = element_bytes(view->layout.type);
    for (size_t i = 0; i < run.count; i++)
        memset(view->bytes + (run.offset + (int64_t)i * run.step) * width, NAN_BYTE, (size_t)width);
}

/* What a library leaves in its workspace is nobody's business. */
static void spoil_outputs(struct operation *operation)
{
    ARRAY_EACH(operand, &operation->operands) {
        if (!operand->view.bytes || (operand->use & USE_UPDATE) != USE_WRITE)
            continue;
        if (operand->is_space)
            memset(operand->view.bytes, OPAQUE_BYTE, operand_bytes(operand));
        else if (!operation->run)
            layout_each_run(&operand->view.layout, spoil_run, &operand->view);
    }
}

static CUresult run_operation(struct operation *operation)
{
    size_t direct = operation->operands.count;
    TRY(borrow(operation, 0));
    if (operation->expand) {
        operation->expand(operation);
        TRY(borrow(operation, direct));
    }
    spoil_outputs(operation);
    if (operation->run)
        operation->run(operation);
    return CUDA_SUCCESS;
}

static CUresult run_kernel(const void *parameters)
{
    uint64_t key;
    memcpy(&key, parameters, sizeof key);
    struct operation *operation = take_queued(key);
    if (!operation)
        return CUDA_ERROR_NOT_SUPPORTED;
    size_t direct = operation->operands.count;
    CUresult result = run_operation(operation);
    ARRAY_EACH(operand, &operation->operands)
        emulator_give_back(operand->view.bytes, operand->address, operand_bytes(operand),
                           operand->use & USE_WRITE);
    operation->operands.count = direct;
    ARRAY_EACH(operand, &operation->operands)
        operand->view.bytes = NULL;
    if (!(key & CAPTURED_KEY))
        operation_free(operation);
    return result;
}

/* The PTX only gives the kernel a name and a parameter, for those who watch the launch. */
CUresult work_load_kernel(struct holdings *holdings, enum api_library library)
{
    char name[32];
    char ptx[256];
    snprintf(name, sizeof name, "emulated_%s_kernel", api_library_names[library]);
    snprintf(ptx, sizeof ptx,
             ".version 7.0\n.target sm_50\n.address_size 64\n"
             ".visible .entry %s(.param .u64 operation)\n{\n    trap;\n}\n",
             name);
    TRY(emulator_driver()->cuModuleLoadData(&holdings->module, ptx));
    TRY(emulator_driver()->cuModuleGetFunction(&holdings->kernel, holdings->module, name));
    emulator_make_native(holdings->kernel, run_kernel);
    return CUDA_SUCCESS;
}

CUresult work_launch(const struct holdings *holdings, CUstream stream, struct operation *operation)
{
    uint64_t key = emulator_is_capturing(stream) ? CAPTURED_KEY : 0;
    pthread_mutex_lock(&queued.lock);
    key |= ++queued.last_key;
    map_put(&queued.operations, key, operation);
    pthread_mutex_unlock(&queued.lock);
    CUresult result = emulator_driver()->cuLaunchKernel(holdings->kernel, 1, 1, 1, 32, 1, 1, 0,
                                                        stream, (void *[]){&key}, NULL);
    if (result && !(key & CAPTURED_KEY) && (operation = take_queued(key)))
        operation_free(operation);
    return result;
}
