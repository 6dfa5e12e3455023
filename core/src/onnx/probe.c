#include "onnx/probe.h"

#include "base/memory.h"

static fv_status fix_extents(fv_tensor *input, int attempt) {
    /* Short enough for a table of positions, and divisible by the strides of a deep network. */
    static const int64_t batches[] = {1, 2}, extents[] = {256, 384};
    if (!fv_tensor_declared_shape(input)) return FV_OK;
    fv_shape shape = *fv_tensor_declared_shape(input);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == FV_DYNAMIC) shape.dims[axis] = axis == 0 ? batches[attempt] : extents[attempt];
    return fv_only_memory(fv_tensor_declare(input, fv_tensor_declared_dtype(input), &shape));
}

fv_status fv_onnx_probe_create(const fv_graph *graph, int attempt, fv_onnx_probe *probe) {
    *probe = (fv_onnx_probe){0};
    FV_TRY(fv_graph_clone(graph, FV_SHARE_WEIGHTS, &probe->graph));
    FV_TRY(fv_new(probe->twins, fv_graph_id_limit(graph)));
    fv_node *twin = fv_graph_first(probe->graph);
    FV_EACH_NODE (node, graph) {
        probe->twins[fv_node_id(node)] = twin;
        twin = fv_node_next(twin);
    }
    for (int i = 0; i < fv_graph_input_count(graph); i++) FV_TRY(fix_extents(fv_graph_input(probe->graph, i), attempt));
    return fv_only_memory(fv_graph_infer(probe->graph));
}

void fv_onnx_probe_free(fv_onnx_probe *probe) {
    fv_graph_destroy(probe->graph);
    free((void *)probe->twins);
}
