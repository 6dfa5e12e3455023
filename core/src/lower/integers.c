/* Makes the 8-bit operators, from quantised ones and from float ones that stand between dequantise and quantise. */
#include "encodings.h"

/* A fused.IntegerConv or fused.IntegerGemm being put together. */
typedef struct layer {
    const lowering *how;
    fv_tensor *inputs[FV_INTEGER_PORTS];
    fv_fused_integer_attrs attrs;
} layer;

static layer layer_for(const lowering *how, const fv_node *last) {
    const fv_dtype dtype = fv_output_dtype(last, 0);
    return (layer){how, .attrs = *FV_ATTRS(fused_integer, .dtype = dtype, .low = least_of(dtype),
                                           .high = least_of(dtype) + UINT8_MAX)};
}

/* Whether the scales and zero points are one for each tensor, or for the weights one for each of `columns`. */
static bool has_plain_encodings(const layer *l, int64_t columns) {
    for (int port = 0; port < FV_INTEGER_BIAS; port++) {
        const fv_tensor *input = l->inputs[port];
        if (!input || port == FV_INTEGER_X || port == FV_INTEGER_W) continue;
        const bool of_weights = port == FV_INTEGER_W_SCALE || port == FV_INTEGER_W_ZERO;
        if (count_of(input) != 1 && !(of_weights && count_of(input) == columns)) return false;
        if (!is_byte(input) && fv_tensor_dtype(input) != FV_F32) return false;
    }
    const fv_tensor *x = l->inputs[FV_INTEGER_X], *w = l->inputs[FV_INTEGER_W];
    return is_byte(x) && is_byte(w) && count_of(x) && count_of(w);
}

static fv_tensor *build_conv(fv_graph *graph, const fv_node *model, layer l) {
    const window_form form = window_form_of(model);
    const int64_t layout = l.how->asked.layout;
    window_lists lists;
    if (!lower_fuses(l.how, FV_FUSE_INTEGER_CONV) || !lower_window(l.how, model, &lists, &l.attrs.window) ||
        !has_plain_encodings(&l, fv_node_window(model).output_channels))
        return NULL;
    l.inputs[FV_INTEGER_X] = lower_to_layout(graph, l.inputs[FV_INTEGER_X], form.layout, layout);
    l.inputs[FV_INTEGER_W] = lower_to_layout(graph, l.inputs[FV_INTEGER_W], form.filter_layout, FV_OIHW);
    fv_tensor *y = fv_apply(graph, "fused.IntegerConv", &l.attrs, FV_INTEGER_PORTS, l.inputs);
    return lower_to_layout(graph, y, layout, form.layout);
}

static fv_tensor *build_product(fv_graph *graph, layer l, bool transposed) {
    const fv_shape *right = fv_tensor_shape(l.inputs[FV_INTEGER_W]);
    if (!lower_fuses(l.how, FV_FUSE_INTEGER_GEMM) || right->rank != 2 ||
        !has_plain_encodings(&l, right->dims[!transposed]))
        return NULL;
    if (!transposed) l.inputs[FV_INTEGER_W] = fv_transpose(graph, l.inputs[FV_INTEGER_W], NULL);
    for (fv_tensor **input = &l.inputs[FV_INTEGER_W_SCALE]; input <= &l.inputs[FV_INTEGER_W_ZERO]; input++)
        if (count_of(*input) > 1) *input = fv_reshaped(graph, *input, FV_SHAPE(count_of(*input)));
    return fv_apply(graph, "fused.IntegerGemm", &l.attrs, FV_INTEGER_PORTS, l.inputs);
}

/* ---- Quantised operators ---- */

/* The node's inputs go to `ports`, or to the ports of the same number. */
static layer take_inputs(const lowering *how, const fv_node *node, const int *ports) {
    layer l = layer_for(how, node);
    for (int i = 0; i < fv_node_input_count(node); i++) l.inputs[ports ? ports[i] : i] = fv_node_input(node, i);
    return l;
}

/* Operators that give the sum itself have no scales. */
static layer quantized_layer(const lowering *how, const fv_node *node) {
    static const int unscaled[] = {FV_INTEGER_X, FV_INTEGER_W, FV_INTEGER_X_ZERO, FV_INTEGER_W_ZERO};
    return take_inputs(how, node, fv_output_dtype(node, 0) == FV_I32 ? unscaled : NULL);
}

static fv_tensor *from_quantized_conv(fv_graph *graph, const fv_match *match, void *how) {
    return build_conv(graph, fv_match_last(match), quantized_layer(how, fv_match_last(match)));
}

static fv_tensor *from_quantized_product(fv_graph *graph, const fv_match *match, void *how) {
    return build_product(graph, quantized_layer(how, fv_match_last(match)), false);
}

