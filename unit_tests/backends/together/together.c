/* The cpu, Vulkan and OpenCL in one run. PoCL is slow to compile, so this is one test with one kind of layer. */
#include "support/support.h"

#include <stdlib.h>

enum { CHANNELS = 16, LAYERS = 6, LAYER_BYTES = CHANNELS * CHANNELS * sizeof(float) };

/* Gives the backends of the steps, a letter for each run of one. */
static fv_text backends_used(const fv_graph *graph, const fv_shape *shape, fv_options options) {
    uint64_t seed = 2;
    const fv_array x = random_array(&seed, FV_F32, shape);
    fv_array got, want;
    fv_plan *plan = NULL;
    fv_text letters = {""};
    assert_ok(fv_compile(graph, &options, &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.shape = shape, .dtype = FV_F32, .data = x.data)));
    for (int run = 0; run < 2; run++) {
        assert_ok(fv_plan_run(plan));
        for (int i = 0, length = 0; !run && fv_plan_step(plan, i); i++)
            if (!length || letters.text[length - 1] != *fv_plan_step(plan, i)->backend)
                letters.text[length++] = *fv_plan_step(plan, i)->backend;
    }
    assert_ok(fv_plan_output(plan, NULL, &got));
    options.backend = "reference";
    run_graph(graph, &options, &x, &want, NULL);
    assert_close(&got, &want, 1e-5);
    fv_plan_destroy(plan);
    free(x.data);
    free(want.data);
    return letters;
}

Test(together, three_devices_share_or_split_a_run) {
    uint64_t seed = 1;
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 8, 8, CHANNELS));
    for (int i = 0; i < LAYERS; i++)
        y = fv_relu(graph, fv_matmul(graph, y, random_constant(graph, &seed, FV_F32, FV_SHAPE(CHANNELS, CHANNELS))));
    fv_output(graph, "y", y);

    const fv_options team = *FV_OPTIONS(.backend = "cpu+vulkan+opencl", .layout = FV_CHANNELS_LAST);
    fv_options windows = team;
    windows.window = *FV_SHAPE(8, 8);
    windows.overlap = 0.25;
    cr_assert_str_eq(backends_used(graph, FV_SHAPE(6, 8, 8, CHANNELS), team).text, "cvo");
    cr_assert_str_eq(backends_used(graph, FV_SHAPE(1, 48, 8, CHANNELS), team).text, "cvo");
    cr_assert_str_eq(backends_used(graph, FV_SHAPE(1, 20, 20, CHANNELS), windows).text, "cvo");

    const fv_shape *one = FV_SHAPE(1, 8, 8, CHANNELS);
    fv_options split = *FV_OPTIONS(.backend = "vulkan,opencl,cpu", .weight_memory = 2 * LAYER_BYTES);
    cr_assert_str_eq(backends_used(graph, one, split).text, "voc");
    split.backend = "vulkan";
    cr_assert_str_eq(backends_used(graph, one, split).text, "v");
    fv_graph_destroy(graph);
}
