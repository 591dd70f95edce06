/* Indexes the records, has liveness.c mark them, and writes out those that are marked. */
#include "recorder/collector/live_state.h"

enum {
    MARKER_BYTES = RECORD_HEADER_BYTES + 2 * RECORD_MAX_NUMBER_BYTES,
};

static bool describe(struct trace *trace, uint64_t id)
{
    if (id >= api_function_count || map_get(&trace->functions, id))
        return id < api_function_count;
    const struct api_function *row = &api_functions[id];
    struct trace_function *function = must_alloc(1, sizeof *function);
    *function =
        (struct trace_function){(char *)row->symbol, row->library, row, row->argument_count, {{0}}};
    for (unsigned i = 0; i < row->argument_count; i++)
        function->arguments[i].position = (uint8_t)i;
    return map_put(&trace->functions, id, function);
}

static void follow_captures(struct folding *folding, size_t index)
{
    struct cursor body =
        event_body(&folding->process.events.items[folding->process.calls.items[index].enter]);
    enum api_action action = api_functions[take_number(&body)].action;
    struct call call;
    if ((action != ACTION_BEGIN_CAPTURE && action != ACTION_END_CAPTURE) ||
        !call_decode(&folding->trace, &folding->process, index, &call) || call.flags & CALL_INNER)
        return;
    if (action == ACTION_BEGIN_CAPTURE)
        folding->open_captures += call_succeeded(&call);
    else
        folding->open_captures -= folding->open_captures > 0;
}

static void index_record(struct folding *folding, unsigned type, struct cursor body)
{
    struct trace_process *process = &folding->process;
    struct trace_event event = {body.at, NO_EVENT, type, (unsigned)cursor_size(body)};
    uint32_t position = (uint32_t)process->events.count;
    uint64_t first = take_number(&body);
    uint64_t second = take_number(&body);
    size_t index = type == RECORD_EXIT    ? call_index(process, second)
                   : type == RECORD_STACK ? call_index(process, first)
                                          : SIZE_MAX;
    if (type == RECORD_ENTER) {
        if (!describe(&folding->trace, first))
            return;
        event.call = (uint32_t)process->calls.count;
        ARRAY_PUSH(&process->calls, (struct trace_span){second, position, NO_EVENT, 0});
    } else if (type == RECORD_CUT) {
        folding->earlier += first;
    } else if (type == RECORD_UNLOADED) {
        ARRAY_PUSH(&folding->fold->unloaded_modules, first);
    }
    folding->lost_track |= type == RECORD_GAP || (type == RECORD_RESUME && first);
    if (index != SIZE_MAX)
        event.call = (uint32_t)index;
    ARRAY_PUSH(&process->events, event);
    if (type == RECORD_EXIT && index != SIZE_MAX) {
        process->calls.items[index].exit = position;
        follow_captures(folding, index);
    }
}

static inline bool is_kept(const struct folding *folding, const struct trace_event *event)
{
    if (!folding->fold->has_future)
        return false;
    if (event->call != NO_EVENT)
        return folding->kept[folding->process.calls.items[event->call].enter];
    /* Such an exit's entry lies before the run. */
    return event->type == RECORD_EXIT || event->type == RECORD_FAULT ||
           folding->kept[event - folding->process.events.items];
}

static size_t kept_bytes(const struct folding *folding)
{
    size_t size = 0;
    ARRAY_EACH(event, &folding->process.events)
        size += is_kept(folding, event) ? RECORD_HEADER_BYTES + (size_t)event->size : 0;
    return size;
}

/* Whether the call makes an object that is to go, or uses one that has gone. */
static bool goes_with_objects(const struct call *call, bool is_in_middle, struct map *gone)
{
    object_uses uses = {0};
    bool goes = is_in_middle && lifetime_effect(call->row) == EFFECT_MAKES &&
                call->row->action != ACTION_ALLOCATE;
    lifetime_list_uses(call, &uses);
    ARRAY_EACH(use, &uses)
        goes |= use->use != USE_MAKES && map_get(gone, use->key);
    ARRAY_EACH(use, &uses) {
        if (use->use == USE_MAKES && goes)
            map_put(gone, use->key, gone);
        else if (use->use == USE_MAKES)
            map_remove(gone, use->key);
    }
    ARRAY_FREE(&uses);
    return goes;
}

/*
 * A job that leaks objects has more live ones than fit. The first were made to last, and the last
 * may be in use, so those between go: whole objects at first, and any record if that is too little.
 */
