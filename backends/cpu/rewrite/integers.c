#include "compute/window.h"
#include "rewrite/rewrite.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>
#include <fovea/recipes.h>
#include <math.h>

/* A cpu.IntegerConv being put together. */
typedef struct {
    fv_tensor *inputs[INTEGER_PORTS];
    integer_conv_attrs attrs;
} integer_conv;

static bool is_byte(const fv_tensor *tensor) {
    return fv_tensor_dtype(tensor) == FV_U8 || fv_tensor_dtype(tensor) == FV_I8;
}

static int64_t count_of(const fv_tensor *tensor) { return tensor ? fv_shape_count(fv_tensor_shape(tensor)) : 1; }

/* Whether the scales and zero points are one for each tensor, or for the weights one for each of `columns`. */
static bool has_plain_encodings(const integer_conv *conv, int64_t columns) {
    for (int port = 0; port < INTEGER_BIAS; port++) {
        const fv_tensor *input = conv->inputs[port];
        if (!input || port == INTEGER_X || port == INTEGER_W) continue;
        bool of_weights = port == INTEGER_W_SCALE || port == INTEGER_W_ZERO;
        if (count_of(input) != 1 && !(of_weights && count_of(input) == columns)) return false;
        if (!is_byte(input) && fv_tensor_dtype(input) != FV_F32) return false;
    }
    return is_byte(conv->inputs[INTEGER_X]) && is_byte(conv->inputs[INTEGER_W]) && count_of(conv->inputs[INTEGER_X]) &&
           count_of(conv->inputs[INTEGER_W]);
}

static fv_tensor *apply(const fv_node *model, integer_conv *conv) {
    conv->attrs.struct_size = sizeof conv->attrs;
    return cpu_apply_for(model, &cpu_integer_conv_type, &conv->attrs, INTEGER_PORTS, conv->inputs);
}

/* These return NULL, with no error in the graph, where they do not apply. */

static fv_tensor *build_conv(const fv_node *model, integer_conv conv, bool channels_last) {
    fv_graph *graph = fv_node_graph(model);
    fv_window window = fv_node_window(model);
    int64_t strides[CPU_AXES], dilations[CPU_AXES], pads[CPU_AXES], output[CPU_AXES], rank = window.rank;
    if (rank > CPU_AXES || !has_plain_encodings(&conv, window.output_channels)) return NULL;
    for (int64_t i = 0; i < rank; i++) {
        strides[i] = window.axes[i].stride;
        dilations[i] = window.axes[i].dilation;
        pads[i] = window.axes[i].pad_begin;
        output[i] = window.axes[i].output;
    }
    conv.attrs.strides = (fv_ints){rank, strides};
    conv.attrs.dilations = (fv_ints){rank, dilations};
    conv.attrs.pads = (fv_ints){rank, pads};
    conv.attrs.output = (fv_ints){rank, output};
    conv.attrs.groups = window.groups;
    if (channels_last) return apply(model, &conv);
    conv.inputs[INTEGER_X] = lower_move_channels(graph, conv.inputs[INTEGER_X], true);
    return lower_move_channels(graph, apply(model, &conv), false);
}

static bool is_plain_product(const integer_conv *conv, bool transposed) {
    const fv_shape *right = fv_tensor_shape(conv->inputs[INTEGER_W]);
    return right->rank == 2 && has_plain_encodings(conv, right->dims[!transposed]);
}

static fv_tensor *build_product(const fv_node *model, integer_conv conv, bool transposed) {
    if (!is_plain_product(&conv, transposed)) return NULL;
    if (!transposed) conv.inputs[INTEGER_W] = fv_transpose(fv_node_graph(model), conv.inputs[INTEGER_W], NULL);
    conv.attrs.groups = 1;
    return apply(model, &conv);
}

/* The node's inputs go to `ports`, or to the ports of the same number. */
static integer_conv take_inputs(const fv_node *node, const int *ports) {
    integer_conv conv = {.attrs.dtype = fv_output_dtype(node, 0)};
    for (int i = 0; i < fv_node_input_count(node); i++) conv.inputs[ports ? ports[i] : i] = fv_node_input(node, i);
    return conv;
}

static const int UNSCALED_PORTS[] = {INTEGER_X, INTEGER_W, INTEGER_X_ZERO, INTEGER_W_ZERO};

fv_status cpu_rewrites_product(const fv_node *node) {
    integer_conv conv = take_inputs(node, fv_node_is(node, "MatMulInteger") ? UNSCALED_PORTS : NULL);
    return is_plain_product(&conv, false) ? FV_OK
                                          : fv_fail(FV_ERROR_UNSUPPORTED, "it is not by one matrix, scaled by column");
}

