/*
 * An LD_AUDIT library that sends every load of an NVIDIA library to the stand-in beside it. Unlike
 * LD_LIBRARY_PATH it also overrides RPATH and full paths.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

static struct stand_in {
    const char *stem, *soname;
    const char *release; /* to build against, where other major versions are not compatible */
    char path[PATH_MAX];
} stand_ins[] = {
    {.stem = "libcuda.so", .soname = "libcuda.so.1"},
    {.stem = "libcudart.so", .soname = "libcudart.so.13", .release = "CUDA 13"},
    {.stem = "libcupti.so", .soname = "libcupti.so.13"},
    {.stem = "libcudnn.so", .soname = "libcudnn.so.9", .release = "cuDNN 9"},
    {0},
};

EXPORTED unsigned la_version(unsigned version)
{
    Dl_info self;
    char folder[PATH_MAX];
    if (!dladdr(stand_ins, &self) || !realpath(self.dli_fname, folder))
        return 0;
    *strrchr(folder, '/') = '\0';
    for (struct stand_in *each = stand_ins; each->stem; each++)
        snprintf(each->path, sizeof each->path, "%s/%s", folder, each->soname);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    const char *slash = strrchr(name, '/');
    const char *file = slash ? slash + 1 : name;
    for (struct stand_in *each = stand_ins; flag == LA_SER_ORIG && each->stem; each++) {
        size_t length = strlen(each->stem);
        if (strncmp(file, each->stem, length) != 0 || (file[length] && file[length] != '.'))
            continue;
        if (each->release && file[length] && strncmp(file, each->soname, strlen(each->soname)) != 0)
            fprintf(
                stderr,
                "culprit: the job wants %s, but the emulator has only %s. Rebuild it with %s.\n",
                file, each->soname, each->release);
        return each->path;
    }
    return (char *)name;
}
