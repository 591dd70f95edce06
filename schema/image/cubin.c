/* A cubin's metadata: its architecture, and its kernels' parameters from .nv.info.KERNEL. */
#include "schema/image/formats.h"

#include "base/map.h"
#include "base/prefix.h"
#include "schema/image/attachment.h"

enum {
    ABI_WITH_SHIFTED_SM = 8,
    OLD_FLAG_EXACT_ARCHITECTURE = 0x800,
    SYMBOL_IS_KERNEL = 0x10,
    FORMAT_SIZED = 4,
    ATTRIBUTE_EXACT_ARCHITECTURE = 0x09, /* in .nv.compat */
    ATTRIBUTE_PARAMETER = 0x17,
    ATTRIBUTE_LARGE_PARAMETER = 0x45,
    PARAMETER_RECORD_BYTES = 12,
    PARAMETER_SIZE_SHIFT = 18,
};

static const char info_prefix[] = ".nv.info.";

struct record {
    uint8_t attribute;
    uint16_t value;
    const uint8_t *payload; /* of `value` bytes, or NULL */
};

static bool next_record(const struct elf_section *section, size_t *at, struct record *record)
{
    if (section->size - *at < 4)
        return false;
    const uint8_t *bytes = section->bytes + *at;
    *record = (struct record){bytes[1], (uint16_t)little_endian(bytes + 2, 2), NULL};
    size_t payload_size = bytes[0] == FORMAT_SIZED ? record->value : 0;
    if (payload_size > section->size - *at - 4)
        return false;
    if (payload_size)
        record->payload = bytes + 4;
    *at += 4 + payload_size;
    return true;
}

static bool open_cubin(struct elf_view *elf, const uint8_t *bytes, size_t size, struct error *error)
{
    if (!elf_view_open(elf, bytes, size))
        return fail(error, "the cubin is cut short or damaged");
    return elf->header.e_machine == EM_CUDA || fail(error, "the ELF file is not a cubin");
}

bool cubin_read_target(struct image_entry *entry, struct error *error)
{
    struct elf_view elf;
    if (!open_cubin(&elf, entry->bytes, entry->size, error))
        return false;
    uint32_t flags = elf.header.e_flags;
    if (elf.header.e_ident[EI_ABIVERSION] < ABI_WITH_SHIFTED_SM) {
        entry->sm = flags & 0xff;
        entry->suffix = flags & OLD_FLAG_EXACT_ARCHITECTURE ? 'a' : 0;
        return true;
    }
    entry->sm = flags >> 8 & 0xff;
    struct elf_section section;
    struct record record;
    if (!elf_view_find(&elf, ".nv.compat", &section))
        return true;
    for (size_t at = 0; next_record(&section, &at, &record);) {
        if (record.attribute == ATTRIBUTE_EXACT_ARCHITECTURE && record.value == 1)
            entry->suffix = 'a';
    }
    return true;
}

static bool find_attached_ptx(const struct image_entry *cubin, struct image_entry *ptx)
{
    struct attachment_trailer trailer;
    if (cubin->size < sizeof trailer)
        return false;
    size_t end = cubin->size - sizeof trailer;
    memcpy(&trailer, cubin->bytes + end, sizeof trailer);
    if (trailer.magic != ATTACHMENT_MAGIC || !trailer.text_size || trailer.text_size > end ||
        cubin->bytes[end - 1])
        return false;
    ptx->bytes = cubin->bytes + end - trailer.text_size;
    ptx->size = ptx->unpacked_size = trailer.text_size;
    return true;
}

bool cubin_find_ptx(const struct image_entry *cubin, struct image_entry *ptx)
{
    struct elf_view elf;
    struct elf_section text;
    *ptx = (struct image_entry){.code = IMAGE_PTX, .sm = cubin->sm, .suffix = cubin->suffix};
    if (find_attached_ptx(cubin, ptx))
        return true;
    if (!elf_view_open(&elf, cubin->bytes, cubin->size) ||
        !elf_view_find(&elf, ".nv_debug_ptx_txt", &text) || !text.size)
        return false;
    ptx->packing = IMAGE_LINES;
    ptx->bytes = text.bytes;
    ptx->size = ptx->unpacked_size = text.size;
    return true;
}

/* The records come in any order, but must number the parameters without a gap. */
static bool read_parameters(const struct elf_section *info, struct kernel_parameter *parameters,
                            size_t *count)
{
    size_t at = 0;
    size_t seen = 0;
    struct record record;
    *count = 0;
    while (next_record(info, &at, &record)) {
        if (record.attribute != ATTRIBUTE_PARAMETER &&
            record.attribute != ATTRIBUTE_LARGE_PARAMETER)
            continue;
        if (!record.payload || record.value < PARAMETER_RECORD_BYTES)
            return false;
        size_t ordinal = little_endian(record.payload + 4, 2);
        uint32_t offset = (uint32_t)little_endian(record.payload + 6, 2);
        uint32_t last = (uint32_t)little_endian(record.payload + 8, 4);
        uint32_t size =
            record.attribute == ATTRIBUTE_PARAMETER ? last >> PARAMETER_SIZE_SHIFT : last & 0xffff;
        if (ordinal >= IMAGE_MAX_PARAMETERS || offset + size > IMAGE_MAX_PARAMETER_BYTES)
            return false;
        while (*count <= ordinal)
            parameters[(*count)++].offset = UINT32_MAX;
        seen += parameters[ordinal].offset == UINT32_MAX;
        parameters[ordinal] = (struct kernel_parameter){offset, size};
    }
    return at == info->size && seen == *count;
}

/* Device functions have .nv.info sections too; only the symbol table tells them from kernels. */
static bool collect_kernel_names(const struct elf_view *elf, struct map *names)
{
    struct elf_section symbols;
    struct elf_section strings;
    if (!elf_view_find(elf, ".symtab", &symbols) || !elf_view_section(elf, symbols.link, &strings))
        return false;
    for (size_t i = 0; i < symbols.size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, symbols.bytes + i * sizeof symbol, sizeof symbol);
        if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !(symbol.st_other & SYMBOL_IS_KERNEL))
            continue;
        const char *name = elf_section_string(&strings, symbol.st_name);
        if (!name || !map_put(names, name_hash(name, strlen(name)), names))
            return false;
    }
    return true;
}

bool cubin_each_kernel(const uint8_t *bytes, size_t size, kernel_visitor visit, void *context,
                       struct error *error)
{
    struct elf_view elf;
    if (!open_cubin(&elf, bytes, size, error))
        return false;
    struct map kernels = {0};
    struct kernel_parameter *parameters = must_alloc(IMAGE_MAX_PARAMETERS, sizeof *parameters);
    bool ok = collect_kernel_names(&elf, &kernels) ||
              fail(error, "the cubin's symbol table is missing or damaged");
    for (size_t i = 0; ok && i < elf.section_count; i++) {
        struct elf_section info;
        if (!elf_view_section(&elf, i, &info) || !has_prefix(info.name, info_prefix))
            continue;
        struct kernel_layout layout = {info.name + strlen(info_prefix), parameters, 0};
        if (!map_get(&kernels, name_hash(layout.name, strlen(layout.name))))
            continue;
        ok = read_parameters(&info, parameters, &layout.count) ||
             fail(error, "the cubin's parameter records for %s are damaged", layout.name);
        if (ok)
            visit(context, &layout);
    }
    free(parameters);
    map_free(&kernels, NULL);
    return ok;
}
