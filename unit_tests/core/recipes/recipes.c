/* Each recipe changes the graph as stated, and its outputs not at all. */
#include "support/rewriting.h"

#include <math.h>

static fv_graph *g;

static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(recipes, .fini = destroy_graph);

static void assert_becomes(fv_tensor *y, fv_status (*recipe)(fv_graph *), const char *want) {
    fv_graph *before = NULL;
    fv_output(g, "y", y);
    finish_weights(g);
    assert_ok(fv_graph_clone(g, FV_SHARE_WEIGHTS, &before));
    assert_ok(recipe(g));
    assert_census(g, want);
    assert_same_outputs(before, g, "reference", 1e-5);
    fv_graph_destroy(before);
}

static fv_tensor *image(void) { return start_graph(&g, FV_SHAPE(2, 4, 5, 6)); }
static fv_tensor *weights(const fv_shape *shape) { return fv_producer(g, NULL, FV_F32, shape); }
static fv_tensor *to_last(fv_tensor *x) { return fv_transpose(g, x, FV_AXES(0, 2, 3, 1)); }
static fv_tensor *to_first(fv_tensor *x) { return fv_transpose(g, x, FV_AXES(0, 3, 1, 2)); }
static fv_tensor *axis(int64_t index) { return fv_constant_ints(g, 1, &index); }

Test(recipes, fold_constants) {
    fv_tensor *x = image();
    assert_becomes(fv_add(g, x, fv_exp(g, fv_neg(g, weights(FV_SHAPE(6))))), fv_fold_constants, "Add");
    cr_assert_eq(fv_graph_node_count(g), 3);
}

Test(recipes, remove_dead_nodes) {
    fv_tensor *x = image();
    fv_relu(g, same_conv(g, x, 2, 1));
    assert_becomes(fv_tanh(g, x), fv_remove_dead_nodes, "Tanh");
    cr_assert_eq(fv_graph_node_count(g), 2);
}

Test(recipes, fold_batch_norm) {
    fv_tensor *x = image();
    x = fv_batch_norm(g, fv_named(g, "stem", same_conv(g, x, 3, 3)), NULL);
    x = fv_conv_depthwise_with(g, x, weights(FV_SHAPE(6, 1, 2, 2)), NULL, NULL);
    x = fv_batch_norm(g, fv_batch_norm(g, x, NULL), FV_ATTRS(batch_norm, .epsilon = 0.3F));
    x = fv_batch_norm(g, fv_conv_transpose(g, x, 2, FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(2, 2))), NULL);
    x = fv_gemm(g, fv_flatten(g, x, 1), weights(FV_SHAPE(60, 7)), weights(FV_SHAPE(2, 1)),
                FV_ATTRS(gemm, .alpha = 2, .beta = 0.5F));
    x = fv_batch_norm(g, fv_fc(g, fv_batch_norm(g, x, NULL), 3, FV_FC_BIAS), NULL);
    assert_becomes(x, fv_fold_batch_norm, "Conv ConvDepthWise ConvTranspose Flatten Gemm*2");
    cr_assert_not_null(fv_tensor_data(fv_node_input(fv_graph_find_node(g, "stem"), 1)));
}

Test(recipes, fold_batch_norm_spares_a_layer_that_others_read) {
    fv_tensor *x = image();
    x = same_conv(g, x, 3, 3);
    assert_becomes(fv_add(g, x, fv_batch_norm(g, x, NULL)), fv_fold_batch_norm, "Add BatchNormalization Conv");
}

Test(recipes, fuse_matmul_add) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 4));
    x = fv_add(g, weights(FV_SHAPE(5)), fv_matmul(g, x, weights(FV_SHAPE(4, 5))));
    x = fv_add(g, fv_matmul(g, x, weights(FV_SHAPE(5, 2))), weights(FV_SHAPE(3, 2))); /* widens the product */
    x = fv_add(g, fv_matmul(g, x, weights(FV_SHAPE(2, 2))), x);
    assert_becomes(x, fv_fuse_matmul_add, "Add Gemm*2 MatMul");
}

Test(recipes, fold_pad) {
    const fv_ints *border = FV_AXES(0, 0, 1, 0, 0, 0, 1, 1);
    const fv_pool_attrs *window = FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2));
    fv_tensor *x = image();
    x = fv_conv(g, fv_pad(g, x, border, NULL), 3,
                FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 0, 0, 2)));
    x = fv_average_pool(g, fv_pad(g, x, border, NULL), window);
    x = fv_apply(g, "Pad", NULL, FV_INPUTS(x, fv_constant_ints(g, 8, border->values), scalar(g, -INFINITY)));
    assert_becomes(fv_max_pool(g, x, window), fv_fold_pad, "AveragePool Conv MaxPool");
}

