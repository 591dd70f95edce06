/* Adding, changing and reading a node. Each type's own call goes through CUgraphNodeParams. */
#include "emulator/driver/calls.h"
#include "emulator/driver/graphs.h"
#include "emulator/driver/handles.h"

static CUresult make_child(CUgraph handle, struct content *content)
{
    struct graph *graph;
    TRY(graph_find(handle, &graph));
    ARRAY_EACH(node, &graph->nodes) {
        if ((*node)->content.memory)
            return CUDA_ERROR_NOT_SUPPORTED;
    }
    content->child = graph_copy(graph, false);
    content->child->is_child = true;
    return CUDA_SUCCESS;
}

static CUresult content_make(CUgraphNodeParams *parameters, struct content *content)
{
    if (!parameters)
        return CUDA_ERROR_INVALID_VALUE;
    *content = (struct content){.type = parameters->type};
    switch (parameters->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return launch_make_work(&parameters->kernel, &content->work);
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return copy_make_work(&parameters->memcpy.copyParams, &content->work);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return fill_make_work(&parameters->memset, &content->work);
    case CU_GRAPH_NODE_TYPE_HOST:
        return host_function_make_work(parameters->host.fn, parameters->host.userData,
                                       &content->work);
    case CU_GRAPH_NODE_TYPE_GRAPH:
        return make_child(parameters->graph.graph, content);
    case CU_GRAPH_NODE_TYPE_EMPTY:
        return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        content->event = parameters->eventWait.event;
        return handle_find(HANDLE_EVENT, content->event) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC:
        TRY(graph_memory_make(context_current(), parameters->alloc.bytesize, content));
        parameters->alloc.dptr = content->memory->address;
        return CUDA_SUCCESS;
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
        return graph_memory_make_free(parameters->free.dptr, content);
    default:
        return driver_lacks("this type of graph node");
    }
}

struct content content_copy(const struct content *content, bool is_executable)
{
    struct content copy = *content;
    if (copy.work)
        copy.work = work_create(copy.work->kind, copy.work->details, copy.work->size, 0);
    if (copy.child) {
        copy.child = graph_copy(copy.child, is_executable);
        copy.child->is_child = true;
    }
    if (copy.memory)
        copy.memory->nodes++;
    return copy;
}

void content_free(struct content *content)
{
    if (content->work)
        work_discard(content->work);
    if (content->child)
        graph_destroy(content->child);
    if (content->memory)
        content->memory->nodes--;
}

CUresult emulate_cuGraphAddNode(CUgraphNode *made, CUgraph handle, const CUgraphNode *earlier,
                                size_t count, CUgraphNodeParams *parameters)
{
    struct graph *graph;
    struct content content;
    node_list after = {0};
    TRY(made ? graph_find(handle, &graph) : CUDA_ERROR_INVALID_VALUE);
    TRY(nodes_collect(graph, earlier, count, &after));
    CUresult status =
        after.count == count ? content_make(parameters, &content) : CUDA_ERROR_INVALID_VALUE;
    if (!status)
        *made = (CUgraphNode)graph_add(graph, content, &after);
    ARRAY_FREE(&after);
    return status;
}

CUresult emulate_cuGraphAddNode_v2(CUgraphNode *made, CUgraph graph, const CUgraphNode *earlier,
                                   const CUgraphEdgeData *edges, size_t count,
                                   CUgraphNodeParams *parameters)
{
    (void)edges;
    return emulate_cuGraphAddNode(made, graph, earlier, count, parameters);
}

static CUresult set_content(struct node *node, CUgraphNodeParams *parameters)
{
    struct content content;
    if (!parameters || parameters->type != node->content.type || node->content.memory)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(content_make(parameters, &content));
    if (content.child && node->graph->is_executable) {
        CUresult status =
            graph_update(node->content.child, content.child, &(CUgraphExecUpdateResultInfo){0});
        content_free(&content);
        return status ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
    }
    if (content.type == CU_GRAPH_NODE_TYPE_KERNEL)
        launch_copy_attributes(content.work, node->content.work);
    content_free(&node->content);
    node->content = content;
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams *parameters)
{
    struct node *node;
    TRY(node_find(handle, &node));
    return set_content(node, parameters);
}

CUresult emulate_cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                          CUgraphNodeParams *parameters)
{
    struct node *node;
    TRY(executable_find_node(executable, handle, &node));
    return set_content(node, parameters);
}

/* A type's own struct starts its member of the union. NULL gives a free of 0, which fails. */
static CUgraphNodeParams widened(CUgraphNodeType type, size_t offset, const void *own, size_t size)
{
    CUgraphNodeParams parameters = {.type = own ? type : CU_GRAPH_NODE_TYPE_MEM_FREE};
    if (own)
        memcpy((char *)&parameters + offset, own, size);
    return parameters;
}

