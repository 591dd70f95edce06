/* Identifiers by scope. A zeroed table is empty. The names must outlive it. */
#pragma once

#include "base/map.h"
#include "schema/image/ptx_lexer.h"

struct name_table {
    struct map entries;
};

enum symbol_kind {
    SYMBOL_REGISTER,
    SYMBOL_VARIABLE,
    SYMBOL_FUNCTION,
    SYMBOL_LABEL,
    SYMBOL_BRANCH_TABLE,
};

struct symbol {
    struct ptx_token name;
    uint32_t scope;
    enum symbol_kind kind;
    struct variable *variable;
    struct function *function;
    uint32_t index; /* a register's slot plus one, a label's instruction, a table's first target */
    uint32_t count; /* of the registers in %r<count>, or of a table's targets */
    uint8_t bits;   /* a register's */
};

/* Replaces any symbol of that name and scope. The result stays where it is. */
struct symbol *name_table_put(struct name_table *table, struct symbol symbol);
struct symbol *name_table_get(const struct name_table *table, const struct ptx_token *name,
                              uint32_t scope);
void name_table_free(struct name_table *table);

/* map_put for bookkeeping, which ends the process when no memory is left. */
void ptx_remember(struct map *map, uint64_t key, void *value);
