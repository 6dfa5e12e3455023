/* The private operators. Only lower_graph() makes them, from nodes that were valid, so they check little. */
#include "lower_passes.h"

static bool is_pool(const fv_node *node) { return !fv_node_input(node, FUSED_WEIGHTS); }

fv_window fused_window(const fv_node *node) {
    const fused_conv_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, FUSED_X), *weights = fv_input_shape(node, FUSED_WEIGHTS);
    const int64_t rank = x->rank - 2, channels = x->dims[rank + 1];
    fv_window window = {rank, x->dims[0], channels, channels, attrs->groups};
    if (weights)
        window.output_channels =
            fv_node_is(node, "fused.ConvTranspose") ? weights->dims[1] * attrs->groups : weights->dims[0];
    for (int64_t i = 0; i < rank; i++)
        window.axes[i] = (fv_window_axis){x->dims[i + 1],
                                          attrs->output.values[i],
                                          attrs->kernel.values[i],
                                          attrs->strides.values[i],
                                          attrs->dilations.values[i],
                                          attrs->pads.values[i],
                                          attrs->pads.values[rank + i]};
    return window;
}

static fv_status set_result(fv_node *node, fv_dtype dtype, const fv_shape *shape) {
    const fv_shape *residual = fv_input_shape(node, FUSED_RESIDUAL);
    FV_REQUIRE(!residual || fv_shape_equal(residual, shape), "the residual is %s, but the result is %s",
               fv_shape_text(residual).text, fv_shape_text(shape).text);
    return fv_set_output(node, 0, dtype, shape);
}

static fv_status infer_window(fv_node *node) {
    const fused_conv_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, FUSED_X);
    const int64_t rank = shape.rank - 2;
    FV_REQUIRE(rank > 0 && attrs->kernel.count == rank && attrs->strides.count == rank &&
                   attrs->dilations.count == rank && attrs->output.count == rank && attrs->pads.count == 2 * rank,
               "the window does not fit an input of %s", fv_shape_text(&shape).text);
    for (int64_t i = 0; i < rank; i++) shape.dims[i + 1] = attrs->output.values[i];
    shape.dims[rank + 1] = fused_window(node).output_channels;
    return set_result(node, fv_input_dtype(node, FUSED_X), &shape);
}

static double window_arithmetic(const fv_node *node) {
    const fv_window window = fused_window(node);
    const bool spreads = fv_node_is(node, "fused.ConvTranspose");
    double work = (double)window.batch;
    for (int64_t i = 0; i < window.rank; i++)
        work *= (double)(spreads ? window.axes[i].input : window.axes[i].output) * (double)window.axes[i].kernel;
    work *= (double)window.output_channels;
    return is_pool(node) ? work : 2 * work * (double)window.input_channels / (double)window.groups;
}

static fv_status infer_gemm(fv_node *node) {
    const fused_gemm_attrs *attrs = fv_node_attrs(node);
    const bool transposed = attrs->transposed;
    const fv_shape *b = fv_input_shape(node, FUSED_WEIGHTS);
    fv_shape shape = *fv_input_shape(node, FUSED_X);
    FV_REQUIRE(shape.rank > 0 && b->rank == 2 && shape.dims[shape.rank - 1] == b->dims[transposed],
               "cannot multiply %s by %s", fv_shape_text(&shape).text, fv_shape_text(b).text);
    shape.dims[shape.rank - 1] = b->dims[!transposed];
    const fv_dtype dtype = attrs->narrowed ? FV_F16 : fv_input_dtype(node, FUSED_X);
    return set_result(node, attrs->widened ? FV_F32 : dtype, &shape);
}

static double gemm_arithmetic(const fv_node *node) {
    const fv_shape *a = fv_input_shape(node, FUSED_X);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)a->dims[a->rank - 1];
}

static double attention_arithmetic(const fv_node *node) {
    return 4 * (double)fv_shape_count(fv_input_shape(node, 0)) * (double)fv_input_shape(node, 1)->dims[1];
}

#define EPILOGUE_ROW(attrs, field, kind)                                                                               \
    { .name = #field, .offset = offsetof(attrs, epilogue.field), .type = FV_VALUE_##kind }
#define EPILOGUE(attrs)                                                                                                \
    EPILOGUE_ROW(attrs, activation, INT), EPILOGUE_ROW(attrs, alpha, FLOAT), EPILOGUE_ROW(attrs, beta, FLOAT),         \
        EPILOGUE_ROW(attrs, residual_last, INT)

static const fv_attr window_attrs[] = {
    EPILOGUE(fused_conv_attrs),         FV_ATTR(fused_conv_attrs, kernel),
    FV_ATTR(fused_conv_attrs, strides), FV_ATTR(fused_conv_attrs, dilations),
    FV_ATTR(fused_conv_attrs, pads),    FV_ATTR(fused_conv_attrs, output),
    FV_ATTR(fused_conv_attrs, groups),  FV_ATTR(fused_conv_attrs, count_include_pad),
};
static const fv_attr gemm_attrs[] = {EPILOGUE(fused_gemm_attrs), FV_ATTR(fused_gemm_attrs, transposed),
                                     FV_ATTR(fused_gemm_attrs, widened), FV_ATTR(fused_gemm_attrs, narrowed)};
static const fv_attr attention_attrs[] = {FV_ATTR(fused_attention_attrs, scale)};

#define OMISSIBLE (FV_PORT_PARAMETER | FV_PORT_OPTIONAL)
#define LAYER_PORTS                                                                                                    \
    FV_PORTS({"X"}, {"W", FV_PORT_PARAMETER}, {"B", OMISSIBLE}, {"residual", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST},   \
             {"slope", OMISSIBLE})
#define FUSED(title, ports, ...)                                                                                       \
    FV_OPERATOR_TYPE(.name = (title), .inputs = (ports), .outputs = FV_PORTS({"Y"}), .flags = FV_OP_PRIVATE,           \
                     __VA_ARGS__)
#define WINDOW FV_ATTR_TABLE(window_attrs, fused_conv), .infer = infer_window, .arithmetic = window_arithmetic

static const fv_operator_type *const types[] = {
    FUSED("fused.Conv", LAYER_PORTS, WINDOW),
    FUSED("fused.ConvTranspose", LAYER_PORTS, WINDOW),
    FUSED("fused.MaxPool", FV_PORTS({"X"}), WINDOW),
    FUSED("fused.AveragePool", FV_PORTS({"X"}), WINDOW),
    FUSED("fused.Gemm", LAYER_PORTS, FV_ATTR_TABLE(gemm_attrs, fused_gemm), .infer = infer_gemm,
          .arithmetic = gemm_arithmetic),
    FUSED("fused.Activation", FV_PORTS({"X"}), FV_ATTR_TABLE(gemm_attrs, fused_gemm), .infer = fv_infer_like_input,
          .flags = FV_OP_PRIVATE | FV_OP_ELEMENTWISE),
    FUSED("fused.Attention", FV_PORTS({"Q"}, {"K"}, {"V"}, {"mask", FV_PORT_OPTIONAL}),
          FV_ATTR_TABLE(attention_attrs, fused_attention), .infer = fv_infer_like_input,
          .arithmetic = attention_arithmetic),
};

fv_status lower_register(fv_registrar *registrar) {
    if (fv_operator_type_find(types[0]->name)) return FV_OK;
    for (size_t i = 0; i < FV_COUNT(types); i++) FV_TRY(fv_register_operator(registrar, types[i]));
    return FV_OK;
}
