/*
 * Reads a trace. The file is untrusted: texts may hold any bytes, and numbers any value.
 * Everything that is handed out belongs to the trace and lives until trace_close().
 */
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/error.h"
#include "base/map.h"
#include "schema/api/api.h"
#include "schema/damage.h"
#include "schema/record.h"

struct trace_fact {
    char *name, *value;
};

struct trace_device {
    int64_t ordinal, sm, memory;
    char *name, *uuid;
};

struct trace_library {
    int64_t pid;
    bool loaded; /* else it was looked for, with or without success */
    char *path, *real_path;
};

struct trace_argument {
    char *name, *type;
    enum api_kind kind;
    uint8_t position; /* where a call keeps its value */
};

/* A function as the trace describes it, tied by name to this build's row. */
struct trace_function {
    char *name;
    enum api_library library;
    const struct api_function *row; /* the unlisted row, where this build has none that fits */
    unsigned argument_count;
    struct trace_argument arguments[API_MAX_ARGUMENTS];
};

struct trace_constant {
    char *type, *name;
    int64_t value;
    struct trace_constant *next; /* with the same key */
};

/* A text that is not known is empty. */
struct trace_frame {
    uint64_t id;
    const struct trace_frame *caller;
    unsigned depth; /* 0 for an outermost one */
    bool is_native;
    uint32_t line;
    uint64_t address; /* in `object`, as that was linked */
    char *function;   /* mangled */
    char *file, *object;
};

/* The end of a standard error, and what was seen in it. Each is NULL where there was none. */
struct trace_stderr {
    char *tail;
    char *exception; /* the last: "TYPE: the message's first line" */
    char *assertion; /* the first line that a device printed for one */
};

/* A record, at its place in the order in which they were written. */
struct trace_event {
    const uint8_t *body;
    uint32_t call; /* an index, for entries and exits */
    unsigned type : 8, size : 24;
};

#define NO_EVENT UINT32_MAX

struct trace_span {
    uint64_t number;
    uint32_t enter, exit; /* indices of events */
    uint32_t stack;
};

struct trace_process {
    int64_t id, pid, parent_pid;
    int64_t call_count, dropped, block_count; /* as the collector counted them */
    char *program;
    ARRAY(struct trace_fact) facts;
    ARRAY(struct trace_device) devices;
    struct map modules; /* payload ids, by module */
    struct map frames;  /* by id; see stack.h */
    struct trace_stderr error_output;
    int64_t cudnn_version; /* 0 when it is not known */
    /* Filled by trace_load_calls(). */
    ARRAY(struct trace_event) events;
    ARRAY(struct trace_span) calls;
    bool is_damaged;
    uint32_t first_damage; /* the event that stands for the first lost block */
};

struct payload_editor {
    void (*edit)(struct payload_editor *editor, uint64_t payload, uint64_t offset, uint8_t *bytes,
                 size_t size);
};

struct trace {
    struct sqlite3 *database;
    char *path;
    int format;
    bool complete, emulated, exact;
    ARRAY(struct trace_fact) meta;
    ARRAY(struct trace_process) processes;
    ARRAY(struct trace_library) libraries;
    struct trace_stderr other_output; /* from processes that had made no CUDA call */
    struct map functions;             /* by id */
    struct map constants;             /* by a hash of type and value */
    ARRAY(uint8_t *) blocks;
    struct damage *damage; /* grows as damaged parts are met */
    /* May be NULL. It changes each chunk of saved bytes as it is read; the file stays as it is. */
    struct payload_editor *editor;
};

/* Reads all but the calls and the memory. */
struct trace *trace_open(const char *path, struct error *error);
void trace_close(struct trace *trace);

/*
 * Reads and checks every record, so that decoding a call cannot fail afterwards. A damaged block is
 * left out, if damage is tolerated.
 */
bool trace_load_calls(struct trace *trace, struct error *error);

/* The same for some records of one process, which stay the caller's. */
bool trace_index_records(const struct trace *trace, struct trace_process *process,
                         const uint8_t *records, size_t size);

/* These give NULL for what the trace lacks. */
const char *trace_meta(const struct trace *trace, const char *name);
const char *trace_fact(const struct trace_process *process, const char *name);
const char *trace_constant(const struct trace *trace, const char *type, int64_t value);

int64_t trace_meta_number(const struct trace *trace, const char *name);
int64_t trace_fact_number(const struct trace_process *process, const char *name, int64_t if_absent);
struct trace_process *trace_process(const struct trace *trace, int64_t id);

/* The loaded library whose file name starts so, in that process or, for NULL, in any. */
const struct trace_library *trace_loaded(const struct trace *trace,
                                         const struct trace_process *process, const char *prefix);

static inline struct cursor event_body(const struct trace_event *event)
{
    return (struct cursor){event->body, event->body + event->size, false};
}
