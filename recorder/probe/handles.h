/* The little that the probe must know about cuDNN's and cuBLAS's objects to read a call. */
#pragma once

#include "recorder/probe/capture.h"

/* All 0 for a handle that was never set. */
struct handle_facts {
    uint8_t type;         /* a cudnnDataType_t, cuBLASLt's scale type, or a backend descriptor's */
    uint8_t pointer_mode; /* cuBLAS's or cuBLASLt's */
    uint16_t unused;
    int32_t length; /* a 3-D tensor's batch, or a sequence's time steps */
};

void handles_on_success(struct capture *capture);
void handles_note_type(uint64_t handle, uint8_t type);

struct handle_facts handles_facts(uint64_t handle);
uint64_t handles_stream(uint64_t handle);

/* Copies a variant pack's first data pointers, and gives how many. */
size_t handles_data_pointers(uint64_t pack, uint64_t *pointers, size_t capacity);

void handles_forget_after_fork(void);
