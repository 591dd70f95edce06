/*
 * How a job's collector is found from outside. It listens on an abstract socket that is named after
 * the job's first process, so no file is left behind. Both ends check that the other is the same
 * user. Needs only libc.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#include "recorder/processes.h"

/* Holds the path of `culprit`, which a job on standby starts as its collector. */
#define STANDBY_VARIABLE "CULPRIT_STANDBY"
#define STANDBY_ARGUMENT "--standby-collector"
#define PROBE_FILE_NAME "libculprit-probe.so"
#define JOB_NAME_PREFIX "culprit-job-"

enum {
    CONTROL_VERSION = 1,
    REFERENCE_BYTES = 128,
};

struct job_name {
    char text[64];
};

enum control_verb {
    CONTROL_DESCRIBE,
    CONTROL_SEAL,
    CONTROL_ATTACH, /* lasts until the asker stops writing; a second reply then follows */
};

struct control_request {
    uint32_t version, verb;
    /* For attaching. */
    int32_t pid;
    bool calls_only;
    int64_t watchdog_ms; /* negative to keep the job's own */
    uint64_t budget;     /* 0 to keep the job's own */
    char path[PATH_MAX]; /* absolute; an empty file */
};

struct control_reply {
    uint32_t version;
    bool ok, is_emulated, is_on_standby, job_has_ended, has_failed;
    uint64_t calls, dropped, calls_before_window;
    char session[REFERENCE_BYTES], loads[REFERENCE_BYTES];
    char path[PATH_MAX]; /* of the trace; on standby, the one that `record` was given, if any */
    char error[1024];
};

/* Finds a mapped file whose path holds `part`, and gives the rest of that line from there. */
bool process_find_mapping(pid_t pid, const char *part, struct job_name *found);

/* The oldest of the process and its unbroken line of ancestors that have the probe in them. */
pid_t job_first_process(pid_t pid);

/* With the start time in it, since pids are used again. Empty if there is no such process. */
struct job_name job_name_of(pid_t first_process);

socklen_t control_address(const struct job_name *name, struct sockaddr_un *address);

/* The pid at the other end if it is this user's; else 0. */
pid_t control_peer(int socket);

/* Gives -1 if no collector of this user's listens there. */
int control_connect(const struct job_name *name);

/* `seconds` is 0 for no limit. */
bool control_ask(int socket, struct control_request *request, struct control_reply *reply,
                 int seconds);
bool control_await(int socket, struct control_reply *reply, int seconds);

/* Connects to the collector of a job on standby, and first starts `program` as that if need be. */
int standby_connect(pid_t first_process, const char *program, char *const *environment);

enum reference_kind {
    REFERENCE_SESSION,
    REFERENCE_LOADS
};

/*
 * The same for this process's own job. Fills in one of the two references, or leaves it empty, as
 * it does in culprit itself, which is often run from the shell that has the variables.
 */
void standby_join(const char *program, enum reference_kind kind, char reference[REFERENCE_BYTES]);
