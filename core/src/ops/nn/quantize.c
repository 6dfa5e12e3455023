/* Linear quantisation: for a whole tensor, for each index of an axis, or for blocks along an axis. */
#include "ops/math/common.h"

#include <inttypes.h>

#define POWERS FV_TYPE(FV_F8_E8M0) /* serve only as scales */
#define QUANTIZED_TYPES                                                                                                \
    (FV_TYPE(FV_I8) | FV_TYPE(FV_U8) | FV_TYPE(FV_I16) | FV_TYPE(FV_U16) | (FV_SMALL_TYPES & ~POWERS))
#define WIDE_TYPES (FV_FLOAT_TYPES | FV_TYPE(FV_I32))

enum { X, SCALE, ZERO };

#define LAYOUT_ATTRS                                                                                                   \
    FV_ATTR(fv_quantize_attrs, axis, .doc = "The axis along which the scale varies"),                                  \
        FV_ATTR(fv_quantize_attrs, block_size, .non_negative = true, .doc = "Elements of it that share a scale"),      \
        FV_ATTR(fv_quantize_attrs, output_dtype, .doc = "Element type of the result; 0 takes it from the inputs")

static const fv_attr dequantize[] = {LAYOUT_ATTRS};

static const fv_attr quantize[] = {
    LAYOUT_ATTRS,
    FV_ATTR(fv_quantize_attrs, precision, .doc = "Element type of the division; 0 for at least float32"),
    FV_ATTR(fv_quantize_attrs, saturate, .max = 1, .doc = "Whether an 8-bit float stops at its largest value"),
};

static bool is_number(const fv_shape *shape) { return shape->rank <= 1 && fv_shape_count(shape) == 1; }

static bool per_tensor(const fv_node *node) { return is_number(fv_input_shape(node, SCALE)); }

static int64_t block_of(const fv_node *node) {
    return per_tensor(node) ? 0 : ((const fv_quantize_attrs *)fv_node_attrs(node))->block_size;
}

static fv_status check_parameters(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, X);
    const fv_shape *zero = fv_input_shape(node, ZERO);
    if (per_tensor(node)) return zero && is_number(zero) ? FV_OK : fv_check_shape(node, ZERO, FV_SCALAR);

    int64_t axis = 0;
    FV_TRY(fv_node_axis(node, &axis));
    fv_shape shape = {1, {x->dims[axis]}};
    const int64_t block = block_of(node);
    if (block) {
        shape = *x;
        shape.dims[axis] = fv_ceil_div(x->dims[axis], block);
    }
    FV_TRY(fv_check_shape(node, SCALE, &shape));
    return fv_check_shape(node, ZERO, &shape);
}

static fv_status infer_quantize(fv_node *node) {
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_parameters(node));
    if (attrs->precision) FV_TRY(fv_check_dtype_attr("precision", attrs->precision, FV_FLOAT_TYPES));
    fv_dtype dtype = fv_input_dtype(node, ZERO);
    if (attrs->output_dtype) {
        FV_TRY(fv_check_dtype_attr("output_dtype", attrs->output_dtype, QUANTIZED_TYPES));
        FV_REQUIRE(!dtype || dtype == attrs->output_dtype, "output_dtype is %s, but the zero point is %s",
                   fv_dtype_name((fv_dtype)attrs->output_dtype), fv_dtype_name(dtype));
        dtype = (fv_dtype)attrs->output_dtype;
    }
    return fv_set_output(node, 0, dtype ? dtype : FV_U8, fv_input_shape(node, X));
}

static fv_status infer_dequantize(fv_node *node) {
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_parameters(node));
    if (attrs->output_dtype) FV_TRY(fv_check_dtype_attr("output_dtype", attrs->output_dtype, FV_FLOAT_TYPES));
    const fv_dtype dtype = attrs->output_dtype ? (fv_dtype)attrs->output_dtype : fv_input_dtype(node, SCALE);
    FV_REQUIRE(fv_is_float(dtype), "a scale of %s needs an output_dtype", fv_dtype_name(dtype));
    return fv_set_output(node, 0, dtype, fv_input_shape(node, X));
}

fv_quantization fv_node_quantization(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, X);
    if (per_tensor(node)) return (fv_quantization){.outer = 1, .extent = 1, .inner = fv_shape_count(x), .block = 1};

    const int64_t axis = fv_node_reduced_axis(node);
    fv_quantization layout = {fv_shape_product(x, 0, axis), x->dims[axis], fv_shape_product(x, axis + 1, x->rank),
                              .block = 1, .block_step = 1};
    const int64_t block = block_of(node);
    if (block) {
        layout.block = block;
        layout.outer_step = fv_ceil_div(layout.extent, layout.block) * layout.inner;
        layout.block_step = layout.inner;
        layout.inner_step = 1;
    }
    return layout;
}

