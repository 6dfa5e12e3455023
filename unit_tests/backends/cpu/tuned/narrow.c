/* Products that read their weights as they are stored, and layers in bfloat16. */
#include "tuned.h"

#include <stdlib.h>

TUNED_SUITE(narrow);

static const int64_t row_counts[] = {1, 2, 3, 7, 20};

static fv_tensor *integers(fv_dtype dtype, const fv_shape *shape) {
    const fv_array values = random_array(&seed, FV_U8, shape);
    for (int64_t i = 0; i < fv_shape_count(shape); i++) fv_store_integer(values.data, dtype, i, between(0, 255));
    fv_tensor *constant = fv_constant(g, NULL, FV_ARRAY(dtype, shape, values.data));
    free(values.data);
    return constant;
}

/* With an epilogue, and with weights that are [columns, depth] if `transposed`. */
static fv_tensor *product(int64_t rows, fv_tensor *matrix, bool transposed) {
    const int64_t *dims = fv_tensor_shape(matrix)->dims, columns = dims[!transposed];
    fv_tensor *x = input(FV_SHAPE(rows, dims[transposed]));
    fv_tensor *y = fv_matmul(g, x, transposed ? fv_transpose(g, matrix, NULL) : matrix);
    return fv_relu(g, fv_add(g, fv_add(g, y, weights(FV_SHAPE(columns))), input(FV_SHAPE(rows, columns))));
}

Test(narrow, integers_in_blocks) {
    static const fv_dtype types[] = {FV_U4, FV_I4, FV_I8, FV_U8, FV_I2};
    for (size_t i = 0; i < 2 * FV_COUNT(types); i++) {
        const fv_dtype dtype = types[i / 2];
        const int64_t transposed = (int64_t)i % 2, block = 8 * between(1, 4);
        fv_shape shape = *FV_SHAPE(between(2, 90), between(2, 90)), blocks = shape;
        blocks.dims[transposed] = fv_ceil_div(shape.dims[transposed], block);
        fv_tensor *matrix =
            fv_dequantize_linear(g, integers(dtype, &shape), weights(&blocks), i % 3 ? integers(dtype, &blocks) : NULL,
                                 FV_ATTRS(quantize, .axis = transposed, .block_size = block));
        check(product(row_counts[i % FV_COUNT(row_counts)], matrix, transposed),
              fv_dtype_bits(dtype) == 8 ? "bytes" : "nibbles");
    }
}

Test(narrow, one_scale_for_each_column_or_for_all) {
    const fv_shape *shape = FV_SHAPE(37, 70);
    check(product(1, fv_dequantize_linear(g, integers(FV_I8, shape), weights(FV_SHAPE(70)), NULL, NULL), false),
          "bytes");
    fv_tensor *zero = integers(FV_U4, FV_SCALAR);
    check(product(20, fv_dequantize_linear(g, integers(FV_U4, shape), weights(FV_SCALAR), zero, NULL), true),
          "nibbles");
    check(product(3, fv_dequantize_linear(g, integers(FV_I8, shape), weights(FV_SHAPE(70)), NULL, NULL), true),
          "!bytes");
}

Test(narrow, halves) {
    for (size_t i = 0; i < FV_COUNT(row_counts); i++) {
        fv_tensor *stored =
            random_constant(g, &seed, i % 2 ? FV_BF16 : FV_F16, FV_SHAPE(between(1, 90), between(1, 90)));
        check(product(row_counts[i], fv_cast(g, stored, FV_F32), i % 3 == 0), "halves");
    }
}

static uint64_t packed_bytes(const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    const uint64_t bytes = fv_plan_report(plan)->weight_bytes;
    fv_plan_destroy(plan);
    return bytes;
}

Test(narrow, a_half_precision_model_keeps_its_weights_small) {
    fv_tensor *x = input_of(FV_F16, FV_SHAPE(200, 128));
    fv_tensor *y = fv_matmul(g, x, random_constant(g, &seed, FV_F16, FV_SHAPE(128, 64)));
    fv_output(g, "y", fv_mul(g, y, fv_constant_scalar(g, FV_F16, 0.5)));
    cr_assert_eq(packed_bytes(NULL), 128 * 64 * 2);
    assert_matches_reference(g, FV_OPTIONS(.memory = 24 << 10), 1e-2);
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(50, 24)), 1e-2);
}

Test(narrow, open_extents_do_not_widen_the_weights) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(-1, 256));
    fv_tensor *wide = fv_dequantize_linear(g, bytes(FV_I8, FV_SHAPE(256, 256)), scalar(0.5), NULL, NULL);
    fv_output(g, "y", fv_matmul(g, x, wide));
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(3, 256))));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_lt(fv_plan_report(plan)->resident_weight_bytes, (uint64_t)3 * 256 * 256);
    fv_plan_destroy(plan);
}

/* Small integers are exact in bfloat16, and so are their sums in float32. */
static fv_tensor *whole_numbers(fv_tensor *x) {
    return fv_apply(g, "Round", NULL, FV_INPUTS(fv_mul(g, x, fv_constant_scalar(g, FV_F32, 9))));
}

Test(narrow, bfloat16_layers) {
    const fv_options *options = FV_OPTIONS(.precision = FV_BFLOAT16, .threads = 3);
    fv_tensor *x = whole_numbers(input(FV_SHAPE(2, 33, 9, 11)));
    fv_tensor *filters = whole_numbers(random_constant(g, &seed, FV_F32, FV_SHAPE(120, 33, 3, 3)));
    fv_output(g, "strided",
              fv_conv_with(g, x, filters, NULL, FV_ATTRS(conv, .strides = FV_INTS(2, 2), .pads = FV_INTS(1, 0, 1, 1))));
    fv_tensor *matrix = whole_numbers(random_constant(g, &seed, FV_F32, FV_SHAPE(11, 70)));
    fv_output(g, "product", fv_relu(g, fv_matmul(g, x, matrix)));

    fv_plan *plan = NULL;
    if (fv_compile(g, options, &plan)) {
        cr_assert(strstr(fv_last_error(), "bf16 needs a processor with AVX-512 BF16"), "%s", fv_last_error());
        cr_skip_test("%s", fv_last_error());
    }
    fv_plan_destroy(plan);
    cr_assert_lt(packed_bytes(options), packed_bytes(NULL) * 2 / 3);
    assert_matches_reference(g, options, 0);
    fv_output(g, "rounded",
              fv_gemm(g, input(FV_SHAPE(13, 64)), weights(FV_SHAPE(20, 64)), NULL, FV_ATTRS(gemm, .transB = 1)));
    assert_matches_reference(g, options, 1e-2);
}
