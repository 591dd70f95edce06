/* Checking a launch when it is issued, and running it when its turn comes. */
#include <stdio.h>

#include "emulator/driver/address_space.h"
#include "emulator/driver/calls.h"
#include "emulator/driver/graphs.h"
#include "emulator/driver/handles.h"
#include "emulator/driver/occupancy.h"

struct launch {
    const struct function *function;
    CUkernel kernel; /* if that is how it was named */
    struct ptx_launch shape;
    int priority;
    max_align_t parameters[]; /* then room for a pointer to each */
};

static void print(void *context, bool is_error, const char *text, size_t size)
{
    (void)context;
    FILE *file = is_error ? stderr : stdout;
    fwrite(text, 1, size, file);
    fflush(file);
}

static CUresult run_launch(void *details)
{
    static const CUresult faults[] = {
        [PTX_FINISHED] = CUDA_SUCCESS,
        [PTX_OUT_OF_BOUNDS] = CUDA_ERROR_ILLEGAL_ADDRESS,
        [PTX_MISALIGNED] = CUDA_ERROR_MISALIGNED_ADDRESS,
        [PTX_USE_AFTER_FREE] = CUDA_ERROR_ILLEGAL_ADDRESS,
        [PTX_ASSERTION] = CUDA_ERROR_ASSERT,
        [PTX_TRAP] = CUDA_ERROR_LAUNCH_FAILED,
    };
    struct launch *launch = details;
    const struct function *function = launch->function;
    /* A graph can outlive the module of one of its kernels. */
    if (!handle_find(HANDLE_FUNCTION, function))
        return CUDA_ERROR_LAUNCH_FAILED;
    TRY(device_break_down(function->module->context->device));
    if (function->native)
        return function->native(launch->parameters);
    struct ptx_result result;
    launch->shape.parameters = launch->parameters;
    ptx_run(function->ptx, device_memory(), &launch->shape, &result);
    if (result.outcome < COUNT_OF(faults))
        return faults[result.outcome];
    emulator_say("the emulator %s kernel %s, at line %u of its PTX: %s",
                 result.outcome == PTX_STUCK ? "gave up on the stuck" : "cannot run",
                 function->name, result.ptx_line, result.detail);
    return CUDA_ERROR_NOT_SUPPORTED;
}

static CUresult pack_from_buffer(uint8_t *packed, size_t needed, void **extra)
{
    const void *buffer = NULL;
    const size_t *size = NULL;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = extra[1];
        else
            return CUDA_ERROR_INVALID_VALUE;
    }
    if (needed && (!buffer || !size || *size < needed))
        return CUDA_ERROR_INVALID_VALUE;
    if (needed)
        memcpy(packed, buffer, needed);
    return CUDA_SUCCESS;
}

static CUresult pack_parameters(struct launch *launch, void **pointers, void **extra)
{
    const struct kernel_layout *layout = &launch->function->facts.layout;
    uint8_t *packed = (uint8_t *)launch->parameters;
    if (extra)
        return pointers ? CUDA_ERROR_INVALID_VALUE
                        : pack_from_buffer(packed, launch->shape.parameter_bytes, extra);
    for (size_t at = 0; at < layout->count; at++) {
        if (!pointers || !pointers[at])
            return CUDA_ERROR_INVALID_VALUE;
        memcpy(packed + layout->parameters[at].offset, pointers[at], layout->parameters[at].size);
    }
    return CUDA_SUCCESS;
}

static bool function_takes(const struct function *function, const struct ptx_launch *shape)
{
    int most_bytes = function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES];
    return emulator_shape_fits(shape->grid, shape->block) &&
           shape->block[0] * shape->block[1] * shape->block[2] <= function->facts.max_threads &&
           shape->dynamic_shared_bytes <= (unsigned)most_bytes;
}

bool launches_block(void)
{
    const char *setting = getenv("CUDA_LAUNCH_BLOCKING");
    return setting && !strcmp(setting, "1");
}

static void describe_launch(void *details, CUgraphNodeParams *parameters)
{
    struct launch *launch = details;
    const struct ptx_launch *shape = &launch->shape;
    const struct kernel_layout *layout = &launch->function->facts.layout;
    char *packed = (char *)launch->parameters;
    void **pointers = (void **)(packed + round_up(shape->parameter_bytes, sizeof(void *)));
    for (size_t at = 0; at < layout->count; at++)
        pointers[at] = packed + layout->parameters[at].offset;
    parameters->kernel = (CUDA_KERNEL_NODE_PARAMS_v3){(CUfunction)launch->function,
                                                      shape->grid[0],
                                                      shape->grid[1],
                                                      shape->grid[2],
                                                      shape->block[0],
                                                      shape->block[1],
                                                      shape->block[2],
                                                      shape->dynamic_shared_bytes,
                                                      pointers,
                                                      NULL,
                                                      launch->kernel,
                                                      (CUcontext)launch->function->module->context};
}

