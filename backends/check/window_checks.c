/* Convolutions and pools. */
#include "maker.h"

enum { MOST_AXES = 3 };

typedef struct geometry {
    int64_t rank, auto_pad, groups, filters, taps;
    int64_t kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[2 * MOST_AXES];
    fv_shape x;
} geometry;

#define WINDOW(g)                                                                                                      \
    .auto_pad = (g).auto_pad, .kernel_shape = {(g).rank, (g).kernel}, .strides = {(g).rank, (g).strides},              \
    .dilations = {(g).rank, (g).dilations}, .pads = {(g).auto_pad ? 0 : 2 * (g).rank, (g).pads}

static int64_t any_rank(const maker *m) { return m->round % 8 == 3 ? 1 : m->round % 8 == 7 ? 3 : 2; }

/* Every other round has one of the square windows that backends tune for. */
static geometry any_geometry(maker *m, int64_t rank, bool grouped) {
    const bool plain = m->round % 2 == 0;
    const int64_t edge = ONE_OF(m, 1, 3, 3, 3, 5), stride = ONE_OF(m, 1, 1, 2);
    geometry g = {.rank = rank, .taps = 1, .x = {rank + 2, {between(m, 1, 2)}}};
    g.auto_pad = plain || coin(m) ? FV_NOTSET : between(m, FV_SAME_UPPER, FV_VALID);
    g.groups = grouped && !plain ? between(m, 1, 3) : 1;
    g.x.dims[1] = g.groups * fv_ceil_div(awkward(m), g.groups * (rank == 3 ? 4 : 1));
    g.filters = g.groups * fv_ceil_div(awkward(m), g.groups * (rank == 3 ? 4 : 1));
    for (int64_t i = 0; i < rank; i++) {
        g.kernel[i] = plain ? edge : between(m, 1, 4);
        g.strides[i] = plain ? stride : between(m, 1, 3);
        g.dilations[i] = plain || g.auto_pad ? 1 : between(m, 1, 2);
        g.pads[i] = plain ? edge / 2 : between(m, 0, g.kernel[i] - 1);
        g.pads[rank + i] = plain ? edge / 2 : between(m, 0, g.kernel[i] - 1);
        g.x.dims[i + 2] = (g.kernel[i] - 1) * g.dilations[i] + between(m, 1, rank == 1 ? 70 : 26 / rank);
        g.taps *= g.kernel[i];
    }
    return g;
}

static fv_shape filters(const geometry *g, int64_t first, int64_t second) {
    fv_shape shape = {g->rank + 2, {first, second}};
    for (int64_t i = 0; i < g->rank; i++) shape.dims[i + 2] = g->kernel[i];
    return shape;
}

/* Sometimes the weights come at run time, or there is no bias. */
static void layer(maker *m, const geometry *g, const fv_shape *shape, int64_t terms, const void *attrs) {
    fv_tensor *x = input(m, FV_F32, &g->x);
    fv_tensor *w = m->round % 6 == 5 ? input_in(m, FV_F32, shape, -0.5, 0.5) : weights(m, shape, terms);
    result(m, apply(m, attrs, FV_INPUTS(x, w, between(m, 0, 3) ? constant(m, FV_F32, FV_SHAPE(g->filters)) : NULL)));
}

static void conv(maker *m) {
    geometry g = any_geometry(m, any_rank(m), true);
    fv_conv_attrs attrs = *FV_ATTRS(conv, WINDOW(g), .group = g.groups);
    fv_shape shape = filters(&g, g.filters, g.x.dims[1] / g.groups);
    const int64_t terms = g.taps * shape.dims[1];
    const bool layouts_differ = shape.dims[1] > 1 && g.taps > 1 && !m->finish;
    attrs.layout = layouts_differ && seldom(m) ? FV_NHWC : FV_NCHW;
    attrs.filter_layout = layouts_differ && seldom(m) ? FV_OHWI : FV_OIHW;
    if (attrs.layout == FV_NHWC) g.x = with_channels_last(&g.x);
    if (attrs.filter_layout == FV_OHWI) shape = with_channels_last(&shape);
    layer(m, &g, &shape, terms, &attrs);
}

static void conv_depthwise(maker *m) {
    geometry g = any_geometry(m, any_rank(m), false);
    g.groups = g.x.dims[1];
    g.filters = g.groups * (m->round % 4 == 1 ? between(m, 2, 3) : 1);
    const fv_shape shape = filters(&g, g.filters, 1);
    layer(m, &g, &shape, g.taps, FV_ATTRS(conv_depthwise, WINDOW(g)));
}