#define WIDE(type, member, own)                                                                    \
    ((CUgraphNodeParams[]){widened(CU_GRAPH_NODE_TYPE_##type, offsetof(CUgraphNodeParams, member), \
                                   own, sizeof(__typeof__(*(own))))})

/* The three calls that set up a node from `own`. `...` is a last parameter that is not needed. */
#define ADDING(name, type, member, declaration, own, ...)                                          \
    CUresult emulate_##name(CUgraphNode *made, CUgraph graph, const CUgraphNode *earlier,          \
                            size_t count, declaration __VA_OPT__(, ) __VA_ARGS__)                  \
    {                                                                                              \
        return emulate_cuGraphAddNode(made, graph, earlier, count, WIDE(type, member, own));       \
    }
#define SETTING(name, type, member, declaration, own)                                              \
    CUresult emulate_##name(CUgraphNode node, declaration)                                         \
    {                                                                                              \
        return emulate_cuGraphNodeSetParams(node, WIDE(type, member, own));                        \
    }
#define UPDATING(name, type, member, declaration, own, ...)                                        \
    CUresult emulate_##name(CUgraphExec executable, CUgraphNode node,                              \
                            declaration __VA_OPT__(, ) __VA_ARGS__)                                \
    {                                                                                              \
        return emulate_cuGraphExecNodeSetParams(executable, node, WIDE(type, member, own));        \
    }
#define ANY_CONTEXT __attribute__((unused)) CUcontext context

/* clang-format off */
ADDING(cuGraphAddKernelNode_v2, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS *own, own)
ADDING(cuGraphAddKernelNode, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS_v1 *own, own)
ADDING(cuGraphAddMemcpyNode, MEMCPY, memcpy.copyParams, const CUDA_MEMCPY3D *own, own, ANY_CONTEXT)
ADDING(cuGraphAddMemsetNode, MEMSET, memset, const CUDA_MEMSET_NODE_PARAMS *own, own, ANY_CONTEXT)
ADDING(cuGraphAddHostNode, HOST, host, const CUDA_HOST_NODE_PARAMS *own, own)
ADDING(cuGraphAddChildGraphNode, GRAPH, graph, CUgraph child, &child)
ADDING(cuGraphAddEventRecordNode, EVENT_RECORD, eventRecord, CUevent event, &event)
ADDING(cuGraphAddEventWaitNode, WAIT_EVENT, eventWait, CUevent event, &event)
ADDING(cuGraphAddMemFreeNode, MEM_FREE, free, CUdeviceptr address, &address)

SETTING(cuGraphKernelNodeSetParams_v2, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS *own, own)
SETTING(cuGraphKernelNodeSetParams, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS_v1 *own, own)
SETTING(cuGraphMemcpyNodeSetParams, MEMCPY, memcpy.copyParams, const CUDA_MEMCPY3D *own, own)
SETTING(cuGraphMemsetNodeSetParams, MEMSET, memset, const CUDA_MEMSET_NODE_PARAMS *own, own)
SETTING(cuGraphHostNodeSetParams, HOST, host, const CUDA_HOST_NODE_PARAMS *own, own)
SETTING(cuGraphEventRecordNodeSetEvent, EVENT_RECORD, eventRecord, CUevent event, &event)
SETTING(cuGraphEventWaitNodeSetEvent, WAIT_EVENT, eventWait, CUevent event, &event)

UPDATING(cuGraphExecKernelNodeSetParams_v2, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS *own, own)
UPDATING(cuGraphExecKernelNodeSetParams, KERNEL, kernel, const CUDA_KERNEL_NODE_PARAMS_v1 *own, own)
UPDATING(cuGraphExecMemcpyNodeSetParams, MEMCPY, memcpy.copyParams, const CUDA_MEMCPY3D *own, own,
         ANY_CONTEXT)
UPDATING(cuGraphExecMemsetNodeSetParams, MEMSET, memset, const CUDA_MEMSET_NODE_PARAMS *own, own,
         ANY_CONTEXT)
UPDATING(cuGraphExecHostNodeSetParams, HOST, host, const CUDA_HOST_NODE_PARAMS *own, own)
UPDATING(cuGraphExecChildGraphNodeSetParams, GRAPH, graph, CUgraph child, &child)
UPDATING(cuGraphExecEventRecordNodeSetEvent, EVENT_RECORD, eventRecord, CUevent event, &event)
UPDATING(cuGraphExecEventWaitNodeSetEvent, WAIT_EVENT, eventWait, CUevent event, &event)
/* clang-format on */

