/*
 * Writes an import's calls. The latest ones are held back, since a log gives a call's status in a
 * later entry, after those of the calls that cuDNN made inside it.
 */
#pragma once

#include "base/ranges.h"
#include "importer/entry.h"
#include "importer/import.h"
#include "schema/imported.h"

enum {
    HELD_CALLS = 1024,
    MAX_PROCESSES = 512,
};

typedef ARRAY(uint8_t) byte_array;

struct log_process {
    int64_t id, version;
    uint64_t handle;
    ranges buffers;
    byte_array block;
    bool has_failure;
};

struct log_call {
    const struct api_function *row;
    struct log_process *process;
    uint64_t number, thread, time;
    unsigned flags;
    int64_t status;
    char *message;
    bool has_traceback;
    byte_array inputs, outputs;
};

struct output {
    struct writer *writer;
    struct import_summary *summary;
    struct trace_numbers used; /* before the import */
    struct map processes;      /* by pid */
    struct map made;           /* stand-in descriptors, by what they hold */
    struct map payloads;       /* that have been written */
    struct log_call held[HELD_CALLS];
    uint64_t call_count, handle_count;
    size_t uncommitted;
    int64_t first_microseconds, seeded_chunk;
    bool has_loose_failure;
    /* Of the entry at hand. */
    struct log_process *process;
    uint64_t thread, time, line;
};

/* Makes the entry's process, thread and time the current ones. False if there are too many. */
bool output_enter(struct output *output, const struct entry *entry);

/* Writes what is held, and frees everything. */
void output_finish(struct output *output);

/* The result can be filled in until the next call is added. */
struct log_call *output_call(struct output *output, const struct api_function *row, unsigned flags);

/* A stand-in call that takes numbers only, one for each parameter. */
struct log_call *output_stand_in(struct output *output, const char *symbol, const uint64_t *words);

/* This thread's latest logged call of that function, if it is still held. */
struct log_call *output_latest(struct output *output, const struct api_function *row);

void log_call_number(struct log_call *call, unsigned position, uint64_t number);
void log_call_bytes(struct log_call *call, unsigned position, const void *bytes, size_t size);

/* False if this cuDNN has no status of that name. */
bool log_call_set_status(struct log_call *call, const char *name);

uint64_t output_new_handle(struct output *output);

/* The process's one cudnnHandle_t, which stands in for all that the job had. */
uint64_t output_cudnn_handle(struct output *output);

/* The descriptor that was made for a key in this process, or 0. Old ones are forgotten. */
uint64_t output_recall(struct output *output, uint64_t key);
void output_remember(struct output *output, uint64_t key, uint64_t handle);

/* Says what the log lacks at a line. */
__attribute__((format(printf, 3, 4))) void output_gap(struct output *output, uint64_t line,
                                                      const char *format, ...);

/* A failure that the log ties to no call. The first one is kept. */
__attribute__((format(printf, 3, 4))) void
output_loose_failure(struct output *output, uint64_t line, const char *format, ...);

void output_name_format(struct output *output, const char *name);

static inline const char *status_type_of(const struct log_process *process)
{
    return process->version && process->version < FIRST_CUDNN_9 ? "cudnnStatus_t@8"
                                                                : "cudnnStatus_t";
}
