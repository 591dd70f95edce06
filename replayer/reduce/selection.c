/* One walk back through the records, which keeps a call if a later one that is kept needs it. */
#include "replayer/reduce/selection.h"

#include <xxhash.h>

#include "replayer/reduce/graph_needs.h"

struct thread_need {
    bool needs_context;
    unsigned popped; /* contexts that were pushed and popped again since */
};

struct walk {
    struct selection *selection;
    const struct flow *flow;
    const struct slice *slice;
    ranges memory, tensors; /* whose making is still to be found */
    ranges node_memory;     /* whose tensors all stay, back to the capture */
    struct map handles;     /* those too; the value changes with each use */
    struct map modules, threads;
    struct map settled;   /* what a later call has set anew, so that an earlier one is not needed */
    struct map operators; /* the event that ends each, by serial number */
    uintptr_t uses;
    struct graph_needs graphs;
    size_t work_left, work_seen; /* kept steps that queue work, before and after this point */
};

void selection_start(struct selection *selection, const struct trace_process *process)
{
    *selection = (struct selection){.process = process,
                                    .calls = must_alloc(process->calls.count, sizeof(bool)),
                                    .events = must_alloc(process->events.count, sizeof(bool))};
}

void selection_free(struct selection *selection)
{
    free(selection->calls);
    free(selection->events);
    ARRAY_FREE(&selection->anchors);
}

void selection_add_call(struct selection *selection, uint64_t number)
{
    size_t index = call_index(selection->process, number);
    if (index != SIZE_MAX)
        selection->calls[index] = true;
}

static bool is_call(const struct trace_event *event)
{
    return event->type == RECORD_ENTER || event->type == RECORD_EXIT;
}

static void keep_step(struct selection *selection, const struct flow_step *step)
{
    const struct trace_event *event = &selection->process->events.items[step->event];
    if (is_call(event)) {
        selection->calls[event->call] = true;
        selection_add_call(selection, step->call);
    } else {
        selection->events[step->event] = true;
    }
}

static void want_range(ranges *set, uint64_t address, uint64_t size)
{
    const struct range *there = ranges_at(set, address);
    if (!there || size > there->base + there->size - address)
        ranges_merge(set, address, size);
}

static void want_memory(struct walk *walk, uint64_t address, uint64_t size)
{
    if (range_is_plausible(address, size)) {
        want_range(&walk->memory, address, size);
        want_range(&walk->tensors, address, size);
    }
}

static void take_step(struct walk *walk, size_t index)
{
    struct selection *selection = walk->selection;
    const struct flow_step *step = &walk->flow->steps.items[index];
    const struct trace_event *event = &selection->process->events.items[step->event];
    bool is_kept = is_call(event) ? selection->calls[event->call] : selection->events[step->event];
    if (step->node_call && step_is_work(step) && !graph_needs_every_node(&walk->graphs))
        is_kept &= map_get(&walk->graphs.nodes, step->node_call) != NULL;
    ranges *wanted = step->kind == STEP_TENSOR ? &walk->tensors : &walk->memory;
    bool makes = step->kind == STEP_ALLOCATE || event->type == RECORD_TENSOR;
    EACH_ACCESS(access, walk->flow, step) {
        is_kept |=
            step->kind <= STEP_TENSOR && ranges_overlapping(wanted, access->address, access->size);
        is_kept |= step->kind == STEP_TENSOR &&
                   ranges_overlapping(&walk->node_memory, access->address, access->size);
        if (!is_kept)
            break;
        if (step->node_call && range_is_plausible(access->address, access->size))
            want_range(&walk->node_memory, access->address, access->size);
        if (makes)
            ranges_cut(wanted, access->address, access->size);
        if (step->kind == STEP_ALLOCATE)
            ranges_cut(&walk->tensors, access->address, access->size);
        else if (step->kind == STEP_TENSOR || step->kind == STEP_SNAPSHOT)
            want_range(&walk->memory, access->address, access->size);
        else if (access->size != FLOW_EVERYTHING)
            want_memory(walk, access->address, access->size);
    }
    if (is_kept)
        keep_step(selection, step);
    if (walk->slice->has[index] && step_is_work(step)) {
        walk->work_left--;
        walk->work_seen++;
    }
}

