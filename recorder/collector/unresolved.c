/*
 * Finds the CUDA symbols that a process's files need and none of them defines. The loader tells an
 * audit library nothing of a failed lookup, so this repeats it from the files.
 */
#include "recorder/collector/dynamic.h"
#include "recorder/collector/inventory.h"
#include "recorder/rendezvous.h"

enum {
    MAX_LISTED = 32 /* for one process */
};

struct need {
    char *symbol;
    const struct known_file *needer, *library, *provider;
    struct need *next;
    bool is_met;
};

/* Where a symbol with no version belongs. */
static const struct {
    const char *prefix, *library;
} homes[] = {
    {"cudnn", "libcudnn.so"}, {"cublasLt", "libcublasLt.so"}, {"cublas", "libcublas.so"},
    {"cuda", "libcudart.so"}, {"nccl", "libnccl.so"},         {"cu", "libcuda.so"},
};

static const char *home_of(const struct dynamic_file *file, size_t index, const char *symbol)
{
    const char *home = dynamic_symbol_home(file, index);
    for (size_t i = 0; !home && i < COUNT_OF(homes); i++) {
        size_t length = strlen(homes[i].prefix);
        if (strncmp(symbol, homes[i].prefix, length) == 0 && symbol[length] >= 'A' &&
            symbol[length] <= 'Z')
            home = homes[i].library;
    }
    return home && is_cuda_library(home) ? home : NULL;
}

static const struct known_file *loaded_as(const struct loader *loader, const char *soname)
{
    ARRAY_EACH(file, &loader->files) {
        const struct file_row *row = &(*file)->row;
        if (is_named(row->path, soname) || (row->soname && is_named(row->soname, soname)))
            return *file;
    }
    return NULL;
}

/* A library that is absent altogether is a failed search, not a missing symbol. */
static void gather_needs(struct map *needs, struct need ***tail, const struct loader *loader,
                         const struct known_file *needer)
{
    struct dynamic_file file;
    if (!needer->needs_cuda || !dynamic_open(&file, needer->row.real_path))
        return;
    for (size_t i = 0; i < dynamic_symbol_count(&file); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, file.symbols.bytes + i * sizeof symbol, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF || ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL)
            continue;
        const char *name = dynamic_symbol(&file, i, &symbol);
        const char *home = home_of(&file, i, name);
        const struct known_file *library = home ? loaded_as(loader, home) : NULL;
        uint64_t key = name_hash(name, strlen(name));
        if (!library || map_get(needs, key))
            continue;
        struct need *need = must_alloc(1, sizeof *need);
        *need =
            (struct need){.symbol = must_format("%s", name), .needer = needer, .library = library};
        map_put(needs, key, need);
        **tail = need;
        *tail = &need->next;
    }
    dynamic_close(&file);
}

static void offer(struct map *needs, const struct known_file *offered, bool is_loaded)
{
    struct dynamic_file file;
    if (!needs->count || !dynamic_open(&file, offered->row.real_path))
        return;
    for (size_t i = 0; i < dynamic_symbol_count(&file); i++) {
        Elf64_Sym symbol;
        const char *name = dynamic_symbol(&file, i, &symbol);
        uint64_t key = name_hash(name, strlen(name));
        struct need *need = symbol.st_shndx == SHN_UNDEF ? NULL : map_get(needs, key);
        const char *soname = need ? need->library->row.soname : NULL;
        if (!need ||
            !(is_loaded || (soname && offered->row.soname && !strcmp(soname, offered->row.soname))))
            continue;
        need->is_met = is_loaded;
        need->provider = offered;
        map_remove(needs, key);
    }
    dynamic_close(&file);
}

void find_unresolved(const struct loads *loads, const struct loader *loader, struct writer *writer)
{
    struct map needs = {0}; /* those still open, by a hash of the symbol */
    struct need *first = NULL;
    struct need **tail = &first;
    ARRAY_EACH(file, &loader->files)
        gather_needs(&needs, &tail, loader, *file);
    /* CUDA's own libraries nearly always settle it. The probe only passes calls on. */
    for (int is_cuda = 1; is_cuda >= 0; is_cuda--) {
        ARRAY_EACH(file, &loader->files) {
            if (is_cuda_library((*file)->row.path) == is_cuda &&
                !is_named((*file)->row.path, PROBE_FILE_NAME))
                offer(&needs, *file, true);
        }
    }
    MAP_EACH(entry, &loads->files) {
        if (is_cuda_library(((struct known_file *)entry->value)->row.path))
            offer(&needs, entry->value, false);
    }
    size_t listed = 0;
    for (struct need *need = first, *next; need; need = next) {
        if (!need->is_met && listed++ < MAX_LISTED)
            writer_add_unresolved(writer, loader->pid, need->symbol, need->needer->row.path,
                                  need->library->row.path,
                                  need->provider ? need->provider->row.path : NULL);
        next = need->next;
        free(need->symbol);
        free(need);
    }
    map_free(&needs, NULL);
}
