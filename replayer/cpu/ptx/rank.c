/*
 * Orders a function's instructions so that each comes after all that lead to it, loops aside,
 * and a loop's body comes before its exits. A warp that always runs its lowest-ranked lanes then
 * reconverges at every join, wherever the compiler laid the blocks out.
 */
#include "replayer/cpu/ptx/program.h"

enum {
    /* Finding loops is quadratic at worst. Beyond this, lanes merely reconverge later. */
    WORK_PER_INSTRUCTION = 64,
    MAX_EDGES = 1 << 23,
};

struct edge {
    uint32_t from, to;
    uint32_t next_in; /* the next edge into `to`, plus one */
    bool goes_back;
};

struct node {
    uint32_t first_out, next_out, first_in;
    uint32_t waiting_for, depth, loop_mark;
    enum {
        UNSEEN,
        OPEN,
        DONE,
    } state;
};

struct graph {
    struct node *nodes; /* with a spare, to end the last one's edges */
    uint32_t count;
    ARRAY(struct edge) edges;
    ARRAY(uint32_t) work; /* a stack, and at last a heap */
};

static void add_edge(struct graph *graph, uint32_t from, uint32_t to)
{
    if (to >= graph->count)
        return;
    ARRAY_PUSH(&graph->edges, (struct edge){from, to, graph->nodes[to].first_in, false});
    graph->nodes[to].first_in = (uint32_t)graph->edges.count;
}

static bool build_edges(struct graph *graph, const struct function *function)
{
    for (uint32_t at = 0; at < graph->count; at++) {
        const struct instruction *in = &function->code.items[at];
        graph->nodes[at].first_out = graph->nodes[at].next_out = (uint32_t)graph->edges.count;
        if (!in->ends_flow || in->guard.is_register)
            add_edge(graph, at, at + 1);
        for (uint32_t i = 0; in->branches && i < in->branch.count; i++)
            add_edge(graph, at, function->targets.items[in->branch.first + i]);
        if (graph->edges.count > MAX_EDGES)
            return false;
    }
    graph->nodes[graph->count].first_out = (uint32_t)graph->edges.count;
    return graph->edges.count != 0;
}

static void find_back_edges(struct graph *graph)
{
    graph->nodes[0].state = OPEN;
    ARRAY_PUSH(&graph->work, 0);
    while (graph->work.count) {
        struct node *node = &graph->nodes[*ARRAY_LAST(&graph->work)];
        if (node->next_out == node[1].first_out) {
            node->state = DONE;
            graph->work.count--;
            continue;
        }
        struct edge *edge = &graph->edges.items[node->next_out++];
        struct node *next = &graph->nodes[edge->to];
        edge->goes_back = next->state == OPEN;
        next->waiting_for += !edge->goes_back;
        if (next->state == UNSEEN) {
            next->state = OPEN;
            ARRAY_PUSH(&graph->work, edge->to);
        }
    }
}

/* A header is left outside its loop, so that entering it waits for the loop before. */
static void deepen_loop(struct graph *graph, uint32_t header, int64_t *budget)
{
    graph->nodes[header].loop_mark = header + 1;
    ARRAY_PUSH(&graph->work, header);
    while (graph->work.count) {
        uint32_t at = graph->work.items[--graph->work.count];
        for (uint32_t i = graph->nodes[at].first_in; i; i = graph->edges.items[i - 1].next_in) {
            const struct edge *edge = &graph->edges.items[i - 1];
            struct node *from = &graph->nodes[edge->from];
            --*budget;
            if ((at == header && !edge->goes_back) || from->loop_mark == header + 1)
                continue;
            from->loop_mark = header + 1;
            from->depth++;
            ARRAY_PUSH(&graph->work, edge->from);
        }
    }
}

static bool comes_first(const struct graph *graph, uint32_t a, uint32_t b)
{
    uint32_t depth_a = graph->nodes[a].depth;
    uint32_t depth_b = graph->nodes[b].depth;
    return depth_a != depth_b ? depth_a > depth_b : a < b;
}

static void heap_push(struct graph *graph, uint32_t node)
{
    ARRAY_PUSH(&graph->work, node);
    uint32_t *heap = graph->work.items;
    size_t at = graph->work.count - 1;
    for (; at && comes_first(graph, node, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = node;
}

static uint32_t heap_pop(struct graph *graph)
{
    uint32_t *heap = graph->work.items;
    uint32_t first = heap[0];
    size_t count = --graph->work.count;
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && comes_first(graph, heap[child + 1], heap[child]);
        if (!comes_first(graph, heap[child], heap[count]))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[count];
    return first;
}

static void sort_forward_edges(struct graph *graph, struct function *function)
{
    heap_push(graph, 0);
    for (uint32_t rank = 0; graph->work.count; rank++) {
        uint32_t at = heap_pop(graph);
        function->code.items[at].rank = rank;
        for (uint32_t i = graph->nodes[at].first_out; i < graph->nodes[at + 1].first_out; i++) {
            const struct edge *edge = &graph->edges.items[i];
            if (!edge->goes_back && --graph->nodes[edge->to].waiting_for == 0)
                heap_push(graph, edge->to);
        }
    }
}

void function_rank(struct function *function)
{
    struct graph graph = {.count = (uint32_t)function->code.count};
    graph.nodes = must_alloc(graph.count + 1, sizeof *graph.nodes);
    for (uint32_t at = 0; at < graph.count; at++)
        function->code.items[at].rank = at;
    if (build_edges(&graph, function)) {
        find_back_edges(&graph);
        int64_t budget = (int64_t)graph.count * WORK_PER_INSTRUCTION;
        for (uint32_t at = 0; at < graph.count && budget > 0; at++)
            deepen_loop(&graph, at, &budget);
        sort_forward_edges(&graph, function);
    }
    free(graph.nodes);
    ARRAY_FREE(&graph.edges);
    ARRAY_FREE(&graph.work);
}
