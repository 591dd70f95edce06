#include "recorder/collector/failures.h"

#include "recorder/collector/live.h"
#include "schema/failure.h"
#include "schema/query.h"
#include "schema/writer_space.h"

enum {
    /* The calls are read in steps, so that memory does not grow with them. */
    STEP_BYTES = 128 << 10,
    LOOK_BACK_BYTES = 1 << 20, /* for suspects */
    MAX_KEPT_BYTES = 24 << 20,
};

struct search {
    const struct trace *trace;
    struct trace_process *process;
    struct writer *writer;
    ARRAY(int64_t) blocks;
    bool has_failed_call;
};

static void add_device_failure(const struct trace *trace, const struct trace_process *process,
                               const struct failure *failure, struct writer *writer)
{
    struct call call;
    bool noticed = call_find(trace, process, failure->noticed_by, &call);
    struct status_name status = noticed ? call_status(&call) : (struct status_name){""};
    struct status_name cause = status_name(trace, API_DRIVER, 0, failure->device_error);
    writer_add_failure(writer, process->id, (int64_t)failure->noticed_by,
                       noticed ? call_name(&call) : "", status.text, cause.text);
    ARRAY_EACH(suspect, &failure->suspects) {
        if (!call_find(trace, process, *suspect, &call))
            continue;
        char *kernel = call.row->action == ACTION_LAUNCH ? call_text(&call, ROLE_NAME) : NULL;
        writer_add_suspect(writer, process->id, (int64_t)call.number, call_name(&call), kernel);
        free(kernel);
    }
}

static bool add_first_failed_call(const struct trace *trace, const struct trace_process *process,
                                  struct writer *writer)
{
    struct call call;
    for (size_t i = 0; i < process->calls.count; i++) {
        if (call_decode(trace, process, i, &call) && !call.parent && call_failed(&call)) {
            struct status_name status = call_status(&call);
            writer_add_failure(writer, process->id, (int64_t)call.number, call_name(&call),
                               status.text, NULL);
            return true;
        }
    }
    return false;
}

/* A job that polls has failed calls everywhere, and only the first of them matters. */
static bool has_news(const struct search *search, const uint8_t *records, size_t size)
{
    struct cursor cursor = {records, records + size, false};
    struct cursor body;
    for (unsigned type; (type = take_record(&cursor, &body));) {
        uint64_t status = type == RECORD_EXIT ? take_number(&body) : 0;
        if (type == RECORD_FAULT ||
            (status && (!search->has_failed_call || api_is_sticky((int64_t)status))))
            return true;
    }
    return false;
}

/* Gives whether the device failed. That is written only once the calls after it are there too. */
static bool examine(struct search *search, const uint8_t *records, size_t size, bool is_last)
{
    struct trace_process *process = search->process;
    struct failure failure = {0};
    if (trace_index_records(search->trace, process, records, size)) {
        failure_find(search->trace, process, &failure);
        if (failure.device_error && is_last)
            add_device_failure(search->trace, process, &failure, search->writer);
        else if (!failure.device_error && !search->has_failed_call)
            search->has_failed_call = add_first_failed_call(search->trace, process, search->writer);
    }
    failure_free(&failure);
    ARRAY_FREE(&process->events);
    ARRAY_FREE(&process->calls);
    return failure.device_error;
}

/* Leaves the live objects of the older records, and then the rest. Gives where that is. */
static size_t fold_older(uint8_t **records, size_t *size)
{
    struct cursor rest = {*records, *records + *size, false};
    struct cursor body;
    while (cursor_size(rest) > LOOK_BACK_BYTES && take_record(&rest, &body))
        continue;
    size_t older = (size_t)(rest.at - *records);
    size_t newer = *size - older;
    struct fold fold = {.has_future = true, .limit = MAX_KEPT_BYTES};
    live_fold(&fold, *records, older);
    if (fold.size > older)
        *records = must_realloc(*records, fold.size + newer, 1);
    memmove(*records + fold.size, *records + older, newer);
    memcpy(*records, fold.records, fold.size);
    *size = fold.size + newer;
    live_free(&fold);
    return fold.size;
}

static bool search_process(struct search *search)
{
    uint8_t *records = NULL;
    size_t size = 0;
    size_t folded = 0;
    bool device_failed = false;
    for (size_t next = 0; next < search->blocks.count;) {
        size_t step = size;
        while (next < search->blocks.count && size - step < STEP_BYTES + folded)
            writer_read_block(search->writer, search->blocks.items[next++], &records, &size);
        bool is_last = device_failed || next == search->blocks.count;
        if (device_failed || has_news(search, records + step, size - step))
            device_failed = examine(search, records, size, is_last);
        if (is_last)
            break;
        if (!device_failed && size > folded + LOOK_BACK_BYTES + STEP_BYTES)
            folded = fold_older(&records, &size);
    }
    free(records);
    return device_failed;
}

static bool list_block(void *context, sqlite3_stmt *row, struct error *error)
{
    (void)error;
    ARRAY_PUSH(&((struct search *)context)->blocks, sqlite3_column_int64(row, 0));
    return true;
}

bool failures_summarise(const char *path, struct writer *writer)
{
    /* The tables are a convenience: culprit's own commands work these out from the calls. */
    struct error ignored;
    struct trace *trace = trace_open(path, &ignored);
    if (!trace)
        return false;
    bool device_failed = false;
    ARRAY_EACH(process, &trace->processes) {
        struct search search = {.trace = trace, .process = process, .writer = writer};
        if (query_each(trace, "SELECT id FROM blocks WHERE process = ? ORDER BY id", process->id,
                       list_block, &search, &ignored))
            device_failed |= search_process(&search);
        ARRAY_FREE(&search.blocks);
    }
    trace_close(trace);
    return device_failed;
}
