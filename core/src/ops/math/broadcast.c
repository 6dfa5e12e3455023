/* Functions of several tensors that broadcast against each other. */
#include "common.h"

static const fv_attr mod[] = {
    FV_ATTR(fv_mod_attrs, fmod, .max = 1, .doc = "Whether the remainder has the sign of the dividend, as in C"),
};

static const fv_attr bit_shift[] = {
    FV_ATTR(fv_bit_shift_attrs, direction, FV_CHOICES("LEFT", "RIGHT"), .required = true, .doc = "Where the bits go"),
};

static fv_status set_broadcast_output(fv_node *node, fv_dtype dtype) {
    fv_shape shape = {0};
    for (int i = 0; i < fv_node_input_count(node); i++) {
        FV_REQUIRE(fv_input_shape(node, i), "input %d is not connected", i);
        FV_TRY(fv_broadcast(&shape, fv_input_shape(node, i)));
    }
    return fv_set_output(node, 0, dtype, &shape);
}

static fv_status infer(fv_node *node) { return set_broadcast_output(node, fv_input_dtype(node, 0)); }

static fv_status infer_comparison(fv_node *node) { return set_broadcast_output(node, FV_BOOL); }

static fv_status infer_where(fv_node *node) {
    const fv_dtype x = fv_input_dtype(node, 1);
    const fv_dtype y = fv_input_dtype(node, 2);
    FV_REQUIRE(x == y, "X is %s and Y is %s, but they must have one type", fv_dtype_name(x), fv_dtype_name(y));
    return set_broadcast_output(node, x);
}

static fv_status infer_prelu(fv_node *node) {
    FV_TRY(fv_check_broadcasts_to(node, 1, fv_input_shape(node, 0)));
    return fv_infer_like_input(node);
}

static fv_status infer_clip(fv_node *node) {
    for (int i = 1; i <= 2; i++) {
        const fv_shape *bound = fv_input_shape(node, i);
        FV_REQUIRE(!bound || fv_shape_count(bound) == 1, "%s has shape %s, but must be one number",
                   i == 1 ? "min" : "max", fv_shape_text(bound).text);
    }
    return fv_infer_like_input(node);
}

static fv_tensor *chain(const fv_node *node, const char *pair, fv_graph *graph, fv_tensor *const inputs[]) {
    if (fv_node_input_count(node) == 1) return fv_identity(graph, inputs[0]);
    fv_tensor *result = inputs[0];
    for (int i = 1; i < fv_node_input_count(node); i++)
        result = fv_apply(graph, pair, NULL, FV_INPUTS(result, inputs[i]));
    return result;
}

static fv_status expand_sum(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    outputs[0] = chain(node, "Add", graph, inputs);
    return fv_graph_status(graph);
}

static fv_status expand_mean(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    outputs[0] = fv_with_scalar(graph, "Div", chain(node, "Add", graph, inputs), fv_node_input_count(node));
    return fv_graph_status(graph);
}

static fv_status expand_extreme(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    if (fv_node_input_count(node) == 2) return fv_fail(FV_ERROR_UNSUPPORTED, "a pair has no simpler form");
    outputs[0] = chain(node, fv_node_type(node)->name, graph, inputs);
    return fv_graph_status(graph);
}

static double arithmetic_of_chain(const fv_node *node) {
    return (fv_node_input_count(node) - 1) * (double)fv_shape_count(fv_output_shape(node, 0));
}

#define PORTS_AB(types) .inputs = FV_PORTS({"A", 0, types}, {"B", FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"C"})
#define BINARY(title, text, types)                                                                                     \
    { .name = (title), .doc = (text), ELEMENTWISE, PORTS_AB(types), .infer = infer }
#define COMPARISON(title, text, types)                                                                                 \
    { .name = (title), .doc = (text), ELEMENTWISE, PORTS_AB(types), .infer = infer_comparison }