Test(recipes, fold_pad_spares_what_would_mean_something_else) {
    const fv_ints *border = FV_AXES(0, 0, 1, 1, 0, 0, 1, 1);
    const fv_conv_attrs *valid = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3));
    fv_tensor *x = image();
    x = fv_max_pool(g, fv_pad(g, x, border, NULL), FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3)));
    x = fv_conv(g, fv_pad(g, x, border, FV_ATTRS(pad, .mode = FV_PAD_EDGE)), 2, valid);
    x = fv_conv(g, fv_pad(g, x, FV_AXES(0, 1, 1, 1, 0, 0, 1, 1), NULL), 2, valid);
    x = fv_conv(g, fv_pad(g, x, FV_AXES(0, 0, -1, 1, 0, 0, 1, 1), NULL), 2, valid);
    x = same_conv(g, fv_pad(g, x, border, NULL), 2, 3);
    x = fv_average_pool(g, fv_pad(g, x, border, NULL),
                        FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1)));
    assert_becomes(x, fv_fold_pad, "AveragePool Conv*4 MaxPool Pad*6");
}

Test(recipes, remove_identities) {
    fv_tensor *x = image();
    fv_output(g, "copy", fv_identity(g, x));
    x = fv_cast(g, fv_apply(g, "Dropout", NULL, FV_INPUTS(fv_identity(g, x))), FV_F32);
    x = fv_pad(g, fv_concat(g, 0, FV_INPUTS(x)), FV_AXES(0, 0, 0, 0, 0, 0, 0, 0), NULL);
    x = fv_sub(g, scalar(g, 0), fv_mul(g, scalar(g, 1), fv_add(g, x, scalar(g, 0))));
    x = fv_mul(g, x, fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1, 1, 1, 1, 1), &(float){1})));
    assert_becomes(fv_identity(g, x), fv_remove_identities, "Identity Mul Sub");
}

Test(recipes, merge_common_subexpressions) {
    fv_tensor *x = image(), *terms[6], *parts[2];
    for (int i = 0; i < 4; i++) {
        fv_tensor *y = fv_leaky_relu(g, x, FV_ATTRS(leaky_relu, .alpha = i == 3 ? 0.5F : 0.1F));
        terms[i] = fv_mul(g, y, scalar(g, i == 2 ? 3 : 2));
    }
    for (int i = 0; i < 2; i++) {
        fv_split(g, x, 0, FV_AXES(1, 1), parts);
        terms[4 + i] = parts[i];
    }
    assert_becomes(fv_apply(g, "Sum", NULL, 6, terms), fv_merge_common_subexpressions, "LeakyRelu*2 Mul*3 Split Sum");
}

Test(recipes, cancel_transposes) {
    fv_tensor *x = image(), *parts[2];
    x = to_last(x);
    x = fv_mul(g, fv_add(g, x, weights(FV_SHAPE(4))), fv_sigmoid(g, x));
    x = fv_sub(g, x, fv_reduce_mean(g, x, axis(1), NULL));
    fv_split(g, fv_softmax(g, x, NULL), 3, FV_AXES(1, 3), parts);
    x = fv_pad(g, fv_concat(g, 3, FV_INPUTS(parts[1], parts[0])), FV_AXES(0, 1, 0, 0, 0, 0, 2, 0), NULL);
    assert_becomes(to_first(x), fv_cancel_transposes, "Add Concat Mul Pad ReduceMean Sigmoid Slice*2 Softmax Sub");
}

Test(recipes, cancel_transposes_merges_neighbours_and_passes_reductions) {
    fv_tensor *x = image();
    x = fv_transpose(g, to_last(x), NULL);
    assert_becomes(fv_reduce_max(g, x, axis(1), FV_ATTRS(reduce, .keepdims = 0)), fv_cancel_transposes,
                   "ReduceMax Transpose");
}

Test(recipes, cancel_transposes_makes_no_more_of_them) {
    fv_tensor *x = image();
    fv_output(g, "sum", fv_add(g, to_last(x), fv_input(g, "other", FV_F32, FV_SHAPE(2, 5, 6, 4))));
    x = to_first(x);
    fv_output(g, "relu", fv_relu(g, x));
    assert_becomes(fv_tanh(g, x), fv_cancel_transposes, "Add Relu Tanh Transpose*2");
}

