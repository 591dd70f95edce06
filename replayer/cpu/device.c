#include <inttypes.h>
#include <stdio.h>

#include "replayer/cpu/checks/inspection.h"
#include "replayer/cpu/graphs.h"
#include "replayer/cpu/library.h"
#include "replayer/cpu/sharing.h"
#include "replayer/engine.h"

/* Above every recorded address, for variables whose address the job never asked for. */
#define FIRST_VARIABLE_ADDRESS (UINT64_C(1) << 50)

void cpu_refuse(struct cpu *cpu, const struct call *call, const char *kind, const char *format, ...)
{
    if (map_get(cpu->refusals, call->number))
        return;
    struct refusal *refusal = must_alloc(1, sizeof *refusal);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->reason, sizeof refusal->reason, format, arguments);
    va_end(arguments);
    refusal->kind = kind;
    map_put(cpu->refusals, call->number, refusal);
}

struct allocation *cpu_add(struct cpu *cpu, uint64_t address, uint64_t size,
                           enum allocation_kind kind)
{
    for (size_t i = memory_seek(cpu->memory, address); i < memory_count(cpu->memory); i++) {
        struct allocation *old = memory_item(cpu->memory, i);
        if (old->base >= address + size)
            break;
        cpu->lost_track |= !old->freed && old->mapped.count;
        if (!old->freed)
            memory_free(cpu->memory, old);
    }
    return memory_add(cpu->memory, address, size, kind, NULL);
}

struct allocation *cpu_holder(const struct cpu *cpu, uint64_t address, uint64_t size)
{
    struct allocation *allocation = memory_at(cpu->memory, address);
    if (!allocation || allocation->freed || size > allocation->size - (address - allocation->base))
        return NULL;
    return allocation;
}

void cpu_note_write(struct cpu *cpu, const struct call *call, enum write_kind kind,
                    uint64_t address, uint64_t size, uint64_t source)
{
    ARRAY_PUSH(&cpu->writes,
               (struct write){kind, call->number, address, size, source, graph_node_number(call)});
    struct allocation *to = cpu_holder(cpu, address, 1);
    const struct allocation *from = kind == WRITE_COPY ? cpu_holder(cpu, source, 1) : NULL;
    if (to)
        to->holds_own_results |= kind >= WRITE_KERNEL || (from && from->holds_own_results);
    if (kind != WRITE_KERNEL)
        reserves_drop(cpu, address, size);
}

void cpu_forget(struct allocation *allocation)
{
    const char *name = allocation->name;
    if (!name || (name[0] != '$' && strncmp(name, "__unnamed", strlen("__unnamed")) != 0 &&
                  strncmp(name, "__cudart", strlen("__cudart")) != 0))
        allocation_set_known(allocation, 0, allocation->size, false);
}

void cpu_forget_at(struct cpu *cpu, uint64_t address)
{
    struct buffer buffer = memory_buffer_at(cpu->memory, address);
    if (buffer.tensor)
        allocation_set_known(buffer.allocation, buffer.base - buffer.allocation->base,
                             buffer.tensor->block_size, false);
    else if (buffer.allocation && !buffer.freed)
        cpu_forget(buffer.allocation);
}

static void forget(struct cpu *cpu, bool only_host_visible)
{
    for (size_t i = 0; i < memory_count(cpu->memory); i++) {
        struct allocation *allocation = memory_item(cpu->memory, i);
        if (!allocation->freed &&
            (!only_host_visible || allocation->kind == ALLOCATION_HOST_VISIBLE))
            cpu_forget(allocation);
    }
}

void cpu_forget_all(struct cpu *cpu)
{
    forget(cpu, false);
    reserves_drop(cpu, 0, UINT64_MAX);
    inspect_forget(cpu);
}

static void host_wrote(struct device *device)
{
    forget((struct cpu *)device, true);
}

static void forget_memory(struct device *device)
{
    struct cpu *cpu = (struct cpu *)device;
    cpu->forgot_memory = true;
    cpu_forget_all(cpu);
}

static void lose_track(struct device *device)
{
    struct cpu *cpu = (struct cpu *)device;
    cpu->lost_track = true;
    cpu_forget_all(cpu);
}

/* Takes in all that will ever be mapped beside it, short of what other allocations have now. */
static struct allocation *open_arena(struct cpu *cpu, uint64_t address, uint64_t size)
{
    const struct range *all = ranges_at(&cpu->replay->arenas, address);
    uint64_t start = all ? all->base : address;
    uint64_t end = all ? all->base + all->size : address + size;
    for (size_t i = memory_seek(cpu->memory, start); i < memory_count(cpu->memory); i++) {
        struct allocation *other = memory_item(cpu->memory, i);
        if (other->base >= end)
            break;
        if (other->freed)
            continue;
        if (other->is_arena && buffer_holds(buffer_of(other), address, size))
            return other;
        if (other->base + other->size <= address)
            start = other->base + other->size;
        else if (other->base >= address + size)
            end = other->base;
    }
    struct allocation *arena = cpu_add(cpu, start, end - start, ALLOCATION_DEVICE);
    if (arena)
        arena->is_arena = true;
    return arena;
}

