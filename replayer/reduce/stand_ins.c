#include "replayer/reduce/stand_ins.h"

#include "replayer/reduce/rewrite.h"
#include "schema/payload.h"

enum {
    SMALLEST_KEPT = 4, /* bytes */
    MAX_TRIALS = 1024,
    MAX_NOISE_TRIALS = 64,
    NOISE_SECONDS = 20,
};

static uint64_t mix(uint64_t number)
{
    number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9U;
    number = (number ^ number >> 27) * 0x94d049bb133111ebU;
    return number ^ number >> 31;
}

/* Each half is 0x3c00 to 0x3eff with any sign: a modest number as fp16, bf16, fp32 and fp64. */
static uint64_t noise_at(uint64_t key, uint64_t offset)
{
    /* They repeat with each chunk, so that the trace stores a large tensor's only once. */
    uint64_t bits = mix(key + offset % CHUNK_BYTES * 0x9e3779b97f4a7c15U);
    return (bits & 0x82ff82ff82ff82ffU) | 0x3c003c003c003c00U;
}

static void replace(struct stand_ins *stand_ins, const struct saved_data *data, uint64_t offset,
                    uint8_t *bytes, size_t size)
{
    const ranges *footprint = &stand_ins->footprint;
    uint64_t low = footprint->count ? footprint->items[0].base : 0;
    uint64_t span =
        footprint->count ? ARRAY_LAST(footprint)->base + ARRAY_LAST(footprint)->size - low : 0;
    uint64_t key = mix(mix(stand_ins->seed) + data->address);
    for (size_t at = 0, part; at < size; at += part) {
        size_t skew = (data->address + offset + at) % sizeof(uint64_t);
        uint64_t word = 0;
        part = sizeof word - skew < size - at ? sizeof word - skew : size - at;
        if (part == sizeof word)
            memcpy(&word, bytes + at, sizeof word);
        if (word && word - low <= span && ranges_overlapping(footprint, word - 1, 2)) {
            stand_ins->pointers++;
            continue;
        }
        word = data->is_noise ? noise_at(key, offset + at - skew) >> 8 * skew : 0;
        if (part == sizeof word)
            memcpy(bytes + at, &word, sizeof word);
        else
            memcpy(bytes + at, &word, part);
    }
}

static void edit(struct payload_editor *editor, uint64_t payload, uint64_t offset, uint8_t *bytes,
                 size_t size)
{
    struct stand_ins *stand_ins = (struct stand_ins *)editor;
    uintptr_t number = (uintptr_t)map_get(&stand_ins->by_payload, payload);
    if (!number)
        return;
    struct saved_data *data = &stand_ins->data.items[number - 1];
    uint64_t start = data->start + offset;
    data->was_read = true;
    for (uint64_t at = 0; at < size;) {
        const struct range *kept = ranges_overlapping(&stand_ins->kept, start + at, size - at);
        uint64_t end = !kept ? size : kept->base > start + at ? kept->base - start : at;
        replace(stand_ins, data, offset + at, bytes + at, end - at);
        at = kept ? kept->base + kept->size - start : size;
    }
}

static uint64_t padded(uint64_t size)
{
    return (size + SMALLEST_KEPT - 1) / SMALLEST_KEPT * SMALLEST_KEPT;
}

static void add_data(struct stand_ins *stand_ins, uint64_t payload, uint64_t call, uint64_t address)
{
    uint64_t size = payload && !map_get(&stand_ins->by_payload, payload)
                        ? payload_size(stand_ins->trace, payload)
                        : 0;
    if (!size)
        return;
    ARRAY_PUSH(&stand_ins->data,
               (struct saved_data){payload, size, call, address, stand_ins->end, false, false});
    map_put(&stand_ins->by_payload, payload, (void *)stand_ins->data.count);
    stand_ins->bytes += size;
    stand_ins->end += padded(size);
}

static void survey_call(struct stand_ins *stand_ins, const struct call *call)
{
    uint64_t address = call_word(call, ROLE_ADDRESS);
    uint64_t size = call_word(call, ROLE_BYTES);
    if ((call->row->action == ACTION_ALLOCATE || call->row->action == ACTION_LOCATE) &&
        call_succeeded(call) && range_is_plausible(address, size))
        ranges_merge(&stand_ins->footprint, address, size);
    for (size_t i = 0; i < call->row->argument_count; i++) {
        if (call->row->arguments[i].kind == KIND_PAYLOAD)
            add_data(stand_ins, call->values[i].word, call->number, call_word(call, ROLE_TO));
    }
}

