/* The memory of allocation nodes. As on a card, what no graph needs is kept until it is trimmed. */
#include "emulator/driver/graphs.h"
#include "emulator/driver/heap.h"

static ARRAY(struct graph_memory *) memories;

/* Its context may have been reset. */
static bool is_still_there(const struct graph_memory *memory)
{
    const struct block *block = block_at(region_at(memory->address), memory->address);
    return block && block->id == memory->block_id;
}

struct graph_memory *graph_memory_at(uint64_t address)
{
    ARRAY_EACH(each, &memories) {
        if ((*each)->address == address && is_still_there(*each))
            return *each;
    }
    return NULL;
}

static bool is_idle(const struct context *context)
{
    ARRAY_EACH(stream, &context->streams) {
        if (queue_is_pending((*stream)->last))
            return false;
    }
    return true;
}

static void trim(void)
{
    for (size_t at = memories.count; at--;) {
        struct graph_memory *memory = memories.items[at];
        if (memory->nodes || memory->is_live || !is_idle(memory->context))
            continue;
        if (is_still_there(memory))
            heap_free(memory->address);
        memories.items[at] = memories.items[--memories.count];
        free(memory);
    }
}

static uint64_t bytes_on(const struct device *device, bool only_live)
{
    uint64_t bytes = 0;
    ARRAY_EACH(each, &memories) {
        if ((*each)->context->device == device && (!only_live || (*each)->is_live))
            bytes += (*each)->size;
    }
    return bytes;
}

CUresult graph_memory_make(struct context *context, uint64_t size, struct content *content)
{
    if (!size)
        return CUDA_ERROR_INVALID_VALUE;
    trim();
    const struct block *block = heap_allocate(context, REGION_DEVICE, size, BLOCK_ALIGNMENT);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct graph_memory memory = {block->base, size, block->id, context, 1, false};
    *content = (struct content){.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC,
                                .memory = must_copy(&memory, sizeof memory)};
    ARRAY_PUSH(&memories, content->memory);
    uint64_t reserved = bytes_on(context->device, false);
    if (reserved > context->device->most_graph_bytes)
        context->device->most_graph_bytes = reserved;
    return CUDA_SUCCESS;
}

CUresult graph_memory_make_free(uint64_t address, struct content *content)
{
    *content =
        (struct content){.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .memory = graph_memory_at(address)};
    if (!content->memory)
        return CUDA_ERROR_INVALID_VALUE;
    content->memory->nodes++;
    return CUDA_SUCCESS;
}

CUresult emulate_cuDeviceGraphMemTrim(CUdevice ordinal)
{
    struct device *device;
    TRY(device_find(ordinal, &device));
    trim();
    return CUDA_SUCCESS;
}

CUresult emulate_cuDeviceGetGraphMemAttribute(CUdevice ordinal, CUgraphMem_attribute attribute,
                                              void *value)
{
    struct device *device;
    TRY(device_find(ordinal, &device));
    if (!value || (unsigned)attribute > CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_high_mark = attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
                        attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH;
    *(cuuint64_t *)value = is_high_mark
                               ? device->most_graph_bytes
                               : bytes_on(device, attribute == CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT);
    return CUDA_SUCCESS;
}

CUresult emulate_cuDeviceSetGraphMemAttribute(CUdevice ordinal, CUgraphMem_attribute attribute,
                                              void *value)
{
    struct device *device;
    TRY(device_find(ordinal, &device));
    if (!value || *(const cuuint64_t *)value ||
        (attribute != CU_GRAPH_MEM_ATTR_USED_MEM_HIGH &&
         attribute != CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH))
        return CUDA_ERROR_INVALID_VALUE;
    device->most_graph_bytes = bytes_on(device, false);
    return CUDA_SUCCESS;
}
