/* fused.Attention, and AttentionStep, which does the same work on a block of the keys.
 *
 * A step takes and gives the state of a running softmax. For each query and head that is `depth` sums of weighted
 * values, the sum of the weights, and the largest score, to which the weights are relative. It has no scale. */
#include "fused.h"

#include <float.h>

enum { Q, K, V, MASK, STATE };
enum { BATCH, POSITIONS, HEADS, DEPTH, AXES };

static bool is_step(const fv_node *node) { return !fv_node_has(node, FV_OP_FUSED); }

static fv_span keys_read(const fv_node *node) {
    const fv_attention_step_attrs *step = fv_node_attrs(node);
    return is_step(node) ? (fv_span){step->begin, step->end} : (fv_span){0, fv_input_shape(node, K)->dims[POSITIONS]};
}

static fv_shape scores_shape(const fv_node *node) {
    const int64_t *q = fv_input_shape(node, Q)->dims;
    return *FV_SHAPE(q[BATCH], q[HEADS], q[POSITIONS], fv_input_shape(node, K)->dims[POSITIONS]);
}

static fv_status infer_attention(fv_node *node) {
    fv_shape keys = *fv_input_shape(node, Q);
    FV_REQUIRE(keys.rank == AXES && fv_input_shape(node, K)->rank == AXES, "Q and K must have four axes");
    const fv_shape scores = scores_shape(node);
    keys.dims[POSITIONS] = scores.dims[AXES - 1];
    FV_TRY(fv_check_shape(node, K, &keys));
    FV_TRY(fv_check_shape(node, V, &keys));
    FV_TRY(fv_check_broadcasts_to(node, MASK, &scores));
    return fv_infer_like_input(node);
}

static fv_status infer_step(fv_node *node) {
    FV_TRY(infer_attention(node));
    FV_REQUIRE(span_length(keys_read(node)) > 0 &&
                   span_inside(keys_read(node), fv_input_shape(node, K)->dims[POSITIONS]),
               "its block lies outside the keys");
    fv_shape state = *fv_input_shape(node, Q);
    state.dims[DEPTH] += 2;
    FV_TRY(fv_check_shape(node, STATE, &state));
    return fv_set_output(node, 0, fv_input_dtype(node, Q), &state);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const fv_span *spans = output->spans;
    for (int i = Q; i <= V; i++) {
        inputs[i].spans[BATCH] = spans[BATCH];
        inputs[i].spans[POSITIONS] = i == Q ? spans[POSITIONS] : keys_read(node);
        inputs[i].spans[HEADS] = spans[HEADS];
    }
    for (int axis = BATCH; fv_node_input(node, STATE) && axis < DEPTH; axis++) inputs[STATE].spans[axis] = spans[axis];
    if (!fv_node_input(node, MASK)) return;
    const fv_shape scores = scores_shape(node);
    const fv_region read = {AXES, {spans[BATCH], spans[HEADS], spans[POSITIONS], keys_read(node)}};
    inputs[MASK] = fv_broadcast_region(fv_input_shape(node, MASK), &scores, &read);
}

/* The values of a crop are as deep as its queries. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    output->spans[DEPTH] = (fv_span){0, fv_output_shape(node, 0)->dims[DEPTH]};
    field(node, output, inputs);
}

static double arithmetic(const fv_node *node) {
    return 4 * (double)fv_shape_count(fv_input_shape(node, Q)) * (double)span_length(keys_read(node));
}

static fv_status crop_step(const fv_crop *crop) {
    const fv_attention_step_attrs *attrs = FV_ATTRS(attention_step, .end = span_length(keys_read(crop->node)));
    return built(crop->graph, fv_apply_like(crop->graph, crop->node, attrs, STATE + 1, crop->inputs), crop->outputs);
}

/* ---- Expansions, with the heads before the positions ---- */

static fv_tensor *swapped(fv_graph *graph, fv_tensor *x) {
    return fv_transpose(graph, x, FV_AXES(BATCH, HEADS, POSITIONS, DEPTH));
}

static fv_tensor *build_scores(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_dtype dtype) {
    fv_tensor *keys = fv_transpose(graph, fv_as(graph, inputs[K], dtype), FV_AXES(BATCH, HEADS, DEPTH, POSITIONS));
    fv_tensor *scores = fv_matmul(graph, swapped(graph, fv_as(graph, inputs[Q], dtype)), keys);
    if (!is_step(node))
        scores = fv_with_scalar(graph, "Mul", scores, ((const fv_fused_attention_attrs *)fv_node_attrs(node))->scale);
    return fv_node_input(node, MASK) ? fv_add(graph, scores, fv_as(graph, inputs[MASK], dtype)) : scores;
}

