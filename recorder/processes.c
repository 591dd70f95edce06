#include "recorder/processes.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
    THREADS_FIELD = 20,
    START_TIME_FIELD = 22,
};

FILE *process_open_file(pid_t pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return fopen(path, "re");
}

bool process_read_status(pid_t pid, struct process_status *status)
{
    char text[1024] = "";
    FILE *file = process_open_file(pid, "stat");
    if (!file)
        return false;
    const char *at = fread(text, 1, sizeof text - 1, file) ? strrchr(text, ')') : NULL;
    fclose(file);
    if (!at || strlen(at) < strlen(") S 1"))
        return false;
    status->state = at[2];
    status->parent = (pid_t)strtol(at + 3, NULL, 10);
    for (int field = 2; at && field < START_TIME_FIELD; field++) {
        if (field == THREADS_FIELD)
            status->threads = strtol(at, NULL, 10);
        at = strchr(at + 1, ' ');
    }
    status->start_time = at ? strtoull(at, NULL, 10) : 0;
    return at;
}

bool process_is_running(pid_t pid)
{
    struct process_status status;
    errno = 0;
    /* Any other error, such as too many open files, says nothing of the process. */
    if (!process_read_status(pid, &status))
        return errno && errno != ENOENT && errno != ESRCH;
    /* A process whose first thread has left looks like a zombie while the others run on. */
    return status.state != 'Z' || status.threads > 1;
}
