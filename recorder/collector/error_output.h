/* Stores the tail of a standard error, with the last exception and device assertion seen in it. */
#pragma once

#include "recorder/session.h"
#include "schema/writer.h"

/* A zeroed one is ready. */
struct error_output {
    uint64_t scanned, stored; /* counts of bytes written, when that was last done */
    uint64_t stored_ns;
    char *exception, *assertion; /* kept after they have left the tail */
};

/*
 * Process 0 stands for all that had made no CUDA call. A chatty job's tail is not stored each time.
 * The last call frees what `output` holds.
 */
void error_output_follow(struct error_output *output, const struct stderr_tail *tail,
                         struct writer *writer, int64_t process, bool is_last);