Test(recipes, cancel_transposes_leaves_one_that_is_broadcast_small) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(3, 8, 1)), *row = fv_transpose(g, x, FV_AXES(0, 2, 1));
    const int64_t id = fv_node_id(fv_tensor_node(row));
    assert_becomes(fv_abs(g, fv_sub(g, x, row)), fv_cancel_transposes, "Abs Sub Transpose");
    FV_EACH_NODE (node, g) cr_assert(!fv_node_is(node, "Transpose") || fv_node_id(node) == id);
}

Test(recipes, merge_reshapes) {
    fv_tensor *x = image();
    fv_output(g, "units", fv_transpose(g, fv_unsqueeze(g, fv_relu(g, x), FV_AXES(0)), FV_AXES(1, 2, 0, 3, 4)));
    fv_output(g, "apart", fv_transpose(g, fv_reshape(g, to_last(x), FV_SHAPE(16, 15)), NULL));
    x = fv_transpose(g, fv_reshape(g, to_last(x), FV_SHAPE(2, 30, 2, 2)), FV_AXES(0, 2, 3, 1));
    assert_becomes(fv_tanh(g, x), fv_merge_reshapes, "Relu Reshape*3 Tanh Transpose*2");
}

static void group(const char *name, const char *first, const char *second) {
    fv_view *view = NULL;
    assert_ok(fv_view_create(2, (fv_node *[]){fv_graph_find_node(g, first), fv_graph_find_node(g, second)}, &view));
    assert_ok(fv_view_group(view, name));
    fv_view_destroy(view);
    assert_ok(fv_node_set_name(fv_graph_last(g), name));
}

Test(recipes, expand_meta_operators) {
    fv_tensor *x = image();
    x = fv_named(g, "c", fv_exp(g, fv_named(g, "b", fv_relu(g, fv_named(g, "a", same_conv(g, x, 2, 3))))));
    x = fv_neg(g, x);
    group("Inner", "a", "b");
    group("Outer", "Inner", "c");
    assert_census(g, "Neg Outer");
    assert_becomes(x, fv_expand_meta_operators, "Conv Exp Neg Relu");
}

static fv_tensor *spelled_norm(fv_tensor *x, int64_t along) {
    fv_tensor *centred = fv_sub(g, x, fv_reduce_mean(g, x, axis(along), NULL));
    fv_tensor *variance = fv_reduce_mean(g, fv_pow(g, centred, scalar(g, 2)), axis(along), NULL);
    return fv_div(g, centred, fv_sqrt(g, fv_add(g, variance, scalar(g, 0.01))));
}

Test(recipes, recognize_layer_norm) {
    fv_tensor *x = image();
    x = fv_add(g, fv_mul(g, weights(FV_SHAPE(1, 6)), spelled_norm(x, -1)), weights(FV_SHAPE(6)));
    x = fv_mul(g, spelled_norm(x, 3), weights(FV_SHAPE(5, 1)));
    assert_becomes(spelled_norm(x, 1), fv_recognize_layer_norm,
                   "Add Div LayerNormalization*2 Mul Pow ReduceMean*2 Sqrt Sub");
}

Test(recipes, recognize_gelu) {
    fv_tensor *x = image();
    fv_tensor *curve = fv_erf(g, fv_div(g, x, scalar(g, sqrt(2))));
    x = fv_mul(g, fv_mul(g, x, fv_add(g, curve, scalar(g, 1))), scalar(g, 0.5));
    curve = fv_add(g, x, fv_mul(g, scalar(g, 0.044715), fv_pow(g, x, scalar(g, 3))));
    curve = fv_tanh(g, fv_mul(g, curve, scalar(g, sqrt(2 / M_PI))));
    x = fv_mul(g, fv_mul(g, scalar(g, 0.5), x), fv_add(g, scalar(g, 1), curve));
    curve = fv_erf(g, fv_div(g, x, scalar(g, 1.4)));
    x = fv_mul(g, fv_mul(g, x, fv_add(g, curve, scalar(g, 1))), scalar(g, 0.5));
    assert_becomes(x, fv_recognize_gelu, "Add Div Erf Gelu*2 Mul*2");
}

