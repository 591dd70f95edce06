/* --on, --timeout and --progress, for the commands that may replay for long. */
#pragma once

#include "replayer/explain/explain.h"

enum {
    DEFAULT_TIMEOUT_SECONDS = 600,
    MAX_TIMEOUT_SECONDS = 1000000,
};

enum {
    OPTION_TIMEOUT = 0x100,
    OPTION_PROGRESS,
};

#define PATIENCE_OPTIONS                                                                           \
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},                                          \
    {                                                                                              \
        "progress", no_argument, NULL, OPTION_PROGRESS                                             \
    }

#define PATIENCE_HELP                                                                              \
    "  --timeout SECONDS  stop replaying after this long (default 600)\n"                          \
    "  --progress         show progress on standard error, even if that is no terminal\n"

void patience_defaults(struct replay_options *options);

/* The value of --on. False after a complaint. */
bool take_target(const char *word, enum replay_target *target);

/* Ignores other options. False after a complaint. */
bool patience_take(int option, struct replay_options *options);
