/* Weights that are larger than a buffer of the device. Tiling cuts only activations, so here a product or a lookup
 * becomes several, each making some of the result's last axis from its own part of the weights. */
#include "internal.h"

#include <fovea/edit.h>
#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>

enum { MOST_PARTS = 64, GEMM_ADDEND = 2 };

/* The input that holds the weights, and its axis that becomes the result's last; -1 if none does. */
typedef struct weights_port {
    int index;
    int64_t axis;
} weights_port;

static weights_port find_weights(const fv_node *node) {
    const int index = fv_node_is(node, "Gather") ? 0 : 1;
    const fv_shape *shape = fv_input_shape(node, index);
    if (!shape || shape->rank < 2 || !fv_tensor_is_constant(fv_node_input(node, index))) return (weights_port){0, -1};
    const int64_t last = shape->rank - 1;
    if (fv_node_is(node, "Gemm"))
        return (weights_port){index, ((const fv_gemm_attrs *)fv_node_attrs(node))->transB ? 0 : last};
    if (index != 0) return (weights_port){index, last};
    const int64_t indexed = ((const fv_gather_attrs *)fv_node_attrs(node))->axis;
    return (weights_port){index, indexed == last || indexed == -1 ? -1 : last};
}

static fv_tensor *build_part(fv_graph *graph, const fv_node *node, weights_port weights, int64_t begin, int64_t end) {
    fv_tensor *inputs[] = {fv_node_input(node, 0), fv_node_input(node, 1), fv_node_input(node, GEMM_ADDEND)};
    const fv_shape *addend = fv_input_shape(node, GEMM_ADDEND);
    inputs[weights.index] = fv_slice(graph, inputs[weights.index], weights.axis, begin, end, 1);
    if (addend && addend->rank > 0 && addend->dims[addend->rank - 1] > 1)
        inputs[GEMM_ADDEND] = fv_slice(graph, inputs[GEMM_ADDEND], -1, begin, end, 1);
    return fv_apply_like(graph, node, NULL, fv_node_input_count(node), inputs);
}

static fv_tensor *split_node(fv_graph *graph, const fv_match *match, void *device) {
    const fv_node *node = fv_match_last(match);
    const weights_port weights = find_weights(node);
    if (weights.axis < 0) return NULL;
    const fv_shape *shape = fv_input_shape(node, weights.index);
    const int64_t bytes = fv_shape_count(shape) * (int64_t)fv_dtype_size(fv_input_dtype(node, weights.index));
    const int64_t room = (int64_t)((const gpu_device *)device)->largest_tensor / 8 * 7; /* kernels pad the weights */
    if (bytes <= room) return NULL;
    const int64_t extent = shape->dims[weights.axis];
    const int64_t width = room / (bytes / extent);
    if (width == 0 || fv_ceil_div(extent, width) > MOST_PARTS) return NULL;

    fv_tensor *parts[MOST_PARTS];
    int count = 0;
    for (int64_t begin = 0; begin < extent; begin += width)
        parts[count++] = build_part(graph, node, weights, begin, fv_min(begin + width, extent));
    return fv_concat(graph, -1, count, parts);
}

fv_status gpu_split_oversize(void *device, fv_graph *graph) {
    static const fv_rule rules[] = {{"Gather|Gemm|MatMul", split_node}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, NULL, device);
}
