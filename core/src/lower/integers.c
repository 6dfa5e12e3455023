/* Makes the 8-bit operators, from quantised ones and from float ones that stand between dequantise and quantise. */
#include "passes.h"

#include <math.h>

/* A fused.IntegerConv or fused.IntegerGemm being put together. */
typedef struct layer {
    const lowering *how;
    fv_tensor *inputs[FV_INTEGER_PORTS];
    fv_fused_integer_attrs attrs;
} layer;

static bool is_byte(const fv_tensor *tensor) {
    return fv_tensor_dtype(tensor) == FV_U8 || fv_tensor_dtype(tensor) == FV_I8;
}

static int64_t count_of(const fv_tensor *tensor) { return tensor ? fv_shape_count(fv_tensor_shape(tensor)) : 1; }

static int64_t least_of(int64_t dtype) { return dtype == FV_I8 ? INT8_MIN : 0; }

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

enum { VALUES, SCALE, ZERO };

/* Whether a QuantizeLinear or a DequantizeLinear has constant float32 scales and constant zero points. */
static bool has_known_encoding(const fv_node *node, void *user) {
    (void)user;
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    const bool in_float32 = fv_input_dtype(node, VALUES) == FV_F32 || fv_output_dtype(node, 0) == FV_F32;
    return in_float32 && (!attrs->precision || attrs->precision == FV_F32) && fv_input_dtype(node, SCALE) == FV_F32 &&
           fv_input_data(node, SCALE) && (!fv_node_input(node, ZERO) || fv_input_data(node, ZERO));
}

static float scale_at(const fv_node *node, int64_t index) {
    return ((const float *)fv_input_data(node, SCALE))[count_of(fv_node_input(node, SCALE)) > 1 ? index : 0];
}

static int64_t zero_at(const fv_node *node, int64_t index) {
    const fv_tensor *zeros = fv_node_input(node, ZERO);
    return zeros ? fv_load_integer(fv_tensor_data(zeros), fv_tensor_dtype(zeros), count_of(zeros) > 1 ? index : 0) : 0;
}

/* The same, for bytes with just one scale, which keeps their order. */
static bool has_one_encoding(const fv_node *node, void *user) {
    return has_known_encoding(node, user) && count_of(fv_node_input(node, SCALE)) == 1 && scale_at(node, 0) > 0 &&
           (is_byte(fv_node_input(node, VALUES)) || is_byte(fv_node_output(node, 0)));
}

static bool varies_only_along(const fv_node *node, int64_t axis) {
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    return count_of(fv_node_input(node, SCALE)) == 1 || (!attrs->block_size && fv_node_reduced_axis(node) == axis);
}

/* Narrows [low, high] to what the Relu or Clip before a quantiser leaves. Rounding keeps the order, so this is exact.
 */
static bool take_bounds(const fv_match *match, int64_t *low, int64_t *high) {
    const fv_node *quantizer = fv_match_last(match), *bound = fv_match_node(match, "bound");
    if (!bound) return true;
    const fv_activation clip = fv_node_activation(bound);
    const double zero = (double)zero_at(quantizer, 0), least = (double)*low, most = (double)*high;
    *low = (int64_t)fmin(fmax(nearbyintf(clip.alpha / scale_at(quantizer, 0)) + zero, least), most);
    *high = (int64_t)fmin(fmax(nearbyintf(clip.beta / scale_at(quantizer, 0)) + zero, least), most);
    return clip.kind == FV_ACTIVATION_CLIP;
}