static void shed(struct folding *folding, bool only_objects)
{
    size_t limit = folding->fold->limit;
    size_t total = kept_bytes(folding);
    size_t passed = 0;
    struct map gone = {0};
    ARRAY(uint32_t) going = {0};
    struct call call;
    for (uint32_t i = 0; total > limit && i < folding->process.events.count; i++) {
        const struct trace_event *event = &folding->process.events.items[i];
        passed += is_kept(folding, event) ? RECORD_HEADER_BYTES + (size_t)event->size : 0;
        bool is_in_middle = passed > limit / 4 && passed < total - limit / 2;
        bool is_call = event->type == RECORD_ENTER;
        if (!folding->kept[i] ||
            (is_call && call_decode(&folding->trace, &folding->process, event->call, &call) &&
             !call.returned))
            continue;
        if (only_objects ? is_call && goes_with_objects(&call, is_in_middle, &gone) : is_in_middle)
            ARRAY_PUSH(&going, i);
    }
    ARRAY_EACH(position, &going)
        folding->kept[*position] = false;
    folding->lost_track |= going.count > 0;
    ARRAY_FREE(&going);
    map_free(&gone, NULL);
}

static uint8_t *put_record(uint8_t *at, unsigned type, const uint8_t *body, size_t size)
{
    uint32_t header = record_header(type, size);
    memcpy(at, &header, sizeof header);
    memcpy(at + sizeof header, body, size);
    return at + sizeof header + size;
}

static uint8_t *put_marker(uint8_t *at, unsigned type, uint64_t number)
{
    uint8_t body[RECORD_MAX_NUMBER_BYTES];
    return put_record(at, type, body, (size_t)(put_number(body, number) - body));
}

/* An open call whose stand-in has been dropped has nothing left to replay. */
static bool has_lost_its_stand_in(const struct folding *folding, const struct trace_event *event)
{
    struct call call;
    struct call child;
    if (folding->process.calls.items[event->call].exit != NO_EVENT ||
        !call_decode(&folding->trace, &folding->process, event->call, &call) ||
        !(call.flags & CALL_DELEGATED))
        return false;
    for (size_t i = event->call + 1; i < folding->process.calls.count; i++) {
        if (call_decode(&folding->trace, &folding->process, i, &child) &&
            child.parent == call.number && child.row->action == call.row->action)
            return !folding->kept[child.span.enter];
    }
    return false;
}

static void make_inner(uint8_t *entry, size_t size)
{
    struct cursor body = {entry, entry + size, false};
    skip_numbers(&body, 3);
    entry[body.at - entry] ^= CALL_DELEGATED;
    entry[body.at - entry] |= CALL_INNER;
}

static void note_payload(void *context, uint64_t payload)
{
    struct fold *fold = context;
    ARRAY_PUSH(&fold->payloads, payload);
}

static void write_kept(const struct folding *folding, size_t most_bytes)
{
    struct fold *fold = folding->fold;
    uint64_t dropped = 0;
    ARRAY_EACH(span, &folding->process.calls)
        dropped += !folding->kept[span->enter];
    uint8_t *records = must_alloc(most_bytes + 2 * (size_t)MARKER_BYTES, 1);
    uint8_t *at = put_marker(records, RECORD_CUT, folding->earlier + dropped);
    fold->record_count = fold->payloads.count = 0;
    ARRAY_EACH(event, &folding->process.events) {
        if (!is_kept(folding, event))
            continue;
        at = put_record(at, event->type, event->body, event->size);
        if (event->type == RECORD_ENTER && has_lost_its_stand_in(folding, event))
            make_inner(at - event->size, event->size);
        record_each_payload(event->type, event_body(event), note_payload, fold);
        fold->record_count++;
    }
    at = put_marker(at, RECORD_RESUME, folding->lost_track);
    free(fold->records);
    fold->records = records;
    fold->size = (size_t)(at - records);
    fold->calls_dropped += dropped;
}

void live_fold(struct fold *fold, const uint8_t *records, size_t size)
{
    struct folding folding = {.fold = fold};
    struct cursor cursor = {records, records + size, false};
    struct cursor body;
    for (unsigned type; (type = take_record(&cursor, &body));)
        index_record(&folding, type, body);
    folding.kept = must_alloc(folding.process.events.count, sizeof *folding.kept);
    if (fold->has_future)
        liveness_mark(&folding);
    size_t most_bytes = kept_bytes(&folding);
    if (most_bytes > fold->limit) {
        shed(&folding, true);
        shed(&folding, false);
    }
    write_kept(&folding, most_bytes);
    free(folding.kept);
    ARRAY_FREE(&folding.process.events);
    ARRAY_FREE(&folding.process.calls);
    map_free(&folding.trace.functions, free);
}

void live_free(struct fold *fold)
{
    free(fold->records);
    ARRAY_FREE(&fold->payloads);
    ARRAY_FREE(&fold->unloaded_modules);
}
