/* Builds the quantised forms of tensors and weights, and puts them into the graph. */
#include "model.h"

fv_tensor *quantize_constant(fv_graph *graph, const char *base, const char *suffix, const fv_array *values) {
    char *name = NULL;
    fv_status status = fv_format(&name, "%s.%s", base, suffix);
    for (int number = 2; !status && fv_graph_find_tensor(graph, name); number++) {
        free(name);
        status = fv_format(&name, "%s.%s%d", base, suffix, number);
    }
    fv_tensor *constant = status ? fv_graph_fail(graph, status) : fv_constant(graph, name, values);
    free(name);
    return constant;
}

fv_tensor *quantize_round_trip(const model *m, const site *s) {
    const bool is_unsigned = asks_for(m, FV_UNSIGNED_ACTIVATIONS);
    const encoding e = encoding_of(s);
    const uint8_t byte = (uint8_t)(e.zero - (is_unsigned ? INT8_MIN : 0));
    const char *name = fv_tensor_name(s->tensor);
    fv_tensor *scale = quantize_constant(m->graph, name, "scale", FV_ARRAY(FV_F32, FV_SCALAR, &e.scale));
    fv_tensor *zero =
        quantize_constant(m->graph, name, "zero", FV_ARRAY(is_unsigned ? FV_U8 : FV_I8, FV_SCALAR, &byte));
    return fv_dequantize_linear(m->graph, fv_quantize_linear(m->graph, s->tensor, scale, zero, NULL), scale, zero,
                                NULL);
}

/* ---- Weights ---- */

/* A layer's parameters in integers. The weights are symmetric, and the bias is in the units of the sum. */
typedef struct integers {
    int64_t scale_count; /* the extent of the filter axis */
    float *scales, *bias_scales;
    int8_t *weights, *zeros;
    int32_t *bias;
} integers;

static void integers_free(integers *all) {
    free(all->scales);
    free(all->bias_scales);
    free(all->weights);
    free(all->zeros);
    free(all->bias);
}

static double bias_at(const layer *l, int64_t index) {
    const float *bias = fv_input_data(l->node, BIAS);
    return (bias ? bias[index] : 0) + (l->correction ? l->correction[index] : 0);
}

static int64_t scale_index(const layer *l, int64_t element) {
    return l->filter_axis ? element / l->taps % l->columns : element / (l->taps * l->columns);
}

/* A filter of tiny weights takes a coarser scale, so that its bias and its sum fit 32 bits together. */
static void choose_scales(const model *m, const layer *l, double input_scale, integers *all) {
    static const double most_bias = 0x1p30, least_scale = 0x1p-60;
    const float *weights = fv_input_data(l->node, WEIGHTS);
    float *scales = all->scales;
    float widest = 0;
    for (int64_t i = 0; i < l->rows * l->columns * l->taps; i += l->taps) {
        float *own = &scales[scale_index(l, i)];
        for (int64_t tap = 0; tap < l->taps; tap++) *own = fmaxf(*own, fabsf(weights[i + tap]) / INT8_MAX);
    }
    for (int64_t i = 0; i < l->outputs; i++) {
        float *own = &scales[i % all->scale_count];
        *own = (float)fmax(*own, fmax(fabs(bias_at(l, i)) / input_scale / most_bias, least_scale));
        if (asks_for(m, FV_POWER_OF_TWO)) *own = (float)power_of_two_above(*own);
        widest = fmaxf(widest, *own);
    }
    for (int64_t i = 0; is_fixed_point(m, l) && i < all->scale_count; i++) scales[i] = widest;
}

