/* Opens one of the collector's files from inside the job. */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/*
 * `reference` is "PATH NAME". The name is checked, since the path holds a pid that may belong to
 * another program by now. Gives -1 once the collector is gone.
 */
static inline int open_shared_file(const char *reference, int flags)
{
    char path[64] = {0};
    char target[128] = {0};
    const char *name = strchr(reference, ' ');
    if (!name || (size_t)(name - reference) >= sizeof path)
        return -1;
    memcpy(path, reference, (size_t)(name - reference));
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, name + 1))
        return -1;
    return open(path, flags | O_CLOEXEC);
}
