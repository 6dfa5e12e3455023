/* Attention as exporters spell it, on [batch, heads, positions, depth] or, with the two first merged, on three axes. */
#include "lower.h"
#include "ops/math/common.h"
#include "passes.h"

#include <math.h>

/* Keys and values are taken so many bytes at a time, unless that makes too many blocks. */
enum { BLOCK_BYTES = 1 << 20, MOST_BLOCKS = 128 };
enum { BATCH, POSITIONS, HEADS, DEPTH };

#define ATTENTION "MatMul(Softmax#softmax(Add{Mul|Div#scaled{MatMul#scores}?, $mask}?))"

/* The inputs of fused.Attention. */
typedef struct attention {
    fv_tensor *q, *k, *v, *mask;
    fv_fused_attention_attrs attrs;
} attention;

/* ---- Finding it ---- */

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
    return !lower_is_long_product(scores) && fv_shape_equal(fv_output_shape(mix, 0), q) &&
           fv_node_reduced_axis(softmax) == q->rank - 1 &&
           fv_shape_equal(fv_output_shape(softmax, 0), fv_output_shape(scores, 0));
}

static bool find_attention(fv_graph *graph, const fv_match *match, const lowering *how, attention *found) {
    const fv_node *mix = fv_match_last(match), *scores = fv_match_node(match, "scores");
    const fv_node *softmax = fv_match_node(match, "softmax");
    if (!lower_accepts(how, mix) || !lower_accepts(how, scores) || !has_plain_shapes(scores, softmax, mix))
        return false;
    double scale = 1;
    const fv_tensor *product = fv_node_output(scores, 0), *weighted = fv_match_tensor(match, "scaled");
    if (weighted && without_factors(fv_match_tensor(match, "scaled"), &scale) != product) return false;
    fv_tensor *mask = fv_match_tensor(match, "mask");
    if (mask && (mask == product || mask == weighted)) return false;
    fv_tensor *q = without_factors(fv_node_input(scores, 0), &scale);
    fv_tensor *k = without_factors(fv_node_input(scores, 1), &scale);
    if (!isfinite((float)scale)) return false;

    found->q = arranged(graph, q, FV_AXES(0, 2, 1, 3));
    found->k = arranged(graph, k, FV_AXES(0, 3, 1, 2));
    found->v = arranged(graph, fv_node_input(mix, 1), FV_AXES(0, 2, 1, 3));
    found->mask = mask ? arranged(graph, mask, FV_AXES(0, 1, 2, 3)) : NULL;
    found->attrs = *FV_ATTRS(fused_attention, .scale = (float)scale);
    return !fv_graph_status(graph);
}

/* ---- Building it ---- */

static fv_tensor *as_matched(fv_graph *graph, const fv_match *match, fv_tensor *y) {
    return fv_reshaped(graph, fv_transpose(graph, y, FV_AXES(0, 2, 1, 3)), fv_output_shape(fv_match_last(match), 0));
}

static fv_tensor *attend(fv_graph *graph, const attention *a) {
    return fv_apply(graph, "fused.Attention", &a->attrs, FV_INPUTS(a->q, a->k, a->v, a->mask));
}

static fv_tensor *attend_in_blocks(fv_graph *graph, const attention *a) {
    const int64_t keys = a->k->shape.dims[POSITIONS], depth = a->k->shape.dims[DEPTH];
    const int64_t blocks = fv_min(fv_ceil_div(2 * (int64_t)fv_tensor_bytes(a->k), BLOCK_BYTES), MOST_BLOCKS);
    const fv_dtype wide = fv_sum_dtype(a->q->dtype);
    fv_tensor *q = fv_with_scalar(graph, "Mul", fv_as(graph, a->q, wide), a->attrs.scale), *state = NULL;
    fv_tensor *k = fv_as(graph, a->k, wide), *v = fv_as(graph, a->v, wide);
    fv_tensor *mask = a->mask ? fv_as(graph, a->mask, wide) : NULL;
    for (int64_t key = 0, step = fv_ceil_div(keys, blocks); key < keys; key += step)
        state =
            fv_apply(graph, "AttentionStep", FV_ATTRS(attention_step, .begin = key, .end = fv_min(key + step, keys)),
                     FV_INPUTS(q, k, v, mask, state));
    fv_tensor *gathered = fv_slice(graph, state, DEPTH, 0, depth, 1);
    return fv_as(graph, fv_div(graph, gathered, fv_slice(graph, state, DEPTH, depth, depth + 1, 1)), a->q->dtype);
}

static fv_tensor *fuse_attention(fv_graph *graph, const fv_match *match, void *how) {
    attention found;
    return find_attention(graph, match, how, &found) ? as_matched(graph, match, attend(graph, &found)) : NULL;
}

