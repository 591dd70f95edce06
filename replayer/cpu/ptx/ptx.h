/*
 * Runs PTX on the CPU, a warp at a time, inside a `struct memory`. The text is untrusted: no
 * kernel can reach the host's memory.
 *
 * In checked memory, each access is held to the allocation, tensor or variable that its pointer
 * came from, and unknown bytes spread to what is computed from them. In unchecked memory a kernel
 * faults only where a card would: outside all mapped memory, misaligned, or on an assertion.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "replayer/cpu/memory.h"
#include "schema/image/image.h"

struct ptx_checks;
struct ptx_module;
struct ptx_kernel;

/* Gives a module variable its memory: `size` bytes at `*address`, inside the result. */
typedef struct allocation *(*ptx_placer)(void *context, const char *name, uint64_t size,
                                         uint64_t alignment, enum allocation_kind kind,
                                         uint64_t *address);

/*
 * Takes over `text` (from malloc, NUL-terminated), even on failure. Places and initialises the
 * .global and .const variables; function bodies are decoded when first launched.
 */
struct ptx_module *ptx_load(char *text, size_t size, ptx_placer place, void *context,
                            struct error *error);

/* The variables' allocations stay with whoever placed them. */
void ptx_unload(struct ptx_module *module);

bool ptx_variable(const struct ptx_module *module, const char *name, uint64_t *address,
                  uint64_t *size);

/* NULL when the module has no such kernel. The module owns the result. */
struct ptx_kernel *ptx_find_kernel(struct ptx_module *module, const char *name);

struct ptx_kernel_facts {
    struct kernel_layout layout;
    uint32_t parameter_bytes;
    uint32_t static_shared_bytes;
    uint32_t max_threads;         /* from .maxntid or .reqntid, else 1024 */
    uint32_t required_cluster[3]; /* from .reqnctapercluster, else zeros */
    bool empty;                   /* the body does nothing but return */
};

struct ptx_kernel_facts ptx_kernel_facts(struct ptx_kernel *kernel);

struct ptx_launch {
    uint32_t grid[3], block[3];
    uint32_t dynamic_shared_bytes;
    uint32_t cluster[3];    /* in blocks; zeros for what the kernel itself asks, if anything */
    bool cooperative;       /* the grid may synchronise as a whole */
    const void *parameters; /* packed as the kernel's layout says */
    size_t parameter_bytes;
    uint64_t step_limit;           /* warp instructions that one block may run; 0 for no limit */
    struct ptx_checks *checks;     /* NULL for bounds alone; see checks/checks.h */
    const _Atomic bool *interrupt; /* another thread may set it to end the launch; may be NULL */
    /* Receives the text of printf (false) and of failed assertions (true). May be NULL. */
    void (*print)(void *context, bool is_error, const char *text, size_t size);
    void *context;
};

enum ptx_outcome {
    PTX_FINISHED,
    /* Faults. They rest on known bytes only. */
    PTX_OUT_OF_BOUNDS,
    PTX_MISALIGNED,
    PTX_USE_AFTER_FREE,
    PTX_ASSERTION,
    PTX_TRAP,
    /* The kernel could not be run or checked to its end; `detail` says why. */
    PTX_UNSUPPORTED, /* an instruction was reached that is lacking, or the text is malformed */
    PTX_UNDECIDED,   /* an address or a branch rested on unknown bytes */
    PTX_STUCK,       /* the step limit, or threads that wait for each other for ever */
    PTX_INTERRUPTED,
};

enum ptx_space {
    PTX_GLOBAL,
    PTX_SHARED,
    PTX_LOCAL,
    PTX_CONSTANT,
    PTX_PARAMETER,
};

extern const char *const ptx_space_names[];

struct ptx_place {
    const char *file; /* NULL without -lineinfo; the module owns it */
    uint32_t line;
};

/* The first fault, in block and thread order; else the first reason for not finishing. */
struct ptx_result {
    enum ptx_outcome outcome;
    char detail[512]; /* the assertion's condition, the lacking instruction, or the reason */
    uint32_t block[3], thread[3];
    /* The innermost line in the user's own code: inlined toolkit headers are skipped. */
    struct ptx_place place;
    uint32_t ptx_line;
    char instruction[128];

    struct {
        enum ptx_space space;
        bool is_write, is_free;
        uint64_t address;
        uint32_t size;
        /* What the pointer came from; `object_size` is 0 when that is not known. */
        uint64_t object_base, object_size;
        char object_name[256];         /* for a variable in any space */
        struct allocation *allocation; /* for global and constant memory */
        const struct tensor_block *tensor;
    } access;

    /* The element of global or constant memory that the bad offset or condition came from. */
    struct {
        bool present;
        uint64_t address;
        uint32_t size;
        uint64_t value;
        bool is_float;
    } source;
};

void ptx_run(struct ptx_kernel *kernel, struct memory *memory, const struct ptx_launch *launch,
             struct ptx_result *result);
