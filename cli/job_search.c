#include "cli/job_search.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/prefix.h"
#include "cli/processes.h"

enum {
    STARTING_TRIES = 100,
    STARTING_STEP_US = 30000,
};

static int connect_by_first_process(pid_t first)
{
    struct job_name name = job_name_of(first);
    return control_connect(&name);
}

/* The job chooses culprit's settings, but not the program or the libraries that are run. */
static int start_its_collector(pid_t pid, pid_t first)
{
    size_t size = 0;
    char *text = is_in_another_container(pid) ? NULL : read_process_file(pid, "environ", &size);
    bool is_on_standby = false;
    ARRAY(char *) variables = {0};
    for (char *at = text; at && at < text + size; at += strlen(at) + 1) {
        is_on_standby |= has_prefix(at, STANDBY_VARIABLE "=");
        if (has_prefix(at, "CULPRIT_"))
            ARRAY_PUSH(&variables, at);
    }
    for (char **own = environ; *own; own++) {
        if (!has_prefix(*own, "CULPRIT_"))
            ARRAY_PUSH(&variables, *own);
    }
    ARRAY_PUSH(&variables, NULL);
    char *program = is_on_standby ? realpath("/proc/self/exe", NULL) : NULL;
    int connection = program ? standby_connect(first, program, variables.items) : -1;
    ARRAY_FREE(&variables);
    free(program);
    free(text);
    return connection;
}

static int connect_to_process(pid_t pid)
{
    struct job_name name;
    struct process_status status;
    int connection =
        process_find_mapping(pid, JOB_NAME_PREFIX, &name) ? control_connect(&name) : -1;
    if (connection < 0)
        connection = connect_by_first_process(pid);
    if (connection >= 0)
        return connection;
    pid_t first = job_first_process(pid);
    if (process_find_mapping(pid, PROBE_FILE_NAME, NULL)) {
        connection = connect_by_first_process(first);
        /* Under `record`, the job is named after that, which has no probe in it. */
        if (connection < 0 && process_read_status(first, &status))
            connection = connect_by_first_process(status.parent);
    }
    return connection >= 0 ? connection : start_its_collector(pid, first);
}

static bool is_culprit(pid_t pid)
{
    char *name = read_process_file(pid, "comm", NULL);
    bool is = name && strcmp(name, "culprit\n") == 0;
    free(name);
    return is;
}

int connect_to_job(pid_t pid)
{
    int connection = -1;
    /* A `record` that has only just started is not listening yet. */
    for (int i = 0; i < STARTING_TRIES; i++) {
        pid_t *family = list_family(pid);
        for (const pid_t *member = family; *member && connection < 0; member++)
            connection = connect_to_process(*member);
        free(family);
        if (connection >= 0 || !is_culprit(pid))
            break;
        usleep(STARTING_STEP_US);
    }
    return connection;
}

struct text list_other_jobs(pid_t pid, const char *session)
{
    struct text list = {0};
    struct job_name name;
    const char *own = strchr(session, ' ');
    pid_t *family = list_family(pid);
    for (const pid_t *member = family; own && *member; member++) {
        if (process_find_mapping(*member, JOB_NAME_PREFIX, &name) &&
            strcmp(name.text, own + 1) != 0 && !is_culprit(*member))
            text_add(&list, " %d", (int)*member);
    }
    free(family);
    return list;
}
