/* A trace's tables about what was installed and loaded. A text that is not known is empty. */
#pragma once

#include "schema/cuda_libraries.h"
#include "schema/trace.h"

struct installed_file {
    char *path, *real_path, *soname, *version, *build_id, *package, *architectures;
    char *place; /* where a copy lies that was not loaded; else empty */
};

struct search {
    int64_t pid;
    char *name, *requester, *path, *rule;
};

struct unresolved {
    int64_t pid;
    char *symbol, *needer, *library, *provider;
};

struct setting {
    int64_t pid;
    char *name, *value;
};

struct installation {
    ARRAY(struct installed_file) files;
    ARRAY(struct search) searches; /* in the order that they were made */
    ARRAY(struct unresolved) unresolved;
    ARRAY(struct setting) settings;
    ARRAY(char *) texts; /* all of the above */
    bool is_cut;         /* there were more files or searches than are read */
};

/* An older trace gives an empty one. Free it after a failure too. */
bool installation_read(const struct trace *trace, struct installation *installation,
                       struct error *error);
void installation_free(struct installation *installation);

/* These give NULL for what the trace lacks. */
const struct installed_file *installation_file(const struct installation *installation,
                                               const char *path);
const char *installation_setting(const struct installation *installation, int64_t pid,
                                 const char *name);
