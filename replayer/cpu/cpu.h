/* The CPU device's state, and what its files share. */
#pragma once

#include "replayer/cpu/device.h"
#include "replayer/cpu/model.h"
#include "replayer/cpu/ptx/ptx.h"
#include "replayer/wording.h"
#include "schema/graphs.h"

enum write_kind {
    WRITE_UPLOAD,
    WRITE_COPY,
    WRITE_FILL,
    WRITE_KERNEL,  /* somewhere in the span */
    WRITE_LIBRARY, /* or a kernel that wrote all of it */
};

/* Kept so that a bad value can be traced to the call that put it there. */
struct write {
    enum write_kind kind;
    uint64_t call, address, size;
    uint64_t source; /* of a copy */
    uint64_t node;   /* see graph_node_number() */
};

/* The reference's own bytes for `size` opaque bytes of the job's. */
struct reserve {
    uint64_t address, size, own_size;
    uint8_t *bytes;
};

struct cpu {
    struct device device;
    struct replay *replay;
    struct map *refusals;
    struct memory *memory;
    struct map modules; /* by id */
    struct model model;
    ARRAY(struct reserve) reserves;
    ARRAY(struct expectation *) expectations; /* of the last library call */
    bool inputs_are_finite;                   /* of that call */
    ARRAY(struct write) writes;
    struct map lingering;                 /* the addresses of such tensor blocks */
    ARRAY(struct violation *) violations; /* see operators.c */
    struct inspection *inspection;        /* see checks/; NULL when calls are only skimmed */
    struct cpu_graphs *graphs;            /* these two are NULL until they are needed */
    struct cpu_sharing *sharing;
    uint64_t next_variable_address;
    bool forgot_memory; /* so a module's variables may have changed since it was loaded */
    bool lost_track;    /* so the job may have memory that is not known here */
};

/* device.c */

PRINTF_LIKE(4)
void cpu_refuse(struct cpu *cpu, const struct call *call, const char *kind, const char *format,
                ...);

/* Adds an allocation. What it overlaps gives way, as an unloaded module's variables must. */
struct allocation *cpu_add(struct cpu *cpu, uint64_t address, uint64_t size,
                           enum allocation_kind kind);

/* The live allocation that holds the whole range, or NULL. */
struct allocation *cpu_holder(const struct cpu *cpu, uint64_t address, uint64_t size);

/* Makes an allocation's bytes unknown, unless it is one of the compiler's own constants. */
void cpu_forget(struct allocation *allocation);

/* The same for the tensor or else the allocation that holds an address, if there is one. */
void cpu_forget_at(struct cpu *cpu, uint64_t address);

void cpu_forget_all(struct cpu *cpu);

void cpu_note_write(struct cpu *cpu, const struct call *call, enum write_kind kind,
                    uint64_t address, uint64_t size, uint64_t source);

/* transfers.c */

void cpu_copy(struct device *device, struct origin origin, const struct copy *copy);
void cpu_fill(struct device *device, struct origin origin, const struct fill *fill);

/* snapshots.c */

void cpu_restore(struct device *device, const struct snapshot *snapshot);

/* modules.c */

struct cpu_module {
    struct ptx_module *ptx; /* NULL when it cannot be run; `problem` says why */
    struct error problem;
    bool ran_other_code;    /* the card ran machine code for another architecture than the PTX's */
    bool is_for_newer_card; /* the job's card could not have run this PTX */
    bool is_borrowed;       /* its PTX is another build's */
    bool suits_no_card;     /* the job's card could run none of its entries */
    char targets[256];
    ARRAY(uint64_t) variables; /* their addresses */
};

struct cpu_module *cpu_module(struct cpu *cpu, uint64_t id);
void cpu_free_module(void *module);

/* kernels.c */

void cpu_launch(struct device *device, struct origin origin, const struct launch *launch);

/* faults.c */

void cpu_report_fault(struct cpu *cpu, const struct call *call, const struct launch *launch,
                      const struct kernel_layout *layout, const struct ptx_result *result,
                      const struct ptx_checks *checks);

/* phrases.c */

struct phrase cpu_call_phrase(const struct cpu *cpu, uint64_t number);
/* `node` is from graph_node_number(). */
struct phrase cpu_work_phrase(const struct cpu *cpu, uint64_t number, uint64_t node);

bool buffer_is_on_kernel_heap(struct buffer buffer);

/* "the 1024-byte buffer at 0x7f00 from call 4 (cudaMalloc)", a tensor, or the variable's name. */
struct phrase cpu_buffer_phrase(const struct cpu *cpu, struct buffer buffer);

struct phrase cpu_variable_phrase(const char *name, uint64_t size, enum ptx_space space);

/* `is_whole` says that no thread was left uncounted. */
void cpu_add_thread_count(struct finding *finding, uint64_t threads, bool is_whole);

/* "call 9 (cudaFree)", or what freed a tensor. */
struct phrase cpu_freer_phrase(const struct cpu *cpu, struct buffer buffer);

/*
 * Follows an element back through the first `write_count` writes, to the call that wrote it, if
 * that is not before call `since`. Gives that call, or 0.
 */
uint64_t cpu_add_history(const struct cpu *cpu, struct finding *finding, uint64_t address,
                         uint64_t since, size_t write_count);

/* The earlier finding of that kind at that place, now counted as repeated; or NULL. */
struct finding *cpu_repeated(struct cpu *cpu, const struct call *call, const char *kind,
                             uint32_t line);

/* tensor_bounds.c */

void cpu_follow_tensor(struct device *device, const struct tensor_event *event);

/* Comes before a call's work. What another line of Python freed is no longer this call's to use. */
void cpu_settle_tensors(struct cpu *cpu, const struct call *call);

const struct trace_frame *cpu_allocation_stack(const struct cpu *cpu, struct buffer buffer);

/* Gives a finding the stacks that allocated the misused buffer, and that freed it. */
void cpu_add_buffer_stacks(const struct cpu *cpu, struct finding *finding, struct buffer buffer);

/* operators.c */

void cpu_enter_operator(struct device *device, const struct operator_call *call);
void cpu_leave_operator(struct device *device, uint64_t serial);
void cpu_note_operator_launch(struct cpu *cpu, const struct call *call, const char *kernel);
void cpu_report_operators(struct device *device);

/* library.c */

void cpu_library(struct device *device, struct origin origin);

/* Judges the call's arguments, and gives the model's operation for it, or NULL. */
struct operation *cpu_library_follow(struct cpu *cpu, struct origin origin);
