/* Fat binary containers. NVIDIA does not document the layout; this is what nvcc writes. */
#include "schema/image/formats.h"

#define CONTAINER_MAGIC 0xBA55ED50U

enum {
    CONTAINER_HEADER_BYTES = 16,
    ENTRY_HEADER_BYTES = 64,
    KIND_PTX = 1,
    KIND_CUBIN = 2,
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_EXACT_ARCHITECTURE = 0x100000,
    FLAG_FAMILY = 0x200000,
};

struct entry_header {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t padded_size;
    uint32_t packed_size;
    uint32_t unused_1[2];
    uint32_t sm;
    uint64_t unused_2;
    uint64_t flags;
    uint64_t unused_3;
    uint64_t unpacked_size;
};

_Static_assert(sizeof(struct entry_header) == ENTRY_HEADER_BYTES, "the header has no padding");

bool fatbin_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= 4 && little_endian(bytes, 4) == CONTAINER_MAGIC;
}

size_t fatbin_container_size(const uint8_t *bytes, size_t size)
{
    if (size < CONTAINER_HEADER_BYTES || !fatbin_has_magic(bytes, size))
        return 0;
    uint64_t header = little_endian(bytes + 6, 2);
    uint64_t entries = little_endian(bytes + 8, 8);
    if (header < CONTAINER_HEADER_BYTES || header > size || entries > size - header)
        return 0;
    return header + entries;
}

static bool add_entry(struct image *image, const struct entry_header *header,
                      const uint8_t *payload, struct error *error)
{
    struct image_entry entry = {
        .code = header->kind == KIND_PTX ? IMAGE_PTX : IMAGE_CUBIN,
        .sm = header->sm,
        .bytes = payload,
        .size = header->padded_size,
        .unpacked_size = header->padded_size,
    };
    if (header->flags & (FLAG_EXACT_ARCHITECTURE | FLAG_FAMILY))
        entry.suffix = header->flags & FLAG_EXACT_ARCHITECTURE ? 'a' : 'f';
    if (header->flags & (FLAG_LZ4 | FLAG_ZSTD)) {
        if (header->packed_size > header->padded_size)
            return fail(error, "a fat binary entry's packed data is longer than the entry");
        entry.packing = header->flags & FLAG_ZSTD ? IMAGE_ZSTD : IMAGE_LZ4;
        entry.size = header->packed_size;
        entry.unpacked_size = header->unpacked_size;
    }
    ARRAY_PUSH(&image->entries, entry);
    return true;
}

static bool read_container(struct image *image, const uint8_t *bytes, size_t size,
                           struct error *error)
{
    for (size_t at = little_endian(bytes + 6, 2); at < size;) {
        struct entry_header header;
        if (size - at < sizeof header)
            return fail(error, "a fat binary entry's header is cut short");
        memcpy(&header, bytes + at, sizeof header);
        if (header.header_size < sizeof header || header.header_size > size - at ||
            header.padded_size > size - at - header.header_size)
            return fail(error, "a fat binary entry runs past its container");
        at += header.header_size;
        if ((header.kind == KIND_PTX || header.kind == KIND_CUBIN) &&
            !add_entry(image, &header, bytes + at, error))
            return false;
        at += header.padded_size;
    }
    return true;
}

bool fatbin_read_entries(struct image *image, const uint8_t *bytes, size_t size,
                         struct error *error)
{
    for (size_t at = 0; at < size;) {
        size_t container = fatbin_container_size(bytes + at, size - at);
        if (!container)
            return fail(error, "the fat binary is cut short or damaged at byte %zu", at);
        if (!read_container(image, bytes + at, container, error))
            return false;
        at += container;
        /* The linker pads between containers. */
        while (at < size && bytes[at] == 0)
            at++;
    }
    return true;
}