static void survey_event(struct stand_ins *stand_ins, const struct trace_process *process,
                         const struct trace_event *event)
{
    struct call call;
    struct operator_call operation;
    if (event->type == RECORD_ENTER) {
        call_decode(stand_ins->trace, process, event->call, &call);
        call_take_identity(&call);
        survey_call(stand_ins, &call);
    } else if (event->type == RECORD_MEMORY) {
        struct snapshot snapshot = snapshot_of(event);
        add_data(stand_ins, snapshot.payload, snapshot.call, snapshot.address);
    } else if (event->type == RECORD_VARIABLE) {
        struct saved_variable variable = saved_variable_of(event);
        add_data(stand_ins, variable.payload, variable.call, 0);
    } else if (event->type == RECORD_OPERATOR && operator_decode(event_body(event), &operation)) {
        for (size_t i = 0; i < operation.count; i++)
            add_data(stand_ins, operation.tensors[i].payload, 0, operation.tensors[i].address);
    }
}

void stand_ins_start(struct stand_ins *stand_ins, struct trace *trace, uint64_t seed)
{
    *stand_ins =
        (struct stand_ins){.editor.edit = edit, .trace = trace, .seed = seed, .is_minimal = true};
    ARRAY_EACH(process, &trace->processes) {
        ARRAY_EACH(event, &process->events)
            survey_event(stand_ins, process, event);
    }
    trace->editor = &stand_ins->editor;
}

void stand_ins_free(struct stand_ins *stand_ins)
{
    if (stand_ins->trace)
        stand_ins->trace->editor = NULL;
    ARRAY_FREE(&stand_ins->data);
    ARRAY_FREE(&stand_ins->kept);
    ARRAY_FREE(&stand_ins->footprint);
    map_free(&stand_ins->by_payload, NULL);
}

struct search {
    struct stand_ins *stand_ins;
    const struct goal *goal;
    const struct replay_options *options;
    bool is_quick, is_broken;
    struct error *error;
    unsigned trials;
};

static struct trial try_now(struct search *search)
{
    struct trial trial = {0};
    search->trials++;
    search->is_broken |= !goal_try(search->goal, search->stand_ins->trace, search->options,
                                   search->is_quick, &trial, search->error);
    return trial;
}

/* Whether the goal holds without those bytes. If not, they stay. */
static bool try_without(struct search *search, struct range range)
{
    ranges *kept = &search->stand_ins->kept;
    ranges_cut(kept, range.base, range.size);
    if (try_now(search).is_same)
        return true;
    ranges_merge(kept, range.base, range.size);
    return false;
}

static bool may_go_on(const struct search *search, unsigned max_trials)
{
    return !search->is_broken && search->trials < max_trials &&
           !watch_expired(search->options->watch);
}

/* Breadth first, so that a search that is cut short has dropped the large parts. */
static void halve_all(struct search *search, ranges *needed)
{
    size_t next = 0;
    for (; next < needed->count && may_go_on(search, MAX_TRIALS); next++) {
        struct range whole = needed->items[next];
        struct range first = {whole.base, whole.size / 2 / SMALLEST_KEPT * SMALLEST_KEPT, 0};
        struct range second = {whole.base + first.size, whole.size - first.size, 0};
        if (!first.size)
            continue;
        bool needs_first = !try_without(search, first);
        if (needs_first)
            ARRAY_PUSH(needed, first);
        if (!needs_first || !try_without(search, second))
            ARRAY_PUSH(needed, second);
    }
    search->stand_ins->is_minimal = next == needed->count && !watch_expired(search->options->watch);
}

bool stand_ins_search(struct stand_ins *stand_ins, const struct goal *goal,
                      const struct replay_options *options, bool is_quick, struct error *error)
{
    struct search search = {stand_ins, goal, options, is_quick, false, error, 0};
    ranges *kept = &stand_ins->kept;
    kept->count = 0;
    stand_ins->is_minimal = true;
    if (!stand_ins->end || try_now(&search).is_same)
        return !search.is_broken;
    ranges_merge(kept, 0, stand_ins->end);
    ARRAY_EACH(data, &stand_ins->data)
        data->was_read = false;
    bool holds_with_all = try_now(&search).is_same;
    /* If even all the bytes do not give the finding, as when time runs out, none is kept for it. */
    kept->count = 0;
    ARRAY_EACH(data, &stand_ins->data) {
        if (data->was_read && holds_with_all)
            ranges_merge(kept, data->start, padded(data->size));
    }
    ranges needed = {0};
    for (size_t i = 0; i < kept->count; i++)
        ARRAY_PUSH(&needed, kept->items[i]);
    size_t remaining = 0;
    for (size_t i = 0; i < needed.count; i++) {
        if (needed.count == 1 || !may_go_on(&search, MAX_TRIALS) ||
            !try_without(&search, needed.items[i]))
            needed.items[remaining++] = needed.items[i];
    }
    needed.count = remaining;
    halve_all(&search, &needed);
    ARRAY_FREE(&needed);
    return !search.is_broken;
}

