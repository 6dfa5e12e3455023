/* The model's own functions, by name, and what inlining them may cost. */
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

uint64_t fv_onnx_inlined_size(const Onnx__Function *function) {
    enum { NODE_BYTES = 1024, OUTPUT_BYTES = 512 };
    uint64_t bytes = protobuf_c_message_get_packed_size(&function->base) * sizeof(int64_t);
    for (size_t i = 0; i < function->n_nodes; i++) bytes += NODE_BYTES + function->nodes[i]->n_outputs * OUTPUT_BYTES;
    return bytes;
}