static fv_span blocks_of(fv_span span, int64_t block) {
    return (fv_span){fv_floor_div(span.begin, block), fv_ceil_div(span.end, block)};
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[X] = *output;
    if (per_tensor(node)) return;
    const int64_t axis = fv_node_reduced_axis(node);
    fv_region box = {1, {output->spans[axis]}};
    const int64_t block = block_of(node);
    if (block) {
        box = *output;
        box.spans[axis] = blocks_of(output->spans[axis], block);
    }
    for (int i = SCALE; i < fv_node_input_count(node); i++) inputs[i] = box;
}

/* A crop starts where a block does. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    const int64_t block = block_of(node);
    if (block) {
        fv_span *span = &output->spans[fv_node_reduced_axis(node)];
        span->begin = blocks_of(*span, block).begin * block;
    }
    field(node, output, inputs);
}

static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    if (block_of(node)) return fv_fail(FV_ERROR_UNSUPPORTED, "blocks keep the order of their axes");
    fv_quantize_attrs attrs = *(const fv_quantize_attrs *)fv_node_attrs(node);
    if (!per_tensor(node))
        attrs.axis = __builtin_ctz(fv_axes_permuted(fv_node_reduced_axes(node), order, fv_input_shape(node, X)->rank));
    outputs[0] = fv_apply_like(graph, node, &attrs, fv_node_input_count(node), inputs);
    return fv_graph_status(graph);
}

static fv_status infer_dynamic(fv_node *node) {
    FV_TRY(fv_set_output(node, 0, FV_U8, fv_input_shape(node, X)));
    FV_TRY(fv_set_output(node, 1, FV_F32, FV_SCALAR));
    return fv_set_output(node, 2, FV_U8, FV_SCALAR);
}

/* The range is widened to hold 0. A tensor of zeros gets the scale 1. */
static fv_status expand_dynamic(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const uint32_t all = fv_axes_from(0, fv_input_shape(node, X)->rank);
    fv_tensor *low = fv_with_scalar(graph, "Min", fv_reduce_over(graph, "ReduceMin", inputs[X], all, false), 0);
    fv_tensor *high = fv_with_scalar(graph, "Max", fv_reduce_over(graph, "ReduceMax", inputs[X], all, false), 0);
    fv_tensor *step = fv_with_scalar(graph, "Div", fv_sub(graph, high, low), UINT8_MAX);
    outputs[1] = fv_where_else(graph, fv_with_scalar(graph, "Greater", step, 0), step, 1);
    outputs[2] = fv_quantize_linear(graph, fv_neg(graph, low), outputs[1], NULL, NULL);
    outputs[0] = fv_quantize_linear(graph, inputs[X], outputs[1], outputs[2], NULL);
    return fv_graph_status(graph);
}

#define LINEAR                                                                                                         \
    .outputs = FV_PORTS({"y"}), .family = &fv_along_axis, .field = field, .cover = cover, .crop = fv_crop_aligned,     \
    .permute = permute
#define OMISSIBLE (FV_PORT_PARAMETER | FV_PORT_OPTIONAL)

/* clang-format off */
OPERATORS(quantize,
    {.name = "QuantizeLinear", .doc = "round(x / scale) + zero point, saturated", FV_ATTR_TABLE(quantize, quantize),
     .inputs = FV_PORTS({"x", 0, WIDE_TYPES}, {"y_scale", FV_PORT_PARAMETER, WIDE_TYPES | POWERS},
                        {"y_zero_point", OMISSIBLE, QUANTIZED_TYPES}),
     LINEAR, .flags = FV_OP_QUANTIZES, .infer = infer_quantize},
    {.name = "DequantizeLinear", .doc = "(x - zero point) scale", FV_ATTR_TABLE(dequantize, quantize),
     .inputs = FV_PORTS({"x", 0, QUANTIZED_TYPES | FV_TYPE(FV_I32)},
                        {"x_scale", FV_PORT_PARAMETER, FV_FLOAT_TYPES | POWERS},
                        {"x_zero_point", OMISSIBLE | FV_PORT_LIKE_FIRST}),
     LINEAR, .flags = FV_OP_DEQUANTIZES, .infer = infer_dequantize},
    {.name = "DynamicQuantizeLinear", .doc = "Quantises to uint8 over the range of the input",
     .inputs = FV_PORTS({"x", 0, FV_TYPE(FV_F32)}), .outputs = FV_PORTS({"y"}, {"y_scale"}, {"y_zero_point"}),
     .flags = FV_OP_STATISTIC, .infer = infer_dynamic, .expand = expand_dynamic});
/* clang-format on */
