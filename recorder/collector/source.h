/* Drains one process's rings. The job can scribble on them, so their contents are not trusted. */
#pragma once

#include "recorder/collector/bulk.h"
#include "recorder/collector/error_output.h"
#include "recorder/collector/watchdog.h"

struct source {
    struct session_header *header;
    struct slot *slot;
    struct writer *writer;
    struct window *window;
    int64_t process;
    uint8_t *block; /* records that have not been written yet */
    size_t block_size;
    struct bulk bulk;
    struct error_output error_output;
    struct watchdog watchdog;
    bool any_failure;
};

struct source *source_open(struct session_header *header, struct slot *slot, pid_t pid,
                           int64_t process, struct writer *writer, struct window *window);

/* Returns whether there was enough to make it worth looking again at once. */
bool source_drain(struct source *source);

/* Gives the writer the records that have been drained so far. */
void source_flush(struct source *source);

/* Adds a short record of the collector's own after those that have been drained. */
void source_add_record(struct source *source, enum record_type type, const uint8_t *body,
                       size_t size);

/* Flushes at the process's end, with a gap for what it dropped last. */
void source_finish(struct source *source);
void source_close(struct source *source);
