/* The subcommands, and what they share in reading their arguments. */
#pragma once

#include <getopt.h>

#include "schema/trace.h"

enum exit_code {
    EXIT_CLEAN = 0,
    EXIT_FAULT = 1,
    EXIT_UNUSABLE = 2, /* wrong usage, or unreadable input */
    EXIT_INCONCLUSIVE = 125,
};

struct command {
    const char *name, *purpose, *usage, *help;
    int (*run)(int count, char **words);
};

extern const struct command attach_command, bisect_command, diff_command, doctor_command,
    env_command, explain_command, export_command, import_command, minimize_command, record_command,
    redact_command, replay_command, seal_command, selftest_command, show_command;

/* What a job that has the variables of `env` starts. */
int standby_collector_main(const char *first_process);

/* These print to standard error, and give EXIT_UNUSABLE. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);
__attribute__((format(printf, 1, 2))) int usage_error(const char *format, ...);

/*
 * getopt_long for the running command. `short_options` needs no "h": --help and wrong options end
 * the program here. Gives -1 after the last option.
 */
int next_option(int count, char **words, const char *short_options, const struct option *options);

enum {
    OPEN_CALLS = 1,
    OPEN_DESPITE_DAMAGE = 2, /* what cannot be read is named on standard error, and left out */
};

/* These give NULL after a complaint. The second opens the one trace among the words left. */
struct trace *open_trace(const char *path, unsigned how);
struct trace *open_named_trace(int count, char **words, unsigned how);

/* Checks the file of --ptx-from, and names it to any emulator. False after a complaint. */
bool offer_ptx(const char *path);
