#include "schema/image/ptx_declaration.h"

enum {
    MAX_ALIGNMENT = 1 << 20,
};

static const struct {
    const char *name;
    uint8_t size;
    bool is_float;
} element_types[] = {
    {".b8", 1, false},     {".b16", 2, false},        {".b32", 4, false},     {".b64", 8, false},
    {".u8", 1, false},     {".u16", 2, false},        {".u32", 4, false},     {".u64", 8, false},
    {".s8", 1, false},     {".s16", 2, false},        {".s32", 4, false},     {".s64", 8, false},
    {".f16", 2, false},    {".f16x2", 4, false},      {".f32", 4, true},      {".f64", 8, true},
    {".bf16", 2, false},   {".bf16x2", 4, false},     {".b128", 16, false},   {".pred", 1, false},
    {".texref", 8, false}, {".samplerref", 8, false}, {".surfref", 8, false},
};

static bool read_element_type(struct ptx_lexer *lexer, struct ptx_declaration *declaration)
{
    for (size_t i = 0; i < COUNT_OF(element_types); i++) {
        if (ptx_accept(lexer, element_types[i].name)) {
            declaration->element_size = element_types[i].size;
            declaration->is_float = element_types[i].is_float;
            return true;
        }
    }
    return false;
}

static bool read_alignment(struct ptx_lexer *lexer, uint32_t *alignment)
{
    uint64_t value = 0;
    if (!ptx_read_integer(lexer, &value) || value == 0 || value > MAX_ALIGNMENT)
        return false;
    *alignment = (uint32_t)value;
    return (value & (value - 1)) == 0;
}

/* What follows .ptr describes the memory pointed to, not the parameter. */
static bool skip_pointee(struct ptx_lexer *lexer)
{
    uint32_t alignment = 0;
    if (lexer->token.kind == PTX_TOKEN_DIRECTIVE && !ptx_at(lexer, ".align"))
        ptx_next(lexer);
    return !ptx_accept(lexer, ".align") || read_alignment(lexer, &alignment);
}

static bool read_attribute(struct ptx_lexer *lexer, struct ptx_declaration *declaration)
{
    if (ptx_accept(lexer, ".align"))
        return read_alignment(lexer, &declaration->alignment);
    if (ptx_accept(lexer, ".ptr"))
        return skip_pointee(lexer);
    if (ptx_accept(lexer, ".attribute"))
        return ptx_accept(lexer, "(") && ptx_accept(lexer, ".managed") && ptx_accept(lexer, ")");
    if (ptx_at(lexer, ".v2") || ptx_at(lexer, ".v4") || ptx_at(lexer, ".v8")) {
        declaration->vector = (uint32_t)(ptx_next(lexer).text[2] - '0');
        return true;
    }
    return read_element_type(lexer, declaration);
}

bool ptx_read_attributes(struct ptx_lexer *lexer, struct ptx_declaration *declaration)
{
    *declaration = (struct ptx_declaration){.vector = 1};
    while (lexer->token.kind == PTX_TOKEN_DIRECTIVE) {
        if (!read_attribute(lexer, declaration))
            return false;
    }
    if (!declaration->alignment)
        declaration->alignment = declaration->element_size * declaration->vector;
    return declaration->element_size != 0;
}

bool ptx_read_declarator(struct ptx_lexer *lexer, struct ptx_declaration *declaration)
{
    if (lexer->token.kind != PTX_TOKEN_NAME)
        return false;
    declaration->name = ptx_next(lexer);
    declaration->size = (uint64_t)declaration->element_size * declaration->vector;
    while (ptx_accept(lexer, "[")) {
        uint64_t length = 0;
        if (!ptx_at(lexer, "]") && !ptx_read_integer(lexer, &length))
            return false;
        if (__builtin_mul_overflow(declaration->size, length, &declaration->size) ||
            declaration->size > PTX_MAX_VARIABLE_BYTES || !ptx_accept(lexer, "]"))
            return false;
    }
    return true;
}

bool ptx_read_kernel_parameters(struct ptx_lexer *lexer, struct ptx_parameter_list *list)
{
    if (!ptx_accept(lexer, "(") || ptx_accept(lexer, ")"))
        return true;
    do {
        struct ptx_declaration declaration;
        if (!ptx_accept(lexer, ".param") || !ptx_read_attributes(lexer, &declaration) ||
            !ptx_read_declarator(lexer, &declaration))
            return false;
        uint64_t offset = ptx_align(list->bytes, declaration.alignment);
        if (offset + declaration.size > IMAGE_MAX_PARAMETER_BYTES ||
            list->parameters.count == IMAGE_MAX_PARAMETERS)
            return false;
        struct kernel_parameter parameter = {(uint32_t)offset, (uint32_t)declaration.size};
        ARRAY_PUSH(&list->parameters, parameter);
        list->bytes = parameter.offset + parameter.size;
    } while (ptx_accept(lexer, ","));
    return ptx_accept(lexer, ")");
}
