#include "recorder/probe/handles.h"

#include <cudnn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"

/* Only what differs from the default is kept, so most descriptor calls take no lock. */
static struct handles {
    pthread_mutex_t lock;
    struct map streams, double_tensors;
    atomic_bool any_double;
} handles = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void set(struct map *map, uint64_t key, uint64_t value)
{
    pthread_mutex_lock(&handles.lock);
    if (value)
        map_put(map, key, (void *)value);
    else
        map_remove(map, key);
    handles.any_double = handles.double_tensors.count;
    pthread_mutex_unlock(&handles.lock);
}

static uint64_t get(const struct map *map, uint64_t key)
{
    pthread_mutex_lock(&handles.lock);
    void *value = map_get(map, key);
    pthread_mutex_unlock(&handles.lock);
    return (uintptr_t)value;
}

void handles_on_success(struct capture *capture)
{
    unsigned flags = capture->function->flags;
    if (capture_has(capture, ROLE_ELEMENT)) {
        bool is_double = capture_word(capture, ROLE_ELEMENT) == CUDNN_DATA_DOUBLE;
        if (is_double || handles.any_double)
            set(&handles.double_tensors, capture_word(capture, ROLE_HANDLE), is_double);
    } else if (flags & API_BINDS_STREAM) {
        set(&handles.streams, capture_word(capture, ROLE_HANDLE),
            capture_word(capture, ROLE_STREAM));
    } else if (flags & API_DEVICE && capture_has(capture, ROLE_NEW)) {
        set(&handles.streams, capture_word(capture, ROLE_NEW), 0);
    }
}

unsigned handles_scalar_width(uint64_t descriptor)
{
    return get(&handles.double_tensors, descriptor) ? sizeof(double) : sizeof(float);
}

uint64_t handles_stream(uint64_t handle)
{
    return get(&handles.streams, handle);
}

void handles_forget_after_fork(void)
{
    handles = (struct handles){.lock = PTHREAD_MUTEX_INITIALIZER};
}
