/* Questions about pointers, and advice about managed memory, which never moves here. */
#include "emulator/driver/address_space.h"
#include "emulator/driver/calls.h"
#include "emulator/driver/streams.h"

CUresult emulate_cuMemHostGetFlags(unsigned *flags, void *pointer)
{
    const struct region *region = region_at((uint64_t)pointer);
    const struct block *block = block_at(region, (uint64_t)pointer);
    if (!flags || !block || !region_is_pinned(region))
        return CUDA_ERROR_INVALID_VALUE;
    *flags = block->flags | CU_MEMHOSTALLOC_DEVICEMAP;
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags)
{
    if (!address || flags)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(emulate_cuMemHostGetFlags(&flags, pointer));
    *address = (CUdeviceptr)pointer;
    return CUDA_SUCCESS;
}

CUresult emulate_cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    const struct block *block = block_at(region_at(address), address);
    if (!block)
        return CUDA_ERROR_NOT_FOUND;
    if (base)
        *base = block->base;
    if (size)
        *size = block->size;
    return CUDA_SUCCESS;
}

struct answer {
    uint64_t value;
    size_t width; /* 0 for an attribute that is lacking */
};

static struct answer describe(CUpointer_attribute attribute, uint64_t address,
                              const struct region *region, const struct block *block)
{
    bool managed = region->kind == REGION_MANAGED;
    const struct device *device = region->context ? region->context->device : block->device;
    const struct answer answers[] = {
        [CU_POINTER_ATTRIBUTE_CONTEXT] = {(uint64_t)region->context, 8},
        [CU_POINTER_ATTRIBUTE_MEMORY_TYPE] = {region_is_pinned(region) ? CU_MEMORYTYPE_HOST
                                                                       : CU_MEMORYTYPE_DEVICE,
                                              4},
        [CU_POINTER_ATTRIBUTE_DEVICE_POINTER] = {address, 8},
        [CU_POINTER_ATTRIBUTE_HOST_POINTER] = {managed || region_is_pinned(region) ? address : 0,
                                               8},
        [CU_POINTER_ATTRIBUTE_BUFFER_ID] = {block->id, 8},
        [CU_POINTER_ATTRIBUTE_IS_MANAGED] = {managed, 4},
        [CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL] = {device ? (uint64_t)device->ordinal : 0, 4},
        [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] = {block->base, 8},
        [CU_POINTER_ATTRIBUTE_RANGE_SIZE] = {block->size, 8},
    };
    return (unsigned)attribute < COUNT_OF(answers) ? answers[attribute] : (struct answer){0};
}

/* Memory that the driver does not know gives zeros. */
CUresult emulate_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                        void **outputs, CUdeviceptr address)
{
    static const struct region no_region;
    static const struct block no_block;
    const struct region *region = region_at(address);
    const struct block *block = block_at(region, address);
    for (unsigned at = 0; at < count; at++) {
        if (!attributes || !outputs || !outputs[at])
            return CUDA_ERROR_INVALID_VALUE;
        struct answer answer = block ? describe(attributes[at], address, region, block)
                                     : describe(attributes[at], 0, &no_region, &no_block);
        if (!answer.width)
            return driver_lacks("this attribute of pointers");
        if (!block)
            answer.value = 0;
        memcpy(outputs[at], &answer.value, answer.width);
    }
    return CUDA_SUCCESS;
}

CUresult emulate_cuPointerGetAttribute(void *output, CUpointer_attribute attribute,
                                       CUdeviceptr address)
{
    if (!range_is_allocated(address, 1))
        return CUDA_ERROR_INVALID_VALUE;
    return emulate_cuPointerGetAttributes(1, &attribute, &output, address);
}

static CUresult check_managed(CUdeviceptr address, size_t size, CUmemLocation location)
{
    struct device *device;
    if (!range_is_allocated(address, size) || region_at(address)->kind != REGION_MANAGED)
        return CUDA_ERROR_INVALID_VALUE;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? device_find(location.id, &device)
                                                        : CUDA_SUCCESS;
}

CUresult emulate_cuMemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location,
                                       unsigned flags, CUstream handle)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    return flags ? CUDA_ERROR_INVALID_VALUE : check_managed(address, size, location);
}

CUresult emulate_cuMemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                                CUmemLocation location)
{
    if (advice < CU_MEM_ADVISE_SET_READ_MOSTLY || advice > CU_MEM_ADVISE_UNSET_ACCESSED_BY)
        return CUDA_ERROR_INVALID_VALUE;
    return check_managed(address, size, location);
}

CUresult emulate_cuStreamAttachMemAsync(CUstream handle, CUdeviceptr address, size_t size,
                                        unsigned flags)
{
    struct stream *stream;
    TRY(stream_find(handle, &stream));
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST &&
        flags != CU_MEM_ATTACH_SINGLE)
        return CUDA_ERROR_INVALID_VALUE;
    return check_managed(address, size, (CUmemLocation){0});
}
