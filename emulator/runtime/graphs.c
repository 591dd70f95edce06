/* Graphs' shapes and launches. Their handles, flags and outcomes are the driver's. */
#include "emulator/runtime/calls.h"

cudaError_t emulate_cudaGraphCreate(cudaGraph_t *graph, unsigned flags)
{
    return DRIVER(cuGraphCreate, graph, flags);
}

cudaError_t emulate_cudaGraphClone(cudaGraph_t *clone, cudaGraph_t graph)
{
    return DRIVER(cuGraphClone, clone, graph);
}

cudaError_t emulate_cudaGraphDestroy(cudaGraph_t graph)
{
    return DRIVER(cuGraphDestroy, graph);
}

cudaError_t emulate_cudaGraphDestroyNode(cudaGraphNode_t node)
{
    return DRIVER(cuGraphDestroyNode, node);
}

cudaError_t emulate_cudaGraphNodeFindInClone(cudaGraphNode_t *found, cudaGraphNode_t node,
                                             cudaGraph_t clone)
{
    return DRIVER(cuGraphNodeFindInClone, found, node, clone);
}

cudaError_t emulate_cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t *from,
                                             const cudaGraphNode_t *to,
                                             const cudaGraphEdgeData *edges, size_t count)
{
    return DRIVER(cuGraphAddDependencies_v2, graph, from, to, (const CUgraphEdgeData *)edges,
                  count);
}

cudaError_t emulate_cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t *from,
                                                const cudaGraphNode_t *to,
                                                const cudaGraphEdgeData *edges, size_t count)
{
    return DRIVER(cuGraphRemoveDependencies_v2, graph, from, to, (const CUgraphEdgeData *)edges,
                  count);
}

cudaError_t emulate_cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    return DRIVER(cuGraphGetNodes, graph, nodes, count);
}

cudaError_t emulate_cudaGraphGetRootNodes(cudaGraph_t graph, cudaGraphNode_t *nodes, size_t *count)
{
    return DRIVER(cuGraphGetRootNodes, graph, nodes, count);
}

cudaError_t emulate_cudaGraphGetEdges(cudaGraph_t graph, cudaGraphNode_t *from, cudaGraphNode_t *to,
                                      cudaGraphEdgeData *edges, size_t *count)
{
    return DRIVER(cuGraphGetEdges_v2, graph, from, to, (CUgraphEdgeData *)edges, count);
}

cudaError_t emulate_cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t *nodes,
                                                 cudaGraphEdgeData *edges, size_t *count)
{
    return DRIVER(cuGraphNodeGetDependencies_v2, node, nodes, (CUgraphEdgeData *)edges, count);
}

cudaError_t emulate_cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t *nodes,
                                                   cudaGraphEdgeData *edges, size_t *count)
{
    return DRIVER(cuGraphNodeGetDependentNodes_v2, node, nodes, (CUgraphEdgeData *)edges, count);
}

cudaError_t emulate_cudaGraphNodeGetType(cudaGraphNode_t node, enum cudaGraphNodeType *type)
{
    return DRIVER(cuGraphNodeGetType, node, (CUgraphNodeType *)type);
}

cudaError_t emulate_cudaGraphInstantiateWithFlags(cudaGraphExec_t *made, cudaGraph_t graph,
                                                  unsigned long long flags)
{
    return DRIVER(cuGraphInstantiateWithFlags, made, graph, flags);
}

cudaError_t emulate_cudaGraphInstantiate(cudaGraphExec_t *made, cudaGraph_t graph,
                                         unsigned long long flags)
{
    return DRIVER(cuGraphInstantiateWithFlags, made, graph, flags);
}

cudaError_t emulate_cudaGraphInstantiateWithParams(cudaGraphExec_t *made, cudaGraph_t graph,
                                                   cudaGraphInstantiateParams *parameters)
{
    return DRIVER(cuGraphInstantiateWithParams, made, graph,
                  (CUDA_GRAPH_INSTANTIATE_PARAMS *)parameters);
}

cudaError_t emulate_cudaGraphExecDestroy(cudaGraphExec_t executable)
{
    return DRIVER(cuGraphExecDestroy, executable);
}

cudaError_t emulate_cudaGraphExecGetFlags(cudaGraphExec_t executable, unsigned long long *flags)
{
    return DRIVER(cuGraphExecGetFlags, executable, (cuuint64_t *)flags);
}

cudaError_t emulate_cudaGraphExecUpdate(cudaGraphExec_t executable, cudaGraph_t graph,
                                        cudaGraphExecUpdateResultInfo *outcome)
{
    return DRIVER(cuGraphExecUpdate_v2, executable, graph, (CUgraphExecUpdateResultInfo *)outcome);
}

cudaError_t emulate_cudaGraphNodeSetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node,
                                            unsigned on)
{
    return DRIVER(cuGraphNodeSetEnabled, executable, node, on);
}

cudaError_t emulate_cudaGraphNodeGetEnabled(cudaGraphExec_t executable, cudaGraphNode_t node,
                                            unsigned *on)
{
    return DRIVER(cuGraphNodeGetEnabled, executable, node, on);
}

cudaError_t emulate_cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream)
{
    return DRIVER(cuGraphUpload, executable, stream);
}

cudaError_t emulate_cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    return DRIVER(cuGraphLaunch, executable, stream);
}

cudaError_t emulate_cudaDeviceGraphMemTrim(int device)
{
    return DRIVER(cuDeviceGraphMemTrim, device);
}

cudaError_t emulate_cudaDeviceGetGraphMemAttribute(int device,
                                                   enum cudaGraphMemAttributeType attribute,
                                                   void *value)
{
    return DRIVER(cuDeviceGetGraphMemAttribute, device, (CUgraphMem_attribute)attribute, value);
}

cudaError_t emulate_cudaDeviceSetGraphMemAttribute(int device,
                                                   enum cudaGraphMemAttributeType attribute,
                                                   void *value)
{
    return DRIVER(cuDeviceSetGraphMemAttribute, device, (CUgraphMem_attribute)attribute, value);
}

cudaError_t emulate_cudaUserObjectCreate(cudaUserObject_t *object, void *data, cudaHostFn_t destroy,
                                         unsigned references, unsigned flags)
{
    return DRIVER(cuUserObjectCreate, object, data, destroy, references, flags);
}

cudaError_t emulate_cudaUserObjectRetain(cudaUserObject_t object, unsigned count)
{
    return DRIVER(cuUserObjectRetain, object, count);
}

cudaError_t emulate_cudaUserObjectRelease(cudaUserObject_t object, unsigned count)
{
    return DRIVER(cuUserObjectRelease, object, count);
}

cudaError_t emulate_cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                              unsigned count, unsigned flags)
{
    return DRIVER(cuGraphRetainUserObject, graph, object, count, flags);
}

cudaError_t emulate_cudaGraphReleaseUserObject(cudaGraph_t graph, cudaUserObject_t object,
                                               unsigned count)
{
    return DRIVER(cuGraphReleaseUserObject, graph, object, count);
}
