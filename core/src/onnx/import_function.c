/* A model-local function is inlined: its nodes are imported into the caller's graph, under names of their own. */
#include "onnx/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Functions that each call the next twice would otherwise turn a small file into any number of nodes. */
enum { INLINED_MIB_LIMIT = 256 };

struct fv_onnx_function {
    const Onnx__Function *message;
    char *key;
    UT_hash_handle hh;
};

static fv_status make_key(const char *domain, const char *name, const char *overload, char **key) {
    return fv_format(key, "%zu %zu %s%s%s", strlen(domain), strlen(name), domain, name, overload);
}

static fv_status add_function(fv_onnx_import *import, fv_onnx_function *function) {
    const Onnx__Function *message = function->message;
    FV_TRY(make_key(message->domain, message->name, message->overload, &function->key));
    fv_onnx_function *other = NULL;
    HASH_FIND_STR(import->functions, function->key, other);
    FV_REQUIRE(!other, "the function '%s' is defined twice", message->name);
    HASH_ADD_KEYPTR(hh, import->functions, function->key, strlen(function->key), function);
    return function->hh.tbl ? FV_OK : fv_out_of_memory();
}

static void free_function(fv_onnx_function *function) {
    free(function->key);
    free(function);
}

fv_status fv_onnx_index_functions(fv_onnx_import *import, const Onnx__Model *model) {
    for (size_t i = 0; i < model->n_functions; i++) {
        fv_onnx_function *function = calloc(1, sizeof *function);
        if (!function) return fv_out_of_memory();
        function->message = model->functions[i];
        const fv_status status = add_function(import, function);
        if (status != FV_OK) {
            free_function(function);
            return status;
        }
    }
    return FV_OK;
}

void fv_onnx_forget_functions(fv_onnx_import *import) { HASH_FREE_ALL(import->functions, free_function); }

fv_status fv_onnx_find_function(const fv_onnx_import *import, const Onnx__Node *node, const Onnx__Function **function) {
    *function = NULL;
    if (!import->functions) return FV_OK;
    char *key = NULL;
    FV_TRY(make_key(node->domain, node->type, node->overload, &key));
    fv_onnx_function *found = NULL;
    HASH_FIND_STR(import->functions, key, found);
    free(key);
    if (found) *function = found->message;
    return FV_OK;
}

fv_status fv_onnx_charge(fv_onnx_import *import, uint64_t bytes) {
    import->inlined_bytes += bytes;
    FV_REQUIRE(import->inlined_bytes <= (uint64_t)INLINED_MIB_LIMIT << 20,
               "inlining the model's functions takes more than the limit of %d MiB", INLINED_MIB_LIMIT);
    return FV_OK;
}

/* About what the body costs in memory as nodes. */
static uint64_t inlined_size(const Onnx__Function *function) {
    enum { NODE_BYTES = 1024, OUTPUT_BYTES = 512 };
    uint64_t bytes = protobuf_c_message_get_packed_size(&function->base) * sizeof(int64_t);
    for (size_t i = 0; i < function->n_nodes; i++) bytes += NODE_BYTES + function->nodes[i]->n_outputs * OUTPUT_BYTES;
    return bytes;
}

static fv_status import_body(fv_onnx_scope *scope, fv_onnx_node *call, const Onnx__Function *function) {
    for (size_t i = 0; i < function->n_inputs; i++)
        FV_TRY(fv_onnx_define(scope, function->inputs[i], (int)i < call->input_count ? call->inputs[i] : NULL));
    FV_TRY(fv_onnx_import_nodes(scope, function->n_nodes, function->nodes));
    for (int i = 0; i < call->output_count; i++)
        FV_TRY(fv_onnx_resolve(scope, function->outputs[i], &call->outputs[i]));
    return FV_OK;
}

fv_status fv_onnx_inline(fv_onnx_node *call, const Onnx__Function *function) {
    FV_REQUIRE((size_t)call->input_count <= function->n_inputs && (size_t)call->output_count <= function->n_outputs,
               "the function has only %zu inputs and %zu outputs", function->n_inputs, function->n_outputs);
    FV_TRY(fv_onnx_charge(call->scope->import, inlined_size(function)));
    fv_onnx_scope scope = *call->scope;
    scope.names = NULL;
    scope.owner = NULL;
    scope.call = call;
    scope.depth++;
    if (function->n_opsets > 0) {
        scope.opset_count = function->n_opsets;
        scope.opsets = function->opsets;
    }
    const fv_status status = import_body(&scope, call, function);
    fv_onnx_forget(&scope.names);
    return status;
}
