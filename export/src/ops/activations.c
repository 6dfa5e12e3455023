/* Activations are functions that kernels are given, so that a program has only those that it uses. */
#include "ops/built_in.h"

#define SOFTPLUS "(x > 20 ? x : log1pf(expf(x)))"

static const struct {
    const char *name, *formula;
} functions[FV_ACTIVATION_KINDS] = {
    [FV_ACTIVATION_CLIP] = {"clip", "clamped(x, alpha, beta)"},
    [FV_ACTIVATION_PRELU] = {"leaky_relu", "x < 0 ? alpha * x : x"},
    [FV_ACTIVATION_LEAKY] = {"leaky_relu", "x < 0 ? alpha * x : x"},
    [FV_ACTIVATION_HARD_SIGMOID] = {"hard_sigmoid", "clamped(alpha * x + beta, 0, 1)"},
    [FV_ACTIVATION_HARD_SWISH] = {"hard_swish", "x * clamped(alpha * x + beta, 0, 1)"},
    [FV_ACTIVATION_SIGMOID] = {"sigmoid", "1 / (1 + expf(-x))"},
    [FV_ACTIVATION_TANH] = {"tanh", "tanhf(x)"},
    [FV_ACTIVATION_SWISH] = {"swish", "x / (1 + expf(-alpha * x))"},
    [FV_ACTIVATION_GELU] = {"gelu", "x * (1 + erff(x * 0.707106781f)) / 2"},
    [FV_ACTIVATION_GELU_TANH] = {"gelu_tanh", "x * (1 + tanhf(0.797884561f * (x + 0.044715f * x * x * x))) / 2"},
    [FV_ACTIVATION_SOFTPLUS] = {"softplus", SOFTPLUS},
    [FV_ACTIVATION_SOFTSIGN] = {"softsign", "x / (1 + fabsf(x))"},
    [FV_ACTIVATION_MISH] = {"mish", "x * tanhf" SOFTPLUS},
    [FV_ACTIVATION_ELU] = {"elu", "x < 0 ? alpha * expm1f(x) : x"},
    [FV_ACTIVATION_CELU] = {"celu", "x < 0 ? alpha * expm1f(x / alpha) : x"},
    [FV_ACTIVATION_SELU] = {"selu", "beta * (x < 0 ? alpha * expm1f(x) : x)"},
    [FV_ACTIVATION_THRESHOLDED] = {"thresholded_relu", "x > alpha ? x : 0"},
    [FV_ACTIVATION_SHRINK] = {"shrink", "x < -alpha ? x + beta : x > alpha ? x - beta : 0"},
};

uint64_t known_activations(void) {
    uint64_t kinds = 0;
    for (int kind = 0; kind < FV_ACTIVATION_KINDS; kind++) kinds |= functions[kind].name ? FV_ACTIVATION_BIT(kind) : 0;
    return kinds;
}

const char *emit_activation(fv_emitter *out, fv_activation activation) {
    text fields = {0};
    if (activation.kind == FV_ACTIVATION_NONE) return "{NULL, 0, 0}";
    use_file(out, "activation.h");
    put(&fields, "{%s, %s, %s}",
        emit_function(out, functions[activation.kind].name, "float x, float alpha, float beta",
                      functions[activation.kind].formula),
        fv_emit_float(out, activation.alpha), fv_emit_float(out, activation.beta));
    return keep_text(out, &fields);
}

static fv_status supports(const fv_node *node) {
    REFUSE_UNLESS(functions[fv_node_activation(node).kind].name, "it has no formula, or its bounds are not constants");
    return FV_OK;
}

static fv_status emit(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    use_file(out, "activate.c");
    const char *activation =
        fv_emit_constant(out, "model_activation[]", "activation", "%s", emit_activation(out, fv_node_activation(node)));
    fv_emit_statement(out, "model_activate(%s, %d, $x0, $y0);", activation, result_count(node));
    return FV_OK;
}

#define ACTIVATION(type) {.op = (type), .types = FLOATS, .in_place = 1, .supports = supports, .emit = emit},
#define ROW(number, KIND, type, ...) ACTIVATION(type)

const fv_export_kernel activation_kernels[] = {
    FV_ACTIVATION_OPERATORS(ROW) ACTIVATION("Clip") ACTIVATION("fused.Activation"){0},
};
