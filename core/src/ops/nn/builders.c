#include "graph/layer.h"
#include "recurrent.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PARAMETERS = 4 };

typedef struct parameter {
    const char *name;
    const fv_shape *shape;
} parameter;

static fv_status name_after(const fv_node *layer, const char *suffix, fv_tensor *producer) {
    char *name = NULL;
    if (asprintf(&name, "%s.%s", fv_node_name(layer), suffix) < 0) return fv_out_of_memory();
    const fv_status status = fv_node_set_name(fv_tensor_node(producer), name);
    free(name);
    return status;
}

/* As fv_apply_layer(), for layers whose parameters are not just a weight and a bias. */
static fv_tensor *apply_layer(fv_graph *graph, const char *type, const void *attrs, fv_tensor *x, fv_dtype dtype,
                              int count, const parameter parameters[]) {
    fv_tensor *inputs[1 + MOST_PARAMETERS] = {x};
    for (int i = 0; i < count; i++) inputs[1 + i] = fv_producer(graph, NULL, dtype, parameters[i].shape);
    fv_tensor *y = fv_apply(graph, type, attrs, 1 + count, inputs);
    for (int i = 0; y && i < count; i++) {
        const fv_status status = name_after(fv_tensor_node(y), parameters[i].name, inputs[1 + i]);
        if (status != FV_OK) return fv_graph_fail(graph, status);
    }
    return y;
}

/* The shape of x, or NULL with the graph's error set. */
static const fv_shape *input_shape(fv_graph *graph, const char *type, const fv_tensor *x, int64_t least_rank) {
    const fv_shape *shape = fv_layer_input_shape(graph, x);
    if (!shape || shape->rank >= least_rank) return shape;
    fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "%s: the input has shape %s, but needs at least %" PRId64 " axes",
                                 type, fv_shape_text(shape).text, least_rank));
    return NULL;
}

fv_tensor *fv_fc(fv_graph *graph, fv_tensor *x, int64_t features, fv_fc_bias bias) {
    const fv_shape *shape = input_shape(graph, "Gemm", x, 2);
    if (!shape) return NULL;
    const fv_shape weight = {2, {features, fv_shape_product(shape, 1, shape->rank)}};
    fv_tensor *rows = shape->rank == 2 ? x : fv_flatten(graph, x, 1);
    return fv_apply_layer(graph, "Gemm", FV_ATTRS(gemm, .transB = 1), rows, &weight,
                          bias == FV_FC_BIAS ? FV_SHAPE(features) : NULL);
}

fv_tensor *fv_batch_norm(fv_graph *graph, fv_tensor *x, const fv_batch_norm_attrs *attrs) {
    const fv_shape *shape = input_shape(graph, "BatchNormalization", x, 2);
    if (!shape) return NULL;
    const fv_shape each = {1, {shape->dims[1]}};
    const parameter parameters[] = {{"weight", &each}, {"bias", &each}, {"input_mean", &each}, {"input_var", &each}};
    return apply_layer(graph, "BatchNormalization", attrs, x, fv_tensor_dtype(x), FV_COUNT(parameters), parameters);
}

static fv_tensor *channel_norm(fv_graph *graph, const char *type, fv_tensor *x, const fv_norm_attrs *attrs) {
    const fv_shape *shape = input_shape(graph, type, x, 2);
    return shape ? fv_apply_layer(graph, type, attrs, x, FV_SHAPE(shape->dims[1]), FV_SHAPE(shape->dims[1])) : NULL;
}

fv_tensor *fv_instance_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs) {
    return channel_norm(graph, "InstanceNormalization", x, attrs);
}

fv_tensor *fv_group_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs) {
    return channel_norm(graph, "GroupNormalization", x, attrs);
}

