/*
 * Walks a run of records from its end. A call is kept if what it did still holds there, or held
 * when a later call that is kept used it: a plan needs the descriptors that it was built from.
 */
#include "base/ranges.h"
#include "recorder/collector/live_state.h"

enum {
    MAX_GRAVES = 256,        /* objects that stay with their ends, to name a late use of one */
    MAX_CONFIGURATIONS = 64, /* of one function */
    MAX_THREADS = 1024,      /* whose card is kept; nothing tells that a thread has ended */
    OPERATOR_REACH = 256,    /* in records; an operator that is open for longer has thrown */
    MAX_PASSES = 3,
};

/* What the records after the walk's position say about a key. */
struct object {
    bool is_dead, is_wanted, is_grave;
    uint32_t destroyer; /* the entry of that call, plus 1 */
    uint32_t epoch;     /* changes at each use, before which the settings count afresh */
};

struct popped {
    uint32_t entry;
    bool needed_card, is_needed;
};

struct thread {
    bool needs_card;
    ARRAY(struct popped) pops;
};

struct walk {
    struct folding *folding;
    ARRAY(struct object) objects;
    struct map object_places; /* indices, plus 1 */
    struct map settings;      /* the epoch at which each was seen, plus 1 */
    struct map threads, tensors, configuration_counts, unloaded_modules, ended_operators;
    ranges unmapped;
    ARRAY(uint64_t) wanted_addresses;
    ARRAY(uint64_t) needed_captures; /* their streams */
    object_uses uses;
    uint32_t epochs, graves, open_captures;
    bool must_repeat, knows_if_paused;
};

/* Lasts until the next call. */
static struct object *object_of(struct walk *walk, uint64_t key)
{
    uintptr_t place = (uintptr_t)map_get(&walk->object_places, key);
    if (place)
        return &walk->objects.items[place - 1];
    ARRAY_PUSH(&walk->objects, (struct object){0});
    map_put(&walk->object_places, key, (void *)walk->objects.count);
    return ARRAY_LAST(&walk->objects);
}

static bool is_needed(const struct object *object)
{
    return !object->is_dead || object->is_wanted;
}

static struct thread *thread_of(struct walk *walk, const struct call *call)
{
    struct thread *thread = map_get(&walk->threads, call->thread);
    if (!thread) {
        thread = must_alloc(1, sizeof *thread);
        thread->needs_card = walk->threads.count < MAX_THREADS;
        map_put(&walk->threads, call->thread, thread);
    }
    return thread;
}

static void free_thread(void *value)
{
    struct thread *thread = value;
    ARRAY_FREE(&thread->pops);
    free(thread);
}

static void want_memory(struct walk *walk, const struct call *call)
{
    for (unsigned i = 0; i < call->row->parameter_count; i++) {
        unsigned link = call->row->arguments[i].link;
        if ((link == LINK_READS || link == LINK_WRITES) && call->values[i].word)
            ARRAY_PUSH(&walk->wanted_addresses, call->values[i].word);
    }
}

static void keep(struct walk *walk, const struct call *call)
{
    struct call parent;
    *folding_mark(walk->folding, call) = true;
    ARRAY_EACH(use, &walk->uses) {
        struct object *object = object_of(walk, use->key);
        object->is_wanted |= use->use & (USE_NEEDS | USE_CHANGES) || !call->returned;
        if (use->use == USE_NEEDS)
            object->epoch = ++walk->epochs;
    }
    if (call->returned && !(call->flags & CALL_CAPTURING))
        want_memory(walk, call);
    struct thread *thread = thread_of(walk, call);
    thread->needs_card |= lifetime_effect(call->row) != EFFECT_SELECTS;
    ARRAY_EACH(pop, &thread->pops)
        pop->is_needed = true;
    for (uint64_t number = call->parent;
         number && call_find(call->trace, call->process, number, &parent); number = parent.parent)
        *folding_mark(walk->folding, &parent) = true;
}

/* The walk has passed that call, so what it needs in turn is found by another pass. */
static void keep_destroyer(struct walk *walk, const struct object *object)
{
    struct folding *folding = walk->folding;
    if (!object->destroyer || folding->kept[object->destroyer - 1])
        return;
    struct call call;
    call_decode(&folding->trace, &folding->process,
                folding->process.events.items[object->destroyer - 1].call, &call);
    *folding_mark(folding, &call) = true;
    walk->must_repeat |= call.parent || call_word(&call, ROLE_STREAM);
}

