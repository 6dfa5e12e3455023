#include "support/support.h"

#include <stdlib.h>

static fv_node *alone(const char *type, const void *attrs, const char *name) {
    fv_operator *op = NULL;
    fv_node *node = NULL;
    assert_ok(fv_operator_create(type, attrs, &op));
    assert_ok(fv_node_create(op, name, &node));
    return node;
}

Test(nodes, made_alone_are_connected_by_port_and_adopted_together) {
    fv_node *x = alone("Input", NULL, "x"), *w = alone("Producer", NULL, "w"), *conv = alone("Conv", NULL, "conv");
    assert_ok(fv_tensor_declare(fv_node_output(x, 0), FV_F32, FV_SHAPE(1, 1, 3)));
    assert_ok(fv_tensor_set_data(fv_node_output(w, 0), FV_ARRAY(FV_F32, FV_SHAPE(1, 1, 2), ((float[]){1, 10}))));
    assert_ok(fv_connect(x, 0, conv, 0));
    assert_ok(fv_connect_ports(w, "output", conv, "W"));
    assert_refused(fv_connect_ports(w, "output", conv, "weights"), "no input 'weights'; it has X, W, B");
    assert_refused(fv_connect(w, 1, conv, 0), "no output 1");
    assert_refused(fv_connect(w, 0, conv, 3), "no input 3");

    fv_graph *g = fv_graph_create();
    fv_array y;
    fv_output(g, "y", fv_node_output(conv, 0));
    cr_assert_eq(fv_graph_node_count(g), 3);
    run_graph(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1, 1, 3), ((float[]){1, 2, 3})), &y, NULL);
    assert_close(&y, FV_ARRAY(FV_F32, FV_SHAPE(1, 1, 2), ((float[]){21, 32})), 0);
    free(y.data);
    fv_graph_destroy(g);
}

Test(nodes, the_field_query_gives_each_input_and_refuses_bad_questions) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 4, 9, 9));
    fv_node *node = fv_tensor_node(fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3))));
    const fv_region *region = FV_REGION({0, 1}, {1, 3}, {0, 1}, {5, 7});
    fv_region boxes[3];
    assert_ok(fv_node_field(node, 0, region, 3, boxes));
    cr_assert_str_eq(fv_region_text(&boxes[0]).text, "0:1,1:3,0:3,5:9");
    cr_assert_str_eq(fv_region_text(&boxes[1]).text, "1:3,0:1,0:3,0:3");
    cr_assert_str_eq(fv_region_text(&boxes[2]).text, "1:3");

    assert_refused(fv_node_field(node, 0, FV_REGION({0, 1}), 3, boxes), "rank 1");
    assert_refused(fv_node_field(node, 0, FV_REGION({0, 1}, {1, 1}, {0, 1}, {0, 1}), 3, boxes), "is empty");
    assert_refused(fv_node_field(node, 0, FV_REGION({0, 1}, {0, 1}, {0, 8}, {0, 1}), 3, boxes),
                   "out of range on axis 2");
    assert_refused(fv_node_field(node, 1, region, 3, boxes), "no output 1");
    assert_refused(fv_node_field(node, 0, region, 2, boxes), "room for 2");
    assert_ok(fv_node_set(node, "strides", FV_VALUE(INTS, .ints = FV_INTS(2, 2))));
    assert_refused(fv_node_field(node, 0, region, 3, boxes), "not inferred");
    assert_ok(fv_node_set_input(node, 0, NULL));
    assert_refused(fv_node_field(node, 0, region, 3, boxes), "input 0 (X) is not connected");
    fv_graph_destroy(g);
}

Test(builders, keep_the_first_error_for_compiling) {
    fv_graph *g = fv_graph_create();
    fv_plan *plan = NULL;
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 3));
    fv_output(g, "y", fv_relu(g, fv_add(g, x, fv_input(g, "z", FV_F32, FV_SHAPE(4)))));
    assert_refused(fv_compile(g, NULL, &plan), "shapes 2x3 and 4 do not broadcast");
    cr_assert_null(plan);
    fv_graph_destroy(g);
}

