/* What ONNX Runtime's quantisers write. Most become a float operator between DequantizeLinear and QuantizeLinear, the
 * form that backends run on bytes. */
#include "onnx/microsoft.h"

/* The input at `port`, whose scale and zero point follow it. */
static fv_tensor *real_input(const fv_onnx_node *node, int port) {
    return fv_dequantize_linear(node->graph, input(node, port), input(node, port + 1), input(node, port + 2), NULL);
}

/* The result's scale and zero point. Without the latter it has the type of `model`. */
typedef struct result_form {
    fv_tensor *scale, *zero;
} result_form;

static result_form result_at(const fv_onnx_node *node, int port, fv_tensor *model) {
    return (result_form){input(node, port),
                         input(node, port + 1) ? input(node, port + 1) : real_like(node->graph, 0, model)};
}

static fv_status give_quantized(fv_onnx_node *node, fv_tensor *y, result_form form) {
    return give(node, 0, fv_quantize_linear(node->graph, y, form.scale, form.zero, NULL));
}

static const char *float_type(const fv_onnx_node *node) { return node->type + strlen("QLinear"); }

/* ---- QLinear forms of float operators ---- */

static fv_status binary(fv_onnx_node *node) {
    const result_form form = result_at(node, 6, input(node, 0));
    fv_tensor *a = real_input(node, 0), *b = real_input(node, 3);
    FV_TRY(build_as(node, float_type(node), FV_INPUTS(a, b)));
    return give_quantized(node, node->outputs[0], form);
}

static fv_status unary(fv_onnx_node *node) {
    fv_graph *graph = node->graph;
    const result_form form = result_at(node, 3, input(node, 0));
    int64_t channels_last = 0;
    FV_TRY(take_int(node, "channels_last", &channels_last));
    fv_tensor *x = real_input(node, 0);
    if (channels_last) x = fv_einsum(graph, "n...c->nc...", 1, &x);
    FV_TRY(build_as(node, float_type(node), 1, &x));
    fv_tensor *y = node->outputs[0];
    return give_quantized(node, channels_last ? fv_einsum(graph, "nc...->n...c", 1, &y) : y, form);
}

static fv_status softmax(fv_onnx_node *node) {
    const result_form form = result_at(node, 3, input(node, 0));
    int64_t opset = FV_ONNX_NEWEST_OPSET;
    FV_TRY(take_int(node, "opset", &opset));
    if (opset >= 13) return unary(node);
    int64_t axis = -1;
    FV_TRY(take_int(node, "axis", &axis));
    fv_graph *graph = node->graph;
    fv_tensor *x = real_input(node, 0), *rows = fv_softmax(graph, fv_flatten(graph, x, axis), NULL);
    fv_tensor *y = reshape_to(graph, rows, shape_of(graph, x));
    return give_quantized(node, y, form);
}

static fv_status concat(fv_onnx_node *node) {
    FV_REQUIRE(node->input_count >= 5 && node->input_count % 3 == 2, "each part needs a scale and a zero point");
    const result_form form = result_at(node, 0, input(node, 2));
    const int count = node->input_count / 3;
    for (int i = 0; i < count; i++) node->inputs[i] = real_input(node, 2 + 3 * i);
    FV_TRY(build_as(node, "Concat", count, NULL));
    return give_quantized(node, node->outputs[0], form);
}

static fv_status where(fv_onnx_node *node) {
    fv_tensor *x = real_input(node, 1), *y = real_input(node, 4);
    return give_quantized(node, fv_where(node->graph, input(node, 0), x, y), result_at(node, 7, input(node, 1)));
}

static fv_status standard(fv_onnx_node *node) { return build_as(node, node->type, 3, NULL); }

/* ---- Products ---- */

