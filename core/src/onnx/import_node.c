/* Attributes are set by name, so an operator's table is all that the importer knows of it. */
#include "onnx/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Both are searched for each node. */
enum { ATTRIBUTE_LIMIT = 256, OPSET_LIMIT = 256 };
enum { NODE_LIMIT = 1 << 21 };

static const char *plain_domain(const char *domain) { return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain; }

static int64_t opset_of(const fv_onnx_scope *scope, const char *domain) {
    for (size_t i = 0; i < scope->opset_count; i++)
        if (strcmp(plain_domain(scope->opsets[i]->domain), domain) == 0) return scope->opsets[i]->version;
    /* The first versions of the format had no list. */
    if (scope->opset_count == 0) return 1;
    return *domain ? 1 : FV_ONNX_NEWEST_OPSET;
}

/* NULL unless the registered operator of that name is the one that the file means. */
static const fv_operator_type *registered_type(const fv_onnx_node *node) {
    const fv_operator_type *type = fv_operator_type_find(node->type);
    if (!type || type->flags & (FV_OP_PRIVATE | FV_OP_SOURCE)) return NULL;
    return strcmp(plain_domain(type->domain), node->domain) == 0 ? type : NULL;
}

/* ---- Attributes ---- */

fv_onnx_attribute *fv_onnx_find_attribute(const fv_onnx_node *node, const char *name) {
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].name && strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
    return NULL;
}

/* The oldest files leave the type out. */
static Onnx__Attribute__Type attribute_type(const Onnx__Attribute *message) {
    if (message->type != ONNX__ATTRIBUTE__TYPE__UNSET) return message->type;
    if (message->has_real) return ONNX__ATTRIBUTE__TYPE__FLOAT;
    if (message->has_integer) return ONNX__ATTRIBUTE__TYPE__INT;
    if (message->has_text) return ONNX__ATTRIBUTE__TYPE__STRING;
    if (message->tensor) return ONNX__ATTRIBUTE__TYPE__TENSOR;
    if (message->has_graph) return ONNX__ATTRIBUTE__TYPE__GRAPH;
    if (message->n_floats) return ONNX__ATTRIBUTE__TYPE__FLOATS;
    return message->n_strings ? ONNX__ATTRIBUTE__TYPE__STRINGS : ONNX__ATTRIBUTE__TYPE__INTS;
}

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
    const fv_status status = fv_onnx_import_graph(scope, message, attribute->graph, &attribute->formal_inputs);
    fv_onnx_free(message);
    return status;
}

/* ONNX keeps an attribute's strings as bytes, with no end mark. */
static fv_status decode_strings(const fv_onnx_node *node, size_t count, const ProtobufCBinaryData texts[],
                                fv_onnx_attribute *attribute) {
    size_t bytes = count * (sizeof(char *) + 1);
    for (size_t i = 0; i < count; i++) bytes += texts[i].len;
    attribute->strings = (char **)calloc(bytes + 1, 1);
    if (!attribute->strings) return fv_out_of_memory();
    char *next = (char *)(attribute->strings + count);
    bool cut = false;
    for (size_t i = 0; i < count; next += texts[i++].len + 1) {
        attribute->strings[i] = texts[i].len ? memcpy(next, texts[i].data, texts[i].len) : next;
        cut |= strlen(next) < texts[i].len;
    }
    if (!cut) return FV_OK;
    return fv_graph_add_notice(node->scope->import->root, "attribute '%.80s' of %.80s is read up to its first NUL byte",
                               attribute->name, node->type);
}

