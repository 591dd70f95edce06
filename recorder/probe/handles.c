#include "recorder/probe/handles.h"

#include <cublasLt.h>
#include <cudnn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/map.h"
#include "recorder/probe/peek.h"
#include "recorder/probe/plans.h"

enum {
    REMEMBERED_BITS = 8,
    ADDRESS_BITS = 48,
};

_Static_assert(sizeof(struct handle_facts) == sizeof(void *), "facts are kept as a map's values");

struct pack {
    size_t count;
    uint64_t pointers[];
};

/* Only what differs from the default is kept, so most descriptor calls take no lock. */
static struct handles {
    pthread_mutex_t lock;
    struct map streams, facts, packs;
    atomic_bool any_facts, any_packs;
    /* Handles with their facts on top, so that setting the same facts again takes no lock. */
    _Atomic uint64_t remembered[1 << REMEMBERED_BITS];
} handles = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Gives the value that was there. */
static void *exchange(struct map *map, uint64_t key, void *value)
{
    int saved_errno = errno; /* for handles_note_type(), which has no guard around it */
    pthread_mutex_lock(&handles.lock);
    void *before = map_remove(map, key);
    if (value)
        map_put(map, key, value);
    handles.any_facts = handles.facts.count;
    handles.any_packs = handles.packs.count;
    pthread_mutex_unlock(&handles.lock);
    errno = saved_errno;
    return before;
}

static void *get(const struct map *map, uint64_t key)
{
    pthread_mutex_lock(&handles.lock);
    void *value = map_get(map, key);
    pthread_mutex_unlock(&handles.lock);
    return value;
}

static void set_facts(uint64_t handle, struct handle_facts facts)
{
    void *value;
    memcpy(&value, &facts, sizeof value);
    if (!value && !handles.any_facts)
        return;
    _Atomic uint64_t *place =
        &handles.remembered[handle * 0x9e3779b97f4a7c15U >> (64 - REMEMBERED_BITS)];
    bool fits = !(handle >> ADDRESS_BITS) && !((uintptr_t)value >> (64 - ADDRESS_BITS));
    uint64_t both = fits ? handle | (uintptr_t)value << ADDRESS_BITS : 0;
    if (both && atomic_load_explicit(place, memory_order_relaxed) == both)
        return;
    exchange(&handles.facts, handle, value);
    atomic_store_explicit(place, both, memory_order_relaxed);
}

void handles_note_type(uint64_t handle, uint8_t type)
{
    set_facts(handle, (struct handle_facts){.type = type});
}

struct handle_facts handles_facts(uint64_t handle)
{
    struct handle_facts facts;
    void *value = handles.any_facts ? get(&handles.facts, handle) : NULL;
    memcpy(&facts, &value, sizeof facts);
    return facts;
}

static int32_t length_of(const struct capture *capture)
{
    const struct api_function *function = capture->function;
    int position = function->role_positions[ROLE_DIMENSIONS];
    if (position < 0)
        return 0;
    const int32_t *dims = (const int32_t *)capture_passed(capture, (unsigned)position);
    bool is_sequence = function->arguments[0].detail[0] == 's';
    int32_t length = 0;
    if (is_sequence || capture_passed(capture, function->arguments[position].linked) == 3)
        peek(&length, dims + (is_sequence ? CUDNN_SEQDATA_TIME_DIM : 1), sizeof length);
    return length;
}