static fv_status integers_create(const model *m, const layer *l, integers *all) {
    const float *weights = fv_input_data(l->node, WEIGHTS), input_scale = encoding_of(l->input).scale;
    const int64_t count = l->rows * l->columns * l->taps;
    all->scale_count = l->filter_axis ? l->columns : l->rows;
    FV_TRY(fv_new(all->scales, all->scale_count));
    FV_TRY(fv_new(all->zeros, all->scale_count));
    FV_TRY(fv_new(all->weights, count));
    FV_TRY(fv_new(all->bias_scales, l->outputs));
    FV_TRY(fv_new(all->bias, l->outputs));
    choose_scales(m, l, input_scale, all);
    for (int64_t i = 0; i < count; i += l->taps) {
        const float scale = all->scales[scale_index(l, i)];
        for (int64_t tap = 0; tap < l->taps; tap++) all->weights[i + tap] = (int8_t)lrintf(weights[i + tap] / scale);
    }
    for (int64_t i = 0; i < l->outputs; i++) {
        all->bias_scales[i] = input_scale * all->scales[i % all->scale_count];
        all->bias[i] = (int32_t)lrint(bias_at(l, i) / all->bias_scales[i]);
    }
    return FV_OK;
}

static bool has_bias(const layer *l) { return fv_node_input(l->node, BIAS) || l->correction; }

static fv_tensor *bias_constant(fv_graph *graph, const layer *l, const integers *all) {
    return quantize_constant(graph, l->name, "b", FV_ARRAY(FV_I32, FV_SHAPE(l->outputs), all->bias));
}

static void build_parameters(fv_graph *graph, const layer *l, const integers *all, fv_tensor *inputs[]) {
    const char *name = l->name;
    const fv_shape *list = FV_SHAPE(all->scale_count);
    fv_tensor *weights =
        quantize_constant(graph, name, "w", FV_ARRAY(FV_I8, fv_input_shape(l->node, WEIGHTS), all->weights));
    fv_tensor *scales = quantize_constant(graph, name, "w.scale", FV_ARRAY(FV_F32, list, all->scales));
    fv_tensor *zeros = quantize_constant(graph, name, "w.zero", FV_ARRAY(FV_I8, list, all->zeros));
    inputs[WEIGHTS] = fv_dequantize_linear(graph, weights, scales, zeros, FV_ATTRS(quantize, .axis = l->filter_axis));
    inputs[BIAS] = NULL;
    if (!has_bias(l)) return;
    scales = quantize_constant(graph, name, "b.scale", FV_ARRAY(FV_F32, FV_SHAPE(l->outputs), all->bias_scales));
    inputs[BIAS] =
        fv_dequantize_linear(graph, bias_constant(graph, l, all), scales, NULL, FV_ATTRS(quantize, .axis = 0));
}

fv_status quantize_parameters(const model *m, const layer *l, fv_tensor *inputs[]) {
    integers all = {0};
    const fv_status status = integers_create(m, l, &all);
    if (!status) build_parameters(m->graph, l, &all, inputs);
    integers_free(&all);
    return status ? status : fv_graph_status(m->graph);
}

/* ---- The fixed-point convolution ---- */

static fv_tensor *taps_first(fv_graph *graph, const layer *l, const int8_t *weights) {
    const int64_t *dims = fv_input_shape(l->node, WEIGHTS)->dims;
    int8_t *moved = NULL;
    if (fv_new(moved, l->rows * l->columns * l->taps)) return fv_graph_fail(graph, FV_ERROR_MEMORY);
    for (int64_t row = 0; row < l->rows; row++)
        for (int64_t column = 0; column < l->columns; column++)
            for (int64_t tap = 0; tap < l->taps; tap++) moved[(row * l->taps + tap) * l->columns + column] = *weights++;
    fv_tensor *filters =
        quantize_constant(graph, l->name, "w", FV_ARRAY(FV_I8, FV_SHAPE(dims[0], dims[2], dims[3], dims[1]), moved));
    free(moved);
    return filters;
}

static fv_node *dequantizer_of(const site *s) { return fv_tensor_node(s->rounded); }

/* It is negative only for a result that is finer than the sum, such as one that is always about 0. */
static int shift_of(const layer *l, const integers *all) {
    return ilogbf(encoding_of(l->result).scale) - ilogbf(all->bias_scales[0]);
}

