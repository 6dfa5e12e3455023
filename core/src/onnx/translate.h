/* Translations edit a node before it is built. translate.c applies them, and has those that hold whatever the opset;
 * the files named after it give old operators their present meaning, and microsoft.h leads to ONNX
 * Runtime's own. */
#ifndef FOVEA_ONNX_TRANSLATE_H
#define FOVEA_ONNX_TRANSLATE_H

#include "onnx/import.h"

enum { ALWAYS = 0 };

/* Tables end with a row of zeros. */
typedef struct fv_onnx_translation {
    int64_t before; /* the opset that ended the old meaning, or ALWAYS */
    fv_status (*translate)(fv_onnx_node *node);
    const char *types, *domain;
} fv_onnx_translation;

extern const fv_onnx_translation fv_onnx_upgrades[];

/* Builds the node, and leaves the rest to fv_onnx_translate_flattening(). */
fv_status fv_onnx_defer_flattening(fv_onnx_node *node);

fv_status fv_onnx_translate_batch_norm(fv_onnx_node *node);

static inline void drop(fv_onnx_node *node, const char *name) {
    fv_onnx_attribute *attribute = fv_onnx_find_attribute(node, name);
    if (attribute) attribute->name = NULL;
}

/* Leaves `value` as it is, with the type that is wanted, if the node has no such attribute. */
static inline fv_status get(const fv_onnx_node *node, const char *name, fv_value *value) {
    const fv_onnx_attribute *attribute = fv_onnx_find_attribute(node, name);
    if (!attribute) return FV_OK;
    FV_REQUIRE(attribute->value.type == value->type, "attribute '%s' has the wrong type", name);
    *value = attribute->value;
    return FV_OK;
}

static inline fv_status take(fv_onnx_node *node, const char *name, fv_value *value) {
    FV_TRY(get(node, name, value));
    drop(node, name);
    return FV_OK;
}

static inline void put(fv_onnx_node *node, const char *name, const fv_value *value) {
    drop(node, name);
    node->attributes[node->attribute_count++] = (fv_onnx_attribute){.name = name, .value = *value};
}

static inline void put_default(fv_onnx_node *node, const char *name, const fv_value *value) {
    if (!fv_onnx_find_attribute(node, name)) put(node, name, value);
}

static inline void rename_attribute(fv_onnx_node *node, const char *old, const char *name) {
    fv_onnx_attribute *attribute = fv_onnx_find_attribute(node, old);
    if (attribute) attribute->name = name;
}

static inline void set_input(fv_onnx_node *node, int port, fv_tensor *tensor) {
    node->inputs[port] = tensor;
    node->input_count = (int)fv_max(node->input_count, port + 1);
}

static inline fv_tensor *real_like(fv_graph *graph, float value, fv_tensor *model) {
    return fv_apply(graph, "CastLike", NULL, FV_INPUTS(fv_constant_scalar(graph, FV_F32, value), model));
}

#endif
