/*
 * Heap memory for bookkeeping, which ends the process with a message when none is left.
 * Sizes that a trace dictates are checked against a limit first. Not for the probe.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed, and never NULL even for no bytes. */
__attribute__((returns_nonnull)) void *must_alloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *must_realloc(void *block, size_t count, size_t size);

/* A copy with a NUL after it, so that it also serves as a string. */
__attribute__((returns_nonnull)) void *must_copy(const void *bytes, size_t size);

__attribute__((returns_nonnull, format(printf, 1, 2))) char *must_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *must_vformat(const char *format,
                                                                          va_list arguments);
