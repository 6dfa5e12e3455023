/* What becomes of float operators between dequantise and quantise. The results must not change at all. */
#include "asking.h"
#include "support/locality.h"

#define BYTES                                                                                                          \
    ASKING(.fusions =                                                                                                  \
               LAYERS | FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_GEMM | FV_FUSE_INTEGER_ADD | FV_FUSE_INTEGER_MOVES)

static fv_graph *g;
static uint64_t seed = 8;

static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(integers, .fini = destroy_graph);

static fv_tensor *rounded(fv_tensor *x, double scale) { return round_trip(g, x, scale); }
static fv_tensor *weights(const fv_shape *shape) { return byte_weights(g, &seed, shape); }

static fv_tensor *conv(fv_tensor *x) {
    fv_tensor *w = weights(FV_SHAPE(20, fv_tensor_shape(x)->dims[1], 3, 3));
    return fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)));
}

static fv_tensor *stem(void) { return conv(rounded(start_graph(&g, FV_SHAPE(1, 3, 8, 6)), 1.0 / 64)); }

static void assert_lowers(fv_tensor *y, const char *want) {
    lower_and_compare(g, y, BYTES, 0);
    assert_census(g, want);
}

Test(integers, clips_become_bounds) {
    fv_tensor *x = stem();
    x = rounded(fv_clip(g, x, scalar(g, -0.3), scalar(g, 0.4)), 1.0 / 64);
    fv_tensor *y = rounded(fv_relu(g, rounded(conv(x), 1.0 / 32)), 1.0 / 32);
    y = rounded(fv_clip(g, fv_add(g, x, y), scalar(g, 0.1), scalar(g, 0.5)), 1.0 / 16);
    assert_lowers(y, "DequantizeLinear QuantizeLinear Transpose*2 fused.IntegerAdd fused.IntegerConv*2");
}

Test(integers, pools_joins_and_views_take_the_bytes) {
    fv_tensor *x = rounded(stem(), 1.0 / 32);
    fv_tensor *y = fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
    y = rounded(fv_concat(g, 1, FV_INPUTS(x, rounded(y, 1.0 / 32))), 1.0 / 32);
    y = rounded(fv_flatten(g, rounded(conv(y), 1.0 / 8), 1), 1.0 / 8);
    assert_lowers(rounded(fv_matmul(g, y, weights(FV_SHAPE(960, 3))), 1),
                  "Concat DequantizeLinear Flatten QuantizeLinear Transpose*2 fused.IntegerConv*2 fused.IntegerGemm "
                  "fused.MaxPool");
}

Test(integers, a_join_takes_the_bytes_however_many_inputs_it_has) {
    fv_tensor *x = rounded(stem(), 1.0 / 32), *parts[40];
    for (size_t i = 0; i < FV_COUNT(parts); i++) parts[i] = x;
    x = rounded(fv_concat(g, 1, FV_COUNT(parts), parts), 1.0 / 32);
    assert_lowers(rounded(conv(x), 1), "Concat DequantizeLinear QuantizeLinear Transpose*2 fused.IntegerConv*2");
}

Test(integers, another_encoding_changes_in_one_step) {
    fv_tensor *x = rounded(stem(), 1.0 / 32);
    x = rounded(fv_concat(g, 1, FV_INPUTS(x, rounded(conv(x), 1.0 / 16))), 1.0 / 16);
    assert_lowers(rounded(conv(x), 1.0 / 4),
                  "Concat DequantizeLinear QuantizeLinear Transpose*2 fused.IntegerAdd fused.IntegerConv*3");
}

Test(integers, upsampling_by_blocks_stays_8_bit) {
    fv_tensor *x = rounded(stem(), 1.0 / 32);
    fv_tensor *scales = literal(g, FV_F32, FV_SHAPE(3), ELEMENTS(0.125, 0.0625, 0.03125));
    fv_tensor *w = fv_dequantize_linear(g, random_constant(g, &seed, FV_I8, FV_SHAPE(20, 3, 2, 2)), scales, NULL, NULL);
    fv_tensor *units = literal(g, FV_F32, FV_SHAPE(3), ELEMENTS(0.125 / 32, 0.0625 / 32, 0.03125 / 32));
    fv_tensor *bias = fv_dequantize_linear(g, literal(g, FV_I32, FV_SHAPE(3), ELEMENTS(300, -200, 900)), units, NULL,
                                           FV_ATTRS(quantize, .axis = 0));
    x = rounded(fv_conv_transpose_with(g, x, w, bias, FV_ATTRS(conv_transpose, .strides = FV_INTS(2, 2))), 1.0 / 8);
    assert_lowers(rounded(conv(x), 1.0 / 4),
                  "DequantizeLinear QuantizeLinear Reshape*2 Transpose*3 fused.IntegerConv*3");
}

/* Exporters keep one copy of equal constants, and a quantiser gives it the scale of its first reader. */
Test(integers, layers_may_share_a_bias_of_zeros) {
    fv_tensor *x = rounded(stem(), 1.0 / 32);
    fv_tensor *bias =
        fv_dequantize_linear(g, literal(g, FV_I32, FV_SHAPE(2), ELEMENTS(0, 0)), scalar(g, 0.3), NULL, NULL);
    x = rounded(fv_conv_with(g, x, weights(FV_SHAPE(2, 20, 1, 1)), bias, NULL), 1.0 / 8);
    assert_lowers(rounded(fv_conv_with(g, x, weights(FV_SHAPE(2, 2, 1, 1)), fv_identity(g, bias), NULL), 1.0 / 4),
                  "DequantizeLinear QuantizeLinear Transpose*2 fused.IntegerConv*3");
}

Test(integers, means_are_exact_sums) {
    fv_tensor *x = rounded(stem(), 1.0 / 32);
    x = fv_average_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(1, 2)));
    x = fv_average_pool(g, rounded(x, 1.0 / 32), FV_ATTRS(pool, .kernel_shape = FV_INTS(4, 2)));
    assert_lowers(rounded(fv_global_average_pool(g, rounded(x, 1.0 / 32)), 1.0 / 32),
                  "DequantizeLinear*2 Mul QuantizeLinear*2 ReduceSum Reshape Transpose fused.IntegerConv*3");
}