/* Whether a bias is int32 in the units of the sum, so that it can be added before scaling. */
static bool joins_sum(const fv_node *bias, const fv_node *x, const fv_node *w, int64_t columns) {
    if (!bias || fv_input_dtype(bias, VALUES) != FV_I32 ||
        !fv_shape_equal(fv_input_shape(bias, 0), FV_SHAPE(columns)) || !varies_only_along(bias, 0))
        return false;
    for (int64_t i = 0; i < columns; i++) {
        const float unit = scale_at(x, 0) * scale_at(w, i);
        if (zero_at(bias, i) || !(fabsf(scale_at(bias, i) - unit) <= 1e-6F * fabsf(unit))) return false;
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

static fv_tensor *from_add(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *a = fv_match_node(match, "a"), *b = fv_match_node(match, "b"), *sum = fv_match_last(match);
    const fv_dtype dtype = fv_output_dtype(sum, 0);
    fv_fused_integer_add_attrs attrs =
        *FV_ATTRS(fused_integer_add, .scales = FV_FLOATS(scale_at(a, 0), scale_at(b, 0), scale_at(sum, 0)),
                  .zeros = FV_INTS(zero_at(a, 0), zero_at(b, 0), zero_at(sum, 0)), .dtype = dtype,
                  .low = least_of(dtype), .high = least_of(dtype) + UINT8_MAX);
    if (!lower_fuses(how, FV_FUSE_INTEGER_ADD) || !fv_shape_equal(fv_input_shape(a, 0), fv_input_shape(b, 0)) ||
        !take_bounds(match, &attrs.low, &attrs.high))
        return NULL;
    return fv_apply(graph, "fused.IntegerAdd", &attrs, FV_INPUTS(fv_node_input(a, 0), fv_node_input(b, 0)));
}

/* Cutting the bytes lets what reads the part be fused, and lets a part of the weights stay 8-bit. */
static fv_tensor *slice_before_dequantizing(fv_graph *graph, const fv_match *match, void *user) {
    enum { SLICE_PORTS = 5 };
    (void)user;
    const fv_node *slice = fv_match_last(match), *source = fv_match_node(match, "x");
    fv_tensor *inputs[SLICE_PORTS] = {fv_node_input(source, VALUES)};
    for (int i = 1; i < SLICE_PORTS; i++) inputs[i] = fv_node_input(slice, i);
    fv_tensor *bytes = fv_apply_like(graph, slice, NULL, SLICE_PORTS, inputs);
    return fv_apply_like(graph, source, NULL,
                         FV_INPUTS(bytes, fv_node_input(source, SCALE), fv_node_input(source, ZERO)));
}

/* ---- What keeps an encoding ---- */

static bool encodes_alike(const fv_node *dequantizer, const fv_node *quantizer) {
    const float scale = scale_at(quantizer, 0);
    return fv_input_dtype(dequantizer, VALUES) == fv_output_dtype(quantizer, 0) && scale_at(dequantizer, 0) == scale &&
           zero_at(dequantizer, 0) == zero_at(quantizer, 0) && isnormal(scale) && isfinite(scale * (UINT8_MAX + 1));
}

/* The bytes that the quantiser would make of `x`, if the graph has them. */
static fv_tensor *bytes_of(const fv_tensor *x, const fv_node *quantizer) {
    const fv_node *source = fv_tensor_node(x);
    const bool has =
        fv_node_has(source, FV_OP_DEQUANTIZES) && has_one_encoding(source, NULL) && encodes_alike(source, quantizer);
    return has ? fv_node_input(source, VALUES) : NULL;
}

static fv_tensor *skip_round_trip(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    return bytes_of(fv_node_input(fv_match_last(match), VALUES), fv_match_last(match));
}

/* A Relu or Clip that has an encoding of its own, but the same, becomes bounds of the layer before it. */
static fv_tensor *merge_bounds(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_node(match, "layer");
    if (!encodes_alike(fv_match_node(match, "x"), fv_match_last(match))) return NULL;
    fv_tensor *inputs[FV_INTEGER_PORTS];
    for (int i = 0; i < FV_INTEGER_PORTS; i++) inputs[i] = fv_node_input(node, i);
    fv_fused_attrs attrs = fv_fused_attrs_of(node);
    const bool taken = fv_node_has(node, FV_OP_INTEGER) ? take_bounds(match, &attrs.integer.low, &attrs.integer.high)
                                                        : take_bounds(match, &attrs.add.low, &attrs.add.high);
    return taken ? fv_apply_like(graph, node, &attrs, fv_node_input_count(node), inputs) : NULL;
}

/* Quantising commutes with an operator that only picks elements. The inputs of a join that have other encodings are
 * quantised on their own. */
static fv_tensor *move_bytes(fv_graph *graph, const fv_match *match, void *how) {
    enum { MOST_INPUTS = 16 };
    const fv_node *quantizer = fv_match_last(match), *node = fv_match_node(match, "move");
    const int count = fv_node_input_count(node), data = fv_node_has(node, FV_OP_JOIN) ? count : 1;
    if (!lower_fuses(how, FV_FUSE_INTEGER_MOVES) || count > MOST_INPUTS || fv_output_used(node, 1)) return NULL;
    fv_tensor *inputs[MOST_INPUTS];
    bool any = false;
    for (int i = 0; i < count; i++) {
        fv_tensor *x = fv_node_input(node, i), *bytes = i < data ? bytes_of(x, quantizer) : x;
        any |= i < data && bytes;
        inputs[i] = bytes || !x
                        ? bytes
                        : fv_apply_like(graph, quantizer, NULL,
                                        FV_INPUTS(x, fv_node_input(quantizer, SCALE), fv_node_input(quantizer, ZERO)));
    }
    return any ? fv_apply_like(graph, node, NULL, count, inputs) : NULL;
}

static bool is_move(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_VIEW | FV_OP_JOIN | FV_OP_TRANSPOSITION | FV_OP_SLICE);
}

#define BYTES(name) "DequantizeLinear#" name "[bytes]&"
#define OPERANDS "#layer(" BYTES("x") ", DequantizeLinear#w[known]&, DequantizeLinear#bias[known]?&)"
#define QUANTIZED(query) "QuantizeLinear[bytes](Relu|Clip#bound(" query ")?)"

static const fv_predicate predicates[] = {
    {"known", has_known_encoding}, {"bytes", has_one_encoding}, {"move", is_move}, {NULL, NULL}};

fv_status lower_integers(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {
        {QUANTIZED("Conv" OPERANDS), from_conv},
        {QUANTIZED("MatMul" OPERANDS), from_matmul},
        {QUANTIZED("Gemm" OPERANDS), from_gemm},
        {QUANTIZED("Add(" BYTES("a") ", " BYTES("b") ")"), from_add},
        {"QuantizeLinear[bytes](.#move[move])", move_bytes},
        {"QuantizeLinear[bytes](MaxPool#move)", move_bytes},
        {"QuantizeLinear[bytes]", skip_round_trip},
        {"Slice(" BYTES("x") ")", slice_before_dequantizing},
        {"QLinearConv|ConvInteger", from_quantized_conv},
        {"QLinearMatMul|MatMulInteger", from_quantized_product},
        {"FixedPointConv", from_fixed_point},
        {NULL, NULL},
    };
    if (!lower_fuses(how, LOWER_INTEGERS)) return FV_OK;
    return fv_graph_rewrite(graph, rules, predicates, (void *)how);
}

fv_status lower_integer_bounds(fv_graph *graph) {
    static const fv_rule rules[] = {
        {"QuantizeLinear[bytes](Relu|Clip#bound(DequantizeLinear#x[bytes](fused.IntegerConv|fused.IntegerGemm|fused."
         "IntegerAdd#layer)))",
         merge_bounds},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, predicates, NULL);
}
