/* What is said about a trace that was made from a log. */
#pragma once

#include "replayer/report.h"

#define IMPORTED_FIX                                                                               \
    "A log shows neither the machine nor the job's own kernels. Run the job under `culprit "       \
    "record` to find the cause."

/* Comes after the replay. A trace with any imported call is never clean. */
void explain_import(const struct trace *trace, struct report *report);

/* A real library gave `status` for a call whose own status the log does not give. */
void explain_unlogged_refusal(struct report *report, const struct call *call, const char *status,
                              const char *library);
