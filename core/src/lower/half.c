/* Puts each node between a Cast to float16 and one back. A Cast to float16 of a Cast back is left out, so only those at
 * the graph's ends, and around nodes that need float32, remain. */
#include "passes.h"

enum { MOST_READERS = 8 };

static bool is_cast(const fv_node *node, fv_dtype from, fv_dtype to) {
    return fv_node_has(node, FV_OP_CAST) && fv_input_dtype(node, 0) == from && fv_output_dtype(node, 0) == to;
}

static fv_tensor *halved(fv_graph *graph, fv_tensor *x) {
    if (is_cast(fv_tensor_node(x), FV_F16, FV_F32)) return fv_node_input(fv_tensor_node(x), 0);
    for (int i = 0; i < fv_min(fv_tensor_consumer_count(x), MOST_READERS); i++) {
        const fv_node *reader = fv_tensor_consumer(x, i, NULL);
        if (is_cast(reader, FV_F32, FV_F16) && fv_output_used(reader, 0)) return fv_node_output(reader, 0);
    }
    return fv_cast(graph, x, FV_F16);
}

typedef struct halving {
    const lowering *how;
    bool *narrows; /* by the id of a node */
} halving;

static fv_tensor *input_for_half(fv_graph *graph, const fv_node *node, int port) {
    fv_tensor *x = fv_node_input(node, port);
    const bool was_half = is_cast(fv_tensor_node(x), FV_F16, FV_F32);
    return lower_may_narrow(node, port) && (was_half || !lower_keeps_type(node, port)) ? halved(graph, x) : x;
}

/* A node for which the backend has no kernel at all is a view, or is expanded later. */
static bool backend_takes(const char *backend, const fv_node *node) {
    const char *op = fv_node_type(node)->name;
    for (int i = 0; backend && fv_kernel_at(backend, op, i); i++)
        if (!fv_kernel_accepts(fv_kernel_at(backend, op, i), node)) return true;
    return !backend || !fv_kernel_at(backend, op, 0);
}

static fv_tensor *build_halved(fv_graph *graph, const fv_match *match, const lowering *how, fv_tensor *ports[]) {
    const fv_node *node = fv_match_last(match);
    const int count = fv_node_input_count(node);
    for (int i = 0; i < count; i++) ports[i] = input_for_half(graph, node, i);
    if (fv_graph_status(graph)) return NULL;
    const fv_node *halved_node = fv_tensor_node(fv_apply_like(graph, node, NULL, count, ports));
    if (!halved_node && fv_graph_status(graph) != FV_ERROR_MEMORY)
        fv_graph_clear_status(graph); /* it has no such form */
    if (!halved_node || !fv_output_shape(halved_node, 0)) return NULL;
    for (int i = 0; i < fv_node_output_count(node); i++) {
        const fv_dtype dtype = fv_output_dtype(node, i);
        ports[i] = fv_node_output(halved_node, i);
        if (fv_output_used(node, i) && fv_output_dtype(halved_node, i) != dtype)
            ports[i] = fv_cast(graph, ports[i], dtype);
    }
    return backend_takes(how->backend, halved_node) ? fv_match_replace_outputs(match, ports) : NULL;
}

static fv_tensor *halve_node(fv_graph *graph, const fv_match *match, void *user) {
    const halving *state = user;
    const fv_node *node = fv_match_last(match);
    if (!state->narrows[fv_node_id(node)] || !fv_output_shape(node, 0)) return NULL;
    if (fv_node_has(node, FV_OP_CAST) && !is_cast(fv_tensor_node(fv_node_input(node, 0)), FV_F16, FV_F32)) return NULL;
    fv_tensor **ports =
        calloc((size_t)fv_max(fv_node_input_count(node), fv_node_output_count(node)), sizeof(fv_tensor *));
    if (!ports) return fv_graph_fail(graph, fv_out_of_memory());
    fv_tensor *result = build_halved(graph, match, state->how, ports);
    free(ports);
    return result;
}

static fv_tensor *rebuild_product(fv_graph *graph, const fv_node *product, const fv_fused_gemm_attrs *attrs,
                                  fv_tensor *a) {
    fv_tensor *inputs[FV_FUSED_SLOPE + 1] = {a};
    for (int i = FV_FUSED_WEIGHTS; i <= FV_FUSED_SLOPE; i++) inputs[i] = fv_node_input(product, i);
    return fv_apply_like(graph, product, attrs, FV_FUSED_SLOPE + 1, inputs);
}

/* A residual must have the type of A. */
static fv_tensor *narrow_product(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *product = fv_match_last(match), *cast = fv_match_node(match, "cast");
    if (!is_cast(cast, FV_F32, FV_F16) || fv_node_input(product, FV_FUSED_RESIDUAL)) return NULL;
    fv_fused_gemm_attrs attrs = *(const fv_fused_gemm_attrs *)fv_node_attrs(product);
    attrs.narrowed = true;
    return rebuild_product(graph, product, &attrs, fv_node_input(cast, 0));
}

static fv_tensor *widen_product(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *product = fv_match_node(match, "product");
    if (!is_cast(fv_match_last(match), FV_F16, FV_F32)) return NULL;
    fv_fused_gemm_attrs attrs = *(const fv_fused_gemm_attrs *)fv_node_attrs(product);
    attrs.widened = true;
    return rebuild_product(graph, product, &attrs, fv_node_input(product, FV_FUSED_X));
}

fv_status lower_to_half(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {{".", halve_node}, {NULL, NULL}};
    static const fv_rule endings[] = {
        {"fused.Gemm(Cast#cast)", narrow_product}, {"Cast(fused.Gemm#product)", widen_product}, {NULL, NULL}};
    halving state = {how};
    FV_TRY(fv_new(state.narrows, fv_graph_id_limit(graph)));
    fv_status status = lower_find_narrow_nodes(graph, state.narrows);
    if (!status) status = fv_graph_rewrite(graph, rules, NULL, &state);
    free(state.narrows);
    return status ? status : fv_graph_rewrite(graph, endings, NULL, NULL);
}