static void allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                     bool host_visible)
{
    struct cpu *cpu = (struct cpu *)device;
    struct allocation *allocation =
        origin.call->row->flags & API_MAPPED
            ? open_arena(cpu, address, size)
            : cpu_add(cpu, address, size,
                      host_visible ? ALLOCATION_HOST_VISIBLE : ALLOCATION_DEVICE);
    if (allocation) {
        if (allocation->is_arena)
            ranges_merge(&allocation->mapped, address, size);
        allocation->made_by = origin.call->number;
        allocation->card = origin.stream ? origin.stream->device : origin.card;
        inspect_allocation(cpu, origin, address, size);
        return;
    }
    report_unchecked(cpu->replay->report, origin.call, "this machine cannot map %s for it",
                     size_phrase(size).text);
    cpu->lost_track = true;
}

static void release(struct device *device, struct origin origin, uint64_t address, uint64_t size)
{
    struct cpu *cpu = (struct cpu *)device;
    struct allocation *allocation = memory_at(cpu->memory, address);
    if (!allocation)
        return;
    if (size)
        inspect_release(cpu, origin, address, size);
    if (size && allocation->is_arena && cpu_holder(cpu, address, size)) {
        reserves_drop(cpu, address, size);
        tensor_blocks_drop(memory_tensors(cpu->memory), address, size);
        cpu_unshare(cpu, allocation, address, size);
        allocation_set_known(allocation, address - allocation->base, size, false);
        ranges_cut(&allocation->mapped, address, size);
    } else if (size && !allocation->freed) {
        allocation->freed_by = origin.call->number;
        reserves_drop(cpu, allocation->base, allocation->size);
        memory_free(cpu->memory, allocation);
    } else if (!size && allocation->freed) {
        cpu_refuse(
            cpu, origin.call, "use-after-free", "it frees %s, which %s had freed already",
            cpu_buffer_phrase(cpu, buffer_of(allocation)).text,
            call_phrase(cpu->replay->trace, cpu->replay->process, allocation->freed_by).text);
    } else if (!size && address != allocation->base) {
        cpu_refuse(cpu, origin.call, "bad-argument", "its pointer is %" PRIu64 " bytes into %s",
                   address - allocation->base, cpu_buffer_phrase(cpu, buffer_of(allocation)).text);
    }
}

static void locate(struct device *device, struct origin origin,
                   const struct located_variable *variable)
{
    (void)origin;
    cpu_module((struct cpu *)device, variable->module);
}

static void end(struct device *device)
{
    cpu_report_operators(device);
    inspect_end((struct cpu *)device);
}

/* Calls run in the order that they were made, which every event and stream allows. */
static const struct device_operations operations = {
    .begin = inspect_begin,
    .order = inspect_order,
    .allocate = allocate,
    .release = release,
    .share = cpu_share,
    .locate = locate,
    .copy = cpu_copy,
    .fill = cpu_fill,
    .launch = cpu_launch,
    .library = cpu_library,
    .keep = cpu_keep,
    .enter_node = cpu_enter_node,
    .leave_node = cpu_leave_node,
    .restore = cpu_restore,
    .tensor = cpu_follow_tensor,
    .host_wrote = host_wrote,
    .host_function = inspect_host_function,
    .lose_track = lose_track,
    .forget_memory = forget_memory,
    .enter_operator = cpu_enter_operator,
    .leave_operator = cpu_leave_operator,
    .end = end,
};

static void skim_copy(struct device *device, struct origin origin, const struct copy *details)
{
    if (call_failed(origin.call))
        cpu_copy(device, origin, details);
}

static void skim_fill(struct device *device, struct origin origin, const struct fill *details)
{
    if (call_failed(origin.call))
        cpu_fill(device, origin, details);
}

static void skim_launch(struct device *device, struct origin origin, const struct launch *launch)
{
    if (call_failed(origin.call))
        cpu_launch(device, origin, launch);
}

static void skim_library(struct device *device, struct origin origin)
{
    if (call_failed(origin.call) || !(origin.call->row->flags & API_WORK))
        cpu_library(device, origin);
}

static const struct device_operations skimming_operations = {
    .allocate = allocate,
    .release = release,
    .share = cpu_share,
    .locate = locate,
    .copy = skim_copy,
    .fill = skim_fill,
    .launch = skim_launch,
    .library = skim_library,
    .lose_track = lose_track,
};

const struct device_operations *cpu_operations(void)
{
    return &operations;
}

bool cpu_replay_with(struct replay *replay, struct map *refusals,
                     const struct device_operations *chosen)
{
    struct cpu cpu = {
        .device.operations = chosen,
        .replay = replay,
        .refusals = refusals,
        .memory = memory_create(true),
        .next_variable_address = FIRST_VARIABLE_ADDRESS,
    };
    model_start(&cpu.model);
    bool ok = replay_run(replay, &cpu.device);
    map_free(&cpu.modules, cpu_free_module);
    results_drop(&cpu);
    reserves_drop(&cpu, 0, UINT64_MAX);
    ARRAY_FREE(&cpu.reserves);
    cpu_graphs_free(&cpu);
    cpu_sharing_free(&cpu);
    model_free(&cpu.model);
    ARRAY_FREE(&cpu.writes);
    map_free(&cpu.lingering, NULL);
    inspection_free(cpu.inspection);
    memory_destroy(cpu.memory);
    return ok;
}

bool cpu_replay(struct replay *replay, struct map *refusals)
{
    return cpu_replay_with(replay, refusals, &operations);
}

bool cpu_skim(struct replay *replay, struct map *refusals)
{
    return cpu_replay_with(replay, refusals, &skimming_operations);
}
