#include "recorder/probe/captures.h"

#include <pthread.h>

#include "base/map.h"
#include "recorder/probe/driver.h"
#include "recorder/probe/graph_inputs.h"
#include "recorder/probe/progress.h"

/* A capture goes by the key of the stream that began it. */
static struct captures {
    pthread_mutex_t lock;
    struct map by_stream, by_event;
} captures = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t stream_key(const struct capture *capture)
{
    CUstream stream = driver_stream_of(capture);
    return stream == CU_STREAM_PER_THREAD ? (uint64_t)pthread_self() : (uintptr_t)stream;
}

static bool is_external(const struct capture *capture)
{
    return capture_word(capture, ROLE_FLAGS) & CU_EVENT_RECORD_EXTERNAL;
}

static bool can_be_captured(const struct api_function *function)
{
    switch (function->action) {
    case ACTION_LAUNCH:
    case ACTION_LAUNCH_GRAPH:
    case ACTION_COPY:
    case ACTION_FILL:
    case ACTION_ALLOCATE:
    case ACTION_RELEASE:
    case ACTION_HOST_FUNCTION:
    case ACTION_RECORD_EVENT:
    case ACTION_WAIT_EVENT:
        return function->role_positions[ROLE_STREAM] >= 0;
    default:
        return function->flags & API_WORK;
    }
}

static void *capture_of(const struct capture *capture)
{
    void *found = map_get(&captures.by_stream, stream_key(capture));
    if (!found && capture->function->action == ACTION_WAIT_EVENT && !is_external(capture))
        found = map_get(&captures.by_event, capture_word(capture, ROLE_EVENT));
    return found;
}

uint64_t captures_key(const struct capture *capture)
{
    pthread_mutex_lock(&captures.lock);
    void *found = capture_of(capture);
    pthread_mutex_unlock(&captures.lock);
    return (uintptr_t)found;
}

void captures_on_enter(struct capture *capture)
{
    /* The stream of a call with no row is not known. */
    if (capture->function->action == ACTION_UNSUPPORTED ||
        (can_be_captured(capture->function) && captures_key(capture)))
        capture->frame->flags |= CALL_CAPTURING;
}

static void remove_members(struct map *members, const void *ended)
{
    struct map others = {0};
    MAP_EACH(entry, members) {
        if (entry->value != ended)
            map_put(&others, entry->key, entry->value);
    }
    map_free(members, NULL);
    *members = others;
}

static void end(const struct capture *capture, uint64_t key)
{
    remove_members(&captures.by_stream, (void *)key);
    remove_members(&captures.by_event, (void *)key);
    graph_inputs_end_capture(key, capture->succeeded ? capture_word(capture, ROLE_NEW) : 0);
}

static void follow(const struct capture *capture)
{
    enum api_action action = capture->function->action;
    uint64_t event = capture_word(capture, ROLE_EVENT);
    void *open = capture->frame->flags & CALL_CAPTURING ? capture_of(capture) : NULL;
    if (action == ACTION_BEGIN_CAPTURE)
        map_put(&captures.by_stream, stream_key(capture), (void *)stream_key(capture));
    else if (action == ACTION_DROP_STREAM)
        map_remove(&captures.by_stream, capture_word(capture, ROLE_GONE));
    else if (action == ACTION_DROP_EVENT)
        map_remove(&captures.by_event, capture_word(capture, ROLE_GONE));
    else if (action == ACTION_RECORD_EVENT && open && !is_external(capture))
        map_put(&captures.by_event, event, open);
    else if (action == ACTION_RECORD_EVENT)
        map_remove(&captures.by_event, event);
    else if (action == ACTION_WAIT_EVENT && open)
        map_put(&captures.by_stream, stream_key(capture), open);
}

void captures_on_exit(struct capture *capture)
{
    pthread_mutex_lock(&captures.lock);
    if (progress_ends_capture(capture))
        end(capture, stream_key(capture));
    else if (capture->succeeded)
        follow(capture);
    pthread_mutex_unlock(&captures.lock);
}

void captures_forget_after_fork(void)
{
    captures = (struct captures){.lock = PTHREAD_MUTEX_INITIALIZER};
    graph_inputs_forget_after_fork();
}
