/* Kernels on bytes that stand for real numbers. Their arithmetic is the cpu backend's, operation by operation. */
#include "ops/built_in.h"

enum { BLOCK = 4 }; /* as in kernels/byte_layer.h */

static int flip_of(fv_dtype dtype) { return dtype == FV_I8 ? 128 : 0; }

/* From a port that has one value for all filters or one for each, or is omitted. */
static double value_on(const fv_node *node, int port, int64_t filter, double otherwise) {
    if (!fv_node_input(node, port)) return otherwise;
    const int64_t index = fv_shape_count(fv_input_shape(node, port)) > 1 ? filter : 0;
    return fv_load_real(fv_input_data(node, port), fv_input_dtype(node, port), index);
}

static float scale_on(const fv_node *node, int port, int64_t filter) { return (float)value_on(node, port, filter, 1); }
static int zero_on(const fv_node *node, int port, int64_t filter) { return (int)value_on(node, port, filter, 0); }

/* ---- Layers ---- */

static fv_status supports_layer(const fv_node *node) { return require_constants(node, ~(uint64_t)1); }

/* Unsigned weights are stored 128 lower, as signed ones. */
static int8_t weight_at(const fv_node *node, int64_t index) {
    const fv_dtype dtype = fv_input_dtype(node, FV_INTEGER_W);
    return (int8_t)(fv_load_integer(fv_input_data(node, FV_INTEGER_W), dtype, index) - (128 - flip_of(dtype)));
}

static const char *emit_weight_zeros(fv_emitter *out, const fv_node *node, int64_t filters, bool *any) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    int32_t *zeros = fv_emit_allocate(out, (size_t)filters * sizeof *zeros);
    for (int64_t i = 0; zeros && i < filters; i++) {
        zeros[i] = zero_on(node, FV_INTEGER_W_ZERO, i) - (128 - flip_of(fv_input_dtype(node, FV_INTEGER_W))) -
                   (int32_t)attrs->filter_bias;
        *any |= zeros[i] != 0;
    }
    return fv_emit_array(out, "zeros", FV_I32, filters, *any ? zeros : NULL);
}

static const char *emit_filters(fv_emitter *out, const fv_node *node, const fv_window *w, bool depthwise) {
    const int64_t inputs = w->input_channels / w->groups, outputs = w->output_channels / w->groups;
    const int64_t taps = w->axes[0].kernel * w->axes[1].kernel, blocks = fv_ceil_div(outputs, BLOCK);
    const int64_t count = depthwise ? taps * w->groups : w->groups * blocks * taps * inputs * BLOCK;
    int8_t *packed = fv_emit_allocate(out, (size_t)count);
    for (int64_t i = 0; packed && i < w->output_channels * inputs * taps; i++) {
        const int64_t tap = i % taps, channel = i / taps % inputs, filter = i / taps / inputs;
        const int64_t block = filter / outputs * blocks + filter % outputs / BLOCK, lane = filter % outputs % BLOCK;
        const int64_t within =
            channel < inputs / 4 * 4 ? channel / 4 * 4 * BLOCK + lane * 4 + channel % 4 : channel * BLOCK + lane;
        packed[depthwise ? tap * w->groups + filter : (block * taps + tap) * inputs * BLOCK + within] =
            weight_at(node, i);
    }
    return fv_emit_array(out, "weights", FV_I8, count, packed);
}

static const char *emit_scales(fv_emitter *out, const fv_node *node, int64_t filters) {
    float *scales =
        fv_node_input(node, FV_INTEGER_W_SCALE) ? fv_emit_allocate(out, (size_t)filters * sizeof(float)) : NULL;
    for (int64_t i = 0; scales && i < filters; i++) {
        const float unit = scale_on(node, FV_INTEGER_X_SCALE, 0) * scale_on(node, FV_INTEGER_W_SCALE, i);
        scales[i] = unit / scale_on(node, FV_INTEGER_Y_SCALE, 0);
    }
    return fv_emit_array(out, "scales", FV_F32, filters, scales);
}

