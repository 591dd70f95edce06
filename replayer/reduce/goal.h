/* The finding that a smaller or a redacted trace must still give, and the trials that check it. */
#pragma once

#include "replayer/explain/explain.h"

struct goal {
    struct report report;                /* of the whole trace; it points into that */
    const struct finding *finding;       /* the first, or NULL */
    const struct trace_process *process; /* NULL if the finding is about none that made calls */
};

/* Explains the trace, in place of any earlier finding. A zeroed goal is ready. */
bool goal_find(struct goal *goal, const struct trace *trace, const struct replay_options *options,
               struct error *error);

static inline bool goal_is(const struct goal *goal, const char *kind)
{
    return goal->finding && finding_is(goal->finding, kind);
}

/* The user's options, as they apply to finding and trying a goal on the CPU. */
struct replay_options goal_options_for_cpu(struct replay_options options);

/* Whether replay showed the fault itself, so that a change in the data would show too. */
bool goal_is_shown(const struct goal *goal);

struct trial {
    bool is_same; /* the first finding is the goal's */
    size_t findings, unchecked;
};

/* With `is_quick`, only what the guilty call depends on is replayed. False on a damaged trace. */
bool goal_try(const struct goal *goal, const struct trace *trace,
              const struct replay_options *options, bool is_quick, struct trial *trial,
              struct error *error);
bool goal_try_file(const struct goal *goal, const char *path, const struct replay_options *options,
                   bool is_quick, struct trial *trial, struct error *error);

/* With its calls. NULL on failure. */
struct trace *trace_open_whole(const char *path, struct error *error);
