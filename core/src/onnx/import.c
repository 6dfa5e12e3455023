#include "onnx/import.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

fv_status fv_onnx_produce(fv_graph *graph, const char *name, fv_array *array, fv_tensor **tensor) {
    const fv_array taken = *array;
    array->data = NULL;
    *tensor = fv_producer(graph, name, taken.dtype, &taken.shape);
    if (*tensor) return fv_tensor_borrow_data(*tensor, &taken, free, taken.data);
    free(taken.data);
    return fv_graph_status(graph);
}

fv_status fv_onnx_notice_labels(fv_onnx_import *import, const char *owner, const fv_strings *labels) {
    enum { SHOWN = 20 };
    char list[2048] = "";
    for (int i = 0, length = 0; i < labels->count && i < SHOWN; i++)
        length += snprintf(list + length, sizeof list - (size_t)length, "%s%d is '%.80s'", i ? ", " : "", i,
                           labels->values[i]);
    import->has_indexed_labels = true;
    return fv_graph_add_notice(import->root, "the string labels of '%s' are given as their indices: %s%s", owner, list,
                               labels->count > SHOWN ? ", ..." : "");
}

/* ---- Weights ---- */

/* Converters from scikit-learn pick a label from a list of strings with ArrayFeatureExtractor. */
static bool is_label_list(const Onnx__Graph *graph, const Onnx__Tensor *tensor) {
    if (tensor->n_dims != 1) return false;
    bool picked = false;
    for (size_t i = 0; i < graph->n_nodes; i++)
        for (size_t port = 0; port < graph->nodes[i]->n_inputs; port++) {
            if (strcmp(graph->nodes[i]->inputs[port], tensor->name) != 0) continue;
            if (port != 0 || strcmp(graph->nodes[i]->type, "ArrayFeatureExtractor") != 0) return false;
            picked = true;
        }
    return picked;
}

static fv_status index_labels(fv_onnx_import *import, const Onnx__Tensor *tensor, fv_array *array) {
    const fv_strings labels = {(int64_t)tensor->n_strings, (const char *const *)tensor->strings};
    FV_TRY(fv_onnx_notice_labels(import, tensor->name, &labels));
    int64_t *indices = calloc(tensor->n_strings + 1, sizeof *indices);
    if (!indices) return fv_out_of_memory();
    for (int64_t i = 0; i < labels.count; i++) indices[i] = i;
    *array = (fv_array){FV_I64, {1, {labels.count}}, indices};
    return FV_OK;
}

static fv_status import_initializers(fv_onnx_scope *scope, const Onnx__Graph *message) {
    if (message->n_sparse_initializers) return fv_fail(FV_ERROR_UNSUPPORTED, "sparse weights are not supported");
    /* Each list costs a walk over the graph. */
    int label_lists_left = 256;
    for (size_t i = 0; i < message->n_initializers; i++) {
        Onnx__Tensor *initializer = message->initializers[i];
        FV_REQUIRE(*initializer->name, "a weight has no name");
        FV_REQUIRE(!fv_onnx_is_defined(scope, initializer->name), "two weights are named '%s'", initializer->name);
        fv_array array;
        if (initializer->dtype == FV_ONNX_STRING && label_lists_left-- > 0 && is_label_list(message, initializer))
            FV_TRY(index_labels(scope->import, initializer, &array));
        else
            FV_TRY(fv_onnx_decode_tensor(initializer, true, &scope->import->files, &array));
        fv_tensor *tensor = NULL;
        FV_TRY(fv_onnx_produce(scope->target->graph, initializer->name, &array, &tensor));
        FV_TRY(fv_onnx_define(scope, initializer->name, tensor));
    }
    return FV_OK;
}

/* ---- Inputs and outputs ---- */

typedef struct declaration {
    fv_dtype dtype;
    bool has_shape;
    fv_shape shape;
} declaration;

static fv_status decode_type(const Onnx__Type *type, declaration *declared) {
    *declared = (declaration){0};
    if (type && (type->has_sequence || type->has_map || type->has_sparse || type->has_maybe))
        return fv_fail(FV_ERROR_UNSUPPORTED, "sequences, maps, optionals and sparse tensors are not supported");
    if (!type || !type->tensor || type->tensor->dtype == FV_NO_DTYPE) return FV_OK;
    FV_TRY(fv_onnx_check_dtype(type->tensor->dtype));
    declared->dtype = (fv_dtype)type->tensor->dtype;

    const Onnx__Shape *shape = type->tensor->shape;
    if (!shape) return FV_OK;
    FV_REQUIRE(shape->n_extents <= FV_MAX_RANK, "it has %zu axes, but the limit is %d", shape->n_extents, FV_MAX_RANK);
    declared->has_shape = true;
    declared->shape.rank = (int64_t)shape->n_extents;
    for (size_t axis = 0; axis < shape->n_extents; axis++) {
        const Onnx__Extent *extent = shape->extents[axis];
        declared->shape.dims[axis] = extent->has_value && extent->value >= 0 ? extent->value : FV_DYNAMIC;
    }
    return FV_OK;
}

