#include "cases.h"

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
