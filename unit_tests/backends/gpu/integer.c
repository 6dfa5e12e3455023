/* Integer results have the same bits on the reference, the cpu backend and the GPU. */
#include "cases.h"

#include <stdlib.h>

static void check_bits(fv_graph *graph) {
    assert_matches_reference(graph, FV_OPTIONS(.backend = "cpu"), 0);
    check_cases(graph, 0);
}

static void add_fixed_point(fv_graph *g, const fv_shape *signal, const fv_shape *filters,
                            const fv_fixed_point_conv_attrs *attrs) {
    uint64_t seed = (uint64_t)fv_graph_node_count(g);
    fv_tensor *weights = random_constant(g, &seed, FV_I8, filters);
    fv_tensor *bias = random_constant(g, &seed, FV_I32, FV_SHAPE(filters->dims[0]));
    expect(g, fv_fixed_point_conv(g, given(g, FV_I8, signal), weights, bias, attrs));
}

Test(fixed_point, has_the_same_bits_everywhere) {
    fv_graph *g = fv_graph_create();
    /* In tiles: as given, then repacked with groups, dilations and the extreme bias that padding can hold. */
    add_fixed_point(g, FV_SHAPE(1, 9, 8, 16), FV_SHAPE(67, 3, 3, 16),
                    FV_ATTRS(fixed_point_conv, .layout = FV_NHWC, .pads = FV_INTS(1, 1, 1, 1), .signal_bias = 3,
                             .filter_bias = -1, .output_bias = -10, .scale = 26, .bit_shift = 15));
    add_fixed_point(g, FV_SHAPE(2, 38, 7, 6), FV_SHAPE(18, 2, 3, 19),
                    FV_ATTRS(fixed_point_conv, .group = 2, .pads = FV_INTS(2, 0, 1, 3), .strides = FV_INTS(2, 1),
                             .dilations = FV_INTS(1, 2), .signal_bias = 128, .scale = 1500000, .bit_shift = 32));
    /* Directly: depthwise, with every other result a tie; without a shift; and with sums past 32 bits. */
    add_fixed_point(g, FV_SHAPE(2, 5, 6, 3), FV_SHAPE(6, 1, 1, 1),
                    FV_ATTRS(fixed_point_conv, .layout = FV_NHWC, .group = 3, .scale = 1, .bit_shift = 1));
    add_fixed_point(g, FV_SHAPE(1, 1, 9, 9), FV_SHAPE(2, 1, 1, 1), FV_ATTRS(fixed_point_conv, .scale = 1));
    add_fixed_point(g, FV_SHAPE(1, 9, 4, 4), FV_SHAPE(8, 3, 3, 9),
                    FV_ATTRS(fixed_point_conv, .pads = FV_INTS(1, 1, 1, 1), .signal_bias = 1000, .filter_bias = -70000,
                             .scale = 3, .bit_shift = 28));
    check_bits(g);
}

Test(quantized, convolutions_and_products) {
    uint64_t seed = 1;
    const fv_conv_attrs *padded = FV_ATTRS(conv, .pads = FV_INTS(1, 2, 0, 1));
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_U8, FV_SHAPE(2, 10, 6, 5));
    fv_tensor *x_zero = given(g, FV_U8, FV_SCALAR);
    fv_tensor *w = random_constant(g, &seed, FV_I8, FV_SHAPE(9, 10, 3, 3));
    fv_tensor *w_zero = random_constant(g, &seed, FV_I8, FV_SHAPE(9));
    fv_tensor *scale = fv_constant_scalar(g, FV_F32, 1.0 / 2048);
    expect(g, fv_apply(g, "ConvInteger", padded, FV_INPUTS(x, w, x_zero, w_zero)));
    expect(g, fv_apply(g, "QLinearConv", padded,
                       FV_INPUTS(x, scale, x_zero, w, scale, w_zero, scale, x_zero,
                                 random_constant(g, &seed, FV_I32, FV_SHAPE(9)))));
    expect(g, fv_apply(g, "MatMulInteger", NULL,
                       FV_INPUTS(given(g, FV_I8, FV_SHAPE(2, 1, 5, 21)), given(g, FV_U8, FV_SHAPE(3, 21, 70)),
                                 given(g, FV_I8, FV_SHAPE(5)), given(g, FV_U8, FV_SHAPE(70)))));
    expect(g, fv_matmul(g, given(g, FV_I64, FV_SHAPE(2, 3, 7)), given(g, FV_I64, FV_SHAPE(7, 4))));
    check_bits(g);
}

