/* Attributes are read by name, so an operator's table is all that the exporter knows of it. */
#include "base/hash.h"
#include "onnx/export.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct fv_onnx_used_name {
    UT_hash_handle hh;
    char text[];
} used_name;

/* One graph on its way to a message. */
typedef struct job {
    fv_onnx_export *export;
    const fv_graph *original;
    fv_graph *graph; /* lowered */
    char **names;    /* by the id of the tensor */
    bool nested;
    Onnx__Graph *message;
} job;

/* ---- Names, which are unique across all of a model's graphs ---- */

static fv_status claim(fv_onnx_export *export, used_name **table, const char *wish, char **name) {
    const size_t size = strlen(wish) + sizeof "_9223372036854775807";
    used_name *entry = fv_onnx_allocate(export, 1, sizeof *entry + size), *holder = NULL;
    if (!entry) return FV_ERROR_MEMORY;
    snprintf(entry->text, size, "%s", wish);
    while (true) {
        HASH_FIND_STR(*table, entry->text, holder);
        if (!holder && *entry->text) break;
        snprintf(entry->text, size, "%s_%" PRId64, wish, ++export->next_suffix);
    }
    HASH_ADD_KEYPTR(hh, *table, entry->text, strlen(entry->text), entry);
    *name = entry->text;
    return entry->hh.tbl ? FV_OK : fv_out_of_memory();
}

void fv_onnx_forget_names(fv_onnx_export *export) {
    HASH_CLEAR(hh, export->tensor_names);
    HASH_CLEAR(hh, export->node_names);
}

static fv_status name_of(job *work, const fv_tensor *tensor, char **name) {
    *name = "";
    if (!tensor) return FV_OK;
    char **known = &work->names[fv_tensor_id(tensor)];
    if (!*known) FV_TRY(claim(work->export, &work->export->tensor_names, fv_tensor_name(tensor), known));
    *name = *known;
    return FV_OK;
}

/* ---- Inputs and outputs ---- */

static fv_status encode_shape(job *work, const char *name, const fv_shape *shape, Onnx__Shape **message) {
    FV_TRY(fv_onnx_new(work->export, *message, 1));
    onnx__shape__init(*message);
    FV_TRY(fv_onnx_new(work->export, (*message)->extents, shape->rank));
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        Onnx__Extent *extent = NULL;
        FV_TRY(fv_onnx_new(work->export, extent, 1));
        onnx__extent__init(extent);
        (*message)->extents[(*message)->n_extents++] = extent;
        extent->has_value = shape->dims[axis] != FV_DYNAMIC;
        extent->value = shape->dims[axis];
        if (extent->has_value || work->nested) continue;
        const size_t size = strlen(name) + sizeof "_axis99";
        FV_TRY(fv_onnx_new(work->export, extent->name, size));
        snprintf(extent->name, size, "%s_axis%d", name, (int)axis);
    }
    return FV_OK;
}

static fv_status encode_value(job *work, char *name, const fv_array *type, Onnx__Value **message) {
    struct {
        Onnx__Value value;
        Onnx__Type type;
        Onnx__TensorType tensor;
    } *parts = NULL;
    FV_TRY(fv_onnx_new(work->export, parts, 1));
    onnx__value__init(&parts->value);
    onnx__type__init(&parts->type);
    onnx__tensor_type__init(&parts->tensor);
    *message = &parts->value;
    parts->value.name = name;
    if (type->dtype == FV_NO_DTYPE) return FV_OK;
    parts->value.type = &parts->type;
    parts->type.tensor = &parts->tensor;
    parts->tensor.has_dtype = true;
    parts->tensor.dtype = (int32_t)type->dtype;
    return type->shape.rank < 0 ? FV_OK : encode_shape(work, name, &type->shape, &parts->tensor.shape);
}

