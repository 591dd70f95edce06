/* One recorded call, decoded. It points into its trace. */
#pragma once

#include "schema/trace.h"

struct value {
    bool present;
    uint32_t size;        /* of `bytes` */
    uint64_t word;        /* a number, an address, or a double's bits */
    const uint8_t *bytes; /* NULL for a word */
};

struct call {
    const struct trace *trace;
    const struct trace_process *process;
    const struct trace_function *function;
    const struct api_function *row;
    struct trace_span span;
    uint64_t number, parent; /* a parent of 0 is none */
    uint64_t thread;
    uint64_t start_ns, end_ns; /* since the recording began */
    unsigned flags;            /* enum call_flag */
    bool returned;
    int64_t status;
    char other_name[128]; /* for a function that has no row, or a stand-in */
    /* In the row's order, and then those that only the trace describes. */
    struct value values[2 * API_MAX_ARGUMENTS];
};

/* False only while trace_load_calls() is still checking the records. */
bool call_decode(const struct trace *trace, const struct trace_process *process, size_t index,
                 struct call *call);

/* The index of the call with that number, or SIZE_MAX. */
size_t call_index(const struct trace_process *process, uint64_t number);
bool call_find(const struct trace *trace, const struct trace_process *process, uint64_t number,
               struct call *call);

/* Replaces a call with the one that the job itself made. */
void call_to_outermost(struct call *call);

/*
 * A delegated call is replayed through a child with the same action. Such a stand-in takes its
 * parent's number and name here, since that is the call that the job made.
 */
void call_take_identity(struct call *call);
bool call_find_stand_in(const struct call *call, struct call *child);
bool call_has_stand_in(const struct call *call);

const char *call_name(const struct call *call);
bool call_failed(const struct call *call);
bool call_succeeded(const struct call *call);

/* Never NULL: a role or a name that the call lacks gives a value that is not present. */
const struct value *call_value(const struct call *call, enum api_role role);
const struct value *call_named(const struct call *call, const char *name);
uint64_t call_word(const struct call *call, enum api_role role);

/* The same, in the form that box_of() and transfer_of() take. */
static inline uint64_t call_word_of(const void *call, enum api_role role)
{
    return call_word(call, role);
}

/* Whether a copy's own name or direction says that its ROLE_TO or ROLE_FROM is device memory. */
bool call_says_on_device(const struct call *call, enum api_role side);

/* The text in that role, for the caller to free; NULL if there is none. */
char *call_text(const struct call *call, enum api_role role);

/* Copies up to `capacity` 32-bit items, zeroes the rest, and gives how many were there. */
size_t value_items(const struct value *value, void *items, size_t capacity);
double value_real(const struct value *value);

/* The bytes of an array or of a typed value. What makes no sense comes as KIND_BYTES. */
struct elements {
    enum api_kind kind;
    unsigned width;
    size_t count;
    const uint8_t *bytes;
};

struct elements value_elements(const struct value *value, enum api_kind kind, unsigned width);

static inline uint64_t elements_word(struct elements elements, size_t index)
{
    return api_read_word(elements.bytes + index * elements.width, elements.kind, elements.width);
}

struct status_name {
    char text[96];
};

enum {
    FIRST_CUDNN_9 = 90000
};

/* cuDNN's names depend on its version; 0 stands for the newest. */
struct status_name status_name(const struct trace *trace, enum api_library library,
                               int64_t cudnn_version, int64_t status);
struct status_name call_status(const struct call *call);
