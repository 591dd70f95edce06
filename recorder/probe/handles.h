/* The little that the probe must know about cuDNN's objects. */
#pragma once

#include "recorder/probe/capture.h"

void handles_on_success(struct capture *capture);

/* How wide alpha and beta are for a tensor: 8 bytes for doubles, else 4. */
unsigned handles_scalar_width(uint64_t descriptor);

uint64_t handles_stream(uint64_t handle);
void handles_forget_after_fork(void);
