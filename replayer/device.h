/*
 * What the engine asks of a device. Addresses and handles are the recorded ones, and every number
 * comes from the trace, so a device checks them. A device writes what it finds to the report.
 */
#pragma once

#include "base/ranges.h"
#include "replayer/report.h"
#include "replayer/watch.h"
#include "schema/api/lines.h"
#include "schema/failure.h"
#include "schema/operator.h"
#include "schema/streams.h"

/*
 * A module has its own variables on each card, and fresh ones after a reset. So what devices get as
 * a module is one such instance: the recorded id, with the card and the resets above it.
 */
static inline uint64_t recorded_module(uint64_t instance)
{
    return instance & UINT32_MAX;
}

/* A module's variable whose address the job asked for. */
struct located_variable {
    uint64_t module, address, size;
    char *name;
};

/* One process's replay. The engine fills in all but the first three fields. */
struct replay {
    const struct trace *trace;
    const struct trace_process *process;
    struct report *report;
    struct failure failure;
    ranges footprint;    /* every address that is ever allocated */
    ranges arenas;       /* those that are ever mapped as virtual memory */
    struct map remapped; /* the calls that made memory which is mapped more than once */
    ARRAY(struct located_variable) variables;
    struct map host_addresses; /* that library calls were given in place of a card's */
    bool has_peers;            /* the job let some card use another's memory */
    bool has_captures;
    struct lender *lender; /* of PTX; may be NULL */
    bool job_succeeded;
    uint64_t last_library_work; /* the call */
    /* A device sets this when the trace is damaged; the replay then ends with `error`. */
    bool broken;
    struct error error;
    bool stopped;        /* by a device that cannot go on */
    struct watch *watch; /* ends the replay when its time is up; may be NULL */
    uint32_t until;      /* the first event that is not to be taken, or NO_EVENT */
    uint32_t position;   /* the event that is being taken; afterwards, the first that was not */
};

/* An address, or an offset into a module's variable. */
struct place {
    bool on_device;
    uint64_t address;
    uint64_t module;
    const char *variable;
};

struct copy {
    struct place to, from;
    struct lines lines;
    uint64_t payload; /* the source's lines, packed, if they were saved; else 0 */
};

struct fill {
    uint64_t address, count;
    uint32_t value;
    unsigned width;
};

struct launch {
    uint64_t module;
    const char *kernel; /* mangled */
    uint32_t grid[3], block[3];
    uint32_t shared_bytes;
    uint32_t cluster[3]; /* zeros unless the launch gave one */
    bool cooperative;
    const uint8_t *tuning; /* unaligned struct api_tuning */
    size_t tuning_count;
    const uint8_t *parameters;
    size_t parameter_bytes;
};

enum ordering {
    ORDER_RECORD_EVENT,
    ORDER_WAIT_EVENT,
    ORDER_FINISH_EVENT,
    ORDER_FINISH_STREAM,
    ORDER_FINISH_DEVICE,
};

struct snapshot {
    uint64_t call, address, size, payload;
    bool is_input; /* written by the host, so there is nothing to compare it with */
};

static inline uint64_t memory_moment_of(const struct trace_event *event)
{
    struct cursor body = event_body(event);
    take_number(&body);
    return take_number(&body);
}

/* Reads a RECORD_MEMORY. */
static inline struct snapshot snapshot_of(const struct trace_event *event)
{
    struct cursor body = {event->body, event->body + event->size, false};
    struct snapshot snapshot = {.call = take_number(&body)};
    snapshot.is_input = take_number(&body);
    snapshot.address = take_number(&body);
    snapshot.size = take_number(&body);
    snapshot.payload = take_number(&body);
    return snapshot;
}

enum tensor_change {
    TENSOR_MADE,  /* a block, at its rounded size */
    TENSOR_SIZED, /* the size that was asked for */
    TENSOR_FREED,
    TENSORS_LOST, /* records were dropped, so no block can be trusted */
};

/* What a framework's allocator did inside the job's allocations. */
struct tensor_event {
    enum tensor_change change;
    uint64_t address, size, stack;
    uint64_t after_call;
    bool during_capture;
};

/* The call behind an operation. One that failed is passed on too, so a device can say why. */
struct origin {
    const struct call *call;
    const struct stream *stream;
    uint64_t card; /* the thread's current one */
};

struct device;

/* All but `library` may be NULL. */
struct device_operations {
    void (*begin)(struct device *device);
    void (*allocate)(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                     bool host_visible);
    void (*release)(struct device *device, struct origin origin, uint64_t address, uint64_t size);
    /*
     * Follows allocate() for memory that is mapped more than once, at a time or in turn. All the
     * ranges with one `memory` show the same bytes, from their start.
     */
    void (*share)(struct device *device, struct origin origin, uint64_t memory, uint64_t address,
                  uint64_t size);
    void (*locate)(struct device *device, struct origin origin,
                   const struct located_variable *variable);
    void (*copy)(struct device *device, struct origin origin, const struct copy *copy);
    void (*fill)(struct device *device, struct origin origin, const struct fill *fill);
    void (*launch)(struct device *device, struct origin origin, const struct launch *launch);
    void (*order)(struct device *device, struct origin origin, enum ordering ordering,
                  uint64_t event);
    void (*set_limit)(struct device *device, struct origin origin, uint64_t limit, uint64_t value);
    void (*library)(struct device *device, struct origin origin);
    /*
     * A launch, a copy, a fill or a library call was captured, and does not run now. It comes again
     * at each launch of its graph (see graph_node_call()), between the next two operations. By then
     * its descriptors and tensors may be gone.
     */
    void (*keep)(struct device *device, struct origin origin);
    void (*enter_node)(struct device *device, struct origin origin);
    void (*leave_node)(struct device *device);
    void (*restore)(struct device *device, const struct snapshot *snapshot);
    void (*tensor)(struct device *device, const struct tensor_event *event);
    /* The host may have written to pinned and managed memory since the last such notice. */
    void (*host_wrote)(struct device *device);
    /* The stream calls the host back once it has got so far. */
    void (*host_function)(struct device *device, struct origin origin);
    /* Something ran that cannot be replayed, and may have written, allocated or freed anything. */
    void (*lose_track)(struct device *device);
    /* The same, but it can only have written. Without this one, lose_track() is used. */
    void (*forget_memory)(struct device *device);
    /* The launches of that thread belong to a framework's operator, until it is left. */
    void (*enter_operator)(struct device *device, const struct operator_call *call);
    void (*leave_operator)(struct device *device, uint64_t serial);
    void (*end)(struct device *device);
};

struct device {
    const struct device_operations *operations;
    struct replay *replay;
};
