/* Turns entries into calls, by the API tables. */
#pragma once

#include "importer/output.h"

/* cuDNN's account of a failure. */
struct traceback {
    char status[80]; /* the outermost one's name; empty if there was only a warning */
    struct text reasons;
};

/* Takes an entry that is not nested yet. NULL unless it was a call. */
struct log_call *calls_take_entry(struct output *output, struct entry *entry);

/* The entry names the function and the thread. */
void calls_take_traceback(struct output *output, const struct entry *entry,
                          const struct traceback *traceback);
