/* The operators of <fovea/lower.h>. A backend gets them only by lowering, in the form that it declares, so each check
 * builds standard operators that fuse into one: mostly another check's graph, with an epilogue. */
#include "maker.h"

#include <fovea/lower.h>

static void build_as(maker *m, const check list[], const char *op) {
    m->op = op;
    while (!is(m, list->name)) list++;
    list->build(m);
}

static const fv_shape *shape_of(fv_tensor *tensor) {
    static const fv_shape after_a_failure = {2, {1, 1}};
    return tensor && fv_tensor_shape(tensor) ? fv_tensor_shape(tensor) : &after_a_failure;
}

/* Spelt out by its own expansion, so a new kind needs nothing here. */
static fv_tensor *activation_of_kind(maker *m, fv_tensor *x, int64_t kind) {
    fv_fused_activation_attrs attrs = *FV_ATTRS(fused_activation, .epilogue.activation = kind);
    attrs.epilogue.alpha = (float)between(m, 1, 3) / 8;
    attrs.epilogue.beta = (float)between(m, 4, 6) / 8;
    fv_tensor *y = fv_apply(m->graph, "fused.Activation", &attrs, 1, &x), *kept = fv_identity(m->graph, y);
    if (!kept) return NULL;
    fv_status status = fv_node_expand(fv_tensor_node(y));
    if (!status) status = fv_graph_infer(m->graph);
    if (status) return fv_graph_fail(m->graph, status);
    y = fv_node_input(fv_tensor_node(kept), 0);
    fv_node_destroy(fv_tensor_node(kept));
    return y;
}

/* It comes with its channels last, since a backend of that layout would not fuse one that it had to transpose. */
static fv_tensor *residual_for(maker *m, const fv_shape *shape, int64_t channel_axis) {
    const int64_t last = shape->rank - 1;
    if (channel_axis == last) return input(m, FV_F32, shape);
    int64_t order[FV_MAX_RANK] = {0, last};
    for (int64_t i = 2; i <= last; i++) order[i] = i - 1;
    const fv_shape stored = with_channels_last(shape);
    return fv_transpose(m->graph, input(m, FV_F32, &stored), &(fv_ints){shape->rank, order});
}

static fv_tensor *epilogue(maker *m, fv_tensor *y, int64_t channel_axis) {
    const fv_shape shape = *shape_of(y);
    const int64_t kind = between(m, 0, FV_ACTIVATION_KINDS - 1), residual = between(m, 0, 2);
    if (residual == 1) y = fv_add(m->graph, y, residual_for(m, &shape, channel_axis));
    if (kind == FV_ACTIVATION_PRELU) {
        fv_shape slope = {0};
        for (int64_t i = channel_axis; i < shape.rank; i++)
            slope.dims[slope.rank++] = i == channel_axis ? shape.dims[i] : 1;
        y = fv_prelu(m->graph, y, constant_in(m, FV_F32, &slope, -1, 1));
    } else if (kind != FV_ACTIVATION_NONE) {
        y = activation_of_kind(m, y, kind);
    }
    return residual == 2 ? fv_add(m->graph, y, residual_for(m, &shape, channel_axis)) : y;
}

static fv_tensor *after_window(maker *m, fv_tensor *y) { return epilogue(m, y, 1); }
static fv_tensor *after_product(maker *m, fv_tensor *y) { return epilogue(m, y, shape_of(y)->rank - 1); }

/* Of several sources, side by side. */
static void joined_conv(maker *m) {
    const int64_t rows = between(m, 2, 11), columns = between(m, 2, 13), filters = awkward(m);
    const int count = (int)between(m, 2, 3);
    fv_tensor *sources[3];
    int64_t channels = 0;
    for (int i = 0; i < count; i++) {
        const int64_t own = awkward(m);
        sources[i] = input(m, FV_F32, FV_SHAPE(1, own, rows, columns));
        channels += own;
    }
    fv_tensor *w = weights(m, FV_SHAPE(filters, channels, 3, 3), 9 * channels);
    result(m, fv_conv_with(m->graph, fv_concat(m->graph, 1, count, sources), w, NULL,
                           FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1))));
}

static void conv(maker *m) {
    m->finish = after_window;
    if (m->round % 8 == 6)
        joined_conv(m);
    else
        build_as(m, window_checks, m->round % 8 == 4 ? "ConvDepthWise" : "Conv");
}

static void conv_transpose(maker *m) {
    m->finish = after_window;
    build_as(m, window_checks, "ConvTranspose");
}

static void max_pool(maker *m) { build_as(m, window_checks, "MaxPool"); }
static void average_pool(maker *m) { build_as(m, window_checks, "AveragePool"); }
static void attention(maker *m) { build_as(m, chain_checks, "MatMul+Softmax+MatMul"); }

