#include <inttypes.h>

#include "cli/export/memory_history.h"
#include "cli/export/page.h"
#include "cli/json.h"
#include "cli/stack_printing.h"

enum {
    NEIGHBOURS = 2 /* on each side of the buffer, and of the access */
};

static void json_card(const struct trace_process *process, const struct card_history *card)
{
    json_open(NULL, '{');
    json_int("pid", process->pid);
    json_uint("card", card->card);
    ARRAY_EACH(device, &process->devices) {
        if ((uint64_t)device->ordinal == card->card)
            json_int("capacity", device->memory);
    }
    json_open("samples", '[');
    ARRAY_EACH(sample, &card->samples) {
        json_open(NULL, '[');
        json_uint(NULL, sample->call);
        json_uint(NULL, sample->allocated);
        json_uint(NULL, sample->in_tensors);
        json_close(']');
    }
    json_close(']');
    json_close('}');
}

void json_page_memory(const struct trace *trace)
{
    json_open("memory", '[');
    ARRAY_EACH(process, &trace->processes) {
        struct memory_history history = {0};
        memory_history_follow(&history, trace, process, process->events.count);
        ARRAY_EACH(card, &history.cards)
            json_card(process, *card);
        memory_history_free(&history);
    }
    json_close(']');
}

static bool find_figure(const struct finding *finding, const char *name, uint64_t *value)
{
    ARRAY_EACH(figure, &finding->figures) {
        if (strcmp(figure->name, name) == 0) {
            *value = (uint64_t)figure->values[0];
            return true;
        }
    }
    return false;
}

/* The index of the first range that ends past the address. */
static size_t position_of(const ranges *set, uint64_t address)
{
    size_t index = 0;
    while (index < set->count && set->items[index].base + set->items[index].size <= address)
        index++;
    return index;
}

static bool is_near(size_t index, size_t position)
{
    return index + NEIGHBOURS >= position && index <= position + NEIGHBOURS;
}

static char *origin_of(const struct memory_history *history, const struct trace_process *process,
                       const struct range *range, bool is_tensor)
{
    if (!is_tensor)
        return must_format("call %" PRIu64, history->made.items[range->word].call);
    const struct trace_frame *frame = stack_own_frame(stack_find(process, range->word));
    return frame && frame->line ? must_format("%s:%" PRIu32, basename(frame->file), frame->line)
                                : must_format("a tensor");
}

static void json_neighbours(const struct memory_history *history,
                            const struct trace_process *process, uint64_t base, uint64_t address)
{
    bool has_tensors = history->tensors.count;
    const ranges *set = has_tensors ? &history->tensors : &history->buffers;
    size_t at_buffer = position_of(set, base), at_access = position_of(set, address);
    json_open("neighbours", '[');
    for (size_t i = 0; i < set->count; i++) {
        if (!is_near(i, at_buffer) && !is_near(i, at_access))
            continue;
        char *origin = origin_of(history, process, &set->items[i], has_tensors);
        json_open(NULL, '{');
        json_uint("index", i);
        json_address("base", set->items[i].base);
        json_uint("bytes", set->items[i].size);
        json_text("origin", origin);
        json_close('}');
        free(origin);
    }
    json_close(']');
}

void json_page_access(const struct trace *trace, const struct finding *finding)
{
    uint64_t address, offset = 0, size = 0, extent = 1;
    struct call call;
    if (!find_figure(finding, "address", &address))
        return;
    find_figure(finding, "offset", &offset);
    find_figure(finding, "buffer_bytes", &size);
    if (!find_figure(finding, "access_bytes", &extent))
        find_figure(finding, "needed_bytes", &extent);
    json_open("access", '{');
    json_text("kind", finding->kind);
    json_address("address", address);
    json_address("bytes", extent);
    json_address("base", address - offset);
    json_address("buffer_bytes", size);
    ARRAY_EACH(process, &trace->processes) {
        if (process->pid != finding->pid || !call_find(trace, process, finding->call, &call))
            continue;
        struct memory_history history = {0};
        memory_history_follow(&history, trace, process, call.span.enter);
        /* A variable, or shared or local memory, has no allocations for neighbours. */
        if (!size || ranges_at(&history.buffers, address - offset) ||
            strcmp(finding->kind, "use-after-free") == 0)
            json_neighbours(&history, process, address - offset, address);
        memory_history_free(&history);
        break;
    }
    json_close('}');
}
