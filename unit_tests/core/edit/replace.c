#include "support/rewriting.h"

static fv_graph *g, *block, *before;

static fv_node *node(const char *name) { return fv_graph_find_node(g, name); }

/* x -> conv -> relu -> tanh -> add, which also reads conv. */
static void build(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 2, 5, 5));
    x = fv_named(g, "conv", same_conv(g, x, 3, 3));
    fv_tensor *y = fv_named(g, "tanh", fv_tanh(g, fv_named(g, "relu", fv_relu(g, x))));
    fv_output(g, "y", fv_named(g, "add", fv_add(g, y, x)));
    finish_weights(g);
    assert_ok(fv_graph_clone(g, FV_SHARE_WEIGHTS, &before));
}

static void destroy(void) {
    fv_graph_destroy(g);
    fv_graph_destroy(block);
    fv_graph_destroy(before);
}

TestSuite(replace, .init = build, .fini = destroy);

static fv_view *view_of(const char *first, const char *second) {
    fv_view *view = NULL;
    assert_ok(fv_view_create(2, (fv_node *[]){node(first), node(second)}, &view));
    return view;
}

static fv_tensor *start_block(void) {
    fv_graph_destroy(block);
    return start_graph(&block, NULL);
}

static void assert_unchanged(void) {
    assert_ok(fv_graph_status(g));
    cr_assert_eq(fv_graph_node_count(g), fv_graph_node_count(before));
    assert_same_outputs(before, g, "reference", 0);
}

Test(replace, a_view_knows_its_boundary) {
    fv_view *view = view_of("conv", "relu");
    cr_assert_eq(fv_view_input_count(view), 3);
    cr_assert_eq(fv_view_data_input_count(view), 1);
    cr_assert_str_eq(fv_tensor_name(fv_view_input(view, 0)), "x");
    cr_assert_str_eq(fv_tensor_name(fv_view_input(view, 1)), "conv.weight");
    cr_assert_eq(fv_view_output_count(view), 2);
    cr_assert_eq(fv_view_output(view, 1), fv_node_output(node("relu"), 0));
    cr_assert_null(fv_view_output(view, 2));
    fv_view_destroy(view);
    assert_refused(fv_view_create(2, (fv_node *[]){node("conv"), fv_graph_first(before)}, &view), "different graphs");
}

Test(replace, a_view_can_be_replaced_by_its_own_copy) {
    fv_view *view = view_of("relu", "conv");
    assert_ok(fv_view_create_block(view, &block));
    assert_ok(fv_view_replace(view, block));
    fv_view_destroy(view);
    assert_unchanged();
}

Test(replace, a_block_with_weights_of_its_own_drops_the_old) {
    fv_tensor *x = start_graph(&block, FV_SHAPE(1, 2, 5, 5));
    fv_output(block, "y", fv_neg(block, same_conv(block, x, 3, 1)));
    fv_view *view = view_of("conv", "conv");
    assert_ok(fv_view_replace(view, block));
    fv_view_destroy(view);
    assert_census(g, "Add Conv Neg Relu Tanh");
    cr_assert_null(fv_graph_find_tensor(g, "conv.weight"));
}

Test(replace, what_does_not_fit_is_refused) {
    fv_view *view = view_of("relu", "tanh");
    fv_tensor *x = start_block();
    fv_output(block, "y", fv_flatten(block, x, 1));
    assert_refused(fv_view_replace(view, block), "1x75");
    assert_refused(fv_insert_after(fv_graph_output(g, 0), block), "1x75");
    assert_refused(fv_insert_before(node("add"), 0, block), "1x75");
    fv_output(block, "z", x);
    assert_refused(fv_view_replace(view, block), "2 outputs");
    x = start_block();
    fv_output(block, "y", fv_cast(block, x, FV_I32));
    assert_refused(fv_view_replace(view, block), "int32");
    x = start_block();
    fv_output(block, "y", fv_matmul(block, fv_relu(block, x), fv_producer(block, NULL, FV_F32, FV_SHAPE(9, 9))));
    assert_refused(fv_view_replace(view, block), "MatMul");
    fv_input(block, "more", FV_F32, NULL);
    assert_refused(fv_view_replace(view, block), "2 inputs");
    assert_refused(fv_node_remove(node("conv")), "1x3x5x5");
    fv_view_destroy(view);
    assert_unchanged();
}

Test(replace, a_cycle_is_refused) {
    fv_view *view = view_of("relu", "add");
    assert_refused(fv_view_group(view, "Pair"), "returns through 'tanh'");
    fv_view_destroy(view);
    assert_unchanged();
}

Test(replace, a_view_becomes_a_meta_operator_and_back) {
    fv_view *view = view_of("conv", "relu");
    assert_ok(fv_view_group(view, "ConvRelu"));
    fv_view_destroy(view);
    assert_census(g, "Add ConvRelu Tanh");
    assert_same_outputs(before, g, "cpu", 1e-5);
    assert_ok(fv_expand_meta_operators(g));
    assert_unchanged();
}

Test(replace, inserts_and_removes) {
    fv_tensor *x = start_block();
    fv_output(block, "y",
              fv_named(block, "more", fv_max_pool(block, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(1, 1)))));
    assert_ok(fv_insert_after(fv_node_output(node("conv"), 0), block));
    cr_assert_eq(fv_tensor_consumer_count(fv_node_output(node("conv"), 0)), 1);
    cr_assert_eq(fv_tensor_consumer_count(fv_node_output(node("more"), 0)), 2);
    assert_ok(fv_node_remove(node("more")));
    assert_ok(fv_insert_before(node("add"), 1, block));
    cr_assert_eq(fv_tensor_node(fv_node_input(node("relu"), 0)), node("conv"));
    cr_assert_eq(fv_tensor_node(fv_node_input(node("add"), 1)), node("more"));
    assert_ok(fv_node_remove(node("more")));
    assert_unchanged();
}
