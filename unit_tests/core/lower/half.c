/* What half precision keeps in float32. The reference backend rounds every float16 tensor, as a device does. */
#include "asking.h"
#include "support/locality.h"

static fv_graph *g;

static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(half, .fini = destroy_graph);

static fv_tensor *stem(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 4, 12, 12));
    return fv_named(g, "stem", same_conv(g, x, 8, 3));
}

static fv_tensor *times(fv_tensor *x, double factor) { return fv_mul(g, x, scalar(g, factor)); }
static fv_tensor *apply(const char *type, fv_tensor *x) { return fv_apply(g, type, NULL, 1, &x); }
static fv_dtype type_of(const char *node) { return fv_output_dtype(fv_graph_find_node(g, node), 0); }

/* The layers before and after `y` are float16 all the same. */
static void assert_survives(fv_tensor *y) {
    y = fv_named(g, "last", same_conv(g, y, 4, 1));
    lower_and_compare(g, y, ASKING(.precision = FV_FP16, .types = FV_FLOAT_TYPES), 1e-2);
    cr_assert_eq(type_of("stem"), FV_F16);
    cr_assert_eq(type_of("last"), FV_F16);
}

Test(half, keeps_squares_and_their_mean) {
    fv_tensor *x = times(stem(), 900);
    assert_survives(fv_div(g, x, fv_sqrt(g, fv_reduce_mean(g, fv_mul(g, x, x), int_literal(g, 2, 3), NULL))));
}

Test(half, keeps_squares_through_a_pool) {
    fv_tensor *x = times(stem(), 900);
    fv_tensor *local = fv_average_pool(g, fv_pow(g, x, scalar(g, 2)),
                                       FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
    assert_survives(fv_div(g, x, fv_sqrt(g, local)));
}

Test(half, keeps_sums) {
    fv_tensor *x = times(stem(), 900);
    x = fv_abs(g, x);
    assert_survives(times(fv_div(g, x, fv_reduce_sum(g, x, int_literal(g, 1, 2, 3), NULL)), 500));
}

Test(half, keeps_the_variance_of_a_normalisation) {
    fv_tensor *x = times(stem(), 900);
    assert_survives(fv_instance_norm(g, x, NULL));
}

Test(half, keeps_a_mask) {
    fv_tensor *x = stem(), *hidden = fv_relu(g, apply("Sign", fv_graph_input(g, 0)));
    fv_tensor *mask = times(fv_slice(g, hidden, 1, 0, 1, 1), -1e9);
    assert_survives(fv_softmax(g, fv_add(g, x, mask), FV_ATTRS(softmax, .axis = 2)));
}

Test(half, keeps_a_clip_of_zero_norms) {
    fv_tensor *x = stem();
    x = fv_mul(g, x, fv_relu(g, apply("Sign", fv_slice(g, fv_graph_input(g, 0), 1, 0, 1, 1))));
    fv_tensor *norm = fv_apply(g, "ReduceL2", NULL, FV_INPUTS(x, int_literal(g, 1)));
    assert_survives(fv_div(g, x, fv_clip(g, norm, scalar(g, 1e-12), NULL)));
}

Test(half, keeps_a_tiny_clip_out_of_an_epilogue) {
    fv_tensor *x = stem();
    fv_tensor *floor = fv_clip(g, fv_neg(g, fv_relu(g, x)), scalar(g, 1e-12), NULL);
    fv_tensor *again = fv_clip(g, same_conv(g, times(floor, 0), 8, 1), scalar(g, 1e-12), scalar(g, 2e-12));
    assert_survives(fv_add(g, fv_log(g, floor), fv_log(g, again)));
}

Test(half, keeps_an_epsilon) {
    fv_tensor *x = stem();
    x = fv_relu(g, x);
    assert_survives(fv_div(g, times(x, 0), fv_add(g, x, scalar(g, 1e-12))));
}

Test(half, keeps_extreme_factors_out_of_the_weights) {
    fv_tensor *x = times(times(stem(), 1e7), 1e-7);
    assert_survives(fv_tanh(g, x));
}

Test(half, merges_a_tiny_bias) {
    fv_tensor *x = stem(), *bias = literal(g, FV_F32, FV_SHAPE(8, 1, 1), ELEMENTS(1e-6, 2e-6, 0, 0, 0, 0, 0, -1e-6));
    lower_and_compare(g, fv_add(g, x, bias), ASKING(.precision = FV_FP16), 1e-2);
    assert_census(g, "Cast*2 Transpose*2 fused.Conv");
}

Test(half, keeps_the_mask_of_attention) {
    fv_tensor *q = start_graph(&g, FV_SHAPE(2, 3, 5, 4)), *given = fv_input(g, "mask", FV_F32, FV_SHAPE(2, 1, 1, 5));
    fv_tensor *scores = fv_matmul(g, q, fv_transpose(g, q, FV_AXES(0, 1, 3, 2)));
    fv_tensor *y = fv_matmul(g, fv_softmax(g, fv_add(g, scores, times(given, 1e9)), NULL), q);
    lower_and_compare(g, fv_named(g, "attention", y), ASKING(.precision = FV_FP16, .fusions = FV_FUSE_ATTENTION), 1e-2);
    int found = 0;
    FV_EACH_NODE (node, g)
        found += fv_node_is(node, "fused.Attention") && fv_input_dtype(node, 0) == FV_F16 &&
                 fv_input_dtype(node, 3) == FV_F32;
    cr_assert_eq(found, 1);
}

static fv_status open_half(const fv_device_request *request, fv_device_limits *limits, void **context) {
    (void)limits;
    *context = NULL;
    return request->precision == FV_FP16 ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it wants fp16");
}

FV_PLUGIN(registrar) { return fv_register_backend(registrar, FV_BACKEND(.name = "half", .open = open_half)); }

Test(half, needs_only_the_first_backend_to_have_it) {
    fv_plan *plan = NULL;
    fv_tensor *y = stem();
    fv_output(g, "y", y);
    finish_weights(g);
    assert_ok(fv_plugin_add(&fv_plugin_entry));
    assert_matches_reference(g, FV_OPTIONS(.backend = "half,cpu", .precision = FV_FP16), 1e-5);
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "cpu,half", .precision = FV_FP16), &plan),
                   "does not compute in fp16");
}
