#include "tuned.h"

TUNED_SUITE(tuned_integer);

/* Powers of two, with which float arithmetic is exact too. */
static fv_tensor *scales(int64_t count, float largest) {
    float values[128];
    for (int64_t i = 0; i < count; i++) values[i] = largest / (float)(1 << i % 3);
    return fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(count), values));
}

Test(tuned_integer, convolutions) {
    for (int round = 0; round < 16; round++) {
        fv_dtype x_type = byte_type(round), w_type = byte_type(round / 2);
        int64_t groups = round % 3 ? 1 : 2, channels = between(1, 19), filters = groups * between(1, 40),
                edge = between(1, 3);
        const fv_conv_attrs *attrs = FV_ATTRS(conv, .group = groups, .strides = FV_INTS(1, between(1, 2)),
                                              .pads = FV_INTS(edge / 2, 0, 0, edge / 2));
        const fv_shape *w_shape = FV_SHAPE(filters, channels, edge, edge);
        fv_tensor *x = input_of(x_type, FV_SHAPE(1, groups * channels, 5, between(3, 9))),
                  *x_zero = bytes(x_type, FV_SCALAR);
        fv_tensor *w = round % 5 ? bytes(w_type, w_shape) : input_of(w_type, w_shape),
                  *w_zero = bytes(w_type, FV_SHAPE(filters));
        if (round < 4) {
            check(fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, x_zero, w_zero)), "IntegerConv");
            continue;
        }
        check(fv_apply(g, "QLinearConv", attrs,
                       FV_INPUTS(x, scalar(0.03), x_zero, w, scales(filters, 0.02F), w_zero, scalar(0.7),
                                 bytes(x_type, FV_SCALAR), random_constant(g, &seed, FV_I32, FV_SHAPE(filters)))),
              "IntegerConv");
    }
}

Test(tuned_integer, winograd_is_exact) {
    for (int round = 0; round < 4; round++) {
        int64_t channels = between(60, 70), filters = between(50, 90);
        fv_dtype x_type = byte_type(round), w_type = byte_type(round / 2);
        fv_tensor *x = input_of(x_type, FV_SHAPE(1, channels, between(13, 15), between(13, 15))),
                  *x_zero = bytes(x_type, FV_SCALAR);
        fv_tensor *w = bytes(w_type, FV_SHAPE(filters, channels, 3, 3)), *w_zero = bytes(w_type, FV_SHAPE(filters));
        const fv_conv_attrs *attrs = FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 2));
        check(round < 2
                  ? fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, x_zero, w_zero))
                  : fv_apply(g, "QLinearConv", attrs,
                             FV_INPUTS(x, scalar(0.03), x_zero, w, scales(filters, 0.02F), w_zero, scalar(9), x_zero)),
              "winograd");
    }
}

/* With weights whose zero point is the middle of their type. */
Test(tuned_integer, symmetric_weights) {
    for (int round = 0; round < 24; round++) {
        const fv_dtype x_type = byte_type(round), w_type = byte_type(round / 2);
        const int64_t groups = round % 5 ? 1 : 3, edge = round % 3 ? between(1, 3) : 1,
                      filters = groups * between(1, 120 / groups);
        const int64_t channels = round % 4 < 2 ? 4 * between(1, 5) : between(2, 19),
                      pad = round % 3 ? between(0, 2) : 0;
        const fv_conv_attrs *attrs =
            FV_ATTRS(conv, .group = groups, .strides = FV_INTS(1, round % 3 ? between(1, 3) : 1),
                     .dilations = FV_INTS(between(1, 2), between(1, 2)), .pads = FV_INTS(pad, pad, 0, pad));
        fv_tensor *x = input_of(x_type, FV_SHAPE(2, groups * channels, 5, between(5, 13))),
                  *x_zero = bytes(x_type, FV_SCALAR);
        fv_tensor *w = bytes(w_type, FV_SHAPE(filters, channels, edge, edge));
        fv_tensor *w_zero = fv_constant_scalar(g, w_type, w_type == FV_U8 ? 128 : 0);
        check(round < 4
                  ? fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, x_zero, w_zero))
                  : fv_apply(g, "QLinearConv", attrs,
                             FV_INPUTS(x, scalar(0.03), x_zero, w, round % 7 ? scales(filters, 0.02F) : scalar(0.01),
                                       w_zero, scalar(0.7), bytes(x_type, FV_SCALAR),
                                       random_constant(g, &seed, FV_I32, FV_SHAPE(filters)))),
              "IntegerConv");
    }
}

