/*
 * Splits a function into stretches, which the lanes that enter run through together. A register
 * that carries nothing from one stretch to another is brief: it needs no resetting, other lanes'
 * values in it do not matter, and it shares its place with others, which keeps frames in the cache.
 */
#include "replayer/cpu/ptx/plan.h"

struct use {
    uint32_t written_in; /* the stretch, counted from 1 */
    uint32_t last_at;    /* the last instruction that names it, in the current stretch */
    uint32_t place;      /* the register that stands for it now, plus one */
    bool lasts, has_heir;
};

static void mark_leaders(struct function *function)
{
    struct instruction *code = function->code.items;
    code[0].leads = true;
    ARRAY_EACH(target, &function->targets) {
        if (*target < function->code.count)
            code[*target].leads = true;
    }
    for (size_t at = 1; at < function->code.count; at++)
        code[at].leads |= instruction_role(&code[at - 1]) != ROLE_FLOWS;
}

static void find_lasting(const struct function *function, struct use *uses)
{
    uint32_t stretch = 0;
    ARRAY_EACH(in, &function->code) {
        stretch += in->leads;
        bool flows = instruction_role(in) == ROLE_FLOWS;
        if (in->guard.is_register)
            uses[in->guard.index].lasts |= uses[in->guard.index].written_in != stretch;
        EACH_REGISTER(operand, in) {
            struct use *use = &uses[operand->index];
            bool reads = in->guard.is_register || !instruction_writes(in, operand);
            use->lasts |= !flows || (reads && use->written_in != stretch);
        }
        EACH_REGISTER(operand, in)
            uses[operand->index].written_in = stretch;
    }
}

typedef ARRAY(uint32_t) register_list;

static void rename_operand(struct operand *operand, struct use *uses, register_list *spare)
{
    struct use *use = &uses[operand->index];
    if (use->lasts)
        return;
    if (!use->place)
        use->place = 1 + spare->items[--spare->count];
    operand->index = use->place - 1;
    operand->is_brief = true;
}

static void release(struct use *use, size_t at, register_list *spare)
{
    if (use->place && use->last_at == at) {
        if (!use->has_heir)
            ARRAY_PUSH(spare, use->place - 1);
        use->place = use->has_heir = 0;
    }
}

/* An index that is changed in its own place need not have its sources copied. */
static void inherit_place(const struct instruction *in, size_t at, struct use *uses)
{
    if (in->run != ptx_run_arithmetic || !in->keeps_source || in->guard.is_register ||
        !in->operands[0].is_register || uses[in->operands[0].index].lasts ||
        uses[in->operands[0].index].place ||
        (in->mode.type->class | in->mode.result_type->class) & CLASS_FLOAT)
        return;
    for (unsigned i = in->count; i > 0; i--) {
        struct use *input = in->operands[i].is_register ? &uses[in->operands[i].index] : NULL;
        if (input && input->place && input->last_at == at) {
            uses[in->operands[0].index].place = input->place;
            input->has_heir = true;
            return;
        }
    }
}

static void share_places(struct instruction *code, size_t count, struct use *uses,
                         register_list *spare)
{
    for (uint32_t at = 0; at < count; at++) {
        if (code[at].guard.is_register)
            uses[code[at].guard.index].last_at = at;
        EACH_REGISTER(operand, &code[at])
            uses[operand->index].last_at = at;
    }
    for (size_t at = 0; at < count; at++) {
        struct instruction before = code[at];
        inherit_place(&before, at, uses);
        if (before.guard.is_register)
            rename_operand(&code[at].guard, uses, spare);
        EACH_REGISTER(operand, &code[at])
            rename_operand(operand, uses, spare);
        if (before.guard.is_register)
            release(&uses[before.guard.index], at, spare);
        EACH_REGISTER(operand, &before)
            release(&uses[operand->index], at, spare);
    }
}

void function_split(struct function *function, const struct register_facts *facts)
{
    struct use *uses = must_alloc(function->register_count, sizeof *uses);
    mark_leaders(function);
    find_lasting(function, uses);
    register_list spare = {0};
    for (uint32_t i = function->register_count; i-- > 0;) {
        bool is_lifted = facts[i].is_fixed || facts[i].index_step;
        uses[i].lasts |= facts[i].is_pinned || is_lifted;
        if (!uses[i].lasts)
            ARRAY_PUSH(&spare, i);
        else if (!is_lifted)
            ARRAY_PUSH(&function->lasting, i);
    }
    struct instruction *code = function->code.items;
    for (size_t start = 0, end = 1; start < function->code.count; end++) {
        if (end < function->code.count && !code[end].leads)
            continue;
        share_places(code + start, end - start, uses, &spare);
        start = end;
    }
    ARRAY_FREE(&spare);
    free(uses);
}