/* The handles or the pointers that an argument holds. */
static struct elements words_in(const struct call *call, size_t position, enum api_kind kind)
{
    const struct api_argument *argument = &call->row->arguments[position];
    const struct value *value = &call->values[position];
    /* Memory that has no address yet is known by a number. */
    bool is_physical = argument->role == ROLE_VALUE &&
                       (call->row->action == ACTION_MAKE_PHYSICAL || call->row->flags & API_MAPPED);
    enum api_kind own = is_physical ? KIND_HANDLE : argument->kind;
    struct elements elements = {own == KIND_TYPED ? kind : own, sizeof value->word, value->present,
                                (const uint8_t *)&value->word};
    if (value->bytes)
        elements = value_elements(value, own, argument->width);
    if (elements.kind != kind)
        elements.count = 0;
    return elements;
}

static bool has_outputs(const struct api_function *row)
{
    for (size_t i = 0; i < row->parameter_count; i++) {
        if (row->arguments[i].is_output)
            return true;
    }
    return false;
}

static bool makes(const struct call *call, const struct api_argument *argument)
{
    return argument->role == ROLE_NEW || call->row->action == ACTION_MAKE_PHYSICAL;
}

static bool changes(const struct call *call, const struct api_argument *argument)
{
    const struct api_function *row = call->row;
    if (makes(call, argument) || argument->role == ROLE_GONE ||
        argument->notes & (NOTE_SETS | NOTE_AMENDS))
        return true;
    if (argument->role == ROLE_EVENT)
        return row->action == ACTION_RECORD_EVENT;
    if (row->action != ACTION_LIBRARY || row->flags & API_WORK)
        return false;
    return argument->is_output ? argument->link == LINK_TYPED
                               : argument->role == ROLE_HANDLE && !has_outputs(row);
}

/* True once for each key: for the last call that has it. */
static bool is_last(struct walk *walk, const struct call *call, uint64_t subject, uint64_t since)
{
    uint64_t parts[] = {(uintptr_t)call->row, subject, since};
    uint64_t key = XXH3_64bits(parts, sizeof parts);
    return !map_get(&walk->settled, key) && map_put(&walk->settled, key, walk);
}

/* Which attribute a call amends is told by one of its enums. */
static uint64_t subject_of(const struct call *call, const struct api_argument *changed,
                           uint64_t handle)
{
    for (size_t i = 0; !(changed->notes & NOTE_SETS) && i < call->row->parameter_count; i++) {
        if (call->row->arguments[i].kind == KIND_ENUM)
            handle = XXH3_64bits_withSeed(&call->values[i].word, sizeof handle, handle);
    }
    return handle;
}

static bool serves_a_handle(struct walk *walk, const struct call *call)
{
    bool is_needed = false;
    size_t given = 0;
    size_t wanted = 0;
    for (size_t i = 0; i < call->row->parameter_count; i++) {
        const struct api_argument *argument = &call->row->arguments[i];
        struct elements handles = words_in(call, i, KIND_HANDLE);
        for (size_t j = 0; j < handles.count; j++) {
            uint64_t handle = elements_word(handles, j);
            uintptr_t use = (uintptr_t)map_get(&walk->handles, handle);
            given += handle != 0;
            wanted += use != 0;
            is_needed |= use && changes(call, argument) &&
                         is_last(walk, call, subject_of(call, argument, handle), use);
        }
    }
    return is_needed || (walk->selection->keeps_sizes && given > 1 && wanted == given &&
                         call->row->flags & API_ADVICE && strstr(call->row->symbol, "Size") &&
                         is_last(walk, call, 0, 0));
}

static struct thread_need *need_of(struct walk *walk, const struct call *call)
{
    struct thread_need *need = map_get(&walk->threads, call->thread);
    if (!need)
        map_put(&walk->threads, call->thread, need = must_alloc(1, sizeof *need));
    return need;
}

static bool is_about_context(const struct call *call)
{
    enum api_action action = call->row->action;
    return action == ACTION_SELECT_DEVICE || action == ACTION_SELECT_CONTEXT ||
           action == ACTION_POP_CONTEXT ||
           (action == ACTION_MAKE_CONTEXT && call->row->flags & API_PUSH);
}

