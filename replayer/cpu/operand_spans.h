/* The bytes of a library call's operand, without the gaps between its elements. */
#pragma once

#include "replayer/cpu/reference/operation.h"

void operand_each_span(const struct operand *operand,
                       void (*visit)(void *context, uint64_t address, uint64_t size),
                       void *context);
