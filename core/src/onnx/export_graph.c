/* Attributes are read by name, so an operator's table is all that the exporter knows of it. */
#include "onnx/export.h"

/* One graph on its way to a message. */
typedef struct job {
    fv_onnx_export *export;
    const fv_graph *original;
    fv_graph *graph; /* lowered */
    char **names;    /* by the id of the tensor */
    bool nested;
    Onnx__Graph *message;
} job;

static fv_status name_of(job *work, const fv_tensor *tensor, char **name) {
    *name = "";
    if (!tensor) return FV_OK;
    char **known = &work->names[fv_tensor_id(tensor)];
    if (!*known) FV_TRY(fv_onnx_claim(work->export, &work->export->tensor_names, fv_tensor_name(tensor), known));
    *name = *known;
    return FV_OK;
}

/* ---- Inputs, outputs and other values ---- */

/* Adds what the loaded file said of a value to a list. */
static fv_status recall_value(job *work, const fv_blob *notes, Onnx__Value *list[], size_t *count) {
    list[*count] = fv_onnx_recall(work->export, notes, &onnx__value__descriptor);
    return list[(*count)++] ? FV_OK : FV_ERROR_MEMORY;
}

static fv_status describe(job *work, Onnx__Value *value, char *name, const fv_array *type, const fv_tensor *original) {
    FV_TRY(fv_onnx_require_dtype(work->export, type->dtype));
    if (!fv_is_container(type->dtype)) return fv_onnx_describe(work->export, value, name, type, !work->nested);
    value->name = name;
    FV_TRY(fv_onnx_describe_container(work->export, value, type->dtype, original));
    FV_REQUIRE(value->type || work->nested,
               "what the %s '%s' holds is not known: give it with fv_tensor_declare_contents()",
               fv_dtype_name(type->dtype), name);
    return FV_OK;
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
        FV_TRY(
            recall_value(work, fv_graph_input(work->graph, i)->notes, work->message->inputs, &work->message->n_inputs));
        FV_TRY(describe(work, work->message->inputs[i], name, &type, fv_graph_input(work->original, i)));
        if (!work->nested)
            FV_TRY(fv_onnx_bind_symbols(work->export, work->message->inputs[i], fv_graph_input(work->graph, i)));
    }
    return FV_OK;
}

/* An output gives its name to the tensor, unless that is a weight or has been named: then an Identity comes between. */
static fv_status name_output(job *work, int index, char **name) {
    const fv_tensor *tensor = fv_graph_output(work->graph, index);
    const char *loaded = work->message->outputs[index]->name; /* a subgraph's own are only positions */
    const char *wish = work->nested && *loaded ? loaded : fv_graph_output_name(work->graph, index);
    char **known = &work->names[fv_tensor_id(tensor)];
    *name = *known;
    if (*known && !work->nested && strcmp(*known, wish) == 0) return FV_OK;
    FV_TRY(fv_onnx_claim(work->export, &work->export->tensor_names, wish, name));
    FV_REQUIRE(work->nested || strcmp(*name, wish) == 0, "an input and an output are both named '%s'", wish);
    if (!*known && !fv_node_has(fv_tensor_node(tensor), FV_OP_SOURCE)) *known = *name;
    return FV_OK;
}

static fv_status encode_outputs(job *work, const fv_array types[]) {
    FV_TRY(fv_onnx_new(work->export, work->message->outputs, fv_graph_output_count(work->graph)));
    for (int i = 0; i < fv_graph_output_count(work->graph); i++) {
        char *name = NULL;
        FV_TRY(
            recall_value(work, work->graph->outputs.items[i].notes, work->message->outputs, &work->message->n_outputs));
        FV_TRY(name_output(work, i, &name));
        FV_TRY(describe(work, work->message->outputs[i], name, &types[i], fv_graph_output(work->original, i)));
    }
    return FV_OK;
}

/* The other tensors of which the loaded file said something. */
static fv_status encode_values(job *work) {
    Onnx__Graph *message = work->message;
    FV_TRY(fv_onnx_new(work->export, message->values, fv_graph_id_limit(work->graph)));
    FV_EACH_NODE (node, work->graph)
        VECTOR_EACH (each, &node->outputs) {
            const fv_tensor *tensor = *each;
            if (!tensor->notes || !work->names[tensor->id] || tensor->output_uses || fv_node_has(node, FV_OP_INPUT))
                continue;
            FV_TRY(recall_value(work, tensor->notes, message->values, &message->n_values));
            message->values[message->n_values - 1]->name = work->names[tensor->id];
            fv_onnx_drop_stale_type(work->export, message->values[message->n_values - 1], tensor);
        }
    return FV_OK;
}

static void drop_stale_quantizations(const fv_onnx_export *export, Onnx__Graph *message) {
    size_t kept = 0;
    for (size_t i = 0; i < message->n_quantizations; i++) {
        Onnx__Quantization *entry = message->quantizations[i];
        bool whole = fv_onnx_has_tensor(export, entry->tensor);
        for (size_t j = 0; j < entry->n_parameters; j++)
            whole &= fv_onnx_has_tensor(export, entry->parameters[j]->value);
        if (whole) message->quantizations[kept++] = entry;
    }
    message->n_quantizations = kept;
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
    Onnx__Model *holder = fv_onnx_recall(work->export, body->notes, &onnx__model__descriptor);
    if (!holder) return FV_ERROR_MEMORY;
    FV_TRY(fv_onnx_export_graph(work->export, body, node->inputs + node->n_inputs, captures, holder));
    bytes->len = onnx__graph__get_packed_size(holder->graph);
    FV_TRY(fv_onnx_new(work->export, bytes->data, bytes->len));
    onnx__graph__pack(holder->graph, bytes->data);
    return FV_OK;
}

