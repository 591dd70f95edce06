/* What /proc tells of a running process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A file of /proc/PID with a NUL after it, for the caller to free; NULL if it cannot be read. */
char *read_process_file(pid_t pid, const char *name, size_t *size);

/* Takes a running process of this user's, and refuses any other. */
bool take_own_process(const char *word, pid_t *pid, struct error *error);

/* The process and its descendants, nearest first; the array ends with 0 and is the caller's. */
pid_t *list_family(pid_t pid);

bool is_in_another_container(pid_t pid);

/* Its command line as a shell would need it, for the caller to free. */
char *command_of(pid_t pid);
