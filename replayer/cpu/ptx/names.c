#include "replayer/cpu/ptx/names.h"

#include <stdlib.h>

#include "base/alloc.h"

/* The key of that symbol, or the free key where it belongs. */
static uint64_t find_key(const struct name_table *table, const struct ptx_token *name,
                         uint32_t scope, struct symbol **found)
{
    uint64_t key = 0xcbf29ce484222325U + scope * 0x9e3779b97f4a7c15U;
    for (size_t i = 0; i < name->size; i++)
        key = (key ^ (uint8_t)name->text[i]) * 0x100000001b3U;
    for (;; key++) {
        struct symbol *symbol = *found = map_get(&table->entries, key);
        if (!symbol || (symbol->scope == scope && symbol->name.size == name->size &&
                        memcmp(symbol->name.text, name->text, name->size) == 0))
            return key;
    }
}

struct symbol *name_table_put(struct name_table *table, struct symbol symbol)
{
    struct symbol *stored = NULL;
    uint64_t key = find_key(table, &symbol.name, symbol.scope, &stored);
    if (!stored) {
        stored = must_alloc(1, sizeof *stored);
        ptx_remember(&table->entries, key, stored);
    }
    *stored = symbol;
    return stored;
}

struct symbol *name_table_get(const struct name_table *table, const struct ptx_token *name,
                              uint32_t scope)
{
    struct symbol *symbol = NULL;
    find_key(table, name, scope, &symbol);
    return symbol;
}

void name_table_free(struct name_table *table)
{
    map_free(&table->entries, free);
}

void ptx_remember(struct map *map, uint64_t key, void *value)
{
    if (!map_put(map, key, value))
        free(must_alloc(SIZE_MAX, 1));
}
