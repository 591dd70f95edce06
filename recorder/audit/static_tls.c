#include "recorder/audit/static_tls.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TUNABLE "glibc.rtld.optional_static_tls="

enum {
    SPARE_BYTES = 1024, /* of glibc's own surplus, what start-up may safely use */
    MARGIN_BYTES = 2048,
};

static char **arguments;

__attribute__((constructor)) static void keep_arguments(int count, char **given)
{
    (void)count;
    arguments = given;
}

static size_t static_tls_bytes(const struct link_map *library)
{
    const ElfW(Dyn) *entry = library->l_ld;
    while (entry && entry->d_tag != DT_NULL && entry->d_tag != DT_FLAGS)
        entry++;
    if (!entry || entry->d_tag != DT_FLAGS || !(entry->d_un.d_val & DF_STATIC_TLS))
        return 0;
    /* From the file, as a library need not map its own headers. */
    size_t bytes = 0;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    FILE *file = fopen(library->l_name, "rbe");
    if (!file)
        return 0;
    if (fread(&header, sizeof header, 1, file) == 1 &&
        fseek(file, (long)header.e_phoff, SEEK_SET) == 0) {
        for (unsigned i = 0; i < header.e_phnum && fread(&segment, sizeof segment, 1, file); i++)
            bytes += segment.p_type == PT_TLS ? segment.p_memsz + segment.p_align : 0;
    }
    fclose(file);
    return bytes;
}

/* The last setting counts. */
static size_t granted_bytes(const char *tunables)
{
    size_t bytes = 0;
    for (const char *at = tunables; at && (at = strstr(at, TUNABLE)); at++)
        bytes = strtoul(at + strlen(TUNABLE), NULL, 0);
    return bytes;
}

void static_tls_make_room(const struct link_map *library)
{
    static size_t needed;
    needed += static_tls_bytes(library);
    const char *tunables = getenv("GLIBC_TUNABLES");
    if (needed <= SPARE_BYTES + granted_bytes(tunables) || !arguments)
        return;
    char path[PATH_MAX] = "";
    char *value = NULL;
    /* A program that was started through the loader has lost the loader's own arguments. */
    if (readlink("/proc/self/exe", path, sizeof path - 1) > 0 && !strstr(path, "/ld-") &&
        asprintf(&value, "%s%s" TUNABLE "%zu", tunables ? tunables : "", tunables ? ":" : "",
                 needed + MARGIN_BYTES) > 0) {
        if (setenv("GLIBC_TUNABLES", value, 1) == 0)
            execv(path, arguments);
        free(value);
    }
}
