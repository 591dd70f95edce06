/*
 * A device that writes C where another would act. Every name in the program is made from numbers
 * and from the API tables; a text from the trace goes only into a comment or a string literal.
 */
#pragma once

#include <stdio.h>

#include "replayer/device.h"
#include "replayer/reissue.h"
#include "replayer/wording.h"

/* A short piece of C. */
struct expression {
    char text[112];
};

/* Bytes in data.bin. */
struct saved {
    uint64_t offset, period; /* the payload repeats its first `period` bytes */
    bool has_pointers;
};

struct program {
    struct device device;
    const char *folder;
    const struct finding *cause; /* NULL if none was found */
    struct map guilty;           /* the calls of the findings that can have led to the failure */
    bool uses[API_LIBRARY_COUNT];

    /* A function is held back until its end, so that what it declares can come before it. */
    FILE *source, *body;
    char *body_text;
    size_t body_size, statements, functions;
    struct text statement; /* its last line so far */
    uint64_t last_commented, last_node;
    bool has_cause;     /* the cause's call has been written */
    bool has_noticer;   /* and the one that reported the device's failure */
    uint64_t last_work; /* the call */
    bool has_lost_track;
    int write_error; /* the first errno */

    FILE *data;
    uint64_t data_size;
    struct map data_offsets; /* plus 1, by a digest of the bytes */

    struct saved upload; /* the last copy's payload */
    bool has_upload;

    bool has_card;
    uint64_t card;
    struct map captured; /* the library calls that have a graph of their own */
    struct map cards, streams, events, modules, host_cells, prototypes;
    /* The word is a buffer's number. A freed one stays until its addresses are used again. */
    ranges buffers;
    struct map placed_arenas, host_visible; /* by a buffer's number */
    uint64_t serial;

    struct reissuer reissuer;
    struct map objects; /* struct object, by the handle that the reissuer was given for it */
};

static inline struct program *program_of(struct device *device)
{
    return (struct program *)device;
}

/* source.c */

PRINTF_LIKE(1) struct expression expression_of(const char *format, ...);

/* NULL, with `write_error` set, on failure. */
FILE *program_create_file(struct program *program, const char *name);
void program_close_file(struct program *program, FILE *file);

/* Writes any text after `lead`, wrapped. It cannot end a comment or steer a terminal. */
void write_prose(FILE *file, const char *lead, const char *text);

PRINTF_LIKE(2) void source_declare(struct program *program, const char *format, ...);
PRINTF_LIKE(2) void source_comment(struct program *program, const char *format, ...);
PRINTF_LIKE(2) void source_line(struct program *program, const char *format, ...);

/* Says where the job made the call, and whether it is the cause. Comes before its statements. */
void source_introduce(struct program *program, const struct call *call);

/* A checked call, in pieces. Lines are broken between the pieces. `call` may be NULL. */
void statement_begin(struct program *program, const struct call *call);
PRINTF_LIKE(2) void statement_add(struct program *program, const char *format, ...);
void statement_add_string(struct program *program, const char *bytes, size_t size);
void statement_break(struct program *program);
void statement_end(struct program *program);

/* The same in one piece. */
PRINTF_LIKE(3)
void statement(struct program *program, const struct call *call, const char *format, ...);

/* Notes in the program and in the report that something is missing. */
PRINTF_LIKE(3)
void source_omit(struct program *program, const struct call *call, const char *format, ...);

void source_write_main(struct program *program);

/* data.c */

/* Adds a payload that is to lie at `address` to data.bin. False if it is not in the trace. */
bool data_save_payload(struct program *program, uint64_t payload, uint64_t size, uint64_t address,
                       struct saved *saved);
uint64_t data_save_bytes(struct program *program, const uint8_t *bytes, size_t size);
void data_close(struct program *program);

/* places.c: each writes what must come first, so none may be called inside a statement. */

void program_use_card(struct program *program, uint64_t card);
struct expression program_stream(struct program *program, struct origin origin);
struct expression program_event(struct program *program, struct origin origin, uint64_t event,
                                bool is_recorded);

/* These two write nothing. */
const struct range *program_buffer_at(const struct program *program, uint64_t address);
struct expression program_pointer(const struct program *program, uint64_t address);

/* Gives the number of a new buffer at the job's address. */
uint64_t program_place(struct program *program, uint64_t address, uint64_t size);

/* transfers.c */

void program_allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                      bool host_visible);

/* Whether the address lies among mappings that form one buffer, which is then allocated once. */
bool program_provide_arena(struct program *program, uint64_t card, uint64_t address);
void program_release(struct device *device, struct origin origin, uint64_t address, uint64_t size);
void program_locate(struct device *device, struct origin origin,
                    const struct located_variable *variable);
void program_copy(struct device *device, struct origin origin, const struct copy *copy);
void program_fill(struct device *device, struct origin origin, const struct fill *fill);
void program_restore(struct device *device, const struct snapshot *snapshot);

/* kernels.c */

/* The number in its name, or 0 if its code is not in the trace. */
uint64_t program_module(struct program *program, const struct call *call, uint64_t instance);
void program_launch(struct device *device, struct origin origin, const struct launch *launch);
void program_free_modules(struct program *program);

/* library.c */

void program_library(struct device *device, struct origin origin);
void program_keep(struct device *device, struct origin origin);

/* companions.c: support.h, build.sh and README.txt. */

void program_write_companions(struct program *program, const struct report *verdict);
