/* What the builders of rules ask and make most often. */
#include <fovea/edit.h>
#include <fovea/operator_type.h>
#include <fovea/ops/shape.h>

enum { MOST_STEPS = 64, MOST_VIEWS = 4 };

bool fv_tensor_is_constant(const fv_tensor *tensor) {
    const fv_tensor *pending[MOST_STEPS] = {tensor};
    int count = 1, seen = 1;
    while (tensor && count) {
        const fv_tensor *next = pending[--count];
        const fv_node *node = fv_tensor_node(next);
        if (fv_tensor_has_data(next) || fv_node_has(node, FV_OP_PRODUCER)) continue;
        if (!fv_node_input_count(node) || fv_node_has(node, FV_OP_UNKNOWN)) return false;
        for (int i = 0; i < fv_node_input_count(node); i++) {
            if (!fv_node_input(node, i)) continue;
            if (seen++ == MOST_STEPS) return false;
            pending[count++] = fv_node_input(node, i);
        }
    }
    return tensor != NULL;
}

bool fv_tensor_scalar(const fv_tensor *tensor, double *value) {
    const fv_shape *shape = fv_tensor_shape(tensor);
    if (!fv_tensor_has_data(tensor) || !shape || fv_shape_count(shape) != 1) return false;
    *value = fv_load_real(fv_tensor_data(tensor), fv_tensor_dtype(tensor), 0);
    return true;
}

static bool has_shape(const fv_tensor *x, const fv_shape *shape) {
    return fv_tensor_shape(x) && fv_shape_equal(fv_tensor_shape(x), shape);
}

fv_tensor *fv_reshaped(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    for (int i = 0; x && i < MOST_VIEWS && !has_shape(x, shape); i++) {
        const fv_node *view = fv_tensor_node(x);
        if (!fv_node_has(view, FV_OP_VIEW) || fv_tensor_port(x) != 0) break;
        x = fv_node_input(view, 0);
    }
    return has_shape(x, shape) ? x : fv_reshape(graph, x, shape);
}

/* The order of a Transpose of `rank` axes, which needs no shape. */
static bool order_of(const fv_node *node, int64_t rank, int64_t order[]) {
    if (!fv_node_has(node, FV_OP_TRANSPOSITION)) return false;
    const fv_ints perm = ((const fv_transpose_attrs *)fv_node_attrs(node))->perm;
    if (perm.count && perm.count != rank) return false;
    for (int64_t i = 0; i < rank; i++) order[i] = perm.count ? perm.values[i] : rank - 1 - i;
    return true;
}

static bool is_permutation(int64_t rank, const int64_t order[]) {
    uint32_t seen = 0;
    for (int64_t i = 0; i < rank && rank <= FV_MAX_RANK; i++)
        if (order[i] >= 0 && order[i] < rank) seen |= 1U << (unsigned)order[i];
    return __builtin_popcount(seen) == rank;
}

fv_tensor *fv_transposed(fv_graph *graph, fv_tensor *x, int64_t rank, const int64_t order[]) {
    const fv_shape *shape = fv_tensor_shape(x);
    if (!x || !is_permutation(rank, order) || (shape && shape->rank != rank))
        return fv_transpose(graph, x, &(fv_ints){rank, order});
    int64_t earlier[FV_MAX_RANK], both[FV_MAX_RANK];
    const bool merges = order_of(fv_tensor_node(x), rank, earlier) && is_permutation(rank, earlier);
    bool moves = false;
    for (int64_t i = 0; i < rank; i++) {
        both[i] = merges ? earlier[order[i]] : order[i];
        moves |= both[i] != i;
    }
    if (merges) x = fv_node_input(fv_tensor_node(x), 0);
    return moves ? fv_transpose(graph, x, &(fv_ints){rank, both}) : x;
}