#define VARIADIC(title, text, output, types, expansion)                                                                \
    {                                                                                                                  \
        .name = (title), .doc = (text), ELEMENTWISE,                                                                   \
        .inputs = FV_PORTS({"data_0", FV_PORT_VARIADIC | FV_PORT_LIKE_FIRST, types}), .outputs = FV_PORTS({output}),   \
        .infer = infer, .expand = (expansion), .arithmetic = arithmetic_of_chain                                       \
    }
#define BOUND (FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST)

/* clang-format off */
OPERATORS(broadcast,
    BINARY("Add", "Sum", FV_NUMBER_TYPES),
    BINARY("Sub", "Difference", FV_NUMBER_TYPES),
    BINARY("Mul", "Product", FV_NUMBER_TYPES),
    BINARY("Div", "Quotient; of integers truncated, and 0 for a divisor of 0", FV_NUMBER_TYPES),
    BINARY("And", "Logical and", FV_TYPE(FV_BOOL)),
    BINARY("Or", "Logical or", FV_TYPE(FV_BOOL)),
    BINARY("Xor", "Logical exclusive or", FV_TYPE(FV_BOOL)),
    BINARY("BitwiseAnd", "And of each bit", FV_INTEGER_TYPES),
    BINARY("BitwiseOr", "Or of each bit", FV_INTEGER_TYPES),
    BINARY("BitwiseXor", "Exclusive or of each bit", FV_INTEGER_TYPES),
    COMPARISON("Equal", "A = B", FV_ALL_TYPES | FV_TYPE(FV_STRING)),
    COMPARISON("Less", "A < B", FV_NUMBER_TYPES),
    COMPARISON("LessOrEqual", "A <= B", FV_NUMBER_TYPES),
    COMPARISON("Greater", "A > B", FV_NUMBER_TYPES),
    COMPARISON("GreaterOrEqual", "A >= B", FV_NUMBER_TYPES),
    VARIADIC("Sum", "Sum of any number of tensors", "sum", FV_NUMBER_TYPES, expand_sum),
    VARIADIC("Mean", "Mean of any number of tensors", "mean", FV_FLOAT_TYPES, expand_mean),
    VARIADIC("Max", "Largest of any number of tensors", "max", FV_NUMBER_TYPES, expand_extreme),
    VARIADIC("Min", "Smallest of any number of tensors", "min", FV_NUMBER_TYPES, expand_extreme),
    {.name = "Mod", .doc = "Remainder", ELEMENTWISE, PORTS_AB(FV_NUMBER_TYPES), FV_ATTR_TABLE(mod, mod),
     .infer = infer},
    {.name = "BitShift", .doc = "Shifts the bits of X by Y places", ELEMENTWISE, FV_ATTR_TABLE(bit_shift, bit_shift),
     .inputs = FV_PORTS({"X", 0, FV_UNSIGNED_TYPES}, {"Y", FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"Z"}),
     .infer = infer},
    {.name = "Pow", .doc = "X to the power Y", ELEMENTWISE,
     .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES}, {"Y", 0, FV_NUMBER_TYPES}), .outputs = FV_PORTS({"Z"}),
     .infer = infer},
    {.name = "PRelu", .doc = "slope x below zero, else x", ELEMENTWISE_AND(FV_OP_ACTIVATION),
     .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES}, {"slope", FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST}),
     .outputs = FV_PORTS({"Y"}), .infer = infer_prelu},
    {.name = "Clip", .doc = "Limits values to a range", ELEMENTWISE_AND(FV_OP_ACTIVATION),
     .inputs = FV_PORTS({"input", 0, FV_NUMBER_TYPES}, {"min", BOUND}, {"max", BOUND}), .outputs = FV_PORTS({"output"}),
     .infer = infer_clip},
    {.name = "Where", .doc = "X where the condition holds, else Y", ELEMENTWISE,
     .inputs = FV_PORTS({"condition", 0, FV_TYPE(FV_BOOL)}, {"X"}, {"Y"}), .outputs = FV_PORTS({"output"}),
     .infer = infer_where});
/* clang-format on */
