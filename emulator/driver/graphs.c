/* Making and copying graphs, their edges, and questions about their shape. */
#include "emulator/driver/graphs.h"

#include "emulator/driver/handles.h"

struct graph *graph_create(void)
{
    struct graph *graph = must_alloc(1, sizeof *graph);
    handle_add(HANDLE_GRAPH, graph);
    return graph;
}

CUresult graph_find(CUgraph handle, struct graph **graph)
{
    *graph = handle_find(HANDLE_GRAPH, handle);
    return *graph && !(*graph)->is_executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult node_find(CUgraphNode handle, struct node **node)
{
    *node = handle_find(HANDLE_NODE, handle);
    return *node ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static bool nodes_have(const node_list *nodes, const struct node *node)
{
    ARRAY_EACH(each, nodes) {
        if (*each == node)
            return true;
    }
    return false;
}

void nodes_add(node_list *nodes, struct node *node)
{
    if (!nodes_have(nodes, node))
        ARRAY_PUSH(nodes, node);
}

/* Keeps the order, which the job can see. */
static void nodes_remove(node_list *nodes, const struct node *node)
{
    size_t kept = 0;
    ARRAY_EACH(each, nodes) {
        if (*each != node)
            nodes->items[kept++] = *each;
    }
    nodes->count = kept;
}

static CUresult find_in_graph(const struct graph *graph, CUgraphNode handle, struct node **node)
{
    TRY(node_find(handle, node));
    return (*node)->graph == graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult nodes_collect(const struct graph *graph, const CUgraphNode *handles, size_t count,
                       node_list *nodes)
{
    struct node *node;
    for (size_t at = 0; at < count; at++)
        TRY(handles ? find_in_graph(graph, handles[at], &node) : CUDA_ERROR_INVALID_VALUE);
    for (size_t at = 0; at < count; at++)
        nodes_add(nodes, (struct node *)handles[at]);
    return CUDA_SUCCESS;
}

struct node *graph_add(struct graph *graph, struct content content, const node_list *after)
{
    static uint64_t last_id;
    struct node *node = must_alloc(1, sizeof *node);
    *node = (struct node){.graph = graph, .id = ++last_id, .content = content};
    ARRAY_EACH(earlier, after)
        ARRAY_PUSH(&node->after, *earlier);
    ARRAY_PUSH(&graph->nodes, node);
    if (!graph->is_executable)
        handle_add(HANDLE_NODE, node);
    return node;
}

struct graph *graph_copy(const struct graph *original, bool is_executable)
{
    struct graph *copy = graph_create();
    copy->is_executable = is_executable;
    ARRAY_EACH(each, &original->nodes) {
        (*each)->position = copy->nodes.count;
        graph_add(copy, content_copy(&(*each)->content, is_executable), &(node_list){0})->source =
            (*each)->id;
    }
    ARRAY_EACH(each, &original->nodes) {
        ARRAY_EACH(earlier, &(*each)->after)
            ARRAY_PUSH(&copy->nodes.items[(*each)->position]->after,
                       copy->nodes.items[(*earlier)->position]);
    }
    user_objects_share(copy, original);
    return copy;
}

static void free_node(struct node *node)
{
    handle_remove(HANDLE_NODE, node);
    content_free(&node->content);
    ARRAY_FREE(&node->after);
    free(node);
}

void graph_destroy(struct graph *graph)
{
    ARRAY_EACH(node, &graph->nodes)
        free_node(*node);
    user_objects_drop(graph);
    handle_remove(HANDLE_GRAPH, graph);
    ARRAY_FREE(&graph->nodes);
    free(graph);
}

CUresult emulate_cuGraphCreate(CUgraph *handle, unsigned flags)
{
    if (!handle || flags)
        return CUDA_ERROR_INVALID_VALUE;
    *handle = (CUgraph)graph_create();
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphClone(CUgraph *clone, CUgraph handle)
{
    struct graph *graph;
    TRY(clone ? graph_find(handle, &graph) : CUDA_ERROR_INVALID_VALUE);
    ARRAY_EACH(node, &graph->nodes) {
        if ((*node)->content.memory)
            return CUDA_ERROR_NOT_SUPPORTED;
    }
    *clone = (CUgraph)graph_copy(graph, false);
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphDestroy(CUgraph handle)
{
    struct graph *graph;
    TRY(graph_find(handle, &graph));
    if (graph->is_child || graph->is_captured_into)
        return CUDA_ERROR_INVALID_VALUE;
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphDestroyNode(CUgraphNode handle)
{
    struct node *node;
    TRY(node_find(handle, &node));
    if (node->graph->is_captured_into || node->content.memory)
        return CUDA_ERROR_INVALID_VALUE;
    nodes_remove(&node->graph->nodes, node);
    ARRAY_EACH(other, &node->graph->nodes)
        nodes_remove(&(*other)->after, node);
    free_node(node);
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphNodeFindInClone(CUgraphNode *found, CUgraphNode handle, CUgraph clone)
{
    struct node *node;
    struct graph *graph;
    TRY(found ? node_find(handle, &node) : CUDA_ERROR_INVALID_VALUE);
    TRY(graph_find(clone, &graph));
    ARRAY_EACH(each, &graph->nodes) {
        if ((*each)->source == node->id) {
            *found = (CUgraphNode)*each;
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

static CUresult change_edges(CUgraph handle, const CUgraphNode *from, const CUgraphNode *to,
                             size_t count, bool adds)
{
    struct graph *graph;
    struct node *earlier;
    struct node *later;
    TRY(graph_find(handle, &graph));
    for (size_t at = 0; at < count; at++) {
        TRY(from && to ? find_in_graph(graph, from[at], &earlier) : CUDA_ERROR_INVALID_VALUE);
        TRY(find_in_graph(graph, to[at], &later));
        if (earlier == later || nodes_have(&later->after, earlier) == adds)
            return CUDA_ERROR_INVALID_VALUE;
    }
    for (size_t at = 0; at < count; at++) {
        if (adds)
            nodes_add(&((struct node *)to[at])->after, (struct node *)from[at]);
        else
            nodes_remove(&((struct node *)to[at])->after, (struct node *)from[at]);
    }
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from,
                                        const CUgraphNode *to, size_t count)
{
    return change_edges(graph, from, to, count, true);
}

CUresult emulate_cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode *from,
                                           const CUgraphNode *to, size_t count)
{
    return change_edges(graph, from, to, count, false);
}

/* Edge data only lets a node start sooner, and none does here. */
CUresult emulate_cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from,
                                           const CUgraphNode *to, const CUgraphEdgeData *edges,
                                           size_t count)
{
    (void)edges;
    return change_edges(graph, from, to, count, true);
}

CUresult emulate_cuGraphRemoveDependencies_v2(CUgraph graph, const CUgraphNode *from,
                                              const CUgraphNode *to, const CUgraphEdgeData *edges,
                                              size_t count)
{
    (void)edges;
    return change_edges(graph, from, to, count, false);
}

/* Fills the job's array, with NULL past the list's end. With no array it only counts. */
static CUresult hand_out(const node_list *nodes, CUgraphNode *handles, CUgraphEdgeData *edges,
                         size_t *count)
{
    if (!count)
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t at = 0; handles && at < *count; at++) {
        handles[at] = at < nodes->count ? (CUgraphNode)nodes->items[at] : NULL;
        if (edges)
            edges[at] = (CUgraphEdgeData){0};
    }
    if (!handles || nodes->count < *count)
        *count = nodes->count;
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    struct graph *graph;
    TRY(graph_find(handle, &graph));
    return hand_out(&graph->nodes, nodes, NULL, count);
}

/* With no `earlier`, those that follow nothing. */
static CUresult hand_out_followers(const struct graph *graph, const struct node *earlier,
                                   CUgraphNode *handles, CUgraphEdgeData *edges, size_t *count)
{
    node_list found = {0};
    ARRAY_EACH(node, &graph->nodes) {
        if (earlier ? nodes_have(&(*node)->after, earlier) : !(*node)->after.count)
            ARRAY_PUSH(&found, *node);
    }
    CUresult status = hand_out(&found, handles, edges, count);
    ARRAY_FREE(&found);
    return status;
}

CUresult emulate_cuGraphGetRootNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    struct graph *graph;
    TRY(graph_find(handle, &graph));
    return hand_out_followers(graph, NULL, nodes, NULL, count);
}

CUresult emulate_cuGraphNodeGetDependencies_v2(CUgraphNode handle, CUgraphNode *nodes,
                                               CUgraphEdgeData *edges, size_t *count)
{
    struct node *node;
    TRY(node_find(handle, &node));
    return hand_out(&node->after, nodes, edges, count);
}

CUresult emulate_cuGraphNodeGetDependentNodes_v2(CUgraphNode handle, CUgraphNode *nodes,
                                                 CUgraphEdgeData *edges, size_t *count)
{
    struct node *node;
    TRY(node_find(handle, &node));
    return hand_out_followers(node->graph, node, nodes, edges, count);
}

CUresult emulate_cuGraphGetEdges_v2(CUgraph handle, CUgraphNode *from, CUgraphNode *to,
                                    CUgraphEdgeData *edges, size_t *count)
{
    struct graph *graph;
    TRY(count && !from == !to ? graph_find(handle, &graph) : CUDA_ERROR_INVALID_VALUE);
    node_list starts = {0};
    node_list ends = {0};
    ARRAY_EACH(node, &graph->nodes) {
        ARRAY_EACH(earlier, &(*node)->after) {
            ARRAY_PUSH(&starts, *earlier);
            ARRAY_PUSH(&ends, *node);
        }
    }
    hand_out(&starts, from, edges, &(size_t){*count});
    hand_out(&ends, to, NULL, count);
    ARRAY_FREE(&starts);
    ARRAY_FREE(&ends);
    return CUDA_SUCCESS;
}
