/* Operands: registers, literals, symbols, vectors and addresses. */
#include "replayer/cpu/ptx/decoder.h"

static const char malformed[] = "has malformed operands";

void decoder_expect(struct decoder *decoder, const char *text)
{
    if (!ptx_accept(&decoder->lexer, text))
        decoder_reject(decoder, malformed);
}

static void reject_name(struct decoder *decoder, const struct ptx_token *name, const char *why)
{
    if (decoder->problem)
        return;
    int size = (int)(name->size < 200 ? name->size : 200);
    char *text = must_format("uses %.*s, which %s", size, name->text, why);
    decoder_reject(decoder, module_keep_string(decoder->module, text));
}

/* Finds %r17 in %r<100>, and gives it a symbol of its own. */
static struct symbol *find_in_family(struct decoder *decoder, const struct ptx_token *name,
                                     uint32_t scope)
{
    struct ptx_token stem = *name;
    uint64_t number = 0;
    for (uint64_t weight = 1; stem.size > 1 && weight <= UINT32_MAX; weight *= 10) {
        char digit = stem.text[--stem.size];
        if (digit < '0' || digit > '9')
            break;
        number += weight * (uint64_t)(digit - '0');
        const struct symbol *family = name_table_get(&decoder->register_families, &stem, scope);
        if (family && number < family->count)
            return name_table_put(&decoder->names, (struct symbol){.name = *name,
                                                                   .scope = scope,
                                                                   .kind = SYMBOL_REGISTER,
                                                                   .bits = family->bits});
    }
    return NULL;
}

struct symbol *decoder_find(struct decoder *decoder, const struct ptx_token *name, uint32_t scope)
{
    for (;; scope = decoder->scopes.items[scope].parent) {
        struct symbol *symbol = name_table_get(&decoder->names, name, scope);
        if (symbol || (symbol = find_in_family(decoder, name, scope)))
            return symbol;
        if (scope == 0)
            return name_table_get(&decoder->module->names, name, 0);
    }
}

struct operand decoder_constant(struct decoder *decoder, uint64_t value)
{
    struct function *function = decoder->function;
    uintptr_t place = (uintptr_t)map_get(&decoder->constants, value);
    if (!place) {
        struct lanes lanes;
        for (int lane = 0; lane < WARP_SIZE; lane++)
            lanes.of[lane] = value;
        ARRAY_PUSH(&function->constants, lanes);
        place = function->constants.count;
        ptx_remember(&decoder->constants, value, (void *)place);
    }
    return (struct operand){.index = (uint32_t)place - 1, .bits = 64};
}

struct operand decoder_new_register(struct decoder *decoder, unsigned bits)
{
    ARRAY_PUSH(&decoder->pinned, decoder->function->register_count);
    return (struct operand){decoder->function->register_count++, true, .bits = (uint8_t)bits};
}

struct operand decoder_temporary(struct decoder *decoder, unsigned bits)
{
    if (decoder->temporaries_used == decoder->temporaries.count)
        ARRAY_PUSH(&decoder->temporaries, decoder_new_register(decoder, bits).index);
    uint32_t index = decoder->temporaries.items[decoder->temporaries_used++];
    ARRAY_PUSH(&decoder->pinned, index);
    return (struct operand){index, true, .bits = (uint8_t)bits};
}

struct operand decoder_register(struct decoder *decoder, struct symbol *symbol)
{
    if (!symbol->bits)
        reject_name(decoder, &symbol->name, "is a vector or 128-bit register");
    if (!symbol->index)
        symbol->index = decoder_new_register(decoder, symbol->bits).index + 1;
    ARRAY_PUSH(&decoder->pinned, symbol->index - 1);
    return (struct operand){symbol->index - 1, true, .bits = symbol->bits};
}

struct operand decoder_read_output(struct decoder *decoder)
{
    struct ptx_token name = ptx_next(&decoder->lexer);
    ptx_accept(&decoder->lexer, ",");
    struct symbol *symbol = decoder_find(decoder, &name, decoder->scope);
    if (symbol && symbol->kind == SYMBOL_REGISTER)
        return decoder_register(decoder, symbol);
    if (!ptx_token_is(&name, "_"))
        reject_name(decoder, &name, "is not a register");
    return decoder_temporary(decoder, 64);
}

static struct operand read_literal(struct decoder *decoder, const struct type *type)
{
    struct ptx_number number = {0};
    if (!ptx_read_number(&decoder->lexer, &number))
        decoder_reject(decoder, malformed);
    bool is_single = type == &ptx_types[TYPE_F32];
    bool is_double = type == &ptx_types[TYPE_F64];
    if (is_single && number.kind == PTX_FLOAT64)
        number.bits = f32_result((float)as_f64(number.bits));
    if (is_double && number.kind == PTX_FLOAT32)
        number.bits = f64_result(as_f32(number.bits));
    return decoder_constant(decoder, number.bits);
}

