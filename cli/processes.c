#include "cli/processes.h"

#include <dirent.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/sizes.h"
#include "cli/shell_words.h"
#include "recorder/rendezvous.h"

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

bool is_in_another_container(pid_t pid)
{
    char path[64];
    struct stat ours;
    struct stat theirs;
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", (int)pid);
    return stat("/proc/self/ns/mnt", &ours) == 0 &&
           (stat(path, &theirs) != 0 || ours.st_ino != theirs.st_ino);
}

char *command_of(pid_t pid)
{
    size_t size = 0;
    char *text = read_process_file(pid, "cmdline", &size);
    ARRAY(const char *) words = {0};
    for (const char *at = text; at && at < text + size; at += strlen(at) + 1)
        ARRAY_PUSH(&words, at);
    ARRAY_PUSH(&words, NULL);
    char *command = join_quoted(words.items);
    ARRAY_FREE(&words);
    free(text);
    return command;
}
