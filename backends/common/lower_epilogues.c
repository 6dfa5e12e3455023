/* Merges into a convolution or a product the scaling, bias, residual and activation that follow it. */
#include "lower_passes.h"

#include <math.h>
#include <string.h>

enum { LEAST_AFFINE_CHANNELS = 8 };

/* A fused layer, taken apart to be built again. */
typedef struct layer {
    const fv_node *node;
    const fv_shape *result;
    union {
        fused_gemm_attrs gemm; /* whose epilogue lies where the other's does */
        fused_conv_attrs conv;
    } attrs;
    fv_tensor *inputs[FUSED_SLOPE + 1];
} layer;

/* Whether a fused layer makes `x`, which has just that many readers. */
static bool open_layer(const fv_tensor *x, int readers, layer *opened) {
    const fv_node *node = fv_tensor_node(x);
    if (fv_tensor_consumer_count(x) != readers || fv_tensor_is_output(x)) return false;
    if (!fv_node_is(node, "fused.Conv") && !fv_node_is(node, "fused.Gemm") && !fv_node_is(node, "fused.ConvTranspose"))
        return false;
    *opened = (layer){node, fv_tensor_shape(x)};
    memcpy(&opened->attrs, fv_node_attrs(node), *(const size_t *)fv_node_attrs(node));
    for (int i = 0; i <= FUSED_SLOPE; i++) opened->inputs[i] = fv_node_input(node, i);
    return true;
}

static fv_tensor *close_layer(fv_graph *graph, const layer *l) {
    return fv_apply_like(graph, l->node, &l->attrs, FUSED_SLOPE + 1, l->inputs);
}

static bool is_activated(const layer *l) { return l->attrs.gemm.epilogue.activation != ACTIVATION_NONE; }

/* A constant that varies only along the channels, as a list of one value for each; otherwise NULL. */
static fv_tensor *per_channel(fv_graph *graph, const fv_shape *result, fv_tensor *operand) {
    const fv_shape *shape = fv_tensor_shape(operand);
    const int64_t channels = result->dims[result->rank - 1], count = fv_shape_count(shape);
    if (shape->rank > result->rank || (count != 1 && (count != channels || shape->dims[shape->rank - 1] != count)))
        return NULL;
    if (!fv_tensor_is_constant(operand)) return NULL;
    fv_tensor *list = fv_reshaped(graph, operand, FV_SHAPE(count));
    return count == channels ? list : fv_expand(graph, list, FV_SHAPE(channels));
}

static fv_tensor *merge_bias(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l)) return NULL;
    fv_tensor *term = per_channel(graph, l.result, fv_match_tensor(match, "term")), **bias = &l.inputs[FUSED_BIAS];
    if (!term) return NULL;
    if (fv_node_is(fv_match_last(match), "Sub")) term = fv_neg(graph, term);
    *bias = *bias ? fv_add(graph, *bias, term) : term;
    return close_layer(graph, &l);
}

/* The axis of the weights that runs over output channels, or -1 if there is none. */
static int64_t channel_axis(const layer *l) {
    if (fv_node_is(l->node, "fused.Gemm")) return !l->attrs.gemm.transposed;
    if (fv_node_is(l->node, "fused.Conv")) return 0;
    return l->attrs.conv.groups == 1 ? 1 : -1;
}

static fv_tensor *merge_factor(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l) || l.inputs[FUSED_RESIDUAL]) return NULL;
    fv_tensor **weights = &l.inputs[FUSED_WEIGHTS], **bias = &l.inputs[FUSED_BIAS];
    const int64_t axis = channel_axis(&l);
    if (axis < 0 || fv_tensor_dtype(*weights) == FV_F16 || !fv_tensor_is_constant(*weights)) return NULL;
    fv_tensor *factor = per_channel(graph, l.result, fv_match_tensor(match, "factor"));
    if (!factor) return NULL;
    fv_shape along = *fv_tensor_shape(*weights);
    for (int64_t i = 0; i < along.rank; i++) along.dims[i] = i == axis ? along.dims[i] : 1;
    const fv_node *scaling = fv_match_last(match);
    *weights = fv_apply_like(graph, scaling, NULL, FV_INPUTS(*weights, fv_reshaped(graph, factor, &along)));
    if (*bias) *bias = fv_apply_like(graph, scaling, NULL, FV_INPUTS(*bias, factor));
    return close_layer(graph, &l);
}