/* Biased bytes must fit 16 bits, and their sums 32. */
static fv_tensor *from_fixed_point(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *node = fv_match_last(match);
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    const fv_shape *filters = fv_input_shape(node, 1);
    const double signal = fabs((double)attrs->signal_bias) + 128, filter = fabs((double)attrs->filter_bias) + 128;
    if (fmax(signal, filter) > INT16_MAX ||
        signal * filter * (double)fv_shape_product(filters, 1, filters->rank) > INT32_MAX)
        return NULL;
    layer l = take_inputs(how, node, (const int[]){FV_INTEGER_X, FV_INTEGER_W, FV_INTEGER_BIAS});
    l.attrs.fixed_point = true;
    l.attrs.signal_bias = attrs->signal_bias;
    l.attrs.filter_bias = attrs->filter_bias;
    l.attrs.output_bias = attrs->output_bias;
    l.attrs.scale = attrs->scale;
    l.attrs.bit_shift = attrs->bit_shift;
    return build_conv(graph, node, l);
}

/* ---- Float operators between dequantise and quantise ---- */

static bool varies_only_along(const fv_node *node, int64_t axis) {
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    return count_of(fv_node_input(node, SCALE)) == 1 || (!attrs->block_size && fv_node_reduced_axis(node) == axis);
}

/* Whether a bias is int32 in the units of the sum, so that it can be added before scaling. A zero is in any. */
static bool joins_sum(const fv_node *bias, const fv_node *x, const fv_node *w, int64_t columns) {
    if (!bias || fv_input_dtype(bias, VALUES) != FV_I32 ||
        !fv_shape_equal(fv_input_shape(bias, 0), FV_SHAPE(columns)) || !varies_only_along(bias, 0))
        return false;
    const int32_t *values = fv_input_data(bias, VALUES);
    for (int64_t i = 0; i < columns; i++) {
        const float unit = scale_at(x, 0) * scale_at(w, i), scale = scale_at(bias, i);
        const bool nothing = values && !values[i] && isfinite(scale);
        if (zero_at(bias, i) || !(nothing || fabsf(scale - unit) <= 1e-6F * fabsf(unit))) return false;
    }
    return true;
}

/* `column_axis` is that of the weights along which the outputs lie. */
static bool take_quantized_inputs(const fv_match *match, int64_t column_axis, layer *l) {
    const fv_node *node = fv_match_node(match, "layer"), *bias = fv_match_node(match, "bias");
    const fv_node *x = fv_match_node(match, "x"), *w = fv_match_node(match, "w");
    if (fv_input_shape(w, VALUES)->rank < 2 || !varies_only_along(w, column_axis)) return false;
    if (fv_node_input(node, 2) && !joins_sum(bias, x, w, fv_input_shape(w, VALUES)->dims[column_axis])) return false;
    for (int i = VALUES; i <= ZERO; i++) {
        l->inputs[FV_INTEGER_X + i] = fv_node_input(x, i);
        l->inputs[FV_INTEGER_W + i] = fv_node_input(w, i);
    }
    l->inputs[FV_INTEGER_Y_SCALE] = fv_node_input(fv_match_last(match), SCALE);
    l->inputs[FV_INTEGER_Y_ZERO] = fv_node_input(fv_match_last(match), ZERO);
    l->inputs[FV_INTEGER_BIAS] = fv_node_input(bias, VALUES);
    return take_bounds(match, &l->attrs.low, &l->attrs.high);
}

static fv_tensor *from_conv(fv_graph *graph, const fv_match *match, void *how) {
    layer l = layer_for(how, fv_match_last(match));
    return take_quantized_inputs(match, 0, &l) ? build_conv(graph, fv_match_node(match, "layer"), l) : NULL;
}

/* The side of the blocks, if each pixel makes a square one of its own; otherwise 0. */
static int64_t block_side(const fv_window *window) {
    const int64_t side = window->axes[0].kernel;
    for (int64_t i = 0; i < window->rank; i++) {
        const fv_window_axis *axis = &window->axes[i];
        if (axis->kernel != side || axis->stride != side || axis->dilation != 1 || axis->pad_begin || axis->pad_end)
            return 0;
    }
    return window->rank == 2 && window->groups == 1 ? side : 0;
}

/* Such an upsampling is a pointwise convolution with a filter for each place in the block, and then a shuffle. */
static fv_tensor *from_conv_transpose(fv_graph *graph, const fv_match *match, void *how) {
    const fv_window window = fv_node_window(fv_match_node(match, "layer"));
    const int64_t side = block_side(&window), taps = side * side, filters = taps * window.output_channels;
    layer l = layer_for(how, fv_match_last(match));
    if (!side || !lower_fuses(how, FV_FUSE_INTEGER_CONV) || !lower_fuses(how, FV_FUSE_INTEGER_MOVES) ||
        l.how->asked.most_spatial_axes < 2 || !take_quantized_inputs(match, 1, &l) ||
        !has_plain_encodings(&l, window.output_channels))
        return NULL;
    fv_tensor *by_tap = fv_transpose(graph, l.inputs[FV_INTEGER_W], FV_AXES(2, 3, 1, 0));
    l.inputs[FV_INTEGER_W] = fv_reshape(graph, by_tap, FV_SHAPE(filters, window.input_channels, 1, 1));
    for (int port = FV_INTEGER_W_SCALE; port < FV_INTEGER_PORTS; port++)
        if (count_of(l.inputs[port]) > 1 || (port == FV_INTEGER_BIAS && l.inputs[port]))
            l.inputs[port] = fv_reshape(graph, fv_expand(graph, l.inputs[port], FV_SHAPE(taps, window.output_channels)),
                                        FV_SHAPE(filters));
    const int64_t layout = l.attrs.window.layout = l.how->asked.layout;
    l.inputs[FV_INTEGER_X] = lower_to_layout(graph, l.inputs[FV_INTEGER_X], FV_NCHW, layout);
    fv_tensor *y = lower_to_layout(graph, fv_apply(graph, "fused.IntegerConv", &l.attrs, FV_INTEGER_PORTS, l.inputs),
                                   layout, FV_NCHW);
    return fv_depth_to_space(graph, y, FV_ATTRS(depth_to_space, .blocksize = side));
}