CUresult launch_make_work(const CUDA_KERNEL_NODE_PARAMS_v3 *kernel, struct work **work)
{
    static const struct work_kind kind = {.on_device = run_launch,
                                          .node_type = CU_GRAPH_NODE_TYPE_KERNEL,
                                          .describe = describe_launch};
    void *handle = kernel->func ? (void *)kernel->func : (void *)kernel->kern;
    struct function *function;
    TRY(function_find(handle, context_current(), &function));
    struct ptx_launch shape = {
        .grid = {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
        .block = {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
        .dynamic_shared_bytes = kernel->sharedMemBytes,
        .parameter_bytes = function->facts.parameter_bytes,
        .step_limit = emulator_profile()->step_limit,
        .print = print,
    };
    for (int axis = 0; axis < 3; axis++)
        shape.cluster[axis] =
            (uint32_t)function->attributes[CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH + axis];
    if (!function_takes(function, &shape))
        return CUDA_ERROR_INVALID_VALUE;
    struct launch launch = {function, handle_find(HANDLE_KERNEL, handle), shape, 0};
    *work =
        work_create(&kind, &launch, sizeof launch,
                    shape.parameter_bytes + (function->facts.layout.count + 1) * sizeof(void *));
    CUresult status =
        pack_parameters((struct launch *)(*work)->details, kernel->kernelParams, kernel->extra);
    if (status)
        work_discard(*work);
    return status;
}

static CUresult set_cluster(struct launch *launch, const uint32_t *cluster)
{
    uint64_t blocks = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (!cluster[axis] || cluster[axis] > MAX_CLUSTER_BLOCKS ||
            launch->shape.grid[axis] % cluster[axis])
            return CUDA_ERROR_INVALID_CLUSTER_SIZE;
        blocks *= cluster[axis];
    }
    if (blocks > most_cluster_blocks(launch->function))
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    memcpy(launch->shape.cluster, cluster, sizeof launch->shape.cluster);
    return CUDA_SUCCESS;
}

/* The other attributes only tune scheduling. */
CUresult launch_set_attribute(struct work *work, CUlaunchAttributeID id,
                              const CUlaunchAttributeValue *value)
{
    struct launch *launch = (struct launch *)work->details;
    struct ptx_launch *shape = &launch->shape;
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        return set_cluster(
            launch, (uint32_t[]){value->clusterDim.x, value->clusterDim.y, value->clusterDim.z});
    if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        launch->priority = value->priority;
    if (id != CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        return CUDA_SUCCESS;
    if (value->cooperative &&
        (uint64_t)shape->grid[0] * shape->grid[1] * shape->grid[2] >
            resident_on_card(launch->function, shape->block, shape->dynamic_shared_bytes))
        return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
    shape->cooperative = value->cooperative;
    return CUDA_SUCCESS;
}

void launch_get_attribute(const struct work *work, CUlaunchAttributeID id,
                          CUlaunchAttributeValue *value)
{
    const struct launch *launch = (const struct launch *)work->details;
    memset(value, 0, sizeof *value);
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        memcpy(&value->clusterDim, launch->shape.cluster, sizeof launch->shape.cluster);
    else if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
        value->cooperative = launch->shape.cooperative;
    else if (id == CU_LAUNCH_ATTRIBUTE_PRIORITY)
        value->priority = launch->priority;
}

void launch_copy_attributes(struct work *to, const struct work *from)
{
    struct launch *target = (struct launch *)to->details;
    const struct launch *source = (const struct launch *)from->details;
    target->priority = source->priority;
    target->shape.cooperative = source->shape.cooperative;
    memmove(target->shape.cluster, source->shape.cluster, sizeof source->shape.cluster);
}

/* Both come a little before the kernel's end on a card, and at its end here. */
static CUevent event_of(const CUlaunchAttribute *attribute)
{
    if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
        return attribute->value.programmaticEvent.event;
    return attribute->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT
               ? attribute->value.launchCompletionEvent.event
               : NULL;
}

CUresult emulate_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                                  void **pointers, void **extra)
{
    struct stream *stream;
    struct work *work;
    if (!config || (config->numAttrs && !config->attrs))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(stream_find(config->hStream, &stream));
    TRY(launch_make_work(&(CUDA_KERNEL_NODE_PARAMS_v3){function, config->gridDimX, config->gridDimY,
                                                       config->gridDimZ, config->blockDimX,
                                                       config->blockDimY, config->blockDimZ,
                                                       config->sharedMemBytes, pointers, extra,
                                                       NULL, NULL},
                         &work));
    const struct launch *launch = (const struct launch *)work->details;
    CUresult status = launch->function->module->context == stream->context
                          ? CUDA_SUCCESS
                          : CUDA_ERROR_INVALID_HANDLE;
    for (unsigned at = 0; !status && at < config->numAttrs; at++)
        status = launch_set_attribute(work, config->attrs[at].id, &config->attrs[at].value);
    if (status) {
        work_discard(work);
        return status;
    }
    TRY(stream_submit(stream, work, launches_block() && !stream->capture ? RUN_NOW : RUN_LATE));
    for (unsigned at = 0; at < config->numAttrs; at++) {
        if (event_of(&config->attrs[at]))
            TRY(emulate_cuEventRecord(event_of(&config->attrs[at]), config->hStream));
    }
    return CUDA_SUCCESS;
}

CUresult emulate_cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                unsigned grid_z, unsigned block_x, unsigned block_y,
                                unsigned block_z, unsigned shared_bytes, CUstream stream,
                                void **pointers, void **extra)
{
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x, block_y,
                             block_z, shared_bytes, stream, NULL,    0};
    return emulate_cuLaunchKernelEx(&config, function, pointers, extra);
}

CUresult emulate_cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                           unsigned grid_z, unsigned block_x, unsigned block_y,
                                           unsigned block_z, unsigned shared_bytes, CUstream stream,
                                           void **pointers)
{
    CUlaunchAttribute attribute = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
    CUlaunchConfig config = {grid_x,  grid_y,       grid_z, block_x,    block_y,
                             block_z, shared_bytes, stream, &attribute, 1};
    return emulate_cuLaunchKernelEx(&config, function, pointers, NULL);
}
