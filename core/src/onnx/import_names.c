/* Nodes need not be sorted. A name that is read before it is made gets a stand-in, which is removed when the graph is
 * complete; sorting then finds any cycle. A name from outside a subgraph becomes a capture of the subgraph's node. */
#include "onnx/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct fv_onnx_name {
    fv_tensor *tensor; /* until it is defined, NULL or the stand-in */
    bool defined;
    int position; /* of a capture */
    UT_hash_handle hh;
    char text[];
};

static fv_onnx_name *find(fv_onnx_name *names, const char *text) {
    fv_onnx_name *name = NULL;
    HASH_FIND_STR(names, text, name);
    return name;
}

static fv_status find_or_add(fv_onnx_name **names, const char *text, fv_onnx_name **found) {
    *found = find(*names, text);
    if (*found) return FV_OK;
    const size_t length = strlen(text);
    fv_onnx_name *name = calloc(1, sizeof *name + length + 1);
    if (!name) return fv_out_of_memory();
    memcpy(name->text, text, length + 1);
    name->position = (int)HASH_COUNT(*names);
    HASH_ADD_KEYPTR(hh, *names, name->text, length, name);
    if (!name->hh.tbl) {
        free(name);
        return fv_out_of_memory();
    }
    *found = name;
    return FV_OK;
}

void fv_onnx_forget(fv_onnx_name **names) { HASH_FREE_ALL(*names, free); }

fv_status fv_onnx_announce(fv_onnx_scope *scope, const char *name) {
    fv_onnx_name *entry = NULL;
    return find_or_add(&scope->names, name, &entry);
}

bool fv_onnx_is_defined(const fv_onnx_scope *scope, const char *name) {
    const fv_onnx_name *entry = find(scope->names, name);
    return entry && entry->defined;
}

fv_status fv_onnx_define(fv_onnx_scope *scope, const char *name, fv_tensor *tensor) {
    fv_onnx_name *entry = NULL;
    FV_TRY(find_or_add(&scope->names, name, &entry));
    FV_REQUIRE(!entry->defined, "the name '%s' is defined twice", name);
    if (entry->tensor) {
        FV_REQUIRE(tensor && tensor != entry->tensor, "'%s' is read, but has no value", name);
        FV_TRY(fv_node_set_input(fv_tensor_node(entry->tensor), 0, tensor));
    }
    entry->tensor = tensor;
    entry->defined = true;
    return FV_OK;
}

/* ---- Stand-ins ---- */

static fv_status add_stand_in(fv_onnx_target *target, fv_tensor **tensor) {
    fv_operator *op = NULL;
    fv_node *node = NULL;
    FV_TRY(fv_operator_create("Identity", NULL, &op));
    FV_TRY(fv_node_create(op, NULL, &node));
    const fv_status status = fv_graph_add(target->graph, node);
    if (status != FV_OK) {
        fv_node_destroy(node);
        return status;
    }
    *tensor = fv_node_output(node, 0);
    return vector_push(&target->stand_ins, node);
}

fv_status fv_onnx_remove_stand_in(fv_node *stand_in) {
    fv_tensor *real = fv_node_input(stand_in, 0), *tensor = fv_node_output(stand_in, 0);
    FV_TRY(fv_tensor_replace(tensor, real));
    FV_REQUIRE(!fv_tensor_is_used(tensor), "the graph has a cycle: '%s' depends on itself", fv_tensor_name(real));
    fv_node_destroy(stand_in);
    return FV_OK;
}

/* ---- Captures ---- */

int fv_onnx_capture_count(const fv_onnx_node *node) { return (int)HASH_COUNT(node->captures); }

fv_status fv_onnx_add_capture_inputs(const fv_onnx_node *node, fv_graph *body, int formal_inputs) {
    for (int i = fv_graph_input_count(body) - formal_inputs; i < fv_onnx_capture_count(node); i++) {
        char name[32];
        snprintf(name, sizeof name, "capture#%d", i);
        if (!fv_input(body, name, FV_NO_DTYPE, NULL)) return fv_graph_status(body);
    }
    return FV_OK;
}

fv_status fv_onnx_connect_captures(const fv_onnx_node *node, fv_node *made, int first_port) {
    for (const fv_onnx_name *capture = node->captures; capture; capture = capture->hh.next)
        FV_TRY(fv_node_set_input(made, first_port + capture->position, capture->tensor));
    return FV_OK;
}

const fv_tensor *fv_onnx_origin(const fv_onnx_node *node, int port) {
    if ((size_t)port >= node->message->n_inputs) return NULL;
    for (const fv_onnx_node *reader = node; reader; reader = reader->scope->owner) {
        const fv_onnx_name *entry = find(reader->scope->names, node->message->inputs[port]);
        if (entry) return entry->tensor;
    }
    return NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): FV_ONNX_DEPTH_LIMIT bounds it */
fv_status fv_onnx_resolve(fv_onnx_scope *scope, const char *name, fv_tensor **tensor) {
    *tensor = NULL;
    if (!*name) return FV_OK;
    fv_onnx_name *entry = find(scope->names, name);
    if (entry) {
        if (!entry->defined && !entry->tensor) FV_TRY(add_stand_in(scope->target, &entry->tensor));
        *tensor = entry->tensor;
        return FV_OK;
    }

    FV_REQUIRE(scope->owner, "'%s' is read, but no node, input or weight defines it", name);
    fv_tensor *outer = NULL;
    FV_TRY(fv_onnx_resolve(scope->owner->scope, name, &outer));
    if (!outer) return FV_OK;
    FV_TRY(find_or_add(&scope->owner->captures, name, &entry));
    entry->tensor = outer;
    FV_TRY(fv_onnx_add_capture_inputs(scope->owner, scope->target->graph, scope->formal_inputs));
    *tensor = fv_graph_input(scope->target->graph, scope->formal_inputs + entry->position);
    return FV_OK;
}
