/* Readies a decoded function for speed. None of this changes what it computes. */
#pragma once

#include "replayer/cpu/ptx/decoder.h"

enum role {
    ROLE_FLOWS,  /* its lanes go on to the next instruction at once */
    ROLE_PARTS,  /* they may wait or go elsewhere */
    ROLE_OPAQUE, /* and it may read or write any register that its statement names */
};

struct register_facts {
    bool is_pinned;           /* named by an opaque statement */
    bool is_fixed;            /* the same for a whole launch */
    uint32_t index_step;      /* the bit of the one that sets it, if any */
    bool needs_source;        /* it may lead to an address, an assertion or a trap */
    uint8_t writers, readers; /* counted up to 2 */
};

/* Declares `operand` as a pointer to each of an instruction's registers, the guard aside. */
#define EACH_REGISTER(operand, in)                                                                 \
    for (__typeof__((in)->operands[0]) *operand = (in)->operands;                                  \
         operand < (in)->operands + MAX_OPERANDS; operand++)                                       \
        if (operand->is_register)

enum role instruction_role(const struct instruction *in);

static inline bool instruction_writes(const struct instruction *in, const struct operand *operand)
{
    return (size_t)(operand - in->operands - in->first_result) < in->result_count;
}

void function_plan(struct decoder *decoder);
void function_split(struct function *function, const struct register_facts *facts);
