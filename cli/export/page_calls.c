/*
 * A job repeats itself, so the page holds each distinct text once, and each distinct list of texts,
 * a form, once. A call is then four numbers.
 */
#include <inttypes.h>
#include <xxhash.h>

#include "cli/call_printing.h"
#include "cli/export/page.h"
#include "cli/json.h"
#include "cli/stack_printing.h"
#include "cli/value_printing.h"
#include "replayer/wording.h"

enum {
    FORM_FAILED = 1,
    FORM_ON_STREAM = 2,
    FORM_DEPTH_SHIFT = 2,
};

struct pooled {
    uint32_t index;
    size_t size;
    char bytes[];
};

struct pool {
    struct map by_hash;
    ARRAY(struct pooled *) all;
};

struct tables {
    struct pool texts, forms;
    ARRAY(uint32_t) form;
    uint64_t last_number, last_start_us;
};

static uint32_t pool_add(struct pool *pool, const void *bytes, size_t size)
{
    uint64_t hash = XXH3_64bits(bytes, size);
    struct pooled *pooled = map_get(&pool->by_hash, hash);
    if (pooled && pooled->size == size && memcmp(pooled->bytes, bytes, size) == 0)
        return pooled->index;
    pooled = must_alloc(1, sizeof *pooled + size + 1);
    pooled->index = (uint32_t)pool->all.count;
    pooled->size = size;
    memcpy(pooled->bytes, bytes, size);
    map_put(&pool->by_hash, hash, pooled);
    ARRAY_PUSH(&pool->all, pooled);
    return pooled->index;
}

static void pool_free(struct pool *pool)
{
    ARRAY_EACH(pooled, &pool->all)
        free(*pooled);
    ARRAY_FREE(&pool->all);
    map_free(&pool->by_hash, NULL);
}

/* Frees the text. NULL stands for an empty one. */
static void add_text(struct tables *tables, char *text)
{
    ARRAY_PUSH(&tables->form, pool_add(&tables->texts, text ? text : "", text ? strlen(text) : 0));
    free(text);
}

static char *lane_of(const struct listed_call *listed)
{
    const struct call *call = listed->call;
    const struct stream *stream = listed->stream;
    char process[32] = "";
    if (call->trace->processes.count > 1)
        snprintf(process, sizeof process, "pid %" PRId64 ", ", call->process->pid);
    if (!stream)
        return must_format("%sthread %" PRIu64, process, call->thread);
    if (stream->handle)
        return must_format("%sstream 0x%" PRIx64, process, stream->handle);
    if (stream->kind == STREAM_LEGACY)
        return must_format("%scard %" PRIu64 ", default stream", process, stream->device);
    return must_format("%scard %" PRIu64 ", stream of thread %" PRIu64, process, stream->device,
                       call->thread);
}

/* page.js's `formAt` reads it. */
static uint32_t add_form(struct tables *tables, const struct listed_call *listed)
{
    const struct call *call = listed->call;
    const struct trace_frame *frame = stack_own_frame(stack_find(call->process, call->span.stack));
    tables->form.count = 0;
    ARRAY_PUSH(&tables->form, (call_failed(call) || !call->returned ? FORM_FAILED : 0) |
                                  (listed->stream ? FORM_ON_STREAM : 0) |
                                  depth_of(call) << FORM_DEPTH_SHIFT);
    ARRAY_PUSH(&tables->form, (uint32_t)listed->meanings.count);
    add_text(tables, lane_of(listed));
    add_text(tables, must_format("%s", call_name(call)));
    add_text(tables, kernel_of(call));
    add_text(tables, must_format("%s", call_status(call).text));
    add_text(tables, frame ? frame_words(frame) : NULL);
    ARRAY_EACH(meaning, &listed->meanings)
        add_text(tables, must_format("%s: %s", meaning->name, meaning->text));
    for (unsigned i = 0; i < call->function->argument_count; i++) {
        const struct trace_argument *argument = &call->function->arguments[i];
        if (!is_shown(call, argument))
            continue;
        char *value = render_argument(call, argument, false).text;
        add_text(tables, must_format("%s=%s", argument->name, value));
        free(value);
    }
    return pool_add(&tables->forms, tables->form.items, tables->form.count * sizeof(uint32_t));
}

static void add_call(const struct listed_call *listed)
{
    struct tables *tables = listed->context;
    const struct call *call = listed->call;
    uint64_t start_us = call->start_ns / 1000, end_us = call->end_ns / 1000;
    json_int(NULL, (int64_t)(call->number - tables->last_number));
    json_uint(NULL, add_form(tables, listed));
    json_int(NULL, (int64_t)(start_us - tables->last_start_us));
    json_uint(NULL, call->returned && end_us > start_us ? end_us - start_us : 0);
    tables->last_number = call->number;
    tables->last_start_us = start_us;
}

void json_page_calls(const struct trace *trace)
{
    struct tables tables = {0};
    json_open("calls", '[');
    list_calls(trace, &(struct call_filter){0}, add_call, &tables);
    json_close(']');
    json_open("forms", '[');
    ARRAY_EACH(form, &tables.forms.all) {
        json_open(NULL, '[');
        for (size_t at = 0; at < (*form)->size; at += sizeof(uint32_t))
            json_uint(NULL, api_read_word((*form)->bytes + at, KIND_UINT, sizeof(uint32_t)));
        json_close(']');
    }
    json_close(']');
    json_open("texts", '[');
    ARRAY_EACH(text, &tables.texts.all)
        json_text(NULL, (*text)->bytes);
    json_close(']');
    pool_free(&tables.texts);
    pool_free(&tables.forms);
    ARRAY_FREE(&tables.form);
}