static fv_status encode_inputs(job *work, char *const captured[], int captures) {
    const int count = fv_graph_input_count(work->graph) - captures;
    FV_REQUIRE(count >= 0, "a subgraph has fewer inputs than its %d captures", captures);
    for (int i = 0; i < captures; i++) work->names[fv_tensor_id(fv_graph_input(work->graph, count + i))] = captured[i];
    FV_TRY(fv_onnx_new(work->export, work->message->inputs, count));
    for (int i = 0; i < count; i++) {
        char *name = NULL;
        const fv_array type = fv_onnx_declared_type(fv_graph_input(work->original, i));
        FV_TRY(name_of(work, fv_graph_input(work->graph, i), &name));
        FV_TRY(encode_value(work, name, &type, &work->message->inputs[work->message->n_inputs++]));
    }
    return FV_OK;
}

/* An output gives its name to the tensor, unless that is a weight or has been named: then an Identity comes between. */
static fv_status name_output(job *work, int index, char **name) {
    const fv_tensor *tensor = fv_graph_output(work->graph, index);
    const char *wish = fv_graph_output_name(work->graph, index);
    char **known = &work->names[fv_tensor_id(tensor)];
    *name = *known;
    if (*known && !work->nested && strcmp(*known, wish) == 0) return FV_OK;
    FV_TRY(claim(work->export, &work->export->tensor_names, wish, name));
    FV_REQUIRE(work->nested || strcmp(*name, wish) == 0, "an input and an output are both named '%s'", wish);
    if (!*known && !fv_node_has(fv_tensor_node(tensor), FV_OP_SOURCE)) *known = *name;
    return FV_OK;
}

static fv_status encode_outputs(job *work, const fv_array types[]) {
    FV_TRY(fv_onnx_new(work->export, work->message->outputs, fv_graph_output_count(work->graph)));
    for (int i = 0; i < fv_graph_output_count(work->graph); i++) {
        char *name = NULL;
        FV_TRY(name_output(work, i, &name));
        FV_TRY(encode_value(work, name, &types[i], &work->message->outputs[work->message->n_outputs++]));
    }
    return FV_OK;
}

/* ---- Nodes ---- */

static fv_status add_node(job *work, const char *type, int inputs, int outputs, Onnx__Node **message) {
    FV_TRY(fv_onnx_new(work->export, *message, 1));
    onnx__node__init(*message);
    work->message->nodes[work->message->n_nodes++] = *message;
    (*message)->type = (char *)type;
    (*message)->n_inputs = (size_t)inputs;
    (*message)->n_outputs = (size_t)outputs;
    FV_TRY(fv_onnx_new(work->export, (*message)->inputs, inputs));
    return fv_onnx_new(work->export, (*message)->outputs, outputs);
}

static fv_status add_identities(job *work) {
    for (int i = 0; i < fv_graph_output_count(work->graph); i++) {
        char *name = NULL;
        FV_TRY(name_of(work, fv_graph_output(work->graph, i), &name));
        if (name == work->message->outputs[i]->name) continue;
        Onnx__Node *identity = NULL;
        FV_TRY(add_node(work, "Identity", 1, 1, &identity));
        identity->inputs[0] = name;
        identity->outputs[0] = work->message->outputs[i]->name;
    }
    return FV_OK;
}

static fv_status encode_subgraph(job *work, const fv_graph *body, const Onnx__Node *node, int captures,
                                 ProtobufCBinaryData *bytes) {
    Onnx__Graph message;
    FV_TRY(fv_onnx_export_graph(work->export, body, node->inputs + node->n_inputs, captures, &message));
    bytes->len = onnx__graph__get_packed_size(&message);
    FV_TRY(fv_onnx_new(work->export, bytes->data, bytes->len));
    onnx__graph__pack(&message, bytes->data);
    return FV_OK;
}

static ProtobufCBinaryData bytes_of(const char *text) {
    return (ProtobufCBinaryData){text ? strlen(text) : 0, (uint8_t *)text};
}

