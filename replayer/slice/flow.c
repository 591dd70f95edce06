/* Surveys memory, copies and operators, with a device that only takes notes. */
#include <stdio.h>
#include <xxhash.h>

#include "replayer/engine.h"
#include "replayer/slice/survey.h"
#include "schema/graphs.h"

enum {
    MAX_SLOTS = 1 << 24,
};

struct range flow_buffer_at(const struct flow *flow, uint64_t address)
{
    const struct range *allocation = ranges_at(&flow->live, address);
    const struct range *tensor = allocation ? ranges_at(&flow->tensors, address) : NULL;
    return tensor ? *tensor : allocation ? *allocation : (struct range){0};
}

const struct flow_variable *flow_variable_at(const struct flow *flow, uint64_t address)
{
    uint64_t slot = (address - FLOW_VARIABLES) / FLOW_SLOT_BYTES;
    return slot < flow->variables.count ? &flow->variables.items[slot] : NULL;
}

struct flow_step *survey_step(struct survey *survey, enum step_kind kind, struct origin origin)
{
    const struct call *call = origin.call;
    struct flow_step step = {
        .kind = kind,
        .event = survey->device.replay->position,
        .call = call ? call->number : 0,
        .first_access = survey->flow->accesses.count,
        .within = call ? (uint32_t)(uintptr_t)map_get(&survey->operators, call->thread) : 0,
        .node_call = call ? graph_node_number(call) : 0,
        .stream = origin.stream ? (uint32_t)origin.stream->index : 0,
    };
    ARRAY_PUSH(&survey->flow->steps, step);
    return ARRAY_LAST(&survey->flow->steps);
}

static void add_access(struct survey *survey, struct flow_access access)
{
    ARRAY_PUSH(&survey->flow->accesses, access);
    ARRAY_LAST(&survey->flow->steps)->access_count++;
}

void survey_access(struct survey *survey, uint64_t address, uint64_t size, unsigned use)
{
    const struct range *variable =
        size < FLOW_SLOT_BYTES ? ranges_at(&survey->located, address) : NULL;
    if (variable && !ranges_at(&survey->flow->live, address))
        address = variable->word + (address - variable->base);
    if (!size || address >= FLOW_EVERYTHING || size > FLOW_EVERYTHING - address)
        return;
    add_access(survey, (struct flow_access){address, size, use});
    /* Its other addresses are not followed. */
    if (use && size != FLOW_EVERYTHING && ranges_overlapping(&survey->shared, address, size))
        add_access(survey, (struct flow_access){0, FLOW_EVERYTHING, use & ~FLOW_REPLACES});
}

bool survey_buffer(struct survey *survey, uint64_t address, unsigned use)
{
    struct range buffer = flow_buffer_at(survey->flow, address);
    const struct range *variable = buffer.size ? NULL : ranges_at(&survey->located, address);
    if (variable)
        buffer = (struct range){variable->word, FLOW_SLOT_BYTES, 0};
    survey_access(survey, buffer.base, buffer.size, use);
    return buffer.size;
}

uint64_t survey_variable(struct survey *survey, uint64_t module, const char *name, size_t length)
{
    uint64_t key = XXH3_64bits_withSeed(name, length, module);
    uintptr_t slot = (uintptr_t)map_get(&survey->slots, key);
    if (!slot) {
        if (survey->flow->variables.count < MAX_SLOTS)
            ARRAY_PUSH(&survey->flow->variables,
                       (struct flow_variable){module, must_copy(name, length)});
        slot = survey->flow->variables.count;
        map_put(&survey->slots, key, (void *)slot);
    }
    return FLOW_VARIABLES + (slot - 1) * FLOW_SLOT_BYTES;
}

void survey_operand(struct survey *survey, const struct call *call, const char *name,
                    uint64_t address, const struct layout *layout, bool is_typed)
{
    struct range buffer = flow_buffer_at(survey->flow, address);
    if (call->number != survey->described || call->flags & CALL_IN_GRAPH || !buffer.size)
        return;
    uint64_t end = buffer.base + (buffer.word ? buffer.word : buffer.size);
    struct flow_operand operand = {
        .address = address,
        .layout = layout ? *layout : layout_of_bytes(end > address ? end - address : 0),
        .is_typed = is_typed};
    snprintf(operand.name, sizeof operand.name, "%s", name);
    ARRAY_PUSH(&survey->flow->operands, operand);
}

