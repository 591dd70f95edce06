/* How many blocks of a function a card holds at once. */
#pragma once

#include "emulator/driver/modules.h"

enum {
    MAX_CLUSTER_BLOCKS = 16,
};

unsigned most_cluster_blocks(const struct function *function);

/* 0 if the function cannot have such blocks. */
uint64_t resident_on_card(const struct function *function, const uint32_t *block,
                          unsigned shared_bytes);