static fv_tensor *from_fixed_point(const fv_node *node) {
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    const fv_shape *filters = fv_input_shape(node, 1);
    double signal = fabs((double)attrs->signal_bias) + 128, filter = fabs((double)attrs->filter_bias) + 128;
    if (fmax(signal, filter) > INT16_MAX ||
        signal * filter * (double)fv_shape_product(filters, 1, filters->rank) > INT32_MAX)
        return NULL;
    integer_conv conv = take_inputs(node, (const int[]){INTEGER_X, INTEGER_W, INTEGER_BIAS});
    conv.inputs[INTEGER_W] = lower_move_channels(fv_node_graph(node), conv.inputs[INTEGER_W], false);
    conv.attrs = (integer_conv_attrs){.dtype = FV_I8,
                                      .fixed_point = true,
                                      .signal_bias = attrs->signal_bias,
                                      .filter_bias = attrs->filter_bias,
                                      .output_bias = attrs->output_bias,
                                      .scale = attrs->scale,
                                      .bit_shift = attrs->bit_shift};
    return build_conv(node, conv, attrs->layout == FV_NHWC);
}

/* ---- Float operators between dequantise and quantise ---- */

/* The DequantizeLinear that makes `tensor`, if it has constant float32 scales, one in all or one along `axis`. */
static const fv_node *dequantizer(const fv_tensor *tensor, int64_t axis) {
    const fv_node *node = fv_tensor_node(tensor);
    if (!fv_node_is(node, "DequantizeLinear") || fv_input_dtype(node, 1) != FV_F32 || fv_tensor_dtype(tensor) != FV_F32)
        return NULL;
    if (!fv_input_data(node, 1) || (fv_node_input(node, 2) && !fv_input_data(node, 2))) return NULL;
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    int64_t along = attrs->axis + (attrs->axis < 0 ? fv_tensor_shape(tensor)->rank : 0);
    return count_of(fv_node_input(node, 1)) == 1 || (!attrs->block_size && along == axis) ? node : NULL;
}

enum { NO_AXIS = -1 };

static float scale_at(const fv_node *node, int64_t index) {
    return ((const float *)fv_input_data(node, 1))[count_of(fv_node_input(node, 1)) > 1 ? index : 0];
}

static int64_t zero_at(const fv_node *node, int64_t index) {
    const fv_tensor *zeros = fv_node_input(node, 2);
    return zeros ? fv_load_integer(fv_tensor_data(zeros), fv_tensor_dtype(zeros), count_of(zeros) > 1 ? index : 0) : 0;
}

/* Whether a bias is int32 in the units of the sum, so that it can be added before scaling. */
static bool joins_sum(const fv_node *bias, const fv_node *x, const fv_node *w, int64_t columns) {
    if (!bias || fv_input_dtype(bias, 0) != FV_I32 || !fv_shape_equal(fv_input_shape(bias, 0), FV_SHAPE(columns)))
        return false;
    for (int64_t i = 0; i < columns; i++) {
        float unit = scale_at(x, 0) * scale_at(w, i);
        if (zero_at(bias, i) || !(fabsf(scale_at(bias, i) - unit) <= 1e-6F * fabsf(unit))) return false;
    }
    return true;
}

/* `column_axis` is that of the weights along which the outputs lie. */
static bool take_quantized_inputs(const fv_node *node, int64_t column_axis, integer_conv *conv) {
    const fv_node *x = dequantizer(fv_node_input(node, 0), NO_AXIS),
                  *w = dequantizer(fv_node_input(node, 1), column_axis);
    if (!x || !w || fv_input_shape(node, 1)->rank < 2) return false;
    for (int i = 0; i < 3; i++) {
        conv->inputs[INTEGER_X + i] = fv_node_input(x, i);
        conv->inputs[INTEGER_W + i] = fv_node_input(w, i);
    }
    if (!fv_node_input(node, 2)) return true;
    const fv_node *bias = dequantizer(fv_node_input(node, 2), 0);
    if (!joins_sum(bias, x, w, fv_input_shape(node, 1)->dims[column_axis])) return false;
    conv->inputs[INTEGER_BIAS] = fv_node_input(bias, 0);
    return true;
}

static fv_tensor *from_quantized_add(const fv_node *add, const fv_node *quantizer, bool rectifies) {
    const fv_node *a = dequantizer(fv_node_input(add, 0), NO_AXIS), *b = dequantizer(fv_node_input(add, 1), NO_AXIS);
    if (!a || !b || !is_byte(fv_node_input(a, 0)) || !is_byte(fv_node_input(b, 0)) ||
        !fv_shape_equal(fv_input_shape(add, 0), fv_input_shape(add, 1)))
        return NULL;
    integer_add_attrs attrs = {sizeof attrs, FV_FLOATS(scale_at(a, 0), scale_at(b, 0), scale_at(quantizer, 0)),
                               FV_INTS(zero_at(a, 0), zero_at(b, 0), zero_at(quantizer, 0)),
                               fv_output_dtype(quantizer, 0), rectifies};
    return cpu_apply_for(add, &cpu_integer_add_type, &attrs, FV_INPUTS(fv_node_input(a, 0), fv_node_input(b, 0)));
}

