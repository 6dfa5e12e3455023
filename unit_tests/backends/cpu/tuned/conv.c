#include "tuned.h"

#include <math.h>
#include <stdlib.h>

TUNED_SUITE(tuned_conv);

enum { ACTIVATIONS = 9 };

static fv_tensor *activate(fv_tensor *x, int64_t kind) {
    fv_shape slopes = {fv_tensor_shape(x)->rank - 1, {fv_tensor_shape(x)->dims[1], 1, 1, 1}};
    switch (kind % ACTIVATIONS) {
    case 0: return fv_relu(g, x);
    case 1: return fv_prelu(g, x, weights(&slopes));
    case 2: return fv_leaky_relu(g, x, NULL);
    case 3: return fv_clip(g, x, fv_constant_scalar(g, FV_F32, -0.25), fv_constant_scalar(g, FV_F32, 0.5));
    case 4: return fv_mul(g, x, fv_sigmoid(g, x));
    case 5: return fv_hard_swish(g, x);
    case 6: return fv_gelu(g, x, NULL);
    case 7: return fv_tanh(g, x);
    default: return x;
    }
}

/* An activation, with a residual before it, after it or not at all. */
static fv_tensor *with_epilogue(fv_tensor *y, int64_t kind) {
    cr_assert(y, "%s", fv_last_error());
    fv_shape shape = *fv_tensor_shape(y);
    int64_t place = between(0, 2);
    if (place == 0) y = fv_add(g, y, input(&shape));
    y = activate(y, kind);
    return place == 1 ? fv_add(g, y, input(&shape)) : y;
}

typedef struct {
    fv_shape shape;
    int64_t kernel[3], strides[3], dilations[3], pads[6];
} geometry;

static geometry random_geometry(int64_t axes, int64_t channels) {
    geometry w = {.shape = {axes + 2, {between(1, 2), channels}}};
    for (int64_t i = 0; i < axes; i++) {
        w.kernel[i] = between(1, axes == 3 ? 3 : 5);
        w.strides[i] = between(1, 3);
        w.dilations[i] = between(0, 2) ? 1 : 2;
        w.pads[i] = between(0, w.kernel[i] - 1);
        w.pads[axes + i] = between(0, w.kernel[i] - 1);
        w.shape.dims[i + 2] = (w.kernel[i] - 1) * w.dilations[i] + between(1, axes == 1 ? 70 : axes == 2 ? 9 : 3);
    }
    return w;
}

#define WINDOW(w, axes)                                                                                                \
    .kernel_shape = {axes, (w).kernel}, .strides = {axes, (w).strides}, .dilations = {axes, (w).dilations},            \
    .pads = {2 * (axes), (w).pads}

Test(tuned_conv, any_window) {
    for (int round = 0; round < 45; round++) {
        int64_t axes = round % 3 + 1, groups = round % 4 ? 1 : 3;
        geometry w = random_geometry(axes, groups * between(1, groups > 1 ? 6 : 20));
        fv_tensor *y = fv_conv(g, input(&w.shape), groups * between(2, 70 / groups),
                               FV_ATTRS(conv, WINDOW(w, axes), .group = groups));
        check(with_epilogue(y, round / 3), "fused.Conv");
    }
}

Test(tuned_conv, dilation_past_the_image) {
    for (int64_t groups = 1; groups <= 2; groups++) {
        check(fv_conv(g, input(FV_SHAPE(1, 17 * groups, 9, 15)), 26 * groups,
                      FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .dilations = FV_INTS(7, 12),
                               .pads = FV_INTS(7, 12, 7, 12), .group = groups)),
              "direct");
    }
}

Test(tuned_conv, transposed) {
    for (int round = 0; round < 30; round++) {
        int64_t axes = round % 3 + 1, groups = round % 4 ? 1 : 2;
        geometry w = random_geometry(axes, groups * between(1, 6));
        fv_tensor *y = fv_conv_transpose(g, input(&w.shape), groups * between(1, 18),
                                         FV_ATTRS(conv_transpose, WINDOW(w, axes), .group = groups));
        check(with_epilogue(y, round / 3), "fused.ConvTranspose");
    }
}

