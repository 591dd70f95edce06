/*
 * Writes a new trace from pieces of another. Calls, payloads and stacks keep their numbers, and
 * bring along what they name. After the first failure nothing is done, and rewrite_close() says
 * why.
 */
#pragma once

#include <sqlite3.h>

#include "replayer/device.h"
#include "schema/writer.h"

/* One row of a plain table on its way. */
struct row {
    const char *table;
    sqlite3_stmt *source;
    sqlite3_stmt *insertion; /* a column's parameter is its index plus one, and starts as NULL */
};

struct rewrite;

/* Each may be NULL, to take things as they are. */
struct rewrite_rules {
    /* False leaves the argument out. Bytes that it puts in the value must last until the next. */
    bool (*edit_argument)(struct rewrite *rewrite, const struct call *call,
                          const struct api_argument *argument, struct value *value);
    /* Replaces an image, like realloc. NULL leaves the module out. */
    uint8_t *(*edit_image)(struct rewrite *rewrite, uint8_t *image, size_t *size);
    /* Fills in the insertion. False leaves the row out. */
    bool (*edit_row)(struct rewrite *rewrite, const struct row *row);
    /* False leaves the payload out, so its bytes are unknown. */
    bool (*takes_payload)(struct rewrite *rewrite, uint64_t payload);
    bool drops_stacks, blanks_frames, drops_programs;
};

struct rewrite {
    const struct trace *trace;
    const struct rewrite_rules *rules;
    const struct trace_process *process;
    char *path;
    struct writer *writer;
    ARRAY(uint8_t) block;
    struct map payloads, frames, modules, calls; /* that were written, or are to be */
    uint64_t last_payload, uncommitted_bytes;
    bool failed;
    struct error error;
};

/* Whatever was at `path` is replaced by a fresh file. With NULL for `rules`, nothing is edited. */
void rewrite_open(struct rewrite *rewrite, const struct trace *trace, const char *path,
                  const struct rewrite_rules *rules);

/* Records go to this process until the next. */
void rewrite_process(struct rewrite *rewrite, const struct trace_process *process);

/* Takes a record with all that it names. One of a type that is not known here goes as it is. */
void rewrite_event(struct rewrite *rewrite, const struct trace_event *event);
void rewrite_numbers(struct rewrite *rewrite, enum record_type type, const uint64_t *numbers,
                     size_t count);

/* Writes saved memory as an input, which replay restores and compares with nothing. */
void rewrite_input(struct rewrite *rewrite, struct snapshot snapshot);

/* A RECORD_VARIABLE. */
struct saved_variable {
    uint64_t call, module, size, payload;
    struct cursor name;
};

struct saved_variable saved_variable_of(const struct trace_event *event);
void rewrite_variable(struct rewrite *rewrite, struct saved_variable variable);

typedef bool (*payload_source)(void *context, uint64_t offset, uint8_t *bytes, size_t size);

/* Gives its id. `source` is asked for a chunk at a time. */
uint64_t rewrite_new_payload(struct rewrite *rewrite, uint64_t size, payload_source source,
                             void *context);

/* Adds the code, the stacks and the plain tables. `marks` are further rows of `meta`. */
bool rewrite_close(struct rewrite *rewrite, const struct trace_fact *marks, size_t mark_count,
                   struct error *error);

/* rewrite_tables.c */

bool rewrite_tables(struct rewrite *rewrite, const struct trace_fact *marks, size_t mark_count);
void row_copy_column(const struct row *row, int column);
