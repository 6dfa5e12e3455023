#include "windows.h"

#include <math.h>
#include <stdlib.h>

static fv_graph *g;
static uint64_t seed = 1;
static void set_up(void) { g = fv_graph_create(); }
static void tear_down(void) { fv_graph_destroy(g); }
TestSuite(conv, .init = set_up, .fini = tear_down);

static fv_tensor *noise(const fv_shape *shape) { return random_constant(g, &seed, FV_F32, shape); }
static fv_tensor *row(int64_t count, const double values[]) {
    return literal(g, FV_F32, FV_SHAPE(1, 1, count), count, values);
}

/* ---- Against the definition, one product at a time ---- */

static void unflatten(const fv_shape *shape, int64_t index, int64_t position[]) {
    for (int64_t i = shape->rank - 1; i >= 0; index /= shape->dims[i--]) position[i] = index % shape->dims[i];
}

/* A convolution and its transpose join the same elements, with input and output swapped. */
static void add_products(const fv_node *node, bool transposed, double sums[]) {
    const fv_window window = fv_node_window(node);
    const fv_shape *w = fv_input_shape(node, 1), *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    const fv_shape *dense = transposed ? x : y, *spread = transposed ? y : x;
    const int64_t each = fv_shape_product(w, 1, w->rank);
    for (int64_t from = 0; from < fv_shape_count(dense); from++) {
        int64_t at[FV_MAX_RANK] = {0}, tap[FV_MAX_RANK] = {0};
        unflatten(dense, from, at);
        for (int64_t weight = at[1] * each; weight < (at[1] + 1) * each; weight++) {
            unflatten(w, weight, tap);
            int64_t to = at[0] * spread->dims[1] + at[1] / (w->dims[0] / window.groups) * w->dims[1] + tap[1];
            for (int64_t i = 2; i < w->rank && to >= 0; i++) {
                const fv_window_axis *axis = &window.axes[i - 2];
                const int64_t index = at[i] * axis->stride - axis->pad_begin + tap[i] * axis->dilation;
                to = index >= 0 && index < spread->dims[i] ? to * spread->dims[i] + index : -1;
            }
            if (to < 0) continue;
            sums[transposed ? to : from] +=
                fv_load_real(fv_input_data(node, 1), fv_input_dtype(node, 1), weight) *
                fv_load_real(fv_input_data(node, 0), fv_input_dtype(node, 0), transposed ? from : to);
        }
    }
}

static void assert_as_defined(fv_tensor *y, bool transposed) {
    assert_ok(fv_graph_status(g));
    const fv_node *node = fv_tensor_node(y);
    const fv_shape *shape = fv_tensor_shape(y);
    const int64_t count = fv_shape_count(shape), pixels = fv_shape_product(shape, 2, shape->rank);
    double *sums = calloc((size_t)count, sizeof *sums);
    for (int64_t i = 0; fv_node_input(node, 2) && i < count; i++)
        sums[i] = fv_load_real(fv_input_data(node, 2), fv_input_dtype(node, 2), i / pixels % shape->dims[1]);
    add_products(node, transposed, sums);
    assert_elements(g, y, shape, count, sums);
    free(sums);
}

Test(conv, follows_the_definition_in_any_rank_and_type) {
    for (int trial = 0; trial < 48; trial++) {
        const fv_dtype dtype = (fv_dtype[]){FV_F32, FV_F64, FV_F16}[trial % 3];
        const geometry s = random_geometry(&seed, 1 + trial % MOST_AXES);
        const int64_t groups = random_between(&seed, 1, 2), in = random_between(&seed, 1, 2), out = 3 - in;
        const fv_shape input = layered_shape(s.rank < 3 ? 2 : 1, groups * in, s.rank, s.input, false);
        const fv_shape filters = layered_shape(groups * out, in, s.rank, s.kernel, false);
        const fv_shape transposed = layered_shape(groups * in, out, s.rank, s.kernel, false);
        fv_tensor *x = random_constant(g, &seed, dtype, &input);
        fv_tensor *bias = trial % 5 ? random_constant(g, &seed, dtype, FV_SHAPE(groups * out)) : NULL;
        fv_tensor *w = random_constant(g, &seed, dtype, &filters);
        assert_as_defined(fv_conv_with(g, x, w, bias, FV_ATTRS(conv, GEOMETRY_ATTRS(s), .group = groups)), false);
        w = random_constant(g, &seed, dtype, &transposed);
        assert_as_defined(
            fv_conv_transpose_with(g, x, w, bias, FV_ATTRS(conv_transpose, GEOMETRY_ATTRS(s), .group = groups)), true);
    }
}

