/* Walks a trace's calls in order, with what each one's handles meant at that moment. */
#pragma once

#include "schema/streams.h"

/* A zeroed one passes every call. A call must pass each part that is set. */
struct call_filter {
    ARRAY(const char *) functions; /* shell patterns, of which one must match */
    bool by_thread, by_stream, only_failed;
    uint64_t thread, stream;
    uint64_t first, last; /* a `last` of 0 is the end */
};

/* "x" and "fp16 [20,16,1,50] NCHW". */
struct meaning {
    char *name, *text;
};

struct listed_call {
    const struct call *call;
    /* NULL unless it queues work, or is about a stream that is known. */
    const struct stream *stream;
    ARRAY(struct meaning) meanings;
    void *context; /* as given to list_calls() */
};

void list_calls(const struct trace *trace, const struct call_filter *filter,
                void (*show)(const struct listed_call *listed), void *context);