static int by_address(const void *left, const void *right)
{
    const struct saved_data *a = *(struct saved_data *const *)left;
    const struct saved_data *b = *(struct saved_data *const *)right;
    return (a->address > b->address) - (a->address < b->address);
}

bool stand_ins_add_noise(struct stand_ins *stand_ins, const struct goal *goal,
                         const struct replay_options *options, struct trial with_zeros,
                         struct error *error)
{
    struct search search = {stand_ins, goal, options, false, false, error, 0};
    double until = watch_seconds_left(options->watch) - NOISE_SECONDS;
    /* Data for one address is of one kind, so it is tried together. */
    ARRAY(struct saved_data *) sorted = {0};
    ARRAY(size_t) starts = {0};
    ARRAY_EACH(data, &stand_ins->data)
        ARRAY_PUSH(&sorted, data);
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof(void *), by_address);
    for (size_t i = 0; i <= sorted.count; i++) {
        if (!i || i == sorted.count || sorted.items[i]->address != sorted.items[i - 1]->address)
            ARRAY_PUSH(&starts, i);
    }
    ranges groups = {0};
    if (sorted.count)
        ARRAY_PUSH(&groups, (struct range){0, starts.count - 1, 0});
    for (size_t next = 0; next < groups.count && may_go_on(&search, MAX_NOISE_TRIALS) &&
                          watch_seconds_left(options->watch) > until;
         next++) {
        struct range some = groups.items[next];
        size_t first = starts.items[some.base];
        size_t end = starts.items[some.base + some.size];
        for (size_t i = first; i < end; i++)
            sorted.items[i]->is_noise = true;
        struct trial trial = try_now(&search);
        if (trial.is_same == with_zeros.is_same && trial.findings <= with_zeros.findings &&
            trial.unchecked <= with_zeros.unchecked)
            continue;
        for (size_t i = first; i < end; i++)
            sorted.items[i]->is_noise = false;
        if (some.size > 1) {
            ARRAY_PUSH(&groups, (struct range){some.base, some.size / 2, 0});
            ARRAY_PUSH(&groups,
                       (struct range){some.base + some.size / 2, some.size - some.size / 2, 0});
        }
    }
    ARRAY_FREE(&groups);
    ARRAY_FREE(&starts);
    ARRAY_FREE(&sorted);
    return !search.is_broken;
}

struct excerpts {
    struct kept_bytes *first, *end;
};

static void take_excerpts(void *context, uint64_t offset, const uint8_t *bytes, size_t size)
{
    const struct excerpts *excerpts = context;
    for (struct kept_bytes *kept = excerpts->first; kept < excerpts->end; kept++) {
        for (size_t i = 0; i < sizeof kept->first && i < kept->size; i++) {
            if (kept->offset + i - offset < size)
                kept->first[i] = bytes[kept->offset + i - offset];
        }
    }
}

uint64_t stand_ins_list(struct stand_ins *stand_ins, kept_list *list)
{
    uint64_t total = 0;
    struct error ignored;
    ARRAY_EACH(data, &stand_ins->data) {
        size_t before = list->count;
        uint64_t end = data->start + data->size;
        for (uint64_t at = data->start; at < end;) {
            const struct range *kept = ranges_overlapping(&stand_ins->kept, at, end - at);
            if (!kept)
                break;
            uint64_t offset = (kept->base > at ? kept->base : at) - data->start;
            at = kept->base + kept->size < end ? kept->base + kept->size : end;
            ARRAY_PUSH(list,
                       (struct kept_bytes){.call = data->call,
                                           .address = data->address ? data->address + offset : 0,
                                           .offset = offset,
                                           .size = at - data->start - offset});
            total += ARRAY_LAST(list)->size;
        }
        if (list->count > before)
            payload_visit(stand_ins->trace, data->payload, data->size, take_excerpts,
                          &(struct excerpts){list->items + before, list->items + list->count},
                          &ignored);
    }
    return total;
}
