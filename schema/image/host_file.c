/* Fat binaries inside a host executable or library. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/image/formats.h"

struct search {
    const char *kernel;
    bool found;
};

static void compare_name(void *context, const struct kernel_layout *layout)
{
    struct search *search = context;
    if (strcmp(layout->name, search->kernel) == 0)
        search->found = true;
}

/* A damaged container defines nothing, and does not hide the others. */
static bool defines_kernel(const uint8_t *container, size_t size, const char *kernel)
{
    struct search search = {kernel, false};
    struct image image;
    struct error ignored;
    if (!image_open(&image, container, size, &ignored))
        return false;
    image_each_kernel(&image, compare_name, &search, &ignored);
    image_close(&image);
    return search.found;
}

static bool search_file(const uint8_t *bytes, size_t size, const char *path, const char *kernel,
                        uint64_t *address, struct error *error)
{
    struct elf_view elf;
    struct elf_section section;
    if (!elf_view_open(&elf, bytes, size))
        return fail(error, "%s is not a 64-bit ELF file", path);
    if (!elf_view_find(&elf, ".nv_fatbin", &section))
        return fail(error, "%s holds no CUDA code", path);
    size_t matches = 0;
    for (size_t at = 0; at < section.size;) {
        size_t container = fatbin_container_size(section.bytes + at, section.size - at);
        if (container && defines_kernel(section.bytes + at, container, kernel)) {
            *address = section.address + at;
            matches++;
        }
        at += container ? container : 1;
    }
    if (matches == 0)
        return fail(error, "no fat binary in %s defines %s", path, kernel);
    return matches == 1 || fail(error, "%zu fat binaries in %s define %s", matches, path, kernel);
}

bool image_find_in_file(const char *path, const char *kernel, uint64_t *address,
                        struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode))
        bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (bytes == MAP_FAILED)
        return fail(error, "%s is empty or not a file that can be mapped", path);
    bool ok = search_file(bytes, (size_t)status.st_size, path, kernel, address, error);
    munmap(bytes, (size_t)status.st_size);
    return ok;
}