Test(tuned_conv, depthwise) {
    for (int round = 0; round < 36; round++) {
        int64_t axes = round % 3 + 1;
        geometry w = random_geometry(axes, between(9, 40));
        if (round % 2) { /* the widths and strides that have code of their own */
            w.kernel[axes - 1] = 3 + 2 * (round / 6 % 3);
            w.strides[axes - 1] = 1 + round / 18;
            w.dilations[axes - 1] = 1;
            w.shape.dims[axes + 1] = between(7, 30);
        }
        check(with_epilogue(fv_conv_depthwise(g, input(&w.shape), FV_ATTRS(conv_depthwise, WINDOW(w, axes))), round),
              "depthwise");
    }
}

Test(tuned_conv, dilated_depthwise_filters_slide) {
    for (int round = 0; round < 3; round++) {
        const int64_t taps = 3 + 2 * round, step = 2 + round % 2, pad = between(0, taps * step / 2);
        check(fv_conv_depthwise(g, input(FV_SHAPE(1, 19, 3, between(60, 80))),
                                FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(2, taps),
                                         .dilations = FV_INTS(1, step), .pads = FV_INTS(1, pad, 0, pad))),
              "depthwise");
    }
}

Test(tuned_conv, groups_of_a_few_channels) {
    for (int round = 0; round < 12; round++) {
        int64_t axes = round % 3 + 1, groups = between(3, 5), channels = groups * (round % 4 < 3 ? 4 : 8);
        geometry w = random_geometry(axes, channels);
        w.kernel[axes - 1] = 3;
        w.strides[axes - 1] = 1 + round % 2;
        w.dilations[axes - 1] = 1;
        w.shape.dims[axes + 1] = between(3, 20);
        fv_tensor *y = fv_conv(g, input(&w.shape), channels, FV_ATTRS(conv, WINDOW(w, axes), .group = groups));
        check(with_epilogue(y, round), channels == 4 * groups ? "depthwise" : "fused.Conv");
    }
}

Test(tuned_conv, few_outputs) {
    for (int round = 0; round < 27; round++) {
        int64_t axes = round % 3 + 1, groups = round % 4 ? 1 : 2, outputs = groups * between(1, round < 18 ? 3 : 12);
        geometry w = random_geometry(axes, groups * between(16, 40));
        fv_tensor *x = input(&w.shape);
        fv_tensor *y =
            round % 2 ? fv_conv_transpose(g, x, outputs, FV_ATTRS(conv_transpose, WINDOW(w, axes), .group = groups))
                      : fv_conv(g, x, outputs, FV_ATTRS(conv, WINDOW(w, axes), .group = groups));
        check(with_epilogue(y, round), "fused.Conv");
    }
    for (int64_t outputs = 1; outputs <= 3; outputs++) {
        check(fv_conv(g, input(FV_SHAPE(1, 70, 5, 6)), 2 * outputs,
                      FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .group = 2)),
              "narrow");
        check(fv_conv_transpose(g, input(FV_SHAPE(1, 35, 9)), outputs,
                                FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(6), .strides = FV_INTS(2))),
              "narrow");
    }
    check(fv_conv(g, input(FV_SHAPE(2, 19, 9, 13)), 1, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))), "narrow");
    check(fv_conv(g, input(FV_SHAPE(1, 9, 9, 13)), 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3))), "narrow");
}

