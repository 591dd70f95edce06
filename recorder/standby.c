/* Starts the collector of a job that has no `record` around it. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/rendezvous.h"

enum {
    STACK_BYTES = 64 << 10,
    MAX_VARIABLES = 32,
    CONNECT_TRIES = 1000,
    CONNECT_STEP_US = 5000,
    JOIN_SECONDS = 10,
};

struct launch {
    _Alignas(64) char stacks[2][STACK_BYTES];
    char *arguments[4];
    char *environment[MAX_VARIABLES + 1];
    volatile bool has_failed;
};

/* These two share the job's memory until the second has become the collector. */
__attribute__((no_sanitize("address"))) static int become_collector(void *argument)
{
    struct launch *launch = argument;
    syscall(SYS_execve, launch->arguments[0], launch->arguments, launch->environment);
    launch->has_failed = true;
    return 1;
}

__attribute__((no_sanitize("address"))) static int start_and_leave(void *argument)
{
    struct launch *launch = argument;
    if (clone(become_collector, launch->stacks[1] + STACK_BYTES, CLONE_VM | CLONE_VFORK | SIGCHLD,
              launch) < 0)
        launch->has_failed = true;
    return 0;
}

static bool is_for_collector(const char *variable)
{
    static const char *const prefixes[] = {"CULPRIT_",
                                           "LD_LIBRARY_PATH=", "TMPDIR=", "HOME=", "PATH="};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(variable, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* Through a child that sends no SIGCHLD and leaves at once, so the job's wait() sees neither. */
static bool start_collector(pid_t first_process, const char *program, char *const *environment)
{
    struct launch *launch = aligned_alloc(_Alignof(struct launch), sizeof *launch);
    if (!launch)
        return false;
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)first_process);
    memset(launch, 0, sizeof *launch);
    memcpy(launch->arguments, (const char *[]){program, STANDBY_ARGUMENT, pid}, 3 * sizeof(char *));
    for (size_t count = 0; environment && *environment && count < MAX_VARIABLES; environment++) {
        if (is_for_collector(*environment))
            launch->environment[count++] = *environment;
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t child =
        clone(start_and_leave, launch->stacks[0] + STACK_BYTES, CLONE_VM | CLONE_VFORK, launch);
    if (child > 0)
        syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    bool has_started = child > 0 && !launch->has_failed;
    free(launch);
    return has_started;
}

int standby_connect(pid_t first_process, const char *program, char *const *environment)
{
    struct job_name name = job_name_of(first_process);
    int connection = control_connect(&name);
    if (connection >= 0 || !name.text[0] || !start_collector(first_process, program, environment))
        return connection;
    /* Of several that start at once, one gets the socket's name and the others leave. */
    for (int i = 0; i < CONNECT_TRIES && (connection = control_connect(&name)) < 0; i++)
        usleep(CONNECT_STEP_US);
    return connection;
}

static bool is_this_program(const char *program)
{
    struct stat own;
    struct stat named;
    return stat("/proc/self/exe", &own) == 0 && stat(program, &named) == 0 &&
           own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

void standby_join(const char *program, enum reference_kind kind, char reference[REFERENCE_BYTES])
{
    int saved_errno = errno;
    struct exchange {
        struct control_request request;
        struct control_reply reply;
    } *exchange = is_this_program(program) ? NULL : calloc(1, sizeof *exchange);
    int connection = exchange ? standby_connect(job_first_process(getpid()), program, environ) : -1;
    reference[0] = '\0';
    if (connection >= 0 &&
        control_ask(connection, &exchange->request, &exchange->reply, JOIN_SECONDS))
        memcpy(reference, kind == REFERENCE_LOADS ? exchange->reply.loads : exchange->reply.session,
               REFERENCE_BYTES);
    if (connection >= 0)
        close(connection);
    free(exchange);
    errno = saved_errno;
}