static void allocate(struct device *device, struct origin origin, uint64_t address, uint64_t size,
                     bool host_visible)
{
    (void)host_visible;
    struct survey *survey = (struct survey *)device;
    ranges *live = &survey->flow->live;
    ranges_cut(live, address, size);
    ranges_cut(&survey->shared, address, size);
    const struct range *arena = ranges_at(&device->replay->arenas, address);
    struct range joined = {address, size, 0};
    /* Neighbouring mappings form one buffer. */
    for (int side = 0; arena && origin.call->row->flags & API_MAPPED && side < 2; side++) {
        struct range *other = ranges_at(live, side ? address + size : address - 1);
        if (other && other->base - arena->base < arena->size) {
            joined.base = side ? joined.base : other->base;
            joined.size += other->size;
            ranges_remove(live, other);
        }
    }
    ranges_add(live, joined);
    survey_step(survey, STEP_ALLOCATE, origin);
    survey_access(survey, address, size, FLOW_WRITES | FLOW_REPLACES);
    survey_operand(survey, origin.call, "buffer", address, NULL, false);
}

static void share(struct device *device, struct origin origin, uint64_t memory, uint64_t address,
                  uint64_t size)
{
    (void)origin;
    (void)memory;
    ranges_merge(&((struct survey *)device)->shared, address, size);
}

static void release(struct device *device, struct origin origin, uint64_t address, uint64_t size)
{
    struct survey *survey = (struct survey *)device;
    survey_step(survey, STEP_RELEASE, origin);
    survey_access(survey, address, size ? size : 1, 0);
    if (size) {
        ranges_cut(&survey->flow->live, address, size);
        ranges_cut(&survey->flow->tensors, address, size);
    }
}

static void locate(struct device *device, struct origin origin,
                   const struct located_variable *variable)
{
    (void)origin;
    struct survey *survey = (struct survey *)device;
    uint64_t size = range_is_plausible(variable->address, variable->size) ? variable->size : 1;
    uint64_t slot =
        survey_variable(survey, variable->module, variable->name, strlen(variable->name));
    ranges_cut(&survey->located, variable->address, size);
    ranges_add(&survey->located, (struct range){variable->address, size, slot});
}

static void access_place(struct survey *survey, const struct call *call, enum api_role role,
                         struct place place, uint64_t size, unsigned use)
{
    int position = call->row->role_positions[role];
    struct layout bytes = layout_of_bytes(size);
    if (place.variable)
        survey_access(
            survey,
            survey_variable(survey, place.module, place.variable, strlen(place.variable)) +
                place.address % FLOW_SLOT_BYTES,
            size % FLOW_SLOT_BYTES, use);
    else
        survey_access(survey, place.address, size, use);
    if (!place.variable && position >= 0)
        survey_operand(survey, call, call->row->arguments[position].name, place.address, &bytes,
                       false);
}

/* What a write of those bytes amounts to. */
static unsigned overwrites(const struct call *call, bool has_gaps)
{
    return call_failed(call) ? 0 : has_gaps ? FLOW_WRITES : FLOW_WRITES | FLOW_REPLACES;
}

static void copy(struct device *device, struct origin origin, const struct copy *copy)
{
    struct survey *survey = (struct survey *)device;
    const struct lines *lines = &copy->lines;
    uint64_t extent = lines_extent(lines, lines->to_pitch);
    const struct replay *replay = device->replay;
    struct flow_step *step = survey_step(survey, STEP_COPY, origin);
    step->payload = copy->payload;
    step->is_input = replay->process->events.items[replay->position].type == RECORD_VARIABLE;
    if (copy->from.on_device)
        access_place(survey, origin.call, ROLE_FROM, copy->from,
                     lines_extent(lines, lines->from_pitch), copy->payload ? 0 : FLOW_READS);
    if (copy->to.on_device)
        access_place(survey, origin.call, ROLE_TO, copy->to, extent,
                     overwrites(origin.call, extent != lines->count * lines->width));
}

static void fill(struct device *device, struct origin origin, const struct fill *fill)
{
    struct survey *survey = (struct survey *)device;
    survey_step(survey, STEP_FILL, origin);
    access_place(survey, origin.call, ROLE_TO, (struct place){true, fill->address, 0, NULL},
                 fill->count * fill->width, overwrites(origin.call, false));
}

static void restore(struct device *device, const struct snapshot *snapshot)
{
    struct survey *survey = (struct survey *)device;
    struct flow_step *step = survey_step(survey, STEP_SNAPSHOT, (struct origin){0});
    step->call = snapshot->call;
    step->payload = snapshot->payload;
    step->is_input = snapshot->is_input;
    survey_access(survey, snapshot->address, snapshot->size, FLOW_WRITES | FLOW_REPLACES);
}

