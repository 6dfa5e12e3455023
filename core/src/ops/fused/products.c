/* The fused operators without a window: products, and what works element by element. */
#include "fused.h"

/* ---- Products ---- */

/* The port of the weights, and their axis that runs over the columns of the result. */
typedef struct weights_port {
    int index;
    int64_t columns;
} weights_port;

static int64_t gemm_filter_axis(const fv_node *node) {
    return !((const fv_fused_gemm_attrs *)fv_node_attrs(node))->transposed;
}

static weights_port real_weights(const fv_node *node) {
    return (weights_port){FV_FUSED_WEIGHTS, gemm_filter_axis(node)};
}

static const weights_port integer_weights = {FV_INTEGER_W, 0};

static fv_status result_shape(const fv_node *node, weights_port weights, fv_shape *shape) {
    const fv_shape *b = fv_input_shape(node, weights.index);
    *shape = *fv_input_shape(node, 0);
    FV_REQUIRE(shape->rank > 0 && b->rank == 2 && shape->dims[shape->rank - 1] == b->dims[!weights.columns],
               "cannot multiply %s by %s", fv_shape_text(shape).text, fv_shape_text(b).text);
    shape->dims[shape->rank - 1] = b->dims[weights.columns];
    return FV_OK;
}

static fv_status infer_gemm(fv_node *node) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    fv_shape shape;
    FV_TRY(result_shape(node, real_weights(node), &shape));
    if (fv_node_input(node, FV_FUSED_SCALES)) {
        FV_REQUIRE(attrs->block, "weights with scales need a block");
        fv_shape blocks = *fv_input_shape(node, FV_FUSED_WEIGHTS);
        blocks.dims[attrs->transposed] = fv_ceil_div(blocks.dims[attrs->transposed], attrs->block);
        FV_TRY(fv_check_shape(node, FV_FUSED_SCALES, &blocks));
        FV_TRY(fv_check_shape(node, FV_FUSED_ZEROS, &blocks));
    }
    const fv_dtype dtype = attrs->narrowed ? FV_F16 : fv_input_dtype(node, FV_FUSED_X);
    return fv_fused_set_result(node, attrs->widened ? FV_F32 : dtype, &shape, shape.rank - 1);
}

static fv_status infer_integer_gemm(fv_node *node) {
    fv_shape shape;
    FV_TRY(result_shape(node, integer_weights, &shape));
    return fv_fused_set_integer_result(node, &shape, shape.rank - 1);
}

static double product_arithmetic(const fv_node *node) {
    const fv_shape *a = fv_input_shape(node, 0);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)a->dims[a->rank - 1];
}

/* What follows the weights is shared, or has a value for every column. */
static void product_field(const fv_node *node, weights_port weights, const fv_region *output, fv_region inputs[]) {
    const int64_t last = output->rank - 1;
    for (int64_t axis = 0; axis < last; axis++) inputs[0].spans[axis] = output->spans[axis];
    inputs[weights.index].spans[weights.columns] = output->spans[last];
    for (int i = weights.index + 1; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && fv_shape_count(fv_input_shape(node, i)) > 1)
            inputs[i].spans[fv_input_shape(node, i)->rank == 2 ? weights.columns : 0] = output->spans[last];
}

static void gemm_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    product_field(node, real_weights(node), output, inputs);
    if (fv_node_input(node, FV_FUSED_RESIDUAL)) inputs[FV_FUSED_RESIDUAL] = *output;
}

static void integer_gemm_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    product_field(node, integer_weights, output, inputs);
}

static fv_status expand_gemm(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = attrs->widened ? FV_F32 : fv_input_dtype(node, FV_FUSED_X);
    fv_tensor *all[FV_FUSED_ZEROS + 1], *b = inputs[FV_FUSED_WEIGHTS];
    fv_fused_inputs(node, inputs, FV_COUNT(all), all);
    if (all[FV_FUSED_SCALES])
        b = fv_dequantize_linear(graph, b, all[FV_FUSED_SCALES], all[FV_FUSED_ZEROS],
                                 FV_ATTRS(quantize, .axis = attrs->transposed, .block_size = attrs->block));
    b = fv_as(graph, b, dtype);
    if (attrs->transposed) b = fv_transpose(graph, b, NULL);
    fv_tensor *sum = fv_matmul(graph, fv_as(graph, inputs[FV_FUSED_X], dtype), b);
    fv_tensor *y = fv_fused_finish(graph, sum, fv_output_shape(node, 0)->rank - 1, &attrs->epilogue, all);
    return built(graph, fv_as(graph, y, fv_output_dtype(node, 0)), outputs);
}

static fv_tensor *quantized_product(fv_graph *graph, const fv_fused_integer_attrs *attrs, fv_tensor *all[]) {
    all[FV_INTEGER_W] = fv_transpose(graph, all[FV_INTEGER_W], NULL);
    fv_fused_add_zeros(graph, attrs, all);
    return fv_fused_clamp(graph, fv_apply(graph, "QLinearMatMul", NULL, FV_INTEGER_BIAS, all), attrs->low, attrs->high);
}

