/* Declarations of PTX variables, registers and parameters, and the layout that they imply. */
#pragma once

#include "schema/image/image.h"
#include "schema/image/ptx_lexer.h"

#define PTX_MAX_VARIABLE_BYTES (UINT64_C(1) << 40)

struct ptx_declaration {
    uint32_t element_size; /* 1 for a predicate */
    uint32_t vector;       /* 1 unless .v2, .v4 or .v8 */
    uint32_t alignment;
    bool is_float;
    struct ptx_token name;
    uint64_t size; /* 0 for an array without a length */
};

struct ptx_parameter_list {
    ARRAY(struct kernel_parameter) parameters;
    uint32_t bytes;
};

/* Reads what lies between the state space and the name, as in `.align 8 .b8`. */
bool ptx_read_attributes(struct ptx_lexer *lexer, struct ptx_declaration *declaration);

/* Reads a name and its array lengths, after the attributes. */
bool ptx_read_declarator(struct ptx_lexer *lexer, struct ptx_declaration *declaration);

/* Reads a kernel's parameters in their parentheses, if any. The caller frees the array. */
bool ptx_read_kernel_parameters(struct ptx_lexer *lexer, struct ptx_parameter_list *list);

static inline uint64_t ptx_align(uint64_t offset, uint64_t alignment)
{
    return (offset + alignment - 1) & ~(alignment - 1);
}
