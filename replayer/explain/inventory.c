#include "replayer/explain/inventory.h"

enum {
    MAX_CARDS = 64
};

static size_t add(struct inventory *inventory, const struct call *call, uint64_t bytes)
{
    uint64_t card = streams_device_of_call(&inventory->streams, call);
    bool is_known = inventory->cards.count == MAX_CARDS;
    ARRAY_EACH(each, &inventory->cards)
        is_known |= *each == card;
    if (!is_known)
        ARRAY_PUSH(&inventory->cards, card);
    ARRAY_PUSH(&inventory->all, (struct possession){card, call->number, bytes});
    return inventory->all.count - 1;
}

static void follow_memory(struct inventory *inventory, const struct call *call)
{
    uint64_t address = call_word(call, ROLE_ADDRESS);
    uint64_t size = call_word(call, ROLE_BYTES);
    if (!range_is_plausible(address, size ? size : 1))
        return;
    ranges_evict(&inventory->memory, address, size ? size : 1);
    if (call->row->action == ACTION_ALLOCATE && size &&
        !(call->row->flags & (API_PINNED | API_MANAGED)))
        ranges_add(&inventory->memory, (struct range){address, size, add(inventory, call, size)});
}

static void follow(struct inventory *inventory, const struct call *call)
{
    enum api_action action = call->row->action;
    streams_follow(&inventory->streams, call);
    if (!call_succeeded(call) || call->flags & CALL_INNER)
        return;
    if (action == ACTION_ALLOCATE || action == ACTION_RELEASE)
        follow_memory(inventory, call);
    else if (call_word(call, ROLE_NEW) &&
             (action == ACTION_MAKE_STREAM || call->row->flags & API_DEVICE))
        map_put(&inventory->handles, call_word(call, ROLE_NEW),
                (void *)(add(inventory, call, 0) + 1));
    else
        map_remove(&inventory->handles, call_word(call, ROLE_GONE));
    uint64_t card = action == ACTION_RESET && !call_value(call, ROLE_CONTEXT)->present
                        ? streams_device_of_call(&inventory->streams, call)
                        : NO_CARD;
    for (size_t i = card == NO_CARD ? 0 : inventory->memory.count; i--;) {
        if (inventory->all.items[inventory->memory.items[i].word].card == card)
            ranges_remove(&inventory->memory, &inventory->memory.items[i]);
    }
}

void inventory_take(struct inventory *inventory, const struct trace *trace,
                    const struct trace_process *process, uint64_t before_call)
{
    struct call call;
    *inventory = (struct inventory){0};
    ARRAY_EACH(event, &process->events) {
        inventory->has_gap |= event->type == RECORD_GAP;
        if ((event->type != RECORD_ENTER && event->type != RECORD_EXIT) ||
            !call_decode(trace, process, event->call, &call))
            continue;
        if (call.number >= before_call)
            break;
        if (takes_effect_at(&call, event))
            follow(inventory, &call);
    }
}

void inventory_free(struct inventory *inventory)
{
    streams_free(&inventory->streams);
    ARRAY_FREE(&inventory->all);
    ARRAY_FREE(&inventory->memory);
    ARRAY_FREE(&inventory->cards);
    map_free(&inventory->handles, NULL);
}

const struct possession *inventory_handle(const struct inventory *inventory, uint64_t handle)
{
    size_t place = (uintptr_t)map_get(&inventory->handles, handle);
    return place ? &inventory->all.items[place - 1] : NULL;
}

const struct possession *inventory_memory(const struct inventory *inventory, uint64_t address)
{
    const struct range *range = ranges_at(&inventory->memory, address);
    return range ? &inventory->all.items[range->word] : NULL;
}

uint64_t inventory_bytes_on(const struct inventory *inventory, uint64_t card)
{
    uint64_t sum = 0;
    ARRAY_EACH(range, &inventory->memory)
        sum += inventory->all.items[range->word].card == card ? range->size : 0;
    return sum;
}

const struct trace_device *card_of_process(const struct trace_process *process, uint64_t card)
{
    ARRAY_EACH(device, &process->devices) {
        if ((uint64_t)device->ordinal == card)
            return device;
    }
    return NULL;
}

const struct trace_device *card_of_call(const struct call *call)
{
    struct inventory inventory;
    inventory_take(&inventory, call->trace, call->process, call->number);
    uint64_t card = streams_device_of_call(&inventory.streams, call);
    inventory_free(&inventory);
    return card_of_process(call->process, card);
}
