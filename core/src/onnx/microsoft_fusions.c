/* Layers that ONNX Runtime's optimiser has fused with their neighbours. */
#include "onnx/microsoft.h"

#include <fovea/registry.h>

/* `coefficients` are the activation's attributes, in their order. */
static fv_status activate(fv_onnx_node *node, const char *name, const fv_floats *coefficients) {
    fv_graph *graph = node->graph;
    fv_tensor *x = node->outputs[0];
    const float *values = coefficients->values;
    if (!name) return FV_OK;
    if (strcmp(name, "Clip") == 0) {
        FV_REQUIRE(coefficients->count == 2, "the activation Clip needs its two bounds");
        return give(node, 0, fv_clip(graph, x, real_like(graph, values[0], x), real_like(graph, values[1], x)));
    }
    const fv_operator_type *type = fv_operator_type_find(name);
    if (!type || !(type->flags & FV_OP_ACTIVATION) || type->flags & FV_OP_PRIVATE)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the activation '%.80s' is not supported", name);
    FV_TRY(give(node, 0, fv_apply(graph, name, NULL, 1, &x)));
    for (int64_t i = 0; i < fv_min(coefficients->count, (int64_t)type->attr_count); i++)
        FV_TRY(fv_node_set(fv_tensor_node(node->outputs[0]), type->attrs[i].name, FV_VALUE(FLOAT, .real = values[i])));
    return FV_OK;
}

static fv_status conv(fv_onnx_node *node) {
    fv_value name = {.type = FV_VALUE_STRING}, coefficients = {.type = FV_VALUE_FLOATS};
    FV_TRY(take(node, "activation", &name));
    FV_TRY(take(node, "activation_params", &coefficients));
    fv_tensor *residual = input(node, 3);
    FV_TRY(build_as(node, "Conv", 3, NULL));
    FV_TRY(give(node, 0, plus_any(node->graph, node->outputs[0], residual)));
    return activate(node, name.string, &coefficients.floats);
}

static fv_status gemm(fv_onnx_node *node) {
    static const char *const prefixed[] = {"activation_alpha", "activation_beta", "activation_gamma"};
    fv_value name = {.type = FV_VALUE_STRING}, given[FV_COUNT(prefixed)];
    FV_TRY(take(node, "activation", &name));
    for (size_t i = 0; i < FV_COUNT(prefixed); i++) {
        const fv_onnx_attribute *attribute = fv_onnx_find_attribute(node, prefixed[i]);
        given[i] = attribute ? attribute->value : (fv_value){0};
        drop(node, prefixed[i]);
    }
    FV_TRY(build_as(node, "Gemm", 3, NULL));
    FV_TRY(activate(node, name.string, &(fv_floats){0}));
    for (size_t i = 0; name.string && i < FV_COUNT(prefixed); i++)
        if (given[i].type)
            FV_TRY(fv_node_set(fv_tensor_node(node->outputs[0]), strchr(prefixed[i], '_') + 1, &given[i]));
    return FV_OK;
}

/* Einsum transposes without knowing the rank. */
static fv_status oriented(fv_onnx_node *node, int port, fv_tensor **operand) {
    static const char *const equations[2][2] = {{NULL, "...ij->...ji"}, {"i...j->...ij", "i...j->...ji"}};
    int64_t matrix = 0, batch = 0;
    FV_TRY(take_int(node, port ? "transB" : "transA", &matrix));
    FV_TRY(take_int(node, port ? "transBatchB" : "transBatchA", &batch));
    const char *equation = equations[batch != 0][matrix != 0];
    *operand = equation ? fv_einsum(node->graph, equation, FV_INPUTS(input(node, port))) : input(node, port);
    return FV_OK;
}

static fv_status matmul(fv_onnx_node *node) {
    fv_tensor *a = NULL, *b = NULL;
    float alpha = 1;
    FV_TRY(oriented(node, 0, &a));
    FV_TRY(oriented(node, 1, &b));
    FV_TRY(take_float(node, "alpha", &alpha));
    fv_tensor *y = fv_matmul(node->graph, a, b);
    return give(node, 0, alpha == 1 ? y : fv_mul(node->graph, y, real_like(node->graph, alpha, a)));
}

static fv_status gelu(fv_onnx_node *node) {
    if (strcmp(node->type, "FastGelu") == 0) put(node, "approximate", FV_VALUE(STRING, .string = "tanh"));
    return build_as(node, "Gelu", FV_INPUTS(plus_any(node->graph, input(node, 0), input(node, 1))));
}

static fv_status quick_gelu(fv_onnx_node *node) {
    put_default(node, "alpha", FV_VALUE(FLOAT, .real = 1.702F));
    return build_as(node, "Swish", 1, NULL);
}

