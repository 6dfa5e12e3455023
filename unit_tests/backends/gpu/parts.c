/* Concat, Split and Slice take no step where the kernels around them can work inside the whole. */
#include "cases.h"

static fv_tensor *layer(fv_graph *g, fv_tensor *x, int64_t filters) {
    return fv_relu(g,
                   fv_conv(g, x, filters, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 2), .pads = FV_INTS(0, 1, 0, 0))));
}

static void split(fv_graph *g, fv_tensor *x, int64_t axis, fv_tensor *halves[2]) {
    const int64_t half = fv_tensor_shape(x)->dims[axis] / 2;
    cr_assert(fv_split(g, x, axis, &(fv_ints)FV_INTS(half, half), halves));
}

static void check(fv_graph *g, int copies) {
    uint64_t seed = 3;
    randomize_weights(g, &seed);
    cr_assert_eq(count_steps(g, FV_FP32, "Concat") + count_steps(g, FV_FP32, "Split") +
                     count_steps(g, FV_FP32, "Slice") + count_steps(g, FV_FP32, "gpu.Copy"),
                 copies);
    if (!strstr(fv_backend_device_name(tested_backend(), 0), "llvmpipe") && strcmp(tested_backend(), "opencl") != 0)
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .precision = FV_FP16), 5e-3);
    check_cases(g, 1e-5);
}

Test(parts, of_a_dense_block_lie_in_each_other) {
    fv_graph *g = fv_graph_create();
    fv_tensor *a = layer(g, given(g, FV_F32, FV_SHAPE(2, 8, 5, 6)), 8), *b = layer(g, a, 8);
    fv_tensor *c = layer(g, fv_tanh(g, fv_concat(g, 1, FV_INPUTS(a, b))), 8);
    expect(g, layer(g, fv_tanh(g, fv_concat(g, 1, FV_INPUTS(a, b, c))), 8));
    check(g, 0);
}

Test(parts, of_a_split_feed_a_gate_a_pool_and_a_residual) {
    fv_graph *g = fv_graph_create();
    fv_tensor *halves[2];
    split(g, fv_tanh(g, layer(g, given(g, FV_F32, FV_SHAPE(2, 8, 5, 6)), 16)), 1, halves);
    fv_tensor *pooled =
        fv_max_pool(g, halves[0], FV_ATTRS(pool, .kernel_shape = FV_INTS(1, 2), .pads = FV_INTS(0, 1, 0, 0)));
    fv_tensor *gated = fv_mul(g, halves[0], fv_sigmoid(g, halves[1]));
    expect(g, layer(g, fv_add(g, fv_add(g, layer(g, gated, 8), halves[1]), pooled), 8));
    check(g, 0);
}

/* The graph's input has to be brought in, and a result needs memory of its own. */
Test(parts, that_cannot_stay_are_copied_alone) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(1, 5, 7)), *halves[2];
    uint64_t seed = 5;
    fv_tensor *y = fv_matmul(g, x, random_constant(g, &seed, FV_F32, FV_SHAPE(7, 3)));
    expect(g, fv_concat(g, 2, FV_INPUTS(x, y)));
    split(g, given(g, FV_F32, FV_SHAPE(6, 7)), 0, halves);
    expect(g, halves[0]);
    expect(g, fv_matmul(g, halves[1], random_constant(g, &seed, FV_F32, FV_SHAPE(7, 3))));
    check(g, 2);
}
