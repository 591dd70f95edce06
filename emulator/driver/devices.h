/* The cards that the process can see. */
#pragma once

#include "emulator/core.h"

enum {
    MAX_BLOCK_THREADS = 1024,
    DEFAULT_SHARED_BYTES = 48 << 10,
    GREATEST_PRIORITY = -5,
};

struct device {
    CUdevice ordinal;
    unsigned slot; /* its number before CUDA_VISIBLE_DEVICES */
    uint64_t used_bytes;
    uint64_t most_graph_bytes;               /* since that mark was last reset */
    struct pool *default_pool, *chosen_pool; /* each may be NULL */
    struct context *primary;
    unsigned primary_users;
};

CUresult devices_discover(void);
CUresult device_find(CUdevice ordinal, struct device **device);

/* Takes that much of the card's memory, if it is free. */
bool device_charge(struct device *device, uint64_t bytes);
void device_refund(struct device *device, uint64_t bytes);
uint64_t device_free_bytes(const struct device *device);

/* Under `xid=N`, logs the Xid and gives the status that a kernel then ends with. */
CUresult device_break_down(const struct device *device);