static void conv_transpose(maker *m) {
    geometry g = any_geometry(m, any_rank(m), true);
    int64_t extra[MOST_AXES];
    for (int64_t i = 0; i < g.rank; i++) {
        if (m->round % 4 == 0) { /* the doubling of a U-Net */
            g.kernel[i] = g.strides[i] = 2;
            g.pads[i] = g.pads[g.rank + i] = 0;
        }
        extra[i] = g.auto_pad || m->round % 4 == 0 ? 0 : between(m, 0, g.strides[i] - 1);
    }
    const fv_shape shape = filters(&g, g.x.dims[1], g.filters / g.groups);
    fv_conv_transpose_attrs attrs =
        *FV_ATTRS(conv_transpose, WINDOW(g), .group = g.groups, .output_padding = {g.rank, extra});
    int64_t extents[MOST_AXES];
    if (!g.auto_pad && seldom(m)) {
        for (int64_t i = 0; i < g.rank; i++)
            extents[i] = (g.x.dims[i + 2] - 1) * g.strides[i] + (g.kernel[i] - 1) * g.dilations[i] + 1 - g.pads[i];
        attrs.output_shape = (fv_ints){g.rank, extents};
        attrs.pads.count = 0;
    }
    layer(m, &g, &shape, g.taps * g.x.dims[1] / g.groups, &attrs);
}

static void conv_integer(maker *m) {
    geometry g = any_geometry(m, m->round % 8 == 3 ? 1 : 2, true);
    if (m->round % 4 == 2) g.groups = g.filters = g.x.dims[1];
    const fv_shape shape = filters(&g, g.filters, g.x.dims[1] / g.groups);
    const fv_shape *each = m->round % 2 ? FV_SHAPE(g.filters) : FV_SCALAR;
    const fv_dtype left = coin(m) ? FV_U8 : FV_I8, right = coin(m) ? FV_U8 : FV_I8;
    const fv_conv_attrs *attrs = FV_ATTRS(conv, WINDOW(g), .group = g.groups);
    fv_tensor *x = input(m, left, &g.x), *x_zero = constant(m, left, FV_SCALAR);
    fv_tensor *w = constant(m, right, &shape), *w_zero = constant(m, right, each);
    if (is(m, "ConvInteger")) {
        result(m, apply(m, attrs, FV_INPUTS(x, w, x_zero, w_zero)));
        return;
    }
    m->slack = 1;
    const double terms = (double)fv_shape_product(&shape, 1, shape.rank);
    fv_tensor *x_scale = constant_in(m, FV_F32, FV_SCALAR, 0.02, 0.04),
              *w_scale = constant_in(m, FV_F32, each, 0.02, 0.04);
    fv_tensor *scale = fv_constant_scalar(m->graph, FV_F32, 0.1 + terms / 20), *zero = constant(m, left, FV_SCALAR);
    fv_tensor *bias = constant_in(m, FV_I32, FV_SHAPE(g.filters), -5000, 5000);
    result(m, apply(m, attrs, FV_INPUTS(x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, bias)));
}

static void fixed_point_conv(maker *m) {
    geometry g = any_geometry(m, 2, true);
    g.x.dims[1] += g.groups; /* with one channel, the layouts are alike */
    const int64_t *x = g.x.dims, depth = x[1] / g.groups;
    fv_fixed_point_conv_attrs attrs = *FV_ATTRS(fixed_point_conv, WINDOW(g), .group = g.groups, .layout = coin(m));
    attrs.signal_bias = between(m, -9, 9);
    attrs.filter_bias = between(m, -9, 9);
    attrs.output_bias = between(m, -9, 9);
    attrs.bit_shift = ONE_OF(m, 10, 16, 30);
    attrs.scale = 1 + ((int64_t)1 << attrs.bit_shift) / (128 + 4 * g.taps * depth);
    fv_tensor *signal = input(m, FV_I8, attrs.layout == FV_NHWC ? FV_SHAPE(x[0], x[2], x[3], x[1]) : &g.x);
    fv_tensor *w = constant(m, FV_I8, FV_SHAPE(g.filters, g.kernel[0], g.kernel[1], depth));
    fv_tensor *bias = coin(m) ? constant_in(m, FV_I32, FV_SHAPE(g.filters), -50000, 50000) : NULL;
    result(m, fv_fixed_point_conv(m->graph, signal, w, bias, &attrs));
}

static void pool(maker *m) {
    const geometry g = any_geometry(m, any_rank(m), false);
    fv_pool_attrs attrs = *FV_ATTRS(pool, WINDOW(g), .ceil_mode = !g.auto_pad && coin(m));
    attrs.count_include_pad = is(m, "AveragePool") && coin(m);
    const bool with_indices = is(m, "MaxPool") && seldom(m);
    attrs.storage_order = with_indices && coin(m);
    if (with_indices) m->grid = 0x1p-8;
    fv_tensor *y = apply(m, &attrs, FV_INPUTS(input_in(m, FV_F32, &g.x, -4, 1)));
    if (with_indices)
        results(m, y);
    else
        result(m, y);
}

static void global_pool(maker *m) {
    const geometry g = any_geometry(m, any_rank(m), false);
    result(m, apply(m, NULL, FV_INPUTS(input_in(m, FV_F32, &g.x, -4, m->round % 2 ? -1 : 4))));
}

/* clang-format off */
const check window_checks[] = {
    {"Conv", conv}, {"ConvDepthWise", conv_depthwise}, {"ConvTranspose", conv_transpose},
    {"ConvInteger", conv_integer}, {"QLinearConv", conv_integer}, {"FixedPointConv", fixed_point_conv},
    {"MaxPool", pool}, {"AveragePool", pool}, {"GlobalMaxPool", global_pool}, {"GlobalAveragePool", global_pool},
    {NULL, NULL},
};
/* clang-format on */
