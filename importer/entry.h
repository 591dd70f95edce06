/* One entry of cuDNN's API log, as a tree of fields. The other formats are put into this form. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MAX_FIELDS = 8192,
    MAX_ENTRY_BYTES = 512 << 10,
    MAX_DEPTH = 16,
};

struct field {
    const char *name;
    const char *type;  /* "dev" or "host" for an address */
    const char *value; /* NULL for a block */
    unsigned indent;
    unsigned size; /* how many of the fields after it are inside it */
    bool is_cut;   /* text is missing inside it, or right after it */
};

struct entry {
    uint64_t line;
    int64_t version, pid, thread, microseconds;
    bool is_stand_in;
    bool lacks_end; /* else the text that it lacks, if any, is in the middle */
    size_t count, used;
    struct field fields[MAX_FIELDS]; /* the first is a block with the function's name */
    char text[MAX_ENTRY_BYTES];
};

struct span {
    const char *at;
    size_t length;
};

/* Keeps the version, the process and the time. */
void entry_start(struct entry *entry, struct span function, uint64_t line);

/* `value.at` is NULL for a block. False when the entry is full. */
bool entry_add(struct entry *entry, unsigned indent, struct span name, struct span type,
               struct span value);

/* The same, for entries that are made up. Any text may be NULL, which leaves a gap. */
void entry_put(struct entry *entry, unsigned depth, const char *name, const char *type,
               const char *value);
void entry_open(struct entry *entry, unsigned depth, const char *name, const char *type);
void entry_mark_gap(struct entry *entry);

/* Works out each block's size: from the indentation, or from `holds` where that was lost. */
void entry_nest(struct entry *entry,
                bool (*holds)(const struct field *block, const struct field *));

#define FIELD_EACH(field, block)                                                                   \
    for (const struct field *field = (block) + 1; field <= (block) + (block)->size;                \
         field += field->size + 1)

const struct field *field_named(const struct field *block, const char *name);

/* These take NULL too. An integer may be an enum's name, a truth value or an address. */
bool field_integer(const struct field *field, int64_t *number);
bool field_real(const struct field *field, double *number);
/* How many numbers a list such as [1,2] has; -1 if it is none, or has more than `capacity`. */
int field_list(const struct field *field, int64_t *numbers, int capacity);

bool field_is_null(const struct field *field);
bool field_is_address(const struct field *field);

/* Of a block's type and contents. */
uint64_t field_hash(const struct field *block);

/* Of a block's type and a field's name. */
uint64_t field_kind_hash(const struct field *block, const struct field *field);

/* `type` may be NULL for any current one. */
bool constant_named(const char *type, const char *name, int64_t *value);

struct span span_of(const char *text);
