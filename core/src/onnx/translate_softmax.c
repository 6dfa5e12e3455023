/* Before opset 13, Softmax and its kin worked on all the axes from `axis` on. That is usually just the last, but ranks
 * are not known until the graph is complete. */
#include "onnx/translate.h"

#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>

fv_status fv_onnx_defer_flattening(fv_onnx_node *node) {
    fv_value axis = {.type = FV_VALUE_INT, .integer = 1};
    FV_TRY(get(node, "axis", &axis));
    put(node, "axis", &axis);
    FV_TRY(fv_onnx_build(node));
    return axis.integer == -1 ? FV_OK : vector_push(&node->scope->target->flattening, fv_tensor_node(node->outputs[0]));
}

static int64_t axis_of(const fv_node *node) { return ((const fv_softmax_attrs *)fv_node_attrs(node))->axis; }

static fv_status flatten_around(fv_graph *graph, fv_node *node) {
    fv_tensor *x = fv_node_input(node, 0), *y = fv_node_output(node, 0);
    FV_TRY(fv_node_set_input(node, 0, fv_flatten(graph, x, axis_of(node))));
    FV_TRY(fv_node_set(node, "axis", FV_VALUE(INT, .integer = -1)));
    fv_tensor *shape = fv_apply(graph, "Shape", NULL, FV_INPUTS(x));
    fv_tensor *restored = fv_apply(graph, "Reshape", FV_ATTRS(reshape, .allowzero = 1), FV_INPUTS(y, shape));
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_tensor_replace(y, restored));
    FV_TRY(fv_tensor_declare(restored, fv_tensor_declared_dtype(y), fv_tensor_declared_shape(y)));
    FV_TRY(fv_tensor_declare(y, FV_NO_DTYPE, NULL));

    restored->notes = y->notes;
    y->notes = NULL;
    char *name = NULL;
    FV_TRY(fv_set_string(&name, fv_tensor_name(y)));
    fv_status status = fv_tensor_set_name(y, NULL);
    if (status == FV_OK) status = fv_only_memory(fv_tensor_set_name(restored, name));
    free(name);
    return status;
}

fv_status fv_onnx_translate_flattening(const fv_onnx_target *target) {
    if (target->flattening.count == 0) return FV_OK;
    fv_onnx_probe probe;
    fv_status status = fv_onnx_probe_create(target->graph, 0, &probe);
    for (size_t i = 0; status == FV_OK && i < target->flattening.count; i++) {
        fv_node *node = target->flattening.items[i];
        const fv_shape *shape = fv_input_shape(probe.twins[fv_node_id(node)], 0);
        if (!shape || axis_of(node) != shape->rank - 1) status = flatten_around(target->graph, node);
    }
    fv_onnx_probe_free(&probe);
    return status;
}