/* QLinearMatMul has no bias. In a convolution, each row is a sample of one position. */
static fv_status expand_integer_gemm(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                     fv_tensor *outputs[]) {
    const fv_shape *a = fv_input_shape(node, FV_INTEGER_X);
    const int64_t *w = fv_input_shape(node, FV_INTEGER_W)->dims;
    fv_tensor *all[FV_INTEGER_PORTS];
    fv_fused_inputs(node, inputs, FV_INTEGER_PORTS, all);
    if (all[FV_INTEGER_W_SCALE] && !all[FV_INTEGER_BIAS])
        return built(graph, quantized_product(graph, fv_node_attrs(node), all), outputs);
    all[FV_INTEGER_X] = fv_reshape(graph, all[FV_INTEGER_X], FV_SHAPE(fv_shape_product(a, 0, a->rank - 1), w[1], 1));
    all[FV_INTEGER_W] = fv_reshape(graph, all[FV_INTEGER_W], FV_SHAPE(w[0], w[1], 1));
    fv_tensor *y = fv_fused_integer_conv(graph, fv_node_attrs(node), all);
    return built(graph, fv_reshape(graph, y, fv_output_shape(node, 0)), outputs);
}

/* ---- Element by element ---- */

static fv_status expand_activation(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    return built(graph, fv_activate(graph, inputs[0], fv_node_activation(node)), outputs);
}

static fv_status infer_integer_add(fv_node *node) {
    const fv_fused_integer_add_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(attrs->scales.count == 3 && attrs->zeros.count == 3, "it needs three scales and three zero points");
    FV_TRY(fv_check_dtype_attr("dtype", attrs->dtype, BYTE_TYPES));
    FV_TRY(fv_check_shape(node, 1, fv_input_shape(node, 0)));
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, fv_input_shape(node, 0));
}

static fv_status expand_integer_add(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                    fv_tensor *outputs[]) {
    const fv_fused_integer_add_attrs *attrs = fv_node_attrs(node);
    fv_tensor *scales[3], *zeros[3], *terms[2];
    for (int i = 0; i < 3; i++) {
        const fv_dtype dtype = i < 2 ? fv_input_dtype(node, i) : (fv_dtype)attrs->dtype;
        scales[i] = fv_constant_scalar(graph, FV_F32, attrs->scales.values[i]);
        zeros[i] = fv_constant_scalar(graph, dtype, (double)attrs->zeros.values[i]);
        if (i < 2) terms[i] = fv_dequantize_linear(graph, inputs[i], scales[i], zeros[i], NULL);
    }
    fv_tensor *sum = fv_quantize_linear(graph, fv_add(graph, terms[0], terms[1]), scales[2], zeros[2], NULL);
    return built(graph, fv_fused_clamp(graph, sum, attrs->low, attrs->high), outputs);
}

/* ---- Descriptors ---- */

static const fv_attr gemm_attrs[] = {
    EPILOGUE_ROWS(fv_fused_gemm_attrs), FV_ATTR(fv_fused_gemm_attrs, transposed, .max = 1),
    FV_ATTR(fv_fused_gemm_attrs, widened, .max = 1), FV_ATTR(fv_fused_gemm_attrs, narrowed, .max = 1),
    FV_ATTR(fv_fused_gemm_attrs, block, .non_negative = true)};
static const fv_attr integer_gemm_attrs[] = {RESULT_ROWS(fv_fused_integer_attrs)};
static const fv_attr activation_attrs[] = {EPILOGUE_ROWS(fv_fused_activation_attrs)};
static const fv_attr integer_add_attrs[] = {FV_ATTR(fv_fused_integer_add_attrs, scales, ),
                                            FV_ATTR(fv_fused_integer_add_attrs, zeros, ),
                                            RESULT_ROWS(fv_fused_integer_add_attrs)};

#define PRODUCT .crop = fv_crop_aligned, .arithmetic = product_arithmetic
#define EACH_ELEMENT .field = fv_field_elementwise, .crop = fv_crop_aligned

/* clang-format off */
OPERATORS(fused_products,
    FUSED("fused.Gemm", 0, FAMILY_OF(.fusion = FV_FUSE_GEMM, EPILOGUE_IN(fused_gemm)), PRODUCT,
          .inputs = FV_PORTS(LAYER_PORTS, {"scales", OMISSIBLE, FV_TYPE(FV_F32)}, {"zeros", OMISSIBLE}),
          FV_ATTR_TABLE(gemm_attrs, fused_gemm),
          .infer = infer_gemm, .field = gemm_field, .filter_axis = gemm_filter_axis, .expand = expand_gemm),
    FUSED("fused.IntegerGemm", FV_OP_INTEGER, FAMILY_OF(.fusion = FV_FUSE_INTEGER_GEMM), PRODUCT,
          .inputs = fv_fused_integer_ports,
          FV_ATTR_TABLE(integer_gemm_attrs, fused_integer), .infer = infer_integer_gemm, .field = integer_gemm_field,
          .expand = expand_integer_gemm),
    FUSED("fused.Activation", FV_OP_ELEMENTWISE | FV_OP_ACTIVATION, EACH_ELEMENT,
          FAMILY_OF(.fusion = FV_FUSE_ACTIVATION, EPILOGUE_IN(fused_activation)), .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}),
          FV_ATTR_TABLE(activation_attrs, fused_activation), .infer = fv_infer_like_input, .expand = expand_activation),
    FUSED("fused.IntegerAdd", FV_OP_ELEMENTWISE, EACH_ELEMENT, FAMILY_OF(.fusion = FV_FUSE_INTEGER_ADD),
          .inputs = FV_PORTS({"A", 0, BYTE_TYPES}, {"B", 0, BYTE_TYPES}),
          FV_ATTR_TABLE(integer_add_attrs, fused_integer_add), .infer = infer_integer_add,
          .expand = expand_integer_add));
/* clang-format on */
