/* What the recipes share. */
#ifndef FOVEA_RECIPES_SHARED_H
#define FOVEA_RECIPES_SHARED_H

#include <fovea/fovea.h>
#include <fovea/geometry.h>
#include <fovea/operator_type.h>

/* fv_graph_rewrite() with the rules listed in place. */
#define REWRITE(graph, user, ...) fv_graph_rewrite(graph, (const fv_rule[]){__VA_ARGS__, {NULL, NULL}}, NULL, user)

/* -1 where it is not known. */
static inline int64_t rank_of(const fv_tensor *tensor) {
    const fv_shape *shape = fv_tensor_shape(tensor);
    if (!shape && tensor && fv_node_has(fv_tensor_node(tensor), FV_OP_INPUT)) shape = fv_tensor_declared_shape(tensor);
    return shape ? shape->rank : -1;
}

/* Whether the constants of one element that `node` reads leave the rank of `x` as it is. */
static inline bool keeps_rank(const fv_node *node, const fv_tensor *x) {
    double value = 0;
    for (int i = 0; node && i < fv_node_input_count(node); i++)
        if (fv_tensor_scalar(fv_node_input(node, i), &value) && rank_of(fv_node_input(node, i)) > fv_max(rank_of(x), 0))
            return false;
    return true;
}

/* Whether the result of a Transpose, in another `shape`, is also its input `reshaped` and then put in `order`. It is
 * not if an axis would join parts that lay apart. */
bool can_reshape_first(const fv_node *transpose, const fv_shape *shape, fv_shape *reshaped, int64_t order[]);

#endif
