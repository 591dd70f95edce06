#include "schema/image/build_names.h"

#include <ctype.h>

#include "base/prefix.h"
#include "schema/image/formats.h"

enum {
    HASH_CHARACTERS = 9, /* with the underscore */
    MAX_FILE_NAME = 255,
};

/* How many characters, from `rest` on, are the same in every build; `rest` is moved to them. */
typedef size_t (*lasting_part)(const char **rest);

/* HASH_7_Loss_cu_HASH, and perhaps a process id. */
static size_t source_file(const char **rest)
{
    if (strspn(*rest, "0123456789abcdef") != HASH_CHARACTERS - 1 || !(*rest)[HASH_CHARACTERS - 1] ||
        !isdigit((unsigned char)(*rest)[HASH_CHARACTERS]))
        return 0;
    char *file;
    unsigned long length = strtoul(*rest + HASH_CHARACTERS, &file, 10);
    *rest = file;
    return length <= MAX_FILE_NAME && strnlen(file, length + 1) == length + 1 ? length + 1 : 0;
}

/* 200802_750_800_NS, or 300200_SM_750_800. */
static size_t library_version(const char **rest)
{
    return strspn(*rest, "0123456789");
}

static const struct kind {
    const char *marker;
    lasting_part lasting;
} kinds[] = {
    {"_GLOBAL__N__", source_file}, {"_INTERNAL_", source_file}, {"CUB_", library_version},
    {"THRUST_", library_version},  {"_V_", library_version},
};

/* The digits before it may begin with the end of another name, so the shortest length that fits. */
static struct build_name measure(const char *text, const char *at, const char *end,
                                 const struct kind *kind)
{
    const char *rest = at + strlen(kind->marker);
    size_t lasting = kind->lasting(&rest);
    size_t length = 0;
    size_t place = 1;
    for (const char *start = at; lasting && start > text && place <= 100; place *= 10) {
        if (!isdigit((unsigned char)*--start))
            break;
        length += place * (size_t)(*start - '0');
        if (length > (size_t)(rest - at) + lasting && length <= (size_t)(end - at))
            return (struct build_name){start, (size_t)(at - start) + length,
                                       name_hash(rest, lasting) + (uint64_t)(kind - kinds)};
    }
    return (struct build_name){0};
}

struct build_name build_name_next(const char *text, const char *end)
{
    for (const char *at = text + 1; at < end; at++) {
        if (!isdigit((unsigned char)at[-1]) || (*at != '_' && *at != 'C' && *at != 'T'))
            continue;
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            if (!has_prefix(at, kinds[i].marker))
                continue;
            struct build_name name = measure(text, at, end, &kinds[i]);
            if (name.start)
                return name;
        }
    }
    return (struct build_name){0};
}

uint64_t portable_name_hash(const char *name, size_t size)
{
    const char *end = name + size;
    uint64_t hash = 0;
    for (struct build_name part; (part = build_name_next(name, end)).start;
         name = part.start + part.size)
        hash = (hash ^ name_hash(name, (size_t)(part.start - name))) * 31 + part.key;
    return hash ^ name_hash(name, (size_t)(end - name));
}