static fv_status import_input(fv_onnx_scope *scope, const Onnx__Value *value) {
    declaration declared;
    FV_TRY(decode_type(value->type, &declared));
    FV_REQUIRE(*value->name, "it has no name");
    FV_REQUIRE(declared.dtype != FV_NO_DTYPE || scope->owner, "it has no element type");
    fv_graph *graph = scope->target->graph;
    fv_tensor *tensor = fv_input(graph, value->name, declared.dtype, declared.has_shape ? &declared.shape : NULL);
    return tensor ? fv_onnx_define(scope, value->name, tensor) : fv_graph_status(graph);
}

static fv_status import_inputs(fv_onnx_scope *scope, const Onnx__Graph *message) {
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
    declaration declared;
    if (fv_node_has(fv_tensor_node(tensor), FV_OP_SOURCE)) return FV_OK;
    if (decode_type(type, &declared) != FV_OK || declared.dtype == FV_NO_DTYPE) return FV_OK;
    return fv_only_memory(fv_tensor_declare(tensor, declared.dtype, declared.has_shape ? &declared.shape : NULL));
}

static fv_status import_outputs(fv_onnx_scope *scope, const Onnx__Graph *message) {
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
        FV_TRY(declare_output(tensor, value->type));
    }
    return FV_OK;
}

/* ---- Graphs ---- */

static fv_status fill_graph(fv_onnx_scope *scope, const Onnx__Graph *message) {
    FV_TRY(import_initializers(scope, message));
    FV_TRY(import_inputs(scope, message));
    FV_TRY(fv_onnx_import_nodes(scope, message->n_nodes, message->nodes));
    FV_TRY(import_outputs(scope, message));
    VECTOR_EACH (stand_in, &scope->target->stand_ins) FV_TRY(fv_onnx_remove_stand_in(*stand_in));
    FV_TRY(fv_onnx_translate_flattening(scope->target));
    return fv_graph_sort(scope->target->graph);
}

fv_status fv_onnx_import_graph(fv_onnx_scope scope, const Onnx__Graph *message, fv_graph *graph, int *formal_inputs) {
    fv_onnx_target target = {.graph = graph};
    scope.target = &target;
    scope.names = NULL;
    const fv_status status = fill_graph(&scope, message);
    *formal_inputs = scope.formal_inputs;
    fv_onnx_forget(&scope.names);
    free((void *)target.stand_ins.items);
    free((void *)target.flattening.items);
    return status;
}

static fv_status import_model(fv_onnx_import *import, const Onnx__Model *model) {
    FV_REQUIRE(model->graph, "it holds no graph: the file is truncated or not an ONNX model");
    FV_REQUIRE(model->n_opsets > 0 || model->ir_version < 3, "it names no opset: the file is truncated or damaged");
    for (size_t i = 0; i < model->n_opsets; i++)
        if (!*model->opsets[i]->domain && model->opsets[i]->version > FV_ONNX_NEWEST_OPSET)
            FV_TRY(fv_graph_add_notice(import->root, "opset %" PRId64 " is read as %d, the newest that Fovea knows",
                                       model->opsets[i]->version, FV_ONNX_NEWEST_OPSET));
    FV_TRY(fv_onnx_index_functions(import, model));
    const fv_onnx_scope scope = {.import = import, .opset_count = model->n_opsets, .opsets = model->opsets};
    int inputs = 0;
    return fv_onnx_import_graph(scope, model->graph, import->root, &inputs);
}

fv_status fv_onnx_load(const char *path, fv_graph **graph) {
    *graph = NULL;
    void *model = NULL;
    FV_TRY(fv_onnx_read(path, &onnx__model__descriptor, "an ONNX model", &model));
    fv_onnx_import import = {.files.path = path, .root = fv_graph_create()};
    const fv_status status = import.root ? import_model(&import, model) : fv_out_of_memory();
    fv_onnx_forget_functions(&import);
    fv_onnx_forget_files(&import.files);
    fv_onnx_free(model);
    if (status != FV_OK) {
        fv_graph_destroy(import.root);
        return fv_fail(status, "'%s': %s", path, fv_last_error());
    }
    *graph = import.root;
    return FV_OK;
}
