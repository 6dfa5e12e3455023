/* Types and shapes of one node, and what operators' hooks use to find them. */
#include "graph/crop.h"
#include "graph/internal.h"

const fv_shape *fv_input_shape(const fv_node *node, int index) { return fv_tensor_shape(fv_node_input(node, index)); }
fv_dtype fv_input_dtype(const fv_node *node, int index) { return fv_tensor_dtype(fv_node_input(node, index)); }
bool fv_input_has_data(const fv_node *node, int index) { return fv_tensor_has_data(fv_node_input(node, index)); }
const void *fv_input_data(const fv_node *node, int index) { return fv_tensor_data(fv_node_input(node, index)); }
const fv_shape *fv_output_shape(const fv_node *node, int index) { return fv_tensor_shape(fv_node_output(node, index)); }
fv_dtype fv_output_dtype(const fv_node *node, int index) { return fv_tensor_dtype(fv_node_output(node, index)); }
bool fv_output_used(const fv_node *node, int index) { return fv_tensor_is_used(fv_node_output(node, index)); }

fv_status fv_set_output(fv_node *node, int index, fv_dtype dtype, const fv_shape *shape) {
    fv_tensor *output = fv_node_output(node, index);
    size_t bytes = 0;
    FV_REQUIRE(output, "it has no output %d", index);
    FV_TRY(fv_shape_bytes(shape ? shape : FV_SCALAR, dtype, &bytes));
    output->dtype = dtype;
    if (!shape) return FV_OK;
    output->shape = *shape;
    output->knowledge = node->graph && node->graph->guessing ? FV_SHAPE_GUESSED : FV_SHAPE_KNOWN;
    return FV_OK;
}

fv_status fv_infer_like_input(fv_node *node) {
    return fv_set_output(node, 0, fv_input_dtype(node, 0), fv_input_shape(node, 0));
}

void fv_field_elementwise(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i))
            inputs[i] = fv_broadcast_region(fv_input_shape(node, i), fv_output_shape(node, 0), output);
}

fv_status fv_crop_aligned(const fv_crop *crop) {
    const fv_tensor *first =
        fv_apply_like(crop->graph, crop->node, NULL, fv_node_input_count(crop->node), crop->inputs);
    return fv_take_outputs(crop->graph, first, fv_node_output_count(crop->node), crop->outputs);
}

fv_tensor *fv_crop_position_input(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                                  int64_t argument) {
    return ((const fv_crop_request *)crop)->position_input(crop, dtype, shape, fill, argument);
}

fv_status fv_node_check_connected(const fv_node *node) {
    const int least = fv_operator_input_counts(node->op).least;
    for (int i = 0; i < fv_max(least, fv_node_input_count(node)); i++) {
        const fv_port *port = fv_operator_type_input(node->type, i);
        FV_REQUIRE(port, "it has no input %d", i);
        FV_REQUIRE(fv_node_input(node, i) || port->flags & FV_PORT_OPTIONAL, "input %d (%s) is not connected", i,
                   port->name);
    }
    return FV_OK;
}

bool fv_node_ready(const fv_node *node, fv_knowledge least) {
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        if (input && (input->knowledge < least || (!input->value && fv_input_has(node, i, FV_PORT_STATIC))))
            return false;
    }
    return true;
}

static fv_status check_types(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_port *port = fv_operator_type_input(node->type, i);
        const fv_dtype dtype = fv_input_dtype(node, i), first = fv_input_dtype(node, 0);
        if (!dtype) continue;
        const uint32_t types = port->types ? port->types : node->op->body ? FV_VALUE_TYPES : FV_TENSOR_TYPES;
        FV_REQUIRE(types & FV_TYPE(dtype), "input %d (%s) cannot be %s", i, port->name, fv_dtype_name(dtype));
        FV_REQUIRE(!(port->flags & FV_PORT_LIKE_FIRST) || !first || dtype == first,
                   "input %d (%s) is %s, but input 0 is %s", i, port->name, fv_dtype_name(dtype), fv_dtype_name(first));
    }
    return FV_OK;
}

static fv_status infer_by_expansion(fv_node *node) {
    fv_expansion expansion = {0};
    fv_status status = fv_expansion_create(node, &expansion);
    for (int i = 0; !status && i < fv_node_output_count(node); i++) {
        const fv_tensor *output = expansion.outputs[i];
        if (fv_tensor_dtype(output)) status = fv_set_output(node, i, output->dtype, fv_tensor_shape(output));
    }
    fv_expansion_free(&expansion);
    return status;
}

static fv_status check_builds(const fv_node *node) {
    VECTOR_EACH (output, &node->outputs)
        FV_REQUIRE(!(*output)->build || (*output)->build == fv_shape_build(&(*output)->shape),
                   "it was not lowered for a result of shape %s", fv_shape_text(&(*output)->shape).text);
    return FV_OK;
}

static fv_status infer(fv_node *node) {
    FV_TRY(fv_node_check_connected(node));
    FV_TRY(fv_operator_check_required(node->op));
    FV_TRY(check_types(node));
    if (!fv_node_ready(node, FV_SHAPE_GUESSED)) return FV_OK;
    const bool guessing = !fv_node_ready(node, FV_SHAPE_KNOWN);
    fv_node_forget(node);
    node->graph->guessing = guessing;
    fv_status status =
        node->type->infer ? FV_CALL_OUT("its `infer`", node->type->infer(node)) : infer_by_expansion(node);
    node->graph->guessing = false;
    if (!status) status = check_builds(node);
    if (status) fv_node_forget(node);
    node->inferred = !status && !guessing;
    return guessing && status != FV_ERROR_MEMORY ? FV_OK : status; /* a guess that does not fit proves nothing */
}

fv_status fv_node_infer(fv_node *node) {
    if (node->inferred || fv_node_has(node, FV_OP_SOURCE | FV_OP_UNKNOWN)) return FV_OK;
    return fv_node_blame(node, infer(node));
}

double fv_node_arithmetic(const fv_node *node) {
    const fv_operator_type *type = node->type;
    if (!node->inferred || !fv_output_shape(node, 0) || node->cut || fv_node_has(node, FV_OP_VIEW)) return 0;
    if (type->arithmetic) return type->arithmetic(node);
    if (type->infer) return (double)fv_shape_count(fv_output_shape(node, 0));
    fv_expansion expansion = {0};
    const double arithmetic = fv_expansion_create(node, &expansion) ? 0 : fv_graph_arithmetic(expansion.graph);
    fv_expansion_free(&expansion);
    return arithmetic;
}
