#include "runtime/blueprint.h"

#include "graph/constants.h"
#include "lower/lower.h"

#include <fovea/recipes.h>

/* What is computed from shapes alone is a constant at each size, but not here. */
static fv_status list_general_nodes(fv_folding *folding, fv_graph *graph, fv_node_list *nodes) {
    FV_TRY(fv_fold(folding, graph, false));
    FV_TRY(fv_infer(folding, graph));
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        VECTOR_EACH (output, &node->outputs) {
            fv_blob_release((*output)->value);
            (*output)->value = NULL;
        }
    }
    FV_EACH_NODE (node, graph)
        if (!fv_node_has(node, FV_OP_SOURCE) && !fv_node_output(node, 0)->constant && !fv_waits_for_size(node))
            FV_TRY(vector_push(nodes, node));
    return FV_OK;
}

static fv_status lower_in_place(const fv_device *device, fv_graph *graph, const fv_node_list *nodes) {
    fv_extract part = {0};
    fv_status status = fv_extract_nodes(nodes->items, nodes->count, &part);
    FV_EACH_NODE (node, graph) fv_node_forget(node); /* some were inferred from values that are gone */
    if (!status) status = fv_lower_for_any_size(device->backend, device->context, part.graph);
    if (!status) status = fv_put_back(graph, &part);
    fv_extract_free(&part);
    return status;
}

fv_status fv_draw_blueprint(fv_engine *engine, fv_graph *graph) {
    fv_node_list nodes = {0};
    FV_TRY(fv_infer(&engine->folding, graph));
    EACH_NODE_BACKWARDS (node, graph)
        if (fv_expands_for_any_size(node) && !fv_engine_runs(engine, node)) FV_TRY(fv_node_expand(node));
    fv_status status = list_general_nodes(&engine->folding, graph, &nodes);
    if (!status) status = lower_in_place(fv_engine_first(engine), graph, &nodes);
    free(nodes.items);
    FV_TRY(status);
    FV_TRY(fv_fold(&engine->folding, graph, false));
    FV_EACH_NODE (node, graph)
        VECTOR_EACH (output, &node->outputs)
            if (node->inferred && fv_tensor_shape(*output)) (*output)->build = fv_shape_build(&(*output)->shape);
    VECTOR_EACH (input, &graph->inputs) FV_TRY(fv_tensor_declare(*input, (*input)->declared_dtype, NULL));
    graph->conforms = true;
    return FV_OK;
}

static uint64_t hash_of(const fv_tensor *tensor, const uint64_t hashes[]) {
    return tensor ? hashes[tensor->node->id] + (uint64_t)tensor->port : 0;
}

fv_status fv_take_fingerprint(const fv_graph *graph, fv_fingerprint *print) {
    uint64_t *hashes = NULL;
    FV_TRY(fv_new(hashes, graph->id_limit));
    *print = (fv_fingerprint){0};
    FV_EACH_NODE (node, graph) {
        const fv_tensor *output = fv_node_output(node, 0);
        uint64_t *hash = &hashes[node->id];
        if (fv_node_has(node, FV_OP_SOURCE)) {
            *hash = output->value ? output->value->identity : fv_hash_string(0, fv_tensor_name(output));
        } else if (fv_node_has(node, FV_OP_VIEW | FV_OP_TRANSPOSITION)) {
            *hash = hash_of(fv_node_input(node, 0), hashes);
            print->moved += fv_node_has(node, FV_OP_VIEW) ? 0 : (double)fv_tensor_bytes(output);
        } else {
            *hash = fv_operator_hash(node->op);
            VECTOR_EACH (link, &node->inputs) *hash = fv_hash_word(*hash, hash_of(link->tensor, hashes));
            print->computation += *hash;
        }
    }
    free(hashes);
    return FV_OK;
}
