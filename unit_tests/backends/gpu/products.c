/* Shapes that reach each path of the GPU product kernels, on the backend that FOVEA_TEST_BACKEND names. */
#include "cases.h"

#include <math.h>

/* Tiles are chosen by device, so `kernel` is expected only of lavapipe, which is the same everywhere.
 * Half precision has kernels of its own only on other devices. */
static void check(fv_graph *graph, fv_tensor *y, const char *kernel) {
    uint64_t seed = 7;
    fv_output(graph, "y", y);
    assert_ok(fv_graph_status(graph));
    randomize_weights(graph, &seed);
    const bool half = fv_tensor_dtype(y) == FV_F16;
    assert_matches_reference(graph, FV_OPTIONS(.backend = tested_backend()), half ? 3e-3 : 2e-5);
    if (strcmp(tested_backend(), "emulated") == 0)
        assert_matches_reference(graph, FV_OPTIONS(.backend = "emulated", .precision = FV_FP16), 5e-3);
    if (strcmp(tested_backend(), "vulkan") == 0) {
        const bool lavapipe = strstr(fv_backend_device_name("vulkan", 0), "llvmpipe") != NULL;
        if (lavapipe) cr_assert(count_steps(graph, FV_FP32, kernel), "no step runs '%s'", kernel);
        if (!lavapipe || half)
            assert_matches_reference(graph, FV_OPTIONS(.backend = "vulkan", .precision = FV_FP16), 5e-3);
    }
    fv_graph_destroy(graph);
}

static fv_tensor *input(fv_graph *graph, const fv_shape *shape) { return fv_input(graph, NULL, FV_F32, shape); }

#define SAME_3X3 .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1)

Test(products, winograd_with_ragged_patches_and_a_whole_epilogue) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_conv(g, input(g, FV_SHAPE(2, 16, 31, 30)), 62,
                           FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(0, 2, 1, 1)));
    y = fv_add(g, y, input(g, FV_SHAPE(2, 62, 30, 31)));
    check(g, fv_prelu(g, y, fv_producer(g, NULL, FV_F32, FV_SHAPE(62, 1, 1))), "winograd");
}

Test(products, winograd_split_along_the_channels) {
    fv_graph *g = fv_graph_create();
    check(g, fv_relu(g, fv_conv(g, input(g, FV_SHAPE(1, 136, 16, 15)), 32, FV_ATTRS(conv, SAME_3X3))), "split");
}

Test(products, three_channel_stem) {
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(7, 7), .strides = FV_INTS(2, 2), .pads = FV_INTS(3, 3, 3, 3));
    check(g, fv_relu(g, fv_conv(g, input(g, FV_SHAPE(1, 3, 45, 47)), 64, attrs)), "product");
}

Test(products, grouped_dilated_volume_with_run_time_filters) {
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs = FV_ATTRS(conv, .group = 3, .strides = FV_INTS(2, 1, 2), .dilations = FV_INTS(1, 2, 1),
                                          .pads = FV_INTS(1, 0, 2, 0, 1, 1));
    fv_tensor *x = input(g, FV_SHAPE(2, 15, 5, 7, 6));
    check(g, fv_conv_with(g, x, input(g, FV_SHAPE(21, 5, 2, 3, 3)), input(g, FV_SHAPE(21)), attrs), "product");
}

Test(products, depthwise_unrolled_and_with_a_multiplier) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_conv_depthwise(g, input(g, FV_SHAPE(2, 12, 9, 11)),
                                     FV_ATTRS(conv_depthwise, SAME_3X3, .strides = FV_INTS(2, 1)));
    y = fv_conv_depthwise(g, y, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(2, 4), .multiplier = 3));
    check(g, y, "depthwise");
}

Test(products, transposed_with_overlap_crop_and_groups) {
    fv_graph *g = fv_graph_create();
    const fv_conv_transpose_attrs *attrs =
        FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(4, 3), .strides = FV_INTS(2, 3), .dilations = FV_INTS(1, 2),
                 .pads = FV_INTS(1, 4, 2, 0), .output_padding = FV_INTS(1, 2), .group = 2);
    check(g, fv_relu(g, fv_conv_transpose(g, input(g, FV_SHAPE(2, 10, 6, 5)), 14, attrs)), "product");
}

Test(products, one_row_split_along_a_long_depth) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_matmul(g, input(g, FV_SHAPE(1, 3001)), fv_producer(g, NULL, FV_F32, FV_SHAPE(3001, 10)));
    check(g, fv_add(g, y, fv_producer(g, NULL, FV_F32, FV_SHAPE(10))), "split");
}

Test(products, large_tiles_with_a_residual_after_the_activation) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = input(g, FV_SHAPE(500, 124));
    fv_tensor *y = fv_gelu(g, fv_matmul(g, x, fv_producer(g, NULL, FV_F32, FV_SHAPE(124, 124))), NULL);
    check(g, fv_add(g, y, x), "product 64x64");
}

Test(products, stacks_that_broadcast_both_ways) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_matmul(g, input(g, FV_SHAPE(2, 1, 3, 2, 5, 7)), input(g, FV_SHAPE(4, 3, 1, 7, 9)));
    check(g, y, "product");
}

