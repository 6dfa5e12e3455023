/* Layers that are given another form before they are lowered. */
#include "cases.h"

static fv_tensor *enlarged(fv_graph *g, const fv_floats *scales, const fv_resize_attrs *attrs) {
    const fv_conv_attrs *window = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 2), .pads = FV_INTS(1, 0, 2, 1));
    return fv_conv(g, fv_resize(g, given(g, FV_F32, FV_SHAPE(2, 5, 6, 7)), scales, attrs), 6, window);
}

Test(layers, a_convolution_takes_in_only_plain_repeats) {
    uint64_t seed = 1;
    const fv_floats whole = FV_FLOATS(1, 1, 2, 1), more = FV_FLOATS(1, 1, 1, 3), broken = FV_FLOATS(1, 1, 2, 1.5F);
    fv_graph *g = fv_graph_create();
    expect(g, enlarged(g, &whole,
                       FV_ATTRS(resize, .coordinate_transformation_mode = FV_ASYMMETRIC, .nearest_mode = FV_FLOOR)));
    expect(g, enlarged(g, &more, NULL));
    expect(g, enlarged(g, &whole,
                       FV_ATTRS(resize, .coordinate_transformation_mode = FV_ASYMMETRIC, .nearest_mode = FV_CEIL)));
    expect(g, enlarged(g, &broken, NULL));
    randomize_weights(g, &seed);
    cr_assert_eq(count_steps(g, FV_FP32, "Resize"), 2);
    check_cases(g, 1e-5);
}

Test(layers, attention_with_a_mask_for_each_window_is_one_step) {
    uint64_t seed = 1;
    const fv_shape *heads = FV_SHAPE(6, 2, 9, 8);
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_matmul(g, given(g, FV_F32, heads), given(g, FV_F32, FV_SHAPE(6, 2, 8, 9)));
    y = fv_reshape(g, fv_add(g, y, random_constant(g, &seed, FV_F32, FV_SHAPE(2, 9, 9))), FV_SHAPE(2, 3, 2, 9, 9));
    y = fv_reshape(g, fv_add(g, y, random_constant(g, &seed, FV_F32, FV_SHAPE(3, 1, 9, 9))), FV_SHAPE(6, 2, 9, 9));
    expect(g, fv_matmul(g, fv_softmax(g, y, NULL), given(g, FV_F32, heads)));
    cr_assert_eq(count_steps(g, FV_FP32, "ttention"), 1);
    check_cases(g, 1e-5);
}

/* In place where there are cooperative matrices and whole octets, and otherwise through a copy. */
Test(layers, convolutions_read_the_parts_of_a_concat) {
    uint64_t seed = 1;
    const fv_conv_attrs *nhwc =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 1), .pads = FV_INTS(1, 0, 0, 0), .layout = FV_NHWC);
    fv_graph *g = fv_graph_create();
    fv_tensor *a = given(g, FV_F32, FV_SHAPE(2, 5, 9, 16)), *b = given(g, FV_F32, FV_SHAPE(2, 5, 9, 8));
    fv_tensor *c = given(g, FV_F32, FV_SHAPE(2, 5, 9, 24)), *odd = given(g, FV_F32, FV_SHAPE(2, 5, 9, 3));
    expect(g, fv_conv(g, fv_concat(g, 3, FV_INPUTS(a, b, c, a, b)), 7, nhwc));
    expect(g, fv_conv(g, fv_concat(g, 3, FV_INPUTS(c, b)), 7,
                      FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1), .layout = FV_NHWC)));
    expect(g, fv_conv(g, fv_concat(g, 3, FV_INPUTS(b, odd, b)), 7, nhwc));
    randomize_weights(g, &seed);
    if (count_steps(g, FV_FP32, "matrix") > 0) cr_assert_eq(count_steps(g, FV_FP32, "Concat"), 0);
    check_scaled(g, SCALES(1e30F), 1e-5);
    check_cases(g, 1e-5);
}

Test(layers, float16_products_take_a_bias_near_zero) {
    uint64_t seed = 1;
    if (strcmp(tested_backend(), "opencl") == 0) cr_skip_test("it may lack fp16");
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_matmul(g, given(g, FV_F32, FV_SHAPE(5, 8)), random_constant(g, &seed, FV_F32, FV_SHAPE(8, 2)));
    expect(g,
           fv_relu(g, fv_add(g, y, fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(2), ((float[]){1e-6F, -2e-6F}))))));
    cr_assert_eq(count_steps(g, FV_FP16, ""), 1);
    fv_graph_destroy(g);
}
