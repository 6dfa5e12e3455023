#include "check.h"
#include "device.h"
#include "mobilenet.h"
#include "support/support.h"

#include <stdlib.h>

static void link_plugin(void) { assert_ok(fv_plugin_add(&fv_plugin_entry)); }

TestSuite(accelerator, .init = link_plugin);

static uint64_t convolution_weight_bytes(const fv_graph *graph) {
    uint64_t bytes = 0;
    FV_EACH_NODE (node, graph)
        if (fv_node_is(node, "Conv") || fv_node_is(node, "ConvDepthWise"))
            bytes += sizeof(float) * (uint64_t)fv_node_parameter_count(node);
    return bytes;
}

/* Runs twice, checks against the cpu, and gives the report and the traffic of each run. */
static fv_report run_twice(const fv_graph *graph, const fv_shape *shape, device_counters traffic[2]) {
    uint64_t seed = 1;
    fv_array image = random_array(&seed, FV_F32, shape), got, want;
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "accelerator,cpu"), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = shape, .data = image.data)));
    for (int i = 0; i < 2; i++) {
        const device_counters before = device_count();
        assert_ok(fv_plan_run(plan));
        traffic[i] = device_count();
        traffic[i].written -= before.written;
        traffic[i].read -= before.read;
    }
    for (int i = 0; fv_plan_step(plan, i); i++) {
        const fv_step_info *step = fv_plan_step(plan, i);
        if (strstr(step->op, "Conv") || strstr(step->op, "Clip")) cr_assert_str_eq(step->backend, "accelerator");
    }
    assert_ok(fv_plan_output(plan, NULL, &got));
    run_graph(graph, NULL, &image, &want, NULL);
    assert_close(&got, &want, 1e-4);
    const fv_report report = *fv_plan_report(plan);
    fv_plan_destroy(plan);
    free(image.data);
    free(want.data);
    return report;
}

Test(accelerator, runs_mobilenet_tiled_inside_its_capacity) {
    const fv_shape *shape = FV_SHAPE(1, 3, 224, 224);
    fv_graph *graph = fv_graph_create();
    assert_ok(mobilenet_build(graph, shape));
    FV_EACH_NODE (node, graph) /* equal biases would share one upload */
        if (strstr(fv_node_name(node), ".bias"))
            assert_ok(fv_fill_uniform(fv_node_output(node, 0), -0.1, 0.1, (uint64_t)fv_node_id(node)));
    device_counters traffic[2];
    const fv_report report = run_twice(graph, shape, traffic);
    cr_assert_gt(report.tiles, report.stages);
    cr_assert_leq(report.transfers, 1, "%ld", report.transfers);
    cr_assert_leq(traffic[1].most_allocated, DEVICE_CAPACITY);
    cr_assert_eq(device_count().allocated, 0);

    /* The first run alone carries the weights, once, with the two bounds of each Clip. */
    const uint64_t extra = traffic[0].written - traffic[1].written, weights = convolution_weight_bytes(graph);
    cr_assert(extra >= weights && extra <= weights + 35 * 2 * sizeof(float), "%lu for %lu", extra, weights);
    fv_graph_destroy(graph);
}

Test(accelerator, copies_nothing_between_its_own_nodes) {
    const fv_shape *shape = FV_SHAPE(1, 3, 64, 64);
    fv_graph *graph = fv_graph_create();
    assert_ok(mobilenet_build(graph, shape));
    device_counters traffic[2];
    cr_assert_eq(run_twice(graph, shape, traffic).tiles, 1);
    cr_assert_eq(traffic[1].written, sizeof(float) * 3 * 64 * 64);
    cr_assert_eq(traffic[1].read, sizeof(float) * 1280 * 2 * 2);
    fv_graph_destroy(graph);
}

static check_result check_named(const char *backend, const char *name) {
    int index = 0;
    while (strcmp(check_name(index), name) != 0) index++;
    check_result result;
    assert_ok(check_run(&(check_options){.backend = backend, .rounds = 12}, index, &result));
    return result;
}

Test(accelerator, passes_the_checks_of_what_it_has_and_lacks_the_rest) {
    const char *const has[] = {"Conv", "ConvDepthWise", "Clip", "Add"};
    for (size_t i = 0; i < FV_COUNT(has); i++) {
        const check_result result = check_named("accelerator", has[i]);
        cr_assert(result.passed && !result.failed, "%s: %s", has[i], result.detail);
    }
    cr_assert_eq(check_named("accelerator", "Softmax").refused, 12);
}
