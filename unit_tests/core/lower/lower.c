/* What the lowering leaves of common blocks. */
#include "asking.h"

#define PLAIN ASKING()

static fv_graph *g;

static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(lower, .fini = destroy_graph);

static void assert_lowers(fv_tensor *y, fv_lowering asked, const char *want) {
    lower_and_compare(g, y, asked, asked.precision == FV_FP16 ? 1e-2 : 1e-4);
    assert_census(g, want);
}

static fv_tensor *stem(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(2, 3, 6, 8));
    return same_conv(g, x, 8, 3);
}

static fv_tensor *weights(const fv_shape *shape) { return fv_producer(g, NULL, FV_F32, shape); }

static fv_tensor *dense(fv_tensor *x, int64_t inputs, int64_t outputs) {
    return fv_add(g, fv_matmul(g, x, weights(FV_SHAPE(inputs, outputs))), weights(FV_SHAPE(outputs)));
}

Test(lower, fuses_norms_residuals_and_activations) {
    fv_tensor *x = stem();
    x = fv_prelu(g, x, weights(FV_SHAPE(8, 1, 1)));
    x = fv_relu(g, fv_add(g, x, fv_batch_norm(g, fv_named(g, "inner", same_conv(g, x, 8, 3)), NULL)));
    fv_tensor *y = same_conv(g, x, 8, 1);
    y = same_conv(g, fv_add(g, x, fv_mul(g, y, fv_sigmoid(g, y))), 4, 1);
    assert_lowers(fv_mul(g, fv_hard_sigmoid(g, y, NULL), y), PLAIN, "Transpose*2 fused.Conv*4");
    cr_assert(fv_node_is(fv_graph_find_node(g, "inner"), "fused.Conv"));
}

Test(lower, keeps_channels_last_through_squeeze_and_excite) {
    fv_tensor *x = stem();
    fv_tensor *gate = fv_sigmoid(g, same_conv(g, fv_global_average_pool(g, x), 8, 1));
    x = fv_mul(g, x, gate);
    gate = fv_reshape(g, fv_fc(g, fv_global_max_pool(g, x), 8, FV_FC_BIAS), FV_SHAPE(2, 8, 1, 1));
    assert_lowers(same_conv(g, fv_mul(g, gate, x), 4, 1), PLAIN,
                  "Mul*2 ReduceMax ReduceMean Transpose*2 fused.Conv*3 fused.Gemm");
}

Test(lower, keeps_channels_last_through_copies) {
    fv_tensor *x = stem();
    fv_tensor *y = fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2)));
    y = fv_resize(g, y, &(fv_floats)FV_FLOATS(1, 1, 2, 2), FV_ATTRS(resize, .mode = FV_LINEAR));
    y = fv_batch_norm(g, fv_concat(g, 1, FV_INPUTS(fv_slice(g, x, 1, 2, 5, 1), y)), NULL);
    y = fv_pad(g, y, FV_AXES(0, 0, 1, 1, 0, 0, 1, 1), FV_ATTRS(pad, .mode = FV_PAD_REFLECT));
    assert_lowers(same_conv(g, y, 4, 3), PLAIN,
                  "Add Concat Mul Pad Resize Slice Transpose*2 fused.Conv*2 fused.MaxPool");
}

Test(lower, keeps_channels_last_through_statistics) {
    fv_tensor *x = stem();
    assert_lowers(same_conv(g, fv_instance_norm(g, x, NULL), 4, 3), PLAIN,
                  "Add*2 Moments Mul*2 Reciprocal Sqrt Sub Transpose*2 fused.Conv*2");
}

Test(lower, keeps_channels_last_through_groups_spelled_as_instances) {
    fv_tensor *x = stem();
    x = fv_reshape(g, fv_instance_norm(g, fv_reshape(g, x, FV_SHAPE(2, 2, -1)), NULL), FV_SHAPE(2, 8, 6, 8));
    x = fv_add(g, fv_mul(g, x, weights(FV_SHAPE(8, 1, 1))), weights(FV_SHAPE(8, 1, 1)));
    assert_lowers(same_conv(g, x, 4, 3), PLAIN,
                  "Add*3 Expand*2 Moments*2 Mul*2 Reciprocal ReduceMean Reshape*5 Sqrt Sub Transpose*2 fused.Conv*2");
}

Test(lower, makes_one_transpose_of_a_shuffle) {
    fv_tensor *x = stem();
    x = fv_reshape(g, fv_transpose(g, fv_reshape(g, x, FV_SHAPE(2, 2, 4, 6, 8)), FV_AXES(0, 2, 1, 3, 4)),
                   FV_SHAPE(2, 8, 6, 8));
    x = same_conv(g, fv_relu(g, x), 12, 1);
    x = fv_depth_to_space(g, x, FV_ATTRS(depth_to_space, .blocksize = 2, .mode = FV_CRD));
    assert_lowers(x, PLAIN, "Relu Reshape*4 Transpose*3 fused.Conv*2");
}

Test(lower, cancels_the_permutes_of_convnext) {
    fv_tensor *x = stem();
    fv_tensor *y =
        fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(7, 7), .auto_pad = FV_SAME_UPPER));
    y = fv_layer_norm(g, fv_transpose(g, y, FV_AXES(0, 2, 3, 1)), NULL);
    y = fv_transpose(g, dense(fv_gelu(g, dense(y, 8, 32), NULL), 32, 8), FV_AXES(0, 3, 1, 2));
    assert_lowers(fv_add(g, x, fv_mul(g, weights(FV_SHAPE(8, 1, 1)), y)), PLAIN,
                  "LayerNormalization Transpose*2 fused.Conv*2 fused.Gemm*2");
}

