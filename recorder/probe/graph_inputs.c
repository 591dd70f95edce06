#include "recorder/probe/graph_inputs.h"

#include <driver_types.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/map.h"
#include "recorder/probe/allocations.h"
#include "recorder/probe/captures.h"
#include "recorder/probe/channel.h"
#include "recorder/probe/copies.h"
#include "recorder/probe/snapshots.h"
#include "recorder/probe/structs.h"

enum {
    MAX_USES = 1024, /* in one graph */
};

struct use {
    enum {
        USE_SOURCE,  /* of a copy */
        USE_TARGET,  /* of a copy */
        USE_BUFFER,  /* pinned or managed memory that a kernel is given */
        USE_FUNCTION /* a host node, which may write anywhere */
    } kind;
    uint64_t address, extent;
    struct box box;
    uint64_t node; /* whose next setting replaces it; 0 if that is not known */
};

struct uses {
    struct use *items;
    size_t count;
    bool is_executable;
};

static struct table {
    pthread_mutex_t lock;
    struct map graphs, captures;
} table = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct uses *uses_in(struct map *map, uint64_t key)
{
    struct uses *uses = map_get(map, key);
    if (!uses && (uses = calloc(1, sizeof *uses)) && !map_put(map, key, uses)) {
        free(uses);
        return NULL;
    }
    return uses;
}

static void free_uses(struct uses *uses)
{
    if (uses)
        free(uses->items);
    free(uses);
}

static bool has_same_shape(const struct box *a, const struct box *b)
{
    return a->lines.width == b->lines.width && a->lines.count == b->lines.count &&
           a->lines.from_pitch == b->lines.from_pitch && a->layers == b->layers &&
           a->from_step == b->from_step;
}

static void add(struct uses *uses, struct use use)
{
    for (size_t i = 0; uses && i < uses->count; i++) {
        const struct use *old = &uses->items[i];
        if (old->kind == use.kind && old->address == use.address && old->extent == use.extent &&
            has_same_shape(&old->box, &use.box) && (old->node == use.node || !old->node))
            return;
    }
    struct use *larger = uses && uses->count < MAX_USES
                             ? reallocarray(uses->items, uses->count + 1, sizeof use)
                             : NULL;
    if (larger) {
        uses->items = larger;
        uses->items[uses->count++] = use;
    }
}

static void add_all(struct uses *to, const struct uses *from)
{
    for (size_t i = 0; from && from != to && i < from->count; i++)
        add(to, from->items[i]);
}

static void drop_node(struct uses *uses, uint64_t node)
{
    for (size_t i = uses->count; i--;) {
        if (uses->items[i].node == node)
            uses->items[i] = uses->items[--uses->count];
    }
}

static void add_copy(struct uses *uses, const struct capture *capture, uint64_t node)
{
    struct box box = copies_box(capture);
    uint64_t from = capture_word(capture, ROLE_FROM);
    uint64_t to = capture_word(capture, ROLE_TO);
    if (!box.lines.width)
        return;
    if (from && copies_send_host_bytes(capture, allocations_at(from).kind))
        add(uses, (struct use){USE_SOURCE, from, box_source_extent(&box), box, node});
    if (to && allocations_at(to).kind != REGION_DEVICE)
        add(uses, (struct use){USE_TARGET, to, box_target_extent(&box), .node = node});
}

static void add_call(struct uses *uses, const struct capture *capture)
{
    const struct api_function *function = capture->function;
    uint64_t node = capture_word(capture, ROLE_NODE);
    int type = capture_has(capture, ROLE_NODE_TYPE) ? structs_node_type(capture) : -1;
    if (uses && node)
        drop_node(uses, node);
    if (function->action == ACTION_COPY || type == cudaGraphNodeTypeMemcpy)
        add_copy(uses, capture, node);
    else if (function->action == ACTION_HOST_FUNCTION || type == cudaGraphNodeTypeHost)
        add(uses, (struct use){.kind = USE_FUNCTION});
    else if (type == cudaGraphNodeTypeGraph)
        add_all(uses, map_get(&table.graphs, capture_word(capture, ROLE_CHILD)));
    for (size_t at = 0; capture->packed_size - at >= sizeof(uint64_t); at += sizeof(uint64_t)) {
        struct region region = allocations_at(api_read_word(
            capture->bytes + capture->packed_at + at, KIND_POINTER, sizeof(uint64_t)));
        if (region.kind >= REGION_PINNED)
            add(uses, (struct use){USE_BUFFER, region.base, region.size, .node = node});
    }
}

