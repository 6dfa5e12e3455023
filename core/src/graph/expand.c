/* A node in terms of simpler ones, in a graph of its own or in its place. */
#include "graph/effort.h"

enum { MOST_NESTING = 64 };
/* Expansions in place add at most this many nodes to a graph, and this many more for each node that it had. */
enum { MOST_ADDED = 1 << 19, MOST_ADDED_EACH = 32 };

static fv_status allocate_ports(const fv_node *node, fv_expansion *expansion) {
    const fv_input_counts counts = fv_operator_input_counts(node->op);
    if (!node->type->expand) return fv_fail(FV_ERROR_UNSUPPORTED, "it has no simpler form");
    FV_TRY(fv_new(expansion->inputs, fv_max(fv_node_input_count(node), counts.data + counts.parameters)));
    return fv_new(expansion->outputs, node->outputs.count);
}

static fv_status call_hook(const fv_node *node, fv_graph *graph, const fv_expansion *expansion) {
    const int64_t before = graph->node_count;
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_effort_spend(FV_STEPS, FV_STEPS_A_NODE * (1.0 + (double)node->inputs.count)));
    FV_TRY(FV_CALL_OUT("its `expand`", node->type->expand(node, graph, expansion->inputs, expansion->outputs)));
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_effort_spend(FV_STEPS, FV_STEPS_A_NODE * (double)(graph->node_count - before)));
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i) && !expansion->outputs[i])
            return fv_fail(FV_ERROR_UNSUPPORTED, "its simpler form lacks output %d", i);
    return FV_OK;
}

static fv_status build_apart(const fv_node *node, fv_expansion *expansion) {
    FV_TRY(allocate_ports(node, expansion));
    FV_TRY(fv_new(expansion->graph, 1));
    fv_graph *graph = expansion->graph;
    graph->unlisted = true;
    graph->nesting = node->graph->nesting + 1;
    FV_REQUIRE(graph->nesting <= MOST_NESTING, "operators are nested more than %d deep", MOST_NESTING);
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i)) expansion->inputs[i] = fv_stand_in(graph, fv_node_input(node, i));
    FV_TRY(call_hook(node, graph, expansion));
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (expansion->outputs[i]) FV_TRY(fv_graph_add_output(graph, "", expansion->outputs[i]));
    return fv_graph_infer(graph);
}

fv_status fv_expansion_create(const fv_node *node, fv_expansion *expansion) {
    fv_effort_begin(node->graph, FV_INFERRING);
    return fv_effort_end(build_apart(node, expansion));
}

void fv_expansion_free(fv_expansion *expansion) {
    fv_graph_destroy(expansion->graph);
    free(expansion->inputs);
    free(expansion->outputs);
}

/* The new nodes run where the old one was told to, and are named after it for messages and profiles. */
static fv_status inherit(fv_node *heir, const fv_node *node) {
    if (fv_node_has(heir, FV_OP_SOURCE)) return FV_OK;
    if (!heir->op->backend) FV_TRY(fv_node_set_backend(heir, node->op->backend));
    char *name = NULL;
    FV_TRY(fv_format(&name, "%.200s/%.200s", node->name, heir->name));
    const fv_status status = fv_graph_find_node(node->graph, name) ? FV_OK : fv_node_set_name(heir, name);
    free(name);
    return status;
}

static fv_status build_beside(const fv_node *node, fv_expansion *expansion) {
    const fv_node *last = node->graph->last;
    fv_graph *graph = node->graph;
    const int64_t before = graph->node_count;
    const int64_t most = MOST_ADDED + MOST_ADDED_EACH * fv_max(before - graph->expanded, 0);
    FV_REQUIRE(fv_node_ready(node, FV_SHAPE_KNOWN), "its inputs' shapes are not inferred");
    FV_TRY(allocate_ports(node, expansion));
    for (int i = 0; i < fv_node_input_count(node); i++) expansion->inputs[i] = fv_node_input(node, i);
    FV_TRY(call_hook(node, graph, expansion));
    const int64_t expanded = graph->expanded + graph->node_count - before;
    FV_REQUIRE(expanded <= most, "simpler forms add more nodes than the limit for this model, %lld", (long long)most);
    graph->expanded = expanded;
    for (fv_node *heir = last->next; heir; heir = heir->next) FV_TRY(inherit(heir, node));
    VECTOR_EACH (output, &node->outputs) { /* so that moving the consumers cannot fail halfway */
        fv_tensor *heir = expansion->outputs[(*output)->port];
        if (heir) FV_TRY(fv_reserve_uses(heir, (*output)->uses.count));
    }
    return FV_OK;
}

fv_status fv_node_expand(fv_node *node) {
    fv_graph *graph = node->graph;
    FV_TRY(fv_graph_status(graph));
    const fv_node *last = graph->last;
    fv_expansion expansion = {0};
    fv_status status = build_beside(node, &expansion);
    if (status) {
        fv_node_blame(node, status);
        fv_graph_clear_status(graph);
        fv_graph_truncate(graph, last);
    }
    for (int i = 0; !status && i < fv_node_output_count(node); i++)
        if (expansion.outputs[i]) status = fv_tensor_replace(fv_node_output(node, i), expansion.outputs[i]);
    if (!status) fv_node_destroy(node);
    fv_expansion_free(&expansion);
    return status;
}
