#include "rewrite/rewrite.h"

#define fv_integer_conv_defaults
#define fv_integer_add_defaults
typedef integer_conv_attrs fv_integer_conv_attrs;
typedef integer_add_attrs fv_integer_add_attrs;

#define CONV_ATTR(field) FV_ATTR(integer_conv_attrs, field, )
static const fv_attr conv_attributes[] = {
    CONV_ATTR(strides),     CONV_ATTR(dilations),   CONV_ATTR(pads),        CONV_ATTR(output),
    CONV_ATTR(groups),      CONV_ATTR(dtype),       CONV_ATTR(rectifies),   CONV_ATTR(fixed_point),
    CONV_ATTR(signal_bias), CONV_ATTR(filter_bias), CONV_ATTR(output_bias), CONV_ATTR(scale),
    CONV_ATTR(bit_shift),
};

static fv_status infer_conv(fv_node *node) {
    const integer_conv_attrs *attrs = fv_node_attrs(node);
    fv_shape shape = *fv_input_shape(node, INTEGER_X);
    FV_REQUIRE(attrs->output.count < shape.rank, "the input has too few axes");
    for (int64_t axis = 0; axis < attrs->output.count; axis++) shape.dims[axis + 1] = attrs->output.values[axis];
    shape.dims[shape.rank - 1] = fv_input_shape(node, INTEGER_W)->dims[0];
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, &shape);
}

static double conv_arithmetic(const fv_node *node) {
    const fv_shape *weights = fv_input_shape(node, INTEGER_W);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)fv_shape_product(weights, 1, weights->rank);
}

#define PARAMETER (FV_PORT_OPTIONAL | FV_PORT_PARAMETER)

const fv_operator_type cpu_integer_conv_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "cpu.IntegerConv",
    .doc = "A convolution or a product of bytes, channels last",
    .inputs = FV_PORTS({"x"}, {"x_scale", PARAMETER}, {"x_zero_point", PARAMETER}, {"w", FV_PORT_PARAMETER},
                       {"w_scale", PARAMETER}, {"w_zero_point", PARAMETER}, {"y_scale", PARAMETER},
                       {"y_zero_point", PARAMETER}, {"B", PARAMETER}),
    .outputs = FV_PORTS({"y"}),
    FV_ATTR_TABLE(conv_attributes, integer_conv),
    .flags = FV_OP_PRIVATE,
    .infer = infer_conv,
    .arithmetic = conv_arithmetic,
};

#define ADD_ATTR(field) FV_ATTR(integer_add_attrs, field, )
static const fv_attr add_attributes[] = {ADD_ATTR(scales), ADD_ATTR(zeros), ADD_ATTR(dtype), ADD_ATTR(rectifies)};

static fv_status infer_add(fv_node *node) {
    const integer_add_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(fv_shape_equal(fv_input_shape(node, 0), fv_input_shape(node, 1)), "the inputs differ in shape");
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, fv_input_shape(node, 0));
}

const fv_operator_type cpu_integer_add_type = {
    .struct_size = sizeof(fv_operator_type),
    .name = "cpu.IntegerAdd",
    .doc = "The quantised sum of two quantised tensors",
    .inputs = FV_PORTS({"A"}, {"B"}),
    .outputs = FV_PORTS({"C"}),
    FV_ATTR_TABLE(add_attributes, integer_add),
    .flags = FV_OP_PRIVATE | FV_OP_ELEMENTWISE,
    .infer = infer_add,
};
