#include "base/files.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

enum {
    OPEN_FOLDERS = 8
};

bool make_folders(const char *path, mode_t mode)
{
    char *partial = must_format("%s/", path);
    bool ok = true;
    for (char *slash = partial; ok && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        ok = mkdir(partial, mode) == 0 || errno == EEXIST;
        *slash = '/';
    }
    free(partial);
    return ok;
}

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void remove_tree(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