static fv_tensor *merge_residual(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    layer l;
    fv_tensor *residual = fv_match_tensor(match, "term");
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l)) return NULL;
    if (l.inputs[FUSED_RESIDUAL] || !fv_shape_equal(fv_tensor_shape(residual), l.result)) return NULL;
    l.inputs[FUSED_RESIDUAL] = residual;
    l.attrs.gemm.epilogue.residual_last = is_activated(&l);
    return close_layer(graph, &l);
}

/* As batch normalisation is where it comes before its convolution. As a layer, it takes the activation too. */
static fv_tensor *make_affine_layer(fv_graph *graph, const fv_match *match, void *user) {
    static const int64_t ones[] = {1, 1}, zeros[4];
    const lowering *how = user;
    const fv_node *sum = fv_match_last(match);
    fv_tensor *x = fv_match_tensor(match, "x"), *factor = fv_match_tensor(match, "factor");
    if (!(how->flags & LOWER_AFFINE) || !lower_accepts(how, sum)) return NULL;
    const fv_shape *shape = fv_output_shape(sum, 0);
    if (shape->rank != 4 || !fv_shape_equal(shape, fv_tensor_shape(x))) return NULL;
    const int64_t channels = shape->dims[3];
    if (channels < LEAST_AFFINE_CHANNELS || fv_shape_count(fv_tensor_shape(factor)) != channels) return NULL;
    fv_tensor *filters = per_channel(graph, shape, factor),
              *bias = per_channel(graph, shape, fv_match_tensor(match, "term"));
    if (!filters || !bias) return NULL;
    const fused_conv_attrs *attrs =
        FV_ATTRS(fused_conv, .kernel = {2, ones}, .strides = {2, ones}, .dilations = {2, ones}, .pads = {4, zeros},
                 .output = {2, shape->dims + 1}, .groups = channels);
    return fv_apply(graph, "fused.Conv", attrs,
                    FV_INPUTS(x, fv_reshape(graph, filters, FV_SHAPE(channels, 1, 1, 1)), bias));
}

/* A Reshape of just the rows of a product goes before it, so that what follows can be merged. */
static fv_tensor *merge_reshape(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    layer l;
    const fv_shape *result = fv_output_shape(fv_match_last(match), 0);
    if (!result || !result->rank || !open_layer(fv_match_tensor(match, "x"), 1, &l)) return NULL;
    const int64_t last = result->rank - 1;
    if (!fv_node_is(l.node, "fused.Gemm") || result->dims[last] != l.result->dims[l.result->rank - 1]) return NULL;
    fv_shape rows = *result;
    rows.dims[last] = fv_tensor_shape(l.inputs[FUSED_WEIGHTS])->dims[l.attrs.gemm.transposed];
    l.inputs[FUSED_X] = fv_reshaped(graph, l.inputs[FUSED_X], &rows);
    if (l.inputs[FUSED_RESIDUAL]) l.inputs[FUSED_RESIDUAL] = fv_reshaped(graph, l.inputs[FUSED_RESIDUAL], result);
    return close_layer(graph, &l);
}

/* ---- Activations ---- */

/* Leaves `value` as it is for an omitted input. */
static bool read_float(const fv_tensor *tensor, float *value) {
    double exact = *value;
    if (tensor && !fv_tensor_scalar(tensor, &exact)) return false;
    *value = (float)exact;
    return *value == exact;
}

static fused_epilogue activation_of(const fv_node *node) {
    const fv_activation_attrs *attrs = fv_node_attrs(node);
    float low = -INFINITY, high = INFINITY, slope = 0;
    if (fv_node_is(node, "Relu")) return (fused_epilogue){ACTIVATION_CLIP, 0, INFINITY};
    if (fv_node_is(node, "LeakyRelu")) return (fused_epilogue){ACTIVATION_LEAKY, attrs->alpha};
    if (fv_node_is(node, "Sigmoid")) return (fused_epilogue){ACTIVATION_SIGMOID};
    if (fv_node_is(node, "Tanh")) return (fused_epilogue){ACTIVATION_TANH};
    if (fv_node_is(node, "Swish")) return (fused_epilogue){ACTIVATION_SWISH, attrs->alpha};
    if (fv_node_is(node, "HardSigmoid")) return (fused_epilogue){ACTIVATION_HARD_SIGMOID, attrs->alpha, attrs->beta};
    if (fv_node_is(node, "HardSwish")) return (fused_epilogue){ACTIVATION_HARD_SWISH, 1.0F / 6, 0.5F};
    if (fv_node_is(node, "Gelu")) {
        const bool approximate = ((const fv_gelu_attrs *)fv_node_attrs(node))->approximate == FV_GELU_TANH;
        return (fused_epilogue){approximate ? ACTIVATION_GELU_TANH : ACTIVATION_GELU};
    }
    if (fv_node_is(node, "PRelu"))
        return (fused_epilogue){read_float(fv_node_input(node, 1), &slope) ? ACTIVATION_LEAKY : ACTIVATION_PRELU,
                                slope};
    const bool known = read_float(fv_node_input(node, 1), &low) && read_float(fv_node_input(node, 2), &high);
    return (fused_epilogue){known && low <= high ? ACTIVATION_CLIP : ACTIVATION_NONE, low, high};
}