Test(conv, auto_pad_puts_the_odd_element_on_the_named_side) {
    fv_tensor *x = row(ELEMENTS(1, 2, 3, 4)), *w = row(ELEMENTS(1, 10));
    assert_elements(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .auto_pad = FV_SAME_UPPER)), FV_SHAPE(1, 1, 4),
                    ELEMENTS(21, 32, 43, 4));
    assert_elements(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .auto_pad = FV_SAME_LOWER)), FV_SHAPE(1, 1, 4),
                    ELEMENTS(10, 21, 32, 43));
    assert_elements(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .auto_pad = FV_VALID)), FV_SHAPE(1, 1, 3),
                    ELEMENTS(21, 32, 43));
}

Test(conv, a_window_wholly_in_padding_gives_the_bias) {
    fv_tensor *bias = literal(g, FV_F32, FV_SHAPE(1), ELEMENTS(7));
    fv_tensor *y = fv_conv_with(g, row(ELEMENTS(1)), row(ELEMENTS(2)), bias, FV_ATTRS(conv, .pads = FV_INTS(2, 1)));
    assert_elements(g, y, FV_SHAPE(1, 1, 4), ELEMENTS(7, 7, 9, 7));
}

Test(conv, sizes_never_pass_through_a_float) {
    const int64_t length = (INT64_C(1) << 40) + 3;
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, length));
    fv_tensor *y =
        fv_conv(g, x, 1, FV_ATTRS(conv, .kernel_shape = FV_INTS(3), .strides = FV_INTS(2), .auto_pad = FV_SAME_UPPER));
    assert_ok(fv_graph_status(g));
    cr_assert_eq(fv_tensor_shape(y)->dims[2], length / 2 + 1);
}

Test(conv, invalid_nodes_are_refused) {
    fv_tensor *x = noise(FV_SHAPE(1, 4, 5, 5)), *w = noise(FV_SHAPE(2, 4, 3, 3));
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .dilations = FV_INTS(3, 1))),
                    "the kernel spans 7 on axis 2, but the padded input is 5 long");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .strides = FV_INTS(1, 0))), "strides");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .strides = FV_INTS(1))), "'strides' has 1 values");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .pads = FV_INTS(1, 1))), "'pads' has 2 values");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .pads = FV_INTS(0, 0, -1, 0))), "pads");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1), .auto_pad = FV_VALID)),
                    "auto_pad");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 2))), "kernel_shape");
    assert_rejected(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .group = 2)), "the input has 4 channels");
    assert_rejected(g, fv_conv_with(g, x, noise(FV_SHAPE(3, 2, 3, 3)), NULL, FV_ATTRS(conv, .group = 2)), "2 groups");
    assert_rejected(g, fv_conv_with(g, x, noise(FV_SHAPE(2, 4, 3)), NULL, NULL), "rank");
    assert_rejected(g, fv_conv_with(g, x, w, noise(FV_SHAPE(3)), NULL), "there are 2 filters");
    assert_rejected(g, fv_conv_with(g, noise(FV_SHAPE(4, 5)), noise(FV_SHAPE(4, 5)), NULL, NULL), "spatial axis");
    assert_rejected(g, fv_conv(g, x, 2, NULL), "kernel_shape");
    assert_rejected(g, fv_conv(g, x, 3, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1), .group = 2)), "groups");
}

Test(conv, other_layouts_agree_with_the_plain_one) {
    fv_tensor *x = noise(FV_SHAPE(2, 4, 5, 6)), *w = noise(FV_SHAPE(6, 2, 3, 2));
    const fv_array want = evaluate_tensor(g, fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .group = 2)));
    fv_tensor *y = fv_conv_with(g, fv_transpose(g, x, FV_AXES(0, 2, 3, 1)), fv_transpose(g, w, FV_AXES(0, 2, 3, 1)),
                                NULL, FV_ATTRS(conv, .group = 2, .layout = FV_NHWC, .filter_layout = FV_OHWI));
    const fv_array got = evaluate_tensor(g, fv_transpose(g, y, FV_AXES(0, 3, 1, 2)));
    assert_close(&got, &want, 1e-6);
    free(got.data);
    free(want.data);
}

