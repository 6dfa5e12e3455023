#include "onnx/export.h"

#include <fovea/ops/spatial.h>

static bool lacks_onnx_form(const fv_node *node) {
    if (fv_node_is(node, "Conv")) {
        const fv_conv_attrs *attrs = fv_node_attrs(node);
        return attrs->layout != FV_NCHW || attrs->filter_layout != FV_OIHW;
    }
    return fv_node_is(node, "ConvDepthWise") || fv_node_is(node, "packed.Nibbles") ||
           fv_operator_body(fv_node_operator(node));
}

static void swap_notes(fv_blob **a, fv_blob **b) {
    fv_blob *first = *a;
    *a = *b;
    *b = first;
}

/* A tensor that an expansion has made takes the name and the notes of the one that it replaces. */
static fv_status hand_over(fv_tensor *old, fv_tensor *heir) {
    swap_notes(&old->notes, &heir->notes);
    char *name = NULL;
    FV_TRY(fv_set_string(&name, old->name));
    fv_status status = fv_tensor_set_name(old, NULL);
    if (!status) status = fv_tensor_set_name(heir, name);
    free(name);
    return status;
}

/* Unlike fv_node_expand(), this serves where shapes are unknown, as in a subgraph: these hooks need none. */
static fv_status expand(fv_graph *graph, fv_node *node, fv_tensor *inputs[], fv_tensor *outputs[]) {
    for (int i = 0; i < fv_node_input_count(node); i++) inputs[i] = fv_node_input(node, i);
    const int64_t first_new_id = graph->id_limit;
    FV_TRY(fv_node_type(node)->expand(node, graph, inputs, outputs));
    for (int i = 0; i < fv_node_output_count(node); i++) {
        FV_TRY(fv_tensor_replace(fv_node_output(node, i), outputs[i]));
        if (outputs[i]->id >= first_new_id) FV_TRY(hand_over(fv_node_output(node, i), outputs[i]));
    }
    return FV_OK;
}

static fv_status replace_by_expansion(fv_graph *graph, fv_node *node) {
    const fv_input_counts counts = fv_operator_input_counts(fv_node_operator(node));
    const int input_count = counts.data + counts.parameters;
    const fv_node *last = graph->last;
    fv_tensor **ports = NULL;
    FV_TRY(fv_new(ports, input_count + fv_node_output_count(node)));
    fv_status status = fv_node_blame(node, expand(graph, node, ports, ports + input_count));
    free((void *)ports);
    FV_TRY(status);

    /* A node that stands for the other alone, as a Conv does for a ConvDepthWise, is that node in the file. */
    fv_node *heir = last->next == graph->last ? graph->last : NULL;
    char *name = NULL;
    if (heir) FV_TRY(fv_set_string(&name, node->name));
    if (heir) swap_notes(&node->notes, &heir->notes);
    fv_node_destroy(node);
    if (heir) status = fv_node_set_name(heir, name);
    free(name);
    return status;
}

/* Attributes that are optional here, but that ONNX's checker wants. */
static fv_status spell_out(fv_node *node) {
    if (fv_node_is(node, "Split") && !fv_node_input(node, 1))
        return fv_node_set(node, "num_outputs", FV_VALUE(INT, .integer = fv_node_output_count(node)));
    if (fv_node_is(node, "MeanVarianceNormalization") && fv_operator_attr_is_default(fv_node_operator(node), 0))
        return fv_node_set(node, "axes", FV_VALUE(INTS, .ints = FV_INTS(0, 2, 3)));
    return FV_OK;
}

fv_status fv_onnx_lower(fv_graph *graph) {
    /* An expansion joins the end of the list, where it is lowered in its turn. */
    const fv_node *kept = NULL;
    for (fv_node *node = fv_graph_first(graph); node; node = kept ? fv_node_next(kept) : fv_graph_first(graph)) {
        if (lacks_onnx_form(node))
            FV_TRY(replace_by_expansion(graph, node));
        else if (fv_node_has(node, FV_OP_PRIVATE))
            FV_TRY(fv_node_expand(node));
        else
            kept = node;
    }
    FV_EACH_NODE (node, graph) FV_TRY(spell_out(node));
    return fv_graph_sort(graph);
}