static void note_node(const struct capture *capture)
{
    uint64_t key = capture->frame->flags & CALL_CAPTURING ? captures_key(capture) : 0;
    uint64_t graph = capture_word(capture, ROLE_GRAPH) | capture_word(capture, ROLE_EXECUTABLE);
    pthread_mutex_lock(&table.lock);
    if (key || graph) {
        add_call(key ? uses_in(&table.captures, key) : uses_in(&table.graphs, graph), capture);
    } else if (capture->function->action == ACTION_SET_NODE) {
        /* The call does not say which graph has the node. */
        MAP_EACH(entry, &table.graphs) {
            if (!((struct uses *)entry->value)->is_executable)
                add_call(entry->value, capture);
        }
    }
    pthread_mutex_unlock(&table.lock);
}

static bool may_change_while_running(const struct uses *uses, const struct use *source)
{
    for (const struct use *use = uses->items; use < uses->items + uses->count; use++) {
        if (use->kind == USE_FUNCTION ||
            (use->kind != USE_SOURCE && use->address < source->address + source->extent &&
             source->address < use->address + use->extent))
            return true;
    }
    return false;
}

/* A record names a source by its address and its size alone. */
static bool is_ambiguous(const struct uses *uses, const struct use *source)
{
    for (const struct use *use = uses->items; use < uses->items + uses->count; use++) {
        if (use->kind == USE_SOURCE && use->address == source->address &&
            box_bytes(&use->box) == box_bytes(&source->box) &&
            !has_same_shape(&use->box, &source->box))
            return true;
    }
    return false;
}

static void save(struct capture *capture, enum memory_moment moment)
{
    /* A copy, since the driver is called and may wait. */
    pthread_mutex_lock(&table.lock);
    const struct uses *kept = map_get(&table.graphs, capture_word(capture, ROLE_EXECUTABLE));
    struct uses uses = {kept && kept->count ? calloc(kept->count, sizeof *uses.items) : NULL, 0,
                        true};
    if (uses.items)
        memcpy(uses.items, kept->items, (uses.count = kept->count) * sizeof *uses.items);
    pthread_mutex_unlock(&table.lock);

    uint64_t budget = SNAPSHOTS_CASUAL_BYTES;
    for (const struct use *use = uses.items; use && use < uses.items + uses.count; use++) {
        if (use->kind == USE_FUNCTION)
            copies_on_host_function(capture);
        else if (use->kind == USE_BUFFER && moment == MEMORY_BEFORE_GRAPH && !channel_is_exact())
            snapshots_save_input(capture, use->address, &budget);
        else if (use->kind == USE_SOURCE && !is_ambiguous(&uses, use) &&
                 (moment == MEMORY_BEFORE_GRAPH || may_change_while_running(&uses, use)))
            copies_save_for_graph(capture, use->address, use->box, moment);
    }
    free(uses.items);
}

static bool is_saved_launch(const struct capture *capture)
{
    return capture->function->action == ACTION_LAUNCH_GRAPH && capture->frame->number &&
           !(capture->frame->flags & CALL_CAPTURING) && channel_saves_data();
}

void graph_inputs_on_enter(struct capture *capture)
{
    if (capture->frame->flags & (CALL_INNER | CALL_DELEGATED))
        return;
    enum api_action action = capture->function->action;
    if (is_saved_launch(capture))
        save(capture, MEMORY_BEFORE_GRAPH);
    else if (action == ACTION_ADD_NODE || action == ACTION_SET_NODE ||
             (capture->frame->flags & CALL_CAPTURING && action != ACTION_LAUNCH_GRAPH))
        note_node(capture);
}

void graph_inputs_on_success(struct capture *capture)
{
    enum api_action action = capture->function->action;
    if (action == ACTION_LAUNCH_GRAPH) {
        if (is_saved_launch(capture))
            save(capture, MEMORY_AFTER_GRAPH);
        return;
    }
    uint64_t handle = capture_word(capture, ROLE_NEW) | capture_word(capture, ROLE_GONE) |
                      capture_word(capture, ROLE_EXECUTABLE);
    pthread_mutex_lock(&table.lock);
    free_uses(map_remove(&table.graphs, handle));
    struct uses *uses = action == ACTION_DROP_GRAPH ? NULL : uses_in(&table.graphs, handle);
    if (uses) {
        uses->is_executable = action != ACTION_MAKE_GRAPH;
        add_all(uses, map_get(&table.graphs, capture_word(capture, ROLE_GRAPH)));
    }
    pthread_mutex_unlock(&table.lock);
}

void graph_inputs_end_capture(uint64_t key, uint64_t graph)
{
    pthread_mutex_lock(&table.lock);
    struct uses *captured = map_remove(&table.captures, key);
    if (graph)
        add_all(uses_in(&table.graphs, graph), captured);
    pthread_mutex_unlock(&table.lock);
    free_uses(captured);
}

void graph_inputs_forget_after_fork(void)
{
    table = (struct table){.lock = PTHREAD_MUTEX_INITIALIZER};
}
