/* One product often makes the queries, keys and values, which are then copied apart. A product for each part, on a
 * slice of the weights, does the same arithmetic without the copies. */
#include "passes.h"

enum { MOST_PARTS = 4, MOST_STEPS = 6 };

/* Elements [begin, end) of the `extent` on `axis`; on a longer or shorter axis, the same fraction of it. */
typedef struct part {
    int64_t axis, begin, end, extent;
} part;

static bool sliced_part(const fv_node *node, part *taken) {
    const fv_shape *x = fv_input_shape(node, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    int cut = 0;
    fv_node_slice(node, axes);
    for (int64_t i = 0; i < x->rank; i++) {
        if (axes[i].step != 1 && axes[i].count > 1) return false;
        if (axes[i].count == x->dims[i]) continue;
        *taken = (part){i, axes[i].start, axes[i].start + axes[i].count, x->dims[i]};
        cut++;
    }
    return cut == 1;
}

static bool find_part(const fv_node *node, int output, part *taken) {
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, output);
    if (!y || !fv_shape_count(y)) return false;
    if (fv_node_has(node, FV_OP_SLICE)) return sliced_part(node, taken);
    const bool splits = fv_node_type(node)->field_of_output != NULL;
    fv_value given;
    if (fv_operator_get(fv_node_operator(node), "axis", &given) || given.type != FV_VALUE_INT) return false;
    const int64_t axis = absolute_axis(given.integer, x->rank);
    *taken = (part){axis, 0, 0, x->dims[axis]};
    for (int i = 0; splits && i < output; i++) taken->begin += fv_output_shape(node, i)->dims[axis];
    double index = 0;
    if (!splits && (!fv_tensor_scalar(fv_node_input(node, 1), &index) || index < (double)-taken->extent ||
                    index >= (double)taken->extent))
        return false;
    if (!splits) taken->begin = (int64_t)index + (index < 0 ? taken->extent : 0);
    taken->end = taken->begin + (splits ? y->dims[axis] : 1);
    return true;
}

/* Whether only selections read `x`, and together take no more than it has. */
static bool is_only_divided(const fv_tensor *x) {
    int64_t left = fv_shape_count(fv_tensor_shape(x));
    if (fv_tensor_is_output(x) || fv_tensor_consumer_count(x) > MOST_PARTS) return false;
    for (int i = 0; i < fv_tensor_consumer_count(x); i++) {
        const fv_node *reader = fv_tensor_consumer(x, i, NULL);
        const bool selects = fv_node_has(reader, FV_OP_SELECTION) && !reader->kept;
        part taken;
        if (!selects || fv_node_output_count(reader) > MOST_PARTS) return false;
        for (int k = 0; k < fv_node_output_count(reader); k++) {
            if (!find_part(reader, k, &taken)) return false;
            left -= fv_shape_count(fv_output_shape(reader, k));
        }
    }
    return left >= 0;
}

/* The axis of the node's input that the part of its output lies along, or -1. */
static int64_t axis_before(const fv_node *node, const part *taken) {
    if (fv_node_has(node, FV_OP_TRANSPOSITION)) {
        int64_t order[FV_MAX_RANK];
        fv_node_permutation(node, order);
        return order[taken->axis];
    }
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t outer = fv_shape_product(fv_output_shape(node, 0), 0, taken->axis);
    for (int64_t i = 0; fv_node_type(node)->flags & FV_OP_VIEW && i < x->rank; i++)
        if (x->dims[i] > 1 && fv_shape_product(x, 0, i) == outer) return x->dims[i] % taken->extent ? -1 : i;
    return -1;
}

static fv_tensor *slice_part(fv_graph *graph, fv_tensor *x, int64_t axis, const part *taken) {
    if (!x) return NULL;
    const int64_t unit = fv_tensor_shape(x)->dims[axis] / taken->extent;
    return fv_slice(graph, x, axis, taken->begin * unit, taken->end * unit, 1);
}

static fv_tensor *narrow_product(fv_graph *graph, const lowering *how, const fv_node *node, const part *taken) {
    if (taken->axis != fv_output_shape(node, 0)->rank - 1 || fv_node_input(node, FV_FUSED_RESIDUAL) ||
        !fv_tensor_is_constant(fv_node_input(node, FV_FUSED_WEIGHTS)) || fv_node_input(node, FV_FUSED_SCALES) ||
        lower_keeps_narrow(how, fv_node_input(node, FV_FUSED_WEIGHTS)))
        return NULL;
    const bool transposed = ((const fv_fused_gemm_attrs *)fv_node_attrs(node))->transposed;
    fv_tensor *weights = slice_part(graph, fv_node_input(node, FV_FUSED_WEIGHTS), !transposed, taken);
    fv_tensor *bias = slice_part(graph, fv_node_input(node, FV_FUSED_BIAS), 0, taken);
    fv_tensor *slope = slice_part(graph, fv_node_input(node, FV_FUSED_SLOPE), 0, taken);
    return fv_apply_like(graph, node, NULL, FV_INPUTS(fv_node_input(node, FV_FUSED_X), weights, bias, NULL, slope));
}

/* Builds again, for just the part, the product and the views and Transposes that lead from it to `x`. */
static fv_tensor *narrow(fv_graph *graph, const lowering *how, const fv_tensor *x, part taken, int steps) {
    const fv_node *node = fv_tensor_node(x);
    if (fv_node_has(node, FV_OP_FUSED) && fv_fused_family_of(node)->fusion == FV_FUSE_GEMM)
        return narrow_product(graph, how, node, &taken);
    const fv_tensor *input = fv_node_input(node, 0);
    if (!steps || !input || fv_tensor_consumer_count(input) != 1 || fv_tensor_is_output(input)) return NULL;
    fv_shape shape = *fv_tensor_shape(x);
    shape.dims[taken.axis] = shape.dims[taken.axis] / taken.extent * (taken.end - taken.begin);
    taken.axis = axis_before(node, &taken);
    fv_tensor *narrowed = taken.axis < 0 ? NULL : narrow(graph, how, input, taken, steps - 1);
    if (!narrowed) return NULL;
    return fv_node_has(node, FV_OP_TRANSPOSITION) ? fv_apply_like(graph, node, NULL, 1, &narrowed)
                                                  : fv_reshaped(graph, narrowed, &shape);
}

fv_tensor *lower_selection(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *node = fv_match_last(match);
    const fv_tensor *x = fv_node_input(node, 0);
    fv_tensor *outputs[MOST_PARTS] = {0};
    if (!is_only_divided(x)) return NULL;
    for (int i = 0; i < fv_node_output_count(node); i++) {
        part taken;
        fv_tensor *narrowed = find_part(node, i, &taken) ? narrow(graph, how, x, taken, MOST_STEPS) : NULL;
        if (!narrowed) return NULL;
        outputs[i] = fv_reshaped(graph, narrowed, fv_output_shape(node, i));
    }
    return fv_match_replace_outputs(match, outputs);
}