static fv_status gemm_gelu(fv_onnx_node *node) {
    fv_tensor *y = plus_any(node->graph, fv_matmul(node->graph, input(node, 0), input(node, 1)), input(node, 2));
    return give(node, 0, fv_gelu(node->graph, y, FV_ATTRS(gelu, .approximate = FV_GELU_TANH)));
}

/* ---- Diffusion models ---- */

static fv_tensor *channels_first(fv_graph *graph, fv_tensor *x) { return fv_transpose(graph, x, FV_AXES(0, 3, 1, 2)); }
static fv_tensor *channels_last(fv_graph *graph, fv_tensor *x) { return fv_transpose(graph, x, FV_AXES(0, 2, 3, 1)); }

/* Its filters have their channels last too. */
static fv_status nhwc_conv(fv_onnx_node *node) {
    for (int i = 0; i < 2; i++) set_input(node, i, channels_first(node->graph, input(node, i)));
    FV_TRY(build_as(node, "Conv", 3, NULL));
    return give(node, 0, channels_last(node->graph, node->outputs[0]));
}

/* A skip of two axes has one value for each channel of each sample. */
static fv_status group_norm(fv_onnx_node *node) {
    enum { X, SCALE, SHIFT, SKIP, BIAS };
    fv_graph *graph = node->graph;
    fv_norm_attrs attrs = *FV_ATTRS(norm, .epsilon = 1e-5F);
    int64_t is_last = 1, swishes = 0;
    FV_TRY(take_int(node, "groups", &attrs.num_groups));
    FV_TRY(take_float(node, "epsilon", &attrs.epsilon));
    FV_TRY(take_int(node, "channels_last", &is_last));
    FV_TRY(take_int(node, "activation", &swishes));
    fv_tensor *x = input(node, X), *skip = input(node, SKIP);
    if (skip) {
        if (!is_last) return fv_fail(FV_ERROR_UNSUPPORTED, "a skip needs the channels last");
        fv_tensor *pixels = fv_apply(graph, "Shape", FV_ATTRS(shape, .start = 1, .end = -1), 1, &skip);
        pixels = fv_slice(graph, fv_concat(graph, 0, FV_INPUTS(pixels, INT_LIST(graph, 1, 1))), 0, 0, 2, 1);
        fv_tensor *shape =
            fv_concat(graph, 0, FV_INPUTS(extent_of(graph, skip, 0), pixels, extent_of(graph, skip, -1)));
        x = fv_add(graph, plus_any(graph, x, input(node, BIAS)), reshape_to(graph, skip, shape));
        FV_TRY(give(node, 1, x));
    }
    fv_tensor *scale = cast_like(graph, input(node, SCALE), x), *shift = cast_like(graph, input(node, SHIFT), x);
    fv_tensor *y =
        fv_apply(graph, "GroupNormalization", &attrs, FV_INPUTS(is_last ? channels_first(graph, x) : x, scale, shift));
    if (swishes) y = fv_swish(graph, y, NULL);
    return give(node, 0, is_last ? channels_last(graph, y) : y);
}

static fv_status bias_add(fv_onnx_node *node) {
    return give(node, 0, fv_add(node->graph, fv_add(node->graph, input(node, 0), input(node, 1)), input(node, 2)));
}

static fv_status gated_gelu(fv_onnx_node *node) {
    fv_graph *graph = node->graph;
    fv_tensor *sum = fv_add(graph, input(node, 0), input(node, 1)), *halves[2];
    fv_apply_many(graph, "Split", FV_ATTRS(split, .axis = -1), 1, &sum, 2, halves);
    return give(node, 0, fv_mul(graph, halves[0], fv_gelu(graph, halves[1], NULL)));
}

const fv_onnx_translation fv_onnx_fusions[] = {
    {ALWAYS, conv, "FusedConv", MICROSOFT},
    {ALWAYS, gemm, "FusedGemm", MICROSOFT},
    {ALWAYS, matmul, "FusedMatMul TransposeMatMul", MICROSOFT},
    {ALWAYS, gelu, "BiasGelu FastGelu Gelu", MICROSOFT},
    {ALWAYS, quick_gelu, "QuickGelu", MICROSOFT},
    {ALWAYS, gemm_gelu, "GemmFastGelu", MICROSOFT},
    {ALWAYS, nhwc_conv, "NhwcConv", MICROSOFT},
    {ALWAYS, group_norm, "GroupNorm SkipGroupNorm", MICROSOFT},
    {ALWAYS, bias_add, "BiasAdd", MICROSOFT},
    {ALWAYS, gated_gelu, "BiasSplitGelu", MICROSOFT},
    {0},
};