static bool keeps_shape(const fv_match *match) {
    const fv_shape *result = fv_output_shape(fv_match_last(match), 0);
    return result && fv_shape_equal(result, fv_tensor_shape(fv_match_tensor(match, "x")));
}

static fv_tensor *merge_activation(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l) || !keeps_shape(match)) return NULL;
    l.attrs.gemm.epilogue = activation_of(fv_match_last(match));
    if (l.attrs.gemm.epilogue.activation == ACTIVATION_PRELU) {
        l.inputs[FUSED_SLOPE] = per_channel(graph, l.result, fv_node_input(fv_match_last(match), 1));
        if (!l.inputs[FUSED_SLOPE]) return NULL;
    }
    return is_activated(&l) ? close_layer(graph, &l) : NULL;
}

/* An activation of several nodes, which reads x twice, is worth a node of its own where no layer can take it. */
static fv_tensor *merge_gate(fv_graph *graph, const fv_match *match, const lowering *how, fused_epilogue gate) {
    fv_tensor *x = fv_match_tensor(match, "x");
    layer l;
    if (!lower_accepts(how, fv_match_last(match)) || !keeps_shape(match)) return NULL;
    if (!open_layer(x, 2, &l) || is_activated(&l))
        return fv_apply(graph, "fused.Activation", FV_ATTRS(fused_gemm, .epilogue = gate), FV_INPUTS(x));
    l.attrs.gemm.epilogue = gate;
    return close_layer(graph, &l);
}

static fv_tensor *merge_swish(fv_graph *graph, const fv_match *match, void *how) {
    float alpha = 1;
    if (!read_float(fv_match_tensor(match, "alpha"), &alpha)) return NULL;
    return merge_gate(graph, match, how, (fused_epilogue){ACTIVATION_SWISH, alpha});
}

static fv_tensor *merge_hard_swish(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *gate = fv_match_node(match, "gate");
    const fv_activation_attrs *attrs = gate ? fv_node_attrs(gate) : FV_ATTRS(hard_sigmoid, .alpha = 1.0F / 6);
    return merge_gate(graph, match, how, (fused_epilogue){ACTIVATION_HARD_SWISH, attrs->alpha, attrs->beta});
}

static bool is_inferred(const fv_node *node, void *user) {
    (void)user;
    return fv_output_shape(node, 0) != NULL;
}

fv_status lower_epilogues(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {{"known", is_inferred}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"Relu|Clip|LeakyRelu|PRelu|Sigmoid|Tanh|Swish|HardSigmoid|HardSwish|Gelu($x)", merge_activation},
        {"Add[known]{$x, $term}", merge_bias},
        {"Sub[known]($x, $term)", merge_bias},
        {"Add[known]{$x, $term}", merge_residual},
        {"Add[known]{Mul{$x, $factor}, $term}", make_affine_layer},
        {"Mul[known]{$x, $factor}", merge_factor},
        {"Div[known]($x, $factor)", merge_factor},
        {"Mul{$x, Sigmoid(Mul{$x, $alpha}?)}", merge_swish},
        {"Mul{$x, HardSigmoid#gate($x)}", merge_hard_swish},
        {"Mul{$x, Div(Clip(Add{$x, 3}, 0, 6), 6)}", merge_hard_swish},
        {"Div(Mul{$x, Clip(Add{$x, 3}, 0, 6)}, 6)", merge_hard_swish},
        {"Reshape|Flatten|Squeeze|Unsqueeze($x)", merge_reshape},
        {"Slice|Gather|Split[known]($x)", lower_selection},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, predicates, (void *)how);
}
