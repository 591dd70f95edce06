#include "cli/memory_cap.h"

#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/prefix.h"
#include "base/sizes.h"
#include "cli/commands.h"
#include "replayer/wording.h"

#define VARIABLE "CULPRIT_MAX_MEMORY"

enum {
    LOOK_EVERY_US = 20000
};

static uint64_t cap;

/* The number after the first line that starts so, or UINT64_MAX. */
static uint64_t number_in(const char *path, const char *start, uint64_t unit)
{
    uint64_t number = UINT64_MAX;
    char line[256], *end;
    FILE *file = fopen(path, "re");
    while (file && number == UINT64_MAX && fgets(line, sizeof line, file)) {
        if (!has_prefix(line, start))
            continue;
        uint64_t found = strtoull(line + strlen(start), &end, 10);
        number = end > line + strlen(start) ? found * unit : UINT64_MAX;
    }
    if (file)
        fclose(file);
    return number;
}

/* Resident pages are what counts: a replay maps a whole card's memory, and touches little. */
static void *keep_watch(void *unused)
{
    for (;; usleep(LOOK_EVERY_US)) {
        uint64_t own = number_in("/proc/self/status", "RssAnon:", 1024);
        uint64_t shared = number_in("/proc/self/status", "RssShmem:", 1024);
        if (own != UINT64_MAX && own + shared > cap)
            _exit(complain("this trace needs more than %s of memory; " VARIABLE " sets that limit",
                           size_phrase(cap).text));
    }
    return unused;
}

static uint64_t default_cap(void)
{
    uint64_t free_bytes = number_in("/proc/meminfo", "MemAvailable:", 1024);
    uint64_t container = number_in("/sys/fs/cgroup/memory.max", "", 1);
    return (container < free_bytes ? container : free_bytes) / 8 * 7;
}

bool memory_cap_start(void)
{
    const char *chosen = getenv(VARIABLE);
    if (cap)
        return true;
    if (chosen && (!size_parse(chosen, &cap) || !cap))
        return !complain(VARIABLE " takes a size like 512M or 8G, not %s", chosen);
    cap = chosen ? cap : default_cap();
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, keep_watch, NULL) == 0)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return true;
}