Test(conv, layers_size_their_weights) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 4, 8, 8));
    x = fv_named(g, "a", fv_conv(g, x, 6, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 1), .group = 2)));
    x = fv_named(g, "b",
                 fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(1, 3), .multiplier = 2)));
    x = fv_named(g, "c",
                 fv_conv_transpose(g, x, 9, FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(2, 2), .group = 3)));
    assert_ok(fv_graph_status(g));
    cr_assert(fv_shape_equal(fv_tensor_shape(fv_graph_find_tensor(g, "a.weight")), FV_SHAPE(6, 2, 3, 1)));
    cr_assert(fv_shape_equal(fv_tensor_shape(fv_graph_find_tensor(g, "b.weight")), FV_SHAPE(12, 1, 1, 3)));
    cr_assert(fv_shape_equal(fv_tensor_shape(fv_graph_find_tensor(g, "c.weight")), FV_SHAPE(12, 3, 2, 2)));
    cr_assert(fv_shape_equal(fv_tensor_shape(fv_graph_find_tensor(g, "c.bias")), FV_SHAPE(9)));
    cr_assert(fv_shape_equal(fv_tensor_shape(x), FV_SHAPE(1, 9, 7, 7)));
    cr_assert_eq(fv_node_arithmetic(fv_graph_find_node(g, "a")), 2 * (6 * 6 * 8) * (2 * 3));
}

/* ---- ConvDepthWise ---- */

Test(conv, depthwise_is_a_convolution_with_a_group_for_each_channel) {
    fv_tensor *x = noise(FV_SHAPE(2, 3, 6, 5)), *w = noise(FV_SHAPE(6, 1, 3, 2));
    fv_tensor *y =
        fv_conv_depthwise_with(g, x, w, noise(FV_SHAPE(6)), FV_ATTRS(conv_depthwise, .strides = FV_INTS(2, 1)));
    cr_assert_eq(fv_node_window(fv_tensor_node(y)).groups, 3);
    assert_as_defined(y, false);
    assert_rejected(g, fv_conv_depthwise_with(g, x, w, NULL, FV_ATTRS(conv_depthwise, .channels = 6)),
                    "'channels' is 6");
    assert_rejected(g, fv_conv_depthwise_with(g, x, w, NULL, FV_ATTRS(conv_depthwise, .multiplier = 1)),
                    "'multiplier' is 1");
    assert_rejected(g, fv_conv_depthwise_with(g, x, noise(FV_SHAPE(3, 3, 1, 1)), NULL, NULL), "channels");
}

Test(conv, depthwise_channels_read_their_own_inputs_filters_and_biases) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 9, 9));
    fv_tensor *y = fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3)));
    fv_region boxes[3];
    assert_ok(fv_node_field(fv_tensor_node(y), 0, FV_REGION({0, 1}, {2, 5}, {1, 2}, {0, 4}), 3, boxes));
    cr_assert_str_eq(fv_region_text(&boxes[0]).text, fv_region_text(FV_REGION({0, 1}, {2, 5}, {1, 4}, {0, 6})).text);
    cr_assert_str_eq(fv_region_text(&boxes[1]).text, fv_region_text(FV_REGION({2, 5}, {0, 1}, {0, 3}, {0, 3})).text);
    cr_assert_str_eq(fv_region_text(&boxes[2]).text, fv_region_text(FV_REGION({2, 5})).text);
}

/* ---- ConvTranspose ---- */

#define UPSAMPLE(...)                                                                                                  \
    fv_conv_transpose_with(g, x, w, NULL, FV_ATTRS(conv_transpose, .strides = FV_INTS(2), __VA_ARGS__))

