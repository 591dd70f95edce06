/* What `record`, `attach` and `env` share in their options. */
#pragma once

#include "cli/job.h"

enum {
    DEFAULT_WATCHDOG_MS = 300000
};

#define CALLS_ONLY_HELP "  --calls-only         store no tensor data\n"
#define WATCHDOG_HELP                                                                              \
    "  --watchdog SECONDS   call it a hang when the job waits this long for a device that\n"       \
    "                       finishes nothing (default 300; 0 for never)\n"

bool choose_device(struct job *job, const char *word, struct error *error);
bool choose_taps(struct job *job, const char *word, struct error *error);
bool take_seconds(const char *option, const char *word, uint64_t *milliseconds,
                  struct error *error);
