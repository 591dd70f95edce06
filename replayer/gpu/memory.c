/* Puts the job's allocations at the addresses that they had, through the virtual memory API. */
#include "replayer/gpu/gpu.h"

static CUmemAllocationProp properties_of(const struct gpu *gpu)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu->card}};
}

static uint64_t granule_start(const struct gpu *gpu, uint64_t address)
{
    return address - address % gpu->granule;
}

/* Before any module or library is loaded, since those take addresses of their own. */
void gpu_reserve(struct gpu *gpu)
{
    CUmemAllocationProp properties = properties_of(gpu);
    size_t granule = 0;
    if (!gpu_check(gpu, "ask how memory is mapped",
                   gpu->driver.cuMemGetAllocationGranularity(&granule, &properties,
                                                             CU_MEM_ALLOC_GRANULARITY_MINIMUM)))
        return;
    gpu->granule = granule ? granule : 1;
    ARRAY_EACH(range, &gpu->device.replay->footprint) {
        uint64_t start = granule_start(gpu, range->base);
        ranges_merge(&gpu->placed, start,
                     granule_start(gpu, range->base + range->size - 1) + gpu->granule - start);
    }
    ARRAY_EACH(range, &gpu->placed) {
        CUdeviceptr given = 0;
        CUresult status =
            gpu->driver.cuMemAddressReserve(&given, range->size, gpu->granule, range->base, 0);
        if (status)
            status = gpu->driver.cuMemAddressReserve(&given, range->size, gpu->granule, 0, 0);
        if (!gpu_check(gpu, "reserve the job's addresses", status))
            return;
        range->word = given - range->base;
        gpu->any_moved |= range->word != 0;
    }
    gpu->outcome->relocated = gpu->any_moved;
}

uint64_t gpu_address(const struct gpu *gpu, uint64_t address)
{
    const struct range *range = ranges_at(&gpu->variables, address);
    range = range ? range : ranges_at(&gpu->placed, address);
    /* A pointer may mark the end of its buffer. */
    range = range ? range : ranges_at(&gpu->placed, address - 1);
    return range && address ? address + range->word : address;
}

void gpu_relocate(const struct gpu *gpu, uint8_t *bytes, size_t size)
{
    for (size_t at = 0; gpu->any_moved && size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        word = gpu_address(gpu, word);
        memcpy(bytes + at, &word, sizeof word);
    }
}

/* Every allocation lies in the footprint, so its granules have been reserved. */
static uint64_t granule_here(const struct gpu *gpu, uint64_t address)
{
    return address + ranges_at(&gpu->placed, address)->word;
}

static bool map_granule(struct gpu *gpu, uint64_t address)
{
    CUmemAllocationProp properties = properties_of(gpu);
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUresult status = gpu->driver.cuMemCreate(&handle, gpu->granule, &properties, 0);
    if (!status) {
        status = gpu->driver.cuMemMap(address, gpu->granule, 0, handle, 0);
        /* The memory lasts until it is unmapped. */
        gpu->driver.cuMemRelease(handle);
    }
    if (!status)
        status = gpu->driver.cuMemSetAccess(address, gpu->granule, &access, 1);
    return gpu_check(gpu, "allocate the job's memory", status);
}

void gpu_allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                  bool host_visible)
{
    struct gpu *gpu = (struct gpu *)device;
    gpu->outcome->current_call = origin.call->number;
    for (struct range *old; (old = ranges_overlapping(&gpu->variables, address, size));)
        ranges_remove(&gpu->variables, old);
    if (host_visible)
        ranges_add(&gpu->host_visible, (struct range){address, size, 0});
    for (uint64_t at = granule_start(gpu, address); at < address + size; at += gpu->granule) {
        uintptr_t users = (uintptr_t)map_get(&gpu->granules, at);
        if (!users && !map_granule(gpu, granule_here(gpu, at)))
            return;
        map_put(&gpu->granules, at, (void *)(users + 1));
    }
}

/* Unmapping what no allocation uses lets a use after free fault as it did. */
void gpu_release(struct device *device, struct origin origin, uint64_t address, uint64_t size)
{
    struct gpu *gpu = (struct gpu *)device;
    gpu->outcome->current_call = origin.call->number;
    struct range *shared = size ? ranges_at(&gpu->host_visible, address) : NULL;
    if (shared)
        ranges_remove(&gpu->host_visible, shared);
    if (!size || !gpu_check(gpu, "wait for the device", gpu->driver.cuCtxSynchronize()))
        return;

    for (uint64_t at = granule_start(gpu, address); at < address + size; at += gpu->granule) {
        uintptr_t users = (uintptr_t)map_remove(&gpu->granules, at);
        if (users > 1)
            map_put(&gpu->granules, at, (void *)(users - 1));
        else if (users)
            gpu_check(gpu, "free memory",
                      gpu->driver.cuMemUnmap(granule_here(gpu, at), gpu->granule));
    }
}
