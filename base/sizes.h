/* Numbers as people type them in options and variables. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes decimal digits alone, whose value is from `least` to `most`. */
bool whole_parse(const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* Gives what follows a decimal number, or NULL if there is none. */
const char *take_decimal(const char *text, double *number);

/* Takes 4096, 512M, 1.5GiB and the like. What is too large gives UINT64_MAX. */
bool size_parse(const char *text, uint64_t *bytes);