Test(tuned_conv, few_channels) {
    for (int round = 0; round < 27; round++) {
        int64_t axes = round % 3 + 1, groups = round % 4 ? 1 : between(2, 3);
        geometry w = random_geometry(axes, groups * between(1, 7 / groups));
        if (axes == 3) w.kernel[0] = 1, w.pads[0] = w.pads[3] = 0;
        for (int64_t i = 0; i < axes; i++) w.strides[i] = between(1, w.kernel[i]);
        w.shape.dims[axes + 1] += w.strides[axes - 1] * between(16, 160);
        if (axes == 2) w.shape.dims[2] += between(0, 20);
        fv_tensor *y = fv_conv(g, input(&w.shape), groups * between(1, 3 / groups),
                               FV_ATTRS(conv, WINDOW(w, axes), .group = groups));
        check(with_epilogue(y, round), "planar");
    }
}

static fv_tensor *conv3x3(fv_tensor *x, int64_t channels) {
    return fv_conv(g, x, channels,
                   FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(between(0, 2), between(0, 2), 1, 1)));
}

/* The suite `cpu_compute` tries every form. */
Test(tuned_conv, winograd) {
    for (int round = 0; round < ACTIVATIONS; round++) {
        fv_tensor *x = input(FV_SHAPE(between(1, 2), between(26, 32), between(14, 18), between(14, 18)));
        check(with_epilogue(conv3x3(x, between(33, 44)), round), "winograd");
    }
    check(fv_conv(g, input(FV_SHAPE(2, 16, 5, 12, 12)), 33,
                  FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3, 3), .strides = FV_INTS(2, 1, 1),
                           .pads = FV_INTS(1, 1, 1, 1, 1, 1))),
          "winograd");
    check(fv_conv(g, input(FV_SHAPE(1, 48, 150)), 60,
                  FV_ATTRS(conv, .kernel_shape = FV_INTS(11), .dilations = FV_INTS(3), .pads = FV_INTS(15, 15))),
          "winograd1x4");
    check(
        fv_conv(g, input(FV_SHAPE(1, 16, 24, 16)), 33,
                FV_ATTRS(conv, .kernel_shape = FV_INTS(5, 5), .dilations = FV_INTS(2, 2), .pads = FV_INTS(4, 4, 4, 4))),
        "winograd");
}

Test(tuned_conv, concatenated_sources) {
    for (int round = 0; round < 4; round++) {
        fv_tensor *parts[3];
        for (int i = 0; i < 3; i++)
            parts[i] = fv_conv(g, input(FV_SHAPE(1, 2, 12, 16)), between(9, 18),
                               FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1)));
        check(with_epilogue(conv3x3(fv_concat(g, 1, 3, parts), between(30, 40)), round), "!Concat");
    }
}

Test(tuned_conv, wide_sources_of_a_pointwise_convolution) {
    const fv_conv_attrs *pointwise = FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1));
    fv_tensor *parts[5];
    for (int i = 0; i < 5; i++) parts[i] = fv_conv(g, input(FV_SHAPE(1, 2, 5, 7)), 32 * between(1, 2), pointwise);
    check(fv_conv(g, fv_concat(g, 1, 5, parts), 20, pointwise), "!Concat");
}

Test(tuned_conv, separable_blocks) {
    for (int round = 0; round < 3; round++) { /* large enough to outgrow any cache */
        int64_t stride = round ? 1 : 2, edge = round == 1 ? 3 : 1, channels = 35;
        fv_tensor *x = input(FV_SHAPE(2, round < 2 ? 1 : channels, 400, 30));
        if (round < 2) x = activate(fv_conv(g, x, channels, FV_ATTRS(conv, .kernel_shape = FV_INTS(edge, 1))), round);
        x = fv_conv_depthwise(g, x,
                              FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 1),
                                       .strides = FV_INTS(stride, stride), .pads = FV_INTS(1, 0, 2, 0)));
        if (round != 1) x = fv_conv(g, fv_relu(g, x), 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1)));
        check(with_epilogue(x, round), "Separable");
    }
}

