#include "cli/trace_name.h"

#include <stdio.h>

#include <sys/utsname.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/files.h"
#include "base/prefix.h"
#include "schema/launchers.h"

const char *trace_name_default(void)
{
    return launcher_ranks() > 1 && launcher_rank() >= 0 ? "job.rank%r.culprit" : "job.culprit";
}

/* Gives the pattern's value and its length; 0 where a % starts none. */
static size_t read_pattern(const char *at, char **value)
{
    struct utsname machine = {0};
    const char *end = has_prefix(at, "%q{") ? strchr(at, '}') : NULL;
    if (end) {
        char *name = must_copy(at + strlen("%q{"), (size_t)(end - at) - strlen("%q{"));
        const char *found = getenv(name);
        *value = found ? must_format("%s", found) : NULL;
        free(name);
        return (size_t)(end + 1 - at);
    }
    if (at[1] == 'r')
        *value = must_format("%ld", launcher_rank() < 0 ? 0 : launcher_rank());
    else if (at[1] == 'h' && uname(&machine) == 0)
        *value = must_format("%s", machine.nodename);
    else if (at[1] == 'p')
        *value = must_format("%d", (int)getpid());
    else if (at[1] == '%')
        *value = must_format("%%");
    else
        return 0;
    return 2;
}

char *trace_name_expand(const char *pattern, struct error *error)
{
    char *path = must_format("%s", "");
    bool has_pattern = false;
    bool has_new_folder = false; /* one with a pattern, which nobody can have made */
    for (const char *at = pattern; *at;) {
        char *value = NULL;
        size_t length = *at == '%' ? read_pattern(at, &value) : 0;
        if (length && !value) {
            fail(error, "-o has %.*s, and that variable is not set", (int)length, at);
            free(path);
            return NULL;
        }
        has_new_folder |= *at == '/' && has_pattern;
        has_pattern |= length && at[1] != '%';
        char *longer = length ? must_format("%s%s", path, value) : must_format("%s%c", path, *at);
        free(path);
        free(value);
        path = longer;
        at += length ? length : 1;
    }
    if (has_new_folder) {
        char *slash = strrchr(path, '/');
        *slash = '\0';
        make_folders(path, S_IRWXU);
        *slash = '/';
    }
    return path;
}
