#include "cli/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/trace.h"

bool destination_open(struct destination *destination, const char *path, struct error *error)
{
    struct stat status;
    char *resolved = realpath(path, NULL);
    destination->replaces = resolved && stat(resolved, &status) == 0;
    /* Never a name that SQLite would take for a URI or for a database in memory. */
    destination->path = resolved ? resolved : must_format("%s%s", path[0] == '/' ? "" : "./", path);
    destination->working_path = destination->replaces
                                    ? must_format("%s.new-%d", destination->path, (int)getpid())
                                    : must_format("%s", destination->path);
    if (destination->replaces && !S_ISREG(status.st_mode))
        return fail(error, "cannot write the trace to %s: it is not a regular file", path);
    /* A trace holds the job's data, so it starts out as its owner's alone. */
    int file = open(destination->working_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return fail(error, "cannot write the trace to %s: %s", path, strerror(errno));
    close(file);
    return true;
}

void destination_abandon(struct destination *destination)
{
    unlink(destination->working_path);
}

static bool is_worth_keeping(const char *path, bool keep_traces)
{
    struct stat status;
    struct error error;
    if (stat(path, &status) != 0 || !status.st_size)
        return false;
    /* Opening it also undoes a journal that would otherwise be applied to its successor. */
    struct trace *trace = trace_open(path, &error);
    if (trace)
        trace_close(trace);
    return !trace || keep_traces;
}

static char *set_aside(const char *path)
{
    for (unsigned number = 1;; number++) {
        char *name = must_format("%s.%u", path, number);
        if (access(name, F_OK) != 0) {
            if (rename(path, name) == 0)
                return name;
            free(name);
            return NULL;
        }
        free(name);
    }
}

bool destination_commit(struct destination *destination, bool keep_previous, char **kept,
                        struct error *error)
{
    *kept = NULL;
    if (!destination->replaces)
        return true;
    if ((is_worth_keeping(destination->path, keep_previous) &&
         !(*kept = set_aside(destination->path))) ||
        rename(destination->working_path, destination->path) != 0)
        return fail(error, "cannot replace %s: %s", destination->path, strerror(errno));
    return true;
}

void destination_free(struct destination *destination)
{
    free(destination->path);
    free(destination->working_path);
}
