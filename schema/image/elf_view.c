/* The sections of a 64-bit little-endian ELF file in memory: a cubin or a host binary. */
#include "schema/image/formats.h"

static Elf64_Shdr section_header(const struct elf_view *elf, size_t index)
{
    Elf64_Shdr header;
    memcpy(&header, elf->bytes + elf->header.e_shoff + index * sizeof header, sizeof header);
    return header;
}

bool elf_view_open(struct elf_view *elf, const uint8_t *bytes, size_t size)
{
    *elf = (struct elf_view){.bytes = bytes, .size = size};
    Elf64_Ehdr *header = &elf->header;
    if (size < sizeof *header)
        return false;
    memcpy(header, bytes, sizeof *header);
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_shentsize != sizeof(Elf64_Shdr) ||
        header->e_shoff > size)
        return false;
    size_t room = (size - header->e_shoff) / sizeof(Elf64_Shdr);
    if (room == 0)
        return false;
    /* A count too large for the file header is kept in the first section's. */
    elf->section_count = header->e_shnum ? header->e_shnum : section_header(elf, 0).sh_size;
    return elf->section_count <= room;
}

static bool read_contents(const struct elf_view *elf, size_t index, struct elf_section *section)
{
    if (index >= elf->section_count)
        return false;
    Elf64_Shdr header = section_header(elf, index);
    if (header.sh_type == SHT_NOBITS || header.sh_offset > elf->size ||
        header.sh_size > elf->size - header.sh_offset)
        return false;
    *section = (struct elf_section){.bytes = elf->bytes + header.sh_offset,
                                    .size = header.sh_size,
                                    .address = header.sh_addr,
                                    .type = header.sh_type,
                                    .link = header.sh_link};
    return true;
}

const char *elf_section_string(const struct elf_section *table, uint64_t offset)
{
    if (offset >= table->size || !memchr(table->bytes + offset, 0, table->size - offset))
        return NULL;
    return (const char *)table->bytes + offset;
}

bool elf_view_section(const struct elf_view *elf, size_t index, struct elf_section *section)
{
    size_t names_index = elf->header.e_shstrndx;
    if (names_index == SHN_XINDEX)
        names_index = section_header(elf, 0).sh_link;
    struct elf_section names;
    if (!read_contents(elf, index, section) || !read_contents(elf, names_index, &names))
        return false;
    section->name = elf_section_string(&names, section_header(elf, index).sh_name);
    return section->name != NULL;
}

bool elf_view_find(const struct elf_view *elf, const char *name, struct elf_section *section)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        if (elf_view_section(elf, i, section) && strcmp(section->name, name) == 0)
            return true;
    }
    return false;
}
