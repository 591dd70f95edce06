#include "recorder/probe/pause.h"

#include "recorder/probe/channel.h"
#include "recorder/probe/progress.h"

_Atomic enum unseen_reason pause_noted;

static void note(enum unseen_reason reason)
{
    uint8_t body = (uint8_t)reason;
    pause_noted = reason;
    channel_write(RECORD_UNSEEN, &body, sizeof body, true);
}

static bool shapes_an_object(const struct api_function *function)
{
    for (unsigned i = 0; i < function->parameter_count; i++) {
        if (function->arguments[i].notes & (NOTE_SETS | NOTE_AMENDS))
            return true;
    }
    return false;
}

bool pause_can_leave_out(const struct api_function *function)
{
    switch (function->action) {
    case ACTION_UNSUPPORTED:
    case ACTION_PASSIVE:
    case ACTION_QUERY:
    case ACTION_COPY:
    case ACTION_FILL:
    case ACTION_RECORD_EVENT:
    case ACTION_WAIT_EVENT:
    case ACTION_FINISH:
    case ACTION_HOST_FUNCTION:
        return true;
    default:
        return api_runs_kernels(function) && !shapes_an_object(function);
    }
}

bool pause_leaves_out(const struct api_function *function)
{
    enum unseen_reason reason = channel_unseen_reason();
    /* What a stream captures is part of a graph, which is an object. */
    bool is_left_out = reason && pause_can_leave_out(function) && !progress_is_capturing();
    if ((is_left_out || !reason) &&
        atomic_load_explicit(&pause_noted, memory_order_relaxed) != reason)
        note(reason);
    return is_left_out;
}

void pause_note_return(void)
{
    if (!channel_unseen_reason())
        note(UNSEEN_END);
}

void pause_forget_after_fork(void)
{
    pause_noted = UNSEEN_END;
}
