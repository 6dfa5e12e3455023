#include "recipes.h"

#include <stdlib.h>

static fv_status apply_body(fv_graph *graph, const fv_node *node, const fv_graph *body, fv_tensor *ports[]) {
    const int count = fv_graph_input_count(body);
    for (int i = 0; i < count; i++) ports[i] = fv_node_input(node, i);
    return fv_apply_graph(graph, body, ports, ports + count);
}

static fv_tensor *inline_body(fv_graph *graph, const fv_match *match, void *changed) {
    const fv_node *node = fv_match_last(match);
    const fv_graph *body = fv_operator_body(fv_node_operator(node));
    if (!body) return NULL;
    const int inputs = fv_graph_input_count(body);
    fv_tensor **ports = calloc((size_t)inputs + (size_t)fv_graph_output_count(body), sizeof(fv_tensor *));
    const fv_status status = ports ? apply_body(graph, node, body, ports) : fv_out_of_memory();
    fv_tensor *first = status ? fv_graph_fail(graph, status) : fv_match_replace_outputs(match, ports + inputs);
    free(ports);
    *(bool *)changed = true;
    return first;
}

fv_status fv_expand_meta_operators(fv_graph *graph) {
    for (bool changed = true; changed;) {
        changed = false;
        FV_TRY(REWRITE(graph, &changed, {".", inline_body}));
    }
    return FV_OK;
}
