/* The backward slice of some steps: the earlier ones whose results they may read. */
#pragma once

#include "replayer/slice/flow.h"

/*
 * A slice's depth is how many kernels it follows back, both from one buffer to the next and among
 * those that write one buffer. Copies, fills and snapshots do not count.
 */
#define WHOLE_DEPTH UINT64_MAX

struct slice {
    bool *has; /* by step */
    /* What the steps so far need of earlier ones; the word is the depth that is left. */
    ranges needed;
    size_t kernels;         /* the launches and library calls in it */
    bool takes_whole_calls; /* so with one of a call's steps, such as a graph's node, come all */
    bool is_shallow;        /* the depth left something out */
};

/* An empty one. */
void slice_start(struct slice *slice, const struct flow *flow);
void slice_free(struct slice *slice);

/* Adds a step, and the operators that it is part of. */
void slice_seed(struct slice *slice, const struct flow *flow, size_t step);

/* Adds the steps of those calls, which are in order, with the snapshots that followed them. */
void slice_seed_calls(struct slice *slice, const struct flow *flow, const uint64_t *calls,
                      size_t count);

/* That order, for qsort(). */
int compare_call_numbers(const void *left, const void *right);

void slice_need(struct slice *slice, uint64_t address, uint64_t size, uint64_t depth);

/* Walks back from before step `end` to step `first`, and adds what is needed. */
void slice_extend(struct slice *slice, const struct flow *flow, size_t first, size_t end,
                  uint64_t depth);

/* The depths to try in turn, when the least work will do; the last is WHOLE_DEPTH. */
uint64_t slice_next_depth(uint64_t depth);
