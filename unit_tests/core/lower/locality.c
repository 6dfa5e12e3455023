/* The fields, crops and expansions of the fused operators, on random geometries. */
#include "support/locality.h"

#include <fovea/lower.h>

enum { ROUNDS = 12 };

static fv_graph *g;
static uint64_t seed = 15;

static int64_t between(int64_t least, int64_t most) { return random_between(&seed, least, most); }

static fv_tensor *input(fv_dtype dtype, const fv_shape *shape) { return fv_input(g, NULL, dtype, shape); }
static fv_tensor *real(const fv_shape *shape) { return input(FV_F32, shape); }
static fv_tensor *maybe(const fv_shape *shape) { return between(0, 1) ? real(shape) : NULL; }

typedef struct geometry {
    int64_t kernel[2], strides[2], dilations[2], pads[4], extra[2];
    int64_t batch, extents[2];
    fv_fused_window window;
} geometry;

static void draw(geometry *at, int64_t groups, bool transposed) {
    g = fv_graph_create();
    at->batch = between(1, 2);
    for (int i = 0; i < 2; i++) {
        at->kernel[i] = between(1, 3);
        at->strides[i] = between(1, 2);
        at->dilations[i] = between(1, 2);
        at->pads[i] = between(0, at->kernel[i] - 1);
        at->pads[2 + i] = between(0, at->kernel[i] - 1);
        at->extra[i] = between(0, at->strides[i] - 1);
        at->extents[i] = between(5, 7);
    }
    at->window = (fv_fused_window){{2, at->kernel},
                                   {2, at->strides},
                                   {2, at->dilations},
                                   {4, at->pads},
                                   {transposed ? 2 : 0, at->extra},
                                   groups,
                                   .layout = between(FV_NCHW, FV_NHWC)};
}

static fv_tensor *signal_of(const geometry *at, fv_dtype dtype, int64_t channels) {
    return input(dtype, at->window.layout == FV_NHWC ? FV_SHAPE(at->batch, at->extents[0], at->extents[1], channels)
                                                     : FV_SHAPE(at->batch, channels, at->extents[0], at->extents[1]));
}

/* Builds the layer once to learn the shape of its residual. */
static void assert_layer_local(const char *type, const void *attrs, fv_epilogue *epilogue, int64_t channels, int count,
                               fv_tensor *inputs[]) {
    fv_tensor *bare = fv_apply(g, type, attrs, count, inputs);
    assert_ok(fv_graph_status(g));
    inputs[FV_FUSED_BIAS] = maybe(FV_SHAPE(channels));
    inputs[FV_FUSED_RESIDUAL] = maybe(fv_tensor_shape(bare));
    inputs[FV_FUSED_SLOPE] = maybe(FV_SHAPE(channels));
    fv_node_destroy(fv_tensor_node(bare));
    *epilogue = (fv_epilogue){inputs[FV_FUSED_SLOPE] ? FV_ACTIVATION_PRELU : FV_ACTIVATION_LEAKY, 0.25F,
                              .residual_last = between(0, 1)};
    assert_local(g, fv_apply(g, type, attrs, count, inputs), FIELD_COVERS, &seed);
}

Test(fused, convolutions_are_local) {
    for (int round = 0; round < 2 * ROUNDS; round++) {
        const bool transposed = round % 2;
        const int64_t groups = between(1, 3), from = between(1, 2), to = between(1, 3);
        geometry at;
        draw(&at, groups, transposed);
        fv_fused_window_attrs attrs = *FV_ATTRS(fused_window, .window = at.window);
        fv_tensor *inputs[FV_FUSED_MORE] = {
            signal_of(&at, FV_F32, groups * from),
            real(FV_SHAPE(groups * (transposed ? from : to), transposed ? to : from, at.kernel[0], at.kernel[1]))};
        assert_layer_local(transposed ? "fused.ConvTranspose" : "fused.Conv", &attrs, &attrs.epilogue, groups * to,
                           FV_FUSED_MORE, inputs);
    }
}

Test(fused, convolutions_of_several_sources_are_local) {
    for (int round = 0; round < ROUNDS; round++) {
        geometry at;
        draw(&at, 1, false);
        fv_fused_window_attrs attrs = *FV_ATTRS(fused_window, .window = at.window);
        fv_tensor *inputs[] = {
            signal_of(&at, FV_F32, 2),
            real(FV_SHAPE(3, 6, at.kernel[0], at.kernel[1])), [FV_FUSED_MORE] = signal_of(&at, FV_F32, 1),
            signal_of(&at, FV_F32, 3)};
        assert_layer_local("fused.Conv", &attrs, &attrs.epilogue, 3, FV_COUNT(inputs), inputs);
    }
}

Test(fused, the_field_of_a_convolution_is_tight) {
    g = fv_graph_create();
    const fv_fused_window_attrs *attrs = FV_ATTRS(
        fused_window, .window = {.strides = FV_INTS(2, 1), .pads = FV_INTS(1, 1, 1, 1), .group = 2, .layout = FV_NHWC});
    fv_tensor *x = real(FV_SHAPE(2, 7, 5, 4)), *w = counting(g, FV_F32, FV_SHAPE(4, 2, 3, 3)),
              *bias = real(FV_SHAPE(4));
    fv_tensor *y = fv_apply(g, "fused.Conv", attrs, FV_INPUTS(x, w, bias, real(FV_SHAPE(2, 4, 5, 4))));
    assert_local(g, y, FIELD_TIGHT, &seed);
}

