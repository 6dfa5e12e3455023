#include "maker.h"

int64_t between(maker *m, int64_t least, int64_t most) { return least + random_below(&m->seed, most - least + 1); }

static fv_ints random_list(maker *m, int64_t values[], int64_t count, int64_t least, int64_t most) {
    for (int64_t i = 0; i < count; i++) values[i] = between(m, least, most);
    return (fv_ints){count, values};
}

/* The members of FV_WINDOW_ATTRS that every window has. The lists last to the end of the block. */
#define WINDOW(m, least_kernel, most_pad)                                                                              \
    .kernel_shape = random_list(m, (int64_t[3]){0}, (m)->axes, least_kernel, 4),                                       \
    .strides = random_list(m, (int64_t[3]){0}, (m)->axes, 1, 2),                                                       \
    .pads = random_list(m, (int64_t[6]){0}, 2 * (m)->axes, 0, most_pad)

static fv_tensor *conv(maker *m, fv_tensor *x) {
    int64_t dilations[3];
    return fv_conv(m->g, x, between(m, 1, 4),
                   FV_ATTRS(conv, WINDOW(m, 1, 3), .dilations = random_list(m, dilations, m->axes, 1, 2)));
}

static fv_tensor *depthwise(maker *m, fv_tensor *x) {
    return fv_conv_depthwise(m->g, x, FV_ATTRS(conv_depthwise, WINDOW(m, 1, 2)));
}

static fv_tensor *transposed(maker *m, fv_tensor *x) {
    return fv_conv_transpose(m->g, x, between(m, 1, 3), FV_ATTRS(conv_transpose, WINDOW(m, 1, 1)));
}

static fv_tensor *pool(maker *m, fv_tensor *x) {
    const bool average = between(m, 0, 1);
    return (average ? fv_average_pool : fv_max_pool)(m->g, x,
                                                     FV_ATTRS(pool, WINDOW(m, 2, 1), .ceil_mode = between(m, 0, 1),
                                                              .count_include_pad = average && between(m, 0, 1)));
}

static fv_tensor *resize(maker *m, fv_tensor *x) {
    const float choices[] = {0.5F, 0.7F, 1.5F, 2};
    float scales[5] = {1, 1};
    for (int64_t axis = 0; axis < m->axes; axis++) scales[2 + axis] = choices[between(m, 0, 3)];
    return fv_resize(m->g, x, &(fv_floats){m->axes + 2, scales},
                     FV_ATTRS(resize, .mode = between(m, FV_NEAREST, FV_CUBIC),
                              .coordinate_transformation_mode = between(m, FV_HALF_PIXEL, FV_ASYMMETRIC)));
}

static fv_tensor *pad(maker *m, fv_tensor *x) {
    int64_t pads[10] = {0};
    random_list(m, pads + 2, m->axes, -1, 3);
    random_list(m, pads + m->axes + 4, m->axes, -1, 3);
    return fv_pad(m->g, x, &(fv_ints){2 * m->axes + 4, pads},
                  FV_ATTRS(pad, .mode = between(m, FV_PAD_CONSTANT, FV_PAD_WRAP)));
}

static fv_tensor *flip(maker *m, fv_tensor *x) {
    return fv_slice(m->g, x, between(m, 2, m->axes + 1), -1, INT64_MIN, -between(m, 1, 2));
}

static fv_tensor *statistic(maker *m, fv_tensor *x) {
    if (between(m, 0, 1))
        return fv_mul(m->g, x,
                      fv_sigmoid(m->g, (between(m, 0, 1) ? fv_global_max_pool : fv_global_average_pool)(m->g, x)));
    return fv_instance_norm(m->g, x, FV_ATTRS(norm, .epsilon = 0.1F));
}

