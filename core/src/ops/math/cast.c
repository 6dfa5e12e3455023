/* Operators that keep their input's values: conversions, and Dropout, which outside training does nothing. */
#include "common.h"

#define EIGHT_BIT_FLOAT_ATTRS                                                                                          \
    FV_ATTR(fv_cast_attrs, saturate, .max = 1, .doc = "Whether an 8-bit float stops at its largest value"),            \
        FV_ATTR(fv_cast_attrs, round_mode, FV_CHOICES("up", "down", "nearest"), .doc = "To float8_e8m0fnu")

static const fv_attr cast[] = {
    FV_ATTR(fv_cast_attrs, to, .required = true, .doc = "Element type of the result"),
    EIGHT_BIT_FLOAT_ATTRS,
};

static const fv_attr cast_like[] = {EIGHT_BIT_FLOAT_ATTRS};

static const fv_attr dropout[] = {FV_ATTR(fv_dropout_attrs, seed, .doc = "For training only")};

static fv_status infer_cast(fv_node *node) {
    const fv_cast_attrs *attrs = fv_node_attrs(node);
    FV_TRY(fv_check_dtype_attr("to", attrs->to, FV_TENSOR_TYPES));
    return fv_set_output(node, 0, (fv_dtype)attrs->to, fv_input_shape(node, 0));
}

static fv_status infer_cast_like(fv_node *node) {
    return fv_set_output(node, 0, fv_input_dtype(node, 1), fv_input_shape(node, 0));
}

static fv_status expand_cast_like(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    fv_cast_attrs attrs = *(const fv_cast_attrs *)fv_node_attrs(node);
    attrs.to = fv_input_dtype(node, 1);
    outputs[0] = fv_apply(graph, "Cast", &attrs, 1, inputs);
    return fv_graph_status(graph);
}

static fv_status infer_dropout(fv_node *node) {
    const fv_shape *mode = fv_input_shape(node, 2);
    FV_REQUIRE(!mode || fv_shape_count(mode) == 1, "training_mode has shape %s, but must be one value",
               fv_shape_text(mode).text);
    if (mode && fv_load_integer(fv_input_data(node, 2), FV_BOOL, 0))
        return fv_fail(FV_ERROR_UNSUPPORTED, "training_mode is true, but only inference is supported");
    FV_TRY(fv_infer_like_input(node));
    return fv_set_output(node, 1, FV_BOOL, fv_input_shape(node, 0));
}

static fv_status expand_dropout(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    outputs[0] = fv_identity(graph, inputs[0]);
    if (fv_output_used(node, 1))
        outputs[1] = fv_expand(graph, fv_constant_scalar(graph, FV_BOOL, 1), fv_input_shape(node, 0));
    return fv_graph_status(graph);
}

static double no_arithmetic(const fv_node *node) {
    (void)node;
    return 0;
}

/* clang-format off */
OPERATORS(cast,
    {.name = "Cast", .doc = "Converts to another element type", ELEMENTWISE_AND(FV_OP_CAST), FV_ATTR_TABLE(cast, cast),
     .inputs = FV_PORTS({"input"}), .outputs = FV_PORTS({"output"}), .infer = infer_cast},
    {.name = "CastLike", .doc = "Converts to the element type of another tensor", FV_ATTR_TABLE(cast_like, cast),
     .inputs = FV_PORTS({"input"}, {"target_type", FV_PORT_SHAPE_ONLY}), .outputs = FV_PORTS({"output"}),
     .infer = infer_cast_like, .expand = expand_cast_like},
    {.name = "Dropout", .doc = "Passes its input on, as in inference", FV_ATTR_TABLE(dropout, dropout),
     .inputs = FV_PORTS({"data", 0, FV_FLOAT_TYPES}, {"ratio", FV_PORT_OPTIONAL | FV_PORT_SHAPE_ONLY, FV_FLOAT_TYPES},
                        {"training_mode", FV_PORT_OPTIONAL | FV_PORT_STATIC, FV_TYPE(FV_BOOL)}),
     .outputs = FV_PORTS({"output"}, {"mask", FV_PORT_OPTIONAL}),
     .infer = infer_dropout, .expand = expand_dropout, .arithmetic = no_arithmetic});
/* clang-format on */
