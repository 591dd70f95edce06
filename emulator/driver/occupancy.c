#include "emulator/driver/occupancy.h"

enum {
    WARP_THREADS = 32,
    PORTABLE_CLUSTER_BLOCKS = 8,
};

static int resident_blocks(const struct function *function, int threads, size_t dynamic_bytes)
{
    const int *attributes = function->attributes;
    if (threads > attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] ||
        dynamic_bytes > (size_t)attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES])
        return 0;
    int shared = (int)dynamic_bytes + attributes[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] +
                 emulator_attribute(0, CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
    int by_shared =
        emulator_attribute(0, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) /
        (shared ? shared : 1);
    int by_threads = (int)emulator_profile()->threads_per_multiprocessor / WARP_THREADS /
                     ((threads + WARP_THREADS - 1) / WARP_THREADS);
    int blocks = emulator_attribute(0, CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR);
    blocks = by_shared < blocks ? by_shared : blocks;
    return by_threads < blocks ? by_threads : blocks;
}

CUresult emulate_cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int *blocks, CUfunction handle, int threads, size_t dynamic_bytes, unsigned flags)
{
    struct function *function;
    TRY(function_find(handle, context_current(), &function));
    if (!blocks || threads <= 0 || flags > CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)
        return CUDA_ERROR_INVALID_VALUE;
    *blocks = resident_blocks(function, threads, dynamic_bytes);
    return CUDA_SUCCESS;
}

CUresult emulate_cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function,
                                                             int threads, size_t dynamic_bytes)
{
    return emulate_cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                        dynamic_bytes, 0);
}

CUresult emulate_cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction handle,
                                                  CUoccupancyB2DSize bytes_for_block,
                                                  size_t dynamic_bytes, int limit)
{
    struct function *function;
    TRY(function_find(handle, context_current(), &function));
    if (!grid || !block || limit < 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (!limit || limit > (int)function->facts.max_threads)
        limit = (int)function->facts.max_threads;
    int best_blocks = 0;
    *block = 0;
    for (int threads = limit; threads > 0; threads = (threads - 1) / WARP_THREADS * WARP_THREADS) {
        size_t bytes = bytes_for_block ? bytes_for_block(threads) : dynamic_bytes;
        int blocks = resident_blocks(function, threads, bytes);
        if (blocks * threads > best_blocks * *block) {
            best_blocks = blocks;
            *block = threads;
        }
    }
    *grid = best_blocks * (int)emulator_profile()->multiprocessors;
    return CUDA_SUCCESS;
}

unsigned most_cluster_blocks(const struct function *function)
{
    if (!emulator_attribute(0, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH))
        return 1;
    return function->attributes[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED]
               ? MAX_CLUSTER_BLOCKS
               : PORTABLE_CLUSTER_BLOCKS;
}

uint64_t resident_on_card(const struct function *function, const uint32_t *block,
                          unsigned shared_bytes)
{
    int each = 0;
    emulate_cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &each, (CUfunction)function, (int)(block[0] * block[1] * block[2]), shared_bytes);
    return (uint64_t)each * emulator_profile()->multiprocessors;
}

CUresult emulate_cuOccupancyMaxPotentialClusterSize(int *blocks, CUfunction handle,
                                                    const CUlaunchConfig *config)
{
    struct function *function;
    TRY(blocks && config ? function_find(handle, context_current(), &function)
                         : CUDA_ERROR_INVALID_VALUE);
    *blocks = (int)most_cluster_blocks(function);
    return CUDA_SUCCESS;
}

CUresult emulate_cuOccupancyMaxActiveClusters(int *clusters, CUfunction handle,
                                              const CUlaunchConfig *config)
{
    struct function *function;
    TRY(clusters && config ? function_find(handle, context_current(), &function)
                           : CUDA_ERROR_INVALID_VALUE);
    uint64_t blocks = 1;
    for (unsigned at = 0; config->attrs && at < config->numAttrs; at++) {
        const CUlaunchAttributeValue *value = &config->attrs[at].value;
        if (config->attrs[at].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            blocks = (uint64_t)value->clusterDim.x * value->clusterDim.y * value->clusterDim.z;
    }
    if (!blocks || blocks > most_cluster_blocks(function))
        return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    uint32_t block[] = {config->blockDimX, config->blockDimY, config->blockDimZ};
    *clusters = (int)(resident_on_card(function, block, config->sharedMemBytes) / blocks);
    return CUDA_SUCCESS;
}
