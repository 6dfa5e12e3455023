#include "runtime/sequels.h"

#include "ops/flow/sequel.h"
#include "recipes/digest.h"

#include <fovea/recipes.h>

enum { LEAST_SEQUEL = 48 }; /* nodes */

/* Sequences are resolved only where their makers and readers are seen together. */
static bool is_worth_cutting(const fv_graph *graph) {
    bool dynamic = false;
    FV_EACH_NODE (node, graph) {
        if (fv_operator_type_output(node->type, 0)->types == FV_TYPE(FV_SEQUENCE)) return false;
        dynamic |= fv_node_has(node, FV_OP_DYNAMIC);
    }
    return dynamic && graph->node_count > LEAST_SEQUEL;
}

/* A node's depth is the most dynamic nodes on a path to it. Counts the nodes of each, and returns the greatest. */
static int64_t measure_depths(const fv_graph *graph, int64_t depths[], int64_t counts[]) {
    int64_t deepest = 0;
    FV_EACH_NODE (node, graph) {
        VECTOR_EACH (link, &node->inputs) {
            const fv_node *maker = link->tensor ? link->tensor->node : node;
            if (maker != node)
                depths[node->id] = fv_max(depths[node->id], depths[maker->id] + fv_node_has(maker, FV_OP_DYNAMIC));
        }
        counts[depths[node->id]]++;
        deepest = fv_max(deepest, depths[node->id]);
    }
    return deepest;
}

/* The nodes leave the graph, whose outputs are all that read them. */
static fv_status set_aside(fv_sequels *sequels, const fv_node_list *nodes, fv_extract *part, fv_tensor ***results) {
    FV_TRY(fv_extract_nodes(nodes->items, nodes->count, part));
    FV_TRY(vector_push(&sequels->bodies, part->graph));
    part->graph = NULL;
    FV_TRY(fv_new(*results, part->outputs.count));
    fv_sequel(sequels->opening, (int64_t)sequels->bodies.count - 1, (int)part->inputs.count, part->inputs.items,
              (int)part->outputs.count, *results);
    FV_TRY(fv_graph_status(sequels->opening));
    for (size_t i = 0; i < part->outputs.count; i++) FV_TRY(fv_tensor_replace(part->outputs.items[i], (*results)[i]));
    for (size_t i = nodes->count; i-- > 0;) fv_node_destroy(nodes->items[i]);
    return FV_OK;
}

/* The node of the sequel before is the last in the graph, and has no depth. */
static fv_status cut_at(fv_sequels *sequels, const int64_t depths[], int64_t depth) {
    fv_node_list nodes = {0};
    fv_extract part = {0};
    fv_tensor **results = NULL;
    fv_status status = FV_OK;
    FV_EACH_NODE (node, sequels->opening)
        if (!status && (fv_sequel_number(node) >= 0 || depths[node->id] >= depth)) status = vector_push(&nodes, node);
    if (!status) status = set_aside(sequels, &nodes, &part, &results);
    fv_extract_free(&part);
    free(results);
    free(nodes.items);
    return status;
}

static fv_status cut(fv_sequels *sequels, int64_t depths[], int64_t counts[]) {
    for (int64_t depth = measure_depths(sequels->opening, depths, counts), gathered = 0; depth > 0; depth--) {
        gathered += counts[depth];
        if (gathered < LEAST_SEQUEL) continue;
        FV_TRY(cut_at(sequels, depths, depth));
        gathered = 0;
    }
    return fv_remove_dead_nodes(sequels->opening);
}

fv_status fv_sequels_create(const fv_folding *folding, const fv_graph *graph, fv_sequels *sequels) {
    int64_t *numbers = NULL;
    FV_TRY(fv_graph_clone_unlisted(graph, &sequels->opening));
    FV_TRY(fv_digest(folding, sequels->opening));
    if (!is_worth_cutting(sequels->opening)) return FV_OK;
    FV_TRY(fv_new(numbers, 2 * sequels->opening->id_limit));
    const fv_status status = cut(sequels, numbers, numbers + sequels->opening->id_limit);
    free(numbers);
    return status;
}

void fv_sequels_free(fv_sequels *sequels) {
    fv_graph_destroy(sequels->opening);
    VECTOR_EACH (body, &sequels->bodies) fv_graph_destroy(*body);
    free(sequels->bodies.items);
}

static fv_status open_node(fv_node *node, const fv_graph *body, fv_tensor *ports[]) {
    fv_tensor **results = ports + node->inputs.count;
    for (int i = 0; i < fv_node_input_count(node); i++) ports[i] = fv_node_input(node, i);
    FV_TRY(fv_apply_graph(node->graph, body, ports, results));
    VECTOR_EACH (output, &node->outputs) FV_TRY(fv_tensor_replace(*output, results[(*output)->port]));
    fv_node_destroy(node);
    return FV_OK;
}

fv_status fv_open_sequel(const fv_sequels *sequels, fv_graph *graph, bool *opened) {
    fv_node *node = sequels->bodies.count ? graph->last : NULL;
    while (node && !(node->inferred && fv_sequel_number(node) >= 0)) node = node->previous;
    *opened = node;
    if (!node) return FV_OK;
    fv_tensor **ports = NULL;
    FV_TRY(fv_new(ports, node->inputs.count + node->outputs.count));
    const fv_status status = open_node(node, sequels->bodies.items[fv_sequel_number(node)], ports);
    free(ports);
    return status;
}