static fv_status encode_attribute(job *work, const fv_value *value, const Onnx__Node *node, int captures,
                                  Onnx__Attribute *message) {
    message->has_type = true;
    switch (value->type) {
    case FV_VALUE_INT:
        message->type = ONNX__ATTRIBUTE__TYPE__INT;
        message->has_integer = true;
        message->integer = value->integer;
        break;
    case FV_VALUE_FLOAT:
        message->type = ONNX__ATTRIBUTE__TYPE__FLOAT;
        message->has_real = true;
        message->real = value->real;
        break;
    case FV_VALUE_STRING:
        message->type = ONNX__ATTRIBUTE__TYPE__STRING;
        message->has_text = true;
        message->text = bytes_of(value->string);
        break;
    case FV_VALUE_INTS:
        message->type = ONNX__ATTRIBUTE__TYPE__INTS;
        message->n_ints = (size_t)value->ints.count;
        message->ints = (int64_t *)value->ints.values;
        break;
    case FV_VALUE_FLOATS:
        message->type = ONNX__ATTRIBUTE__TYPE__FLOATS;
        message->n_floats = (size_t)value->floats.count;
        message->floats = (float *)value->floats.values;
        break;
    case FV_VALUE_STRINGS:
        message->type = ONNX__ATTRIBUTE__TYPE__STRINGS;
        message->n_strings = (size_t)value->strings.count;
        FV_TRY(fv_onnx_new(work->export, message->strings, message->n_strings));
        for (size_t i = 0; i < message->n_strings; i++) message->strings[i] = bytes_of(value->strings.values[i]);
        break;
    case FV_VALUE_ARRAY:
        message->type = ONNX__ATTRIBUTE__TYPE__TENSOR;
        FV_TRY(fv_onnx_new(work->export, message->tensor, 1));
        return fv_onnx_encode_tensor(value->array, NULL, message->tensor);
    case FV_VALUE_GRAPH:
        message->type = ONNX__ATTRIBUTE__TYPE__GRAPH;
        message->has_graph = true;
        return encode_subgraph(work, value->graph, node, captures, &message->graph);
    }
    return FV_OK;
}

static fv_status encode_attributes(job *work, const fv_operator *op, int captures, Onnx__Node *message) {
    FV_TRY(fv_onnx_new(work->export, message->attributes, fv_operator_attr_count(op)));
    for (int i = 0; i < fv_operator_attr_count(op); i++) {
        const char *name = fv_operator_attr_name(op, i);
        if (fv_operator_attr_is_default(op, i) || (captures > 0 && strcmp(name, "captures") == 0)) continue;
        Onnx__Attribute *attribute = NULL;
        FV_TRY(fv_onnx_new(work->export, attribute, 1));
        onnx__attribute__init(attribute);
        attribute->name = (char *)name;
        message->attributes[message->n_attributes++] = attribute;
        fv_value value;
        FV_TRY(fv_operator_get(op, name, &value));
        FV_TRY(encode_attribute(work, &value, message, captures, attribute));
    }
    return FV_OK;
}

static int64_t capture_count(const fv_operator *op) {
    const fv_operator_type *type = fv_operator_type_of(op);
    bool has_body = false;
    for (size_t i = 0; i < type->attr_count; i++) has_body |= type->attrs[i].type == FV_VALUE_GRAPH;
    fv_value value;
    return has_body && fv_operator_get(op, "captures", &value) == FV_OK && value.type == FV_VALUE_INT ? value.integer
                                                                                                      : 0;
}

/* Ports before a repeating one are all listed; optional ones at the end are left off. */
static int listed_inputs(const fv_node *node) {
    const fv_input_counts counts = fv_operator_input_counts(fv_node_operator(node));
    return (int)fv_max(fv_node_input_count(node), counts.most == INT32_MAX ? counts.data + counts.parameters - 1 : 0);
}

static bool is_omitted(const fv_node *node, int output) {
    const uint32_t flags = fv_operator_type_output(fv_node_type(node), output)->flags;
    return output > 0 && (flags & (FV_PORT_OPTIONAL | FV_PORT_VARIADIC)) == FV_PORT_OPTIONAL &&
           !fv_output_used(node, output);
}

