/* The operators of the domain com.microsoft that ONNX Runtime's optimiser and quantiser write. Each is built from
 * standard ones as it is read, so that backends fuse them in their own way. Shapes are not known yet: what depends on
 * one is shape arithmetic, which a plan folds. */
#ifndef FOVEA_ONNX_MICROSOFT_H
#define FOVEA_ONNX_MICROSOFT_H

#include "onnx/translate.h"
#include "ops/math/common.h"
#include "ops/shape/common.h"

#define MICROSOFT "com.microsoft"

extern const fv_onnx_translation fv_onnx_fusions[], fv_onnx_quantized[], fv_onnx_weights[], fv_onnx_transformers[],
    fv_onnx_decoders[];

/* (a - a_zero) (b - b_zero) a_scale b_scale + bias. The zero points and the bias may be NULL. */
typedef struct integer_product {
    fv_tensor *a, *b, *a_scale, *b_scale, *a_zero, *b_zero, *bias;
} integer_product;

fv_tensor *fv_onnx_integer_product(fv_graph *graph, const integer_product *product);

static inline fv_tensor *input(const fv_onnx_node *node, int port) {
    return port < node->input_count ? node->inputs[port] : NULL;
}

static inline bool wants_output(const fv_onnx_node *node, int port) {
    return port < node->output_count && *node->message->outputs[port];
}

static inline fv_status give(fv_onnx_node *node, int port, fv_tensor *tensor) {
    if (port < node->output_count) node->outputs[port] = tensor;
    return fv_graph_status(node->graph);
}

/* These leave `value` as it is if the node has no such attribute. */
static inline fv_status take_int(fv_onnx_node *node, const char *name, int64_t *value) {
    fv_value found = {.type = FV_VALUE_INT, .integer = *value};
    FV_TRY(take(node, name, &found));
    *value = found.integer;
    return FV_OK;
}

static inline fv_status take_float(fv_onnx_node *node, const char *name, float *value) {
    fv_value found = {.type = FV_VALUE_FLOAT, .real = *value};
    FV_TRY(take(node, name, &found));
    *value = found.real;
    return FV_OK;
}

/* Refuses an option unless it is 0. */
static inline fv_status take_unsupported(fv_onnx_node *node, const char *name) {
    int64_t value = 0;
    FV_TRY(take_int(node, name, &value));
    return value ? fv_fail(FV_ERROR_UNSUPPORTED, "attribute '%s' is not supported", name) : FV_OK;
}

/* Builds a standard node with the attributes that are left, on the node's first `count` inputs or on `inputs`, of which
 * there are at most FV_ONNX_SPARE. */
static inline fv_status build_as(fv_onnx_node *node, const char *type, int count, fv_tensor *const inputs[]) {
    FV_TRY(fv_graph_status(node->graph));
    node->domain = "";
    node->type = type;
    node->input_count = inputs ? count : (int)fv_min(count, node->input_count);
    for (int i = 0; inputs && i < count; i++) node->inputs[i] = inputs[i];
    FV_TRY(fv_onnx_build(node));
    for (int i = 0; i < node->attribute_count; i++) node->attributes[i].name = NULL;
    return FV_OK;
}

static inline fv_tensor *plus_any(fv_graph *graph, fv_tensor *x, fv_tensor *term) {
    return term ? fv_add(graph, x, term) : x;
}

static inline fv_tensor *cast_like(fv_graph *graph, fv_tensor *x, fv_tensor *model) {
    return fv_apply(graph, "CastLike", NULL, FV_INPUTS(x, model));
}

static inline fv_tensor *shape_of(fv_graph *graph, fv_tensor *x) { return fv_apply(graph, "Shape", NULL, 1, &x); }

/* A list of one extent. */
static inline fv_tensor *extent_of(fv_graph *graph, fv_tensor *x, int64_t axis) {
    return fv_apply(graph, "Shape", FV_ATTRS(shape, .start = axis, .end = axis == -1 ? FV_ABSENT : axis + 1), 1, &x);
}

static inline fv_tensor *reshape_to(fv_graph *graph, fv_tensor *x, fv_tensor *shape) {
    return fv_apply(graph, "Reshape", FV_ATTRS(reshape, .allowzero = 1), FV_INPUTS(x, shape));
}

/* 0, 1, and so on up to a count that is a list of one. */
static inline fv_tensor *count_to(fv_graph *graph, fv_tensor *count) {
    fv_tensor *zero = fv_constant_scalar(graph, FV_I64, 0), *one = fv_constant_scalar(graph, FV_I64, 1);
    return fv_apply(graph, "Range", NULL, FV_INPUTS(zero, fv_reshape(graph, count, FV_SCALAR), one));
}

#define INT_LIST(graph, ...) fv_constant_ints(graph, FV_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

static inline fv_tensor *has_rank(fv_graph *graph, fv_tensor *x, int64_t rank) {
    return fv_equal(graph, shape_of(graph, shape_of(graph, x)), INT_LIST(graph, rank));
}

#endif