static fv_tensor *trailing_norm(fv_graph *graph, const char *type, fv_tensor *x, const fv_norm_attrs *attrs,
                                bool biased) {
    const fv_shape *shape = input_shape(graph, type, x, 1);
    if (!shape) return NULL;
    int64_t axis = 0;
    const fv_status status = fv_resolve_axis(attrs ? attrs->axis : -1, shape->rank, &axis);
    if (status != FV_OK) return fv_graph_fail(graph, fv_fail(status, "%s: %s", type, fv_last_error()));
    const fv_shape trailing = fv_reduced_shape(shape, fv_axes_from(0, axis), false);
    return fv_apply_layer(graph, type, attrs, x, &trailing, biased ? &trailing : NULL);
}

fv_tensor *fv_layer_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs) {
    return trailing_norm(graph, "LayerNormalization", x, attrs, true);
}

fv_tensor *fv_rms_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs) {
    return trailing_norm(graph, "RMSNormalization", x, attrs, false);
}

static fv_tensor *recurrent(fv_graph *graph, const char *type, int64_t gates, fv_tensor *x,
                            const fv_recurrent_attrs *attrs) {
    const fv_shape *shape = input_shape(graph, type, x, 3);
    if (!shape) return NULL;
    const int64_t hidden = attrs ? attrs->hidden_size : 0;
    if (hidden < 1 || hidden > INT32_MAX)
        return fv_graph_fail(graph,
                             fv_fail(FV_ERROR_INVALID, "%s: hidden_size is %" PRId64 ", but must be from 1 to %d", type,
                                     hidden, (int)INT32_MAX));
    const int64_t directions = attrs->direction == FV_BIDIRECTIONAL ? 2 : 1;
    const parameter parameters[] = {
        {"W", FV_SHAPE(directions, gates * hidden, shape->dims[2])},
        {"R", FV_SHAPE(directions, gates * hidden, hidden)},
        {"B", FV_SHAPE(directions, 2 * gates * hidden)},
    };
    return apply_layer(graph, type, attrs, x, fv_tensor_dtype(x), FV_COUNT(parameters), parameters);
}

fv_tensor *fv_lstm(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs) {
    return recurrent(graph, "LSTM", LSTM_GATES, x, attrs);
}

fv_tensor *fv_gru(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs) {
    return recurrent(graph, "GRU", GRU_GATES, x, attrs);
}

fv_tensor *fv_rnn(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs) {
    return recurrent(graph, "RNN", RNN_GATES, x, attrs);
}

fv_tensor *fv_quantize_linear(fv_graph *graph, fv_tensor *x, fv_tensor *scale, fv_tensor *zero_point,
                              const fv_quantize_attrs *attrs) {
    return fv_apply(graph, "QuantizeLinear", attrs, FV_INPUTS(x, scale, zero_point));
}

fv_tensor *fv_dequantize_linear(fv_graph *graph, fv_tensor *x, fv_tensor *scale, fv_tensor *zero_point,
                                const fv_quantize_attrs *attrs) {
    return fv_apply(graph, "DequantizeLinear", attrs, FV_INPUTS(x, scale, zero_point));
}

fv_tensor *fv_attention(fv_graph *graph, fv_tensor *q, fv_tensor *k, fv_tensor *v, fv_tensor *mask,
                        const fv_attention_attrs *attrs) {
    return fv_apply(graph, "Attention", attrs, FV_INPUTS(q, k, v, mask));
}

fv_tensor *fv_linear_classifier(fv_graph *graph, fv_tensor *x, const fv_linear_attrs *attrs, fv_tensor **scores) {
    fv_tensor *labels = fv_apply(graph, "LinearClassifier", attrs, 1, &x);
    if (scores) *scores = labels ? fv_node_output(fv_tensor_node(labels), 1) : NULL;
    return labels;
}

fv_tensor *fv_linear_regressor(fv_graph *graph, fv_tensor *x, const fv_linear_attrs *attrs) {
    return fv_apply(graph, "LinearRegressor", attrs, 1, &x);
}
