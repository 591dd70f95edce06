/* Which of the calls that build graphs a selection needs, asked in a walk from last to first. */
#pragma once

#include "replayer/slice/slice.h"

struct graph_needs {
    struct map nodes;    /* the calls that set up the slice's nodes */
    struct map captures; /* the streams of those whose end is kept, until their beginning */
    struct map settled;  /* nodes and executables that a later call sets anew */
    uint64_t launches;   /* that are kept */
    bool edits_nodes;    /* the job names nodes, so which graph holds one is not followed */
    bool keeps_topology; /* an update needs both its graphs whole */
};

enum graph_need {
    GRAPH_NEEDS_IT,
    GRAPH_DROPS_IT,
    GRAPH_HAS_NO_SAY,
};

void graph_needs_start(struct graph_needs *needs, const struct flow *flow, const bool *has,
                       const struct trace_process *process);
void graph_needs_free(struct graph_needs *needs);

/* For a call that succeeded. `wanted` has the handles that later calls use. */
enum graph_need graph_needs_ask(struct graph_needs *needs, const struct call *call,
                                const struct map *wanted);
void graph_needs_keep(struct graph_needs *needs, const struct call *call);

/* Whether a launch that is kept runs all its nodes, and not only those of the slice. */
static inline bool graph_needs_every_node(const struct graph_needs *needs)
{
    return needs->edits_nodes || needs->keeps_topology;
}
