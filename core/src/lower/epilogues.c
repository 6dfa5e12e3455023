/* Merges into a convolution or a product the scaling, bias, residual and activation that follow it. */
#include "passes.h"

enum { LEAST_AFFINE_CHANNELS = 8 };

/* A fused layer, taken apart to be built again. */
typedef struct layer {
    const fv_node *node;
    const fv_shape *result;
    bool is_product;
    int64_t channels; /* the axis of the result */
    fv_fused_attrs attrs;
    fv_epilogue *epilogue; /* within those */
    fv_tensor *inputs[FV_FUSED_MORE];
} layer;

/* Whether a fused layer makes `x`, which has just that many readers. */
static bool open_layer(const fv_tensor *x, int readers, layer *l) {
    const fv_node *node = fv_tensor_node(x);
    if (fv_tensor_consumer_count(x) != readers || fv_tensor_is_output(x) || node->kept) return false;
    if (!fv_fused_epilogue(node, fv_node_attrs(node)) || fv_node_has(node, FV_OP_ELEMENTWISE)) return false;
    *l = (layer){node, fv_tensor_shape(x), !fv_node_has(node, FV_OP_WINDOW), .attrs = fv_fused_attrs_of(node)};
    l->epilogue = fv_fused_epilogue(node, &l->attrs);
    l->channels = channel_axis(l->is_product ? FV_NHWC : l->attrs.window.window.layout, l->result->rank);
    for (int i = 0; i < FV_FUSED_MORE; i++) l->inputs[i] = fv_node_input(node, i);
    return !fv_node_input(node, FV_FUSED_MORE);
}

static fv_tensor *close_layer(fv_graph *graph, const layer *l) {
    return fv_apply_like(graph, l->node, &l->attrs, FV_FUSED_MORE, l->inputs);
}

static bool is_activated(const layer *l) { return l->epilogue->activation != FV_ACTIVATION_NONE; }

/* A constant that varies only along the channels, as a list of one value for each; otherwise NULL. In half precision
 * an extreme one stays outside the layer, whose result could not hold what it makes. */
static fv_tensor *per_channel(fv_graph *graph, const lowering *how, const layer *l, fv_tensor *operand, bool is_term) {
    const int64_t channels = l->result->dims[l->channels], count = fv_shape_count(fv_tensor_shape(operand));
    if (!lower_varies_along(operand, l->result, l->channels)) return NULL;
    if (!fv_tensor_is_constant(operand) || (how->asked.precision == FV_FP16 && lower_is_extreme(operand, is_term)))
        return NULL;
    fv_tensor *list = fv_reshaped(graph, operand, FV_SHAPE(count));
    return count == channels ? list : fv_expand(graph, list, FV_SHAPE(channels));
}

static fv_tensor *merge_bias(fv_graph *graph, const fv_match *match, void *how) {
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l)) return NULL;
    fv_tensor *term = per_channel(graph, how, &l, fv_match_tensor(match, "term"), true),
              **bias = &l.inputs[FV_FUSED_BIAS];
    if (!term) return NULL;
    if (fv_match_node(match, "minus")) term = fv_neg(graph, term);
    *bias = *bias ? fv_add(graph, *bias, term) : term;
    return close_layer(graph, &l);
}

/* The axis of the weights that runs over output channels, or -1 if there is none. */
static int64_t filter_axis(const layer *l) {
    if (fv_node_has(l->node, FV_OP_SPREADS) && l->attrs.window.window.group > 1) return -1;
    return l->node->type->filter_axis ? l->node->type->filter_axis(l->node) : 0;
}

static fv_tensor *merge_factor(fv_graph *graph, const fv_match *match, void *how) {
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l) || l.inputs[FV_FUSED_RESIDUAL]) return NULL;
    fv_tensor **weights = &l.inputs[FV_FUSED_WEIGHTS], **bias = &l.inputs[FV_FUSED_BIAS];
    const int64_t axis = filter_axis(&l);
    if (axis < 0 || fv_tensor_dtype(*weights) == FV_F16 || !fv_tensor_is_constant(*weights)) return NULL;
    if (l.is_product && lower_keeps_narrow(how, *weights)) return NULL;
    fv_tensor *factor = per_channel(graph, how, &l, fv_match_tensor(match, "factor"), false);
    if (!factor) return NULL;
    fv_shape along = *fv_tensor_shape(*weights);
    for (int64_t i = 0; i < along.rank; i++) along.dims[i] = i == axis ? along.dims[i] : 1;
    const fv_node *scaling = fv_match_last(match);
    *weights = fv_apply_like(graph, scaling, NULL, FV_INPUTS(*weights, fv_reshaped(graph, factor, &along)));
    if (*bias) *bias = fv_apply_like(graph, scaling, NULL, FV_INPUTS(*bias, factor));
    return close_layer(graph, &l);
}

static fv_tensor *merge_residual(fv_graph *graph, const fv_match *match, void *how) {
    layer l;
    fv_tensor *residual = fv_match_tensor(match, "term");
    if (!lower_fuses(how, FV_FUSE_RESIDUAL) || !open_layer(fv_match_tensor(match, "x"), 1, &l)) return NULL;
    if (l.inputs[FV_FUSED_RESIDUAL] || !fv_shape_equal(fv_tensor_shape(residual), l.result)) return NULL;
    l.inputs[FV_FUSED_RESIDUAL] = residual;
    l.epilogue->residual_last = is_activated(&l);
    return close_layer(graph, &l);
}