static bool holds_wanted_address(struct walk *walk, const struct call *call)
{
    size_t left = 0;
    size_t before = walk->wanted_addresses.count;
    ARRAY_EACH(address, &walk->wanted_addresses) {
        if (*address - call_word(call, ROLE_ADDRESS) >= call_word(call, ROLE_BYTES))
            walk->wanted_addresses.items[left++] = *address;
    }
    walk->wanted_addresses.count = left;
    return left < before;
}

/* A part, such as a graph's node, lives as long as the object that it was added to. */
static bool makes_something_needed(struct walk *walk, const struct call *call)
{
    bool is_part = false;
    bool has_owner = false;
    bool is_live = false;
    bool is_wanted = false;
    ARRAY_EACH(use, &walk->uses) {
        const struct object *object = object_of(walk, use->key);
        is_part |= use->use == USE_CHANGES;
        has_owner |= use->use == USE_CHANGES && is_needed(object);
        is_live |= use->use == USE_MAKES && (!object->is_dead || object->is_grave);
        is_wanted |= use->use == USE_MAKES && object->is_wanted;
    }
    if (call->row->action == ACTION_ALLOCATE) {
        is_wanted |= holds_wanted_address(walk, call);
        is_live &= !ranges_at(&walk->unmapped, call_word(call, ROLE_ADDRESS));
    }
    if (map_get(&walk->unloaded_modules, call_word(call, ROLE_MODULE_ID)))
        is_live = false;
    return is_wanted || (is_part ? has_owner : is_live);
}

static void pass_making(struct walk *walk, bool is_kept)
{
    ARRAY_EACH(use, &walk->uses) {
        struct object *object = object_of(walk, use->key);
        if (use->use != USE_MAKES)
            continue;
        if (is_kept)
            keep_destroyer(walk, object);
        *object = (struct object){.is_dead = true, .epoch = ++walk->epochs};
    }
}

static void pass_destruction(struct walk *walk, const struct call *call)
{
    uint64_t address = call_word(call, ROLE_ADDRESS);
    bool unmaps = call->row->flags & API_MAPPED;
    if (unmaps && range_is_plausible(address, call_word(call, ROLE_BYTES)))
        ranges_merge(&walk->unmapped, address, call_word(call, ROLE_BYTES));
    ARRAY_EACH(use, &walk->uses) {
        struct object *object = object_of(walk, use->key);
        if (use->use != USE_DESTROYS)
            continue;
        object->is_grave =
            !object->is_dead && !unmaps && walk->graves < MAX_GRAVES &&
            (call->row->action == ACTION_RELEASE || call->row->action == ACTION_LIBRARY);
        walk->graves += object->is_grave;
        object->is_dead = true;
        object->destroyer = call->span.enter + 1;
    }
}

static void *epoch_mark(uint32_t epoch)
{
    return (void *)((uintptr_t)epoch + 1);
}

/* Whether no later call has undone this setting since the object was last used. */
static bool is_latest(struct walk *walk, uint64_t key, uint32_t epoch)
{
    return map_get(&walk->settings, key) != epoch_mark(epoch) &&
           map_put(&walk->settings, key, epoch_mark(epoch));
}

static uint64_t key_of_setting_on(uint64_t setting_key, uint64_t object_key)
{
    return setting_key * 0x9e3779b97f4a7c15U + object_key;
}

static bool sets_something_needed(struct walk *walk, const struct call *call)
{
    bool any = false;
    uint64_t key = lifetime_setting_key(call);
    ARRAY_EACH(use, &walk->uses) {
        const struct object *object = object_of(walk, use->key);
        if ((use->use == USE_CHANGES && is_needed(object)) ||
            (use->use == USE_FINDS && object->is_wanted))
            any |= is_latest(walk, key_of_setting_on(key, use->key), object->epoch);
    }
    return any;
}

/*
 * Most settings of a descriptor are soon overwritten, which shows without decoding the whole call.
 * `entry` is what follows the function.
 */
static bool sets_nothing_needed(struct walk *walk, uint64_t plain_key, struct cursor *entry)
{
    skip_numbers(entry, 5);
    if (take_number(entry) != 0)
        return false;
    uint64_t handle = take_number(entry);
    const struct object *object = object_of(walk, handle);
    return !is_needed(object) || map_get(&walk->settings, key_of_setting_on(plain_key, handle)) ==
                                     epoch_mark(object->epoch);
}