/* The sum is shifted into the result's encoding. A Relu or a Clip stays, between a DequantizeLinear and a
 * QuantizeLinear that lowering merges into the layer. */
static fv_status build_fixed_point(const model *m, const layer *l, const integers *all) {
    enum { MOST_SHIFT = 62 }; /* which leaves nothing of any sum */
    const encoding x = encoding_of(l->input), y = encoding_of(l->result);
    const int64_t shift = fv_min(shift_of(l, all), MOST_SHIFT);
    const fv_conv_attrs *conv = fv_node_attrs(l->node);
    const fv_fixed_point_conv_attrs *attrs =
        FV_ATTRS(fixed_point_conv, .auto_pad = conv->auto_pad, .strides = conv->strides, .dilations = conv->dilations,
                 .pads = conv->pads, .group = conv->group, .signal_bias = -x.zero, .output_bias = y.zero, .scale = 1,
                 .bit_shift = shift);
    fv_tensor *bytes =
        fv_fixed_point_conv(m->graph, fv_node_input(dequantizer_of(l->input), 0), taps_first(m->graph, l, all->weights),
                            has_bias(l) ? bias_constant(m->graph, l, all) : NULL, attrs);
    fv_node *after = dequantizer_of(l->result);
    fv_tensor *real = fv_dequantize_linear(m->graph, bytes, fv_node_input(after, 1), fv_node_input(after, 2), NULL);
    FV_TRY(fv_graph_status(m->graph));
    fv_tensor *sum = fv_node_output(l->node, 0);
    FV_TRY(l->result->tensor == sum ? fv_tensor_replace(fv_node_input(after, 0), bytes) : fv_tensor_replace(sum, real));
    fv_node_destroy(l->node);
    return fv_node_set_name(fv_tensor_node(bytes), l->name);
}

/* ---- The graph ---- */

static fv_status encode_site(const model *m, site *s) {
    s->rounded = quantize_round_trip(m, s);
    FV_TRY(fv_graph_status(m->graph));
    if (!s->born) return FV_OK;
    fv_node *quantizer = fv_tensor_node(fv_node_input(dequantizer_of(s), 0));
    FV_TRY(fv_tensor_replace(s->tensor, s->rounded));
    return fv_node_set_input(quantizer, 0, s->tensor);
}

static fv_status read_rounded(const model *m, fv_node *node) {
    for (int i = 0; i < data_inputs(m, node); i++) {
        const fv_tensor *x = fv_node_input(node, i);
        if (fv_tensor_id(x) < m->id_limit) FV_TRY(fv_node_set_input(node, i, site_of(m, x)->rounded));
    }
    return FV_OK;
}

static fv_status emit_layer(const model *m, const layer *l, integers *all) {
    fv_tensor *inputs[BIAS + 1] = {0};
    FV_TRY(integers_create(m, l, all));
    if (is_fixed_point(m, l) && l->result->born && shift_of(l, all) >= 0) return build_fixed_point(m, l, all);
    build_parameters(m->graph, l, all, inputs);
    FV_TRY(fv_graph_status(m->graph));
    FV_TRY(fv_node_set_input(l->node, WEIGHTS, inputs[WEIGHTS]));
    return inputs[BIAS] ? fv_node_set_input(l->node, BIAS, inputs[BIAS]) : FV_OK;
}

fv_status quantize_emit(model *m) {
    EACH_SITE (s, m)
        if (s->encoded) FV_TRY(encode_site(m, s));
    FV_EACH_NODE (node, m->graph)
        if (fv_node_id(node) < m->id_limit && m->on_bytes[fv_node_id(node)]) FV_TRY(read_rounded(m, node));
    VECTOR_EACH (l, &m->layers) {
        integers all = {0};
        const fv_status status = l->quantized ? emit_layer(m, l, &all) : FV_OK;
        integers_free(&all);
        FV_TRY(status);
    }
    return fv_remove_dead_nodes(m->graph);
}
