/*
 * nvcc puts all of a function's local arrays in one variable, __local_depot. It always takes an
 * array's address with `add.u64 r, %SP, start` (or %SPL, for the local address), and reaches
 * elements from there. So those offsets split the depot back into variables.
 */
#include "replayer/cpu/ptx/decoder.h"

static const char depot_prefix[] = "__local_depot";
static const char address_opcode[] = "add.u64";

enum {
    FUNCTION_SCOPE = 1,
};

struct array_use {
    struct instruction *in;
    uint64_t start;
    bool is_generic;
};

static const struct variable *find_depot(const struct function *function)
{
    ARRAY_EACH(variable, &function->own_variables) {
        if ((*variable)->space == PTX_LOCAL &&
            strncmp((*variable)->name, depot_prefix, strlen(depot_prefix)) == 0)
            return *variable;
    }
    return NULL;
}

static bool is_register_named(const struct decoder *decoder, struct operand operand,
                              const char *name)
{
    struct ptx_token token = {.text = name, .size = strlen(name)};
    const struct symbol *symbol = name_table_get(&decoder->names, &token, FUNCTION_SCOPE);
    return operand.is_register && symbol && symbol->kind == SYMBOL_REGISTER &&
           symbol->index == operand.index + 1;
}

static bool takes_address(const struct decoder *decoder, struct instruction *in,
                          struct array_use *use)
{
    if (in->run != ptx_run_arithmetic || in->flow != FLOW_ADD || in->operands[2].is_register ||
        strncmp(in->text, address_opcode, strlen(address_opcode)) != 0)
        return false;
    *use = (struct array_use){in, decoder->function->constants.items[in->operands[2].index].of[0],
                              is_register_named(decoder, in->operands[1], "%SP")};
    return use->is_generic || is_register_named(decoder, in->operands[1], "%SPL");
}

static int by_descending_start(const void *left, const void *right)
{
    uint64_t a = ((const struct array_use *)left)->start;
    uint64_t b = ((const struct array_use *)right)->start;
    return (a < b) - (a > b);
}

static const struct variable *add_array(struct ptx_module *module, const struct variable *depot,
                                        uint64_t start, uint64_t end)
{
    char *name = must_format("%s+%llu", depot->name, (unsigned long long)start);
    struct ptx_declaration declaration = {.name = {.text = name, .size = strlen(name)},
                                          .size = end - start};
    struct variable *array = module_add_variable(module, &declaration, PTX_LOCAL);
    array->address = depot->address + start;
    free(name);
    return array;
}

void decoder_split_depot(struct decoder *decoder)
{
    const struct variable *depot = find_depot(decoder->function);
    if (!depot)
        return;
    ARRAY(struct array_use) uses = {0};
    ARRAY_EACH(in, &decoder->function->code) {
        struct array_use use;
        if (takes_address(decoder, in, &use) && use.start < depot->size)
            ARRAY_PUSH(&uses, use);
    }
    if (uses.count)
        qsort(uses.items, uses.count, sizeof *uses.items, by_descending_start);

    const struct variable *array = NULL;
    uint64_t end = depot->size;
    ARRAY_EACH(use, &uses) {
        if (use->start < end)
            array = add_array(decoder->module, depot, use->start, end);
        end = use->start;
        use->in->run = ptx_run_address;
        use->in->address.variable = array;
        use->in->address.offset = use->is_generic ? space_window(PTX_LOCAL) : 0;
    }
    ARRAY_FREE(&uses);
}