/* A block's word is the size that was asked for, where that is known. */
static void tensor(struct device *device, const struct tensor_event *event)
{
    struct survey *survey = (struct survey *)device;
    ranges *tensors = &survey->flow->tensors;
    if (event->change == TENSORS_LOST) {
        tensors->count = 0;
        return;
    }
    if (event->change == TENSOR_MADE) {
        ranges_evict(tensors, event->address, event->size);
        ranges_add(tensors, (struct range){event->address, event->size, 0});
    }
    struct range *block = ranges_at(tensors, event->address);
    if (!block)
        return;
    if (event->change == TENSOR_SIZED && event->size <= block->size)
        block->word = event->size;
    survey_step(survey, STEP_TENSOR, (struct origin){0});
    survey_access(survey, block->base, block->size, 0);
}

static void lose_track(struct device *device)
{
    struct survey *survey = (struct survey *)device;
    survey_step(survey, STEP_LOSS, (struct origin){0});
    survey_access(survey, 0, FLOW_EVERYTHING, FLOW_WRITES);
}

static void enter_operator(struct device *device, const struct operator_call *call)
{
    struct survey *survey = (struct survey *)device;
    survey_step(survey, STEP_OPERATOR, (struct origin){0})->within =
        (uint32_t)(uintptr_t)map_get(&survey->operators, call->thread);
    map_put(&survey->operators, call->thread, (void *)survey->flow->steps.count);
    map_put(&survey->serials, call->serial, (void *)(call->thread + 1));
    for (const struct operator_tensor *each = call->tensors; each < call->tensors + call->count;
         each++) {
        if (each->address)
            survey_access(survey, each->address, operator_tensor_bytes(each), FLOW_READS);
    }
}

static void leave_operator(struct device *device, uint64_t serial)
{
    struct survey *survey = (struct survey *)device;
    uintptr_t thread = (uintptr_t)map_remove(&survey->serials, serial);
    uintptr_t open = thread ? (uintptr_t)map_remove(&survey->operators, thread - 1) : 0;
    uintptr_t outer = open ? survey->flow->steps.items[open - 1].within : 0;
    if (outer)
        map_put(&survey->operators, thread - 1, (void *)outer);
}

static const struct device_operations operations = {
    .allocate = allocate,
    .share = share,
    .release = release,
    .locate = locate,
    .copy = copy,
    .fill = fill,
    .launch = survey_launch,
    .library = survey_library,
    .keep = survey_keep,
    .enter_node = survey_enter_node,
    .leave_node = survey_leave_node,
    .restore = restore,
    .tensor = tensor,
    .lose_track = lose_track,
    .enter_operator = enter_operator,
    .leave_operator = leave_operator,
};

bool flow_survey(struct flow *flow, struct replay *replay, uint64_t described)
{
    *flow = (struct flow){.trace = replay->trace};
    struct survey survey = {.device.operations = &operations, .flow = flow, .described = described};
    struct report *report = replay->report;
    struct report ignored = {0};
    replay->report = &ignored;
    if (replay->watch)
        watch_stage(replay->watch, "following the data flow");
    model_start(&survey.model);
    bool ok = replay_run(replay, &survey.device) && !watch_expired(replay->watch);
    replay->report = report;
    report_free(&ignored);
    model_free(&survey.model);
    map_free(&survey.modules, survey_free_module);
    map_free(&survey.captured, survey_free_captured);
    map_free(&survey.slots, NULL);
    map_free(&survey.operators, NULL);
    map_free(&survey.serials, NULL);
    ARRAY_FREE(&survey.located);
    ARRAY_FREE(&survey.shared);
    return ok;
}

size_t flow_step_at(const struct flow *flow, uint32_t event)
{
    size_t low = 0;
    size_t high = flow->steps.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (flow->steps.items[middle].event < event)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void flow_end_before(struct flow *flow, size_t step)
{
    if (step >= flow->steps.count)
        return;
    flow->unfinished_event = flow->steps.items[step].event;
    flow->steps.count = step;
}

void flow_free(struct flow *flow)
{
    ARRAY_EACH(variable, &flow->variables)
        free(variable->name);
    ARRAY_FREE(&flow->variables);
    ARRAY_FREE(&flow->steps);
    ARRAY_FREE(&flow->accesses);
    ARRAY_FREE(&flow->live);
    ARRAY_FREE(&flow->tensors);
    ARRAY_FREE(&flow->operands);
}
