/* Turns the calls of a stream capture into nodes. */
#include <cuda.h>

#include "schema/graph_nodes.h"

/* What the next work of a capturing stream will follow, or what a captured event stands for. */
struct frontier {
    uint64_t graph; /* its serial */
    bool is_origin;
    node_places places;
};

static void free_frontier(void *value)
{
    struct frontier *frontier = value;
    if (frontier)
        ARRAY_FREE(&frontier->places);
    free(frontier);
}

static struct frontier *put_frontier(struct map *frontiers, uint64_t key, uint64_t graph)
{
    struct frontier *frontier = must_alloc(1, sizeof *frontier);
    frontier->graph = graph;
    free_frontier(map_remove(frontiers, key));
    map_put(frontiers, key, frontier);
    return frontier;
}

static void drop_frontiers(struct map *frontiers, uint64_t graph)
{
    struct map others = {0};
    MAP_EACH(entry, frontiers) {
        if (((struct frontier *)entry->value)->graph == graph)
            free_frontier(entry->value);
        else
            map_put(&others, entry->key, entry->value);
    }
    map_free(frontiers, NULL);
    *frontiers = others;
}

static void begin(struct graphs *graphs, const struct stream *stream, const struct call *call)
{
    const struct value *given = call_value(call, ROLE_GRAPH);
    struct graph *graph = given->present ? map_get(&graphs->by_handle, given->word) : NULL;
    if (!graph)
        graph = given->present ? graph_copy(graphs, NULL, 0) : graph_make(graphs);
    if (call->row->flags & API_BY_NAME)
        graph->doubt = "the arguments of the call that began its capture are not in the trace";
    struct frontier *frontier = put_frontier(&graphs->frontiers, stream->index, graph->serial);
    frontier->is_origin = true;
    if (given->present)
        graph_find_places(graphs, graph, call_value(call, ROLE_NODES), &frontier->places);
}

static void end(struct graphs *graphs, struct graph *graph, const struct call *call)
{
    if (!call_succeeded(call) && call->status != CUDA_ERROR_STREAM_CAPTURE_INVALIDATED &&
        call->status != CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
        return;
    drop_frontiers(&graphs->frontiers, graph->serial);
    drop_frontiers(&graphs->event_frontiers, graph->serial);
    if (call_word(call, ROLE_NEW))
        graph_name(graphs, graph, call_word(call, ROLE_NEW));
    else if (!graph->handle)
        graph_free(graphs, graph);
}

static void add_node(struct graphs *graphs, struct frontier *frontier, const struct call *call)
{
    struct graph *graph = map_get(&graphs->by_serial, frontier->graph);
    if (graph && graph_add(graphs, graph, call, &frontier->places)) {
        frontier->places.count = 0;
        ARRAY_PUSH(&frontier->places, (uint32_t)graph->nodes.count - 1);
    }
}

static void add_places(struct frontier *to, const struct frontier *from)
{
    ARRAY_EACH(place, &from->places)
        places_add(&to->places, *place);
}

static void doubt_open_captures(struct graphs *graphs, const char *doubt)
{
    MAP_EACH(entry, &graphs->frontiers) {
        struct graph *graph = map_get(&graphs->by_serial, ((struct frontier *)entry->value)->graph);
        if (graph)
            graph->doubt = doubt;
    }
}

static void take_captured(struct graphs *graphs, const struct stream *stream,
                          const struct call *call)
{
    struct frontier *frontier = map_get(&graphs->frontiers, stream->index);
    enum api_action action = call->row->action;
    uint64_t event = call_word(call, ROLE_EVENT);
    bool only_orders = (action == ACTION_RECORD_EVENT || action == ACTION_WAIT_EVENT) &&
                       !(call_word(call, ROLE_FLAGS) & CU_EVENT_RECORD_EXTERNAL);
    const struct frontier *awaited = only_orders && action == ACTION_WAIT_EVENT
                                         ? map_get(&graphs->event_frontiers, event)
                                         : NULL;
    if (awaited && !frontier)
        frontier = put_frontier(&graphs->frontiers, stream->index, awaited->graph);
    if (!frontier)
        doubt_open_captures(graphs,
                            "a stream joined its capture in a way that is not in the trace");
    else if (!only_orders)
        add_node(graphs, frontier, call);
    else if (action == ACTION_RECORD_EVENT)
        add_places(put_frontier(&graphs->event_frontiers, event, frontier->graph), frontier);
    else if (awaited && awaited->graph == frontier->graph)
        add_places(frontier, awaited);
}

/* The order of the driver's list is not documented. A library call ends in its last node. */
static void take_names(struct graphs *graphs, struct graph *graph, const struct frontier *frontier,
                       const struct call *call)
{
    struct elements handles = handles_in(call_value(call, ROLE_NODES));
    if (call_word(call, ROLE_GRAPH))
        graph_name(graphs, graph, call_word(call, ROLE_GRAPH));
    if (handles.count != frontier->places.count)
        return;
    for (size_t i = 0; i < handles.count; i++) {
        const struct graph_node *node = &graph->nodes.items[frontier->places.items[i]];
        if (node->handle || map_get(&graphs->places, elements_word(handles, i)))
            continue;
        graph_name_node(graphs, graph, frontier->places.items[i], elements_word(handles, i));
        ((struct node_place *)map_get(&graphs->places, node->handle))->is_one_of_several =
            handles.count > 1;
    }
}

void capture_follow(struct graphs *graphs, struct streams *streams, const struct call *call)
{
    enum api_action action = call->row->action;
    if (action == ACTION_UNSUPPORTED) {
        MAP_EACH(entry, &graphs->frontiers) {
            if (((struct frontier *)entry->value)->is_origin && !call_failed(call))
                add_node(graphs, entry->value, call);
        }
        return;
    }
    const struct stream *stream = streams_of_call(streams, call);
    struct frontier *frontier = stream ? map_get(&graphs->frontiers, stream->index) : NULL;
    struct graph *graph = frontier ? map_get(&graphs->by_serial, frontier->graph) : NULL;
    if (action == ACTION_END_CAPTURE && graph)
        end(graphs, graph, call);
    else if (!call_succeeded(call))
        return;
    else if (!stream && call->flags & CALL_CAPTURING)
        doubt_open_captures(graphs, "no recorded call made one of the streams that it came from");
    else if (action == ACTION_BEGIN_CAPTURE && stream)
        begin(graphs, stream, call);
    else if (call->flags & CALL_CAPTURING)
        take_captured(graphs, stream, call);
    else if (action == ACTION_NAME_NODES && graph)
        take_names(graphs, graph, frontier, call);
    else if (action == ACTION_FOLLOW_NODES && graph) {
        if (call_word(call, ROLE_FLAGS) & CU_STREAM_SET_CAPTURE_DEPENDENCIES)
            frontier->places.count = 0;
        graph_find_places(graphs, graph, call_value(call, ROLE_NODES), &frontier->places);
    }
}

void capture_free_all(struct graphs *graphs)
{
    map_free(&graphs->frontiers, free_frontier);
    map_free(&graphs->event_frontiers, free_frontier);
}