static fv_tensor *untidy_network(const fv_shape *shape) {
    fv_tensor *x = start_graph(&g, shape);
    x = fv_conv(g, fv_pad(g, x, FV_AXES(0, 0, 1, 1, 0, 0, 1, 1), NULL), 3,
                FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3)));
    x = to_first(to_last(fv_batch_norm(g, fv_identity(g, x), NULL)));
    x = fv_flatten(g, fv_global_max_pool(g, fv_add(g, fv_tanh(g, x), fv_tanh(g, x))), 1);
    return fv_add(g, fv_matmul(g, x, weights(FV_SHAPE(3, 2))), weights(FV_SHAPE(2)));
}

Test(recipes, optimize) {
    assert_becomes(untidy_network(FV_SHAPE(1, 4, 1, 6)), fv_optimize, "Add Conv Flatten Gemm GlobalMaxPool Tanh");
}

Test(recipes, optimize_needs_no_shapes_and_ties_the_graph_to_none) {
    for (int dynamic = 0; dynamic < 2; dynamic++) {
        fv_graph *before = NULL;
        fv_tensor *y = untidy_network(dynamic ? FV_SHAPE(FV_DYNAMIC, 4, FV_DYNAMIC, 6) : FV_SHAPE(1, 4, 1, 6));
        fv_output(g, "y", y);
        finish_weights(g);
        assert_ok(fv_graph_clone(g, FV_SHARE_WEIGHTS, &before));
        assert_ok(fv_optimize(g));
        assert_census(g, "Add Conv Flatten Gemm GlobalMaxPool Tanh");
        assert_ok(fv_tensor_declare(fv_graph_input(before, 0), FV_F32, FV_SHAPE(3, 4, 7, 5)));
        assert_same_outputs(before, g, "reference", 1e-5);
        fv_graph_destroy(before);
        fv_graph_destroy(g);
        g = NULL;
    }
}

/* ---- Weights that are stored narrow ---- */

static int64_t stored_bytes(void) {
    int64_t bytes = 0;
    FV_EACH_NODE (node, g)
        if (fv_node_has(node, FV_OP_PRODUCER))
            bytes += fv_shape_count(fv_output_shape(node, 0)) * (int64_t)fv_dtype_size(fv_output_dtype(node, 0));
    return bytes;
}

static fv_status fold_and_optimize(fv_graph *graph) {
    const int64_t before = stored_bytes();
    FV_TRY(fv_fold_shapes(graph));
    FV_TRY(fv_optimize(graph));
    cr_assert(stored_bytes() <= before, "%lld bytes became %lld", (long long)before, (long long)stored_bytes());
    return FV_OK;
}

static fv_tensor *filters(fv_dtype dtype) { return random_constant(g, &(uint64_t){1}, dtype, FV_SHAPE(4, 4, 3, 3)); }

Test(recipes, keep_quantised_weights) {
    fv_tensor *x = image(), *w = fv_dequantize_linear(g, filters(FV_I8), scalar(g, 0.5), NULL, NULL);
    fv_tensor *b =
        fv_dequantize_linear(g, random_constant(g, &(uint64_t){2}, FV_I32, FV_SHAPE(4)), scalar(g, 2), NULL, NULL);
    x = fv_batch_norm(g, fv_conv_with(g, x, fv_transpose(g, w, FV_AXES(1, 0, 2, 3)), b, NULL), NULL);
    assert_becomes(x, fold_and_optimize, "BatchNormalization Conv");
    cr_assert(fv_node_has(fv_tensor_node(b), FV_OP_DEQUANTIZES) && fv_tensor_is_used(b));
}

Test(recipes, keep_half_weights_behind_a_cast) {
    fv_tensor *x = image(), *w = fv_mul(g, scalar(g, 2), fv_cast(g, filters(FV_F16), FV_F32));
    assert_becomes(fv_batch_norm(g, fv_conv_with(g, x, w, NULL, NULL), NULL), fold_and_optimize,
                   "BatchNormalization Conv");
}

Test(recipes, fold_through_a_wider_type_and_back) {
    fv_tensor *x = image();
    x = fv_cast(g, x, FV_F16);
    fv_output(g, "y", fv_batch_norm(g, fv_conv_with(g, x, filters(FV_F16), NULL, NULL), NULL));
    finish_weights(g);
    assert_ok(fold_and_optimize(g));
    cr_assert(fv_node_has(fv_tensor_node(fv_node_input(fv_tensor_node(fv_graph_output(g, 0)), 1)), FV_OP_PRODUCER));
    assert_census(g, "Cast Conv");
}