static fv_status encode_node(job *work, const fv_node *node) {
    const fv_operator_type *type = fv_node_type(node);
    const int inputs = listed_inputs(node);
    int outputs = fv_node_output_count(node);
    while (is_omitted(node, outputs - 1)) outputs--;
    const int64_t captures = capture_count(fv_node_operator(node));
    FV_REQUIRE(captures >= 0 && captures <= inputs, "'%s' has fewer inputs than captures", fv_node_name(node));

    Onnx__Node *message = NULL;
    FV_TRY(add_node(work, type->name, inputs, outputs, &message));
    FV_TRY(claim(work->export, &work->export->node_names, fv_node_name(node), &message->name));
    message->domain = (char *)type->domain;
    message->n_inputs -= (size_t)captures;
    for (int i = 0; i < inputs; i++) FV_TRY(name_of(work, fv_node_input(node, i), &message->inputs[i]));
    for (int i = 0; i < outputs; i++)
        FV_TRY(name_of(work, is_omitted(node, i) ? NULL : fv_node_output(node, i), &message->outputs[i]));
    FV_TRY(fv_onnx_require_opset(work->export, node));
    return encode_attributes(work, fv_node_operator(node), (int)captures, message);
}

static fv_status encode_weights(job *work, const fv_tensor *tensor) {
    FV_REQUIRE(fv_tensor_shape(tensor), "'%s' has no values", fv_tensor_name(tensor));
    struct {
        Onnx__Tensor message;
        fv_array array;
    } *parts = NULL;
    FV_TRY(fv_onnx_new(work->export, parts, 1));
    parts->array = *FV_ARRAY(fv_tensor_dtype(tensor), fv_tensor_shape(tensor), fv_tensor_data(tensor));
    work->message->initializers[work->message->n_initializers++] = &parts->message;
    char *name = NULL;
    FV_TRY(name_of(work, tensor, &name));
    return fv_onnx_encode_tensor(&parts->array, name, &parts->message);
}

static fv_status encode_nodes(job *work) {
    const int64_t count = fv_graph_node_count(work->graph);
    FV_TRY(fv_onnx_new(work->export, work->message->nodes, count + fv_graph_output_count(work->graph)));
    FV_TRY(fv_onnx_new(work->export, work->message->initializers, count));
    /* Weights choose their names first: users look for them by name. */
    FV_EACH_NODE (node, work->graph)
        if (fv_node_has(node, FV_OP_PRODUCER)) FV_TRY(encode_weights(work, fv_node_output(node, 0)));
    FV_EACH_NODE (node, work->graph)
        if (!fv_node_has(node, FV_OP_SOURCE)) FV_TRY(encode_node(work, node));
    return add_identities(work);
}

/* ---- Graphs ---- */

fv_status fv_onnx_export_graph(fv_onnx_export *export, const fv_graph *graph, char *const captured[], int captures,
                               Onnx__Graph *message) {
    FV_TRY(vector_push(&export->graphs, (fv_onnx_probe){0}));
    FV_TRY(fv_onnx_probe_create(graph, 0, vector_last(&export->graphs)));
    job work = {export, graph, vector_last(&export->graphs)->graph, NULL, captured != NULL, message};

    fv_array *types = NULL;
    FV_TRY(fv_onnx_new(export, types, fv_graph_output_count(graph)));
    for (int i = 0; i < fv_graph_output_count(graph); i++) types[i] = fv_onnx_declared_type(fv_graph_output(graph, i));
    if (!work.nested) FV_TRY(fv_onnx_output_types(graph, work.graph, types));
    FV_TRY(fv_onnx_lower(work.graph));

    onnx__graph__init(message);
    message->name = work.nested ? "body" : "main";
    FV_TRY(fv_onnx_new(export, work.names, fv_graph_id_limit(work.graph)));
    FV_TRY(encode_inputs(&work, captured, captures));
    FV_TRY(encode_outputs(&work, types));
    return encode_nodes(&work);
}