Test(conv, transposed_output_sizes) {
    fv_tensor *x = row(ELEMENTS(1, 10)), *w = row(ELEMENTS(1, 2, 3));
    assert_elements(g, UPSAMPLE(.group = 1), FV_SHAPE(1, 1, 5), ELEMENTS(1, 2, 13, 20, 30));
    assert_elements(g, UPSAMPLE(.output_padding = FV_INTS(1)), FV_SHAPE(1, 1, 6), ELEMENTS(1, 2, 13, 20, 30, 0));
    /* With pads, the added position holds a real sum. */
    assert_elements(g, UPSAMPLE(.output_padding = FV_INTS(1), .pads = FV_INTS(1, 1)), FV_SHAPE(1, 1, 4),
                    ELEMENTS(2, 13, 20, 30));
    assert_elements(g, UPSAMPLE(.auto_pad = FV_SAME_UPPER), FV_SHAPE(1, 1, 4), ELEMENTS(1, 2, 13, 20));
    assert_elements(g, UPSAMPLE(.auto_pad = FV_SAME_LOWER), FV_SHAPE(1, 1, 4), ELEMENTS(2, 13, 20, 30));
    assert_elements(g, UPSAMPLE(.output_shape = FV_INTS(2)), FV_SHAPE(1, 1, 2), ELEMENTS(13, 20));
    assert_elements(g, UPSAMPLE(.output_shape = FV_INTS(1, 1, 6)), FV_SHAPE(1, 1, 6), ELEMENTS(1, 2, 13, 20, 30, 0));
    assert_rejected(g, UPSAMPLE(.output_padding = FV_INTS(2)), "output_padding");
    assert_rejected(g, UPSAMPLE(.output_shape = FV_INTS(9)), "the output would be 9 long");
    assert_rejected(g, UPSAMPLE(.pads = FV_INTS(3, 2)), "the output would be 0 long");
    w = row(ELEMENTS(5));
    assert_elements(g, UPSAMPLE(.auto_pad = FV_SAME_LOWER), FV_SHAPE(1, 1, 4), ELEMENTS(5, 0, 50, 0));
}

/* ---- Integers ---- */

Test(conv, quantised_padding_is_the_zero_point) {
    fv_tensor *x = literal(g, FV_U8, FV_SHAPE(1, 1, 2), ELEMENTS(12, 15)), *x_zero = fv_constant_scalar(g, FV_U8, 10);
    fv_tensor *w = literal(g, FV_I8, FV_SHAPE(2, 1, 2), ELEMENTS(2, 3, -100, 99));
    fv_tensor *w_zero = literal(g, FV_I8, FV_SHAPE(2), ELEMENTS(1, -1));
    const fv_conv_attrs *attrs = FV_ATTRS(conv, .pads = FV_INTS(1, 1));
    assert_elements(g, fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, x_zero, w_zero)), FV_SHAPE(1, 2, 3),
                    ELEMENTS(4, 12, 5, 200, 302, -495));
    fv_tensor *one = fv_constant_scalar(g, FV_F32, 1), *w_scale = literal(g, FV_F32, FV_SHAPE(2), ELEMENTS(0.5, 1));
    fv_tensor *bias = literal(g, FV_I32, FV_SHAPE(2), ELEMENTS(1, 0));
    fv_tensor *y = fv_apply(g, "QLinearConv", attrs, FV_INPUTS(x, one, x_zero, w, w_scale, w_zero, one, x_zero, bias));
    assert_elements(g, y, FV_SHAPE(1, 2, 3), ELEMENTS(12, 16, 13, 210, 255, 0));
    assert_rejected(g, fv_apply(g, "ConvInteger", NULL, FV_INPUTS(x, w, x_zero, x_zero)), "w_zero_point");
    assert_rejected(g, fv_apply(g, "ConvInteger", FV_ATTRS(conv, .layout = FV_NHWC), FV_INPUTS(x, w)), "");
}

#define FIXED(x, w, bias, ...) fv_fixed_point_conv(g, x, w, bias, FV_ATTRS(fixed_point_conv, __VA_ARGS__))
#define BYTES(shape, ...) literal(g, FV_I8, shape, ELEMENTS(__VA_ARGS__))