static fv_status encode_tensor(job *work, const fv_array *array, const char *name, Onnx__Tensor *message) {
    FV_TRY(vector_push(&work->export->allocations, NULL));
    return fv_onnx_encode_tensor(array, name, message, vector_last(&work->export->allocations));
}

/* Optional's list of integers. */
static fv_status encode_type(job *work, const fv_ints *list, Onnx__Attribute *message) {
    fv_onnx_chain chain = {0};
    FV_REQUIRE(list->count <= FV_MOST_CONTENTS, "the type of an Optional is nested too deeply");
    for (int64_t i = 0; i < list->count; i++) chain.types[i] = (fv_dtype)list->values[i];
    FV_TRY(fv_onnx_new(work->export, message->value_type.data, FV_ONNX_CHAIN_BYTES));
    message->value_type.len = fv_onnx_pack_chain(chain.types, message->value_type.data);
    message->has_value_type = true;
    message->type = ONNX__ATTRIBUTE__TYPE__VALUE_TYPE;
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
        if (strcmp(node->type, "Optional") == 0) return encode_type(work, &value->ints, message);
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
        return encode_tensor(work, value->array, NULL, message->tensor);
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

static fv_status restore_remarks(job *work, const fv_node *node, Onnx__Node *message) {
    const Onnx__Node *notes = fv_onnx_recall(work->export, node->notes, &onnx__node__descriptor);
    if (!notes) return FV_ERROR_MEMORY;
    FV_ONNX_BORROW_REMARKS(message, notes);
    for (size_t i = 0; i < notes->n_attributes; i++)
        for (size_t j = 0; j < message->n_attributes; j++) {
            if (strcmp(notes->attributes[i]->name, message->attributes[j]->name) != 0) continue;
            message->attributes[j]->has_doc = true;
            message->attributes[j]->doc = notes->attributes[i]->doc;
        }
    return FV_OK;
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
    FV_TRY(fv_onnx_claim(work->export, &work->export->node_names, fv_node_name(node), &message->name));
    message->domain = (char *)type->domain;
    message->n_inputs -= (size_t)captures;
    for (int i = 0; i < inputs; i++) FV_TRY(name_of(work, fv_node_input(node, i), &message->inputs[i]));
    for (int i = 0; i < outputs; i++)
        FV_TRY(name_of(work, is_omitted(node, i) ? NULL : fv_node_output(node, i), &message->outputs[i]));
    FV_TRY(fv_onnx_require_opset(work->export, node));
    FV_TRY(encode_attributes(work, fv_node_operator(node), (int)captures, message));
    return node->notes ? restore_remarks(work, node, message) : FV_OK;
}

static fv_status encode_weights(job *work, const fv_tensor *tensor) {
    FV_REQUIRE(fv_tensor_shape(tensor), "'%s' has no values", fv_tensor_name(tensor));
    struct {
        Onnx__Tensor message;
        fv_array array;
    } *parts = NULL;
    FV_TRY(fv_onnx_new(work->export, parts, 1));
    parts->array =
        *FV_ARRAY(fv_tensor_dtype(tensor), fv_tensor_shape(tensor), tensor->value ? tensor->value->data : NULL);
    work->message->initializers[work->message->n_initializers++] = &parts->message;
    char *name = NULL;
    FV_TRY(name_of(work, tensor, &name));
    FV_TRY(fv_onnx_require_dtype(work->export, tensor->dtype));
    FV_TRY(encode_tensor(work, &parts->array, name, &parts->message));
    const Onnx__Node *notes = fv_onnx_recall(work->export, tensor->node->notes, &onnx__node__descriptor);
    if (!notes) return FV_ERROR_MEMORY;
    FV_ONNX_BORROW_REMARKS(&parts->message, notes);
    return FV_OK;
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
                               Onnx__Model *model) {
    if (!model->graph) model->graph = fv_onnx_recall(export, NULL, &onnx__graph__descriptor);
    Onnx__Graph *message = model->graph;
    if (!message) return FV_ERROR_MEMORY;
    FV_TRY(vector_push(&export->graphs, (fv_onnx_probe){0}));
    FV_TRY(fv_onnx_probe_create(graph, 0, vector_last(&export->graphs)));
    job work = {export, graph, vector_last(&export->graphs)->graph, NULL, captured != NULL, message};

    fv_array *types = NULL;
    FV_TRY(fv_onnx_new(export, types, fv_graph_output_count(graph)));
    for (int i = 0; i < fv_graph_output_count(graph); i++)
        FV_TRY(fv_onnx_stated_type(export, &graph->outputs.items[i], work.nested, &types[i]));
    if (!work.nested) FV_TRY(fv_onnx_output_types(graph, work.graph, types));
    FV_TRY(fv_onnx_lower(work.graph));

    if (!message->name || !*message->name) message->name = work.nested ? "body" : "main";
    FV_TRY(fv_onnx_new(export, work.names, fv_graph_id_limit(work.graph)));
    FV_TRY(encode_inputs(&work, captured, captures));
    FV_TRY(encode_outputs(&work, types));
    FV_TRY(encode_nodes(&work));
    drop_stale_quantizations(export, message);
    return encode_values(&work);
}
