/* Attention as exporters spell it, on [batch, heads, positions, depth] or, with the two first merged, on three axes. */
#include "passes.h"

#include <math.h>

/* Moves into `scale` the constant factors of `x`. */
static fv_tensor *without_factors(fv_tensor *x, double *scale) {
    for (;;) {
        const fv_node *node = fv_tensor_node(x);
        const bool divides = fv_node_is(node, "Div");
        double factor = 1;
        if (!divides && !fv_node_is(node, "Mul")) return x;
        const int port = divides || fv_tensor_scalar(fv_node_input(node, 1), &factor);
        fv_tensor *rest = fv_node_input(node, !port);
        if (!fv_tensor_scalar(fv_node_input(node, port), &factor) ||
            !fv_shape_equal(fv_tensor_shape(rest), fv_tensor_shape(x)))
            return x;
        *scale = divides ? *scale / factor : *scale * factor;
        x = rest;
    }
}

static fv_shape with_four_axes(const fv_shape *shape) {
    fv_shape wide = {4, {1, 1, 1, 1}};
    for (int64_t i = 0; i < shape->rank; i++) wide.dims[4 - shape->rank + i] = shape->dims[i];
    return wide;
}

static fv_tensor *arranged(fv_graph *graph, fv_tensor *x, const fv_ints *order) {
    const fv_shape wide = with_four_axes(fv_tensor_shape(x));
    return fv_transposed(graph, fv_reshaped(graph, x, &wide), order->count, order->values);
}

/* Nothing broadcasts but the mask, and the values are as deep as the queries. */
static bool has_plain_shapes(const fv_node *scores, const fv_node *softmax, const fv_node *mix) {
    const fv_shape *q = fv_input_shape(scores, 0), *k = fv_input_shape(scores, 1), *v = fv_input_shape(mix, 1);
    if (q->rank < 3 || q->rank > 4 || k->rank != q->rank || v->rank != q->rank) return false;
    for (int64_t i = 0; i < q->rank - 2; i++)
        if (k->dims[i] != q->dims[i] || v->dims[i] != q->dims[i]) return false;
    return fv_shape_equal(fv_output_shape(mix, 0), q) && fv_node_reduced_axis(softmax) == q->rank - 1 &&
           fv_shape_equal(fv_output_shape(softmax, 0), fv_output_shape(scores, 0));
}

static fv_tensor *fuse_attention(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *mix = fv_match_last(match), *scores = fv_match_node(match, "scores");
    const fv_node *softmax = fv_match_node(match, "softmax");
    if (!lower_accepts(how, mix) || !lower_accepts(how, scores) || !has_plain_shapes(scores, softmax, mix)) return NULL;
    double scale = 1;
    const fv_tensor *product = fv_node_output(scores, 0), *weighted = fv_match_tensor(match, "scaled");
    if (weighted && without_factors(fv_match_tensor(match, "scaled"), &scale) != product) return NULL;
    fv_tensor *mask = fv_match_tensor(match, "mask");
    if (mask && (mask == product || mask == weighted)) return NULL;
    fv_tensor *q = without_factors(fv_node_input(scores, 0), &scale);
    fv_tensor *k = without_factors(fv_node_input(scores, 1), &scale);
    if (!isfinite((float)scale)) return NULL;

    const fv_ints *swap = FV_AXES(0, 2, 1, 3);
    q = arranged(graph, q, swap);
    k = arranged(graph, k, FV_AXES(0, 3, 1, 2));
    fv_tensor *v = arranged(graph, fv_node_input(mix, 1), swap);
    if (mask) mask = arranged(graph, mask, FV_AXES(0, 1, 2, 3));
    fv_tensor *y =
        fv_apply(graph, "fused.Attention", FV_ATTRS(fused_attention, .scale = (float)scale), FV_INPUTS(q, k, v, mask));
    return fv_reshaped(graph, fv_transpose(graph, y, swap), fv_output_shape(mix, 0));
}

/* Shifted windows add a second mask, for which the scores are reshaped. The two constants can be added first. */
static fv_tensor *merge_masks(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *last = fv_match_last(match), *inner = fv_match_node(match, "inner"),
                  *outer = fv_match_node(match, "outer");
    fv_tensor *scores = fv_match_tensor(match, "scores");
    const fv_shape *shape = fv_tensor_shape(scores), *split = fv_output_shape(outer, 0);
    if (!lower_accepts(how, last) || !fv_shape_equal(shape, fv_output_shape(last, 0)) ||
        !fv_shape_equal(shape, fv_output_shape(inner, 0)) || fv_shape_count(split) != fv_shape_count(shape))
        return NULL;
    fv_tensor *bias = fv_reshape(graph, fv_expand(graph, fv_match_tensor(match, "bias"), shape), split);
    fv_tensor *both = fv_reshape(graph, fv_add(graph, bias, fv_match_tensor(match, "mask")), shape);
    return fv_add(graph, scores, both);
}

fv_status lower_attention(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {
        {"MatMul(Softmax#softmax(Add{Mul|Div#scaled{MatMul#scores}?, $mask}?))", fuse_attention},
        {"Reshape(Add#outer{Reshape(Add#inner{MatMul#scores, $bias[constant]}), $mask[constant]})", merge_masks},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, NULL, (void *)how);
}
