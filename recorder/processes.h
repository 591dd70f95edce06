/* What /proc says of a process. Needs only libc. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

struct process_status {
    char state;
    pid_t parent;
    long threads;
    uint64_t start_time;
};

/* Opens /proc/PID/NAME for reading. */
FILE *process_open_file(pid_t pid, const char *name);
bool process_read_status(pid_t pid, struct process_status *status);

/* A zombie has ended: its parent may never wait for it. */
bool process_is_running(pid_t pid);