static bool chooses_the_card(struct walk *walk, const struct call *call)
{
    struct thread_need *need = need_of(walk, call);
    if (!need->needs_context)
        return false;
    if (call->row->action == ACTION_POP_CONTEXT || need->popped) {
        need->popped += call->row->action == ACTION_POP_CONTEXT;
        need->popped -= (call->row->flags & API_PUSH) != 0;
        return false;
    }
    need->needs_context = false;
    return true;
}

static bool orders_kept_work(struct walk *walk, const struct call *call)
{
    uint64_t subject = call_word(call, ROLE_STREAM) * 31 + call_word(call, ROLE_EVENT);
    return walk->selection->keeps_order && walk->work_left && walk->work_seen &&
           is_last(walk, call, subject, walk->work_seen);
}

static bool is_needed(struct walk *walk, const struct call *call)
{
    enum api_action action = call->row->action;
    if (call->flags & CALL_INNER || call_failed(call))
        return false;
    enum graph_need need = graph_needs_ask(&walk->graphs, call, &walk->handles);
    if (need != GRAPH_HAS_NO_SAY)
        return need == GRAPH_NEEDS_IT;
    if (is_about_context(call) && call->process->devices.count > 1 && chooses_the_card(walk, call))
        return true;
    if (action == ACTION_SET_LIMIT)
        return walk->uses && is_last(walk, call, call_word(call, ROLE_FLAGS), 0);
    if (action == ACTION_LOCATE)
        return map_get(&walk->modules, call_word(call, ROLE_MODULE_ID)) &&
               is_last(walk, call, call_word(call, ROLE_ADDRESS), 0);
    if (action == ACTION_FINISH || action == ACTION_WAIT_EVENT)
        return orders_kept_work(walk, call);
    if (call->process->devices.count > 1 && walk->uses &&
        (strstr(call->row->symbol, "EnablePeerAccess") || strstr(call->row->symbol, "SetAccess")))
        return is_last(walk, call, 0, 0);
    return serves_a_handle(walk, call);
}

static void add_needs(struct walk *walk, const struct call *call)
{
    const struct api_function *row = call->row;
    walk->uses++;
    graph_needs_keep(&walk->graphs, call);
    if (row->action == ACTION_BEGIN_CAPTURE)
        walk->node_memory.count = 0;
    /* A node is held to the tensors that there were when it was captured. */
    const struct value *parameters = call_value(call, ROLE_PACKED);
    for (size_t at = 0; call->flags & CALL_CAPTURING && parameters->size - at >= sizeof(uint64_t);
         at += sizeof(uint64_t))
        want_memory(walk, api_read_word(parameters->bytes + at, KIND_POINTER, 8), 1);
    selection_add_call(walk->selection, call->parent);
    need_of(walk, call)->needs_context |= !is_about_context(call);
    if (call_word(call, ROLE_MODULE_ID))
        map_put(&walk->modules, call_word(call, ROLE_MODULE_ID), walk);
    for (size_t i = 0; i < row->argument_count; i++) {
        const struct api_argument *argument = &row->arguments[i];
        struct elements handles = words_in(call, i, KIND_HANDLE);
        for (size_t j = 0; j < handles.count; j++) {
            uint64_t handle = elements_word(handles, j);
            if (makes(call, argument) && call_succeeded(call))
                map_remove(&walk->handles, handle);
            else if (handle && (!changes(call, argument) || !map_get(&walk->handles, handle)))
                map_put(&walk->handles, handle, (void *)++walk->uses);
        }
        /* A call that only noticed the failure has no step to say what it used. */
        struct elements pointers = words_in(call, i, KIND_POINTER);
        for (size_t j = 0; (row->action == ACTION_LIBRARY || row->action == ACTION_COPY) &&
                           !argument->is_output && j < pointers.count;
             j++)
            want_memory(walk, elements_word(pointers, j), 1);
    }
}

