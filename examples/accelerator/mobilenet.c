#include "mobilenet.h"

static fv_tensor *relu6(fv_graph *graph, fv_tensor *x) {
    return fv_clip(graph, x, fv_constant_scalar(graph, FV_F32, 0), fv_constant_scalar(graph, FV_F32, 6));
}

static fv_tensor *pointwise(fv_graph *graph, fv_tensor *x, int64_t channels) {
    return fv_conv(graph, x, channels, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1)));
}

#define WINDOW(stride) .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1), .strides = FV_INTS(stride, stride)

static fv_tensor *bottleneck(fv_graph *graph, fv_tensor *x, int64_t inputs, int64_t expansion, int64_t outputs,
                             int64_t stride) {
    fv_tensor *y = expansion > 1 ? relu6(graph, pointwise(graph, x, inputs * expansion)) : x;
    y = relu6(graph, fv_conv_depthwise(graph, y, FV_ATTRS(conv_depthwise, WINDOW(stride))));
    y = pointwise(graph, y, outputs);
    return stride == 1 && inputs == outputs ? fv_add(graph, x, y) : y;
}

fv_status mobilenet_build(fv_graph *graph, const fv_shape *image) {
    static const struct {
        int64_t expansion, channels, blocks, stride;
    } stages[] = {{1, 16, 1, 1}, {6, 24, 2, 2},  {6, 32, 3, 2}, {6, 64, 4, 2},
                  {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}};
    int64_t channels = 32;
    fv_tensor *x = fv_input(graph, "image", FV_F32, image);
    x = relu6(graph, fv_conv(graph, x, channels, FV_ATTRS(conv, WINDOW(2))));
    for (size_t i = 0; i < FV_COUNT(stages); i++)
        for (int64_t block = 0; block < stages[i].blocks; block++) {
            x = bottleneck(graph, x, channels, stages[i].expansion, stages[i].channels, block ? 1 : stages[i].stride);
            channels = stages[i].channels;
        }
    x = fv_global_average_pool(graph, relu6(graph, pointwise(graph, x, 1280)));
    fv_output(graph, "scores", fv_fc(graph, x, MOBILENET_CLASSES, FV_FC_BIAS));
    return fv_graph_fill(graph, 1);
}
