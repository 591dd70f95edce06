/* Locates a process's asynchronous failure: who noticed it, and what may have caused it. */
#pragma once

#include "schema/call.h"

struct failure {
    int64_t device_error; /* the sticky status; 0 when the device never failed */
    uint64_t noticed_by;  /* the job's call that reported it; 0 when only the probe saw it */
    uint32_t event;       /* where it first showed; later failures are its echoes */
    /* The launches and library calls that were not known to have finished, oldest first. */
    ARRAY(uint64_t) suspects;
    /* The first of them, if all share a stream that reports having stopped there; else 0. */
    uint64_t stopped_at;
    /* The one suspect that waits for no other, if there is just one; else 0. */
    uint64_t foremost;
    bool has_unseen_work; /* from a pause or from standby, which may not have finished either */
};

/* Needs trace_load_calls(). */
void failure_find(const struct trace *trace, const struct trace_process *process,
                  struct failure *failure);

/* For a device that never failed: fills in as suspects what had not finished when the job ended. */
void failure_find_unfinished(const struct trace *trace, const struct trace_process *process,
                             struct failure *failure);

bool failure_suspects(const struct failure *failure, uint64_t call);
void failure_free(struct failure *failure);
