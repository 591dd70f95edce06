/* Finds a running job from one of its processes, for `attach` and `seal`. */
#pragma once

#include "base/text.h"
#include "recorder/rendezvous.h"

enum {
    CONTROL_PATIENCE_SECONDS = 120 /* a collector may be in the middle of a large commit */
};

/*
 * Connects to the collector of the process, or else to that of its nearest descendant with one.
 * A job on standby that has not needed its collector yet gets it now. Gives -1 if there is none.
 */
int connect_to_job(pid_t pid);

/* The descendants that have another collector than that of `session`, each after a space. */
struct text list_other_jobs(pid_t pid, const char *session);
