#include "support.h"

#include <math.h>
#include <stdlib.h>

int64_t random_below(uint64_t *seed, int64_t limit) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*seed >> 33) % limit;
}

static fv_array new_array(fv_dtype dtype, const fv_shape *shape) {
    size_t bytes = 0;
    assert_ok(fv_shape_bytes(shape, dtype, &bytes));
    const fv_array array = {dtype, *shape, malloc(bytes + !bytes)};
    if (!array.data) abort();
    return array;
}

static fv_array scaled_random_array(uint64_t *seed, fv_dtype dtype, const fv_shape *shape, double scale) {
    const fv_array array = new_array(dtype, shape);
    for (int64_t i = 0, count = fv_shape_count(shape); i < count; i++) {
        const int64_t n = random_below(seed, 1 << 20);
        if (FV_TYPE(dtype) & FV_FLOAT_TYPES) fv_store_real(array.data, dtype, i, scale * ((double)n / (1 << 19) - 1));
        if (FV_TYPE(dtype) & FV_SIGNED_TYPES) fv_store_integer(array.data, dtype, i, n % 256 - 128);
        if (FV_TYPE(dtype) & FV_SMALL_TYPES) fv_store_integer(array.data, dtype, i, 1 + n % 6);
        if (FV_TYPE(dtype) & FV_UNSIGNED_TYPES) fv_store_integer(array.data, dtype, i, n % 256);
        if (dtype == FV_BOOL) fv_store_integer(array.data, dtype, i, n % 2);
    }
    return array;
}

fv_array random_array(uint64_t *seed, fv_dtype dtype, const fv_shape *shape) {
    return scaled_random_array(seed, dtype, shape, 1);
}

fv_tensor *random_constant(fv_graph *graph, uint64_t *seed, fv_dtype dtype, const fv_shape *shape) {
    const fv_array array = random_array(seed, dtype, shape);
    fv_tensor *constant = fv_constant(graph, NULL, &array);
    free(array.data);
    return constant;
}

void randomize_weights(fv_graph *graph, uint64_t *seed) {
    FV_EACH_NODE (node, graph) {
        fv_tensor *weights = fv_node_output(node, 0);
        if (!fv_node_is(node, "Producer") || fv_tensor_data(weights)) continue;
        const fv_shape *shape = fv_tensor_shape(weights);
        const double scale = shape->rank > 1 ? sqrt(3.0 / (double)fv_shape_product(shape, 1, shape->rank)) : 0.3;
        const fv_array array = scaled_random_array(seed, fv_tensor_dtype(weights), shape, scale);
        assert_ok(fv_tensor_set_data(weights, &array));
        free(array.data);
    }
}

void run_graph(const fv_graph *graph, const fv_options *options, const fv_array inputs[], fv_array outputs[],
               fv_report *report) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, options, &plan));
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const fv_data *data = FV_DATA(.dtype = inputs[i].dtype, .shape = &inputs[i].shape, .data = inputs[i].data);
        assert_ok(fv_plan_bind_input(plan, fv_tensor_name(fv_graph_input(graph, i)), data));
    }
    assert_ok(fv_plan_prepare(plan));
    for (int i = 0; i < fv_graph_output_count(graph); i++) {
        outputs[i].data = NULL;
        if (fv_plan_output(plan, fv_graph_output_name(graph, i), &outputs[i])) continue;
        outputs[i] = new_array(outputs[i].dtype, &outputs[i].shape);
        assert_ok(fv_plan_bind_output(plan, fv_graph_output_name(graph, i), FV_DATA(.data = outputs[i].data)));
    }
    assert_ok(fv_plan_run(plan));
    for (int i = 0; i < fv_graph_output_count(graph); i++) {
        if (outputs[i].data) continue;
        fv_array late;
        assert_ok(fv_plan_output(plan, fv_graph_output_name(graph, i), &late));
        outputs[i] = new_array(late.dtype, &late.shape);
        const fv_region whole = fv_region_whole(&late.shape);
        fv_region_read(late.data, &late.shape, fv_dtype_size(late.dtype), &whole, outputs[i].data);
    }
    if (report) *report = *fv_plan_report(plan);
    fv_plan_destroy(plan);
}

void assert_close(const fv_array *got, const fv_array *want, double tolerance) {
    cr_assert(got->dtype == want->dtype && fv_shape_equal(&got->shape, &want->shape), "got %s %s, wanted %s %s",
              fv_dtype_name(got->dtype), fv_shape_text(&got->shape).text, fv_dtype_name(want->dtype),
              fv_shape_text(&want->shape).text);
    const int64_t count = fv_shape_count(&want->shape);
    const bool real = FV_TYPE(want->dtype) & FV_FLOAT_TYPES;
    double largest = 0;
    for (int64_t i = 0; i < count; i++) {
        const double magnitude = fabs(fv_load_real(want->data, want->dtype, i));
        if (isfinite(magnitude) && magnitude > largest) largest = magnitude;
    }
    for (int64_t i = 0; i < count; i++) {
        const double a = fv_load_real(got->data, got->dtype, i), b = fv_load_real(want->data, want->dtype, i);
        const bool same = real
                              ? a == b || fabs(a - b) <= tolerance * largest || (isnan(a) && isnan(b))
                              : fv_load_integer(got->data, got->dtype, i) == fv_load_integer(want->data, got->dtype, i);
        if (!same) cr_assert_fail("element %ld of %s is %g, not %g", (long)i, fv_shape_text(&want->shape).text, a, b);
    }
}

void assert_matches_reference(const fv_graph *graph, const fv_options *options, double tolerance) {
    enum { MOST = 16 };
    fv_array inputs[MOST] = {0}, got[MOST] = {0}, want[MOST] = {0};
    uint64_t seed = 1;
    assert_ok(fv_graph_status(graph));
    cr_assert(fv_graph_input_count(graph) <= MOST && fv_graph_output_count(graph) <= MOST);
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        inputs[i] = random_array(&seed, fv_tensor_dtype(input), fv_tensor_shape(input));
    }
    run_graph(graph, FV_OPTIONS(.backend = "reference"), inputs, want, NULL);
    run_graph(graph, options, inputs, got, NULL);
    for (int i = 0; i < fv_graph_output_count(graph); i++) assert_close(&got[i], &want[i], tolerance);
    for (int i = 0; i < MOST; i++) {
        free(inputs[i].data);
        free(got[i].data);
        free(want[i].data);
    }
}