/* With zero points for the weights that are 0, or of each filter's own. */
static fv_tensor *add_layer(fv_graph *g, fv_tensor *x, fv_dtype dtype, const fv_shape *filters,
                            const fv_conv_attrs *attrs) {
    uint64_t seed = (uint64_t)fv_graph_node_count(g);
    const fv_shape *each = FV_SHAPE(filters->dims[0]);
    fv_tensor *scale = fv_constant_scalar(g, FV_F32, 0.003), *zero = fv_constant_scalar(g, fv_tensor_dtype(x), 101);
    fv_tensor *w_zero = dtype == FV_U8 ? random_constant(g, &seed, FV_U8, each) : fv_constant_scalar(g, FV_I8, 0);
    fv_tensor *bias = fv_cast(g, random_constant(g, &seed, FV_I8, each), FV_I32);
    return fv_apply(g, "QLinearConv", attrs,
                    FV_INPUTS(x, scale, zero, random_constant(g, &seed, dtype, filters),
                              fv_constant_scalar(g, FV_F32, 0.002), w_zero, scale, zero, bias));
}

Test(quantized, layers_stay_in_bytes) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *scale = fv_constant_scalar(g, FV_F32, 0.25), *zero = fv_constant_scalar(g, FV_U8, 7);
    fv_tensor *x = add_layer(g, given(g, FV_U8, FV_SHAPE(2, 32, 9, 7)), FV_I8, FV_SHAPE(20, 32, 3, 3),
                             FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)));
    fv_tensor *y =
        add_layer(g, x, FV_U8, FV_SHAPE(20, 1, 3, 3), FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1), .group = 20));
    y = fv_add(g, fv_dequantize_linear(g, x, scale, zero, NULL), fv_dequantize_linear(g, y, scale, zero, NULL));
    y = fv_quantize_linear(g, y, fv_constant_scalar(g, FV_F32, 0.5), zero, NULL);
    y = fv_max_pool(g, y, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2)));
    expect(g, add_layer(g, y, FV_U8, FV_SHAPE(6, 10, 2, 1),
                        FV_ATTRS(conv, .pads = FV_INTS(1, 0, 0, 1), .strides = FV_INTS(2, 1), .group = 2)));
    expect(g, add_layer(g, given(g, FV_I8, FV_SHAPE(1, 7, 20)), FV_I8, FV_SHAPE(7, 1, 4),
                        FV_ATTRS(conv, .group = 7, .pads = FV_INTS(2, 0))));
    expect(g, fv_apply(g, "MatMulInteger", NULL,
                       FV_INPUTS(given(g, FV_U8, FV_SHAPE(3, 11, 48)),
                                 random_constant(g, &seed, FV_I8, FV_SHAPE(48, 21)), given(g, FV_U8, FV_SCALAR))));
    const int on_matrices = count_steps(g, FV_FP32, "of bytes");
    cr_assert_eq(on_matrices + count_steps(g, FV_FP32, "byte_product"), 3);
    cr_assert(on_matrices == 3 || (on_matrices == 0 && strcmp(tested_backend(), "emulated") != 0));
    check_bits(g);
}

/* Past 2^24, with odd terms. */
Test(quantized, long_sums_are_exact) {
    enum { DEPTH = 4101 };
    static uint8_t x[DEPTH], w[DEPTH];
    memset(x, 255, sizeof x);
    memset(w, 255, sizeof w);
    fv_graph *g = fv_graph_create();
    fv_tensor *weights = fv_constant(g, NULL, FV_ARRAY(FV_U8, FV_SHAPE(DEPTH, 1), w));
    expect(g, fv_apply(g, "MatMulInteger", NULL, FV_INPUTS(given(g, FV_U8, FV_SHAPE(1, DEPTH)), weights)));
    fv_array y;
    run_graph(g, FV_OPTIONS(.backend = tested_backend()), FV_ARRAY(FV_U8, FV_SHAPE(1, DEPTH), x), &y, NULL);
    cr_assert_eq(*(int32_t *)y.data, DEPTH * 255 * 255);
    free(y.data);
    fv_graph_destroy(g);
}