static bool configures_last(struct walk *walk, const struct call *call)
{
    /* A reset frees what the calls before it had allocated. */
    if (call->row->action == ACTION_RESET)
        return true;
    uintptr_t count = (uintptr_t)map_get(&walk->configuration_counts, (uintptr_t)call->row);
    return count < MAX_CONFIGURATIONS && is_latest(walk, lifetime_setting_key(call), 0) &&
           map_put(&walk->configuration_counts, (uintptr_t)call->row, (void *)(count + 1));
}

static bool selects_needed_card(struct walk *walk, const struct call *call)
{
    struct thread *thread = thread_of(walk, call);
    bool is_chosen = thread->needs_card;
    if (call->row->action == ACTION_POP_CONTEXT) {
        ARRAY_PUSH(&thread->pops, (struct popped){call->span.enter, thread->needs_card, false});
        thread->needs_card = false;
        return false;
    }
    if (!(call->row->flags & API_PUSH)) {
        thread->needs_card = false;
        return is_chosen;
    }
    if (!thread->pops.count)
        return thread->needs_card = true;
    struct popped pop = thread->pops.items[--thread->pops.count];
    thread->needs_card = pop.needed_card;
    is_chosen = pop.is_needed || *folding_mark(walk->folding, call);
    walk->folding->kept[pop.entry] |= is_chosen;
    return is_chosen;
}

/* Captures may overlap, and then each keeps the calls of all. */
static bool captures_something_needed(struct walk *walk, const struct call *call)
{
    uint64_t stream = call_word(call, ROLE_STREAM);
    if (call->row->action == ACTION_END_CAPTURE) {
        /* With no result, it may still have added to a graph that was there. */
        bool is_kept = makes_something_needed(walk, call) || *folding_mark(walk->folding, call);
        pass_making(walk, is_kept);
        ARRAY_PUSH(&walk->needed_captures, stream << 1 | is_kept);
        walk->open_captures += is_kept;
        return is_kept;
    }
    for (size_t i = walk->needed_captures.count; i--;) {
        uint64_t entry = walk->needed_captures.items[i];
        if (entry >> 1 != (stream & UINT64_MAX >> 1))
            continue;
        walk->needed_captures.items[i] = walk->needed_captures.items[--walk->needed_captures.count];
        walk->open_captures -= entry & 1;
        return entry & 1;
    }
    walk->open_captures -= walk->open_captures > 0;
    return true;
}

static void take_call(struct walk *walk, const struct call *call, enum effect effect)
{
    bool is_kept = *folding_mark(walk->folding, call) || !call->returned;
    bool takes_effect = call_succeeded(call) && !(call->flags & (CALL_INNER | CALL_DELEGATED));
    if (!takes_effect && !is_kept && effect != EFFECT_CAPTURES)
        return;
    lifetime_list_uses(call, &walk->uses);
    is_kept |= takes_effect && call->flags & CALL_CAPTURING && walk->open_captures;
    if (effect == EFFECT_CAPTURES && !(call->flags & CALL_INNER) &&
        (takes_effect || call->row->action == ACTION_END_CAPTURE))
        is_kept |= captures_something_needed(walk, call);
    if (takes_effect && (effect == EFFECT_SELECTS || call->row->flags & API_PUSH))
        is_kept |= selects_needed_card(walk, call);
    if (takes_effect && effect == EFFECT_MAKES) {
        is_kept |= makes_something_needed(walk, call);
        pass_making(walk, is_kept);
    } else if (takes_effect && effect == EFFECT_DESTROYS) {
        pass_destruction(walk, call);
        /* A part that goes changes its owner. */
        is_kept |= sets_something_needed(walk, call);
    } else if (takes_effect && effect == EFFECT_SETS) {
        is_kept |= sets_something_needed(walk, call);
    } else if (takes_effect && effect == EFFECT_CONFIGURES) {
        is_kept |= configures_last(walk, call);
    }
    if (is_kept)
        keep(walk, call);
}

/* A tensor's mark is 1 if a later one took its address, and else its end's position plus 2. */
static void take_tensor(struct walk *walk, const struct trace_event *event, uint32_t position)
{
    struct cursor body = event_body(event);
    uint64_t address = take_number(&body);
    walk->folding->kept[position] =
        event->type != RECORD_TENSOR_FREED && !map_get(&walk->tensors, address);
    if (event->type != RECORD_TENSOR_SIZE)
        map_put(&walk->tensors, address,
                (void *)(event->type == RECORD_TENSOR ? 1 : (uintptr_t)position + 2));
}