CUresult emulate_cuGraphAddEmptyNode(CUgraphNode *made, CUgraph graph, const CUgraphNode *earlier,
                                     size_t count)
{
    return emulate_cuGraphAddNode(made, graph, earlier, count,
                                  &(CUgraphNodeParams){.type = CU_GRAPH_NODE_TYPE_EMPTY});
}

CUresult emulate_cuGraphAddMemAllocNode(CUgraphNode *made, CUgraph graph,
                                        const CUgraphNode *earlier, size_t count,
                                        CUDA_MEM_ALLOC_NODE_PARAMS *own)
{
    CUgraphNodeParams *parameters = WIDE(MEM_ALLOC, alloc, own);
    TRY(emulate_cuGraphAddNode(made, graph, earlier, count, parameters));
    own->dptr = parameters->alloc.dptr;
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphNodeGetType(CUgraphNode handle, CUgraphNodeType *type)
{
    struct node *node;
    TRY(type ? node_find(handle, &node) : CUDA_ERROR_INVALID_VALUE);
    *type = node->content.type;
    return CUDA_SUCCESS;
}

static CUresult find_typed(CUgraphNode handle, CUgraphNodeType type, const void *argument,
                           struct content **content)
{
    struct node *node;
    TRY(node_find(handle, &node));
    *content = &node->content;
    return argument && node->content.type == type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult read_node(CUgraphNode handle, CUgraphNodeType type, size_t offset, void *own,
                          size_t size)
{
    struct content *content;
    CUgraphNodeParams parameters = {.type = type};
    TRY(find_typed(handle, type, own, &content));
    if (content->work && !content->work->kind->describe)
        return driver_lacks("reading a library's graph node");
    if (content->work)
        content->work->kind->describe(content->work->details, &parameters);
    else if (content->child)
        parameters.graph.graph = (CUgraph)content->child;
    else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        parameters.free.dptr = content->memory->address;
    else if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        parameters.alloc = (CUDA_MEM_ALLOC_NODE_PARAMS_v2){
            .poolProps = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                          .location = {CU_MEM_LOCATION_TYPE_DEVICE,
                                       content->memory->context->device->ordinal}},
            .bytesize = content->memory->size,
            .dptr = content->memory->address};
    else
        parameters.eventWait.event = content->event;
    memcpy(own, (char *)&parameters + offset, size);
    return CUDA_SUCCESS;
}

#define READING(name, type, member, declaration)                                                   \
    CUresult emulate_##name(CUgraphNode node, declaration)                                         \
    {                                                                                              \
        return read_node(node, CU_GRAPH_NODE_TYPE_##type, offsetof(CUgraphNodeParams, member),     \
                         own, sizeof(__typeof__(*own)));                                           \
    }

READING(cuGraphKernelNodeGetParams_v2, KERNEL, kernel, CUDA_KERNEL_NODE_PARAMS *own)
READING(cuGraphMemcpyNodeGetParams, MEMCPY, memcpy.copyParams, CUDA_MEMCPY3D *own)
READING(cuGraphMemsetNodeGetParams, MEMSET, memset, CUDA_MEMSET_NODE_PARAMS *own)
READING(cuGraphHostNodeGetParams, HOST, host, CUDA_HOST_NODE_PARAMS *own)
READING(cuGraphChildGraphNodeGetGraph, GRAPH, graph, CUgraph *own)
READING(cuGraphEventRecordNodeGetEvent, EVENT_RECORD, eventRecord, CUevent *own)
READING(cuGraphEventWaitNodeGetEvent, WAIT_EVENT, eventWait, CUevent *own)
READING(cuGraphMemAllocNodeGetParams, MEM_ALLOC, alloc, CUDA_MEM_ALLOC_NODE_PARAMS *own)
READING(cuGraphMemFreeNodeGetParams, MEM_FREE, free, CUdeviceptr *own)

static CUresult find_launch(CUgraphNode handle, const void *argument, struct work **work)
{
    struct content *content;
    TRY(find_typed(handle, CU_GRAPH_NODE_TYPE_KERNEL, argument, &content));
    *work = content->work;
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                               const CUkernelNodeAttrValue *value)
{
    struct work *work;
    TRY(find_launch(node, value, &work));
    return launch_set_attribute(work, id, value);
}

CUresult emulate_cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                               CUkernelNodeAttrValue *value)
{
    struct work *work;
    TRY(find_launch(node, value, &work));
    launch_get_attribute(work, id, value);
    return CUDA_SUCCESS;
}

CUresult emulate_cuGraphKernelNodeCopyAttributes(CUgraphNode to, CUgraphNode from)
{
    struct work *target;
    struct work *source;
    TRY(find_launch(to, to, &target));
    TRY(find_launch(from, from, &source));
    launch_copy_attributes(target, source);
    return CUDA_SUCCESS;
}
