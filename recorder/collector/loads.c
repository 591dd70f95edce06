#include "recorder/collector/inventory.h"
#include "recorder/load_log.h"
#include "recorder/rendezvous.h"

const char *loader_variable(const struct loader *loader, const char *name)
{
    const char *value = NULL;
    size_t length = strlen(name);
    ARRAY_EACH(each, &loader->variables) {
        if (strncmp(*each, name, length) == 0 && (*each)[length] == '=')
            value = *each + length + 1;
    }
    return value;
}

static void replace(char **kept, const char *text)
{
    free(*kept);
    *kept = must_format("%s", text);
}

static void remember_sought(struct loads *loads, const char *name)
{
    ARRAY_EACH(each, &loads->sought) {
        if (have_same_stem(*each, name))
            return;
    }
    if (is_cuda_library(name))
        ARRAY_PUSH(&loads->sought, must_format("%s", name));
}

/* The recorder's own entries in LD_PRELOAD are no part of the job's environment. */
static void take_variable(struct loader *loader, char *text, struct writer *writer)
{
    char *value = strchr(text, '=');
    if (!value)
        return;
    ARRAY_PUSH(&loader->variables, must_format("%s", text));
    *value++ = '\0';
    char *probe = strstr(value, PROBE_FILE_NAME);
    if (probe && !strchr(probe, ':') && strcmp(text, "LD_PRELOAD") == 0) {
        char *separator = strrchr(value, ':');
        if (!separator)
            return;
        *separator = '\0';
    }
    writer_set_setting(writer, loader->pid, text, value);
}

static void take_load(struct loads *loads, struct loader *loader, const char *path,
                      struct writer *writer)
{
    struct known_file *file = file_learn(loads, writer, path, NULL);
    remember_sought(loads, path);
    ARRAY_EACH(each, &loader->files) {
        if (*each == file)
            return;
    }
    ARRAY_PUSH(&loader->files, file);
}

/* A RUNPATH gives paths like torch/lib/../../nvidia. The file's own name stays, link or not. */
static char *without_dots(char *path, char *tidy)
{
    char *slash = strrchr(path, '/');
    if (!strstr(path, "/../") && !strstr(path, "/./"))
        return path;
    *slash = '\0';
    bool fits = realpath(path, tidy) && strlen(tidy) + strlen(slash + 1) + 1 < PATH_MAX;
    *slash = '/';
    if (fits)
        memcpy(tidy + strlen(tidy), slash, strlen(slash) + 1);
    return fits ? tidy : path;
}

static void take_entry(struct loads *loads, char *entry, struct writer *writer)
{
    char *text;
    pid_t pid = entry[0] ? (pid_t)strtol(entry + 1, &text, 10) : 0;
    if (!pid || *text++ != ' ')
        return;
    struct loader *loader = map_get(&loads->loader_by_pid, (uint64_t)pid);
    if (!loader || entry[0] == LOG_PROGRAM) {
        loader = must_alloc(1, sizeof *loader);
        loader->pid = pid;
        ARRAY_PUSH(&loads->loaders, loader);
        map_put(&loads->loader_by_pid, (uint64_t)pid, loader);
    }
    char tidy[PATH_MAX];
    if (entry[0] == LOG_LOADED || entry[0] == LOG_FOUND || entry[0] == LOG_REQUESTER)
        text = without_dots(text, tidy);
    switch (entry[0]) {
    case LOG_PROGRAM:
        take_load(loads, loader, text, writer);
        break;
    case LOG_STARTED_AS:
        replace(&loader->started_as, text);
        break;
    case LOG_VARIABLE:
        take_variable(loader, text, writer);
        break;
    case LOG_LOADED:
        take_load(loads, loader, text, writer);
        writer_add_library(writer, pid, text, file_learn(loads, writer, text, NULL)->row.real_path);
        break;
    case LOG_SEARCH:
        replace(&loader->sought, text);
        remember_sought(loads, text);
        if (is_cuda_library(text))
            writer_add_library(writer, pid, text, NULL);
        break;
    case LOG_REQUESTER:
        loader->search = writer_add_search(writer, pid, loader->sought, text);
        break;
    case LOG_RULE:
        replace(&loader->rule, text);
        break;
    case LOG_FOUND:
        writer_end_search(writer, loader->search, text, loader->rule);
        break;
    default:
        break;
    }
}

void loads_drain(struct loads *loads, struct writer *writer)
{
    char text[2 * LOAD_ENTRY_BYTES];
    for (;;) {
        ssize_t size = pread(loads->file, text, sizeof text, loads->offset);
        const char *last = size > 0 ? memrchr(text, '\0', (size_t)size) : NULL;
        if (!last)
            return;
        for (char *entry = text, *next; entry <= last; entry = next) {
            next = entry + strlen(entry) + 1;
            take_entry(loads, entry, writer);
        }
        loads->offset += last + 1 - text;
    }
}

static bool loaded_the_same(const struct loader *one, const struct loader *other)
{
    return one->files.count == other->files.count &&
           (!one->files.count || memcmp(one->files.items, other->files.items,
                                        one->files.count * sizeof(struct known_file *)) == 0);
}

void loads_finish(struct loads *loads, struct writer *writer, bool with_architectures)
{
    MAP_EACH(entry, &loads->files) {
        if (with_architectures)
            file_add_architectures(entry->value, writer);
    }
    find_other_copies(loads, writer);
    ARRAY_EACH(loader, &loads->loaders) {
        machine_note_jit_cache(*loader, writer);
        /* A job may have thousands of like workers. The first stands for them. */
        struct loader **first = loads->loaders.items;
        while (!loaded_the_same(*first, *loader))
            first++;
        if (first == loader)
            find_unresolved(loads, *loader, writer);
    }
}
