/* Where a new trace is written, so that a failed run never destroys what was there. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

struct destination {
    char *path;
    char *working_path; /* an empty file; `path` itself when nothing was there */
    bool replaces;
    bool is_unwritable; /* opening failed, though the name makes sense */
    bool was_displaced; /* by another recording, so `path` has changed */
    struct stat replaced;
    bool is_claimed;
    int claim; /* the working file, with a lock that tells other recorders to leave it alone */
};

/* Free it after a failure too. */
bool destination_open(struct destination *destination, const char *path, struct error *error);

/* Removes the working file. */
void destination_abandon(struct destination *destination);

/*
 * Puts the working file in place. What was there is kept beside it, under the name in `kept`, if
 * `keep_previous` is set or if it was no trace; else `kept` is NULL. If another recording has taken
 * the name meanwhile, `path` changes to a free one beside it.
 */
bool destination_commit(struct destination *destination, bool keep_previous, char **kept,
                        struct error *error);
void destination_free(struct destination *destination);
