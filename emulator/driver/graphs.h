/* Graphs. A node keeps the work that a stream would have queued, and each launch queues a copy. */
#pragma once

#include "emulator/driver/streams.h"

/* What a node does. It owns or shares whichever of these its type has. */
struct content {
    CUgraphNodeType type;
    struct work *work;
    CUevent event;
    struct graph *child;
    struct graph_memory *memory;
};

struct node {
    struct graph *graph;
    uint64_t id, source; /* `source` is the id of the node that it was copied from */
    struct content content;
    node_list after;
    bool is_disabled;
    size_t position; /* scratch */
};

struct graph {
    node_list nodes; /* in the order that they were made */
    bool is_child, is_captured_into;
    ARRAY(struct user_object *) user_objects; /* once for each reference */
    /* Of an executable one. */
    uint64_t flags, last_work;
    bool is_executable;
};

/* graphs.c */

struct graph *graph_create(void);
struct graph *graph_copy(const struct graph *original, bool is_executable);
void graph_destroy(struct graph *graph);
CUresult graph_find(CUgraph handle, struct graph **graph);
CUresult node_find(CUgraphNode handle, struct node **node);

/* Appends the nodes, each of which must be of that graph, unless the list has them. */
CUresult nodes_collect(const struct graph *graph, const CUgraphNode *handles, size_t count,
                       node_list *nodes);
void nodes_add(node_list *nodes, struct node *node);

/* Takes over the content. */
struct node *graph_add(struct graph *graph, struct content content, const node_list *after);

/* graph_nodes.c */

struct content content_copy(const struct content *content, bool is_executable);
void content_free(struct content *content);

/* graph_launch.c */

/* The node of an executable graph that was made from that one. */
CUresult executable_find_node(CUgraphExec handle, CUgraphNode original, struct node **node);

/* Gives a graph's nodes the contents of another's, if their shapes agree. */
CUresult graph_update(struct graph *graph, struct graph *newer,
                      CUgraphExecUpdateResultInfo *outcome);

/* graph_memory.c */

/* It has one address for good. It is live from a launch of its node until it is freed. */
struct graph_memory {
    uint64_t address, size, block_id;
    struct context *context;
    unsigned nodes;
    bool is_live;
};

CUresult graph_memory_make(struct context *context, uint64_t size, struct content *content);

/* NULL unless a graph's memory starts at the address. */
struct graph_memory *graph_memory_at(uint64_t address);
CUresult graph_memory_make_free(uint64_t address, struct content *content);

/* user_objects.c */

void user_objects_share(struct graph *copy, const struct graph *original);
void user_objects_drop(struct graph *graph);

/* capture.c */

/* Takes over the content, and adds it to what the stream captures. */
void capture_add(struct stream *stream, struct content content);

/* launch.c, copies.c, fills.c and host_functions.c check a node's work as they do a call's. */

CUresult launch_make_work(const CUDA_KERNEL_NODE_PARAMS_v3 *kernel, struct work **work);
CUresult launch_set_attribute(struct work *work, CUlaunchAttributeID id,
                              const CUlaunchAttributeValue *value);
void launch_get_attribute(const struct work *work, CUlaunchAttributeID id,
                          CUlaunchAttributeValue *value);
void launch_copy_attributes(struct work *to, const struct work *from);
bool launches_block(void);
CUresult copy_make_work(const CUDA_MEMCPY3D *box, struct work **work);
CUresult fill_make_work(const CUDA_MEMSET_NODE_PARAMS_v2 *fill, struct work **work);
CUresult host_function_make_work(CUhostFn function, void *data, struct work **work);