Test(fused, pools_are_local) {
    for (int round = 0; round < 2 * ROUNDS; round++) {
        geometry at;
        draw(&at, 1, false);
        at.window.ceil_mode = between(0, 1);
        const bool averages = round % 2;
        const fv_fused_window_attrs *attrs =
            FV_ATTRS(fused_window, .window = at.window, .count_include_pad = averages && between(0, 1));
        fv_tensor *x = signal_of(&at, FV_F32, 3);
        assert_local(g, fv_apply(g, averages ? "fused.AveragePool" : "fused.MaxPool", attrs, 1, &x), FIELD_TIGHT,
                     &seed);
    }
}

Test(fused, products_are_local) {
    for (int round = 0; round < ROUNDS; round++) {
        g = fv_graph_create();
        fv_fused_gemm_attrs attrs = *FV_ATTRS(fused_gemm, .transposed = round % 2);
        fv_tensor *inputs[FV_FUSED_MORE] = {real(round % 3 ? FV_SHAPE(2, 3, 4) : FV_SHAPE(4)),
                                            real(attrs.transposed ? FV_SHAPE(5, 4) : FV_SHAPE(4, 5))};
        assert_layer_local("fused.Gemm", &attrs, &attrs.epilogue, 5, FV_FUSED_MORE, inputs);
    }
}

Test(fused, attention_is_local) {
    for (int round = 0; round < ROUNDS / 2; round++) {
        g = fv_graph_create();
        fv_tensor *q = real(FV_SHAPE(2, 5, 3, 2)), *k = real(FV_SHAPE(2, 4, 3, 2)), *v = real(FV_SHAPE(2, 4, 3, 2));
        fv_tensor *mask = maybe(FV_SHAPE(between(1, 2), between(0, 1) ? 3 : 1, between(0, 1) ? 5 : 1, 4));
        fv_tensor *y =
            fv_apply(g, "fused.Attention", FV_ATTRS(fused_attention, .scale = 0.5F), FV_INPUTS(q, k, v, mask));
        assert_local(g, y, FIELD_COVERS, &seed);
    }
}

Test(fused, activations_are_local) {
    g = fv_graph_create();
    const fv_fused_activation_attrs *attrs = FV_ATTRS(fused_activation, .epilogue = {FV_ACTIVATION_SWISH, 2});
    assert_local(g, fv_apply(g, "fused.Activation", attrs, FV_INPUTS(real(FV_SHAPE(3, 4, 5)))), FIELD_TIGHT, &seed);
}

/* With a scale for each filter or without scales, in turn. */
static void assert_integers_local(const char *type, fv_fused_integer_attrs attrs, int round, fv_tensor *x,
                                  const fv_shape *filters) {
    const fv_shape *each = FV_SHAPE(filters->dims[0]);
    fv_tensor *inputs[FV_INTEGER_PORTS] = {
        x, NULL, fv_constant_scalar(g, FV_U8, 7), input(FV_I8, filters), NULL, counting(g, FV_I8, each)};
    attrs.dtype = round % 2 ? FV_I32 : FV_I8;
    if (attrs.dtype == FV_I8) {
        attrs.low = -100;
        attrs.high = 90;
        inputs[FV_INTEGER_X_SCALE] = inputs[FV_INTEGER_Y_SCALE] = fv_constant_scalar(g, FV_F32, 0.5);
        inputs[FV_INTEGER_W_SCALE] = fv_mul(g, counting(g, FV_F32, each), fv_constant_scalar(g, FV_F32, 1e-3));
        inputs[FV_INTEGER_BIAS] = counting(g, FV_I32, each);
    }
    assert_local(g, fv_apply(g, type, &attrs, FV_INTEGER_PORTS, inputs), FIELD_COVERS, &seed);
}

Test(fused, integer_layers_are_local) {
    for (int round = 0; round < ROUNDS; round++) {
        const int64_t groups = between(1, 2);
        geometry at;
        draw(&at, groups, false);
        assert_integers_local("fused.IntegerConv", *FV_ATTRS(fused_integer, .window = at.window), round,
                              signal_of(&at, FV_U8, 2 * groups), FV_SHAPE(3 * groups, 2, at.kernel[0], at.kernel[1]));
    }
    for (int round = 0; round < 4; round++) {
        g = fv_graph_create();
        assert_integers_local("fused.IntegerGemm", *FV_ATTRS(fused_integer), round, input(FV_U8, FV_SHAPE(2, 3, 4)),
                              FV_SHAPE(5, 4));
    }
}

Test(fused, integer_sums_are_local) {
    g = fv_graph_create();
    const fv_fused_integer_add_attrs *attrs =
        FV_ATTRS(fused_integer_add, .scales = FV_FLOATS(0.5F, 0.25F, 1), .zeros = FV_INTS(3, -2, 9), .dtype = FV_U8,
                 .low = 9, .high = 255);
    fv_tensor *a = input(FV_U8, FV_SHAPE(3, 4)), *b = input(FV_I8, FV_SHAPE(3, 4));
    assert_local(g, fv_apply(g, "fused.IntegerAdd", attrs, FV_INPUTS(a, b)), FIELD_COVERS, &seed);
}
