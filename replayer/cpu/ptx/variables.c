/* Module variables: their memory and their initialisers. */
#include "replayer/cpu/ptx/program.h"

#define MAX_PLACED_BYTES (UINT64_C(4) << 30)

struct initialiser {
    const struct ptx_module *module;
    const struct ptx_declaration *declaration;
    uint8_t *bytes; /* NULL while only counting */
    uint64_t size, filled;
};

static bool read_address(const struct ptx_module *module, struct ptx_lexer *lexer, uint64_t *value)
{
    struct ptx_token name = ptx_next(lexer);
    bool generic = ptx_token_is(&name, "generic") && ptx_accept(lexer, "(");
    if (generic)
        name = ptx_next(lexer);
    const struct symbol *symbol = name_table_get(&module->names, &name, 0);
    if (!symbol || (generic && !ptx_accept(lexer, ")")))
        return false;
    if (!symbol->function && (!symbol->variable || symbol->variable->space == PTX_SHARED))
        return false;
    uint64_t offset = 0;
    if ((ptx_accept(lexer, "+") || ptx_at(lexer, "-")) && !ptx_read_integer(lexer, &offset))
        return false;
    *value = offset +
             (symbol->function ? function_address(symbol->function) : symbol->variable->address);
    return true;
}

static uint64_t literal_bits(const struct ptx_declaration *declaration, struct ptx_number number)
{
    bool is_single = declaration->element_size == 4;
    if (!declaration->is_float || number.kind == (is_single ? PTX_FLOAT32 : PTX_FLOAT64))
        return number.bits;
    double value = number.kind == PTX_INTEGER   ? (double)(int64_t)number.bits
                   : number.kind == PTX_FLOAT32 ? as_f32(number.bits)
                                                : as_f64(number.bits);
    return is_single ? f32_result((float)value) : f64_result(value);
}

static bool read_value(const struct initialiser *initialiser, struct ptx_lexer *lexer,
                       uint64_t *value)
{
    if (lexer->token.kind == PTX_TOKEN_NAME)
        return read_address(initialiser->module, lexer, value);
    struct ptx_number number;
    if (!ptx_read_number(lexer, &number))
        return false;
    *value = literal_bits(initialiser->declaration, number);
    if (!ptx_accept(lexer, "("))
        return true;
    /* 0xFF00(address) is one byte of a pointer in a packed struct. */
    if (number.bits == 0 || !read_address(initialiser->module, lexer, value))
        return false;
    *value = (*value & number.bits) >> __builtin_ctzll(number.bits);
    return ptx_accept(lexer, ")");
}

static bool read_elements(struct initialiser *initialiser, struct ptx_lexer *lexer)
{
    size_t element_size = initialiser->declaration->element_size;
    size_t depth = 0;
    size_t rows = 0;
    do {
        for (; ptx_accept(lexer, "{"); depth++)
            rows += depth > 0;
        uint64_t value = 0;
        if (element_size > sizeof value || !read_value(initialiser, lexer, &value))
            return false;
        if (initialiser->bytes && element_size > initialiser->size - initialiser->filled)
            return false;
        if (initialiser->bytes)
            memcpy(initialiser->bytes + initialiser->filled, &value, element_size);
        initialiser->filled += element_size;
        while (depth && ptx_accept(lexer, "}"))
            depth--;
    } while (depth && ptx_accept(lexer, ","));
    /* Rows are laid end to end, which is right only when none is short. */
    return depth == 0 && (!rows || !initialiser->bytes || initialiser->filled == initialiser->size);
}

/* Pages that are zero already stay untouched, so that a large variable costs nothing. */
static void zero_bytes(uint8_t *bytes, uint64_t size)
{
    static const uint8_t zeros[4096];
    for (uint64_t at = 0; at < size; at += sizeof zeros) {
        size_t step = size - at < sizeof zeros ? size - at : sizeof zeros;
        if (memcmp(bytes + at, zeros, step) != 0)
            memset(bytes + at, 0, step);
    }
}

static uint8_t *place_variable(struct ptx_module *module, struct variable *variable,
                               ptx_placer place, void *context)
{
    uint64_t size = variable->size ? variable->size : 1;
    module->placed_bytes += size;
    if (module->placed_bytes > MAX_PLACED_BYTES)
        return NULL;
    enum allocation_kind kind =
        variable->space == PTX_CONSTANT ? ALLOCATION_CONSTANT_VARIABLE : ALLOCATION_GLOBAL_VARIABLE;
    struct allocation *home =
        place(context, variable->name, size, variable->alignment, kind, &variable->address);
    if (!home || !home->bytes)
        return NULL;
    uint64_t offset = variable->address - home->base;
    if (offset > home->size || size > home->size - offset)
        return NULL;
    zero_bytes(home->bytes + offset, size);
    allocation_set_known(home, offset, size, true);
    return home->bytes + offset;
}

static bool read_one(struct ptx_module *module, struct ptx_lexer *lexer, struct variable *variable,
                     const struct ptx_declaration *declaration, ptx_placer place, void *context,
                     struct error *error)
{
    uint32_t line = declaration->name.line;
    if (variable->is_external || variable->space == PTX_SHARED)
        return true;
    bool initialised = ptx_accept(lexer, "=");
    struct initialiser initialiser = {.module = module, .declaration = declaration};
    struct ptx_lexer ahead = *lexer;
    if (initialised && variable->size == 0 && read_elements(&initialiser, &ahead))
        variable->size = initialiser.filled;

    initialiser.size = variable->size;
    initialiser.filled = 0;
    initialiser.bytes = place_variable(module, variable, place, context);
    if (!initialiser.bytes)
        return fail(error, "PTX line %u: there is no room for the %llu bytes of %s", line,
                    (unsigned long long)variable->size, variable->name);
    return !initialised || read_elements(&initialiser, lexer) ||
           fail(error, "PTX line %u: the initialiser of %s is malformed", line, variable->name);
}

/* A definition takes over from an .extern declaration. NULL when the name is taken otherwise. */
static struct variable *declare(struct ptx_module *module,
                                const struct ptx_declaration *declaration, enum ptx_space space,
                                bool is_external)
{
    const struct symbol *earlier = name_table_get(&module->names, &declaration->name, 0);
    if (earlier && !(earlier->variable && earlier->variable->is_external))
        return NULL;
    struct variable *variable = module_add_variable(module, declaration, space);
    variable->is_external = is_external;
    name_table_put(
        &module->names,
        (struct symbol){.name = declaration->name, .kind = SYMBOL_VARIABLE, .variable = variable});
    return variable;
}

bool module_read_variable(struct ptx_module *module, struct ptx_lexer *lexer, enum ptx_space space,
                          bool is_external, ptx_placer place, void *context, struct error *error)
{
    struct ptx_declaration declaration;
    bool ok = ptx_read_attributes(lexer, &declaration);
    while (ok && ptx_read_declarator(lexer, &declaration)) {
        struct variable *variable = declare(module, &declaration, space, is_external);
        if (!variable)
            return fail(error, "PTX line %u: a name is defined twice", declaration.name.line);
        if (!read_one(module, lexer, variable, &declaration, place, context, error))
            return false;
        if (ptx_accept(lexer, ";"))
            return true;
        ok = ptx_accept(lexer, ",");
    }
    return fail(error, "PTX line %u: a variable is malformed or too large", lexer->token.line);
}
