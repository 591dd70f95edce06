/* A module as loading and decoding leave it, and as running reads it. */
#pragma once

#include "replayer/cpu/ptx/names.h"
#include "replayer/cpu/ptx/ptx.h"
#include "replayer/cpu/ptx/types.h"
#include "schema/image/ptx_declaration.h"

enum {
    WARP_SIZE = 32,
    WORD_BYTES = 4,
    MAX_BLOCK_THREADS = 1024,
    MAX_OPERANDS = 10,
    MAX_INPUTS = 4,       /* of an arithmetic instruction */
    MAX_INDEX_STEPS = 32, /* so that a word has a bit for each */
    MAX_LOCAL_BYTES = 512 << 10,
    MAX_SHARED_BYTES = 256 << 10,
    /* Shared and local memory have this much unused room before and after their variables. */
    SCRATCH_MARGIN = 1024,
    /* The system's part of shared memory lies in the first of those. */
    RESERVED_SHARED_START = 256,
    RESERVED_SHARED_BYTES = 512,
    SPACE_GENERIC = PTX_PARAMETER + 1,
};

/* Hot code: tests on constant arguments fold away, and rare cases leave it its registers. */
#define INLINED static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#define ALL_LANES UINT32_MAX

/* Declares `lane` as each set bit's number in turn, from the lowest. */
#define EACH_LANE(lane, lanes)                                                                     \
    for (uint32_t lane##_left = (lanes), lane;                                                     \
         lane##_left && ((lane) = (uint32_t)__builtin_ctz(lane##_left), true);                     \
         lane##_left &= lane##_left - 1)

/* Function pointers and the windows of generic addressing lie where no card maps memory. */
#define FIRST_FUNCTION_ADDRESS UINT64_C(0x0100000000000000)
#define FUNCTION_SPACING 16

static inline uint64_t space_window(unsigned space)
{
    bool has_window = space == PTX_SHARED || space == PTX_LOCAL || space == PTX_PARAMETER;
    return has_window ? FIRST_FUNCTION_ADDRESS + ((uint64_t)space << 48) : 0;
}

static inline enum ptx_space space_of_generic(uint64_t address)
{
    static const enum ptx_space windowed[] = {PTX_SHARED, PTX_LOCAL, PTX_PARAMETER};
    for (size_t i = 0; i < COUNT_OF(windowed); i++) {
        /* Room on both sides, so that a wild offset still names the right space. */
        if ((address - space_window(windowed[i]) + (UINT64_C(1) << 47)) >> 48 == 0)
            return windowed[i];
    }
    return PTX_GLOBAL;
}

/* Above its offset, a shared address has its block's rank plus one; or 0 for the thread's own. */
enum {
    SHARED_HOME_SHIFT = 24,
    LAST_SHARED_HOME = 255,
};

static inline uint64_t shared_home(uint64_t address)
{
    return address >> SHARED_HOME_SHIFT;
}

static inline uint64_t shared_address_in(uint64_t home, uint64_t address)
{
    return home << SHARED_HOME_SHIFT | (address & low_bits(SHARED_HOME_SHIFT));
}

struct source_file {
    char *path;
    bool is_toolkit;
};

struct source_line {
    const struct source_file *file;
    uint32_t line;
};

struct variable {
    char *name;
    enum ptx_space space; /* a function's own .param variables are kept in local memory */
    uint32_t number;      /* unique in the module */
    uint32_t alignment;
    uint64_t size;
    uint64_t address; /* within the frame for local memory; unused for shared */
    bool is_external; /* dynamic shared memory, or defined in no module that we have */
};

/* One value per lane. Bits above a register's width mean nothing. */
struct lanes {
    union {
        uint64_t of[WARP_SIZE];
        uint32_t words[WARP_SIZE]; /* see form.h */
    };
};

/* A zeroed operand is the constant 0. */
struct operand {
    uint32_t index; /* into the frame's registers or the function's constants */
    bool is_register;
    uint8_t bits;
    bool is_brief; /* see stretches.c */
    bool is_fixed; /* for the whole launch */
};

/* A comparison is the set of outcomes for which it holds. */
enum {
    IS_LESS = 1,
    IS_EQUAL = 2,
    IS_GREATER = 4,
    IS_UNORDERED = 8,
};

/* How unknown bits and pointer origins pass through an arithmetic instruction. */
enum flow {
    FLOW_MIX,     /* every input bit may affect every result bit */
    FLOW_MEASURE, /* the same, but the result is no part of a pointer */
    FLOW_COPY,
    FLOW_ADD,
    FLOW_SUBTRACT,
    FLOW_MULTIPLY_ADD,
    FLOW_AND,
    FLOW_OR,
    FLOW_XOR,
    FLOW_SELECT,
    FLOW_RESIZE,
    FLOW_SHIFT,  /* moves the bits of the first input; the others say where */
    FLOW_SPLICE, /* moves the bits of the first two */
    FLOW_PACK,   /* moves the bits of all */
};

/* How an instruction takes part in ordering threads. */
enum order {
    ORDER_PLAIN = 1 << 0,  /* ld, st, atom or red, whose operands hold each lane's own values */
    ORDER_STRONG = 1 << 1, /* volatile, ordered, atomic, or past the first cache */
    ORDER_ATOMIC = 1 << 2,
    ORDER_RELEASES = 1 << 3,
    ORDER_BLOCK_SCOPE = 1 << 4,
    ORDER_BLIND = 1 << 5,   /* an atomic whose result is not used */
    ORDER_PEEKS = 1 << 6,   /* a load that an atomic follows */
    ORDER_ALIGNED = 1 << 7, /* a barrier that the whole block must reach at one instruction */
    ORDER_CALLS = 1 << 8,   /* a function of the module's */
};

struct mode;
struct warp;
struct frame;
struct instruction;
struct matrix_product;
struct meeting;
struct outcome_pair;

typedef double real_function(const struct mode *mode, double a, double b, double c);

/* An instruction's types and modifiers. */
struct mode {
    uint64_t mask, sign; /* of one part of `type`; `sign` is 0 unless it is a signed integer */
    const struct type *type, *result_type;
    real_function *real;
    uint8_t bits;
    uint8_t variant; /* each operation's own */
    uint8_t rounding;
    bool flush, saturate, relu;
};

typedef void compute_function(const struct mode *mode, uint32_t lanes, uint64_t *result,
                              const uint64_t *const inputs[MAX_INPUTS]);
typedef void run_function(struct warp *warp, const struct instruction *in, uint32_t lanes);
typedef bool quick_function(struct frame *frame, const struct instruction *in, uint32_t lanes);
typedef struct outcome_pair collective_function(const struct meeting *meeting, uint32_t lane);

/* How a matrix is spread over a warp's registers. */
struct fragment {
    uint8_t rows, bits;
    uint8_t elements, registers; /* in each lane; spare registers repeat the elements */
    uint8_t run;                 /* how many of them lie side by side in a row */
};

struct instruction {
    /* From plan.c. */
    quick_function *quick;        /* or NULL */
    uint32_t forms[MAX_OPERANDS]; /* where the frame has each operand */
    bool leads;                   /* it starts a stretch */
    bool streams, follows;        /* it is quick and has no guard; and it does not lead either */
    bool overwrites;              /* other lanes of its results do not matter */
    bool keeps_source;
    uint8_t first_result, result_count; /* among the operands */

    run_function *run;
    struct operand guard; /* not a register when there is none */
    bool guard_negated;
    uint8_t flow;
    uint8_t count; /* of inputs, or of a vector's elements */
    uint32_t rank; /* divergent lanes run in this order, so that they meet again */
    struct operand operands[MAX_OPERANDS];
    compute_function *compute;
    struct mode mode;
    union {
        struct {
            uint64_t offset;
            uint8_t space;
            uint8_t used_from, used_to; /* the bytes that must lie in bounds */
            bool polls;                 /* volatile or ordered, so it may wait for a thread */
            bool read_only;
            bool by_columns; /* how the fragment lies in memory */
            struct fragment fragment;
        } access;
        struct {
            const struct variable *variable;
            uint64_t offset;
        } address;
        struct {
            uint32_t first, count; /* in the function's targets */
        } branch;
        struct {
            const struct function *callee;      /* NULL when indirect */
            uint32_t first, results, arguments; /* in the function's slots */
        } call;
        struct {
            uint8_t row, axis;
        } special;
        collective_function *collective;
        const struct matrix_product *product;
        const char *problem;
    };
    bool ends_flow; /* the next instruction is reached only when the guard is false */
    bool branches;
    uint16_t order;
    const char *operation; /* the name of its row, for arithmetic and warp operations */
    uint32_t ptx_line;
    const char *text;
    struct source_line place;
};

/* Integer arithmetic on the indices of the thread and its block, and on what is fixed. */
struct index_step {
    struct instruction in;
    uint32_t inputs; /* the earlier steps that it reads */
    bool reads_thread_index;
};

/* Where an argument or a result is passed: in a .param variable, else in an operand. */
struct slot {
    const struct variable *variable;
    struct operand operand;
};

struct function {
    char *name;
    uint32_t number;
    bool is_kernel, has_body, decoded;
    struct ptx_lexer signature;
    struct function *alias_of;
    struct ptx_kernel *kernel;

    ARRAY(struct instruction) code;
    ARRAY(struct instruction) fixed;  /* a kernel's, whose results last for the whole launch */
    ARRAY(struct index_step) indices; /* a kernel's, whose results last for the whole thread */
    uint32_t indices_read;            /* by `code` */
    ARRAY(uint32_t) lasting;          /* the registers that must start unset */
    ARRAY(struct lanes) constants;
    ARRAY(uint32_t) targets;
    ARRAY(struct slot) slots; /* its own results and parameters, then its calls' */
    uint32_t result_count, parameter_count;
    uint32_t register_count, frame_bytes, frame_alignment;
    ARRAY(const struct variable *) own_variables; /* in local and parameter space */
    ARRAY(const struct variable *) shared_variables;
    ARRAY(struct function *) callees;
    bool calls_indirectly;
};

struct shared_variable {
    const struct variable *variable;
    uint32_t address;
};

struct ptx_kernel {
    struct ptx_module *module;
    struct function *function;
    struct ptx_parameter_list parameters;
    uint32_t max_threads, required_cluster[3];
    bool prepared;
    bool may_loop, may_wait; /* the latter for another block */
    struct map shared;       /* variable number -> struct shared_variable */
    uint64_t static_shared_bytes, dynamic_shared_address;
};

struct ptx_module {
    char *text;
    struct name_table names;
    struct map files; /* number -> struct source_file */
    ARRAY(struct variable *) variables;
    ARRAY(struct function *) functions;
    ARRAY(char *) strings;
    ARRAY(void *) copies;
    uint64_t placed_bytes, decoded_bytes;
    const struct variable *reserved_shared; /* the system's part of shared memory, once named */
    bool runs_in_step; /* its target is older than sm_70, so a warp's lanes do */
};

static inline uint64_t function_address(const struct function *function)
{
    return FIRST_FUNCTION_ADDRESS + (uint64_t)function->number * FUNCTION_SPACING;
}

/* The module owns the results. */
struct variable *module_add_variable(struct ptx_module *module,
                                     const struct ptx_declaration *declaration,
                                     enum ptx_space space);
const char *module_keep_string(struct ptx_module *module, char *string);
const void *module_keep(struct ptx_module *module, const void *bytes, size_t size);

/* Reads a module variable's declaration after its state space, and places and initialises it. */
bool module_read_variable(struct ptx_module *module, struct ptx_lexer *lexer, enum ptx_space space,
                          bool is_external, ptx_placer place, void *context, struct error *error);

/* Reads a .file directive's operands. */
bool module_read_file(struct ptx_module *module, struct ptx_lexer *lexer);

/* Never fails: what cannot be decoded becomes an instruction that reports it when reached. */
void function_decode(struct ptx_module *module, struct function *function);
void function_rank(struct function *function);

/* Decodes all that the kernel can call, and lays out its shared memory. */
void kernel_prepare(struct ptx_kernel *kernel);

/* The first thing that the kernel might reach and that cannot be run, to be freed; or NULL. */
char *kernel_lack(struct ptx_kernel *kernel);