Test(tuned_conv, scaling_before_a_convolution_is_one_step) {
    const fv_conv_attrs *pointwise = FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1));
    fv_tensor *x = fv_relu(g, fv_conv(g, input(FV_SHAPE(2, 3, 5, 9)), 21, pointwise));
    x = fv_add(g, weights(FV_SHAPE(21, 1, 1)), fv_mul(g, x, weights(FV_SHAPE(21, 1, 1))));
    check(fv_conv(g, fv_relu(g, x), 20, pointwise), "depthwise");
}

Test(tuned_conv, a_weight_that_is_not_finite_does_not_meet_the_padding) {
    for (int round = 0; round < 12; round++) {
        const int64_t axes = round % 3 + 1, groups = round % 4 < 2 ? 1 : 3, depth = round % 4 == 3 ? 1 : 9;
        geometry w = random_geometry(axes, groups * depth);
        fv_shape shape = {axes + 2, {groups * depth, depth}};
        memcpy(shape.dims + 2, w.kernel, (size_t)axes * sizeof *w.kernel);
        fv_array values = random_array(&seed, FV_F32, &shape);
        ((float *)values.data)[between(0, fv_shape_count(&shape) - 1)] = round < 6 ? NAN : INFINITY;
        fv_tensor *x = input(&w.shape), *filters = fv_constant(g, NULL, &values);
        free(values.data);
        check(round % 5 ? fv_conv_with(g, x, filters, NULL, FV_ATTRS(conv, WINDOW(w, axes), .group = groups))
                        : fv_conv_transpose_with(g, x, filters, NULL,
                                                 FV_ATTRS(conv_transpose, WINDOW(w, axes), .group = groups)),
              "fused.Conv");
    }
}

Test(tuned_conv, computed_weights) {
    check(fv_conv_with(g, input(FV_SHAPE(1, 29, 14, 13)), input(FV_SHAPE(30, 29, 3, 3)), input(FV_SHAPE(30)), NULL),
          "winograd");
    check(fv_conv_with(g, input(FV_SHAPE(1, 5, 6, 7)), input(FV_SHAPE(7, 5, 1, 1)), NULL, NULL), "direct");
}

Test(tuned_conv, a_residual_that_is_also_the_input_is_not_overwritten) {
    fv_tensor *x =
        fv_relu(g, fv_conv(g, input(FV_SHAPE(1, 3, 9, 9)), 80, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))));
    fv_tensor *y = fv_add(g, x, fv_conv(g, x, 80, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))));
    check(fv_conv(g, y, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))), "direct");
}

Test(tuned_conv, a_vast_stride_needs_no_table_of_its_phases) {
    float value = 3;
    fv_array x = {FV_F32, {5, {1, 1, 1, 1, 1}}, &value}, y;
    fv_tensor *filter = fv_expand(g, fv_constant_scalar(g, FV_F32, 2), &x.shape);
    fv_output(g, "y",
              fv_conv_transpose_with(g, input(&x.shape), filter, NULL,
                                     FV_ATTRS(conv_transpose, .strides = FV_INTS(1 << 30, 1 << 30, 1 << 30))));
    run_graph(g, FV_OPTIONS(.backend = "cpu"), &x, &y, NULL);
    cr_assert(fv_shape_count(&y.shape) == 1 && *(float *)y.data == 6);
    free(y.data);
}

Test(tuned_conv, pools) {
    for (int round = 0; round < 24; round++) {
        int64_t axes = round % 3 + 1;
        geometry w = random_geometry(axes, between(1, 80));
        const fv_pool_attrs *attrs =
            FV_ATTRS(pool, WINDOW(w, axes), .ceil_mode = between(0, 1), .count_include_pad = round % 4 == 1);
        for (int64_t i = 0; i < axes; i++) w.dilations[i] = w.pads[i] || w.pads[axes + i] ? 1 : w.dilations[i];
        check((round % 2 ? fv_average_pool : fv_max_pool)(g, input(&w.shape), attrs), "Pool");
    }
}
