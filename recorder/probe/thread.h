/* What the probe keeps for each thread of the job. */
#pragma once

#include "recorder/probe/calls.h"
#include "recorder/probe/clock.h"
#include "recorder/probe/near_number.h"

enum {
    MAX_DEPTH = 8,
};

struct thread {
    bool guarded;
    bool is_main;
    uint32_t id;
    unsigned depth;
    int *errno_location;
    struct clock clock;
    /* For setters.h, once it has recorded one the usual way: no parent, no flags, and its id. */
    struct short_number origin;
    struct near_number near_descriptor;
    unsigned setters;
    struct frame frames[MAX_DEPTH];
};

extern _Thread_local struct thread this_thread __attribute__((visibility("hidden")));

/* For a library call that is inside no other. */
static inline struct frame *thread_push_outermost(struct thread *thread,
                                                  const struct api_function *function)
{
    thread->depth = 1;
    *thread->frames = (struct frame){.function = function, .in_library = true, .thread = thread};
    return thread->frames;
}