static void take_other(struct walk *walk, const struct trace_event *event, uint32_t position)
{
    struct cursor body = event_body(event);
    bool is_recent = walk->folding->process.events.count - position < OPERATOR_REACH;
    if (event->type >= RECORD_TENSOR && event->type <= RECORD_TENSOR_FREED)
        take_tensor(walk, event, position);
    else if (event->type == RECORD_UNLOADED)
        map_put(&walk->unloaded_modules, take_number(&body), walk);
    else if (event->type == RECORD_UNSEEN && !walk->knows_if_paused)
        walk->folding->kept[position] = take_number(&body) || walk->folding->fold->has_past;
    else if (event->type == RECORD_OPERATOR_END && is_recent)
        map_put(&walk->ended_operators, take_number(&body), walk);
    else if (event->type == RECORD_OPERATOR && is_recent)
        walk->folding->kept[position] = !map_get(&walk->ended_operators, take_number(&body));
    walk->knows_if_paused |= event->type == RECORD_UNSEEN;
}

/* What is left unmatched at the start belongs to objects of the records before. */
static void keep_ends_of_earlier_objects(struct walk *walk)
{
    ARRAY_EACH(object, &walk->objects)
        keep_destroyer(walk, object);
    MAP_EACH(entry, &walk->tensors) {
        if ((uintptr_t)entry->value > 1)
            walk->folding->kept[(uintptr_t)entry->value - 2] = true;
    }
    MAP_EACH(entry, &walk->threads) {
        ARRAY_EACH(pop, &((struct thread *)entry->value)->pops)
            walk->folding->kept[pop->entry] = true;
    }
}

struct traits {
    bool are_known;
    enum effect effect;
    uint64_t plain_key;
};

static const struct traits *traits_of(uint64_t function)
{
    static struct traits *all;
    const struct api_function *row = &api_functions[function];
    if (!all)
        all = must_alloc(api_function_count, sizeof *all);
    if (!all[function].are_known)
        all[function] =
            (struct traits){true, lifetime_effect(row), lifetime_plain_setting_key(row)};
    return &all[function];
}

static void take_event(struct walk *walk, uint32_t position)
{
    struct folding *folding = walk->folding;
    const struct trace_event *event = &folding->process.events.items[position];
    if (event->type != RECORD_ENTER && event->type != RECORD_EXIT) {
        take_other(walk, event, position);
        return;
    }
    if (event->call == NO_EVENT)
        return;
    const struct trace_span *span = &folding->process.calls.items[event->call];
    struct cursor body = event_body(&folding->process.events.items[span->enter]);
    uint64_t function = take_number(&body);
    const struct traits *traits = traits_of(function);
    enum effect effect = traits->effect;
    bool acts_at_entry = span->exit == NO_EVENT || effect == EFFECT_DESTROYS;
    bool is_unsupported = api_functions[function].action == ACTION_UNSUPPORTED;
    struct call call;
    if (acts_at_entry != (event->type == RECORD_ENTER) ||
        (!effect && span->exit != NO_EVENT && !walk->open_captures && !is_unsupported))
        return;
    if (traits->plain_key && !acts_at_entry && !walk->open_captures &&
        !folding->kept[span->enter] && sets_nothing_needed(walk, traits->plain_key, &body))
        return;
    call_decode(&folding->trace, &folding->process, event->call, &call);
    folding->lost_track |= is_unsupported && call_succeeded(&call) && !(call.flags & CALL_INNER);
    take_call(walk, &call, effect);
}

static bool walk_once(struct folding *folding)
{
    struct walk walk = {.folding = folding, .open_captures = folding->open_captures};
    for (uint32_t position = (uint32_t)folding->process.events.count; position--;)
        take_event(&walk, position);
    if (folding->fold->has_past)
        keep_ends_of_earlier_objects(&walk);
    ARRAY_FREE(&walk.objects);
    ARRAY_FREE(&walk.unmapped);
    ARRAY_FREE(&walk.wanted_addresses);
    ARRAY_FREE(&walk.needed_captures);
    ARRAY_FREE(&walk.uses);
    map_free(&walk.threads, free_thread);
    struct map *maps[] = {&walk.object_places,    &walk.settings,
                          &walk.tensors,          &walk.configuration_counts,
                          &walk.unloaded_modules, &walk.ended_operators};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_free(maps[i], NULL);
    return walk.must_repeat;
}

void liveness_mark(struct folding *folding)
{
    for (unsigned pass = 1; walk_once(folding) && pass < MAX_PASSES;)
        pass++;
}
