/* Parts of networks, in which backends fuse nodes and change layouts. */
#include "maker.h"

#include <math.h>

static fv_tensor *image(maker *m, int64_t channels) {
    const int64_t batch = between(m, 1, 2), rows = between(m, 2, 11), columns = between(m, 2, 13);
    return input_in(m, FV_F32, FV_SHAPE(batch, channels, rows, columns), -2, 2);
}

static int64_t extent(const fv_tensor *x, int64_t axis) { return x ? fv_tensor_shape(x)->dims[axis] : 1; }

static fv_tensor *conv(maker *m, fv_tensor *x, int64_t channels, int64_t edge, int64_t groups) {
    const int64_t depth = extent(x, 1) / groups, pad = edge / 2;
    fv_tensor *w = weights(m, FV_SHAPE(channels, depth, edge, edge), depth * edge * edge);
    return fv_conv_with(m->graph, x, w, weights(m, FV_SHAPE(channels), 9),
                        FV_ATTRS(conv, .group = groups, .pads = FV_INTS(pad, pad, pad, pad)));
}

static fv_tensor *dense(maker *m, fv_tensor *x, int64_t depth, int64_t columns) {
    fv_tensor *y = fv_matmul(m->graph, x, weights(m, FV_SHAPE(depth, columns), depth));
    return fv_add(m->graph, y, weights(m, FV_SHAPE(columns), 9));
}

static fv_tensor *scalar(maker *m, double value) { return fv_constant_scalar(m->graph, FV_F32, value); }

/* `slope` is the shape of a value for each channel. */
static fv_tensor *activated(maker *m, fv_tensor *x, const fv_shape *slope) {
    fv_graph *graph = m->graph;
    switch (between(m, 0, 10)) {
    case 0: return fv_clip(graph, x, scalar(m, -0.5), scalar(m, 1));
    case 1: return fv_leaky_relu(graph, x, FV_ATTRS(leaky_relu, .alpha = 0.25F));
    case 2: return fv_prelu(graph, x, constant_in(m, FV_F32, slope, -1, 1));
    case 3: return fv_sigmoid(graph, x);
    case 4: return fv_tanh(graph, x);
    case 5: return fv_mul(graph, x, fv_sigmoid(graph, x));
    case 6: return fv_hard_sigmoid(graph, x, NULL);
    case 7: return fv_mul(graph, fv_hard_sigmoid(graph, x, NULL), x);
    case 8: return fv_gelu(graph, x, NULL);
    case 9: return fv_gelu(graph, x, FV_ATTRS(gelu, .approximate = FV_GELU_TANH));
    default: return fv_relu(graph, x);
    }
}

static fv_tensor *normalized(maker *m, const char *type, const void *attrs, int count, fv_tensor *x) {
    fv_tensor *inputs[5] = {x};
    for (int i = 1; i < count; i++) inputs[i] = constant_in(m, FV_F32, FV_SHAPE(extent(x, 1)), 0.5, 1.5);
    return fv_apply(m->graph, type, attrs, count, inputs);
}

static void residual_block(maker *m) {
    const int64_t channels = awkward(m);
    const fv_shape *slope = FV_SHAPE(channels, 1, 1);
    fv_tensor *x = image(m, channels);
    fv_tensor *y = normalized(m, "BatchNormalization", NULL, 5, conv(m, x, channels, 3, 1));
    y = activated(m, fv_add(m->graph, y, x), slope);
    result(m, fv_add(m->graph, y, activated(m, conv(m, y, channels, 1, 1), slope)));
}

static void inverted_block(maker *m) {
    const int64_t channels = between(m, 3, 17), wide = channels * between(m, 2, 6);
    fv_tensor *x = image(m, channels);
    fv_tensor *y = activated(m, conv(m, x, wide, 1, 1), FV_SHAPE(wide, 1, 1));
    y = conv(m, y, wide, ONE_OF(m, 3, 3, 5), wide);
    y = activated(m, y, FV_SHAPE(wide, 1, 1));
    if (m->round % 2) {
        fv_tensor *gate = conv(m, fv_global_average_pool(m->graph, y), wide, 1, 1);
        y = fv_mul(m->graph, y, fv_hard_sigmoid(m->graph, gate, NULL));
    }
    result(m, fv_add(m->graph, conv(m, y, channels, 1, 1), x));
}

