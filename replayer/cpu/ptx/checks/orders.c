/* Finds the accesses whose part in ordering threads shows only in the code around them. */
#include "replayer/cpu/ptx/checks/checker.h"
#include "replayer/cpu/ptx/decoder.h"

enum {
    PEEK_DISTANCE = 128, /* instructions */
};

/* The registers that some instruction reads, or that an access other than an atomic names. */
static uint8_t *find_used(const struct function *function)
{
    uint8_t *used = must_alloc(function->register_count + 1U, 1);
    ARRAY_EACH(in, &function->code) {
        for (unsigned i = 0; i < MAX_OPERANDS; i++) {
            bool is_result = in->order & ORDER_ATOMIC ? i >= 1 && i <= in->count
                                                      : i == 0 && instruction_only_computes(in);
            if (in->operands[i].is_register && !is_result)
                used[in->operands[i].index] = true;
        }
    }
    ARRAY_EACH(slot, &function->slots) {
        if (slot->operand.is_register)
            used[slot->operand.index] = true;
    }
    return used;
}

static bool may_share_space(const struct instruction *a, const struct instruction *b)
{
    return a->access.space == b->access.space || a->access.space == SPACE_GENERIC ||
           b->access.space == SPACE_GENERIC;
}

/* Compare-and-swap loops start with a plain load, whose stale value costs only another round. */
static bool leads_to_atomic(const struct function *function, const struct instruction *load)
{
    const struct instruction *end = function->code.items + function->code.count;
    for (const struct instruction *in = load + 1; in < end && in - load < PEEK_DISTANCE; in++) {
        if (in->run == ptx_run_barrier)
            return false;
        if (in->order & ORDER_CALLS || (in->order & ORDER_ATOMIC && may_share_space(load, in)))
            return true;
    }
    return false;
}

void function_note_orders(struct function *function)
{
    unsigned all = 0;
    ARRAY_EACH(in, &function->code)
        all |= in->order;
    if (!(all & (ORDER_ATOMIC | ORDER_CALLS)))
        return;
    uint8_t *used = find_used(function);
    ARRAY_EACH(in, &function->code) {
        if (in->order & ORDER_ATOMIC && !used[in->operands[1].index])
            in->order |= ORDER_BLIND;
        else if (in->order == ORDER_PLAIN && leads_to_atomic(function, in))
            in->order |= ORDER_PEEKS;
    }
    free(used);
}
