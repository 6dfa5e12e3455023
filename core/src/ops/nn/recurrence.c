/* The sizes and the activations of a recurrent layer, as kernels need them. */
#include "recurrent.h"

#include <inttypes.h>
#include <strings.h>

/* A function takes the next alpha and the next beta of the node's lists if it has such a coefficient. */
static const struct {
    const char *name;
    int coefficients;
    float alpha, beta;
} functions[] = {
    [FV_GATE_RELU] = {"Relu"},
    [FV_GATE_TANH] = {"Tanh"},
    [FV_GATE_SIGMOID] = {"Sigmoid"},
    [FV_GATE_AFFINE] = {"Affine", 2, 1, 0},
    [FV_GATE_LEAKY_RELU] = {"LeakyRelu", 1, 0.01F},
    [FV_GATE_THRESHOLDED_RELU] = {"ThresholdedRelu", 1, 1},
    [FV_GATE_SCALED_TANH] = {"ScaledTanh", 2, 1, 1},
    [FV_GATE_HARD_SIGMOID] = {"HardSigmoid", 2, 0.2F, 0.5F},
    [FV_GATE_ELU] = {"Elu", 1, 1},
    [FV_GATE_SOFTSIGN] = {"Softsign"},
    [FV_GATE_SOFTPLUS] = {"Softplus"},
};

static fv_status find_function(const char *name, fv_gate_kind *kind) {
    for (*kind = 0; *kind < FV_COUNT(functions); ++*kind)
        if (strcasecmp(name, functions[*kind].name) == 0) return FV_OK;
    return fv_fail(FV_ERROR_INVALID, "activations has '%s', which is not a function that ONNX defines for gates", name);
}

static float take_coefficient(fv_floats *list, bool wanted, float otherwise) {
    if (!wanted || list->count == 0) return otherwise;
    list->count--;
    return *list->values++;
}

static fv_status resolve_functions(const fv_node *node, fv_recurrence *sizes) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const cell *kind = fv_node_type(node)->family;
    const int64_t given = attrs->activations.count;
    const int64_t wanted = kind->functions * sizes->directions;
    /* ONNX's default for RNN has two names whatever the direction, and exporters write it out. */
    FV_REQUIRE(given == 0 || given == wanted || (kind->gates == RNN_GATES && given == 2),
               "activations has %" PRId64 " names, but needs %" PRId64 " for each of %" PRId64 " directions", given,
               kind->functions, sizes->directions);
    fv_floats alphas = attrs->activation_alpha;
    fv_floats betas = attrs->activation_beta;
    for (int64_t i = 0; i < wanted; i++) {
        fv_gate_function *function = &sizes->functions[i / kind->functions][i % kind->functions];
        function->kind = kind->defaults[i % kind->functions];
        if (given) FV_TRY(find_function(attrs->activations.values[i], &function->kind));
        const int coefficients = functions[function->kind].coefficients;
        function->alpha = take_coefficient(&alphas, coefficients >= 1, functions[function->kind].alpha);
        function->beta = take_coefficient(&betas, coefficients >= 2, functions[function->kind].beta);
    }
    return FV_OK;
}

static fv_recurrence sizes_of(const fv_node *node) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, FV_RNN_X);
    return (fv_recurrence){
        .steps = x->dims[attrs->layout],
        .batch = x->dims[1 - attrs->layout],
        .inputs = x->dims[2],
        .hidden = fv_input_shape(node, FV_RNN_R)->dims[2],
        .directions = attrs->direction == FV_BIDIRECTIONAL ? 2 : 1,
        .gates = ((const cell *)fv_node_type(node)->family)->gates,
    };
}

fv_status fv_recurrence_resolve(const fv_node *node, fv_recurrence *sizes) {
    *sizes = sizes_of(node);
    return resolve_functions(node, sizes);
}

fv_recurrence fv_node_recurrence(const fv_node *node) {
    const bool batch_first = ((const fv_recurrent_attrs *)fv_node_attrs(node))->layout;
    fv_recurrence sizes;
    (void)fv_recurrence_resolve(node, &sizes); /* inference has checked it */
    sizes.x_step = batch_first ? sizes.inputs : sizes.batch * sizes.inputs;
    sizes.x_sample = batch_first ? sizes.steps * sizes.inputs : sizes.inputs;
    sizes.state_direction = batch_first ? sizes.hidden : sizes.batch * sizes.hidden;
    sizes.state_sample = batch_first ? sizes.directions * sizes.hidden : sizes.hidden;
    sizes.y_direction = sizes.state_direction;
    sizes.y_step = sizes.directions * sizes.y_direction;
    sizes.y_sample = batch_first ? sizes.steps * sizes.y_step : sizes.hidden;
    return sizes;
}