static fv_tensor *attention(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(2, 5, 12)), *parts[3];
    fv_tensor *packed =
        fv_transpose(g, fv_reshape(g, dense(x, 12, 36), FV_SHAPE(2, 5, 3, 3, 4)), FV_AXES(2, 0, 3, 1, 4));
    for (int i = 0; i < 3; i++) parts[i] = fv_gather(g, packed, fv_constant_scalar(g, FV_I64, i), 0);
    fv_tensor *y = fv_matmul(g, fv_mul(g, parts[0], scalar(g, 0.5)), fv_transpose(g, parts[1], FV_AXES(0, 1, 3, 2)));
    y = fv_matmul(g, fv_softmax(g, fv_add(g, y, weights(FV_SHAPE(5, 5))), NULL), parts[2]);
    y = fv_reshape(g, fv_transpose(g, y, FV_AXES(0, 2, 1, 3)), FV_SHAPE(2, 5, 12));
    return fv_add(g, x, dense(y, 12, 12));
}

Test(lower, leaves_attention_without_copies) {
    assert_lowers(attention(), ASKING(.fusions = LAYERS | FV_FUSE_ATTENTION), "Reshape*4 fused.Attention fused.Gemm*4");
}

Test(lower, adds_the_two_masks_of_shifted_windows) {
    fv_tensor *q = start_graph(&g, FV_SHAPE(6, 2, 5, 4));
    fv_tensor *y = fv_add(g, fv_matmul(g, q, fv_transpose(g, q, FV_AXES(0, 1, 3, 2))), weights(FV_SHAPE(2, 5, 5)));
    y = fv_add(g, fv_reshape(g, y, FV_SHAPE(2, 3, 2, 5, 5)), weights(FV_SHAPE(3, 1, 5, 5)));
    y = fv_matmul(g, fv_softmax(g, fv_reshape(g, y, FV_SHAPE(6, 2, 5, 5)), NULL), q);
    assert_lowers(y, ASKING(.fusions = FV_FUSE_ATTENTION), "Transpose*4 fused.Attention");
}

Test(lower, casts_only_at_the_ends_in_half_precision) {
    fv_tensor *x = stem();
    x = fv_named(g, "last", same_conv(g, fv_add(g, fv_neg(g, x), weights(FV_SHAPE(8, 1, 1))), 4, 1));
    assert_lowers(x, ASKING(.precision = FV_FP16), "Add Cast*2 Neg Transpose*2 fused.Conv*2");
    const fv_node *last = fv_graph_find_node(g, "last");
    cr_assert_eq(fv_input_dtype(last, FV_FUSED_X), FV_F16);
    cr_assert_eq(fv_input_dtype(last, FV_FUSED_WEIGHTS), FV_F32);
    cr_assert_eq(fv_tensor_dtype(fv_graph_output(g, 0)), FV_F32);
}

Test(lower, lets_the_outer_products_read_and_write_float32) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(3, 4));
    assert_lowers(dense(fv_relu(g, dense(x, 4, 5)), 5, 2), ASKING(.precision = FV_FP16), "fused.Gemm*2");
    cr_assert_eq(fv_tensor_dtype(fv_graph_output(g, 0)), FV_F32);
}

Test(lower, joins_the_sources_of_a_convolution) {
    fv_tensor *x = stem(), *y = same_conv(g, x, 4, 3);
    y = same_conv(g, fv_concat(g, 1, FV_INPUTS(x, y)), 4, 3);
    y = same_conv(g, fv_concat(g, 1, FV_INPUTS(x, y, x)), 4, 3);
    y = same_conv(g, fv_concat(g, 2, FV_INPUTS(y, y)), 4, 3);
    assert_lowers(y, ASKING(.most_sources = 2), "Concat*2 Transpose*2 fused.Conv*5");
}

Test(lower, fuses_with_channels_first) {
    fv_tensor *x = stem(), *y = fv_batch_norm(g, same_conv(g, x, 8, 3), NULL);
    y = fv_prelu(g, fv_add(g, x, y), weights(FV_SHAPE(8, 1, 1)));
    y = fv_mul(g, same_conv(g, y, 8, 1), weights(FV_SHAPE(8))); /* along the width */
    assert_lowers(y, ASKING(.layout = FV_NCHW), "Mul fused.Conv*3");
}

Test(lower, fuses_only_the_epilogues_that_are_asked_for) {
    fv_tensor *x = stem();
    x = fv_relu(g, x);
    x = fv_add(g, x, fv_tanh(g, same_conv(g, x, 8, 1)));
    assert_lowers(x, ASKING(.fusions = FV_FUSE_CONV, .activations = FV_ACTIVATION_BIT(FV_ACTIVATION_CLIP)),
                  "Add Tanh Transpose*2 fused.Conv*2");
}

Test(lower, leaves_what_the_backend_did_not_ask_for) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 2, 3, 3, 3));
    x = fv_cast(g, fv_conv(g, x, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 2, 2))), FV_F64);
    assert_lowers(fv_matmul(g, x, fv_producer(g, NULL, FV_F64, FV_SHAPE(2, 3))), PLAIN, "Cast Conv MatMul");
}
