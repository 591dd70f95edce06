#include "recorder/collector/loads.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An entry is "L PID PATH" for a loaded library or "S PID NAME" for a search, and a NUL. */
static void take_entry(const char *entry, struct writer *writer)
{
    char *path;
    long pid = entry[0] ? strtol(entry + 1, &path, 10) : 0;
    if (!pid || *path++ != ' ')
        return;
    char resolved[PATH_MAX];
    const char *real_path = NULL;
    if (entry[0] == 'L')
        real_path = realpath(path, resolved) ? resolved : path;
    writer_add_library(writer, pid, path, real_path);
}

void loads_drain(struct loads *loads, struct writer *writer)
{
    char text[16 * PATH_MAX];
    for (;;) {
        ssize_t size = pread(loads->file, text, sizeof text, loads->offset);
        const char *last = size > 0 ? memrchr(text, '\0', (size_t)size) : NULL;
        if (!last)
            return;
        for (const char *entry = text; entry <= last; entry += strlen(entry) + 1)
            take_entry(entry, writer);
        loads->offset += last + 1 - text;
    }
}
