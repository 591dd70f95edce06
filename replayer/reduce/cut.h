/* The ways to cut one process down to what a finding needs. Each writes a trace. */
#pragma once

#include "replayer/reduce/goal.h"
#include "replayer/slice/moment.h"
#include "replayer/slice/slice.h"

struct cutter {
    const struct trace *trace;
    const struct goal *goal;
    struct moment whole;   /* its process is NULL if the finding is about none */
    ARRAY(uint64_t) seeds; /* the calls that the finding is about, in order */
    uint64_t node_call;    /* if not 0, only that node of the finding's graph is a seed */
    size_t guilty_step;    /* the first of their steps that is work; SIZE_MAX for none */
};

/* Close it either way. */
bool cutter_open(struct cutter *cutter, const struct trace *trace, const struct goal *goal,
                 uint64_t node_call, const struct replay_options *options, struct error *error);
void cutter_close(struct cutter *cutter);

/* Starts a slice with the steps of the seeds. */
void cutter_seed_slice(const struct cutter *cutter, struct slice *slice);

/* Whether the guilty node's graph can do without its other nodes. */
bool cutter_can_drop_nodes(const struct cutter *cutter);

/*
 * The backward slice of the finding's calls, and of `margin` calls on each side of them in every
 * process. SIZE_MAX leaves nothing out. Gives the number of calls in `calls`.
 */
bool cut_slice(struct cutter *cutter, size_t margin, const char *path, uint64_t *calls,
               struct error *error);

/* The steps that a fold keeps, after the memory that it saves. Needs its capture taken. */
struct fold;
bool cut_fold(struct cutter *cutter, const struct fold *fold, const char *path, uint64_t *calls,
              struct error *error);