static void on_lt_attribute(const struct capture *capture)
{
    const char *class = capture->function->arguments[0].detail;
    bool of_matmul = strcmp(class, "lt_matmul") == 0;
    uint64_t handle = capture_word(capture, ROLE_HANDLE);
    uint64_t attribute = capture_word(capture, ROLE_NAME);
    struct handle_facts facts = handles_facts(handle);
    uint8_t value;
    if ((!of_matmul && strcmp(class, "lt_transform") != 0) ||
        !peek(&value, (const void *)capture_word(capture, ROLE_VALUE), sizeof value))
        return;
    if (attribute == (of_matmul ? CUBLASLT_MATMUL_DESC_SCALE_TYPE
                                : (int)CUBLASLT_MATRIX_TRANSFORM_DESC_SCALE_TYPE))
        facts.type = value;
    if (attribute == (of_matmul ? CUBLASLT_MATMUL_DESC_POINTER_MODE
                                : (int)CUBLASLT_MATRIX_TRANSFORM_DESC_POINTER_MODE))
        facts.pointer_mode = value;
    set_facts(handle, facts);
}

static void on_data_pointers(const struct capture *capture)
{
    const struct api_function *function = capture->function;
    size_t count =
        capture_passed(capture, function->arguments[function->role_positions[ROLE_VALUE]].limit);
    size_t size = count * sizeof(uint64_t);
    struct pack *pack = count < API_MAX_HOST_BYTES ? malloc(sizeof *pack + size) : NULL;
    if (pack)
        pack->count =
            peek(pack->pointers, (const void *)capture_word(capture, ROLE_VALUE), size) ? count : 0;
    free(exchange(&handles.packs, capture_word(capture, ROLE_HANDLE), pack));
}

/* An address may come back as another object, so what is known is dropped when one is made. */
static void on_new(const struct capture *capture)
{
    bool is_library_handle = capture->function->flags & API_DEVICE;
    uint64_t type = capture_word(capture, ROLE_ELEMENT);
    if (!is_library_handle && !type && !handles.any_facts && !handles.any_packs)
        return;
    uint64_t handle = capture_word(capture, ROLE_NEW);
    set_facts(handle, (struct handle_facts){.type = (uint8_t)type});
    if (is_library_handle)
        exchange(&handles.streams, handle, NULL);
    if (handles.any_packs)
        free(exchange(&handles.packs, handle, NULL));
}

void handles_on_success(struct capture *capture)
{
    const struct api_function *function = capture->function;
    bool sets_attribute = capture_has(capture, ROLE_NAME) && capture_has(capture, ROLE_VALUE);
    if (capture_has(capture, ROLE_NEW))
        on_new(capture);
    else if (capture_has(capture, ROLE_ELEMENT))
        set_facts(capture_word(capture, ROLE_HANDLE),
                  (struct handle_facts){.type = (uint8_t)capture_word(capture, ROLE_ELEMENT),
                                        .length = length_of(capture)});
    else if (capture_has(capture, ROLE_POINTER_MODE))
        set_facts(capture_word(capture, ROLE_HANDLE),
                  (struct handle_facts){.pointer_mode =
                                            (uint8_t)capture_word(capture, ROLE_POINTER_MODE)});
    else if (function->flags & API_FINALIZES)
        plans_on_finalize(capture);
    else if (function->flags & API_BINDS_STREAM)
        exchange(&handles.streams, capture_word(capture, ROLE_HANDLE),
                 (void *)capture_word(capture, ROLE_STREAM));
    else if (sets_attribute && function->library == API_CUBLASLT)
        on_lt_attribute(capture);
    else if (sets_attribute &&
             capture_word(capture, ROLE_NAME) == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)
        on_data_pointers(capture);
}

uint64_t handles_stream(uint64_t handle)
{
    return (uintptr_t)get(&handles.streams, handle);
}

size_t handles_data_pointers(uint64_t pack, uint64_t *pointers, size_t capacity)
{
    pthread_mutex_lock(&handles.lock);
    const struct pack *found = map_get(&handles.packs, pack);
    size_t count = !found ? 0 : found->count < capacity ? found->count : capacity;
    if (count)
        memcpy(pointers, found->pointers, count * sizeof *pointers);
    pthread_mutex_unlock(&handles.lock);
    return count;
}

void handles_forget_after_fork(void)
{
    handles = (struct handles){.lock = PTHREAD_MUTEX_INITIALIZER};
}
