/*
 * Folds a run of one process's records into those that its later calls need: the calls that made
 * and set the objects that are still live. Which those are follows from the API tables.
 */
#pragma once

#include "base/array.h"
#include "schema/record.h"

struct fold {
    /* Given. */
    bool has_past;   /* earlier records stay, so what ends or changes their objects is kept */
    bool has_future; /* else only the count of the calls is kept */
    size_t limit;    /* of the result; past it, live objects are lost and the result says so */
    /* The result, from RECORD_CUT to RECORD_RESUME. It can be folded again with what follows. */
    uint8_t *records;
    size_t size, record_count;
    ARRAY(uint64_t) payloads; /* that it names */
    /* These two add up over several folds. */
    uint64_t calls_dropped;
    ARRAY(uint64_t) unloaded_modules;
};

/* `records` may be the fold's own. */
void live_fold(struct fold *fold, const uint8_t *records, size_t size);
void live_free(struct fold *fold);

typedef void (*payload_taker)(void *context, uint64_t payload);

bool function_takes_payloads(uint64_t id);

/* Passes on each payload that a record names. */
void record_each_payload(unsigned type, struct cursor body, payload_taker take, void *context);
