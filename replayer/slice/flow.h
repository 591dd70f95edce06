/*
 * A process's data flow: the memory that each operation of the engine may read and write. Nothing
 * is run to find it, and no saved memory is read.
 */
#pragma once

#include "replayer/cpu/math/layout.h"
#include "replayer/device.h"

/* Each module's variable has a slot of addresses of its own here, above all memory. */
#define FLOW_VARIABLES (UINT64_C(1) << 62)
#define FLOW_SLOT_BYTES (UINT64_C(1) << 36)
#define FLOW_EVERYTHING (UINT64_C(1) << 63) /* the size of an access that may lead anywhere */

enum flow_use {
    FLOW_READS = 1 << 0,
    FLOW_WRITES = 1 << 1,
    FLOW_REPLACES = 1 << 2, /* it writes every byte, so what was there does not matter */
};

/* With no use, the memory need only be there. */
struct flow_access {
    uint64_t address, size;
    unsigned use;
};

enum step_kind {
    STEP_ALLOCATE,
    STEP_RELEASE,
    STEP_TENSOR, /* a framework's allocator made, sized or freed a block */
    STEP_OPERATOR,
    STEP_LOSS, /* anything may have been written */
    STEP_SNAPSHOT,
    STEP_COPY,
    STEP_FILL,
    STEP_LAUNCH,
    STEP_LIBRARY, /* only the calls that queue work */
};

struct flow_step {
    enum step_kind kind;
    uint32_t event;
    uint64_t call;      /* as the job knows it; 0 for none */
    uint64_t node_call; /* for a graph's node, the call that set it up; else 0 */
    size_t first_access;
    uint32_t access_count;
    uint32_t within; /* the operator that it is part of, as its step plus one; or 0 */
    uint32_t stream; /* its index */
    bool is_opaque;  /* a kernel without PTX, which the CPU cannot run */
    bool is_input;   /* a saved input, which replaces memory even if its payload is absent */

    uint64_t payload; /* of a snapshot or an upload */
    double multiplications;
};

struct flow_variable {
    uint64_t module;
    char *name;
};

/* An argument of a call that points to device memory. */
struct flow_operand {
    char name[48];
    uint64_t address;
    struct layout layout; /* bytes to the end of the buffer, unless a descriptor says more */
    bool is_typed;
};

struct flow {
    const struct trace *trace;
    ARRAY(struct flow_step) steps;
    ARRAY(struct flow_access) accesses;
    ARRAY(struct flow_variable) variables; /* by slot */
    /* As they were where the survey ended. */
    ranges live, tensors;
    ARRAY(struct flow_operand) operands; /* of the call that was asked about */
    /* If not 0, the steps end part of the way through this event, and so does a replay. */
    uint32_t unfinished_event;
};

/*
 * Surveys the process as far as `replay->until`, and lists the operands of call `described`, if
 * that is not 0. False when the trace is damaged or the time is up. Free the flow either way.
 */
bool flow_survey(struct flow *flow, struct replay *replay, uint64_t described);
void flow_free(struct flow *flow);

/* The first step at that event or after it. */
size_t flow_step_at(const struct flow *flow, uint32_t event);

/* Drops a step and all that follow it, which must be of one event. */
void flow_end_before(struct flow *flow, size_t step);

/* The tensor or else the live allocation that holds an address; its size is 0 if there is none. */
struct range flow_buffer_at(const struct flow *flow, uint64_t address);

/* NULL for an address of ordinary memory. */
const struct flow_variable *flow_variable_at(const struct flow *flow, uint64_t address);

/* Whether it is queued on a stream. */
static inline bool step_is_work(const struct flow_step *step)
{
    return step->kind >= STEP_COPY;
}

static inline bool step_runs_kernels(const struct flow_step *step)
{
    return step->kind >= STEP_LAUNCH;
}

#define EACH_ACCESS(access, flow, step)                                                            \
    for (const struct flow_access *access =                                                        \
             (step)->access_count ? (flow)->accesses.items + (step)->first_access : NULL;          \
         access && access < (flow)->accesses.items + (step)->first_access + (step)->access_count;  \
         access++)
