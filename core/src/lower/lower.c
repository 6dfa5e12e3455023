/* The order of the passes. */
#include "lower.h"

#include "graph/call.h"
#include "passes.h"
#include "recipes/layout.h"
#include "registrar/registrar.h"

static lowering lowering_of(const fv_backend *backend, void *context) {
    lowering how = {{.struct_size = sizeof how.asked}, backend->name};
    if (backend->lowering) backend->lowering(context, &how.asked);
    return how;
}

/* A node stays as it is if its best kernel is another plugin's, which fusing it would pass over. */
static void keep_overridden(const lowering *how, const fv_graph *graph) {
    FV_EACH_NODE (node, graph) {
        const fv_kernel *best =
            fv_node_has(node, FV_OP_SOURCE) ? NULL : fv_kernel_at(how->backend, node->type->name, 0);
        if (!best || !fv_kernel_is_foreign(best) || !node->inferred || fv_node_has(node, FV_OP_FUSED)) continue;
        node->kept |= !fv_select_kernel(how->backend, node, &best) && fv_kernel_is_foreign(best);
    }
}

static bool has_kernel_for(const lowering *how, const char *op) {
    return !how->backend || fv_kernel_at(how->backend, op, 0);
}

static fv_status fuse_floats(const lowering *how, fv_graph *graph) {
    FV_TRY(fv_remove_identities(graph));
    FV_TRY(fv_fold_pad(graph));
    if (lower_fuses(how, FV_FUSE_ATTENTION)) FV_TRY(lower_attention(graph, how));
    FV_TRY(fv_remove_idle_reshapes(graph));
    FV_TRY(lower_layers(graph, how));
    FV_TRY(fv_cancel_transposes_past_views(graph));
    FV_TRY(fv_merge_reshapes(graph));
    if (has_kernel_for(how, "LayerNormalization")) FV_TRY(fv_recognize_layer_norm(graph));
    if (has_kernel_for(how, "Gelu")) FV_TRY(fv_recognize_gelu(graph));
    FV_TRY(lower_epilogues(graph, how));
    return fv_merge_reshapes(graph);
}

static fv_status lower(const lowering *how, void *context, fv_graph *graph) {
    if (how->asked.first) FV_TRY(FV_CALL_OUT("its first pass", how->asked.first(context, graph)));
    keep_overridden(how, graph);
    FV_TRY(lower_conform(graph, how));
    FV_TRY(lower_integers(graph, how));
    FV_TRY(fuse_floats(how, graph));
    FV_TRY(lower_requantizers(graph, how));
    FV_TRY(lower_narrow_weights(graph, how));
    if (how->asked.most_sources > 1) FV_TRY(lower_joins(graph, how));
    return how->asked.precision == FV_FP16 ? lower_to_half(graph, how) : FV_OK;
}

static fv_status finish(const lowering *how, fv_graph *graph, fv_status status) {
    FV_EACH_NODE (node, graph) node->kept = false;
    if (!status) status = fv_graph_infer(graph);
    return status && how->backend ? fv_fail(status, "backend '%s': %s", how->backend, fv_last_error()) : status;
}

fv_status fv_graph_lower(fv_graph *graph, const fv_lowering *asked) {
    lowering how = {0};
    FV_TRY(fv_copy_sized(&how.asked, sizeof how.asked, asked, "a lowering"));
    FV_TRY(fv_remove_dead_nodes(graph));
    FV_TRY(fv_graph_infer(graph));
    FV_TRY(fv_regroup_instances(graph));
    FV_EACH_NODE (node, graph)
        if (!fv_output_shape(node, 0))
            return fv_node_blame(node, fv_fail(FV_ERROR_INVALID, "it has no shape to be lowered for"));
    return finish(&how, graph, lower(&how, NULL, graph));
}

fv_status fv_lower(const fv_backend *backend, void *context, fv_graph *graph) {
    const lowering how = lowering_of(backend, context);
    return backend->lowering ? finish(&how, graph, lower(&how, context, graph)) : FV_OK;
}

fv_status fv_lower_for_any_size(const fv_backend *backend, void *context, fv_graph *graph) {
    lowering how = lowering_of(backend, context);
    if (how.asked.precision == FV_FP16) /* the ranges of sums depend on their lengths */
        return fv_fail(FV_ERROR_UNSUPPORTED, "half precision is chosen for each size");
    how.asked.first = NULL;
    graph->admits = lower_suits_any_size;
    return finish(&how, graph, lower(&how, context, graph));
}

/* ---- Before placement ---- */

bool fv_takes_integers(const fv_backend *backend, void *context) {
    const lowering how = lowering_of(backend, context);
    if (backend->lowering) return lower_fuses(&how, LOWER_INTEGERS);
    return has_kernel_for(&how, "QLinearConv") || has_kernel_for(&how, "QLinearMatMul");
}

bool fv_takes_narrow_weights(const fv_backend *backend, void *context) {
    const lowering how = lowering_of(backend, context);
    return lower_fuses(&how, FV_FUSE_NARROW_WEIGHTS);
}

static fv_status fuse_groups(const lowering *how, bool floats, fv_graph *graph) {
    keep_overridden(how, graph);
    FV_TRY(lower_integers(graph, how));
    FV_TRY(lower_requantizers(graph, how));
    return floats ? fuse_floats(how, graph) : FV_OK;
}

fv_status fv_fuse_groups(const fv_backend *backend, void *context, bool floats, fv_graph *graph) {
    const lowering declared = lowering_of(backend, context);
    lowering how = declared;
    how.asked.layout = FV_NCHW;
    if (backend->lowering) return finish(&how, graph, fuse_groups(&how, floats, graph));

    /* The standard 8-bit operators are the expansions of the fused ones. */
    how.asked.fusions = FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_GEMM;
    how.asked.most_spatial_axes = FV_MAX_RANK;
    const fv_status status = fuse_groups(&how, false, graph);
    return finish(&how, graph, status ? status : lower_conform(graph, &declared));
}
