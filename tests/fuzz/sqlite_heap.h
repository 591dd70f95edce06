/* SQLite is not what is fuzzed, and the sanitizer would spend most of the time on its heap. */
#pragma once

#include <sqlite3.h>
#include <stddef.h>

void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

static void *resize(void *old, int size)
{
    long *block = __libc_realloc(old ? (long *)old - 1 : NULL, sizeof *block + (size_t)size);
    if (!block)
        return NULL;
    *block = size;
    return block + 1;
}

static void *take(int size)
{
    return resize(NULL, size);
}

static void give_back(void *block)
{
    __libc_free((long *)block - 1);
}

static int size_of(void *block)
{
    return (int)((long *)block)[-1];
}

// NOLINTNEXTLINE(misc-definitions-in-headers): each target is one file
int LLVMFuzzerInitialize(int *count, char ***words)
{
    (void)count, (void)words;
    sqlite3_mem_methods methods;
    sqlite3_config(SQLITE_CONFIG_GETMALLOC, &methods);
    methods.xMalloc = take;
    methods.xFree = give_back;
    methods.xRealloc = resize;
    methods.xSize = size_of;
    return sqlite3_config(SQLITE_CONFIG_MALLOC, &methods);
}