static fv_tensor *fuse_if_long(fv_graph *graph, const fv_match *match, void *most_bytes) {
    const fv_shape *scores = fv_output_shape(fv_match_node(match, "scores"), 0);
    attention found;
    if (!scores || !scores->rank || scores->dims[scores->rank - 1] <= FV_LONGEST_LOCAL_AXIS ||
        !find_attention(graph, match, &(lowering){.asked.types = FV_FLOAT_TYPES}, &found))
        return NULL;
    const bool at_once = 2 * fv_tensor_bytes(found.k) <= *(const uint64_t *)most_bytes;
    return as_matched(graph, match, (at_once ? attend : attend_in_blocks)(graph, &found));
}

fv_status fv_fuse_long_attention(fv_graph *graph, uint64_t most_bytes) {
    static const fv_rule rules[] = {{ATTENTION, fuse_if_long}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, NULL, &most_bytes);
}

/* ---- Two masks ---- */

/* Whether the bias means the same for scores of either shape. */
static bool broadcasts_alike(const fv_shape *bias, const fv_shape *a, const fv_shape *b) {
    for (int64_t back = 1; fv_shape_product(bias, 0, bias->rank - back + 1) > 1; back++)
        if (back > b->rank || a->dims[a->rank - back] != b->dims[b->rank - back]) return false;
    return bias->rank <= b->rank;
}

/* Shifted windows have a second mask, for which the scores may be reshaped. The two can be combined first. */
static fv_tensor *merge_masks(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *last = fv_match_last(match), *inner = fv_match_node(match, "inner"),
                  *outer = fv_match_node(match, "outer");
    fv_tensor *scores = fv_match_tensor(match, "scaled"), *bias = fv_match_tensor(match, "bias");
    if (!scores) scores = fv_match_tensor(match, "scores");
    const fv_shape *shape = fv_tensor_shape(scores), *split = fv_output_shape(outer, 0);
    if (!lower_accepts(how, last) || !fv_shape_equal(shape, fv_output_shape(last, 0)) ||
        !fv_shape_equal(shape, fv_output_shape(inner, 0)) || !fv_shape_equal(split, fv_input_shape(outer, 0)))
        return NULL;
    if (!broadcasts_alike(&bias->shape, shape, split)) bias = fv_reshape(graph, fv_expand(graph, bias, shape), split);
    fv_tensor *both = fv_apply_like(graph, outer, NULL, FV_INPUTS(bias, fv_node_input(outer, 1)));
    if (both && !fv_shape_equal(shape, split))
        both = fv_reshape(graph, fv_shape_equal(&both->shape, split) ? both : fv_expand(graph, both, split), shape);
    return fv_apply_like(graph, last, NULL, FV_INPUTS(fv_add(graph, scores, both)));
}

/* ---- Over channels ---- */

/* If the operand is divided by one number for each of the product's rows or columns, leaves that out and gives those.
 */
static fv_tensor *take_norms(fv_graph *graph, fv_tensor **operand, int port) {
    const fv_node *moved = fv_node_has((*operand)->node, FV_OP_TRANSPOSITION) ? (*operand)->node : NULL;
    const fv_node *quotient = moved ? fv_node_input(moved, 0)->node : (*operand)->node;
    if (!fv_node_is(quotient, "Div")) return NULL;
    fv_tensor *x = fv_node_input(quotient, 0), *norms = fv_node_input(quotient, 1);
    if (fv_node_is(norms->node, "Expand")) norms = fv_node_input(norms->node, 0);
    if (norms->shape.rank != x->shape.rank || !fv_shape_equal(&x->shape, fv_output_shape(quotient, 0))) return NULL;
    if (moved) norms = fv_apply_like(graph, moved, NULL, 1, &norms);
    if (!norms || norms->shape.dims[norms->shape.rank - 1 - port] != 1) return NULL;
    *operand = moved ? fv_apply_like(graph, moved, NULL, 1, &x) : x;
    return norms;
}

/* Queries and keys that are divided by their norms need those first, which takes a pass over the image. Dividing their
 * product instead lets one pass find all three. */
static fv_tensor *divide_afterwards(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *product = fv_match_last(match);
    if (!lower_accepts(how, product) || !lower_is_long_product(product)) return NULL;
    fv_tensor *a = fv_node_input(product, 0), *b = fv_node_input(product, 1);
    fv_tensor *of_rows = take_norms(graph, &a, 0), *of_columns = take_norms(graph, &b, 1);
    if (!of_rows && !of_columns) return NULL;
    fv_tensor *y = fv_matmul(graph, a, b);
    if (of_rows) y = fv_div(graph, y, of_rows);
    return of_columns ? fv_div(graph, y, of_columns) : y;
}

fv_status lower_attention(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {
        {ATTENTION, fuse_attention},
        {"Softmax(Reshape(Add|Sub#outer(Reshape(Add#inner{Mul|Div#scaled{MatMul#scores}?, $bias})?, $))?)",
         merge_masks},
        {"MatMul", divide_afterwards},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, NULL, (void *)how);
}