/* As batch normalisation is where it comes before its convolution. As a layer, it takes the activation too. */
static fv_tensor *make_affine_layer(fv_graph *graph, const fv_match *match, void *user) {
    static const int64_t ones[] = {1, 1};
    const lowering *how = user;
    const fv_node *sum = fv_match_last(match);
    fv_tensor *x = fv_match_tensor(match, "x"), *factor = fv_match_tensor(match, "factor");
    if (!lower_fuses(how, FV_FUSE_AFFINE) || !lower_accepts(how, sum)) return NULL;
    const fv_shape *shape = fv_output_shape(sum, 0);
    if (shape->rank != 4 || !fv_shape_equal(shape, fv_tensor_shape(x))) return NULL;
    const layer l = {.result = shape, .channels = channel_axis(how->asked.layout, shape->rank)};
    const int64_t channels = shape->dims[l.channels];
    if (channels < LEAST_AFFINE_CHANNELS || fv_shape_count(fv_tensor_shape(factor)) != channels) return NULL;
    fv_tensor *filters = per_channel(graph, how, &l, factor, false),
              *bias = per_channel(graph, how, &l, fv_match_tensor(match, "term"), true);
    if (!filters || !bias) return NULL;
    const fv_fused_window_attrs *attrs =
        FV_ATTRS(fused_window, .window = {.kernel_shape = {2, ones}, .group = channels, .layout = how->asked.layout});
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
    if (!l.is_product || result->dims[last] != l.result->dims[l.result->rank - 1]) return NULL;
    fv_shape rows = *result;
    rows.dims[last] = fv_tensor_shape(l.inputs[FV_FUSED_WEIGHTS])->dims[l.attrs.gemm.transposed];
    l.inputs[FV_FUSED_X] = fv_reshaped(graph, l.inputs[FV_FUSED_X], &rows);
    if (l.inputs[FV_FUSED_RESIDUAL])
        l.inputs[FV_FUSED_RESIDUAL] = fv_reshaped(graph, l.inputs[FV_FUSED_RESIDUAL], result);
    return close_layer(graph, &l);
}

/* ---- Activations ---- */

static bool keeps_shape(const fv_match *match) {
    const fv_shape *result = fv_output_shape(fv_match_last(match), 0);
    return result && fv_shape_equal(result, fv_tensor_shape(fv_match_tensor(match, "x")));
}

static fv_tensor *merge_activation(fv_graph *graph, const fv_match *match, void *how) {
    layer l;
    if (!open_layer(fv_match_tensor(match, "x"), 1, &l) || is_activated(&l) || !keeps_shape(match)) return NULL;
    const fv_activation own = fv_node_activation(fv_match_last(match));
    *l.epilogue = (fv_epilogue){own.kind, own.alpha, own.beta};
    if (l.epilogue->activation == FV_ACTIVATION_PRELU) {
        l.inputs[FV_FUSED_SLOPE] = per_channel(graph, how, &l, fv_node_input(fv_match_last(match), 1), true);
        if (!l.inputs[FV_FUSED_SLOPE]) return NULL;
    }
    return is_activated(&l) && lower_takes_activation(how, l.epilogue) ? close_layer(graph, &l) : NULL;
}

/* An activation of several nodes, which reads x twice, is worth a node of its own where no layer can take it. */
static fv_tensor *merge_gate(fv_graph *graph, const fv_match *match, const lowering *how, fv_epilogue gate) {
    fv_tensor *x = fv_match_tensor(match, "x");
    layer l;
    if (!lower_accepts(how, fv_match_last(match)) || !keeps_shape(match) || !lower_takes_activation(how, &gate))
        return NULL;
    if (open_layer(x, 2, &l) && !is_activated(&l)) {
        *l.epilogue = gate;
        return close_layer(graph, &l);
    }
    if (!lower_fuses(how, FV_FUSE_ACTIVATION)) return NULL;
    return fv_apply(graph, "fused.Activation", FV_ATTRS(fused_activation, .epilogue = gate), FV_INPUTS(x));
}

static fv_tensor *merge_swish(fv_graph *graph, const fv_match *match, void *how) {
    const fv_tensor *factor = fv_match_tensor(match, "alpha");
    double alpha = 1;
    if (factor && (!fv_tensor_scalar(factor, &alpha) || (float)alpha != alpha)) return NULL;
    return merge_gate(graph, match, how, (fv_epilogue){FV_ACTIVATION_SWISH, (float)alpha});
}

static fv_tensor *merge_hard_swish(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *gate = fv_match_node(match, "gate");
    const fv_activation_attrs *attrs = gate ? fv_node_attrs(gate) : FV_ATTRS(hard_sigmoid, .alpha = 1.0F / 6);
    return merge_gate(graph, match, how, (fv_epilogue){FV_ACTIVATION_HARD_SWISH, attrs->alpha, attrs->beta});
}

static bool is_inferred(const fv_node *node, void *user) {
    (void)user;
    return fv_output_shape(node, 0) != NULL;
}

static bool is_activation(const fv_node *node, void *user) {
    return is_inferred(node, user) && fv_node_has(node, FV_OP_ACTIVATION);
}

fv_status lower_epilogues(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {{"known", is_inferred}, {"activation", is_activation}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {".[activation]($x)", merge_activation},
        {"Add[known]{$x, $term}", merge_bias},
        {"Sub#minus[known]($x, $term)", merge_bias},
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