static fv_status decode_value(fv_onnx_node *node, const Onnx__Attribute *message, bool read_once,
                              fv_onnx_attribute *attribute) {
    fv_value *value = &attribute->value;
    switch (attribute_type(message)) {
    case ONNX__ATTRIBUTE__TYPE__FLOAT: *value = *FV_VALUE(FLOAT, .real = message->real); break;
    case ONNX__ATTRIBUTE__TYPE__INT: *value = *FV_VALUE(INT, .integer = message->integer); break;
    case ONNX__ATTRIBUTE__TYPE__STRING:
        FV_TRY(decode_strings(node, 1, &message->text, attribute));
        *value = *FV_VALUE(STRING, .string = attribute->strings[0]);
        break;
    case ONNX__ATTRIBUTE__TYPE__FLOATS:
        *value = *FV_VALUE(FLOATS, .floats = {(int64_t)message->n_floats, message->floats});
        break;
    case ONNX__ATTRIBUTE__TYPE__INTS:
        *value = *FV_VALUE(INTS, .ints = {(int64_t)message->n_ints, message->ints});
        break;
    case ONNX__ATTRIBUTE__TYPE__STRINGS:
        FV_TRY(decode_strings(node, message->n_strings, message->strings, attribute));
        *value = *FV_VALUE(STRINGS, .strings = {(int64_t)message->n_strings, (const char *const *)attribute->strings});
        break;
    case ONNX__ATTRIBUTE__TYPE__TENSOR:
        FV_REQUIRE(message->tensor, "it holds no tensor");
        *value = *FV_VALUE(ARRAY, .array = &attribute->array);
        return fv_onnx_decode_tensor(message->tensor, read_once, &node->scope->import->files, &attribute->array);
    case ONNX__ATTRIBUTE__TYPE__GRAPH: return decode_graph(node, &message->graph, attribute);
    default: return fv_fail(FV_ERROR_UNSUPPORTED, "sparse tensors, types and lists of tensors are not supported");
    }
    return FV_OK;
}

/* About the bytes that a copy takes. */
static uint64_t value_size(const fv_value *value) {
    uint64_t bytes = 0;
    switch (value->type) {
    case FV_VALUE_STRING: return strlen(value->string);
    case FV_VALUE_INTS: return (uint64_t)value->ints.count * sizeof(int64_t);
    case FV_VALUE_FLOATS: return (uint64_t)value->floats.count * sizeof(float);
    case FV_VALUE_ARRAY: return (uint64_t)fv_shape_count(&value->array->shape) * fv_dtype_size(value->array->dtype);
    case FV_VALUE_STRINGS:
        for (int64_t i = 0; i < value->strings.count; i++) bytes += sizeof(char *) + strlen(value->strings.values[i]);
        return bytes;
    default: return 0;
    }
}

static fv_status decode_attribute(fv_onnx_node *node, const Onnx__Attribute *message, bool read_once) {
    FV_REQUIRE(!fv_onnx_find_attribute(node, message->name), "it is given twice");
    fv_onnx_attribute *attribute = &node->attributes[node->attribute_count++];
    attribute->name = message->name;
    if (!*message->reference) return decode_value(node, message, read_once, attribute);

    FV_REQUIRE(node->scope->call, "it refers to '%s', outside any function", message->reference);
    const fv_onnx_attribute *argument = fv_onnx_find_attribute(node->scope->call, message->reference);
    if (!argument) {
        node->attribute_count--;
        return FV_OK;
    }
    if (argument->graph) return fv_fail(FV_ERROR_UNSUPPORTED, "a graph cannot be passed to a function");
    attribute->value = argument->value;
    return fv_onnx_charge(node->scope->import, value_size(&argument->value));
}

static fv_status decode_attributes(fv_onnx_node *node, const Onnx__Function *function) {
    for (size_t i = 0; i < node->message->n_attributes; i++) {
        const Onnx__Attribute *message = node->message->attributes[i];
        const fv_status status = decode_attribute(node, message, !node->scope->call);
        if (status != FV_OK && node->scope->depth > 0 && message->has_graph) return status;
        if (status != FV_OK) return fv_fail(status, "attribute '%s': %s", message->name, fv_last_error());
    }
    for (size_t i = 0; function && i < function->n_defaults; i++)
        if (!fv_onnx_find_attribute(node, function->defaults[i]->name))
            FV_TRY(decode_attribute(node, function->defaults[i], false));

    for (const fv_onnx_attribute *body = node->attributes; body < node->attributes + node->attribute_count; body++)
        if (body->graph) FV_TRY(fv_onnx_add_capture_inputs(node, body->graph, body->formal_inputs));
    return FV_OK;
}

