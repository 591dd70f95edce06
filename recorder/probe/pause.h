/*
 * In standby, and while the job has paused, only the calls that make, change or destroy objects are
 * recorded. A record says where work was left out, so that replay knows nothing of memory there.
 */
#pragma once

#include <stdatomic.h>

#include "schema/api/api.h"
#include "schema/record.h"

/* The reason that was last written; UNSEEN_END once recording has been seen to resume. */
extern _Atomic enum unseen_reason pause_noted __attribute__((visibility("hidden")));

/* Whether calls of this kind are left out for now. Comes before every outermost call. */
bool pause_leaves_out(const struct api_function *function);

/* Whether the last record on the matter says that work is being left out. */
static inline bool pause_was_noted(void)
{
    return atomic_load_explicit(&pause_noted, memory_order_relaxed);
}

/* Comes after a call that was left out, since recording may have resumed meanwhile. */
void pause_note_return(void);

/* Whether a function does work, or only asks, rather than shape an object. */
bool pause_can_leave_out(const struct api_function *function);

void pause_forget_after_fork(void);
