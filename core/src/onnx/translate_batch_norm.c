/* The forms of BatchNormalization that do not have one stored mean and variance for each channel. */
#include "onnx/translate.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>

/* PyTorch writes the standardised weights of NFNet and BiT so, also for inference. */
static fv_status by_own_statistics(fv_onnx_node *node) {
    enum { X, SCALE, BIAS, MEAN, VARIANCE, PORTS };
    fv_value epsilon = {.type = FV_VALUE_FLOAT, .real = 1e-5F}, momentum = {.type = FV_VALUE_FLOAT, .real = 0.9F};
    FV_TRY(get(node, "epsilon", &epsilon));
    FV_TRY(get(node, "momentum", &momentum));
    FV_REQUIRE(node->input_count == PORTS, "it takes %d inputs, not %d", PORTS, node->input_count);
    fv_graph *graph = node->graph;
    fv_tensor *const *in = node->inputs, *flat = fv_constant_ints(graph, 3, (int64_t[]){0, 0, -1});
    fv_tensor *x = fv_apply(graph, "CastLike", NULL,
                            FV_INPUTS(fv_apply(graph, "Reshape", NULL, FV_INPUTS(in[X], flat)), in[MEAN]));
    fv_tensor *axes = fv_constant_ints(graph, 2, (int64_t[]){0, 2});
    fv_tensor *centred = fv_sub(graph, x, fv_reduce_mean(graph, x, axes, NULL));
    const fv_reduce_attrs *dropped = FV_ATTRS(reduce, .keepdims = 0);
    fv_tensor *found[] = {fv_reduce_mean(graph, x, axes, dropped),
                          fv_reduce_mean(graph, fv_mul(graph, centred, centred), axes, dropped)};
    node->outputs[0] = fv_apply(graph, "BatchNormalization", FV_ATTRS(batch_norm, .epsilon = epsilon.real),
                                FV_INPUTS(in[X], in[SCALE], in[BIAS], found[0], found[1]));
    for (int i = 0; i < 2 && i + 1 < node->output_count; i++)
        node->outputs[i + 1] = fv_add(graph, fv_mul(graph, in[MEAN + i], real_like(graph, momentum.real, x)),
                                      fv_mul(graph, found[i], real_like(graph, 1 - momentum.real, x)));
    for (int i = 0; i < 2 && i + 3 < node->output_count; i++) node->outputs[i + 3] = found[i];
    return fv_graph_status(graph);
}

static fv_status before_opset_14(fv_onnx_node *node) {
    fv_value spatial = {.type = FV_VALUE_INT, .integer = 1}, epsilon = {.type = FV_VALUE_FLOAT, .real = 1e-5F};
    FV_TRY(take(node, "spatial", &spatial));
    FV_TRY(get(node, "epsilon", &epsilon));
    drop(node, "is_test");
    for (int i = 1; i < node->output_count; i++)
        if (*node->message->outputs[i])
            return spatial.integer ? by_own_statistics(node)
                                   : fv_fail(FV_ERROR_UNSUPPORTED, "training mode needs a 'spatial' of 1");
    if (spatial.integer || node->opset < 7) return FV_OK;

    /* Each element of a sample has statistics of its own. */
    FV_REQUIRE(node->input_count == 5, "it takes 5 inputs, not %d", node->input_count);
    fv_graph *graph = node->graph;
    fv_tensor *x = node->inputs[0], *scale = node->inputs[1], *bias = node->inputs[2], *mean = node->inputs[3];
    fv_tensor *deviation = fv_sqrt(graph, fv_add(graph, node->inputs[4], real_like(graph, epsilon.real, x)));
    node->outputs[0] = fv_add(graph, fv_mul(graph, fv_sub(graph, x, mean), fv_div(graph, scale, deviation)), bias);
    return FV_OK;
}

fv_status fv_onnx_translate_batch_norm(fv_onnx_node *node) {
    fv_value training = {.type = FV_VALUE_INT};
    if (node->opset < 14) return before_opset_14(node);
    FV_TRY(get(node, "training_mode", &training));
    return training.integer ? by_own_statistics(node) : FV_OK;
}