static fv_status emit_layer(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    const fv_window w = window_of(node, FV_INTEGER_W);
    const int flip = flip_of(fv_input_dtype(node, FV_INTEGER_X));
    bool has_zeros = false;
    const char *zeros = emit_weight_zeros(out, node, w.output_channels, &has_zeros);
    const bool depthwise =
        w.groups == w.input_channels && w.groups == w.output_channels && w.groups % BLOCK == 0 && !has_zeros;
    const char *weights = emit_filters(out, node, &w, depthwise);
    const char *bias = emit_input(out, node, FV_INTEGER_BIAS, "bias");
    const char *scales = emit_scales(out, node, w.output_channels);
    use_file(out, depthwise ? "depthwise_bytes.c" : "conv_bytes.c");
    const char *layer = fv_emit_constant(
        out, "model_byte_layer", "layer",
        ".groups = %d, .inputs = %d, .outputs = %d, .flip = %d, .input_zero = %d, .weights = %s, .weight_zeros = %s, "
        ".bias = %s, .scales = %s, .multiplier = %d, .shift = %d, .zero = %d, .low = %d, .high = %d",
        (int)w.groups, (int)(w.input_channels / w.groups), (int)(w.output_channels / w.groups), flip,
        zero_on(node, FV_INTEGER_X_ZERO, 0) + flip - (int)attrs->signal_bias, weights, zeros, bias, scales,
        (int)attrs->scale, attrs->dtype == FV_I32 ? -1 : (int)attrs->bit_shift,
        zero_on(node, FV_INTEGER_Y_ZERO, 0) + (int)attrs->output_bias, (int)attrs->low, (int)attrs->high);
    fv_emit_statement(out, "model_%s_bytes(&%s, &%s, $x0, $y0);", depthwise ? "depthwise" : "conv", layer,
                      emit_window(out, &w));
    return FV_OK;
}

static fv_status emit_max_pool(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_window w = window_of(node, 0);
    use_file(out, "max_pool_bytes.c");
    fv_emit_statement(out, "model_max_pool_bytes(&%s, %d, %d, $x0, $y0);", emit_window(out, &w), (int)w.input_channels,
                      flip_of(fv_input_dtype(node, 0)));
    return FV_OK;
}

/* ---- Element by element ---- */

static const char *encoding_fields(fv_emitter *out, float scale, int64_t zero, fv_dtype dtype) {
    text fields = {0};
    put(&fields, "%s, %d, %d", fv_emit_float(out, scale), flip_of(dtype), (int)zero + flip_of(dtype));
    return keep_text(out, &fields);
}

static fv_status emit_add(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_fused_integer_add_attrs *attrs = fv_node_attrs(node);
    const char *encodings[3];
    for (int i = 0; i < 3; i++)
        encodings[i] = encoding_fields(out, attrs->scales.values[i], attrs->zeros.values[i],
                                       i < 2 ? fv_input_dtype(node, i) : fv_output_dtype(node, 0));
    use_file(out, "add_bytes.c");
    const char *sum =
        fv_emit_constant(out, "model_byte_sum", "sum", ".a = {%s}, .b = {%s}, .sum = {%s}, .low = %d, .high = %d",
                         encodings[0], encodings[1], encodings[2], (int)(attrs->low - attrs->zeros.values[2]),
                         (int)(attrs->high - attrs->zeros.values[2]));
    fv_emit_statement(out, "model_add_bytes(&%s, %d, $x0, $x1, $y0);", sum, result_count(node));
    return FV_OK;
}

fv_status supports_conversion(const fv_node *node) {
    const uint64_t types = FV_TYPE(fv_input_dtype(node, 0)) | FV_TYPE(fv_output_dtype(node, 0));
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    REFUSE_UNLESS(types & FLOATS && types & BYTES, "it is not between float32 and bytes");
    REFUSE_UNLESS(fv_input_dtype(node, 1) == FV_F32 && fv_shape_count(fv_input_shape(node, 1)) == 1,
                  "its scale is not one float32");
    REFUSE_UNLESS(!attrs->precision || attrs->precision == FV_F32, "it divides in another precision than float32");
    return require_constants(node, ~(uint64_t)1);
}

static fv_status emit_conversion(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const bool quantizes = fv_node_has(node, FV_OP_QUANTIZES);
    const fv_dtype bytes = quantizes ? fv_output_dtype(node, 0) : fv_input_dtype(node, 0);
    use_file(out, quantizes ? "quantize.c" : "dequantize.c");
    const char *encoding = fv_emit_constant(out, "model_encoding", "encoding", "%s",
                                            encoding_fields(out, scale_on(node, 1, 0), zero_on(node, 2, 0), bytes));
    fv_emit_statement(out, "model_%squantize(&%s, %d, $x0, $y0);", quantizes ? "" : "de", encoding, result_count(node));
    return FV_OK;
}

const fv_export_kernel byte_kernels[] = {
    {.op = "fused.IntegerConv", .supports = supports_layer, .emit = emit_layer},
    {.op = "fused.IntegerGemm", .supports = supports_layer, .emit = emit_layer},
    {.op = "fused.MaxPool", .types = BYTES, .emit = emit_max_pool},
    {.op = "fused.IntegerAdd", .in_place = 3, .emit = emit_add},
    {.op = "QuantizeLinear", .supports = supports_conversion, .emit = emit_conversion},
    {.op = "DequantizeLinear", .supports = supports_conversion, .emit = emit_conversion},
    {0},
};
