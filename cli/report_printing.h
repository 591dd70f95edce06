/* A report on standard output, for people and for scripts. */
#pragma once

#include "cli/prose.h"
#include "replayer/report.h"

/* Adds its counts to the report's notes. */
void print_report(const struct prose *prose, const struct trace *trace, struct report *report);

/* Prints nothing for an empty list. */
void print_list(const struct prose *prose, const char *heading, const texts *list);

void json_report(const struct trace *trace, const struct report *report);