static void gemm(maker *m) {
    const int64_t rows = awkward(m), depth = awkward(m), columns = awkward(m);
    const bool transposed = m->round % 2;
    fv_tensor *a = input(m, FV_F32, FV_SHAPE(rows, depth));
    fv_tensor *b = weights(m, transposed ? FV_SHAPE(columns, depth) : FV_SHAPE(depth, columns), depth);
    fv_tensor *bias = coin(m) ? constant(m, FV_F32, FV_SHAPE(columns)) : NULL;
    result(m, after_product(m, fv_gemm(m->graph, a, b, bias, FV_ATTRS(gemm, .transB = transposed))));
}

/* Only what takes several nodes is fused on its own. */
static void activation(maker *m) {
    const fv_shape shape = any_shape(m, 1, 4);
    fv_tensor *x = input(m, FV_F32, &shape);
    result(m, activation_of_kind(m, x, m->round % 2 ? FV_ACTIVATION_SWISH : FV_ACTIVATION_HARD_SWISH));
}

/* ---- 8 bits ---- */

static fv_tensor *dequantized(maker *m, fv_tensor *bytes, fv_dtype dtype, double scale) {
    fv_tensor *step = constant_in(m, FV_F32, FV_SCALAR, scale, 2 * scale);
    fv_tensor *zero =
        dtype == FV_U8 ? constant_in(m, dtype, FV_SCALAR, 120, 136) : constant_in(m, dtype, FV_SCALAR, -8, 8);
    return fv_dequantize_linear(m->graph, bytes, step, zero, NULL);
}

static fv_tensor *byte_input(maker *m, const fv_shape *shape) {
    const fv_dtype dtype = coin(m) ? FV_U8 : FV_I8;
    return dequantized(m, input(m, dtype, shape), dtype, 0.02);
}

static fv_tensor *byte_weights(maker *m, const fv_shape *shape) {
    return dequantized(m, constant(m, FV_I8, shape), FV_I8, 0.004);
}

/* The Clip becomes the bounds of the result. */
static void quantized_result(maker *m, fv_tensor *y) {
    fv_graph *graph = m->graph;
    const fv_dtype dtype = coin(m) ? FV_U8 : FV_I8;
    m->slack = 1;
    y = fv_clip(graph, y, fv_constant_scalar(graph, FV_F32, -1), fv_constant_scalar(graph, FV_F32, 2));
    result(m, fv_quantize_linear(graph, y, fv_constant_scalar(graph, FV_F32, 0.03),
                                 fv_constant_scalar(graph, dtype, dtype == FV_U8 ? 100 : -9), NULL));
}

static void integer_conv(maker *m) {
    if (m->round % 4) {
        const char *const forms[] = {"QLinearConv", "ConvInteger", "FixedPointConv"};
        build_as(m, window_checks, forms[between(m, 0, 2)]);
        return;
    }
    const int64_t channels = awkward(m), filters = awkward(m), rows = between(m, 3, 11), columns = between(m, 3, 13);
    fv_tensor *x = byte_input(m, FV_SHAPE(1, channels, rows, columns));
    quantized_result(m, fv_conv_with(m->graph, x, byte_weights(m, FV_SHAPE(filters, channels, 3, 3)), NULL, NULL));
}

static void integer_gemm(maker *m) {
    if (m->round % 2) {
        build_as(m, math_checks, coin(m) ? "QLinearMatMul" : "MatMulInteger");
        return;
    }
    const int64_t rows = awkward(m), depth = awkward(m), columns = awkward(m);
    fv_tensor *a = byte_input(m, FV_SHAPE(rows, depth));
    quantized_result(m, fv_matmul(m->graph, a, byte_weights(m, FV_SHAPE(depth, columns))));
}

static void integer_add(maker *m) {
    const fv_shape shape = any_shape(m, 1, 4);
    fv_tensor *a = byte_input(m, &shape);
    quantized_result(m, fv_add(m->graph, a, byte_input(m, &shape)));
}

#define NO_EPILOGUE "activation alpha beta residual_last "

const check fused_checks[] = {
    {"fused.Conv", conv, "ceil_mode count_include_pad output_padding"},
    {"fused.ConvTranspose", conv_transpose, "ceil_mode count_include_pad"},
    {"fused.MaxPool", max_pool, NO_EPILOGUE "group output_padding count_include_pad"},
    {"fused.AveragePool", average_pool, NO_EPILOGUE "group output_padding"},
    {"fused.Gemm", gemm, "widened narrowed block"}, /* the first two come with FV_FP16, in these same graphs */
    {"fused.Activation", activation, "activation residual_last"},
    {"fused.Attention", attention},
    {"fused.IntegerConv", integer_conv, "ceil_mode output_padding"},
    {"fused.IntegerGemm", integer_gemm},
    {"fused.IntegerAdd", integer_add},
    {NULL},
};
