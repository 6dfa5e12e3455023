/* Tiling as a rewrite. */
#include "runtime/internal.h"

#include <fovea/tiles.h>

fv_status fv_fix_shapes(fv_engine *engine, fv_graph *graph, const char *product) {
    FV_REQUIRE(!engine->options.window.rank, "%s cannot have a sliding window", product);
    VECTOR_EACH (input, &graph->inputs)
        FV_REQUIRE(fv_tensor_shape(*input), "%s needs fixed shapes, and input '%s' is %s", product,
                   fv_tensor_name(*input), fv_shape_text((*input)->declared_shape).text);
    FV_TRY(fv_specialise(engine, graph));
    FV_EACH_NODE (node, graph)
        if (!fv_node_has(node, FV_OP_SOURCE) && (!node->inferred || fv_node_has(node, FV_OP_DYNAMIC)))
            return fv_node_blame(
                node, fv_fail(FV_ERROR_UNSUPPORTED, "%s needs fixed shapes, and its depend on values", product));
    return FV_OK;
}

fv_status fv_graph_create_tiled(const fv_graph *graph, const fv_options *options, fv_graph **tiled) {
    fv_plan *plan = NULL;
    fv_schedule *schedule = NULL;
    *tiled = NULL;
    FV_TRY(fv_compile(graph, options, &plan));
    fv_status status = fv_fix_shapes(&plan->engine, plan->root.graph, "a tiled graph");
    if (!status) {
        status = fv_schedule_create(&plan->engine, plan->root.graph, FV_TO_EXPORT, 0, &schedule);
        plan->root.graph = NULL;
    }
    if (!status) status = fv_schedule_export(schedule, tiled);
    if (!status) fv_graph_share_notes(*tiled, graph);
    fv_schedule_destroy(schedule);
    fv_plan_destroy(plan);
    return status;
}