Test(builders, size_their_weights_behind_dynamic_extents) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_input(g, "x", FV_F32, FV_SHAPE(FV_DYNAMIC, 3, FV_DYNAMIC, FV_DYNAMIC));
    y = fv_conv(g, y, 5, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3)));
    y = fv_named(g, "second", fv_conv(g, y, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))));
    assert_ok(fv_graph_infer(g));
    cr_assert_null(fv_tensor_shape(y));
    cr_assert_str_eq(fv_shape_text(fv_tensor_shape(fv_graph_find_tensor(g, "second.weight"))).text, "2x5x1x1");
    cr_assert_eq(fv_node_parameter_count(fv_tensor_node(y)), 12);
    fv_graph_destroy(g);
}

Test(weights, never_set_are_all_named_and_wrong_arrays_refused) {
    fv_graph *g = fv_graph_create();
    fv_plan *plan = NULL;
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 4));
    fv_output(g, "y", fv_named(g, "c", fv_conv(g, x, 1, FV_ATTRS(conv, .kernel_shape = FV_INTS(1)))));
    assert_refused(fv_compile(g, NULL, &plan), "never set: c.weight, c.bias");
    assert_refused(fv_graph_set_weights(g, "c.bias", FV_ARRAY(FV_F32, FV_SHAPE(2), (float[2]){0})), "float32 1, but");
    assert_refused(fv_graph_set_weights(g, "d.bias", FV_ARRAY(FV_F32, FV_SHAPE(1), (float[1]){0})), "'d.bias'");
    fv_graph_destroy(g);
}

static void count_release(void *count) { ++*(int *)count; }

Test(weights, borrowed_ones_are_released_after_their_last_user) {
    const float values[] = {1, 2};
    int released = 0;
    fv_graph *g = fv_graph_create(), *shared = NULL, *copied = NULL;
    fv_tensor *w = fv_output(g, "w", fv_producer(g, "w", FV_F32, FV_SHAPE(2)));
    assert_ok(fv_tensor_borrow_data(w, FV_ARRAY(FV_F32, FV_SHAPE(2), values), count_release, &released));
    assert_ok(fv_graph_clone(g, FV_SHARE_WEIGHTS, &shared));
    assert_ok(fv_graph_clone(g, FV_COPY_WEIGHTS, &copied));
    cr_assert_eq(fv_tensor_data(fv_graph_output(shared, 0)), values);
    fv_graph_destroy(g);
    cr_assert_eq(released, 0);
    fv_graph_destroy(shared);
    cr_assert_eq(released, 1);
    cr_assert_arr_eq(fv_tensor_data(fv_graph_output(copied, 0)), values, sizeof values);
    fv_graph_destroy(copied);
}

Test(graphs, a_cycle_is_refused) {
    fv_graph *g = fv_graph_create();
    fv_tensor *first = fv_relu(g, fv_input(g, "x", FV_F32, FV_SHAPE(2)));
    assert_ok(fv_node_set_input(fv_tensor_node(first), 0, fv_tanh(g, first)));
    assert_refused(fv_graph_infer(g), "cycle");
    fv_graph_destroy(g);
}

Test(graphs, depth_takes_no_stack) {
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_input(g, "x", FV_F32, FV_SHAPE(1));
    fv_array result;
    for (int i = 0; i < 30001; i++) y = fv_neg(g, y);
    fv_output(g, "y", y);
    run_graph(g, FV_OPTIONS(.backend = "reference"), FV_ARRAY(FV_F32, FV_SHAPE(1), (float[]){3}), &result, NULL);
    cr_assert_eq(*(float *)result.data, -3);
    free(result.data);
    fv_graph_destroy(g);
}
