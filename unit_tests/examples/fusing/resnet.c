/* The example of a backend that declares its fusions, on ResNet-18. */
#include "support/rewriting.h"

static fv_graph *g;

static void load_plugin(void) { assert_ok(fv_plugin_load(PLUGIN)); }
static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(fusing, .init = load_plugin, .fini = destroy_graph);

#define WINDOW(edge, stride)                                                                                           \
    .kernel_shape = FV_INTS(edge, edge), .strides = FV_INTS(stride, stride),                                           \
    .pads = FV_INTS((edge) / 2, (edge) / 2, (edge) / 2, (edge) / 2)

static fv_tensor *layer(fv_tensor *x, int64_t channels, int64_t edge, int64_t stride) {
    return fv_batch_norm(g, fv_conv(g, x, channels, FV_ATTRS(conv, WINDOW(edge, stride))), NULL);
}

/* With an eighth of the channels, which changes no step. */
static void build_resnet18(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(2, 3, 64, 64));
    x = fv_max_pool(g, fv_relu(g, layer(x, 8, 7, 2)), FV_ATTRS(pool, WINDOW(3, 2)));
    for (unsigned block = 0; block < 8; block++) {
        const int64_t channels = 8U << block / 2, stride = block && block % 2 == 0 ? 2 : 1;
        fv_tensor *y = layer(fv_relu(g, layer(x, channels, 3, stride)), channels, 3, 1);
        x = fv_relu(g, fv_add(g, y, stride > 1 ? layer(x, channels, 1, stride) : x));
    }
    fv_output(g, "scores", fv_fc(g, fv_flatten(g, fv_global_average_pool(g, x), 1), 10, FV_FC_BIAS));
    finish_weights(g);
}

static int64_t count_steps(const char *backends, const char *backend) {
    fv_plan *plan = NULL;
    int64_t count = 0;
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = backends), &plan));
    assert_ok(fv_plan_prepare(plan));
    for (int64_t i = 0; fv_plan_step(plan, i); i++) count += strcmp(fv_plan_step(plan, i)->backend, backend) == 0;
    fv_plan_destroy(plan);
    return count;
}

Test(fusing, runs_resnet18_in_as_few_steps_as_the_cpu) {
    build_resnet18();
    cr_assert_eq(count_steps("fusing", "fusing"), 23);
    cr_assert_eq(count_steps("fusing,cpu", "fusing"), 23);
    cr_assert_eq(count_steps("fusing,cpu", "cpu"), 0);
    cr_assert_geq(count_steps("cpu", "cpu"), 23);
    assert_matches_reference(g, FV_OPTIONS(.backend = "fusing"), 1e-4);
    assert_matches_reference(g, FV_OPTIONS(.backend = "fusing,cpu", .memory = 128 << 10), 1e-4);
}

Test(fusing, leaves_the_rest_to_the_next_backend) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 4, 9, 9));
    x = fv_tanh(g, fv_conv(g, x, 6, FV_ATTRS(conv, WINDOW(3, 1), .group = 2)));
    x = fv_reshape(g, x, FV_SHAPE(1, 6, 81));
    fv_output(g, "y", fv_relu(g, fv_conv(g, x, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(3)))));
    finish_weights(g);
    cr_assert_eq(count_steps("fusing,cpu", "fusing"), 1);
    assert_matches_reference(g, FV_OPTIONS(.backend = "fusing,cpu"), 1e-5);
    fv_plan *plan = NULL;
    assert_refused(fv_compile(g, FV_OPTIONS(.backend = "fusing"), &plan), "backend 'fusing' has no kernel");
}
