/* The walk over the nodes of a graph, which goes down into subgraphs and functions. */
#include "onnx/import.h"

#include <stdio.h>

enum { OPSET_LIMIT = 256, NODE_LIMIT = 1 << 21 };

/* ---- Opsets ---- */

/* A later version may have changed what any operator means. */
static fv_status check_opsets(const fv_onnx_scope *scope) {
    static const struct {
        const char *domain;
        int64_t newest;
    } known[] = {{"", FV_ONNX_NEWEST_OPSET}, {"ai.onnx.ml", 5}, {"ai.fovea", 1}};
    FV_REQUIRE(scope->opset_count <= OPSET_LIMIT, "it imports more than %d opsets", OPSET_LIMIT);
    for (Onnx__Opset *const *opset = scope->opsets; opset && opset < scope->opsets + scope->opset_count; opset++)
        for (size_t i = 0; i < FV_COUNT(known); i++)
            if (!strcmp(fv_onnx_domain((*opset)->domain), known[i].domain) && (*opset)->version > known[i].newest)
                return fv_fail(FV_ERROR_UNSUPPORTED,
                               "opset %lld of %s needs a later release of Fovea: this one knows up to %lld",
                               (long long)(*opset)->version, *known[i].domain ? known[i].domain : "ai.onnx",
                               (long long)known[i].newest);
    return FV_OK;
}

static int64_t opset_of(const fv_onnx_scope *scope, const char *domain) {
    for (size_t i = 0; i < scope->opset_count; i++)
        if (strcmp(fv_onnx_domain(scope->opsets[i]->domain), domain) == 0) return scope->opsets[i]->version;
    /* The first versions of the format had no list. */
    if (scope->opset_count == 0) return 1;
    return *domain ? 1 : FV_ONNX_NEWEST_OPSET;
}

/* ---- Nodes ---- */

/* Tensors that the node made take the file's names, where those are free. A function's own names would repeat. */
static fv_status define_outputs(const fv_onnx_node *node, int64_t first_new_id) {
    for (size_t i = 0; i < node->message->n_outputs; i++) {
        const char *name = node->message->outputs[i];
        fv_tensor *tensor = node->outputs[i];
        if (!*name) continue;
        FV_TRY(fv_onnx_define(node->scope, name, tensor));
        const bool nameable = tensor && !node->scope->call && fv_tensor_id(tensor) >= first_new_id;
        if (nameable) FV_TRY(fv_only_memory(fv_tensor_set_name(tensor, name)));
    }
    return FV_OK;
}

static void release(fv_onnx_node *node) {
    for (int i = 0; i < node->attribute_count; i++) {
        free(node->attributes[i].array.data);
        free((void *)node->attributes[i].strings);
        fv_graph_destroy(node->attributes[i].graph);
    }
    free(node->attributes);
    free((void *)node->inputs);
    free((void *)node->outputs);
    fv_onnx_forget(&node->captures);
}

/* A node of a function is named after the call. NULL leaves the choice to the graph. */
static const char *node_name(const fv_onnx_scope *scope, const Onnx__Node *message, char *buffer, size_t size) {
    if (!scope->call || !scope->call->name) return *message->name ? message->name : NULL;
    const int length =
        snprintf(buffer, size, "%s/%s", scope->call->name, *message->name ? message->name : message->type);
    return length >= 0 && (size_t)length < size ? buffer : NULL;
}

/* NOLINTBEGIN(misc-no-recursion): FV_ONNX_DEPTH_LIMIT bounds it */

static fv_status import_nodes(fv_onnx_scope *scope, size_t count, Onnx__Node *const messages[]);

static fv_status decode_graph(fv_onnx_node *node, const ProtobufCBinaryData *bytes, fv_onnx_attribute *attribute) {
    attribute->graph = fv_graph_create();
    if (!attribute->graph) return fv_out_of_memory();
    attribute->value = *FV_VALUE(GRAPH, .graph = attribute->graph);
    if (node->scope->call) FV_TRY(fv_onnx_charge(node->scope->import, (uint64_t)bytes->len * 128));
    void *message = NULL;
    FV_TRY(fv_onnx_unpack(bytes, &onnx__graph__descriptor, &message));
    fv_onnx_scope scope = *node->scope;
    scope.owner = node;
    scope.depth++;
    fv_status status = fv_onnx_import_graph(scope, message, attribute->graph, &attribute->formal_inputs);
    if (!status) status = fv_onnx_note_graph(NULL, message, attribute->graph);
    fv_onnx_free(message);
    return status;
}

static fv_status decode_graphs(fv_onnx_node *node) {
    fv_onnx_attribute *const end = node->attributes + node->attribute_count;
    for (fv_onnx_attribute *body = node->attributes; body < end; body++) {
        const fv_status status = body->encoded_graph ? decode_graph(node, body->encoded_graph, body) : FV_OK;
        if (status)
            return node->scope->depth ? status : fv_fail(status, "attribute '%s': %s", body->name, fv_last_error());
    }
    for (const fv_onnx_attribute *body = node->attributes; body < end; body++)
        if (body->graph) FV_TRY(fv_onnx_add_capture_inputs(node, body->graph, body->formal_inputs));
    return FV_OK;
}