/* Lines are long enough to have inner batches, and a zero point of 0 lets padding be skipped. */
Test(tuned_integer, runs_of_many_channels) {
    for (int round = 0; round < 6; round++) {
        const int64_t groups = 1 + (round == 3), channels = 4 * between(8, 10), edge = round == 4 ? 1 : 3;
        const fv_conv_attrs *attrs = FV_ATTRS(conv, .group = groups, .strides = FV_INTS(2, 1 + round % 2),
                                              .dilations = FV_INTS(1, 1 + (round == 2)), .pads = FV_INTS(1, 1, 2, 0));
        fv_tensor *x = input_of(FV_U8, FV_SHAPE(1, groups * channels, 5, round < 2 ? 210 : between(7, 20)));
        fv_tensor *w = bytes(FV_I8, FV_SHAPE(groups * (round < 2 ? 3 : between(20, 70)), channels, edge, edge));
        check(fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, fv_constant_scalar(g, FV_U8, round % 3 ? 0 : 77))),
              "IntegerConv");
    }
}

Test(tuned_integer, depthwise_is_exact) {
    for (int round = 0; round < 8; round++) {
        int64_t channels = between(2, 40), edge = round % 4 * 2 + 1;
        fv_dtype x_type = byte_type(round), w_type = byte_type(round / 2);
        fv_tensor *x = input_of(x_type, FV_SHAPE(2, channels, 7, between(7, 30))), *x_zero = bytes(x_type, FV_SCALAR);
        fv_tensor *w = bytes(w_type, FV_SHAPE(channels, 1, edge, edge)), *w_zero = bytes(w_type, FV_SHAPE(channels));
        const fv_conv_attrs *attrs =
            FV_ATTRS(conv, .group = channels, .strides = FV_INTS(1, between(1, 2)), .pads = FV_INTS(1, 1, 0, 2));
        check_within(round < 4 ? fv_apply(g, "ConvInteger", attrs, FV_INPUTS(x, w, x_zero, w_zero))
                               : fv_apply(g, "QLinearConv", attrs,
                                          FV_INPUTS(x, scalar(0.03125), x_zero, w, scales(channels, 0.03125F), w_zero,
                                                    scalar(1), x_zero)),
                     "depthwise", 0);
    }
}

Test(tuned_integer, casts_to_float) {
    static const fv_dtype types[] = {FV_U8, FV_I8, FV_I32};
    for (size_t i = 0; i < FV_COUNT(types); i++)
        check_within(fv_cast(g, input_of(types[i], FV_SHAPE(3, 701)), FV_F32), "Cast", 0);
}

Test(tuned_integer, dynamic_quantization) {
    for (int trial = 0; trial < 8; trial++) {
        fv_tensor *x = input(FV_SHAPE(between(1, trial < 6 ? 9 : 300), between(1, 999)));
        if (trial % 4) x = fv_mul(g, fv_relu(g, x), scalar(trial % 4 - 2)); /* of one sign, or all 0 */
        fv_tensor *y = fv_apply(g, "DynamicQuantizeLinear", NULL, FV_INPUTS(x));
        fv_output(g, "scale", fv_node_output(fv_tensor_node(y), 1));
        fv_output(g, "zero", fv_node_output(fv_tensor_node(y), 2));
        check_within(y, "DynamicQuantizeLinear", 0);
    }
}

Test(tuned_integer, products) {
    for (int round = 0; round < 8; round++) {
        fv_dtype a_type = byte_type(round), b_type = byte_type(round / 2);
        int64_t depth = between(1, 50);
        fv_tensor *a = input_of(a_type, FV_SHAPE(2, round + 1, depth)), *a_zero = bytes(a_type, FV_SCALAR);
        fv_tensor *b = bytes(b_type, FV_SHAPE(depth, between(1, 150))), *b_zero = bytes(b_type, FV_SCALAR);
        check(round < 4 ? fv_apply(g, "MatMulInteger", NULL, FV_INPUTS(a, b, a_zero, b_zero))
                        : fv_apply(g, "QLinearMatMul", NULL,
                                   FV_INPUTS(a, scalar(0.03), a_zero, b, scalar(0.01), b_zero, scalar(0.3),
                                             bytes(a_type, FV_SCALAR))),
              "IntegerGemm");
    }
}

