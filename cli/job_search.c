#include "cli/job_search.h"

#include <dirent.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/prefix.h"
#include "base/sizes.h"

enum {
    STARTING_TRIES = 100,
    STARTING_STEP_US = 30000,
};

char *read_process_file(pid_t pid, const char *name, size_t *size)
{
    char piece[4096];
    FILE *file = process_open_file(pid, name);
    if (!file)
        return NULL;
    char *text = must_alloc(1, 1);
    size_t length = 0;
    for (size_t got; (got = fread(piece, 1, sizeof piece, file)); length += got) {
        text = must_realloc(text, length + got + 1, 1);
        memcpy(text + length, piece, got);
    }
    fclose(file);
    text[length] = '\0';
    if (size)
        *size = length;
    return text;
}

/* The lines of `status` give the real and the effective user, and a thread's process. */
bool take_own_process(const char *word, pid_t *pid, struct error *error)
{
    uint64_t number;
    if (!whole_parse(word, 1, INT32_MAX, &number))
        return fail(error, "%s is not a process id", word);
    char *status = read_process_file((pid_t)number, "status", NULL);
    char *users = status ? strstr(status, "\nUid:") : NULL;
    const char *group = status ? strstr(status, "\nTgid:") : NULL;
    bool is_running = users && group && !strstr(status, "\nState:\tZ");
    uid_t owner = 0;
    if (is_running) {
        *pid = (pid_t)strtol(group + strlen("\nTgid:"), NULL, 10);
        strtoul(users + strlen("\nUid:"), &users, 10);
        owner = (uid_t)strtoul(users, NULL, 10);
    }
    free(status);
    if (!is_running)
        return fail(error, "no process %s is running", word);
    if (owner == geteuid())
        return true;
    const struct passwd *user = getpwuid(owner);
    return fail(error,
                "permission denied: process %s belongs to user %u%s%s%s, and only a job's owner "
                "can record it",
                word, (unsigned)owner, user ? " (" : "", user ? user->pw_name : "",
                user ? ")" : "");
}

pid_t *list_family(pid_t pid)
{
    struct link {
        pid_t child, parent;
    };
    ARRAY(struct link) links = {0};
    ARRAY(pid_t) family = {0};
    DIR *all = opendir("/proc");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        struct process_status status;
        pid_t child = (pid_t)strtol(entry->d_name, NULL, 10);
        if (child && child != pid && child != getpid() && process_read_status(child, &status))
            ARRAY_PUSH(&links, (struct link){child, status.parent});
    }
    if (all)
        closedir(all);
    ARRAY_PUSH(&family, pid);
    for (size_t i = 0; i < family.count; i++) {
        ARRAY_EACH(link, &links) {
            if (link->parent == family.items[i])
                ARRAY_PUSH(&family, link->child);
        }
    }
    ARRAY_PUSH(&family, 0);
    ARRAY_FREE(&links);
    return family.items;
}

static int connect_by_first_process(pid_t first)
{
    struct job_name name = job_name_of(first);
    return control_connect(&name);
}

bool is_in_another_container(pid_t pid)
{
    char path[64];
    struct stat ours;
    struct stat theirs;
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", (int)pid);
    return stat("/proc/self/ns/mnt", &ours) == 0 &&
           (stat(path, &theirs) != 0 || ours.st_ino != theirs.st_ino);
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
