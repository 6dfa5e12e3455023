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

const fv_onnx_translation fv_onnx_fusions[] = {
    {ALWAYS, conv, "FusedConv", MICROSOFT},
    {ALWAYS, gemm, "FusedGemm", MICROSOFT},
    {ALWAYS, matmul, "FusedMatMul TransposeMatMul", MICROSOFT},
    {ALWAYS, gelu, "BiasGelu FastGelu Gelu", MICROSOFT},
    {ALWAYS, quick_gelu, "QuickGelu", MICROSOFT},
    {0},
};
