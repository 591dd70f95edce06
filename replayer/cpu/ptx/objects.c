/* The objects that pointers come from. Each gets its origin when a launch first meets it. */
#include "replayer/cpu/ptx/share.h"

static uint32_t intern(struct machine *machine, struct map *origins, uint64_t key,
                       struct object object)
{
    uint32_t origin = (uint32_t)machine->objects.count;
    object.is_live = !object.tensor || object.tensor->state != BLOCK_FREED;
    object.is_written =
        machine->share && ledger_lists(machine->share->ledger, object.base, object.size);
    ARRAY_PUSH(&machine->objects, object);
    ptx_remember(origins, key, (void *)(uintptr_t)origin);
    return origin;
}

static uint32_t interned(const struct map *origins, uint64_t key)
{
    return (uint32_t)(uintptr_t)map_get(origins, key);
}

uint64_t machine_variable_address(const struct machine *machine, const struct frame *frame,
                                  const struct variable *variable)
{
    if (variable->space != PTX_SHARED)
        return variable->address + (variable->space == PTX_LOCAL ? frame->base : 0);
    const struct shared_variable *placed = map_get(&machine->kernel->shared, variable->number);
    return placed ? placed->address : 0;
}

static uint64_t variable_size(const struct machine *machine, const struct variable *variable)
{
    return variable->is_external ? machine->launch->dynamic_shared_bytes : variable->size;
}

uint32_t machine_variable_origin(struct machine *machine, const struct frame *frame,
                                 const struct variable *variable)
{
    uint64_t key = variable->number | (uint64_t)(variable->space == PTX_LOCAL ? frame->base : 0)
                                          << 32;
    uint32_t origin = interned(&machine->variable_origins, key);
    if (origin)
        return origin;
    struct object object = {.space = variable->space,
                            .base = machine_variable_address(machine, frame, variable),
                            .size = variable_size(machine, variable),
                            .name = variable->name};
    if (object.space == PTX_GLOBAL || object.space == PTX_CONSTANT) {
        /* The memory may not be the one that the module was loaded into. */
        struct allocation *home = object.allocation = memory_at(machine->memory, object.base);
        if (!home || object.size > home->size - (object.base - home->base))
            return ORIGIN_NONE;
    }
    return intern(machine, &machine->variable_origins, key, object);
}

static uint32_t intern_buffer(struct machine *machine, struct buffer buffer, uint32_t before)
{
    const struct allocation *allocation = buffer.allocation;
    uint64_t key = buffer_key(buffer) << 1 | (before != ORIGIN_NONE);
    uint32_t origin = interned(&machine->allocation_origins, key);
    if (origin)
        return origin;
    bool is_constant = allocation->kind == ALLOCATION_CONSTANT_VARIABLE;
    return intern(machine, &machine->allocation_origins, key,
                  (struct object){is_constant ? PTX_CONSTANT : PTX_GLOBAL, buffer.base, buffer.size,
                                  allocation->name, buffer.allocation, before,
                                  .tensor = buffer.tensor});
}

uint32_t machine_origin_by_value(struct machine *machine, uint64_t value)
{
    struct buffer holder = memory_buffer_at(machine->memory, value);
    /* A pointer into the padding between two tensors was moved there from either. */
    if (holder.tensor && value - holder.base > holder.size)
        return ORIGIN_NONE;
    if (holder.tensor && holder.base != value)
        return intern_buffer(machine, holder, ORIGIN_NONE);
    struct buffer ending = memory_buffer_at(machine->memory, value - 1);
    if (!ending.allocation || ending.base + ending.size != value)
        return holder.allocation ? intern_buffer(machine, holder, ORIGIN_NONE) : ORIGIN_NONE;
    if (!holder.allocation || holder.base != value)
        return intern_buffer(machine, ending, ORIGIN_NONE);
    bool is_live = !ending.freed && (!ending.tensor || ending.tensor->state == BLOCK_LIVE);
    return intern_buffer(machine, holder,
                         is_live ? intern_buffer(machine, ending, ORIGIN_NONE) : ORIGIN_NONE);
}

static bool holds(const struct machine *machine, const struct frame *frame,
                  const struct variable *variable, enum ptx_space space, uint64_t address)
{
    return variable->space == space &&
           address - machine_variable_address(machine, frame, variable) <
               variable_size(machine, variable);
}

uint32_t machine_origin_at(struct machine *machine, const struct frame *frame, enum ptx_space space,
                           uint64_t address)
{
    if (space == PTX_SHARED && shared_home(address) - 1 < machine_cluster_size(machine)) {
        uint32_t own = machine_origin_at(machine, frame, space, shared_address_in(0, address));
        return machine_origin_in(machine, own, (uint32_t)shared_home(address));
    }
    if (space == PTX_SHARED) {
        MAP_EACH(entry, &machine->kernel->shared) {
            const struct shared_variable *placed = entry->value;
            if (holds(machine, frame, placed->variable, space, address))
                return machine_variable_origin(machine, frame, placed->variable);
        }
        return ORIGIN_NONE;
    }
    for (; frame; frame = frame->caller) {
        /* Variables of scopes that do not nest share their place, so take the largest. */
        const struct variable *best = NULL;
        ARRAY_EACH(variable, &frame->function->own_variables) {
            if (holds(machine, frame, *variable, space, address) &&
                (!best || (*variable)->address + (*variable)->size > best->address + best->size))
                best = *variable;
        }
        if (best)
            return machine_variable_origin(machine, frame, best);
    }
    return ORIGIN_NONE;
}

uint32_t machine_origin_in(struct machine *machine, uint32_t origin, uint32_t home)
{
    struct object object = machine->objects.items[origin];
    if (object.space != PTX_SHARED)
        return origin ? ORIGIN_MANGLED : ORIGIN_NONE;
    object.base = shared_address_in(home, object.base);
    uint64_t key = object.base << 32 | object.size;
    origin = interned(&machine->remote_origins, key);
    return origin ? origin : intern(machine, &machine->remote_origins, key, object);
}

uint32_t machine_origin_holding(struct machine *machine, const struct frame *frame,
                                enum ptx_space space, uint64_t address)
{
    if (space != PTX_GLOBAL && space != PTX_CONSTANT)
        return machine->checked ? machine_origin_at(machine, frame, space, address) : ORIGIN_NONE;
    for (int i = 0; i < RECENT_ORIGINS; i++) {
        const struct object *object = &machine->objects.items[machine->recent_origins[i]];
        if (address - object->base < object->size)
            return machine->recent_origins[i];
    }
    struct buffer buffer = memory_buffer_at(machine->memory, address);
    /* Among tensors, only the memory knows which bounds hold at an address. */
    if (!buffer.allocation || (!buffer.tensor && memory_tensors(machine->memory)->blocks.count))
        return ORIGIN_NONE;
    uint32_t origin = intern_buffer(machine, buffer, ORIGIN_NONE);
    machine->recent_origins[machine->oldest_recent++ % RECENT_ORIGINS] = origin;
    return origin;
}

void object_survey(struct object *object)
{
    const struct allocation *home = object->allocation;
    object->is_known = allocation_is_known(home, object->base - home->base, object->size);
}

bool machine_points_into(const struct machine *machine, uint32_t origin, uint64_t value)
{
    const struct object *object = &machine->objects.items[origin];
    return value - object->base <= object->size ||
           value - space_window(object->space) - object->base <= object->size;
}
