/* Makes the nodes of the graph. Attributes are set by name, so an operator's table is all that is known of it. */
#include "onnx/import.h"

fv_status fv_onnx_produce(fv_graph *graph, const char *name, fv_array *array, fv_tensor **tensor) {
    const fv_array taken = *array;
    array->data = NULL;
    *tensor = fv_producer(graph, name, taken.dtype, &taken.shape);
    if (*tensor) return fv_tensor_borrow_data(*tensor, &taken, free, taken.data);
    free(taken.data);
    return fv_graph_status(graph);
}

const fv_operator_type *fv_onnx_registered_type(const fv_onnx_node *node) {
    const fv_operator_type *type = fv_operator_type_find(node->type);
    if (!type || type->flags & (FV_OP_PRIVATE | FV_OP_SOURCE)) return NULL;
    return strcmp(fv_onnx_domain(type->domain), node->domain) == 0 ? type : NULL;
}

fv_onnx_attribute *fv_onnx_find_attribute(const fv_onnx_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].name && strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

static fv_status set_attributes(const fv_onnx_node *node, fv_operator *op) {
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].name) FV_TRY(fv_operator_set(op, node->attributes[i].name, &node->attributes[i].value));
    return node->captures ? fv_operator_set(op, "captures", FV_VALUE(INT, .integer = fv_onnx_capture_count(node)))
                          : FV_OK;
}

/* The number of ports before the one that repeats, or -1 if none does. */
static int before_variadic(const fv_port *ports) {
    for (int i = 0; ports && ports[i].name; i++)
        if (ports[i].flags & FV_PORT_VARIADIC) return i;
    return -1;
}

static fv_status connect(fv_onnx_node *node, fv_node *made) {
    const fv_operator_type *type = fv_node_type(made);
    if (before_variadic(type->outputs) >= 0) FV_TRY(fv_node_set_output_count(made, node->output_count));
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) FV_TRY(fv_node_set_input(made, i, node->inputs[i]));
    FV_TRY(fv_onnx_connect_captures(node, made, (int)fv_max(node->input_count, before_variadic(type->inputs))));
    for (int i = 0; i < node->output_count; i++) {
        node->outputs[i] = fv_node_output(made, i);
        FV_REQUIRE(node->outputs[i] || !*node->message->outputs[i], "it has %d outputs, but the operator has %d",
                   node->output_count, fv_node_output_count(made));
    }
    return FV_OK;
}

fv_status fv_onnx_build(fv_onnx_node *node) {
    fv_operator *op = NULL;
    FV_TRY(fv_onnx_registered_type(node)
               ? fv_operator_create(node->type, NULL, &op)
               : fv_operator_create_unknown(*node->domain ? node->domain : NULL, node->type, &op));
    if (op->type->flags & FV_OP_UNKNOWN) op->opset = node->opset;
    fv_status status = set_attributes(node, op);
    if (status != FV_OK) {
        fv_operator_destroy(op);
        return status;
    }
    fv_node *made = NULL;
    FV_TRY(fv_node_create(op, node->name, &made));
    status = fv_graph_add(node->graph, made);
    if (status != FV_OK) {
        fv_node_destroy(made);
        return status;
    }
    return connect(node, made);
}