Test(conv, fixed_point_examples) {
    fv_tensor *unit = BYTES(FV_SHAPE(1, 1, 1, 1), 1), *x = BYTES(FV_SHAPE(1, 1, 1, 6), -5, -3, -1, 1, 3, 5);
    assert_elements(g, FIXED(x, unit, NULL, .bit_shift = 4, .scale = 8, .output_bias = 1), FV_SHAPE(1, 1, 1, 6),
                    ELEMENTS(-1, -1, 1, 1, 3, 3));
    assert_elements(g, FIXED(BYTES(FV_SHAPE(1, 1, 1, 3), 1, 2, 3), unit, NULL, .scale = 1), FV_SHAPE(1, 1, 1, 3),
                    ELEMENTS(1, 2, 3));

    fv_tensor *w = BYTES(FV_SHAPE(1, 3, 3, 1), 1, 2, 3, 4, 5, 6, 7, 8, 9);
    fv_tensor *y = FIXED(BYTES(FV_SHAPE(1, 1, 2, 2), 1, 2, 3, 4), w, NULL, .pads = FV_INTS(1, 1, 1, 1), .bit_shift = 8,
                         .scale = 26, .signal_bias = 3, .filter_bias = -1, .output_bias = -10);
    assert_elements(g, y, FV_SHAPE(1, 1, 2, 2), ELEMENTS(4, 2, -3, -5));

    w = BYTES(FV_SHAPE(3, 1, 1, 2), 3, 1, -4, 2, 1, 1);
    y = FIXED(BYTES(FV_SHAPE(1, 1, 1, 2), 100, -50), w, literal(g, FV_I32, FV_SHAPE(3), ELEMENTS(0, 0, -384)),
              .layout = FV_NHWC, .bit_shift = 8, .scale = 192, .output_bias = 5);
    assert_elements(g, y, FV_SHAPE(1, 1, 1, 3), ELEMENTS(127, -128, 41));

    w = BYTES(FV_SHAPE(1, 1, 1, 3), 127, 127, 127);
    y = FIXED(BYTES(FV_SHAPE(1, 3, 1, 1), 127, 127, 127), w, NULL, .bit_shift = 16, .scale = 65536);
    assert_elements(g, y, FV_SHAPE(1, 1, 1, 1), ELEMENTS(127));
}

Test(conv, fixed_point_layouts_agree) {
    fv_tensor *x = random_constant(g, &seed, FV_I8, FV_SHAPE(2, 4, 5, 6)),
              *w = random_constant(g, &seed, FV_I8, FV_SHAPE(6, 2, 3, 2));
#define SETTINGS                                                                                                       \
    .group = 2, .scale = 5, .bit_shift = 11, .signal_bias = 7, .pads = FV_INTS(1, 0, 2, 1), .dilations = FV_INTS(2, 1)
    const fv_array want = evaluate_tensor(g, FIXED(x, w, NULL, SETTINGS));
    fv_tensor *y = FIXED(fv_transpose(g, x, FV_AXES(0, 2, 3, 1)), w, NULL, SETTINGS, .layout = FV_NHWC);
    const fv_array got = evaluate_tensor(g, fv_transpose(g, y, FV_AXES(0, 3, 1, 2)));
    assert_close(&got, &want, 0);
    free(got.data);
    free(want.data);
}

Test(conv, fixed_point_refuses_what_could_overflow) {
    fv_tensor *x = counting(g, FV_I8, FV_SHAPE(1, 1, 3, 3)), *w = counting(g, FV_I8, FV_SHAPE(1, 3, 3, 1));
    assert_rejected(g, FIXED(x, w, NULL, .scale = INT32_MAX, .signal_bias = 1 << 15, .filter_bias = 1 << 15),
                    "overflow");
    assert_rejected(g, FIXED(x, w, NULL, .scale = 0, .signal_bias = INT32_MIN, .filter_bias = INT32_MIN), "overflow");
    assert_rejected(g, FIXED(x, w, NULL, .scale = INT64_C(1) << 31), "scale");
    assert_rejected(g, FIXED(x, w, NULL, .bit_shift = 63), "bit_shift");
    assert_rejected(g, FIXED(x, w, NULL, .bit_shift = -1), "bit_shift");
    int64_t scale = 0;
    assert_ok(fv_fixed_point_scale(0.1, 8, &scale));
    cr_assert_eq(scale, 26);
    assert_ok(fv_fixed_point_scale(-1, 31, &scale));
    cr_assert_eq(scale, INT32_MIN);
    assert_refused(fv_fixed_point_scale(1, 31, &scale), "outside int32");
    assert_refused(fv_fixed_point_scale(NAN, 8, &scale), "outside int32");
}
