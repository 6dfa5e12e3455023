/* Builders of convolutions. Layers size their weights from the input's channels. */
#include "graph/layer.h"
#include "window.h"

static fv_tensor *refuse(fv_graph *graph, const char *type, const char *reason) {
    return fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "%s: %s", type, reason));
}

/* The channels of a layer's input, or -1 after an error. */
static int64_t input_channels(fv_graph *graph, const char *type, const fv_tensor *x, const fv_ints *kernel,
                              int64_t layout) {
    const fv_shape *shape = fv_layer_input_shape(graph, x);
    if (!shape) return -1;
    if (kernel->count > 0 && kernel->count == shape->rank - 2) return shape->dims[channel_axis(layout, shape->rank)];
    refuse(graph, type, "a layer needs 'kernel_shape', with an extent for each spatial axis of its input");
    return -1;
}

static fv_shape filter_shape(int64_t outer, int64_t inner, const fv_ints *kernel, int64_t layout) {
    fv_shape shape = {kernel->count + 2, {outer}};
    shape.dims[channel_axis(layout, shape.rank)] = inner;
    for (int64_t i = 0; i < kernel->count; i++) shape.dims[first_spatial_axis(layout) + i] = kernel->values[i];
    return shape;
}

static bool groups_divide(fv_graph *graph, const char *type, int64_t groups, int64_t inputs, int64_t outputs) {
    if (groups > 0 && outputs > 0 && inputs % groups == 0 && outputs % groups == 0) return true;
    fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "%s: %lld input and %lld output channels do not make %lld groups",
                                 type, (long long)inputs, (long long)outputs, (long long)groups));
    return false;
}

fv_tensor *fv_conv(fv_graph *graph, fv_tensor *x, int64_t channels, const fv_conv_attrs *attrs) {
    if (!attrs) return refuse(graph, "Conv", "a layer needs 'kernel_shape'");
    const int64_t inputs = input_channels(graph, "Conv", x, &attrs->kernel_shape, attrs->layout);
    if (inputs < 0 || !groups_divide(graph, "Conv", attrs->group, inputs, channels)) return NULL;
    const fv_shape filters = filter_shape(channels, inputs / attrs->group, &attrs->kernel_shape, attrs->filter_layout);
    return fv_apply_layer(graph, "Conv", attrs, x, &filters, FV_SHAPE(channels));
}

fv_tensor *fv_conv_depthwise(fv_graph *graph, fv_tensor *x, const fv_conv_depthwise_attrs *attrs) {
    if (!attrs) return refuse(graph, "ConvDepthWise", "a layer needs 'kernel_shape'");
    const int64_t inputs = input_channels(graph, "ConvDepthWise", x, &attrs->kernel_shape, FV_NCHW);
    if (inputs < 0) return NULL;
    const int64_t channels = attrs->channels ? attrs->channels : inputs;
    int64_t outputs = 0;
    if (__builtin_mul_overflow(inputs, fv_max(attrs->multiplier, 1), &outputs))
        return refuse(graph, "ConvDepthWise", "'multiplier' is too large");
    const fv_shape filters = filter_shape(outputs, 1, &attrs->kernel_shape, FV_OIHW);
    return fv_apply_layer(
        graph, "ConvDepthWise",
        FV_ATTRS(conv_depthwise, WINDOW_FORM(attrs), .channels = channels, .multiplier = attrs->multiplier), x,
        &filters, FV_SHAPE(outputs));
}

fv_tensor *fv_conv_transpose(fv_graph *graph, fv_tensor *x, int64_t channels, const fv_conv_transpose_attrs *attrs) {
    if (!attrs) return refuse(graph, "ConvTranspose", "a layer needs 'kernel_shape'");
    const int64_t inputs = input_channels(graph, "ConvTranspose", x, &attrs->kernel_shape, FV_NCHW);
    if (inputs < 0 || !groups_divide(graph, "ConvTranspose", attrs->group, inputs, channels)) return NULL;
    const fv_shape filters = filter_shape(inputs, channels / attrs->group, &attrs->kernel_shape, FV_OIHW);
    return fv_apply_layer(graph, "ConvTranspose", attrs, x, &filters, FV_SHAPE(channels));
}

fv_tensor *fv_conv_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                        const fv_conv_attrs *attrs) {
    return fv_apply(graph, "Conv", attrs, FV_INPUTS(x, weights, bias));
}

fv_tensor *fv_conv_depthwise_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                                  const fv_conv_depthwise_attrs *attrs) {
    return fv_apply(graph, "ConvDepthWise", attrs, FV_INPUTS(x, weights, bias));
}

fv_tensor *fv_conv_transpose_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                                  const fv_conv_transpose_attrs *attrs) {
    return fv_apply(graph, "ConvTranspose", attrs, FV_INPUTS(x, weights, bias));
}

fv_tensor *fv_fixed_point_conv(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                               const fv_fixed_point_conv_attrs *attrs) {
    return fv_apply(graph, "FixedPointConv", attrs, FV_INPUTS(x, weights, bias));
}