/* ---- Building ---- */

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
    FV_TRY(registered_type(node) ? fv_operator_create(node->type, NULL, &op)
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

static fv_status make_node(fv_onnx_node *node) {
    const Onnx__Node *message = node->message;
    FV_REQUIRE(*node->type, "it names no operator");
    FV_REQUIRE(node->output_count > 0, "it has no output");
    FV_REQUIRE(fv_max(node->input_count, node->output_count) <= FV_ONNX_PORT_LIMIT,
               "it has more than %d inputs or outputs", FV_ONNX_PORT_LIMIT);
    if (strcmp(node->domain, "ai.fovea") == 0 && node->opset > FV_ONNX_OWN_OPSET)
        return fv_fail(FV_ERROR_UNSUPPORTED, "version %lld of the domain ai.fovea is from a later release of Fovea",
                       (long long)node->opset);
    const Onnx__Function *function = NULL;
    if (!registered_type(node)) FV_TRY(fv_onnx_find_function(node->scope->import, message, &function));
    const size_t attribute_count = message->n_attributes + (function ? function->n_defaults : 0);
    FV_REQUIRE(attribute_count <= ATTRIBUTE_LIMIT, "it has more than %d attributes", ATTRIBUTE_LIMIT);

    node->inputs = calloc(message->n_inputs + FV_ONNX_SPARE, sizeof(fv_tensor *));
    node->outputs = calloc(message->n_outputs, sizeof(fv_tensor *));
    node->attributes = calloc(attribute_count + FV_ONNX_SPARE, sizeof *node->attributes);
    if (!node->inputs || !node->outputs || !node->attributes) return fv_out_of_memory();
    for (int i = 0; i < node->input_count; i++)
        FV_TRY(fv_onnx_resolve(node->scope, message->inputs[i], &node->inputs[i]));
    FV_TRY(decode_attributes(node, function));

    const int64_t first_new_id = fv_graph_id_limit(node->graph);
    FV_TRY(function ? fv_onnx_inline(node, function) : fv_onnx_translate(node));
    if (!function && !node->outputs[0]) FV_TRY(fv_onnx_build(node));
    return define_outputs(node, first_new_id);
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

static fv_status import_node(fv_onnx_scope *scope, const Onnx__Node *message) {
    char name[256];
    fv_onnx_node node = {
        .scope = scope,
        .graph = scope->target->graph,
        .message = message,
        .name = node_name(scope, message, name, sizeof name),
        .domain = plain_domain(message->domain),
        .type = message->type,
        .opset = opset_of(scope, plain_domain(message->domain)),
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

fv_status fv_onnx_import_nodes(fv_onnx_scope *scope, size_t count, Onnx__Node *const messages[]) {
    FV_REQUIRE(scope->depth <= FV_ONNX_DEPTH_LIMIT, "subgraphs and functions are nested more than %d deep",
               FV_ONNX_DEPTH_LIMIT);
    FV_REQUIRE(scope->opset_count <= OPSET_LIMIT, "it imports more than %d opsets", OPSET_LIMIT);
    scope->import->node_count += count;
    FV_REQUIRE(scope->import->node_count <= NODE_LIMIT, "the model has more than %d nodes", NODE_LIMIT);
    for (size_t i = 0; i < count; i++)
        for (size_t port = 0; port < messages[i]->n_outputs; port++)
            FV_TRY(fv_onnx_announce(scope, messages[i]->outputs[port]));
    for (size_t i = 0; i < count; i++) FV_TRY(import_node(scope, messages[i]));
    return FV_OK;
}
