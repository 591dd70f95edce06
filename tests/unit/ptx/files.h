/* Reads a test's input. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

/* Exactly the file's size and `spare` zero bytes, so that a sanitizer sees any overrun. */
static inline char *read_whole_file(const char *path, size_t spare, size_t *size)
{
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0) {
        perror(path);
        exit(2);
    }
    *size = (size_t)ftell(file);
    rewind(file);
    char *bytes = must_alloc(*size + spare, 1);
    *size = fread(bytes, 1, *size, file);
    fclose(file);
    return bytes;
}
