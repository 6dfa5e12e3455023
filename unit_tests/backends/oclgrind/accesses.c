/* The kernels that share memory between threads, on tiny, ragged shapes, since Oclgrind interprets them slowly. */
#include "backends/gpu/cases.h"

static void check_layers(fv_graph *g) {
    uint64_t seed = 1;
    randomize_weights(g, &seed);
    check_cases(g, 1e-4);
}

Test(accesses, copies_and_lines) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(13, 15));
    expect(g, fv_transpose(g, x, NULL));
    expect(g, fv_pad(g, x, FV_AXES(1, 0, 0, 2), FV_ATTRS(pad, .mode = FV_PAD_REFLECT)));
    expect(g, fv_reduce_sum(g, x, NULL, NULL));
    expect(g, fv_arg_max(g, x, NULL));
    expect(g, fv_softmax(g, x, NULL));
    expect(g, fv_layer_norm(g, x, NULL));
    expect(g, fv_layer_norm(g, given(g, FV_F32, FV_SHAPE(2, 132)), NULL));
    check_layers(g);
}

Test(accesses, recurrent_layers) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_gru(g, given(g, FV_F32, FV_SHAPE(2, 1, 3)), FV_ATTRS(recurrent, .hidden_size = 5)));
    check_layers(g);
}

Test(accesses, integer_convolutions) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_fixed_point_conv(g, given(g, FV_I8, FV_SHAPE(1, 9, 2, 3)), given(g, FV_I8, FV_SHAPE(9, 2, 1, 9)), NULL,
                                  FV_ATTRS(fixed_point_conv, .pads = FV_INTS(1, 0, 0, 1), .scale = 1, .bit_shift = 8)));
    check_cases(g, 0);
}

Test(accesses, convolutions) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_conv(g, given(g, FV_F32, FV_SHAPE(1, 3, 4, 5)), 5,
                           FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 2), .pads = FV_INTS(1, 0, 0, 1)));
    y = fv_conv_depthwise(g, y, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1)));
    expect(g, fv_max_pool(g, y, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2))));
    check_layers(g);
}

Test(accesses, attention) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(1, 1, 5, 8));
    fv_tensor *scores = fv_matmul(g, x, fv_transpose(g, x, FV_AXES(0, 1, 3, 2)));
    expect(g, fv_matmul(g, fv_softmax(g, scores, NULL), x));
    check_cases(g, 1e-4);
}
