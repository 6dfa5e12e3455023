/* Convolutions, products and pools of floats. */
#include "ops/built_in.h"

static fv_status supports_layer(const fv_node *node) {
    return require_constants(node, 1U << FV_FUSED_WEIGHTS | 1U << FV_FUSED_BIAS | 1U << FV_FUSED_SLOPE);
}

/* From [filter][channel][tap]; or from [channel][filter of its group][tap], if the channels come first. */
static const char *emit_filters(fv_emitter *out, const fv_node *node, const fv_window *w, bool channels_first) {
    const int64_t inputs = w->input_channels / w->groups, outputs = w->output_channels / w->groups;
    const int64_t taps = w->axes[0].kernel * w->axes[1].kernel, count = w->output_channels * inputs * taps;
    float *packed = fv_emit_allocate(out, (size_t)count * sizeof *packed);
    for (int64_t i = 0; packed && i < count; i++) {
        const int64_t pair = i / taps, channel = channels_first ? pair / outputs % inputs : pair % inputs;
        const int64_t filter = channels_first ? pair / outputs / inputs * outputs + pair % outputs : pair / inputs;
        packed[(i % taps * w->output_channels + filter) * inputs + channel] =
            ((const float *)fv_input_data(node, FV_FUSED_WEIGHTS))[i];
    }
    return fv_emit_array(out, "weights", FV_F32, count, packed);
}

static fv_status emit_layer(fv_emitter *out, const fv_node *node, const fv_epilogue *epilogue, bool channels_first) {
    const fv_window w = window_of(node, FV_FUSED_WEIGHTS);
    use_file(out, "conv.c");
    const char *weights = emit_filters(out, node, &w, channels_first);
    const char *bias = emit_input(out, node, FV_FUSED_BIAS, "bias");
    const char *slopes = emit_input(out, node, FV_FUSED_SLOPE, "slopes");
    const char *layer = fv_emit_constant(
        out, "model_layer", "layer",
        ".groups = %d, .inputs = %d, .outputs = %d, .transposed = %d, .weights = %s, .bias = %s, .slopes = %s, "
        ".activation = %s, .residual_last = %d",
        (int)w.groups, (int)(w.input_channels / w.groups), (int)(w.output_channels / w.groups),
        fv_node_has(node, FV_OP_SPREADS), weights, bias, slopes,
        emit_activation(out, (fv_activation){epilogue->activation, epilogue->alpha, epilogue->beta}),
        (int)epilogue->residual_last);
    fv_emit_statement(out, "model_conv(&%s, &%s, $x0, $x%d, $y0);", layer, emit_window(out, &w), FV_FUSED_RESIDUAL);
    return FV_OK;
}

static fv_status emit_conv(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    return emit_layer(out, node, &attrs->epilogue, fv_node_has(node, FV_OP_SPREADS));
}

static fv_status emit_gemm(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    return emit_layer(out, node, &attrs->epilogue, !attrs->transposed);
}

static fv_status emit_matmul(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_product p = fv_node_product(node);
    walk results = {0};
    for (int64_t axis = 0; axis < p.batch.rank; axis++)
        add_axis(&results, p.batch.dims[axis], p.a_batch[axis], p.b_batch[axis], 0);
    add_axis(&results, p.rows, p.a_row, 0, 0);
    add_axis(&results, p.columns, 0, p.b_column, 0);
    use_file(out, "matmul.c");
    const char *axes = emit_walk(out, &results);
    fv_emit_statement(out, "model_matmul(%s, %s, $x0, $x1, $y0);", axes,
                      emit_walk(out, &(walk){1, {{p.depth, {p.a_depth, p.b_depth}}}}));
    return FV_OK;
}

static const bool AVERAGES = true;

static fv_status emit_pool(fv_emitter *out, const fv_node *node, const void *averages) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    const fv_window w = window_of(node, 0);
    use_file(out, "pool.c");
    const char *pooling = fv_emit_constant(
        out, "model_pooling", "pooling",
        ".channels = %d, .averages = %d, .counts_pads = %d, .end_rows = %d, .end_columns = %d", (int)w.input_channels,
        averages != NULL, (int)attrs->count_include_pad, (int)w.axes[0].pad_end, (int)w.axes[1].pad_end);
    fv_emit_statement(out, "model_pool(&%s, &%s, $x0, $y0);", pooling, emit_window(out, &w));
    return FV_OK;
}

const fv_export_kernel layer_kernels[] = {
    {.op = "fused.Conv", .types = FLOATS, .supports = supports_layer, .emit = emit_conv},
    {.op = "fused.ConvTranspose", .types = FLOATS, .supports = supports_layer, .emit = emit_conv},
    {.op = "fused.Gemm", .types = FLOATS, .supports = supports_layer, .emit = emit_gemm},
    {.op = "MatMul", .types = FLOATS, .emit = emit_matmul},
    {.op = "fused.MaxPool", .types = FLOATS, .emit = emit_pool},
    {.op = "fused.AveragePool", .types = FLOATS, .data = &AVERAGES, .emit = emit_pool},
    {0},
};