static uint64_t read_offset(struct decoder *decoder)
{
    uint64_t total = 0;
    while (ptx_accept(&decoder->lexer, "+") || ptx_at(&decoder->lexer, "-")) {
        uint64_t term = 0;
        if (!ptx_read_integer(&decoder->lexer, &term)) {
            decoder_reject(decoder, malformed);
            break;
        }
        total += term;
    }
    return total;
}

struct operand decoder_address_of(struct decoder *decoder, const struct variable *variable,
                                  uint64_t offset)
{
    if (variable->space == PTX_SHARED)
        ARRAY_PUSH(&decoder->function->shared_variables, variable);
    else if (variable->is_external)
        reject_name(decoder,
                    &(struct ptx_token){.text = variable->name, .size = strlen(variable->name)},
                    "is defined in another module");
    struct instruction in = decoder->blank;
    in.run = ptx_run_address;
    in.address.variable = variable;
    in.address.offset = offset;
    in.guard = (struct operand){0};
    in.operands[0] = decoder_new_register(decoder, 64);
    decoder_emit(decoder, &in);
    return in.operands[0];
}

/* Cooperative groups keep the state of their larger tiles there. */
static struct operand reserved_shared_address(struct decoder *decoder, struct ptx_token name)
{
    struct ptx_module *module = decoder->module;
    struct ptx_declaration declaration = {1, 1, 16, .name = name, .size = RESERVED_SHARED_BYTES};
    if (!module->reserved_shared)
        module->reserved_shared = module_add_variable(module, &declaration, PTX_SHARED);
    return decoder_address_of(decoder, module->reserved_shared, 0);
}

static struct operand read_named(struct decoder *decoder)
{
    struct ptx_token name = ptx_next(&decoder->lexer);
    struct symbol *symbol = decoder_find(decoder, &name, decoder->scope);
    struct operand special = {0};
    if (symbol && symbol->kind == SYMBOL_REGISTER)
        return decoder_register(decoder, symbol);
    if (symbol && symbol->variable)
        return decoder_address_of(decoder, symbol->variable, read_offset(decoder));
    if (ptx_token_is(&name, "%reserved_smem_offset_1"))
        return reserved_shared_address(decoder, name);
    if (symbol && symbol->function)
        return decoder_constant(decoder, function_address(symbol->function));
    if (!decoder_read_special(decoder, &name, &special))
        reject_name(decoder, &name, "is not declared or not supported");
    return special;
}

struct operand decoder_read_input(struct decoder *decoder, const struct type *type)
{
    struct ptx_lexer *lexer = &decoder->lexer;
    bool negated = ptx_accept(lexer, "!");
    struct operand operand =
        lexer->token.kind == PTX_TOKEN_NAME ? read_named(decoder) : read_literal(decoder, type);
    ptx_accept(lexer, ",");
    if (!negated)
        return operand;
    struct operand operands[] = {decoder_temporary(decoder, 1), operand};
    decoder_emit_operation(decoder, "not", &ptx_types[TYPE_PRED], operands);
    return operands[0];
}

unsigned decoder_read_vector(struct decoder *decoder, const struct type *type,
                             struct operand *operands, unsigned most)
{
    bool braced = ptx_accept(&decoder->lexer, "{");
    unsigned count = 0;
    do
        operands[count++] = type ? decoder_read_input(decoder, type) : decoder_read_output(decoder);
    while (braced && count < most && !ptx_at(&decoder->lexer, "}"));
    if (braced) {
        decoder_expect(decoder, "}");
        ptx_accept(&decoder->lexer, ",");
    }
    return count;
}

const struct variable *decoder_read_address(struct decoder *decoder, struct instruction *in)
{
    struct ptx_lexer *lexer = &decoder->lexer;
    decoder_expect(decoder, "[");
    const struct symbol *symbol = decoder_find(decoder, &lexer->token, decoder->scope);
    const struct variable *variable = symbol ? symbol->variable : NULL;
    if (variable)
        ptx_next(lexer);
    else
        in->operands[0] = decoder_read_input(decoder, &ptx_types[TYPE_U64]);
    in->access.offset = read_offset(decoder);
    decoder_expect(decoder, "]");
    ptx_accept(lexer, ",");

    if (variable && (in->access.space == SPACE_GENERIC || in->access.space == PTX_PARAMETER))
        in->access.space = variable->space;
    else if (in->access.space == PTX_PARAMETER && !decoder->function->is_kernel)
        in->access.space = PTX_LOCAL;
    return variable;
}

void decoder_read_label(struct decoder *decoder)
{
    struct label_use use = {ptx_next(&decoder->lexer), decoder->scope,
                            (uint32_t)decoder->function->targets.count, false};
    ptx_accept(&decoder->lexer, ",");
    ARRAY_PUSH(&decoder->label_uses, use);
    ARRAY_PUSH(&decoder->function->targets, 0);
}
