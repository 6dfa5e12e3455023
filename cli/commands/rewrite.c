/* The commands that read a model and write another. */
#include "commands.h"
#include "model.h"

#include <fovea/operator_type.h>

/* Changes the graph, or replaces it. */
typedef fv_status rewrite_fn(fv_graph **graph, const arguments *args);

static int64_t count_operators(const fv_graph *graph) {
    int64_t count = 0;
    FV_EACH_NODE (node, graph) {
        count += !fv_node_has(node, FV_OP_SOURCE);
    }
    return count;
}

static fv_status rewrite_and_save(fv_graph **graph, rewrite_fn *rewrite, const arguments *args, json_t *result) {
    FV_TRY(model_load_with_maps(args, graph));
    const int64_t before = count_operators(*graph);
    FV_TRY(rewrite(graph, args));
    FV_TRY(fv_onnx_save(*graph, args->outputs.items[0]));
    const int64_t after = count_operators(*graph);
    put(result, "nodes_before", json_integer(before));
    put(result, "nodes_after", json_integer(after));
    if (!args->json) notice("wrote %s: %" PRId64 " nodes, from %" PRId64, args->outputs.items[0], after, before);
    return FV_OK;
}

static fv_status rewrite_file(rewrite_fn *rewrite, const arguments *args, json_t *result) {
    fv_graph *graph = NULL;
    const fv_status status = rewrite_and_save(&graph, rewrite, args, result);
    fv_graph_destroy(graph);
    return status;
}

static fv_status cut_into_tiles(fv_graph **graph, const arguments *args) {
    for (int i = 0; i < fv_graph_input_count(*graph); i++)
        FV_TRY(settle_input(fv_graph_input(*graph, i), ASSUME_BATCH));
    pad_if_needed(*graph, args);
    const fv_options options = plan_options(args);
    fv_graph *tiled;
    FV_TRY(fv_graph_create_tiled(*graph, &options, &tiled));
    fv_graph_destroy(*graph);
    *graph = tiled;
    return FV_OK;
}

fv_status command_tile(const arguments *args, json_t *result) { return rewrite_file(cut_into_tiles, args, result); }

/* Only --shape lets the result be tied to one shape. */
static fv_status apply_recipes(fv_graph **graph, const arguments *args) {
    if (args->shapes.count) {
        FV_TRY(fv_graph_infer(*graph));
        FV_TRY(fv_fold_shapes(*graph));
        FV_TRY(fv_graph_infer(*graph));
        FV_TRY(fv_merge_reshapes(*graph));
    }
    return fv_optimize(*graph);
}

fv_status command_optimize(const arguments *args, json_t *result) { return rewrite_file(apply_recipes, args, result); }