Test(tuned_integer, products_without_weights) {
    for (int round = 0; round < 6; round++) {
        const int64_t depth = round ? between(1, 258) : 258, batch = 1 + round % 3;
        const fv_dtype a_type = byte_type(round), b_type = byte_type(round / 2);
        fv_tensor *a = input_of(a_type, FV_SHAPE(2, batch, 7, depth)),
                  *b = input_of(b_type, FV_SHAPE(batch, depth, 19));
        check(fv_apply(g, "QLinearMatMul", NULL,
                       FV_INPUTS(a, scalar(0.03), bytes(a_type, FV_SCALAR), b, scalar(0.01), bytes(b_type, FV_SCALAR),
                                 scalar(0.3), bytes(a_type, FV_SCALAR))),
              "");
    }
}

/* Far from their zero points, so that the sums pass 2^24. */
Test(tuned_integer, deep_products_without_weights_stay_exact) {
    fv_tensor *a = input_of(FV_U8, FV_SHAPE(2, 5, 2100)), *b = input_of(FV_U8, FV_SHAPE(2, 2100, 9));
    fv_tensor *zero = fv_constant_scalar(g, FV_U8, UINT8_MAX);
    fv_output(g, "y", fv_apply(g, "MatMulInteger", NULL, FV_INPUTS(a, b, zero, zero)));
    assert_matches_reference(g, NULL, 0);
}

Test(tuned_integer, fixed_point) {
    for (int round = 0; round < 8; round++) {
        int64_t channels = between(1, 9), filters = between(1, 30), shift = round ? 8 + 2 * round : 0;
        fv_tensor *x = input_of(FV_I8, round % 2 ? FV_SHAPE(1, 6, 7, channels) : FV_SHAPE(1, channels, 6, 7));
        const fv_fixed_point_conv_attrs *attrs =
            FV_ATTRS(fixed_point_conv, .layout = round % 2, .pads = FV_INTS(1, 0, 1, 1),
                     .signal_bias = between(-128, 128), .filter_bias = between(-9, 9), .output_bias = between(-20, 20),
                     .bit_shift = shift, .scale = (1 << shift >> 10) + 1);
        check(fv_fixed_point_conv(g, x, bytes(FV_I8, FV_SHAPE(filters, 3, 2, channels)),
                                  random_constant(g, &seed, FV_I32, FV_SHAPE(filters)), attrs),
              "IntegerConv");
    }
}

static fv_tensor *round_trip(fv_tensor *x, double scale, fv_dtype dtype) {
    fv_tensor *zero = fv_constant_scalar(g, dtype, dtype == FV_I8 ? -9 : 100);
    return fv_dequantize_linear(g, fv_quantize_linear(g, x, scalar(scale), zero, NULL), scalar(scale), zero, NULL);
}

static fv_tensor *dequantized(fv_tensor *values, float scale) {
    return fv_dequantize_linear(g, values, scales(fv_tensor_shape(values)->dims[0], scale), NULL,
                                FV_ATTRS(quantize, .axis = 0));
}

Test(tuned_integer, quantize_and_dequantize_pairs_fold) {
    for (int round = 0; round < 4; round++) {
        fv_dtype dtype = byte_type(round);
        fv_tensor *x = round_trip(input(FV_SHAPE(1, 10, 9, 13)), 1.0 / 64, dtype);
        fv_tensor *bias = dequantized(random_constant(g, &seed, FV_I32, FV_SHAPE(10)), 1.0F / 64 / 256);
        fv_tensor *y = fv_conv_with(g, x, dequantized(bytes(FV_I8, FV_SHAPE(10, 10, 3, 3)), 1.0F / 256), bias,
                                    FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)));
        y = round_trip(fv_add(g, x, round_trip(fv_relu(g, y), 1.0 / 32, dtype)), 1.0 / 16, dtype);
        y = fv_gemm(g, round_trip(fv_flatten(g, y, 3), 1.0 / 16, dtype),
                    dequantized(bytes(FV_I8, FV_SHAPE(5, 13)), 1.0F / 256), NULL, FV_ATTRS(gemm, .transB = 1));
        check_within(round_trip(y, 1.0 / 16, dtype), round < 2 ? "IntegerConv" : "IntegerAdd", 0);
    }
}