static fv_tensor *from_matmul(fv_graph *graph, const fv_match *match, void *how) {
    layer l = layer_for(how, fv_match_last(match));
    return take_quantized_inputs(match, 1, &l) ? build_product(graph, l, false) : NULL;
}

static fv_tensor *from_gemm(fv_graph *graph, const fv_match *match, void *how) {
    const fv_gemm_attrs *attrs = fv_node_attrs(fv_match_node(match, "layer"));
    layer l = layer_for(how, fv_match_last(match));
    const bool plain = attrs->alpha == 1 && attrs->beta == 1 && !attrs->transA;
    return plain && take_quantized_inputs(match, !attrs->transB, &l) ? build_product(graph, l, attrs->transB) : NULL;
}

static fv_tensor *from_average_pool(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *pool = fv_match_node(match, "layer"), *x = fv_match_node(match, "x"), *y = fv_match_last(match);
    layer l = layer_for(how, y);
    window_lists lists;
    float scale = 0;
    if (!lower_fuses(how, FV_FUSE_INTEGER_CONV) || !lower_fuses(how, FV_FUSE_INTEGER_MOVES) ||
        !take_bounds(match, &l.attrs.low, &l.attrs.high) || !lower_window(how, pool, &lists, &l.attrs.window))
        return NULL;
    for (int i = VALUES; i <= ZERO; i++) l.inputs[FV_INTEGER_X + i] = fv_node_input(x, i);
    l.inputs[FV_INTEGER_W] = lower_mean_filters(graph, pool, &scale);
    l.inputs[FV_INTEGER_W_SCALE] = fv_constant_scalar(graph, FV_F32, scale);
    l.inputs[FV_INTEGER_Y_SCALE] = fv_node_input(y, SCALE);
    l.inputs[FV_INTEGER_Y_ZERO] = fv_node_input(y, ZERO);
    if (!has_plain_encodings(&l, 1)) return NULL;
    const int64_t own = window_form_of(pool).layout, layout = l.attrs.window.layout;
    l.attrs.window.group = fv_node_window(pool).input_channels;
    l.attrs.window.ceil_mode = false;
    l.inputs[FV_INTEGER_X] = lower_to_layout(graph, l.inputs[FV_INTEGER_X], own, layout);
    fv_tensor *means = fv_apply(graph, "fused.IntegerConv", &l.attrs, FV_INTEGER_PORTS, l.inputs);
    return lower_to_layout(graph, means, layout, own);
}

static bool is_move(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_VIEW | FV_OP_JOIN | FV_OP_TRANSPOSITION | FV_OP_SLICE);
}

#define OPERANDS "#layer(" BYTES("x") ", DequantizeLinear#w[known]&, DequantizeLinear#bias[known]?&)"

fv_status lower_integers(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {
        {"known", has_known_encoding}, {"bytes", has_one_encoding}, {"move", is_move}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {QUANTIZED("Conv" OPERANDS), from_conv},
        {QUANTIZED("ConvTranspose" OPERANDS), from_conv_transpose},
        {QUANTIZED("MatMul" OPERANDS), from_matmul},
        {QUANTIZED("Gemm" OPERANDS), from_gemm},
        {"GlobalAveragePool|AveragePool|ReduceMean(" BYTES("x") ")", lower_whole_mean},
        {QUANTIZED("AveragePool#layer(" BYTES("x") ")"), from_average_pool},
        {QUANTIZED("Add(" BYTES("a") ", " BYTES("b") ")"), lower_integer_add},
        {"QuantizeLinear[bytes](.#move[move])", lower_integer_move},
        {"QuantizeLinear[bytes](MaxPool#move)", lower_integer_move},
        {"QuantizeLinear[bytes]", lower_round_trip},
        {"Slice(" BYTES("x") ")", lower_integer_slice},
        {"QLinearConv|ConvInteger", from_quantized_conv},
        {"QLinearMatMul|MatMulInteger", from_quantized_product},
        {"FixedPointConv", from_fixed_point},
        {NULL, NULL},
    };
    if (!lower_fuses(how, LOWER_INTEGERS)) return FV_OK;
    /* Exporters share constants through Identity. */
    if (fv_graph_has_any(graph, FV_OP_DEQUANTIZES)) FV_TRY(fv_remove_identities(graph));
    return fv_graph_rewrite(graph, rules, predicates, (void *)how);
}
