/* The tuned kernels are float32, so a graph with float16 or bfloat16 layers is computed in that. Each node goes between
 * a Cast to float32 and one back, and a Cast to float32 of a Cast back is left out. So values are rounded only at the
 * graph's outputs, and where the model itself casts there and back. */
#include "rewrite.h"

#include <fovea/edit.h>
#include <stdlib.h>
#include <string.h>

static bool is_half(fv_dtype dtype) { return dtype == FV_F16 || dtype == FV_BF16; }

static bool narrows(const fv_node *node) {
    return fv_node_has(node, FV_OP_CAST) && fv_input_dtype(node, 0) == FV_F32 && is_half(fv_output_dtype(node, 0));
}

static bool widens(const fv_node *node) {
    return fv_node_has(node, FV_OP_CAST) && is_half(fv_input_dtype(node, 0)) && fv_output_dtype(node, 0) == FV_F32;
}

static bool is_own(const fv_kernel *kernel) {
    return kernel->name && (strcmp(kernel->name, "reference") == 0 || strcmp(kernel->name, "tuned") == 0);
}

/* Not if a plugin has a kernel for float16, or a subgraph has its own idea of the types. */
static bool may_widen(const fv_node *node) {
    const fv_operator_type *type = fv_node_type(node);
    if (!fv_output_shape(node, 0) || fv_node_has(node, FV_OP_CAST | FV_OP_DYNAMIC | FV_OP_INTEGER)) return false;
    for (size_t i = 0; i < type->attr_count; i++)
        if (type->attrs[i].type == FV_VALUE_GRAPH) return false;
    const fv_kernel *kernel = NULL;
    for (int i = 0; (kernel = fv_kernel_at("cpu", type->name, i)); i++)
        if (!fv_kernel_accepts(kernel, node)) return is_own(kernel);
    return fv_node_has(node, FV_OP_VIEW);
}

/* Weights alone do not count, so a table of embeddings stays small. */
static bool reads_halves(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (is_half(fv_input_dtype(node, i)) && !fv_input_has_data(node, i)) return true;
    return false;
}

static fv_tensor *wide_input(fv_graph *graph, const fv_node *node, int port) {
    fv_tensor *x = fv_node_input(node, port);
    if (!is_half(fv_tensor_dtype(x)) || fv_operator_type_input(fv_node_type(node), port)->flags & FV_PORT_STATIC)
        return x;
    const fv_node *maker = fv_tensor_node(x);
    double value = 0;
    if (fv_tensor_scalar(x, &value)) /* patterns look for numbers; other constants are widened after lowering */
        return fv_constant(graph, NULL, FV_ARRAY(FV_F32, fv_tensor_shape(x), &(float){(float)value}));
    return narrows(maker) ? fv_node_input(maker, 0) : fv_cast(graph, x, FV_F32);
}

static fv_tensor *rebuild(fv_graph *graph, const fv_match *match, fv_tensor *ports[]) {
    const fv_node *node = fv_match_last(match);
    for (int i = 0; i < fv_node_input_count(node); i++) ports[i] = wide_input(graph, node, i);
    if (fv_graph_status(graph)) return NULL;
    const fv_node *wide = fv_tensor_node(fv_apply_like(graph, node, NULL, fv_node_input_count(node), ports));
    if (!wide && fv_graph_status(graph) != FV_ERROR_MEMORY) fv_graph_clear_status(graph); /* it has no such form */
    if (!wide || !fv_output_shape(wide, 0)) return NULL;
    for (int i = 0; i < fv_node_output_count(node); i++) {
        ports[i] = fv_node_output(wide, i);
        if (fv_output_used(node, i) && fv_output_dtype(wide, i) != fv_output_dtype(node, i))
            ports[i] = fv_cast(graph, ports[i], fv_output_dtype(node, i));
    }
    return fv_match_replace_outputs(match, ports);
}

static fv_tensor *widen(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    const int64_t first_new_id = *(const int64_t *)user;
    if (widens(node) && fv_tensor_id(fv_node_input(node, 0)) >= first_new_id) return wide_input(graph, node, 0);
    if (!reads_halves(node) || !may_widen(node)) return NULL;
    fv_tensor **ports =
        calloc((size_t)fv_max(fv_node_input_count(node), fv_node_output_count(node)), sizeof(fv_tensor *));
    if (!ports) return fv_graph_fail(graph, fv_out_of_memory());
    fv_tensor *result = rebuild(graph, match, ports);
    free(ports);
    return result;
}

fv_status cpu_widen(fv_graph *graph) {
    static const fv_rule rules[] = {{".", widen}, {NULL, NULL}};
    bool has_half_layer = false;
    FV_EACH_NODE (node, graph)
        has_half_layer |= fv_node_has(node, FV_OP_CONVOLUTION | FV_OP_PRODUCT) && is_half(fv_input_dtype(node, 0));
    if (!has_half_layer) return FV_OK;
    int64_t first_new_id = fv_graph_id_limit(graph);
    return fv_graph_rewrite(graph, rules, NULL, &first_new_id);
}
