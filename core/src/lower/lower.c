#include "lower.h"
#include "base/error.h"

#include "base/memory.h"
#include "passes.h"

bool lower_accepts(const lowering *how, const fv_node *node) {
    const fv_shape *result = fv_output_shape(node, 0);
    const bool takes_bytes = lower_fuses(how, FV_FUSE_INTEGER_MOVES) && fv_node_has(node, FV_OP_POOL);
    const uint64_t types = (how->asked.types & FV_FLOAT_TYPES) | (takes_bytes ? FV_TYPE(FV_I8) | FV_TYPE(FV_U8) : 0);
    if (!result || !fv_shape_count(result) || !(FV_TYPE(fv_output_dtype(node, 0)) & types)) return false;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_shape(node, i) && !fv_shape_count(fv_input_shape(node, i))) return false;
    return true;
}

static fv_status lower(const lowering *how, void *context, fv_graph *graph) {
    if (how->asked.first) FV_TRY(FV_CALL_OUT("its first pass", how->asked.first(context, graph)));
    FV_TRY(lower_integers(graph, how));
    FV_TRY(fv_remove_identities(graph));
    FV_TRY(fv_fold_pad(graph));
    if (lower_fuses(how, FV_FUSE_ATTENTION)) FV_TRY(lower_attention(graph, how));
    FV_TRY(lower_layers(graph, how));
    FV_TRY(fv_cancel_transposes(graph));
    FV_TRY(fv_merge_reshapes(graph));
    FV_TRY(fv_recognize_layer_norm(graph));
    FV_TRY(fv_recognize_gelu(graph));
    FV_TRY(lower_integer_bounds(graph));
    FV_TRY(lower_epilogues(graph, how));
    FV_TRY(fv_merge_reshapes(graph));
    if (how->asked.most_sources > 1) FV_TRY(lower_joins(graph, how));
    if (how->asked.precision == FV_FP16) FV_TRY(lower_to_half(graph, how));
    return fv_graph_infer(graph);
}

fv_status fv_graph_lower(fv_graph *graph, const fv_lowering *asked) {
    lowering how = {0};
    FV_TRY(fv_copy_sized(&how.asked, sizeof how.asked, asked, "a lowering"));
    FV_TRY(fv_remove_dead_nodes(graph));
    return lower(&how, NULL, graph);
}

fv_status fv_lower(const fv_backend *backend, void *context, fv_graph *graph) {
    if (!backend->lowering) return FV_OK;
    lowering how = {{.struct_size = sizeof how.asked}, backend->name};
    backend->lowering(context, &how.asked);
    const fv_status status = lower(&how, context, graph);
    return status ? fv_fail(status, "backend '%s': %s", backend->name, fv_last_error()) : FV_OK;
}
