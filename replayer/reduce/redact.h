/*
 * Writes a trace that is fit to hand to a stranger. Only what is listed as safe is copied: a table,
 * a column, a key, a record or a text that this code does not know is left out.
 */
#pragma once

#include "replayer/reduce/rewrite.h"
#include "replayer/reduce/stand_ins.h"

enum reproduction {
    REPRODUCES,
    REPRODUCES_NOT,
    REPRODUCES_UNPROVEN, /* the finding stays, but it rests on the recorded status alone */
    REPRODUCES_NOTHING,  /* the trace had no finding */
};

struct redacted {
    struct goal goal;
    enum reproduction reproduction;
    const char *device; /* that the check ran on */
    kept_list kept;
    uint64_t kept_bytes, noise_bytes, zero_bytes, pointers;
    bool is_minimal;
    bool kept_host_arrays; /* the guilty call's labels */
};

struct redact_request {
    struct replay_options options; /* with a watch */
    const char *output;
    uint64_t seed;
    bool drops_code;
};

bool redact_trace(struct trace *trace, const struct redact_request *request,
                  struct redacted *redacted, struct error *error);
void redacted_free(struct redacted *redacted);

/* What this folder's redact_*.c files share. */

enum alias {
    ALIAS_FOLDER,
    ALIAS_FILE,
    ALIAS_CARD,
    ALIAS_KIND_COUNT,
};

struct redaction {
    struct rewrite rewrite;
    struct rewrite_rules rules;
    const struct redact_request *request;
    struct redacted *result;
    struct map aliases[ALIAS_KIND_COUNT]; /* numbers, by a hash of what they stand for */
    uint8_t *edited;                      /* the last argument that was changed */
};

/* redact_tables.c */
bool redact_row(struct rewrite *rewrite, const struct row *row);

/* redact_records.c */
bool redact_argument(struct rewrite *rewrite, const struct call *call,
                     const struct api_argument *argument, struct value *value);
void redact_event(struct rewrite *rewrite, const struct trace_event *event);