static fv_tensor *pointwise(maker *m, fv_tensor *x) {
    if (between(m, 0, 1)) return fv_softmax(m->g, x, FV_ATTRS(softmax, .axis = 1));
    return fv_tanh(m->g, fv_add(m->g, x, random_constant(m->g, &m->seed, FV_F32, fv_tensor_shape(x))));
}

/* Joins an earlier tensor, after cutting both to the extents that they share. */
static fv_tensor *join(maker *m, fv_tensor *x) {
    fv_tensor *other = m->made[between(m, 0, m->count - 1)];
    const int64_t joined = between(m, 0, m->axes + 1); /* 0 adds */
    for (int64_t axis = 1; axis < m->axes + 2 && x && other; axis++) {
        const int64_t extent = fv_min(fv_tensor_shape(x)->dims[axis], fv_tensor_shape(other)->dims[axis]);
        if (axis == joined) continue;
        x = fv_slice(m->g, x, axis, 0, extent, 1);
        other = fv_slice(m->g, other, axis, -extent, INT64_MAX, 1);
    }
    return joined ? fv_concat(m->g, joined, FV_INPUTS(x, other)) : fv_add(m->g, x, other);
}

static fv_tensor *residual(maker *m, fv_tensor *x) {
    int64_t kernel[3], dilations[3];
    const fv_conv_attrs *same =
        FV_ATTRS(conv, .kernel_shape = random_list(m, kernel, m->axes, 1, 4), .auto_pad = FV_SAME_LOWER,
                 .dilations = random_list(m, dilations, m->axes, 1, 2));
    fv_tensor *y =
        fv_conv(m->g, fv_relu(m->g, fv_conv(m->g, x, between(m, 1, 4), same)), fv_tensor_shape(x)->dims[1], same);
    return between(m, 0, 1) ? fv_add(m->g, x, y) : fv_concat(m->g, 1, FV_INPUTS(x, y));
}

static fv_tensor *trim(maker *m, fv_tensor *x) {
    return fv_slice(m->g, x, 2, between(m, 0, 3), -between(m, 1, 4), between(m, 1, 2));
}

/* Layers that are refused or leave too little or too much are drawn again. */
fv_graph *random_graph(maker *m, uint64_t seed, enum graph_kind kind) {
    fv_tensor *(*const layers[])(maker *, fv_tensor *) = {conv,      conv,      depthwise, transposed, pool,
                                                          resize,    pad,       residual,  trim,       flip,
                                                          statistic, pointwise, join,      join,       join};
    const int64_t kinds = kind >= SIGNAL ? 9 : FV_COUNT(layers), stretch = kind == SMALL ? 1 : kind == SOUND ? 32 : 4;
    *m = (maker){.g = fv_graph_create(), .seed = seed, .count = 1};
    m->axes = kind == SOUND ? 1 : between(m, 1, 3);
    fv_shape shape = {m->axes + 2, {between(m, 1, 2), between(m, 1, 3)}};
    random_list(m, shape.dims + 2, m->axes, 24 / m->axes, 60 / m->axes - 4 * (m->axes == 3));
    shape.dims[2] *= stretch;
    m->made[0] = fv_input(m->g, "x", FV_F32, &shape);
    for (const int64_t wanted = between(m, 3, MOST_LAYERS); m->count <= wanted; fv_graph_clear_status(m->g)) {
        fv_tensor *y = layers[between(m, 0, kinds - 1)](m, m->made[between(m, fv_max(m->count - 2, 0), m->count - 1)]);
        if (y && fv_shape_count(fv_tensor_shape(y)) >= 12 && fv_shape_count(fv_tensor_shape(y)) < 20000 * stretch)
            m->made[m->count++] = y;
    }
    fv_output(m->g, "y", m->made[m->count - 1]);
    if (between(m, 0, 2) == 0) fv_output(m->g, "earlier", m->made[between(m, 1, m->count - 1)]);
    randomize_weights(m->g, &m->seed);
    assert_ok(fv_graph_infer(m->g));
    return m->g;
}
