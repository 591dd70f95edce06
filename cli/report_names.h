/* What a report's parts are called, for scripts and for people. */
#pragma once

#include "replayer/report.h"

struct report_name {
    const char *name, *words;
};

extern const char *const verdict_names[], *const certainty_names[];
extern const struct report_name stack_role_names[STACK_ROLE_COUNT];

/* The words go between the recorded one and the replayed one. */
extern const struct report_name substitution_names[SUBSTITUTED_END];

/* "GPU" for a report's "gpu", and else "CPU". */
const char *device_words(const char *device);

/* The guilty process's standard error, else the first that has an exception or an assertion. */
const struct trace_stderr *last_words(const struct trace *trace, const struct report *report);
