/* Allocating and freeing device, managed and pinned memory. */
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/driver/calls.h"
#include "emulator/driver/graphs.h"
#include "emulator/driver/heap.h"
#include "emulator/driver/pools.h"

static CUresult allocate(CUdeviceptr *address, struct context *context, enum region_kind kind,
                         size_t size, unsigned flags)
{
    if (!address || !size)
        return CUDA_ERROR_INVALID_VALUE;
    struct block *block = heap_allocate(context, kind, size, BLOCK_ALIGNMENT);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->flags = flags;
    *address = block->base;
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemAlloc_v2(CUdeviceptr *address, size_t size)
{
    TRY(capture_forbid_unsafe_call());
    return allocate(address, context_current(), REGION_DEVICE, size, 0);
}

CUresult emulate_cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width,
                                    size_t height, unsigned element_bytes)
{
    size_t size;
    if (!pitch || (element_bytes != 4 && element_bytes != 8 && element_bytes != 16))
        return CUDA_ERROR_INVALID_VALUE;
    *pitch = round_up(width, BLOCK_ALIGNMENT);
    if (*pitch < width || __builtin_mul_overflow(*pitch, height, &size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return emulate_cuMemAlloc_v2(address, size);
}

CUresult emulate_cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(capture_forbid_unsafe_call());
    return allocate(address, context_current(), REGION_MANAGED, size, flags);
}

CUresult emulate_cuMemHostAlloc(void **pointer, size_t size, unsigned flags)
{
    CUdeviceptr address = 0;
    if (!pointer || flags > (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
                             CU_MEMHOSTALLOC_WRITECOMBINED))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(capture_forbid_unsafe_call());
    if (size)
        TRY(allocate(&address, context_current(), REGION_PINNED, size, flags));
    *pointer = (void *)address;
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemAllocHost_v2(void **pointer, size_t size)
{
    return emulate_cuMemHostAlloc(pointer, size, 0);
}

static void free_block(uint64_t address)
{
    const struct block *block = block_at(region_at(address), address);
    if (block->pool)
        pool_refund(block->pool, block->size);
    heap_free(address);
}

static CUresult capture_allocation(CUdeviceptr *address, size_t size, struct stream *stream)
{
    struct content content;
    TRY(graph_memory_make(stream->context, size, &content));
    *address = content.memory->address;
    capture_add(stream, content);
    return CUDA_SUCCESS;
}

/* With no pool, it takes the one that the stream's card uses. */
static CUresult allocate_in_order(CUdeviceptr *address, size_t size, struct pool *pool,
                                  CUstream handle)
{
    struct stream *stream;
    TRY(address ? stream_find(handle, &stream) : CUDA_ERROR_INVALID_VALUE);
    TRY(capture_admit_work(stream));
    *address = 0;
    if (!size)
        return CUDA_SUCCESS;
    if (stream->capture)
        return capture_allocation(address, size, stream);
    struct context *context = stream->context;
    pool = pool ? pool : pool_in_use(context->device);
    if (pool_device(pool) != context->device)
        context = pool_device(pool)->primary;
    TRY(context_health(context));
    for (int attempt = 0; attempt < 2; attempt++) {
        if (pool_charge(pool, size)) {
            if (!allocate(address, context, REGION_DEVICE, size, 0)) {
                block_at(region_at(*address), *address)->pool = pool;
                return CUDA_SUCCESS;
            }
            pool_refund(pool, size);
        }
        /* Queued frees may make room. */
        queue_finish_context(context);
        TRY(context_health(context));
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult emulate_cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream)
{
    return allocate_in_order(address, size, NULL, stream);
}

CUresult emulate_cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool handle,
                                         CUstream stream)
{
    struct pool *pool;
    TRY(pool_find(handle, &pool));
    return allocate_in_order(address, size, pool, stream);
}

/* Its address stays with its graph. */
static CUresult free_graph_memory(struct graph_memory *memory)
{
    if (!memory->is_live)
        return CUDA_ERROR_INVALID_VALUE;
    memory->is_live = false;
    return CUDA_SUCCESS;
}

/* The block that starts at the address, if its region is of a kind in the bit set. */
static struct block *find_freeable(uint64_t address, unsigned kinds)
{
    const struct region *region = region_at(address);
    struct block *block = block_at(region, address);
    if (!block || block->base != address || block->free_is_queued)
        return NULL;
    return kinds >> region->kind & 1 ? block : NULL;
}

/* Waits for the work that may still use the block, then checks that it is still there. */
static CUresult prepare_release(uint64_t address, unsigned kinds, CUresult if_absent)
{
    if (!find_freeable(address, kinds))
        return if_absent;
    TRY(capture_forbid_unsafe_call());
    const struct context *owner = region_at(address)->context;
    queue_finish_context(owner);
    queue_finish_context(context_current());
    TRY(context_health(owner));
    TRY(context_health(context_current()));
    return find_freeable(address, kinds) ? CUDA_SUCCESS : if_absent;
}

static CUresult release(uint64_t address, unsigned kinds)
{
    if (address) {
        TRY(prepare_release(address, kinds, CUDA_ERROR_INVALID_VALUE));
        free_block(address);
    }
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemFree_v2(CUdeviceptr address)
{
    if (graph_memory_at(address))
        return free_graph_memory(graph_memory_at(address));
    return release(address, 1U << REGION_DEVICE | 1U << REGION_MANAGED);
}

CUresult emulate_cuMemFreeHost(void *pointer)
{
    return release((uint64_t)pointer, 1U << REGION_PINNED);
}

static CUresult free_in_order(void *details)
{
    const struct block *queued = details;
    const struct block *block = block_at(region_at(queued->base), queued->base);
    if (block && block->id == queued->id)
        free_block(queued->base);
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemFreeAsync(CUdeviceptr address, CUstream handle)
{
    static const struct work_kind kind = {.on_device = free_in_order};
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (address && stream->capture) {
        struct content content;
        TRY(capture_admit_work(stream));
        TRY(graph_memory_make_free(address, &content));
        capture_add(stream, content);
        return CUDA_SUCCESS;
    }
    if (graph_memory_at(address))
        return free_graph_memory(graph_memory_at(address));
    struct block *block = find_freeable(address, 1U << REGION_DEVICE);
    if (!block)
        return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    TRY(stream_append(stream, work_create(&kind, block, sizeof *block, 0)));
    block->free_is_queued = true;
    return stream_settle(stream, RUN_IF_IDLE);
}

static bool host_has_pages(uint64_t base, uint64_t size)
{
    uint64_t lead = base % (uint64_t)sysconf(_SC_PAGESIZE);
    return size <= MAX_REGION_BYTES && !msync((void *)(base - lead), size + lead, MS_ASYNC);
}

CUresult emulate_cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags)
{
    uint64_t base = (uint64_t)pointer;
    const struct region *holder = region_at(base);
    if (!size || flags >= 2 * CU_MEMHOSTREGISTER_READ_ONLY || !host_has_pages(base, size) ||
        (holder && holder->kind != REGION_REGISTERED))
        return CUDA_ERROR_INVALID_VALUE;
    TRY(capture_forbid_unsafe_call());
    struct region *region = region_register(context_current(), base, size);
    if (!region)
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    block_insert(region, base, size)->flags = flags;
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemHostUnregister(void *pointer)
{
    TRY(prepare_release((uint64_t)pointer, 1U << REGION_REGISTERED,
                        CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED));
    region_close(region_at((uint64_t)pointer));
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    if (free_bytes)
        *free_bytes = device_free_bytes(context_current()->device);
    if (total_bytes)
        *total_bytes = emulator_profile()->memory_bytes;
    return CUDA_SUCCESS;
}