static void take_call(struct walk *walk, const struct trace_event *event)
{
    bool *is_kept = &walk->selection->calls[event->call];
    struct call call;
    call_decode(walk->flow->trace, walk->selection->process, event->call, &call);
    if (!takes_effect_at(&call, event)) {
        /* A call that is kept for its child's sake is so only from then on. */
        if (*is_kept && event->type == RECORD_ENTER && call.span.exit > call.span.enter + 1 &&
            call.row->role_positions[ROLE_NEW] < 0)
            add_needs(walk, &call);
        return;
    }
    *is_kept |= is_needed(walk, &call);
    if (*is_kept)
        add_needs(walk, &call);
}

static bool tells_of_loss(unsigned type)
{
    return type == RECORD_GAP || type == RECORD_UNSEEN || type == RECORD_CUT ||
           type == RECORD_RESUME;
}

static void take_record_of(struct walk *walk, uint32_t position)
{
    const struct trace_event *event = &walk->selection->process->events.items[position];
    bool *events = walk->selection->events;
    struct cursor body = event_body(event);
    if (event->type == RECORD_OPERATOR_END) {
        map_put(&walk->operators, take_number(&body), &events[position]);
    } else if (event->type == RECORD_OPERATOR) {
        bool *end = map_remove(&walk->operators, take_number(&body));
        if (end)
            *end = events[position];
    } else if (event->type == RECORD_MEMORY) {
        /* The host's bytes for a graph's copies are no step of their own. */
        size_t index = call_index(walk->selection->process, take_number(&body));
        events[position] |= take_number(&body) >= MEMORY_BEFORE_GRAPH && index != SIZE_MAX &&
                            walk->selection->calls[index];
    } else {
        events[position] |= event->type == RECORD_HANG ||
                            (walk->selection->keeps_losses && tells_of_loss(event->type));
    }
}

/* A child stands for a delegated call, and one that failed says why its parent did. */
static size_t add_children(struct selection *selection, const struct trace *trace)
{
    const struct trace_process *process = selection->process;
    size_t count = 0;
    uint32_t open_until = 0;
    struct call call;
    struct call parent;
    for (size_t i = 0; i < process->calls.count; i++) {
        struct trace_span span = process->calls.items[i];
        if (!selection->calls[i] && span.enter < open_until &&
            call_decode(trace, process, i, &call) &&
            call_find(trace, process, call.parent, &parent) &&
            selection->calls[call_index(process, parent.number)])
            selection->calls[i] =
                call_failed(&call) || !call.returned ||
                (parent.flags & CALL_DELEGATED && parent.row->action == call.row->action);
        if (selection->calls[i] && span.exit > open_until)
            open_until = span.exit;
        count += selection->calls[i];
    }
    return count;
}

size_t selection_complete(struct selection *selection, const struct flow *flow,
                          const struct slice *slice)
{
    struct walk walk = {.selection = selection, .flow = flow, .slice = slice};
    graph_needs_start(&walk.graphs, flow, slice->has, selection->process);
    for (size_t i = 0; i < flow->steps.count; i++) {
        if (slice->has[i])
            keep_step(selection, &flow->steps.items[i]);
        walk.work_left += slice->has[i] && step_is_work(&flow->steps.items[i]);
    }
    size_t step = flow->steps.count;
    size_t anchor = selection->anchors.count;
    for (uint32_t i = (uint32_t)selection->process->events.count; i--;) {
        const struct trace_event *event = &selection->process->events.items[i];
        for (; anchor && selection->anchors.items[anchor - 1].word > i; anchor--)
            want_memory(&walk, selection->anchors.items[anchor - 1].base,
                        selection->anchors.items[anchor - 1].size);
        while (step && flow->steps.items[step - 1].event == i)
            take_step(&walk, --step);
        if (is_call(event))
            take_call(&walk, event);
        else
            take_record_of(&walk, i);
    }
    graph_needs_free(&walk.graphs);
    ARRAY_FREE(&walk.node_memory);
    ARRAY_FREE(&walk.memory);
    ARRAY_FREE(&walk.tensors);
    map_free(&walk.handles, NULL);
    map_free(&walk.modules, NULL);
    map_free(&walk.threads, free);
    map_free(&walk.settled, NULL);
    map_free(&walk.operators, NULL);
    return add_children(selection, flow->trace);
}
