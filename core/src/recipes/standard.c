#include <fovea/recipes.h>

fv_status fv_optimize(fv_graph *graph) {
    static fv_status (*const steps[])(fv_graph *) = {
        fv_expand_meta_operators, fv_remove_dead_nodes,
        fv_graph_infer,           fv_fold_constants,
        fv_remove_identities,     fv_merge_common_subexpressions,
        fv_cancel_transposes,     fv_recognize_layer_norm,
        fv_recognize_gelu,        fv_fold_pad,
        fv_fuse_matmul_add,       fv_fold_batch_norm,
        fv_remove_dead_nodes,     fv_graph_infer,
    };
    for (size_t i = 0; i < FV_COUNT(steps); i++) FV_TRY(steps[i](graph));
    return FV_OK;
}