static void skip_connection(maker *m) {
    fv_graph *graph = m->graph;
    const int64_t channels = awkward(m), rows = 2 * between(m, 1, 5), columns = 2 * between(m, 1, 7);
    fv_tensor *skip = conv(m, input(m, FV_F32, FV_SHAPE(1, 3, rows, columns)), channels, 3, 1);
    fv_tensor *y = fv_max_pool(graph, skip, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2)));
    if (m->round % 2)
        y = fv_resize(graph, y, &(fv_floats)FV_FLOATS(1, 1, 2, 2), FV_ATTRS(resize, .mode = coin(m)));
    else
        y = fv_conv_transpose_with(graph, y, weights(m, FV_SHAPE(channels, 5, 2, 2), channels), NULL,
                                   FV_ATTRS(conv_transpose, .strides = FV_INTS(2, 2)));
    y = fv_concat(graph, 1, FV_INPUTS(skip, fv_relu(graph, y)));
    y = fv_pad(graph, y, FV_AXES(0, 0, 1, 0, 0, 0, 0, 1), FV_ATTRS(pad, .mode = m->round % 3));
    result(m, conv(m, fv_slice(graph, y, 1, 1, INT64_MAX, 1), 4, 3, 1));
}

static void upscaler(maker *m) {
    const int64_t block = between(m, 2, 3), channels = between(m, 1, 5);
    fv_tensor *y = conv(m, image(m, awkward(m)), channels * block * block, 3, 1);
    y = fv_depth_to_space(m->graph, y, FV_ATTRS(depth_to_space, .blocksize = block, .mode = coin(m)));
    result(m, m->round % 2 ? conv(m, activated(m, y, FV_SHAPE(channels, 1, 1)), 3, 3, 1) : y);
}

static void normalized_conv(maker *m) {
    fv_tensor *y = conv(m, image(m, awkward(m)), 12, 3, 1);
    y = m->round % 2 ? normalized(m, "GroupNormalization", FV_ATTRS(norm, .num_groups = 3), 3, y)
                     : normalized(m, "InstanceNormalization", FV_ATTRS(norm, .epsilon = 0.1F), 3, y);
    y = normalized(m, "BatchNormalization", NULL, 5, activated(m, y, FV_SHAPE(12, 1, 1)));
    result(m, fv_reduce_mean(m->graph, conv(m, y, 5, 1, 1), fv_constant_ints(m->graph, 1, (int64_t[]){2}),
                             FV_ATTRS(reduce, .keepdims = coin(m))));
}

static void perceptron(maker *m) {
    const int64_t rows = awkward(m), width = 7 + awkward(m), hidden = awkward(m);
    fv_tensor *x = input(m, FV_F32, FV_SHAPE(2, rows, width));
    fv_tensor *y = activated(m, dense(m, x, width, hidden), FV_SHAPE(hidden));
    y = fv_add(m->graph, x, dense(m, y, hidden, width));
    result(m, fv_apply(m->graph, "LayerNormalization", NULL, FV_INPUTS(y, constant(m, FV_F32, FV_SHAPE(width)))));
}

static void attention(maker *m) {
    fv_graph *graph = m->graph;
    const int64_t batch = between(m, 1, 2), length = awkward(m), heads = between(m, 1, 3);
    const int64_t depth = ONE_OF(m, 32, 64, 16, 5, 24), width = heads * depth;
    fv_tensor *x = input_in(m, FV_F32, FV_SHAPE(batch, length, width), -2, 2), *parts[3] = {0};
    fv_split(graph, dense(m, x, width, 3 * width), 2, FV_AXES(width, width, width), parts);
    for (int i = 0; i < 3; i++)
        parts[i] = fv_transpose(graph, fv_reshape(graph, parts[i], FV_SHAPE(batch, length, heads, depth)),
                                i == 1 ? FV_AXES(0, 2, 3, 1) : FV_AXES(0, 2, 1, 3));
    fv_tensor *scores = fv_div(graph, fv_matmul(graph, parts[0], parts[1]), scalar(m, sqrt((double)depth)));
    const fv_shape mask = narrower(m, FV_SHAPE(batch, heads, length, length));
    if (m->round % 2) scores = fv_add(graph, scores, input(m, FV_F32, &mask));
    fv_tensor *y =
        fv_transpose(graph, fv_matmul(graph, fv_softmax(graph, scores, NULL), parts[2]), FV_AXES(0, 2, 1, 3));
    result(m, fv_reshape(graph, y, FV_SHAPE(batch, length, width)));
}

const check chain_checks[] = {
    {"Conv+BatchNormalization+Add", residual_block},
    {"Conv+ConvDepthWise+Conv", inverted_block},
    {"Conv+MaxPool+Concat", skip_connection},
    {"Conv+DepthToSpace", upscaler},
    {"Conv+GroupNormalization", normalized_conv},
    {"MatMul+Add+LayerNormalization", perceptron},
    {"MatMul+Softmax+MatMul", attention},
    {NULL, NULL},
};
