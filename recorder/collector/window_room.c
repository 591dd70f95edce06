/*
 * Chooses what to drop. First go the calls before a checkpoint, since what is left then replays
 * alone; then memory, large buffers of floats before the rest; and calls when they are the bulk.
 */
#include "recorder/collector/live.h"
#include "recorder/collector/window_state.h"

enum {
    FOLD_BYTES = 128 << 10, /* taken at a time, to stay in the cache */
    FOLD_MEMORY_BYTES = 2 << 20,
    WEIGHT_PARTS = 32, /* one is folded at a time, before the busiest job can fill its ring */
    MAX_FOLDED_BYTES = 24 << 20,
    MIN_FOLDED_BYTES = 64 << 10,
};

static uint64_t less(uint64_t from, uint64_t amount)
{
    return from > amount ? from - amount : 0;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

uint64_t window_room(const struct window *window)
{
    return less(window->limit,
                window->base_bytes + window->code_bytes + writer_fixed_bytes(window->writer));
}

static struct section section_at(const struct window *window, size_t index)
{
    struct section section = {0, INT64_MAX, INT64_MAX, 0, INT64_MAX};
    if (index) {
        section.after_block = window->seals[index - 1].last_block;
        section.after_payload = window->seals[index - 1].last_payload;
    }
    if (index < window->seal_count) {
        section.last_block = window->seals[index].last_block;
        section.kept_from_block = window->seals[index].failed_block;
        section.last_payload = window->seals[index].last_payload;
    }
    return section;
}

static bool holds(const struct section *section, const struct segment *segment)
{
    return segment->id > section->after_block && segment->id <= section->last_block;
}

static uint64_t weight_of(const struct window *window, size_t index)
{
    struct section section = section_at(window, index);
    uint64_t weight = 0;
    ARRAY_EACH(segment, &window->segments)
        weight += holds(&section, segment) ? segment->weight : 0;
    return weight;
}

/* What the sections before that one leave for it and the later ones. */
static uint64_t room_from(const struct window *window, size_t index)
{
    uint64_t left = window_room(window);
    for (size_t i = 0; i < index; i++)
        left -= smaller(window->seals[i].bytes, seal_share(&window->seals[i], left));
    return left;
}

static uint64_t weight_from(const struct window *window, size_t index)
{
    uint64_t left = window->weight_limit;
    for (size_t i = 0; i < index; i++)
        left -= smaller(weight_of(window, i), seal_share(&window->seals[i], left));
    return left;
}

uint64_t window_rolling_room(const struct window *window)
{
    return room_from(window, window->seal_count);
}

uint64_t window_rolling_weight(const struct window *window)
{
    return weight_from(window, window->seal_count);
}

static void drop_named_payloads(struct window *window, const struct section *section,
                                int64_t process, uint64_t last, const struct fold *fold)
{
    for (int64_t rank = 0; rank < RANK_COUNT; rank++) {
        struct holding holding = {rank, (int64_t)section->after_payload, process};
        while (writer_next_holding(window->writer, &holding, (int64_t)last)) {
            bool is_named = false;
            ARRAY_EACH(payload, &fold->payloads)
                is_named |= *payload == (uint64_t)holding.payload;
            if (!is_named)
                writer_drop_holding(window->writer, holding);
        }
    }
}

/* Folds a process's blocks in a section, up to that one. False if they all had been folded. */
static bool cut(struct window *window, const struct section *section, int64_t process,
                int64_t last_block)
{
    uint64_t limit = window_room(window) / (window->running.count + 1);
    struct fold fold = {.has_future = map_get(&window->running, (uint64_t)process),
                        .limit = limit < MIN_FOLDED_BYTES ? MIN_FOLDED_BYTES
                                                          : smaller(limit, MAX_FOLDED_BYTES)};
    ARRAY_EACH(segment, &window->segments) {
        fold.has_past |= segment->process == process && segment->id <= section->after_block;
        fold.has_future |= segment->process == process && segment->id > last_block;
    }
    fold.has_future |= fold.has_past;
    uint64_t last_payload = 0;
    size_t folded = 0;
    size_t left = 0;
    struct segment *result = NULL;
    bool any_unfolded = false;
    ARRAY_EACH(segment, &window->segments) {
        bool goes =
            segment->process == process && holds(section, segment) && segment->id <= last_block;
        if (goes) {
            writer_read_block(window->writer, segment->id, &fold.records, &fold.size);
            last_payload =
                segment->last_payload > last_payload ? segment->last_payload : last_payload;
            window->weight -= segment->weight;
            any_unfolded |= !segment->is_folded;
            window->header->heartbeat++;
        }
        if (goes && (fold.size > 4 * folded + FOLD_BYTES || segment->id == last_block ||
                     fold.size > 2 * (size_t)MAX_FOLDED_BYTES)) {
            live_fold(&fold, fold.records, fold.size);
            folded = fold.size;
        }
        result = segment->id == last_block ? &window->segments.items[left] : result;
        if (!goes || segment->id == last_block)
            window->segments.items[left++] = *segment;
    }
    window->segments.count = left;
    if (!result)
        return false;
    writer_replace_blocks(window->writer, process, section->after_block + 1, last_block,
                          fold.records, fold.size, fold.calls_dropped);
    *result = (struct segment){last_block,
                               process,
                               last_payload,
                               (uint32_t)writer_last_stored_bytes(window->writer),
                               window_weigh(fold.size, fold.record_count),
                               .is_folded = true};
    window->weight += result->weight;
    drop_named_payloads(window, section, process, smaller(last_payload, section->last_payload),
                        &fold);
    ARRAY_EACH(module, &fold.unloaded_modules)
        window->code_bytes =
            less(window->code_bytes, writer_drop_module(window->writer, process, (int64_t)*module,
                                                        (int64_t)section->after_payload));
    window->calls_dropped += fold.calls_dropped;
    writer_set_number(window->writer, "window_dropped_calls", (int64_t)window->calls_dropped);
    live_free(&fold);
    return any_unfolded;
}

/* What a section holds of one process's calls. */
struct run {
    int64_t process;
    int64_t before_checkpoint; /* the block before its first one that has calls before it, or 0 */
    int64_t oldest_part;       /* the last block of a step's worth */
    int64_t last;
    uint64_t stored, weight;
};

struct survey {
    ARRAY(struct run) runs; /* the oldest first */
    int64_t last_checkpoint;
    uint64_t stored;
};

static void take_survey(const struct window *window, const struct section *section,
                        struct survey *survey)
{
    struct map places = {0};
    uint64_t step = window_rolling_room(window) / SLACK_PARTS;
    ARRAY_EACH(segment, &window->segments) {
        if (!holds(section, segment) || segment->is_folded ||
            segment->id > section->kept_from_block)
            continue;
        uintptr_t place = (uintptr_t)map_get(&places, (uint64_t)segment->process);
        if (segment->is_checkpoint)
            survey->last_checkpoint = segment->id;
        if (place && segment->is_checkpoint && !survey->runs.items[place - 1].before_checkpoint)
            survey->runs.items[place - 1].before_checkpoint = survey->runs.items[place - 1].last;
        if (segment->id == section->kept_from_block)
            break;
        if (!place) {
            ARRAY_PUSH(&survey->runs, (struct run){.process = segment->process});
            place = survey->runs.count;
            map_put(&places, (uint64_t)segment->process, (void *)place);
        }
        struct run *run = &survey->runs.items[place - 1];
        if (!run->oldest_part ||
            (run->stored < step && run->weight < window->weight_limit / WEIGHT_PARTS))
            run->oldest_part = segment->id;
        run->last = segment->id;
        run->stored += segment->stored;
        run->weight += segment->weight;
        survey->stored += segment->stored;
    }
    map_free(&places, NULL);
}

static bool drop_memory(struct window *window, const struct section *section)
{
    uint64_t goal =
        less(writer_used_bytes(window->writer), window_rolling_room(window) / SLACK_PARTS);
    uint64_t before = window->payloads_dropped;
    for (int64_t rank = 0; rank < RANK_COUNT && before == window->payloads_dropped; rank++) {
        struct holding holding = {rank, (int64_t)section->after_payload, 0};
        while (writer_uses_more_than(window->writer, goal) &&
               writer_next_holding(window->writer, &holding, (int64_t)section->last_payload)) {
            writer_drop_holding(window->writer, holding);
            window->payloads_dropped++;
        }
    }
    if (window->payloads_dropped == before)
        return false;
    writer_set_number(window->writer, "window_dropped_payloads", (int64_t)window->payloads_dropped);
    return true;
}

/* False if nothing went: true costs a payload or an unfolded block, so loops over this end. */
static bool shrink(struct window *window, size_t index, bool only_calls)
{
    struct section section = section_at(window, index);
    struct survey survey = {0};
    take_survey(window, &section, &survey);
    const struct run *oldest = survey.runs.count ? survey.runs.items : NULL;
    const struct run *aligned = NULL;
    ARRAY_EACH(run, &survey.runs)
        aligned = aligned || !run->before_checkpoint ? aligned : run;
    /* A process that has ended or gone quiet takes no checkpoint, and must not crowd out others. */
    if (aligned && aligned != oldest && oldest->last < survey.last_checkpoint) {
        aligned = NULL;
        only_calls = true;
    }
    bool has_shrunk = false;
    if (aligned) {
        has_shrunk = cut(window, &section, aligned->process, aligned->before_checkpoint);
    } else {
        bool calls_go = oldest && (only_calls || survey.stored > room_from(window, index) / 2);
        if (!calls_go && !only_calls && drop_memory(window, &section))
            has_shrunk = true;
        else if (oldest)
            has_shrunk = cut(window, &section, oldest->process, oldest->oldest_part);
        if (has_shrunk && index == window->seal_count)
            window->header->checkpoints.rounds++;
    }
    ARRAY_FREE(&survey.runs);
    return has_shrunk;
}

static bool shrink_sealed(struct window *window, size_t index, bool only_calls)
{
    uint64_t before = writer_used_bytes(window->writer);
    bool has_shrunk = shrink(window, index, only_calls);
    struct seal *seal = &window->seals[index];
    seal->bytes = less(seal->bytes, less(before, writer_used_bytes(window->writer)));
    return has_shrunk;
}

/* A sealed section is cut down to its share only once the room is needed. */
static bool shrink_any(struct window *window, bool by_weight, uint64_t bytes)
{
    for (size_t i = 0; i < window->seal_count; i++) {
        const struct seal *seal = &window->seals[i];
        bool is_over = by_weight ? weight_of(window, i) > seal_share(seal, weight_from(window, i))
                                 : seal->bytes > seal_share(seal, room_from(window, i));
        if (is_over && shrink_sealed(window, i, by_weight))
            return true;
    }
    if (shrink(window, window->seal_count, by_weight))
        return true;
    /* Calls must go somewhere, or the recording would end. Memory can be refused. */
    bool is_desperate =
        !bytes && writer_uses_more_than(window->writer, window->budget - window->budget / 16);
    for (size_t i = window->seal_count; is_desperate && i--;) {
        if (shrink_sealed(window, i, false))
            return true;
    }
    return false;
}

void window_make_room(struct window *window, uint64_t bytes)
{
    bool has_dropped = false;
    while (!writer_has_failed(window->writer)) {
        bool by_bytes = writer_uses_more_than(window->writer, less(window->limit, bytes));
        if (!by_bytes && window->weight <= window->weight_limit)
            break;
        /* A fold then finds the memory that it needs among the pages that were pending. */
        if (!has_dropped && writer_pending_bytes(window->writer) > FOLD_MEMORY_BYTES)
            window_commit(window);
        if (!shrink_any(window, !by_bytes, bytes))
            break;
        has_dropped = true;
    }
    /* A page that is freed and used again in one transaction is copied to the journal. */
    if (has_dropped)
        window_commit(window);
}

bool window_drop_old_code(struct window *window)
{
    struct section rolling = section_at(window, window->seal_count);
    ARRAY_EACH(segment, &window->segments) {
        if (segment->unloads && holds(&rolling, segment)) {
            cut(window, &rolling, segment->process, segment->id);
            window->header->checkpoints.rounds++;
            return true;
        }
    }
    return false;
}

void window_drop_calls(struct window *window)
{
    if (window->seal_count) {
        window->seal_count = 0;
        seals_write(window);
    }
    struct section all = section_at(window, 0);
    struct map last_blocks = {0};
    struct map unfolded = {0};
    ARRAY_EACH(segment, &window->segments) {
        if (!segment->is_folded || map_get(&last_blocks, (uint64_t)segment->process))
            map_put(&unfolded, (uint64_t)segment->process, window);
        map_put(&last_blocks, (uint64_t)segment->process, (void *)(uintptr_t)segment->id);
    }
    MAP_EACH(entry, &unfolded)
        cut(window, &all, (int64_t)entry->key,
            (int64_t)(uintptr_t)map_get(&last_blocks, entry->key));
    map_free(&last_blocks, NULL);
    map_free(&unfolded, NULL);
    drop_named_payloads(window, &all, 0, INT64_MAX, &(struct fold){0});
    /* These count only what the budget has cost. */
    window->calls_dropped = window->payloads_dropped = 0;
    writer_set_number(window->writer, "window_dropped_calls", 0);
    writer_set_number(window->writer, "window_dropped_payloads", 0);
}
