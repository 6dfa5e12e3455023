/* The checker catches a kernel that is right but for one attribute, and passes it once it remembers. */
#define FV_PLUGIN_SYMBOL forgetful_plugin
#include "check.h"
#include "support/support.h"

#include <fovea/lower.h>
#include <math.h>

static const char *forgotten = "";

#define RECALL(attrs, field) (strcmp(forgotten, #field) == 0 ? 0 : (attrs)->field)

static fv_status has_two_axes(const fv_node *node) {
    return fv_node_window(node).rank == 2 ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it is not of an image");
}

static int64_t place(bool channels_last, int64_t item, int64_t channel, int64_t channels, int64_t at, int64_t places) {
    return channels_last ? (item * places + at) * channels + channel : (item * channels + channel) * places + at;
}

static float convolve_at(const fv_call *call, const fv_window *g, int64_t sample, int64_t filter, int64_t at) {
    const fv_conv_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_window_axis *v = &g->axes[0], *h = &g->axes[1];
    const float *x = fv_call_input(call, 0), *w = fv_call_input(call, 1), *bias = fv_call_input(call, 2);
    const int64_t depth = g->input_channels / g->groups, first = filter / (g->output_channels / g->groups) * depth;
    const bool x_last = RECALL(attrs, layout), w_last = RECALL(attrs, filter_layout);
    float sum = bias ? bias[filter] : 0;
    for (int64_t tap = 0; tap < v->kernel * h->kernel; tap++) {
        const int64_t row = at / h->output * v->stride - v->pad_begin + tap / h->kernel * v->dilation;
        const int64_t column = at % h->output * h->stride - h->pad_begin + tap % h->kernel * h->dilation;
        for (int64_t c = 0; c < depth && row >= 0 && row < v->input && column >= 0 && column < h->input; c++)
            sum +=
                x[place(x_last, sample, first + c, g->input_channels, row * h->input + column, v->input * h->input)] *
                w[place(w_last, filter, c, depth, tap, v->kernel * h->kernel)];
    }
    return sum;
}

static fv_status conv(const fv_call *call) {
    const fv_conv_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_window g = fv_node_window(fv_call_node(call));
    const int64_t places = g.axes[0].output * g.axes[1].output, filters = g.output_channels;
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) {
        const int64_t sample = i / places / filters, filter = i / places % filters;
        y[place(RECALL(attrs, layout), sample, filter, filters, i % places, places)] =
            convolve_at(call, &g, sample, filter, i % places);
    }
    return FV_OK;
}

static fv_status fused_gemm(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    const fv_epilogue *after = &attrs->epilogue;
    const float *a = fv_call_input(call, FV_FUSED_X), *b = fv_call_input(call, FV_FUSED_WEIGHTS);
    const float *bias = fv_call_input(call, FV_FUSED_BIAS), *residual = fv_call_input(call, FV_FUSED_RESIDUAL);
    const int64_t depth = fv_input_shape(node, FV_FUSED_X)->dims[1], columns = fv_output_shape(node, 0)->dims[1];
    const bool transposed = RECALL(attrs, transposed), last = RECALL(after, residual_last);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) {
        const int64_t column = i % columns;
        float sum = (bias ? bias[column] : 0) + (residual && !last ? residual[i] : 0);
        for (int64_t k = 0; k < depth; k++)
            sum += a[i / columns * depth + k] * b[transposed ? column * depth + k : k * columns + column];
        y[i] = (RECALL(after, activation) ? tanhf(sum) : sum) + (residual && last ? residual[i] : 0);
    }
    return FV_OK;
}

/* A backend is given only nodes that it could also run alone. */
static fv_status tanh_alone(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) y[i] = tanhf(x[i]);
    return FV_OK;
}

static fv_status has_equal_shapes(const fv_node *node) {
    return fv_shape_equal(fv_input_shape(node, 0), fv_input_shape(node, 1))
               ? FV_OK
               : fv_fail(FV_ERROR_UNSUPPORTED, "it broadcasts");
}

static fv_status add_alone(const fv_call *call) {
    const float *a = fv_call_input(call, 0), *b = fv_call_input(call, 1);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) y[i] = a[i] + b[i];
    return FV_OK;
}

static void declare(void *context, fv_lowering *lowering) {
    (void)context;
    lowering->fusions = FV_FUSE_GEMM | FV_FUSE_RESIDUAL;
    lowering->activations = FV_ACTIVATION_BIT(FV_ACTIVATION_TANH);
    lowering->types = FV_TYPE(FV_F32);
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "forgetful", .lowering = declare)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "forgetful", .op = "fused.Gemm", .run = fused_gemm)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "forgetful", .op = "Tanh", .run = tanh_alone)));
    FV_TRY(fv_register_kernel(
        registrar, FV_KERNEL(.backend = "forgetful", .op = "Add", .supports = has_equal_shapes, .run = add_alone)));
    return fv_register_kernel(registrar,
                              FV_KERNEL(.backend = "forgetful", .op = "Conv", .supports = has_two_axes, .run = conv));
}

static check_result checked(const char *name, uint64_t seed) {
    assert_ok(fv_plugin_add(&forgetful_plugin));
    int index = 0;
    while (strcmp(check_name(index), name) != 0) index++;
    check_result result;
    assert_ok(check_run(&(check_options){.backend = "forgetful", .rounds = 2, .seed = seed, .every_attribute = true},
                        index, &result));
    return result;
}

Test(forgetful, is_right_while_it_remembers) {
    const char *const names[] = {"Conv", "fused.Gemm"};
    for (size_t i = 0; i < FV_COUNT(names); i++) {
        const check_result result = checked(names[i], 0);
        cr_expect(result.passed && !result.failed, "%s: %s", names[i], result.detail);
    }
    cr_expect_eq(checked("fused.Attention", 0).passed, 0);
}

Test(forgetful, is_caught_at_any_seed) {
    const char *const faults[][2] = {{"Conv", "layout"},
                                     {"Conv", "filter_layout"},
                                     {"fused.Gemm", "transposed"},
                                     {"fused.Gemm", "activation"},
                                     {"fused.Gemm", "residual_last"}};
    for (size_t i = 0; i < FV_COUNT(faults); i++)
        for (uint64_t seed = 0; seed < 3; seed++) {
            forgotten = faults[i][1];
            cr_expect(checked(faults[i][0], seed).failed, "%s is missed at seed %d", forgotten, (int)seed);
        }
}
