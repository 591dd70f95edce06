/* Errors with context. Libraries fill them in; only cli/ prints them. */
#pragma once

#include <stdbool.h>

struct error {
    char text[1024];
};

/* Sets the message and returns false, so that a failure is `return fail(error, ...)`. */
__attribute__((format(printf, 2, 3))) bool fail(struct error *error, const char *format, ...);
