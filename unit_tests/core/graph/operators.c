#include "support/support.h"

Test(attributes, are_copied_read_set_and_printed_by_name) {
    int64_t strides[] = {2, 3};
    fv_operator *op = NULL;
    fv_value value;
    char text[100];
    assert_ok(fv_operator_create("Conv", FV_ATTRS(conv, .strides = {2, strides}), &op));
    strides[0] = 9;
    assert_ok(fv_operator_get(op, "group", &value));
    cr_assert_eq(value.integer, 1);
    assert_ok(fv_operator_set(op, "auto_pad", FV_VALUE(STRING, .string = "SAME_LOWER")));
    cr_assert_eq(fv_operator_print(op, text, sizeof text), strlen(text));
    cr_assert(strstr(text, "strides=[2,3]") && strstr(text, "auto_pad=SAME_LOWER") && !strstr(text, "group"), "%s",
              text);
    fv_operator_destroy(op);
}

Test(attributes, bad_ones_are_named_and_change_nothing) {
    fv_operator *op = NULL;
    fv_value value;
    assert_refused(fv_operator_create("Convv", NULL, &op), "unknown operator 'Convv'");
    assert_refused(fv_operator_create("Conv", FV_ATTRS(conv, .strides = FV_INTS(1, 0)), &op), "'strides': 0 is below");
    assert_ok(fv_operator_create("Conv", FV_ATTRS(conv, .group = 2), &op));
    assert_refused(fv_operator_set(op, "stride", FV_VALUE(INT, .integer = 1)), "no attribute 'stride'");
    assert_refused(fv_operator_set(op, "group", FV_VALUE(FLOAT, .real = 1)), "takes an integer, not a float");
    assert_refused(fv_operator_set(op, "group", FV_VALUE(INT, .integer = -1)), "-1 is below");
    assert_refused(fv_operator_set(op, "auto_pad", FV_VALUE(STRING, .string = "same")), "not one of NOTSET");
    assert_ok(fv_operator_get(op, "group", &value));
    cr_assert_eq(value.integer, 2);
    fv_operator_destroy(op);
}

Test(operators, a_clone_keeps_attributes_and_backend) {
    fv_operator *op = NULL, *copy = NULL;
    fv_value value;
    assert_ok(fv_operator_create("Conv", FV_ATTRS(conv, .pads = FV_INTS(1, 2)), &op));
    assert_ok(fv_operator_set_backend(op, "reference"));
    assert_ok(fv_operator_clone(op, &copy));
    fv_operator_destroy(op);
    assert_ok(fv_operator_get(copy, "pads", &value));
    cr_assert(value.ints.count == 2 && value.ints.values[1] == 2);
    cr_assert_str_eq(fv_operator_backend(copy), "reference");
    const fv_input_counts counts = fv_operator_input_counts(copy);
    cr_assert(counts.least == 2 && counts.most == 3 && counts.data == 1 && counts.parameters == 2);
    fv_operator_destroy(copy);
}

Test(operators, a_meta_operator_takes_shapes_field_and_tiling_from_its_body) {
    uint64_t seed = 1;
    fv_graph *body = fv_graph_create(), *g = fv_graph_create();
    fv_tensor *inner = fv_input(body, "in", FV_F32, FV_SHAPE(1, 2, 8, 8));
    fv_output(body, "out", fv_relu(body, fv_conv(body, inner, 3, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 5)))));
    randomize_weights(body, &seed);
    fv_operator *op = NULL;
    fv_node *node = NULL;
    fv_region field;
    assert_ok(fv_operator_create_meta("Block", body, &op));
    fv_graph_destroy(body);
    assert_ok(fv_node_create(op, "block", &node));
    assert_ok(fv_connect_ports(fv_tensor_node(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 20, 20))), "output", node, "in"));
    fv_output(g, "y", fv_node_output(node, 0));
    assert_ok(fv_graph_infer(g));
    cr_assert_str_eq(fv_shape_text(fv_output_shape(node, 0)).text, "1x3x18x16");
    assert_ok(fv_node_field(node, 0, FV_REGION({0, 1}, {0, 1}, {4, 5}, {4, 5}), 1, &field));
    cr_assert_str_eq(fv_region_text(&field).text, "0:1,0:2,4:7,4:9");
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(5, 5)), 1e-5);
    fv_graph_destroy(g);
}
