#include "replayer/cpu/ptx/plan.h"

#include "replayer/cpu/ptx/quick/choice.h"

enum {
    MAX_FIXED = 4096,
    MAX_SOURCE_PASSES = 8,
};

enum role instruction_role(const struct instruction *in)
{
    if (instruction_only_computes(in) || instruction_is_access(in) ||
        in->run == ptx_run_load_parameter)
        return ROLE_FLOWS;
    bool parts = in->run == ptx_run_branch || in->run == ptx_run_exit ||
                 in->run == ptx_run_barrier || in->run == ptx_run_collective;
    return parts ? ROLE_PARTS : ROLE_OPAQUE;
}

static void locate_results(struct instruction *in)
{
    if (instruction_only_computes(in) || in->run == ptx_run_barrier) {
        in->result_count = in->operands[0].is_register;
    } else if (in->run == ptx_run_collective) {
        in->result_count = in->operands[0].is_register + in->operands[1].is_register;
    } else if (instruction_role(in) == ROLE_FLOWS && in->run != ptx_run_store) {
        in->first_result = 1;
        in->result_count = in->count;
    }
}

static bool sets_for_good(const struct instruction *in, const struct register_facts *facts)
{
    EACH_REGISTER(operand, in) {
        const struct register_facts *its = &facts[operand->index];
        if (instruction_writes(in, operand) && (its->writers > 1 || its->is_pinned))
            return false;
    }
    return !in->guard.is_register;
}

static bool lift_as_fixed(struct function *function, const struct instruction *in,
                          struct register_facts *facts)
{
    bool repeats = in->run == ptx_run_special
                       ? special_is_fixed(in)
                       : instruction_only_computes(in) || in->run == ptx_run_load_parameter;
    /* The checks follow a NaN or an infinity from the thread that made it. */
    bool makes_float = instruction_only_computes(in) && in->mode.result_type &&
                       in->mode.result_type->class == CLASS_FLOAT && in->flow != FLOW_COPY;
    if (!repeats || makes_float || function->fixed.count == MAX_FIXED)
        return false;
    EACH_REGISTER(operand, in) {
        if (!instruction_writes(in, operand) && !facts[operand->index].is_fixed)
            return false;
    }
    ARRAY_PUSH(&function->fixed, *in);
    EACH_REGISTER(operand, in)
        facts[operand->index].is_fixed = true;
    return true;
}

static bool is_special(const struct instruction *in, const char *name)
{
    return in->run == ptx_run_special && strcmp(in->operation, name) == 0;
}

static bool may_index(const struct instruction *in)
{
    if (in->run != ptx_run_arithmetic)
        return is_special(in, "%tid") || is_special(in, "%ctaid");
    return !((in->mode.type->class | in->mode.result_type->class) & CLASS_FLOAT);
}

static bool lift_as_index(struct function *function, const struct instruction *in,
                          struct register_facts *facts)
{
    if (!may_index(in) || !in->result_count || function->indices.count == MAX_INDEX_STEPS)
        return false;
    uint32_t inputs = 0;
    EACH_REGISTER(operand, in) {
        const struct register_facts *its = &facts[operand->index];
        if (!instruction_writes(in, operand) && !its->is_fixed && !its->index_step)
            return false;
        inputs |= its->index_step;
    }
    facts[in->operands[0].index].index_step = 1U << function->indices.count;
    ARRAY_PUSH(&function->indices, (struct index_step){*in, inputs, is_special(in, "%tid")});
    return true;
}

static bool is_operation(const struct instruction *in, const char *name, unsigned bits)
{
    return in->run == ptx_run_arithmetic && !in->guard.is_register && in->operation &&
           strcmp(in->operation, name) == 0 && in->mode.bits == bits &&
           in->mode.type->class & CLASS_INTEGER && in->operands[0].bits == 64;
}

/* Makes one instruction of the two that give an element's address. */
static bool absorb_sum(struct instruction *product, const struct instruction *sum,
                       const struct register_facts *facts)
{
    if (!is_operation(product, "mul.wide", 32) || !is_operation(sum, "add", 64))
        return false;
    const uint32_t offset = product->operands[0].index;
    if (facts[offset].is_pinned || facts[offset].readers != 1)
        return false;
    for (unsigned i = 1; i <= 2; i++) {
        if (sum->operands[i].is_register && sum->operands[i].index == offset) {
            product->operands[0] = sum->operands[0];
            product->operands[3] = sum->operands[3 - i];
            product->operation = "mad.wide";
            product->count = 3;
            product->flow = FLOW_MULTIPLY_ADD;
            return true;
        }
    }
    return false;
}

/*
 * Moves what is the same for every thread out of a kernel's code, and the index arithmetic before
 * its first label; any after that is less likely to be reached. Joins what it can of the rest.
 */