Test(products, float16_tensors) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, NULL, FV_F16, FV_SHAPE(1, 8, 9, 10));
    check(g, fv_conv(g, x, 10, FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 3))), "product");
}

static fv_tensor *attention(fv_graph *g, int64_t queries, int64_t keys, int64_t depth) {
    fv_tensor *q = fv_transpose(g, input(g, FV_SHAPE(2, queries, 3, depth)), FV_AXES(0, 2, 1, 3));
    fv_tensor *k = fv_transpose(g, input(g, FV_SHAPE(2, keys, 3, depth)), FV_AXES(0, 2, 3, 1));
    fv_tensor *v = fv_transpose(g, input(g, FV_SHAPE(2, keys, 3, depth)), FV_AXES(0, 2, 1, 3));
    fv_tensor *scores = fv_mul(g, fv_matmul(g, q, k), fv_constant_scalar(g, FV_F32, 3 / sqrt((double)depth)));
    fv_tensor *weights = fv_softmax(g, fv_add(g, scores, input(g, FV_SHAPE(2, 1, queries, keys))), NULL);
    return fv_transpose(g, fv_matmul(g, weights, v), FV_AXES(0, 2, 1, 3));
}

static void check_attention(int64_t queries, int64_t keys, int64_t depth) {
    fv_graph *g = fv_graph_create();
    check(g, attention(g, queries, keys, depth), "ttention");
}

Test(products, attention_over_several_steps_of_keys) { check_attention(11, 150, 20); }

Test(products, attention_in_whole_vectors) { check_attention(37, 150, 24); }

/* The scales are those of the queries, the keys, the values and the mask. */
Test(products, attention_in_the_whole_range) {
    fv_graph *g = fv_graph_create();
    expect(g, attention(g, 5, 150, 24));
    check_scaled(g, SCALES(1e-37F, 1e20F, 1e-32F, 1), 2e-5); /* a device may flush subnormal results */
    check_scaled(g, SCALES(1e-37F, 2e36F, 1, 1), 2e-5);
    check_scaled(g, SCALES(0.5F, 0.5F, 1e30F, 1), 2e-5);
    check_scaled(g, SCALES(1e15F, 1e15F, 1, 1), 2e-5);
    fv_graph_destroy(g);
}

Test(products, attention_deeper_than_a_workgroup) { check_attention(9, 67, 133); }

/* Three blocks of the keys, as a budget would cut them. */
Test(products, attention_by_steps) {
    const int64_t depth = 24;
    static const int64_t ends[] = {0, 70, 75, 150};
    fv_graph *g = fv_graph_create();
    fv_tensor *inputs[] = {input(g, FV_SHAPE(2, 19, 3, depth)), input(g, FV_SHAPE(2, 150, 3, depth)),
                           input(g, FV_SHAPE(2, 150, 3, depth)), input(g, FV_SHAPE(19, 150)), NULL};
    for (size_t i = 1; i < FV_COUNT(ends); i++) {
        const struct {
            size_t struct_size;
            int64_t begin, end;
        } block = {sizeof block, ends[i - 1], ends[i]};
        inputs[4] = fv_apply(g, "AttentionStep", &block, FV_COUNT(inputs), inputs);
    }
    expect(g, inputs[4]);
    cr_assert_eq(count_steps(g, FV_FP32, ""), 3);
    check_scaled(g, SCALES(0.3F, 0.3F, 1e30F, 1), 2e-5);
    check_cases(g, 2e-5);
}

Test(products, patches_of_an_image_with_three_channels) {
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 4), .strides = FV_INTS(2, 4), .pads = FV_INTS(1, 0, 0, 0));
    check(g, fv_conv(g, input(g, FV_SHAPE(2, 3, 9, 12)), 16, attrs), "product");
}

/* The rows have a mean of several deviations, and in the second sample none at all. */
Test(products, take_the_normalisation_before_them) {
    uint64_t seed = 7;
    fv_graph *g = fv_graph_create();
    float spreads[] = {0.5F, 0};
    fv_tensor *x =
        fv_mul(g, input(g, FV_SHAPE(2, 37, 72)), fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(2, 1, 1), spreads)));
    x = fv_tanh(g, fv_add(g, x, fv_constant_scalar(g, FV_F32, 0.75)));
    fv_tensor *scale = random_constant(g, &seed, FV_F32, FV_SHAPE(72)),
              *shift = random_constant(g, &seed, FV_F32, FV_SHAPE(72));
    fv_tensor *rows = fv_apply(g, "LayerNormalization", NULL, FV_INPUTS(x, scale, shift));
    for (int i = 0; i < 2; i++) expect(g, fv_matmul(g, rows, random_constant(g, &seed, FV_F32, FV_SHAPE(72, 20))));
    expect(g, fv_matmul(g, fv_apply(g, "RMSNormalization", NULL, FV_INPUTS(x, scale)),
                        random_constant(g, &seed, FV_F32, FV_SHAPE(72, 20))));
    if (strcmp(tested_backend(), "opencl") == 0 || !count_steps(g, FV_FP16, "matrix")) {
        fv_graph_destroy(g);
        cr_skip_test("the device has no matrices");
    }
    cr_assert_eq(count_steps(g, FV_FP16, "Normalization"), 0);
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .precision = FV_FP16), 5e-3);
    fv_graph_destroy(g);
}
