/*
 * Cuts blocks from slabs of whole granules. A kernel sees the whole slab, so a small overrun is
 * silent; a slab goes when its last block does, so a stale pointer may fault or may not.
 */
#pragma once

#include "emulator/driver/address_space.h"

/* NULL when memory has run out. The size is not 0. */
struct block *heap_allocate(struct context *context, enum region_kind kind, uint64_t size,
                            uint64_t alignment);

/* Does nothing unless a block starts at the address. */
void heap_free(uint64_t address);
