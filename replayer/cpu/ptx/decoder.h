/*
 * Turns one function's text into instructions. A statement may become several: whatever is not
 * a register or a constant is first computed into a temporary register.
 *
 * Errors are sticky. After one, the readers return harmless operands, and the statement is
 * replaced by an instruction that reports the problem if it is reached.
 */
#pragma once

#include "replayer/cpu/ptx/program.h"

enum {
    MAX_MODIFIERS = 16,
};

struct scope {
    uint32_t parent, depth;
    uint32_t frame_top; /* to go back to when it closes */
};

struct label_use {
    struct ptx_token name;
    uint32_t scope;
    uint32_t index; /* of the target, or of the instruction that names a branch table */
    bool is_table;
};

struct decoder {
    struct ptx_module *module;
    struct function *function;
    struct ptx_lexer lexer;

    struct name_table names;
    struct name_table register_families; /* the %r of %r<100> */
    ARRAY(struct scope) scopes;
    uint32_t scope, frame_top;
    ARRAY(struct label_use) label_uses;
    struct map constants; /* value -> index plus one */
    ARRAY(uint32_t) temporaries;
    ARRAY(uint32_t) pinned; /* registers that opaque statements name, and the current one */
    struct operand carry;
    struct map inlined_lines;
    uint32_t used_bytes_mask; /* from a pragma, for the next load */

    /* The statement being decoded. */
    struct instruction blank; /* its guard and its place, for each instruction to start from */
    struct ptx_token opcode, modifiers[MAX_MODIFIERS];
    uint32_t modifier_count, modifiers_taken;
    size_t temporaries_used;
    const char *problem;
};

struct opcode;
typedef void decode_function(struct decoder *decoder, const struct opcode *opcode);

/* The first row wins whose name, modifiers and class of type all match. */
struct opcode {
    const char *name; /* with the modifiers that must be there: "mul.lo" */
    unsigned classes; /* that the statement's last type may have; 0 for any or none */
    decode_function *decode;
    uint8_t inputs;
    compute_function *compute;
    enum flow flow;
    real_function *real;
    uint8_t variant;
};

/* Each ends with a NULL name. */
extern const struct opcode ptx_atomic_opcodes[], ptx_barrier_opcodes[], ptx_bit_opcodes[],
    ptx_call_opcodes[], ptx_cluster_opcodes[], ptx_compare_opcodes[], ptx_control_opcodes[],
    ptx_convert_opcodes[], ptx_copy_opcodes[], ptx_float_opcodes[], ptx_integer_opcodes[],
    ptx_matrix_opcodes[], ptx_matrix_memory_opcodes[], ptx_mbarrier_opcodes[], ptx_memory_opcodes[],
    ptx_move_opcodes[], ptx_warp_opcodes[];

/* opcodes.c */

/* Decodes from the guard or opcode to just after the semicolon. */
void decode_instruction(struct decoder *decoder);
void decoder_reject(struct decoder *decoder, const char *problem);
void decoder_emit(struct decoder *decoder, const struct instruction *in);
void decoder_emit_problem(struct decoder *decoder, const char *problem);

/* Each modifier can be taken once, and all must be. */
bool decoder_take(struct decoder *decoder, const char *modifier);
/* The position among the space-separated choices of the one that was there, or -1. */
int decoder_take_choice(struct decoder *decoder, const char *choices);
const struct type *decoder_take_type(struct decoder *decoder);

const struct type *ptx_type_named(const struct type *types, const struct ptx_token *name);
struct mode ptx_mode_of(const struct type *type);

/* An arithmetic instruction without operands, from the row of exactly that name. */
struct instruction decoder_operation(struct decoder *decoder, const char *name,
                                     const struct type *type);
struct instruction decoder_operation_of(struct decoder *decoder, const struct opcode *opcode,
                                        const struct type *type);
/* Emits such an instruction. `operands` holds the result and then the inputs. */
void decoder_emit_operation(struct decoder *decoder, const char *name, const struct type *type,
                            const struct operand *operands);

/* Reads a result and `in->count` inputs, and emits the instruction. */
void decoder_finish_arithmetic(struct decoder *decoder, struct instruction *in);

/* For rows with one type, one result and no other modifier. */
decode_function decode_arithmetic;

/* operands.c. Each reader also consumes a comma after its operand. */

void decoder_expect(struct decoder *decoder, const char *text);
struct symbol *decoder_find(struct decoder *decoder, const struct ptx_token *name, uint32_t scope);
struct operand decoder_constant(struct decoder *decoder, uint64_t value);
struct operand decoder_temporary(struct decoder *decoder, unsigned bits);
struct operand decoder_new_register(struct decoder *decoder, unsigned bits);
struct operand decoder_register(struct decoder *decoder, struct symbol *symbol);
struct operand decoder_read_output(struct decoder *decoder);
struct operand decoder_read_input(struct decoder *decoder, const struct type *type);

/* Reads `{a, b}` or a lone operand, and returns how many there were. Outputs have no type. */
unsigned decoder_read_vector(struct decoder *decoder, const struct type *type,
                             struct operand *operands, unsigned most);

/* Reads `[base+offset]` into the first operand and `in->access`. Returns the base's variable. */
const struct variable *decoder_read_address(struct decoder *decoder, struct instruction *in);
struct operand decoder_address_of(struct decoder *decoder, const struct variable *variable,
                                  uint64_t offset);

/* Adds a target that is filled in once all labels are known. */
void decoder_read_label(struct decoder *decoder);

/* Other parts. */

bool decoder_read_special(struct decoder *decoder, const struct ptx_token *name,
                          struct operand *result);
/* Whether a special register is the same for a whole launch. */
bool special_is_fixed(const struct instruction *in);
bool decoder_read_location(struct decoder *decoder);
void decoder_split_depot(struct decoder *decoder);

/* Makes all of a warp's lanes wait for each other. */
void decoder_emit_warp_barrier(struct decoder *decoder);

/* For instructions that change nothing here. */
decode_function decode_nothing;

void decoder_take_space(struct decoder *decoder, struct instruction *in);
/* Takes the state space, ordering and cache modifiers of a memory instruction. */
void decoder_take_access(struct decoder *decoder, struct instruction *in);
/* Emits it. `variable` is the base that decoder_read_address returned. */
void decoder_finish_access(struct decoder *decoder, struct instruction *in,
                           const struct variable *variable);

run_function ptx_run_address, ptx_run_arithmetic, ptx_run_rounded, ptx_run_exit, ptx_run_return,
    ptx_run_problem, ptx_run_branch, ptx_run_special, ptx_run_load, ptx_run_store, ptx_run_atomic,
    ptx_run_barrier, ptx_run_collective, ptx_run_load_parameter, ptx_run_call,
    ptx_run_indirect_call;

/* Whether all that it does is to set its first operand. */
static inline bool instruction_only_computes(const struct instruction *in)
{
    return in->run == ptx_run_arithmetic || in->run == ptx_run_rounded ||
           in->run == ptx_run_address || in->run == ptx_run_special;
}

static inline bool instruction_is_access(const struct instruction *in)
{
    return in->run == ptx_run_load || in->run == ptx_run_store || in->run == ptx_run_atomic;
}
