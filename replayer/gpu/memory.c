/* Puts the job's allocations at the addresses that they had, through the virtual memory API. */
#include "replayer/gpu/graphs.h"

struct granule {
    size_t users; /* live allocations */
    size_t card;
    bool is_shared; /* every card may use it */
};

static CUmemAllocationProp properties_of(const struct gpu *gpu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu->cards.items[gpu->current_card].device}};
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

static CUresult grant(struct gpu *gpu, uint64_t here, const struct gpu_card *card)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, card->device},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return gpu->driver.cuMemSetAccess(here, gpu->granule, &access, 1);
}

static void share(struct gpu *gpu, uint64_t address, struct granule *granule)
{
    for (size_t i = 0; !granule->is_shared && i < gpu->cards.count; i++) {
        if (i != granule->card)
            gpu_check(gpu, "share memory between cards",
                      grant(gpu, granule_here(gpu, address), &gpu->cards.items[i]));
    }
    granule->is_shared = true;
}

void gpu_admit_new_card(struct gpu *gpu)
{
    MAP_EACH(entry, &gpu->granules) {
        if (((struct granule *)entry->value)->is_shared)
            gpu_check(gpu, "share memory between cards",
                      grant(gpu, granule_here(gpu, entry->key), ARRAY_LAST(&gpu->cards)));
    }
}

void gpu_reach(struct gpu *gpu, uint64_t address, uint64_t size)
{
    struct granule *granule;
    for (uint64_t at = gpu->cards.count > 1 ? granule_start(gpu, address) : UINT64_MAX;
         at < address + size && (granule = map_get(&gpu->granules, at)); at += gpu->granule) {
        if (granule->card != gpu->current_card)
            share(gpu, at, granule);
    }
}

void gpu_select_holder(struct gpu *gpu, uint64_t address)
{
    const struct granule *granule = map_get(&gpu->granules, granule_start(gpu, address));
    if (granule)
        gpu_switch_to(gpu, granule->card);
}

static bool map_granule(struct gpu *gpu, uint64_t address)
{
    CUmemAllocationProp properties = properties_of(gpu);
    CUmemGenericAllocationHandle handle;
    CUresult status = gpu->driver.cuMemCreate(&handle, gpu->granule, &properties, 0);
    if (!status) {
        status = gpu->driver.cuMemMap(address, gpu->granule, 0, handle, 0);
        /* The memory lasts until it is unmapped. */
        gpu->driver.cuMemRelease(handle);
    }
    if (!status)
        status = grant(gpu, address, &gpu->cards.items[gpu->current_card]);
    return gpu_check(gpu, "allocate the job's memory", status);
}

void gpu_allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                  bool host_visible)
{
    struct gpu *gpu = (struct gpu *)device;
    gpu->outcome->current_call = origin.call->number;
    ranges_evict(&gpu->variables, address, size);
    if (host_visible)
        ranges_add(&gpu->host_visible, (struct range){address, size, 0});
    /* Host memory belongs to no card, so it is no reason to open one. */
    if (!host_visible)
        gpu_select(gpu, origin.stream ? origin.stream->device : origin.card);
    for (uint64_t at = granule_start(gpu, address); at < address + size; at += gpu->granule) {
        struct granule *granule = map_get(&gpu->granules, at);
        if (!granule && !map_granule(gpu, granule_here(gpu, at)))
            return;
        if (!granule) {
            granule = must_copy(&(struct granule){.card = gpu->current_card}, sizeof *granule);
            map_put(&gpu->granules, at, granule);
        }
        granule->users++;
        if (host_visible || device->replay->has_peers || granule->card != gpu->current_card)
            share(gpu, at, granule);
    }
}

/* The first mapping's granules are held for good, and take the place of any later one's. */
static CUresult share_granule(struct gpu *gpu, uint64_t key, uint64_t address)
{
    struct granule *granule = map_get(&gpu->granules, address);
    CUmemGenericAllocationHandle *kept = map_get(&gpu->shared_granules, key);
    __auto_type retain = GPU_OPTIONAL(cuMemRetainAllocationHandle);
    uint64_t here = granule_here(gpu, address);
    if (!granule || !retain)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!kept) {
        map_put(&gpu->shared_granules, key, kept = must_alloc(1, sizeof *kept));
        return retain(kept, (void *)here);
    }
    CUresult status = gpu->driver.cuMemUnmap(here, gpu->granule);
    if (!status)
        status = gpu->driver.cuMemMap(here, gpu->granule, 0, *kept, 0);
    for (size_t i = 0; !status && i < gpu->cards.count; i++) {
        if (i == granule->card || granule->is_shared)
            status = grant(gpu, here, &gpu->cards.items[i]);
    }
    return status;
}

void gpu_share(struct device *device, struct origin origin, uint64_t memory, uint64_t address,
               uint64_t size)
{
    struct gpu *gpu = (struct gpu *)device;
    (void)origin;
    CUresult status = (address | size) % gpu->granule ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
    for (uint64_t i = 0; !status && !device->replay->stopped && i < size / gpu->granule; i++)
        status = share_granule(gpu, memory << 24 | i, address + i * gpu->granule);
    gpu_check(gpu, "map memory twice", status);
}

/* Unmapping what no allocation uses lets a use after free fault as it did. */
void gpu_release(struct device *device, struct origin origin, uint64_t address, uint64_t size)
{
    struct gpu *gpu = (struct gpu *)device;
    gpu->outcome->current_call = origin.call->number;
    struct range *shared = size ? ranges_at(&gpu->host_visible, address) : NULL;
    if (shared)
        ranges_remove(&gpu->host_visible, shared);
    if (!size || !gpu_synchronise(gpu))
        return;

    for (uint64_t at = granule_start(gpu, address); at < address + size; at += gpu->granule) {
        struct granule *granule = map_get(&gpu->granules, at);
        if (!granule || --granule->users)
            continue;
        free(map_remove(&gpu->granules, at));
        gpu_check(gpu, "free memory", gpu->driver.cuMemUnmap(granule_here(gpu, at), gpu->granule));
    }
}