static fv_status import_body(fv_onnx_scope *scope, fv_onnx_node *call, const Onnx__Function *function) {
    for (size_t i = 0; i < function->n_inputs; i++)
        FV_TRY(fv_onnx_define(scope, function->inputs[i], (int)i < call->input_count ? call->inputs[i] : NULL));
    FV_TRY(import_nodes(scope, function->n_nodes, function->nodes));
    for (int i = 0; i < call->output_count; i++)
        FV_TRY(fv_onnx_resolve(scope, function->outputs[i], &call->outputs[i]));
    return FV_OK;
}

/* The function's nodes go into the caller's graph, under names of their own. */
static fv_status inline_call(fv_onnx_node *call, const Onnx__Function *function) {
    FV_REQUIRE((size_t)call->input_count <= function->n_inputs && (size_t)call->output_count <= function->n_outputs,
               "the function has only %zu inputs and %zu outputs", function->n_inputs, function->n_outputs);
    FV_TRY(fv_onnx_charge(call->scope->import, fv_onnx_inlined_size(function)));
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

static fv_status make_node(fv_onnx_node *node) {
    const Onnx__Node *message = node->message;
    FV_REQUIRE(*node->type, "it names no operator");
    FV_REQUIRE(node->output_count > 0, "it has no output");
    FV_REQUIRE(fv_max(node->input_count, node->output_count) <= FV_ONNX_PORT_LIMIT,
               "it has more than %d inputs or outputs", FV_ONNX_PORT_LIMIT);
    const Onnx__Function *function = NULL;
    if (!fv_onnx_registered_type(node)) FV_TRY(fv_onnx_find_function(node->scope->import, message, &function));
    const size_t attribute_count = message->n_attributes + (function ? function->n_defaults : 0);
    FV_REQUIRE(attribute_count <= FV_ONNX_ATTRIBUTE_LIMIT, "it has more than %d attributes", FV_ONNX_ATTRIBUTE_LIMIT);

    node->inputs = calloc(message->n_inputs + FV_ONNX_SPARE, sizeof(fv_tensor *));
    node->outputs = calloc(message->n_outputs, sizeof(fv_tensor *));
    node->attributes = calloc(attribute_count + FV_ONNX_SPARE, sizeof *node->attributes);
    if (!node->inputs || !node->outputs || !node->attributes) return fv_out_of_memory();
    for (int i = 0; i < node->input_count; i++)
        FV_TRY(fv_onnx_resolve(node->scope, message->inputs[i], &node->inputs[i]));
    FV_TRY(fv_onnx_decode_attributes(node, function));
    FV_TRY(decode_graphs(node));

    const int64_t first_new_id = fv_graph_id_limit(node->graph);
    FV_TRY(function ? inline_call(node, function) : fv_onnx_translate(node));
    if (!function && !node->outputs[0]) FV_TRY(fv_onnx_build(node));
    fv_node *made = fv_tensor_node(node->outputs[0]);
    if (made && made->id >= first_new_id && !made->notes) FV_TRY(fv_onnx_note_node(message, made));
    return define_outputs(node, first_new_id);
}

static fv_status import_node(fv_onnx_scope *scope, const Onnx__Node *message) {
    char name[256];
    fv_onnx_node node = {
        .scope = scope,
        .graph = scope->target->graph,
        .message = message,
        .name = node_name(scope, message, name, sizeof name),
        .domain = fv_onnx_domain(message->domain),
        .type = message->type,
        .opset = opset_of(scope, fv_onnx_domain(message->domain)),
        .input_count = (int)message->n_inputs,
        .output_count = (int)message->n_outputs,
    };
    const fv_status status = make_node(&node);
    release(&node);
    /* The outermost node and the innermost are named: a whole chain would crowd out the cause. */
    if (status == FV_OK || (scope->depth > 0 && scope->import->has_named_node)) return status;
    scope->import->has_named_node = true;
    const char *label = *message->name || !message->n_outputs ? message->name : message->outputs[0];
    return fv_fail(status, "%.80s '%.160s': %s", message->type, label, fv_last_error());
}

static fv_status import_nodes(fv_onnx_scope *scope, size_t count, Onnx__Node *const messages[]) {
    FV_REQUIRE(scope->depth <= FV_ONNX_DEPTH_LIMIT, "subgraphs and functions are nested more than %d deep",
               FV_ONNX_DEPTH_LIMIT);
    FV_TRY(check_opsets(scope));
    scope->import->node_count += count;
    FV_REQUIRE(scope->import->node_count <= NODE_LIMIT, "the model has more than %d nodes", NODE_LIMIT);
    for (size_t i = 0; i < count; i++)
        for (size_t port = 0; port < messages[i]->n_outputs; port++)
            FV_TRY(fv_onnx_announce(scope, messages[i]->outputs[port]));
    for (size_t i = 0; i < count; i++) FV_TRY(import_node(scope, messages[i]));
    return FV_OK;
}

/* ---- Graphs ---- */

static fv_status fill_graph(fv_onnx_scope *scope, const Onnx__Graph *message) {
    FV_TRY(fv_onnx_import_weights(scope, message));
    FV_TRY(fv_onnx_import_inputs(scope, message));
    FV_TRY(import_nodes(scope, message->n_nodes, message->nodes));
    FV_TRY(fv_onnx_import_outputs(scope, message));
    FV_TRY(fv_onnx_import_values(scope, message));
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

/* NOLINTEND(misc-no-recursion) */
