/* The driver's kernel module, and the folder where it keeps what it compiles from PTX. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "recorder/collector/inventory.h"

/* The magic numbers of statfs(2). */
static const struct {
    uint32_t magic;
    const char *name;
} file_systems[] = {
    {0x6969, "nfs"},        {0xff534d42, "cifs"},    {0xfe534d42, "smb2"},
    {0x0bd00bd0, "lustre"}, {0x47504653, "gpfs"},    {0x00c36400, "ceph"},
    {0x01021997, "9p"},     {0x65735546, "fuse"},    {0xef53, "ext4"},
    {0x58465342, "xfs"},    {0x9123683e, "btrfs"},   {0x2fc12fc1, "zfs"},
    {0x01021994, "tmpfs"},  {0x794c7630, "overlay"}, {0x73717368, "squashfs"},
};

/* "NVRM version: NVIDIA UNIX x86_64 Kernel Module  410.48  Thu Sep ...", in varying words. */
void machine_note_driver(struct writer *writer)
{
    char line[256] = "";
    FILE *file = fopen("/proc/driver/nvidia/version", "re");
    char *rest = file ? fgets(line, sizeof line, file) : NULL;
    for (const char *word; (word = strsep(&rest, " \n"));) {
        if (isdigit((unsigned char)word[0]) && strchr(word, '.')) {
            writer_set_setting(writer, 0, "kernel_module", word);
            break;
        }
    }
    if (file)
        fclose(file);
}

static void note_file_system(pid_t pid, const char *path, struct writer *writer)
{
    struct statfs system;
    char text[32];
    if (statfs(path, &system) != 0)
        return;
    snprintf(text, sizeof text, "0x%" PRIx32, (uint32_t)system.f_type);
    for (size_t i = 0; i < COUNT_OF(file_systems); i++) {
        if (file_systems[i].magic == (uint32_t)system.f_type)
            snprintf(text, sizeof text, "%s", file_systems[i].name);
    }
    writer_set_setting(writer, pid, "jit_cache_file_system", text);
    snprintf(text, sizeof text, "%" PRIu64, (uint64_t)system.f_bavail * (uint64_t)system.f_bsize);
    writer_set_setting(writer, pid, "jit_cache_free_bytes", text);
}

void machine_note_jit_cache(const struct loader *loader, struct writer *writer)
{
    const char *chosen = loader_variable(loader, "CUDA_CACHE_PATH");
    const char *home = loader_variable(loader, "HOME");
    if (!chosen && !home)
        return;
    char *path = chosen ? must_format("%s", chosen) : must_format("%s/.nv/ComputeCache", home);
    writer_set_setting(writer, loader->pid, "jit_cache", path);
    /* The driver makes what is missing, so the nearest part that exists decides. */
    struct stat status;
    while (path[0] == '/' && path[1] && stat(path, &status) != 0) {
        char *slash = strrchr(path, '/');
        slash[slash == path] = '\0';
    }
    if (path[0] == '/' && stat(path, &status) == 0) {
        bool is_writable = S_ISDIR(status.st_mode) && access(path, W_OK | X_OK) == 0;
        writer_set_setting(writer, loader->pid, "jit_cache_writable", is_writable ? "1" : "0");
        note_file_system(loader->pid, path, writer);
    }
    free(path);
}
