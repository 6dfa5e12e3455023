#include "cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const char *tested_backend(void) {
    const char *backend = getenv("FOVEA_TEST_BACKEND");
    cr_assert(backend, "set FOVEA_TEST_BACKEND to vulkan or opencl");
    return backend;
}

fv_tensor *given(fv_graph *graph, fv_dtype dtype, const fv_shape *shape) {
    char name[16];
    (void)snprintf(name, sizeof name, "x%d", fv_graph_input_count(graph));
    return fv_input(graph, name, dtype, shape);
}

void expect(fv_graph *graph, fv_tensor *result) {
    char name[16];
    (void)snprintf(name, sizeof name, "y%d", fv_graph_output_count(graph));
    fv_output(graph, name, result);
}

fv_array scaled_array(uint64_t *seed, const fv_shape *shape, float scale) {
    const fv_array array = random_array(seed, FV_F32, shape);
    for (float *x = array.data, *end = x + fv_shape_count(shape); x < end; x++) *x = (*x + copysignf(1, *x)) * scale;
    return array;
}

void check_scaled(const fv_graph *graph, const fv_floats *scales, double tolerance) {
    enum { MOST = 4 };
    fv_array inputs[MOST] = {0}, got[MOST] = {0}, want[MOST] = {0};
    uint64_t seed = 1;
    cr_assert(fv_graph_input_count(graph) <= MOST && fv_graph_output_count(graph) <= MOST);
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        inputs[i] = scaled_array(&seed, fv_tensor_shape(fv_graph_input(graph, i)), scales->values[i % scales->count]);
    run_graph(graph, FV_OPTIONS(.backend = "reference"), inputs, want, NULL);
    run_graph(graph, FV_OPTIONS(.backend = tested_backend()), inputs, got, NULL);
    for (int i = 0; i < fv_graph_output_count(graph); i++) assert_close(&got[i], &want[i], tolerance);
    for (int i = 0; i < MOST; i++) {
        free(inputs[i].data);
        free(got[i].data);
        free(want[i].data);
    }
}

void check_cases(fv_graph *graph, double tolerance) {
    const int threads = getenv("FOVEA_TEST_ONE_THREAD") ? 1 : 0;
    assert_matches_reference(graph, FV_OPTIONS(.backend = tested_backend(), .threads = threads), tolerance);
    fv_graph_destroy(graph);
}

int count_steps(const fv_graph *graph, fv_precision precision, const char *part) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = tested_backend(), .precision = precision), &plan));
    assert_ok(fv_plan_prepare(plan));
    int count = 0;
    for (int64_t i = 0; fv_plan_step(plan, i); i++) count += strstr(fv_plan_step(plan, i)->kernel, part) != NULL;
    fv_plan_destroy(plan);
    return count;
}
