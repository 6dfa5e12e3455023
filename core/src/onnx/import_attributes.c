/* A node's attributes, as values. */
#include "onnx/import.h"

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

/* Only Optional has such an attribute, and keeps it as a list of integers. */
static fv_status decode_type(const fv_onnx_node *node, const ProtobufCBinaryData *bytes, fv_onnx_attribute *attribute) {
    fv_onnx_chain chain;
    int64_t *list = NULL, count = 0;
    if (strcmp(node->type, "Optional") != 0) return fv_fail(FV_ERROR_UNSUPPORTED, "a type is not supported here");
    FV_TRY(fv_onnx_unpack_chain(bytes, &chain));
    FV_TRY(fv_new(list, FV_COUNT(chain.types)));
    for (; chain.types[count]; count++) list[count] = chain.types[count];
    attribute->array.data = list;
    attribute->value = *FV_VALUE(INTS, .ints = {count, list});
    return FV_OK;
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
    case ONNX__ATTRIBUTE__TYPE__GRAPH: attribute->encoded_graph = &message->graph; break;
    case ONNX__ATTRIBUTE__TYPE__VALUE_TYPE: return decode_type(node, &message->value_type, attribute);
    default: return fv_fail(FV_ERROR_UNSUPPORTED, "sparse tensors and lists of tensors or types are not supported");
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
    case FV_VALUE_ARRAY: return fv_flat_bytes(value->array);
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

fv_status fv_onnx_decode_attributes(fv_onnx_node *node, const Onnx__Function *function) {
    for (size_t i = 0; i < node->message->n_attributes; i++) {
        const Onnx__Attribute *message = node->message->attributes[i];
        const fv_status status = decode_attribute(node, message, !node->scope->call);
        if (status != FV_OK) return fv_fail(status, "attribute '%s': %s", message->name, fv_last_error());
    }
    for (size_t i = 0; function && i < function->n_defaults; i++)
        if (!fv_onnx_find_attribute(node, function->defaults[i]->name))
            FV_TRY(decode_attribute(node, function->defaults[i], false));
    return FV_OK;
}
