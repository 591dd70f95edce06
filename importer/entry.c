#include "importer/entry.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/prefix.h"
#include "schema/api/api.h"

enum {
    WINDOWS_POINTER_DIGITS = 16
};

struct span span_of(const char *text)
{
    return (struct span){text, strlen(text)};
}

static const char *keep(struct entry *entry, struct span span)
{
    char *kept = entry->text + entry->used;
    *(char *)mempcpy(kept, span.at, span.length) = '\0';
    entry->used += span.length + 1;
    return kept;
}

void entry_start(struct entry *entry, struct span function, uint64_t line)
{
    entry->line = line;
    entry->count = entry->used = 0;
    entry->lacks_end = entry->is_stand_in = false;
    entry_add(entry, 0, function, span_of(""), (struct span){0});
}

bool entry_add(struct entry *entry, unsigned indent, struct span name, struct span type,
               struct span value)
{
    if (entry->count == MAX_FIELDS ||
        name.length + type.length + value.length + 3 > MAX_ENTRY_BYTES - entry->used) {
        entry_mark_gap(entry);
        return false;
    }
    struct field *field = &entry->fields[entry->count++];
    *field = (struct field){.name = keep(entry, name), .indent = indent};
    field->type = keep(entry, type);
    field->value = value.at ? keep(entry, value) : NULL;
    return true;
}

void entry_put(struct entry *entry, unsigned depth, const char *name, const char *type,
               const char *value)
{
    if (name && type && value)
        entry_add(entry, depth, span_of(name), span_of(type), span_of(value));
    else
        entry_mark_gap(entry);
}

void entry_open(struct entry *entry, unsigned depth, const char *name, const char *type)
{
    entry_add(entry, depth, span_of(name), span_of(type), (struct span){0});
}

void entry_mark_gap(struct entry *entry)
{
    if (entry->count)
        entry->fields[entry->count - 1].is_cut = true;
}

/* Each block's first field must then stand further in than the block. */
static bool is_indented(const struct entry *entry)
{
    for (size_t i = 1; i + 1 < entry->count; i++) {
        if (!entry->fields[i].value && entry->fields[i + 1].indent > entry->fields[i].indent)
            return true;
    }
    return false;
}

void entry_nest(struct entry *entry, bool (*holds)(const struct field *block, const struct field *))
{
    struct field *open[MAX_DEPTH] = {entry->fields};
    size_t depth = 1;
    bool by_indent = is_indented(entry);
    for (struct field *field = entry->fields + 1; field < entry->fields + entry->count; field++) {
        while (depth > 1 && !(by_indent ? field->indent > open[depth - 1]->indent
                                        : holds(open[depth - 1], field)))
            depth--;
        field->is_cut |= !field->value && depth == MAX_DEPTH;
        for (size_t i = 0; i < depth; i++) {
            open[i]->size++;
            open[i]->is_cut |= field->is_cut;
        }
        if (!field->value && depth < MAX_DEPTH)
            open[depth++] = field;
    }
}

const struct field *field_named(const struct field *block, const char *name)
{
    FIELD_EACH(field, block) {
        if (strcmp(field->name, name) == 0)
            return field;
    }
    return NULL;
}

bool constant_named(const char *type, const char *name, int64_t *value)
{
    for (unsigned i = 0; i < api_constant_count; i++) {
        const struct api_constant *constant = &api_constants[i];
        if (strcmp(constant->name, name) == 0 &&
            (type ? strcmp(constant->type, type) == 0 : !strchr(constant->type, '@'))) {
            *value = constant->value;
            return true;
        }
    }
    return false;
}

bool field_is_null(const struct field *field)
{
    return field->value && (strcmp(field->value, "NULL_PTR") == 0 ||
                            (field_is_address(field) && strcmp(field->value, "(nil)") == 0));
}

bool field_is_address(const struct field *field)
{
    return strcmp(field->type, "dev") == 0 || strcmp(field->type, "host") == 0;
}

/* Gives the text after the number, or NULL. */
static const char *read_integer(const char *text, int base, int64_t *number)
{
    char *end;
    errno = 0;
    *number = text[strspn(text, " ")] == '-' ? strtoll(text, &end, base)
                                             : (int64_t)strtoull(text, &end, base);
    return errno || end == text ? NULL : end;
}

bool field_integer(const struct field *field, int64_t *number)
{
    if (!field || !field->value)
        return false;
    const char *text = field->value;
    const char *bracket = strrchr(text, '(');
    const char *end;
    if (field_is_address(field)) {
        *number = 0;
        bool is_hex = has_prefix(text, "0x") || strlen(text) == WINDOWS_POINTER_DIGITS;
        return field_is_null(field) || (is_hex && (end = read_integer(text, 16, number)) && !*end);
    }
    if (bracket)
        return (end = read_integer(bracket + 1, 0, number)) && *end == ')';
    *number = strcmp(text, "true") == 0;
    if (*number || strcmp(text, "false") == 0)
        return true;
    if (has_prefix(text, "CUDNN_"))
        return constant_named(NULL, text, number);
    return (end = read_integer(text, 10, number)) && !*end;
}

bool field_real(const struct field *field, double *number)
{
    char *end;
    if (!field || !field->value)
        return false;
    *number = strtod(field->value, &end);
    return end != field->value && !*end;
}

int field_list(const struct field *field, int64_t *numbers, int capacity)
{
    if (!field || !field->value || field->value[0] != '[')
        return -1;
    const char *at = field->value + 1;
    int count = 0;
    while (*at != ']') {
        if (count == capacity || !(at = read_integer(at, 10, &numbers[count++])))
            return -1;
        at += strspn(at, ", ");
    }
    return count;
}

uint64_t field_hash(const struct field *block)
{
    uint64_t hash = 0;
    for (const struct field *field = block; field <= block + block->size; field++) {
        const char *text = field->value ? field->value : field->type;
        if (field != block)
            hash = XXH3_64bits_withSeed(field->name, strlen(field->name), hash);
        hash = XXH3_64bits_withSeed(text, strlen(text), hash + field->size);
    }
    return hash;
}

uint64_t field_kind_hash(const struct field *block, const struct field *field)
{
    return XXH3_64bits_withSeed(field->name, strlen(field->name),
                                XXH3_64bits(block->type, strlen(block->type)));
}
