/* An optional that has a value is that value, and an empty one has a type of its own. Plans are made for the types of
 * their inputs, so each of these operators comes down to a view or a constant. */
#include "ops/shape/common.h"

#include <fovea/ops/sequences.h>

static fv_status infer_optional(fv_node *node) {
    return fv_node_input(node, 0) ? fv_infer_like_input(node) : fv_set_output(node, 0, FV_OPTIONAL, FV_SCALAR);
}

static fv_status expand_optional(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                 fv_tensor *outputs[]) {
    if (!fv_node_input(node, 0)) return fv_fail(FV_ERROR_UNSUPPORTED, "an empty one has no simpler form");
    return built(graph, fv_identity(graph, inputs[0]), outputs);
}

static fv_status infer_has(fv_node *node) { return fv_set_output(node, 0, FV_BOOL, FV_SCALAR); }

static fv_status expand_has(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    (void)inputs;
    const bool has = fv_node_input(node, 0) && fv_input_dtype(node, 0) != FV_OPTIONAL;
    return built(graph, fv_constant_scalar(graph, FV_BOOL, has), outputs);
}

static fv_status infer_get(fv_node *node) {
    FV_REQUIRE(fv_input_dtype(node, 0) != FV_OPTIONAL, "the optional is empty");
    return fv_infer_like_input(node);
}

static const fv_attr attributes[] = {
    FV_ATTR(fv_optional_attrs, type, .min = 1, .max = FV_OPTIONAL, .doc = "What an empty one would hold"),
};

#define PORTS(flags) .inputs = FV_PORTS({"input", flags, FV_VALUE_TYPES}), .outputs = FV_PORTS({"output"})

/* clang-format off */
OPERATORS(optional,
    {.name = "Optional", .doc = "Its input, or without one an empty optional", PORTS(FV_PORT_OPTIONAL),
     FV_ATTR_TABLE(attributes, optional), .infer = infer_optional, .expand = expand_optional},
    {.name = "OptionalHasElement", .doc = "Whether its input has a value",
     PORTS(FV_PORT_OPTIONAL | FV_PORT_SHAPE_ONLY), .infer = infer_has, .expand = expand_has},
    {.name = "OptionalGetElement", .doc = "Its input, which must have a value", PORTS(0), .flags = FV_OP_VIEW,
     .infer = infer_get, .field = fv_field_elementwise, .crop = fv_crop_aligned});
/* clang-format on */
