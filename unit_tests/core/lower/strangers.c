/* What other plugins' backends and kernels are given. Their one kernel hands its node to the reference backend. */
#include "asking.h"
#include "support/locality.h"

#include <stdio.h>
#include <stdlib.h>

static fv_graph *g;
static uint64_t seed = 4;

static fv_status delegate(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    fv_graph *graph = fv_graph_create();
    fv_tensor *inputs[FV_INTEGER_PORTS] = {0};
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i))
            inputs[i] = fv_constant(graph, NULL,
                                    FV_ARRAY(fv_input_dtype(node, i), fv_input_shape(node, i), fv_call_input(call, i)));
    const fv_array y = evaluate_tensor(graph, fv_apply_like(graph, node, NULL, fv_node_input_count(node), inputs));
    memcpy(fv_call_output(call, 0), y.data, fv_call_output_memory(call, 0).size);
    free(y.data);
    fv_graph_destroy(graph);
    return FV_OK;
}

static void ask_for_bytes(void *context, fv_lowering *lowering) {
    (void)context;
    *lowering = ASKING(.fusions = FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_ADD);
}

static fv_status supports_strides(const fv_node *node) {
    return fv_node_window(node).axes[0].stride > 1 ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it wants a stride");
}

static fv_status register_backends(fv_registrar *registrar) {
    static const char *const kernels[][2] = {
        {"standard", "QLinearConv"},
        {"standard", "QLinearMatMul"},
        {"bytes", "fused.IntegerConv"},
        {"bytes", "fused.IntegerAdd"},
        {"small", "Tanh"},
    };
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "standard")));
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "bytes", .lowering = ask_for_bytes)));
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "small")));
    for (size_t i = 0; i < FV_COUNT(kernels); i++)
        FV_TRY(
            fv_register_kernel(registrar, FV_KERNEL(.backend = kernels[i][0], .op = kernels[i][1], .run = delegate)));
    return FV_OK;
}

#define OVERRIDE(type, ...)                                                                                            \
    FV_KERNEL(.backend = "cpu", .op = (type), .name = "mine", .priority = 1, .run = delegate, __VA_ARGS__)

static fv_status override_standard(fv_registrar *registrar) {
    FV_TRY(fv_register_kernel(registrar, OVERRIDE("Relu", )));
    return fv_register_kernel(registrar, OVERRIDE("Conv", .supports = supports_strides));
}

static fv_status override_fused(fv_registrar *registrar) {
    return fv_register_kernel(registrar, OVERRIDE("fused.Conv", ));
}

static const fv_plugin backends = {FV_REVISION, register_backends}, standard = {FV_REVISION, override_standard},
                       fused = {FV_REVISION, override_fused};

static void add_backends(void) { assert_ok(fv_plugin_add(&backends)); }
static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(strangers, .init = add_backends, .fini = destroy_graph);

/* The operators of the steps whose backend or kernel is `who`, in order and without Transposes. */
static void assert_given(const char *backend, const char *who, const char *want) {
    char got[512] = "";
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = backend), &plan));
    assert_ok(fv_plan_prepare(plan));
    for (int64_t i = 0; fv_plan_step(plan, i); i++) {
        const fv_step_info *step = fv_plan_step(plan, i);
        if ((strcmp(step->backend, who) == 0 || strcmp(step->kernel, who) == 0) && strcmp(step->op, "Transpose") != 0)
            snprintf(got + strlen(got), sizeof got - strlen(got), "%s%s", *got ? " " : "", step->op);
    }
    fv_plan_destroy(plan);
    cr_assert_str_eq(got, want, "%s of %s got '%s'", who, backend, got);
    assert_matches_reference(g, FV_OPTIONS(.backend = backend), 1e-5);
}

/* ---- 8 bits ---- */

static fv_tensor *rounded(fv_tensor *x) { return round_trip(g, x, 1.0 / 32); }

static fv_tensor *conv(fv_tensor *x) {
    fv_tensor *w = byte_weights(g, &seed, FV_SHAPE(4, 4, 3, 3));
    return fv_conv_with(g, x, w, NULL, FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)));
}

/* A residual block, a Tanh, and two more layers. */
static void build_quantized(void) {
    fv_tensor *x = rounded(start_graph(&g, FV_SHAPE(1, 4, 5, 5)));
    x = rounded(fv_add(g, x, rounded(fv_relu(g, conv(x)))));
    x = rounded(fv_flatten(g, rounded(conv(rounded(fv_tanh(g, x)))), 1));
    fv_output(g, "y", rounded(fv_matmul(g, x, byte_weights(g, &seed, FV_SHAPE(100, 3)))));
}

Test(strangers, standard_8_bit_kernels_get_the_layers_of_a_quantised_model) {
    build_quantized();
    assert_given("standard,cpu", "standard", "QLinearConv QLinearConv QLinearMatMul");
}

Test(strangers, fused_8_bit_kernels_get_them_too) {
    build_quantized();
    assert_given("bytes,cpu", "bytes", "fused.IntegerConv fused.IntegerAdd fused.IntegerConv");
    assert_given("bytes,cpu", "cpu", "QuantizeLinear cpu.Lookup fused.IntegerGemm DequantizeLinear");
}

Test(strangers, the_cpu_stays_8_bit_behind_another_backend) {
    build_quantized();
    assert_given("small,cpu", "small", "Tanh");
    assert_given("small,cpu", "cpu",
                 "QuantizeLinear fused.IntegerConv fused.IntegerAdd DequantizeLinear QuantizeLinear fused.IntegerConv "
                 "fused.IntegerGemm DequantizeLinear");
}

/* ---- Kernels for the cpu ---- */

Test(strangers, a_kernel_with_priority_is_not_fused_away) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 3, 8, 8));
    x = fv_relu(g, fv_conv(g, x, 4, FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2))));
    fv_output(g, "y", fv_tanh(g, same_conv(g, fv_relu(g, same_conv(g, x, 4, 3)), 4, 1)));
    finish_weights(g);
    assert_given("cpu", "cpu", "fused.Conv fused.Conv fused.Conv");
    assert_ok(fv_plugin_add(&standard));
    assert_given("cpu", "mine", "Conv Relu Relu");
    assert_given("cpu", "cpu", "Conv Relu fused.Conv Relu fused.Conv");
}

Test(strangers, a_kernel_for_a_fused_operator_gets_every_one) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 8, 96, 96));
    x = fv_relu(g, same_conv(g, x, 96, 1));
    x = fv_conv_depthwise(g, x, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3), .strides = FV_INTS(2, 2)));
    fv_output(g, "y", same_conv(g, x, 8, 1));
    finish_weights(g);
    assert_ok(fv_plugin_add(&fused));
    assert_given("cpu", "mine", "fused.Conv fused.Conv fused.Conv");
}