static fv_status expand_attention(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const fv_dtype wide = fv_sum_dtype(fv_input_dtype(node, Q));
    fv_tensor *weights = fv_softmax(graph, build_scores(node, graph, inputs, wide), NULL);
    fv_tensor *y = fv_matmul(graph, weights, swapped(graph, fv_as(graph, inputs[V], wide)));
    return built(graph, fv_as(graph, swapped(graph, y), fv_input_dtype(node, Q)), outputs);
}

static fv_status expand_step(const fv_node *node, fv_graph *graph, fv_tensor *const given[], fv_tensor *outputs[]) {
    const fv_span block = keys_read(node);
    fv_tensor *inputs[STATE + 1];
    fv_fused_inputs(node, given, STATE + 1, inputs);
    for (int i = K; i <= V; i++) inputs[i] = fv_slice(graph, inputs[i], POSITIONS, block.begin, block.end, 1);
    const fv_shape *mask = fv_input_shape(node, MASK);
    if (mask && mask->rank && mask->dims[mask->rank - 1] > 1)
        inputs[MASK] = fv_slice(graph, inputs[MASK], -1, block.begin, block.end, 1);
    const int64_t last = fv_output_shape(node, 0)->dims[DEPTH] - 1;
    const fv_dtype dtype = fv_input_dtype(node, Q);
    fv_tensor *state = inputs[STATE] ? swapped(graph, inputs[STATE]) : NULL;
    fv_tensor *before =
        state ? fv_slice(graph, state, DEPTH, last, last + 1, 1) : fv_constant_scalar(graph, dtype, -FLT_MAX);
    fv_tensor *scores = build_scores(node, graph, inputs, dtype);
    fv_tensor *largest = fv_maximum(graph, fv_reduce_over(graph, "ReduceMax", scores, AXIS_BIT(DEPTH), true), before);
    fv_tensor *weights = fv_exp(graph, fv_sub(graph, scores, largest));
    fv_tensor *gathered = fv_matmul(graph, weights, swapped(graph, inputs[V]));
    fv_tensor *total = fv_reduce_over(graph, "ReduceSum", weights, AXIS_BIT(DEPTH), true);
    fv_tensor *sums = fv_concat(graph, DEPTH, FV_INPUTS(gathered, total));
    if (state) {
        fv_tensor *shrink = fv_exp(graph, fv_sub(graph, before, largest));
        sums = fv_add(graph, sums, fv_mul(graph, fv_slice(graph, state, DEPTH, 0, last, 1), shrink));
    }
    return built(graph, swapped(graph, fv_concat(graph, DEPTH, FV_INPUTS(sums, largest))), outputs);
}

static const fv_attr attributes[] = {FV_ATTR(fv_fused_attention_attrs, scale, )};
static const fv_attr step_attributes[] = {FV_ATTR(fv_attention_step_attrs, begin, ),
                                          FV_ATTR(fv_attention_step_attrs, end, )};

#define PORTS                                                                                                          \
    {"Q", 0, FV_FLOAT_TYPES}, {"K", FV_PORT_LIKE_FIRST}, {"V", FV_PORT_LIKE_FIRST}, {                                  \
        "mask", FV_PORT_OPTIONAL, FV_FLOAT_TYPES                                                                       \
    }
#define HOOKS .field = field, .cover = cover, .arithmetic = arithmetic

/* clang-format off */
OPERATORS(fused_attention,
    FUSED("fused.Attention", 0, FAMILY_OF(.fusion = FV_FUSE_ATTENTION), FV_ATTR_TABLE(attributes, fused_attention),
          .inputs = FV_PORTS(PORTS), HOOKS, .infer = infer_attention, .crop = fv_crop_aligned,
          .expand = expand_attention),
    {.name = "AttentionStep", .flags = FV_OP_PRIVATE, FV_ATTR_TABLE(step_attributes, attention_step),
     .inputs = FV_PORTS(PORTS, {"state", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"next"}),
     HOOKS, .infer = infer_step, .crop = crop_step, .expand = expand_step});
/* clang-format on */
