/* Checks the CPU device's memory against plain arrays, over seeded random operations. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "replayer/cpu/memory.h"

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

enum {
    SIZE = 203,
};

static unsigned short seed[3] = {4, 5, 6};

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static void check_contents(void)
{
    struct memory *memory = memory_create(true);
    struct allocation *real[] = {memory_add(memory, 0x1000, SIZE, ALLOCATION_DEVICE, NULL),
                                 memory_add(memory, 0x2000, SIZE, ALLOCATION_DEVICE, NULL)};
    uint8_t bytes[2][SIZE] = {0};
    bool known[2][SIZE] = {0};
    for (int round = 0; round < 20000; round++) {
        size_t size = below(round % 2 ? 20 : SIZE + 1);
        size_t to = below(2), to_at = below(SIZE - size + 1);
        size_t from = below(2), from_at = below(SIZE - size + 1);
        if (below(3)) {
            bool value = below(2);
            allocation_set_known(real[to], to_at, size, value);
            memset(real[to]->bytes + to_at, round, size);
            memset(known[to] + to_at, value, size);
            memset(bytes[to] + to_at, round, size);
        } else {
            allocation_copy(real[to], to_at, real[from], from_at, size);
            memmove(known[to] + to_at, known[from] + from_at, size);
            memmove(bytes[to] + to_at, bytes[from] + from_at, size);
        }
        CHECK(memcmp(real[to]->bytes, bytes[to], SIZE) == 0);
        for (size_t i = 0; i < SIZE; i++)
            CHECK(allocation_is_known(real[to], i, 1) == known[to][i]);
        CHECK(allocation_is_known(real[from], from_at, size) ==
              !memchr(known[from] + from_at, 0, size));
    }
    memory_destroy(memory);
}

static void check_addresses(bool checked)
{
    struct memory *memory = memory_create(checked);
    uint8_t backing[16];
    struct allocation *high = memory_add(memory, 300, 16, ALLOCATION_HOST_VISIBLE, backing);
    struct allocation *low = memory_add(memory, 200, 100, ALLOCATION_DEVICE, NULL);
    CHECK(high->bytes == backing && (low->known != NULL) == checked);
    CHECK(!memory_add(memory, 100, 0, ALLOCATION_DEVICE, NULL));
    CHECK(!memory_add(memory, 100, 101, ALLOCATION_DEVICE, NULL));
    CHECK(!memory_add(memory, UINT64_MAX - 3, 8, ALLOCATION_DEVICE, NULL));
    CHECK(!memory_add(memory, 4096, UINT64_C(1) << 62, ALLOCATION_DEVICE, NULL));
    CHECK(!memory_at(memory, 199) && memory_at(memory, 299) == low && !memory_at(memory, 316));
    CHECK(memory_item(memory, 0) == low && memory_seek(memory, 300) == 1);
    CHECK(memory_seek(memory, 316) == 2);

    memory_free(memory, low);
    CHECK(low->freed && !low->bytes && memory_at(memory, 200) == (checked ? low : NULL));
    struct allocation *again = memory_add(memory, 250, 10, ALLOCATION_DEVICE, NULL);
    CHECK(memory_count(memory) == 2 && memory_at(memory, 250) == again && !memory_at(memory, 200));
    memory_destroy(memory);
}

static void check_large(void)
{
    const uint64_t size = UINT64_C(16) << 30;
    const uint64_t span = 8 << 20;
    struct memory *memory = memory_create(true);
    struct allocation *large = memory_add(memory, size, size, ALLOCATION_DEVICE, NULL);
    CHECK(large && !allocation_is_known(large, size - 1, 1));
    allocation_set_known(large, 0, span, true);
    allocation_set_known(large, 13, span - 26, false);
    for (uint64_t at = 0; at < span; at++)
        CHECK(allocation_is_known(large, at, 1) == (at < 13 || at >= span - 13));
    memory_destroy(memory);
}

int main(void)
{
    check_contents();
    check_addresses(true);
    check_addresses(false);
    check_large();
    return 0;
}
