/* What graphs.c and graph_capture.c share: making, copying and naming graphs and nodes. */
#pragma once

#include "schema/graphs.h"

struct node_place {
    uint64_t graph; /* its serial */
    uint32_t index;
    bool is_one_of_several; /* so it will do as a dependency, but not for a change */
};

/* graph_nodes.c */

struct graph *graph_make(struct graphs *graphs);
struct graph *graph_copy(struct graphs *graphs, const struct graph *original, unsigned depth);
void graph_free(struct graphs *graphs, struct graph *graph);

/* Frees what the handle stood for until now, unless that is a child. */
void graph_name(struct graphs *graphs, struct graph *graph, uint64_t handle);
void graph_name_node(struct graphs *graphs, struct graph *graph, size_t index, uint64_t handle);

/* NULL when the graph cannot grow; it is then in doubt. */
struct graph_node *graph_add(struct graphs *graphs, struct graph *graph, const struct call *call,
                             const node_places *after);

/* Makes the node do what the call says. */
void graph_set_node(struct graphs *graphs, struct graph *graph, struct graph_node *node,
                    const struct call *call);

/* Adds the places of a call's list of handles. One that is not known puts the graph in doubt. */
void graph_find_places(struct graphs *graphs, struct graph *graph, const struct value *handles,
                       node_places *places);

/* Takes a CUgraphNodeType. */
enum api_action graph_action_of_type(uint64_t type);

void places_add(node_places *places, uint32_t place);

static inline struct elements handles_in(const struct value *list)
{
    return value_elements(list, KIND_HANDLE, sizeof(uint64_t));
}

/* graph_capture.c */

void capture_follow(struct graphs *graphs, struct streams *streams, const struct call *call);
void capture_free_all(struct graphs *graphs);