static fv_tensor *from_quantizer(const fv_node *quantizer) {
    fv_tensor *scale = fv_node_input(quantizer, 1), *zero = fv_node_input(quantizer, 2);
    if (!is_byte(fv_node_output(quantizer, 0)) || fv_tensor_dtype(scale) != FV_F32 || count_of(scale) != 1 ||
        !fv_tensor_data(scale) || !(scale_at(quantizer, 0) > 0) || (zero && !fv_tensor_data(zero)))
        return NULL;
    const fv_node *relu = cpu_sole_source(fv_node_input(quantizer, 0), "Relu"), *node = NULL;
    const fv_tensor *sum = fv_node_input(relu ? relu : quantizer, 0);
    integer_conv conv = {.inputs = {[INTEGER_Y_SCALE] = scale, [INTEGER_Y_ZERO] = zero},
                         .attrs = {.dtype = fv_output_dtype(quantizer, 0), .rectifies = relu != NULL}};
    if ((node = cpu_sole_source(sum, "Add"))) return from_quantized_add(node, quantizer, relu);
    if ((node = cpu_sole_source(sum, "MatMul")))
        return take_quantized_inputs(node, 1, &conv) ? build_product(node, conv, false) : NULL;
    if ((node = cpu_sole_source(sum, "Gemm"))) {
        const fv_gemm_attrs *attrs = fv_node_attrs(node);
        bool plain = attrs->alpha == 1 && attrs->beta == 1 && !attrs->transA;
        return plain && take_quantized_inputs(node, !attrs->transB, &conv) ? build_product(node, conv, attrs->transB)
                                                                           : NULL;
    }
    if ((node = cpu_sole_source(sum, "Conv"))) {
        const fv_conv_attrs *attrs = fv_node_attrs(node);
        bool plain = attrs->layout == FV_NCHW && attrs->filter_layout == FV_OIHW;
        return plain && take_quantized_inputs(node, 0, &conv) ? build_conv(node, conv, false) : NULL;
    }
    return NULL;
}

/* A tile cuts its parts from a dequantised tensor. Cutting the bytes instead lets it fold as the whole graph does. */
static fv_tensor *slice_before_dequantizing(const fv_node *slice) {
    enum { SLICE_PORTS = 5 };
    const fv_node *source = dequantizer(fv_node_input(slice, 0), NO_AXIS);
    if (!source) return NULL;
    fv_tensor *inputs[SLICE_PORTS] = {fv_node_input(source, 0)};
    for (int i = 1; i < SLICE_PORTS; i++) inputs[i] = fv_node_input(slice, i);
    fv_tensor *bytes = fv_apply_like(fv_node_graph(slice), slice, NULL, SLICE_PORTS, inputs);
    return fv_apply_like(fv_node_graph(slice), source, NULL,
                         FV_INPUTS(bytes, fv_node_input(source, 1), fv_node_input(source, 2)));
}

static fv_tensor *replacement_for(const fv_node *node) {
    if (fv_node_is(node, "QuantizeLinear")) return from_quantizer(node);
    if (fv_node_is(node, "Slice")) return slice_before_dequantizing(node);
    if (fv_node_is(node, "QLinearConv")) return build_conv(node, take_inputs(node, NULL), false);
    if (fv_node_is(node, "ConvInteger")) return build_conv(node, take_inputs(node, UNSCALED_PORTS), false);
    if (fv_node_is(node, "QLinearMatMul")) return build_product(node, take_inputs(node, NULL), false);
    if (fv_node_is(node, "MatMulInteger")) return build_product(node, take_inputs(node, UNSCALED_PORTS), false);
    if (fv_node_is(node, "FixedPointConv")) return from_fixed_point(node);
    return NULL;
}

fv_status cpu_rewrite_integers(fv_graph *graph) {
    bool changed = false;
    FV_EACH_NODE (node, graph) {
        fv_tensor *replacement = replacement_for(node);
        FV_TRY(fv_graph_status(graph));
        if (replacement) FV_TRY(fv_tensor_replace(fv_node_output(node, 0), replacement));
        changed |= replacement != NULL;
    }
    if (changed) FV_TRY(fv_remove_dead_nodes(graph));
    return changed ? fv_graph_infer(graph) : FV_OK;
}
