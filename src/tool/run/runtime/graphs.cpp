// The functions of graphs that take no stream. A node starts empty, and is given its work by the
// call that would do that work, with the node in place of a stream.

static cudaError_t add_node(const char* function, cudaGraphNode_t* node, cudaGraph_t graph,
                            const cudaGraphNode_t* after, size_t count) {
    return record(gemmlab::call("add node", function, {graph, node, after, count}));
}

#define NODE cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after, size_t count
#define ADD_NODE(work)                                                            \
    if (auto error = add_node(__func__, node, graph, after, count)) return error; \
    return work

extern "C" {

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
    return SERVE("create graph", graph);
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return SERVE("destroy graph", graph);
}
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
    return SERVE("list nodes", graph, nodes, count);
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph, unsigned long long) {
    return SERVE("instantiate graph", graph, instance);
}
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* instance, cudaGraph_t graph,
                                          unsigned long long) {
    return SERVE("instantiate graph", graph, instance);
}
cudaError_t cudaGraphExecUpdate(cudaGraphExec_t instance, cudaGraph_t graph,
                                cudaGraphExecUpdateResultInfo* info) {
    cudaError_t error = SERVE("update instance", instance, graph);
    if (info)
        *info = {error ? cudaGraphExecUpdateErrorTopologyChanged : cudaGraphExecUpdateSuccess};
    return error;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
    return SERVE("destroy instance", instance);
}

cudaError_t cudaGraphAddEmptyNode(NODE) {
    ADD_NODE(cudaSuccess);
}
cudaError_t cudaGraphAddChildGraphNode(NODE, cudaGraph_t child) {
    ADD_NODE(SERVE("embed graph", *node, child));
}
cudaError_t cudaGraphAddKernelNode(NODE, const cudaKernelNodeParams* p) {
    if (p->extra) gemmlab::call("refuse", "cudaGraphAddKernelNode with `extra`");
    ADD_NODE(launch(__func__, p->func, p->gridDim, p->blockDim, p->kernelParams, p->sharedMemBytes,
                    (cudaStream_t)*node));
}
cudaError_t cudaGraphAddMemcpyNode(NODE, const cudaMemcpy3DParms* parameters) {
    ADD_NODE(copy(__func__, *parameters, (uint64_t)*node));
}
cudaError_t cudaGraphAddMemcpyNode1D(NODE, void* to, const void* from, size_t bytes,
                                     cudaMemcpyKind kind) {
    ADD_NODE(copy(__func__, to, from, bytes, kind, (uint64_t)*node));
}

}  // extern "C"
