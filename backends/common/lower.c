#include "lower_passes.h"

bool lower_accepts(const lowering *how, const fv_node *node) {
    const fv_shape *result = fv_output_shape(node, 0);
    if (!result || !fv_shape_count(result) || !(FV_TYPE(fv_output_dtype(node, 0)) & how->types & FV_FLOAT_TYPES))
        return false;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_shape(node, i) && !fv_shape_count(fv_input_shape(node, i))) return false;
    return true;
}

fv_tensor *lower_move_channels(fv_graph *graph, fv_tensor *x, bool to_last) {
    if (!fv_tensor_shape(x)) return NULL;
    const int64_t rank = fv_tensor_shape(x)->rank;
    int64_t order[FV_MAX_RANK] = {0};
    for (int64_t i = 1; i < rank; i++) order[i] = to_last ? i + 1 : i - 1;
    order[to_last ? rank - 1 : 1] = to_last ? 1 : rank - 1;
    return fv_transpose(graph, x, &(fv_ints){rank, order});
}

fv_status lower_graph(fv_graph *graph, const lowering *how) {
    FV_TRY(fv_remove_identities(graph));
    FV_TRY(fv_fold_pad(graph));
    if (how->flags & LOWER_ATTENTION) FV_TRY(lower_attention(graph, how));
    FV_TRY(lower_layers(graph, how));
    FV_TRY(fv_cancel_transposes(graph));
    FV_TRY(fv_merge_reshapes(graph));
    FV_TRY(fv_recognize_layer_norm(graph));
    FV_TRY(fv_recognize_gelu(graph));
    FV_TRY(lower_epilogues(graph, how));
    FV_TRY(fv_merge_reshapes(graph));
    if (how->flags & LOWER_TO_HALF) FV_TRY(lower_to_half(graph, how));
    return fv_graph_sort(graph);
}
