/* What becomes of a fused operator's sums: the epilogue of floats, and the rounding of integers. */
#include "fused.h"

const fv_port fv_fused_integer_ports[] = {
    {"x", 0, BYTE_TYPES},
    {"x_scale", OMISSIBLE, FV_TYPE(FV_F32)},
    {"x_zero_point", OMISSIBLE | FV_PORT_LIKE_FIRST},
    {"w", FV_PORT_PARAMETER, BYTE_TYPES},
    {"w_scale", OMISSIBLE, FV_TYPE(FV_F32)},
    {"w_zero_point", OMISSIBLE, BYTE_TYPES},
    {"y_scale", OMISSIBLE, FV_TYPE(FV_F32)},
    {"y_zero_point", OMISSIBLE, BYTE_TYPES},
    {"B", OMISSIBLE, FV_TYPE(FV_I32)},
    {0},
};

fv_status fv_fused_set_result(fv_node *node, fv_dtype dtype, const fv_shape *shape, int64_t axis) {
    FV_TRY(fv_check_shape(node, FV_FUSED_BIAS, FV_SHAPE(shape->dims[axis])));
    FV_TRY(fv_check_shape(node, FV_FUSED_RESIDUAL, shape));
    FV_TRY(fv_check_shape(node, FV_FUSED_SLOPE, FV_SHAPE(shape->dims[axis])));
    return fv_set_output(node, 0, dtype, shape);
}

fv_status fv_fused_set_integer_result(fv_node *node, const fv_shape *shape, int64_t axis) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    const bool scales = attrs->fixed_point || fv_node_input(node, FV_INTEGER_W_SCALE);
    FV_TRY(fv_check_dtype_attr("dtype", attrs->dtype, scales ? BYTE_TYPES : FV_TYPE(FV_I32)));
    for (int port = FV_INTEGER_W_SCALE; port <= FV_INTEGER_W_ZERO; port++)
        if (fv_node_input(node, port) && fv_shape_count(fv_input_shape(node, port)) != 1)
            FV_TRY(fv_check_shape(node, port, FV_SHAPE(shape->dims[axis])));
    FV_TRY(fv_check_shape(node, FV_INTEGER_BIAS, FV_SHAPE(shape->dims[axis])));
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, shape);
}

void fv_fused_inputs(const fv_node *node, fv_tensor *const inputs[], int count, fv_tensor *all[]) {
    for (int i = 0; i < count; i++) all[i] = fv_node_input(node, i) ? inputs[i] : NULL;
}

/* ---- Floats ---- */

/* A list of one value for each channel, in the type of `x`, as it broadcasts along `axis`. */
static fv_tensor *along(fv_graph *graph, fv_tensor *list, const fv_tensor *x, int64_t axis) {
    if (!x) return NULL;
    fv_shape shape = {fv_tensor_shape(x)->rank - axis, {fv_tensor_shape(x)->dims[axis]}};
    for (int64_t i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return fv_shaped(graph, fv_as(graph, list, fv_tensor_dtype(x)), &shape);
}

fv_tensor *fv_fused_finish(fv_graph *graph, fv_tensor *sum, int64_t axis, const fv_epilogue *epilogue,
                           fv_tensor *const inputs[]) {
    fv_tensor *y = sum, *bias = inputs[FV_FUSED_BIAS], *slope = inputs[FV_FUSED_SLOPE];
    fv_tensor *residual =
        inputs[FV_FUSED_RESIDUAL] ? fv_as(graph, inputs[FV_FUSED_RESIDUAL], fv_tensor_dtype(y)) : NULL;
    if (bias) y = fv_add(graph, y, along(graph, bias, y, axis));
    if (residual && !epilogue->residual_last) y = fv_add(graph, y, residual);
    y = slope ? fv_prelu(graph, y, along(graph, slope, y, axis))
              : fv_activate(graph, y, (fv_activation){epilogue->activation, epilogue->alpha, epilogue->beta});
    return residual && epilogue->residual_last ? fv_add(graph, y, residual) : y;
}

/* ---- Integers ---- */

fv_tensor *fv_fused_clamp(fv_graph *graph, fv_tensor *bytes, int64_t low, int64_t high) {
    const fv_dtype dtype = fv_tensor_dtype(bytes);
    if (high - low >= UINT8_MAX) return bytes;
    return fv_clip(graph, bytes, fv_constant_scalar(graph, dtype, (double)low),
                   fv_constant_scalar(graph, dtype, (double)high));
}

void fv_fused_add_zeros(fv_graph *graph, const fv_fused_integer_attrs *attrs, fv_tensor *inputs[]) {
    const int ports[] = {FV_INTEGER_X_ZERO, FV_INTEGER_W_ZERO, FV_INTEGER_Y_ZERO};
    const fv_dtype types[] = {fv_tensor_dtype(inputs[FV_INTEGER_X]), fv_tensor_dtype(inputs[FV_INTEGER_W]),
                              (fv_dtype)attrs->dtype};
    for (size_t i = 0; i < FV_COUNT(ports); i++)
        if (!inputs[ports[i]]) inputs[ports[i]] = fv_constant_scalar(graph, types[i], 0);
}

fv_tensor *fv_fused_integer_conv(fv_graph *graph, const fv_fused_integer_attrs *attrs, fv_tensor *inputs[]) {
    const fv_fused_window *window = &attrs->window;
#define GEOMETRY                                                                                                       \
    .strides = window->strides, .dilations = window->dilations, .pads = window->pads, .group = window->group
    fv_tensor *x = inputs[FV_INTEGER_X], *w = inputs[FV_INTEGER_W], *y = NULL;
    if (attrs->fixed_point) {
        y = fv_fixed_point_conv(graph, x, fv_move_channels(graph, w, FV_NHWC), inputs[FV_INTEGER_BIAS],
                                FV_ATTRS(fixed_point_conv, GEOMETRY, .signal_bias = attrs->signal_bias,
                                         .filter_bias = attrs->filter_bias, .output_bias = attrs->output_bias,
                                         .scale = attrs->scale, .bit_shift = attrs->bit_shift));
    } else if (inputs[FV_INTEGER_W_SCALE]) {
        fv_fused_add_zeros(graph, attrs, inputs);
        y = fv_apply(graph, "QLinearConv", FV_ATTRS(conv, GEOMETRY), FV_INTEGER_PORTS, inputs);
    } else {
        return fv_apply(graph, "ConvInteger", FV_ATTRS(conv, GEOMETRY),
                        FV_INPUTS(x, w, inputs[FV_INTEGER_X_ZERO], inputs[FV_INTEGER_W_ZERO]));
    }
    return fv_fused_clamp(graph, y, attrs->low, attrs->high);
}
