/* The calling thread's native stack, from the call into CUDA outwards. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Stores it under the frame `caller`, which may be 0, and gives its number or 0. Before a stack is
 * first stored, `rather` may give a number to use in its place; it may be NULL.
 */
uint64_t native_stack(uint64_t caller, uint64_t (*rather)(void));

bool native_stack_passes_through(const char *library);
void native_forget_after_fork(void);
