/* Tells how much of a full card PyTorch's allocator was holding, and how much of that was idle. */
#include "replayer/explain/rules.h"

enum {
    USEFUL_CACHE_BYTES = 64 << 20, /* less would hardly let a library start */
    MAX_LARGEST = 3,
};

struct tensor_made {
    uint64_t size, stack;
};

/* Live tensors, and the sum of their sizes. */
struct holdings {
    struct map by_address;
    uint64_t total;
};

struct cache {
    ranges segments; /* the word is whether tensors were cut from it */
    struct holdings tensors;
    struct tensor_made largest; /* ever */
};

static void hold(struct holdings *holdings, uint64_t address, struct tensor_made tensor)
{
    struct tensor_made *old = map_remove(&holdings->by_address, address);
    holdings->total += tensor.size - (old ? old->size : 0);
    free(old);
    if (tensor.size)
        map_put(&holdings->by_address, address, must_copy(&tensor, sizeof tensor));
}

static void follow_call(struct cache *cache, const struct call *call)
{
    enum api_action action = call->row->action;
    uint64_t address = call_word(call, ROLE_ADDRESS);
    uint64_t size = call_word(call, ROLE_BYTES) ? call_word(call, ROLE_BYTES) : 1;
    if ((action != ACTION_ALLOCATE && action != ACTION_RELEASE) || call->flags & CALL_INNER ||
        !call_succeeded(call) || !range_is_plausible(address, size))
        return;
    ranges_evict(&cache->segments, address, size);
    if (action == ACTION_ALLOCATE)
        ranges_add(&cache->segments, (struct range){address, size, false});
}

static void follow_tensor(struct cache *cache, const struct trace_event *event)
{
    struct cursor body = event_body(event);
    uint64_t address = take_number(&body);
    uint64_t size = event->type == RECORD_TENSOR ? take_number(&body) : 0;
    if (size && !range_is_plausible(address, size))
        return;
    struct tensor_made tensor = {size, take_number(&body)};
    hold(&cache->tensors, address, tensor);
    if (size > cache->largest.size)
        cache->largest = tensor;
    /* An expandable segment's block may lie over several mappings. */
    struct range *segment = size ? ranges_overlapping(&cache->segments, address, size) : NULL;
    for (; segment && segment <= ARRAY_LAST(&cache->segments) && segment->base < address + size;
         segment++)
        segment->word = true;
}

/* Uses the tensors up. */
static void add_largest(struct finding *finding, const struct trace_process *process,
                        struct holdings *tensors)
{
    for (int i = 0; i < MAX_LARGEST; i++) {
        struct tensor_made none = {0};
        struct tensor_made *largest = &none;
        MAP_EACH(entry, &tensors->by_address) {
            if (((struct tensor_made *)entry->value)->size > largest->size)
                largest = entry->value;
        }
        const struct trace_frame *stack = stack_find(process, largest->stack);
        const struct trace_frame *frame = stack_own_frame(stack);
        if (frame && frame->line)
            finding_evidence(finding, "A live tensor of %s was made at %s:%u.",
                             size_phrase(largest->size).text, basename(frame->file), frame->line);
        else if (largest->size)
            finding_evidence(finding, "A live tensor took %s.", size_phrase(largest->size).text);
        if (!i)
            finding->stacks[STACK_ALLOCATION] = stack;
        largest->size = largest->stack = 0;
    }
}

void finding_add_tensor_cache(const struct replay *replay, struct finding *finding,
                              const struct call *failed)
{
    const struct trace_process *process = replay->process;
    struct cache cache = {0};
    struct call call;
    for (uint32_t i = 0; i < failed->span.enter; i++) {
        const struct trace_event *event = &process->events.items[i];
        if (event->type == RECORD_EXIT && call_decode(replay->trace, process, event->call, &call))
            follow_call(&cache, &call);
        else if (event->type == RECORD_TENSOR || event->type == RECORD_TENSOR_FREED)
            follow_tensor(&cache, event);
    }
    uint64_t held = 0;
    ARRAY_EACH(segment, &cache.segments)
        held += segment->word ? segment->size : 0;
    uint64_t idle = held > cache.tensors.total ? held - cache.tensors.total : 0;
    if (held) {
        finding_evidence(
            finding, "PyTorch's allocator held %s: %s in tensors, and %s in its cache.",
            size_phrase(held).text, size_phrase(cache.tensors.total).text, size_phrase(idle).text);
        finding_figure(finding, "tensor_bytes", (int64_t)cache.tensors.total);
        finding_figure(finding, "cached_bytes", (int64_t)idle);
        /* A cache is as large as the tensors that it once held. */
        if (idle > cache.tensors.total) {
            finding_evidence(finding, "The largest tensor that it had made took %s.",
                             size_phrase(cache.largest.size).text);
            finding->stacks[STACK_ALLOCATION] = stack_find(process, cache.largest.stack);
        } else {
            add_largest(finding, process, &cache.tensors);
        }
    }
    /* The allocator empties its cache when it runs out itself, but not for a library. */
    if (api_is_math(failed->row->library) && idle >= USEFUL_CACHE_BYTES) {
        free(finding->summary);
        finding->summary = must_format(
            "%s could not start, because PyTorch's cache of freed tensors held the card's memory.",
            api_library_titles[failed->row->library]);
        finding_fix(
            finding,
            "Call torch.cuda.empty_cache() before this line, or run one small operation that "
            "uses %s at the start of the job, before the cache has grown.",
            api_library_titles[failed->row->library]);
    }
    ARRAY_FREE(&cache.segments);
    map_free(&cache.tensors.by_address, free);
}
