/* Runs the checks in child processes, so that a crash or a hang is a result. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"
#include "cli/selftest/checks.h"

enum {
    CHECK_SECONDS = 20,
    TOTAL_SECONDS = 55,
    POLL_US = 2000,
};

struct selftest *selftest;
static jmp_buf after_check;
static bool is_checking;

static struct finding_of_check *set_result(size_t index, enum result result)
{
    bool is_needed = result == RESULT_DIFFERS && !checks[index].otherwise;
    selftest->found[index].result = is_needed ? RESULT_FAILS : result;
    return &selftest->found[index];
}

void conclude(enum result result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *detail = must_vformat(format, arguments);
    va_end(arguments);
    if (!is_checking) {
        fprintf(stderr, "%s\n", detail);
        _exit(2);
    }
    struct finding_of_check *found = set_result(selftest->current, result);
    snprintf(found->detail, sizeof found->detail, "%s", detail);
    free(detail);
    longjmp(after_check, 1);
}

void it_holds(void)
{
    conclude(RESULT_HOLDS, "%s", "");
}

static bool map_shared(int file)
{
    selftest = mmap(NULL, sizeof *selftest, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return selftest != MAP_FAILED;
}

int run_checks_from_current(int shared)
{
    if (!map_shared(shared))
        return 2;
    is_checking = true;
    while (selftest->current < check_count) {
        if (!setjmp(after_check))
            checks[selftest->current].run();
        if (++selftest->current < check_count && checks[selftest->current].needs_new_process)
            break;
    }
    _exit(0);
}

static time_t seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

static pid_t start_child(int shared)
{
    pid_t child = fork();
    if (child)
        return child;
    int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    setpgid(0, 0);
    execl("/proc/self/exe", "culprit", "selftest", must_format("--child=%d", shared), NULL);
    _exit(127);
}

static void give_up(size_t index, enum result result, const char *why)
{
    struct finding_of_check *found = set_result(index, result);
    snprintf(found->detail, sizeof found->detail, "%s", why);
    selftest->current = index + 1;
}

static void watch_child(pid_t child, time_t deadline)
{
    size_t index = selftest->current;
    time_t since = seconds_now();
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        if (index != selftest->current)
            since = seconds_now();
        index = selftest->current;
        if (seconds_now() - since >= CHECK_SECONDS || seconds_now() >= deadline) {
            /* Not waited for: a process that is stuck in the driver may never end. */
            kill(-child, SIGKILL);
            if (index < check_count)
                give_up(index, RESULT_SKIPPED, "it did not finish in time");
            return;
        }
        usleep(POLL_US);
    }
    if (status && selftest->current < check_count)
        give_up(selftest->current, RESULT_DIFFERS,
                WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "its process ended early");
}

bool run_checks(void)
{
    time_t deadline = seconds_now() + TOTAL_SECONDS;
    int shared = memfd_create("culprit-selftest", 0);
    if (shared < 0 || ftruncate(shared, sizeof *selftest) != 0 || !map_shared(shared))
        return false;
    snprintf(selftest->folder, sizeof selftest->folder, "%s/culprit-selftest-XXXXXX",
             temporary_folder());
    if (!mkdtemp(selftest->folder))
        return false;
    while (selftest->current < check_count) {
        bool has_card = !selftest->current || selftest->found[0].result == RESULT_HOLDS;
        pid_t child = has_card && seconds_now() < deadline ? start_child(shared) : -1;
        if (child > 0)
            watch_child(child, deadline);
        else
            give_up(selftest->current, RESULT_SKIPPED,
                    has_card ? "it could not start in time" : "");
    }
    close(shared);
    return true;
}