static void shorten(struct function *function, struct register_facts *facts)
{
    struct instruction *code = function->code.items;
    bool *is_target = must_alloc(function->code.count, sizeof *is_target);
    ARRAY_EACH(target, &function->targets)
        is_target[*target] = true;
    uint32_t *moved_to = must_alloc(function->code.count, sizeof *moved_to);
    uint32_t kept = 0;
    uint32_t last_target = 0;
    bool is_in_head = true;
    for (size_t at = 0; at < function->code.count; at++) {
        const struct instruction *in = &code[at];
        moved_to[at] = kept;
        last_target = is_target[at] ? kept : last_target;
        is_in_head &= !is_target[at];
        bool is_lifted =
            sets_for_good(in, facts) && (lift_as_fixed(function, in, facts) ||
                                         (is_in_head && lift_as_index(function, in, facts)));
        if (!is_lifted && !(kept > last_target && absorb_sum(&code[kept - 1], in, facts)))
            code[kept++] = *in;
    }
    ARRAY_EACH(target, &function->targets)
        *target = moved_to[*target];
    function->code.count = kept;
    free(moved_to);
    free(is_target);
}

static void find_indices_read(struct function *function, const struct register_facts *facts)
{
    ARRAY_EACH(in, &function->code) {
        if (in->guard.is_register)
            function->indices_read |= facts[in->guard.index].index_step;
        EACH_REGISTER(operand, in)
            function->indices_read |= facts[operand->index].index_step;
    }
}

struct needs {
    struct register_facts *facts;
    bool for_branches; /* one may lead to an assertion or a trap */
    bool for_scratch;  /* of what is stored to shared and local memory */
    bool grew;
};

static void need(struct needs *needs, bool *flag)
{
    needs->grew |= !*flag;
    *flag = true;
}

static void spread_need(struct needs *needs, struct instruction *in)
{
    bool in_scratch = instruction_is_access(in) && in->access.space != PTX_GLOBAL &&
                      in->access.space != PTX_CONSTANT && in->access.space != PTX_PARAMETER;
    EACH_REGISTER(operand, in)
        in->keeps_source |=
            instruction_writes(in, operand) && needs->facts[operand->index].needs_source;
    if (in_scratch && in->keeps_source && in->run != ptx_run_store)
        need(needs, &needs->for_scratch);
    in->keeps_source |= in_scratch && in->run == ptx_run_store && needs->for_scratch;
    if (in->guard.is_register && in->ends_flow && needs->for_branches)
        need(needs, &needs->facts[in->guard.index].needs_source);
    EACH_REGISTER(operand, in) {
        bool is_address = instruction_is_access(in) && operand == in->operands;
        if (!instruction_writes(in, operand) && (in->keeps_source || is_address))
            need(needs, &needs->facts[operand->index].needs_source);
    }
}

/* Most loaded values are only data, and where they came from will never be asked. */
static void find_needed_sources(struct function *function, struct register_facts *facts)
{
    struct needs needs = {facts, !function->is_kernel, !function->is_kernel, true};
    ARRAY_EACH(in, &function->code) {
        bool calls = in->run == ptx_run_call || in->run == ptx_run_indirect_call;
        needs.for_branches |= calls || (instruction_role(in) == ROLE_OPAQUE && in->ends_flow);
        needs.for_scratch |= calls;
    }
    for (int pass = 0; needs.grew && pass < MAX_SOURCE_PASSES; pass++) {
        needs.grew = false;
        for (size_t at = function->code.count; at-- > 0;)
            spread_need(&needs, &function->code.items[at]);
    }
    ARRAY_EACH(in, &function->code)
        in->keeps_source |= needs.grew;
}

static void choose_quick_path(const struct function *function, struct instruction *in,
                              const struct register_facts *facts)
{
    in->guard.is_fixed = in->guard.is_register && facts[in->guard.index].is_fixed;
    EACH_REGISTER(operand, in)
        operand->is_fixed = facts[operand->index].is_fixed;
    for (int i = 0; i < MAX_OPERANDS; i++) {
        struct operand operand = in->operands[i];
        in->forms[i] = operand.index + (operand.is_register ? 0 : function->register_count);
    }
    in->quick = quick_path_for(in);
    in->streams = in->quick && !in->guard.is_register;
    in->follows = in->streams && !in->leads;
    in->overwrites = !in->guard.is_register || !in->result_count;
    for (unsigned i = 0; i < in->result_count; i++)
        in->overwrites &= in->operands[in->first_result + i].is_brief;
}

void function_plan(struct decoder *decoder)
{
    struct function *function = decoder->function;
    struct register_facts *facts = must_alloc(function->register_count, sizeof *facts);
    bool is_wanted = quick_paths_are_wanted();
    for (uint32_t i = 0; !is_wanted && i < function->register_count; i++)
        facts[i].is_pinned = true;
    ARRAY_EACH(index, &decoder->pinned)
        facts[*index].is_pinned = facts[*index].needs_source = true;
    ARRAY_EACH(slot, &function->slots) {
        if (slot->operand.is_register)
            facts[slot->operand.index].is_pinned = facts[slot->operand.index].needs_source = true;
    }
    ARRAY_EACH(in, &function->code) {
        locate_results(in);
        EACH_REGISTER(operand, in) {
            struct register_facts *its = &facts[operand->index];
            uint8_t *count = instruction_writes(in, operand) ? &its->writers : &its->readers;
            *count += *count < 2;
        }
    }
    if (function->is_kernel && function->register_count)
        shorten(function, facts);
    find_indices_read(function, facts);
    find_needed_sources(function, facts);
    function_split(function, facts);
    for (size_t at = 0; is_wanted && at < function->code.count; at++)
        choose_quick_path(function, &function->code.items[at], facts);
    ARRAY_EACH(step, &function->indices)
        choose_quick_path(function, &step->in, facts);
    free(facts);
}