/* C is in units of the product of the scales, and alpha scales it too. */
static fv_status gemm(fv_onnx_node *node) {
    enum { A_SCALE = 1, B = 3, B_SCALE, B_ZERO, C, Y_SCALE };
    fv_graph *graph = node->graph;
    fv_value transposed = {.type = FV_VALUE_INT}, alpha = {.type = FV_VALUE_FLOAT, .real = 1};
    FV_TRY(get(node, "transB", &transposed));
    FV_TRY(get(node, "alpha", &alpha));
    put(node, "beta", &alpha);
    const result_form form = input(node, Y_SCALE) ? result_at(node, Y_SCALE, input(node, 0)) : (result_form){0};
    fv_tensor *a = real_input(node, 0), *c = input(node, C);
    fv_tensor *b = fv_dequantize_linear(graph, input(node, B), input(node, B_SCALE), input(node, B_ZERO),
                                        FV_ATTRS(quantize, .axis = !transposed.integer));
    if (c) c = fv_mul(graph, fv_cast(graph, c, FV_F32), fv_mul(graph, input(node, A_SCALE), input(node, B_SCALE)));
    FV_TRY(build_as(node, "Gemm", FV_INPUTS(a, b, c)));
    return form.scale ? give_quantized(node, node->outputs[0], form) : FV_OK;
}

fv_tensor *fv_onnx_integer_product(fv_graph *graph, const integer_product *product) {
    fv_tensor *sums =
        fv_apply(graph, "MatMulInteger", NULL, FV_INPUTS(product->a, product->b, product->a_zero, product->b_zero));
    fv_tensor *scale = fv_mul(graph, product->a_scale, product->b_scale);
    fv_tensor *y = fv_mul(graph, fv_cast(graph, sums, FV_F32), fv_cast(graph, scale, FV_F32));
    return plus_any(graph, cast_like(graph, y, product->b_scale), product->bias);
}

static fv_status integer_matmul(fv_onnx_node *node) {
    const integer_product product = {input(node, 0), input(node, 1), input(node, 2), input(node, 3),
                                     input(node, 4), input(node, 5), input(node, 6)};
    return give(node, 0, fv_onnx_integer_product(node->graph, &product));
}

static fv_status dynamic_matmul(fv_onnx_node *node) {
    fv_tensor *a[3];
    FV_TRY(fv_take_outputs(node->graph, fv_apply(node->graph, "DynamicQuantizeLinear", NULL, 1, node->inputs), 3, a));
    const integer_product product = {a[0], input(node, 1), a[1], input(node, 2), a[2], input(node, 3), input(node, 4)};
    return give(node, 0, fv_onnx_integer_product(node->graph, &product));
}

/* From [directions, inputs, gates], with a scale and a zero point for each direction or for each gate of each. */
static fv_tensor *lstm_weights(const fv_onnx_node *node, int port, int scale_port) {
    fv_graph *graph = node->graph;
    fv_tensor *shape = INT_LIST(graph, 0, 1, -1);
    fv_tensor *scale = fv_apply(graph, "Reshape", NULL, FV_INPUTS(input(node, scale_port), shape));
    fv_tensor *zero = fv_apply(graph, "Reshape", NULL, FV_INPUTS(input(node, scale_port + 1), shape));
    fv_tensor *steps = fv_sub(graph, fv_cast(graph, input(node, port), FV_F32), fv_cast(graph, zero, FV_F32));
    return fv_transpose(graph, fv_mul(graph, steps, scale), FV_AXES(0, 2, 1));
}

/* The inputs and the states stay floats, where ONNX Runtime rounds them to 8 bits at each step. */
static fv_status lstm(fv_onnx_node *node) {
    enum { W = 1, R, W_SCALE = 8, R_SCALE = 10 };
    node->inputs[W] = lstm_weights(node, W, W_SCALE);
    node->inputs[R] = lstm_weights(node, R, R_SCALE);
    return build_as(node, "LSTM", W_SCALE, NULL);
}

const fv_onnx_translation fv_onnx_quantized[] = {
    {ALWAYS, binary, "QLinearAdd QLinearMul", MICROSOFT},
    {ALWAYS, unary, "QLinearAveragePool QLinearGlobalAveragePool QLinearLeakyRelu QLinearSigmoid", MICROSOFT},
    {ALWAYS, softmax, "QLinearSoftmax", MICROSOFT},
    {ALWAYS, concat, "QLinearConcat", MICROSOFT},
    {ALWAYS, where, "QLinearWhere", MICROSOFT},
    {ALWAYS, standard, "DequantizeLinear QuantizeLinear", MICROSOFT},
    {ALWAYS, gemm, "QGemm", MICROSOFT},
    {ALWAYS, integer_matmul, "MatMulIntegerToFloat", MICROSOFT},
    {ALWAYS, dynamic_matmul, "DynamicQuantizeMatMul", MICROSOFT},
    {ALWAYS, lstm, "DynamicQuantizeLSTM", MICROSOFT},
    {0},
};
