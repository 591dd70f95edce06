/* What `explain` and `replay` share: running the replay, and printing its report. */
#pragma once

#include "replayer/explain/explain.h"

#define VERDICT_EXIT_HELP                                                                          \
    "Exits 0 when clean, 1 on a fault, 125 when inconclusive, 2 on bad input.\n"

/* Takes the trace's name from the words that are left, and gives the exit code. */
int deliver_verdict(int count, char **words, const struct replay_options *options, bool as_json);
