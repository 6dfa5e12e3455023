/* A graph's weights, inputs and outputs. */
#include "onnx/import.h"

#include <stdio.h>

/* ---- Weights ---- */

fv_status fv_onnx_import_weights(fv_onnx_scope *scope, const Onnx__Graph *message) {
    if (message->n_sparse_initializers) return fv_fail(FV_ERROR_UNSUPPORTED, "sparse weights are not supported");
    for (size_t i = 0; i < message->n_initializers; i++) {
        Onnx__Tensor *initializer = message->initializers[i];
        FV_REQUIRE(*initializer->name, "a weight has no name");
        FV_REQUIRE(!fv_onnx_is_defined(scope, initializer->name), "two weights are named '%s'", initializer->name);
        fv_array array;
        fv_tensor *tensor = NULL;
        FV_TRY(fv_onnx_map_weights(scope, initializer, &tensor));
        if (!tensor) {
            FV_TRY(fv_onnx_decode_tensor(initializer, true, &scope->import->files, &array));
            FV_TRY(fv_onnx_produce(scope->target->graph, initializer->name, &array, &tensor));
        }
        FV_TRY(fv_onnx_note_weights(initializer, tensor->node));
        FV_TRY(fv_onnx_define(scope, initializer->name, tensor));
    }
    return FV_OK;
}

/* ---- Inputs and outputs ---- */

/* A type that is incomplete says nothing. */
static fv_status declare_contents(fv_tensor *tensor, const Onnx__Type *type) {
    fv_onnx_chain chain;
    if (!fv_is_container(fv_tensor_declared_dtype(tensor))) return FV_OK;
    FV_TRY(fv_onnx_decode_chain(type, &chain));
    return fv_only_memory(fv_tensor_declare_contents(tensor, chain.types + 1));
}

static fv_status import_input(fv_onnx_scope *scope, const Onnx__Value *value) {
    fv_array declared;
    FV_TRY(fv_onnx_decode_type(value->type, &declared));
    FV_REQUIRE(*value->name, "it has no name");
    FV_REQUIRE(declared.dtype != FV_NO_DTYPE || scope->owner, "it has no element type");
    fv_graph *graph = scope->target->graph;
    fv_tensor *tensor = fv_input(graph, value->name, declared.dtype, declared.shape.rank >= 0 ? &declared.shape : NULL);
    FV_TRY(fv_graph_status(graph));
    FV_TRY(declare_contents(tensor, value->type));
    FV_TRY(fv_onnx_note_value(value, &tensor->notes));
    return fv_onnx_define(scope, value->name, tensor);
}

fv_status fv_onnx_import_inputs(fv_onnx_scope *scope, const Onnx__Graph *message) {
    for (size_t i = 0; i < message->n_inputs; i++) {
        const Onnx__Value *value = message->inputs[i];
        /* Older exporters list the weights as inputs too. */
        if (fv_onnx_is_defined(scope, value->name)) continue;
        const fv_status status = import_input(scope, value);
        if (status != FV_OK) return fv_fail(status, "input '%s': %s", value->name, fv_last_error());
    }
    scope->formal_inputs = fv_graph_input_count(scope->target->graph);
    FV_REQUIRE(scope->formal_inputs <= FV_ONNX_PORT_LIMIT, "the graph has more than %d inputs", FV_ONNX_PORT_LIMIT);
    return FV_OK;
}

/* What a file says of an output is a hint, so one that makes no sense is passed over. */
static fv_status declare_output(fv_tensor *tensor, const Onnx__Type *type) {
    fv_array declared;
    if (fv_node_has(fv_tensor_node(tensor), FV_OP_SOURCE)) return FV_OK;
    if (fv_onnx_decode_type(type, &declared) != FV_OK || declared.dtype == FV_NO_DTYPE) return FV_OK;
    FV_TRY(
        fv_only_memory(fv_tensor_declare(tensor, declared.dtype, declared.shape.rank >= 0 ? &declared.shape : NULL)));
    return fv_only_memory(declare_contents(tensor, type));
}

fv_status fv_onnx_import_outputs(fv_onnx_scope *scope, const Onnx__Graph *message) {
    fv_graph *graph = scope->target->graph;
    FV_REQUIRE(message->n_outputs <= FV_ONNX_PORT_LIMIT, "the graph has more than %d outputs", FV_ONNX_PORT_LIMIT);
    for (size_t i = 0; i < message->n_outputs; i++) {
        const Onnx__Value *value = message->outputs[i];
        fv_tensor *tensor = NULL;
        FV_TRY(fv_onnx_resolve(scope, value->name, &tensor));
        FV_REQUIRE(tensor, "output %zu has no value", i);
        /* A subgraph's outputs go by position, and may repeat a name. */
        char position[32];
        snprintf(position, sizeof position, "result#%zu", i);
        if (!fv_output(graph, scope->owner ? position : value->name, tensor)) return fv_graph_status(graph);
        FV_TRY(fv_onnx_note_value(value, &vector_last(&graph->outputs)->notes));
        FV_TRY(declare_output(tensor, value->type));
    }
    return FV_OK;
}

fv_status fv_onnx_import_values(fv_onnx_scope *scope, const Onnx__Graph *message) {
    for (size_t i = 0; i < message->n_values; i++) {
        const Onnx__Value *value = message->values[i];
        fv_tensor *tensor = NULL;
        if (fv_onnx_is_defined(scope, value->name)) FV_TRY(fv_onnx_resolve(scope, value->name, &tensor));
        if (tensor && !tensor->notes && !strcmp(fv_tensor_name(tensor), value->name))
            FV_TRY(fv_onnx_note_value(value, &tensor->notes));
    }
    return FV_OK;
}
