/* Weights that stay in the model's file: their budget, and what happens when the file changes. */
#include "core/formats/support/files.h"

#include <fovea/formats.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MIB = 1 << 20, WIDTH = 512, LAYERS = 17, LAYER_BYTES = WIDTH * WIDTH * sizeof(float) };

SUITE_IN_FOLDER(mapped);

static fv_array x, want;

/* The names differ in length, so the weights lie at every alignment. The last are read in place, not packed. */
static fv_graph *saved_and_loaded(bool ends_with_table) {
    uint64_t seed = 1;
    fv_graph *graph = fv_graph_create(), *loaded = NULL;
    fv_tensor *y = fv_input(graph, "x", FV_F32, FV_SHAPE(2, WIDTH));
    fv_array weights = random_array(&seed, FV_F32, FV_SHAPE(WIDTH + LAYERS, WIDTH));
    for (int64_t i = 0; i < fv_shape_count(&weights.shape); i++) ((float *)weights.data)[i] /= 16;
    for (int i = 0; i < LAYERS; i++) {
        char name[32];
        snprintf(name, sizeof name, "w%0*d", 1 + i % 5, i);
        const fv_array *own = FV_ARRAY(FV_F32, FV_SHAPE(WIDTH, WIDTH), (float *)weights.data + i * WIDTH);
        y = fv_tanh(graph, fv_matmul(graph, y, fv_constant(graph, name, own)));
    }
    for (int i = 0; ends_with_table && i < 4; i++)
        y = fv_mul(graph, y, random_constant(graph, &seed, FV_F32, FV_SHAPE(32, 2, WIDTH)));
    fv_output(graph, "y", y);
    x = random_array(&seed, FV_F32, FV_SHAPE(2, WIDTH));
    run_graph(graph, NULL, &x, &want, NULL);
    assert_ok(fv_onnx_save(graph, "model.onnx"));
    assert_ok(fv_onnx_load("model.onnx", &loaded));
    fv_graph_destroy(graph);
    free(weights.data);
    return loaded;
}

static fv_plan *compiled(const fv_graph *graph, const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, options, &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.shape = &x.shape, .dtype = x.dtype, .data = x.data)));
    return plan;
}

static void assert_runs(fv_plan *plan) {
    fv_array got;
    assert_ok(fv_plan_run(plan));
    assert_ok(fv_plan_output(plan, NULL, &got));
    assert_close(&got, &want, 1e-5);
}

Test(mapped, plans_share_their_packs) {
    fv_graph *graph = saved_and_loaded(true);
    fv_plan *first = compiled(graph, NULL), *second = compiled(graph, FV_OPTIONS(.threads = 1));
    assert_runs(first);
    assert_runs(second);
    cr_assert_geq(fv_plan_report(first)->weight_bytes, LAYERS * LAYER_BYTES);
    cr_assert_eq(fv_plan_report(second)->weight_bytes, 0);
    cr_assert_lt(fv_plan_report(second)->resident_weight_bytes, (LAYERS + 1) * LAYER_BYTES);
    fv_plan_destroy(first);
    fv_graph_destroy(graph);
    assert_runs(second);
    fv_plan_destroy(second);
}

Test(mapped, a_lazy_plan_packs_when_it_runs) {
    fv_graph *graph = saved_and_loaded(true);
    fv_plan *plan = compiled(graph, FV_OPTIONS(.flags = FV_LAZY_WEIGHTS));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_eq(fv_plan_report(plan)->weight_bytes, 0);
    cr_assert_geq(fv_plan_report(plan)->resident_weight_bytes, LAYERS * LAYER_BYTES);
    assert_runs(plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

Test(mapped, a_budget_keeps_what_fits_and_streams_the_rest) {
    fv_graph *graph = saved_and_loaded(true);
    fv_plan *plan = compiled(graph, FV_OPTIONS(.weight_memory = 12 * MIB));
    assert_runs(plan);
    const fv_report cold = *fv_plan_report(plan);
    assert_runs(plan);
    const uint64_t again = fv_plan_report(plan)->weight_bytes - cold.weight_bytes;
    cr_assert(cold.resident_weight_bytes <= 12 * MIB && cold.streamed_weight_bytes >= 5 * MIB);
    cr_assert(again >= 5 * MIB && again <= 9 * MIB, "%.1f MiB were packed again", (double)again / MIB);
    fv_plan_destroy(plan);

    plan = compiled(graph, FV_OPTIONS(.weight_memory = MIB / 2));
    assert_refused(fv_plan_prepare(plan), "the least that would do is 1024K");
    fv_plan_destroy(plan);
    plan = compiled(graph, FV_OPTIONS(.weight_memory = MIB, FV_TILE(1, WIDTH)));
    assert_runs(plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

Test(mapped, saving_over_the_file_changes_nothing) {
    fv_graph *graph = saved_and_loaded(true), *again = NULL;
    assert_ok(fv_onnx_save(graph, "model.onnx"));
    assert_ok(fv_onnx_load("model.onnx", &again));
    cr_assert_eq(unlink("model.onnx"), 0);
    for (int i = 0; i < 2; i++) {
        fv_plan *plan = compiled(i ? again : graph, NULL);
        assert_runs(plan);
        fv_plan_destroy(plan);
        fv_graph_destroy(i ? again : graph);
    }
}

static void overwrite_a_weight(void) {
    FILE *file = fopen("model.onnx", "r+b");
    usleep(20000); /* some file systems stamp the time coarsely */
    cr_assert(file && !fseek(file, 5 * MIB, SEEK_SET) && fputs("other bytes", file) >= 0 && !fclose(file));
}

static void cut_short(void) { cr_assert_eq(truncate("model.onnx", 100), 0); }

static void assert_change_is_caught(void (*change)(void)) {
    static float values[WIDTH * WIDTH];
    fv_graph *graph = saved_and_loaded(false), *copy = NULL, *late = NULL;
    fv_plan *whole = compiled(graph, NULL), *streaming = compiled(graph, FV_OPTIONS(.weight_memory = 4 * MIB));
    assert_runs(whole);
    assert_runs(streaming);
    assert_ok(fv_graph_clone(graph, FV_COPY_WEIGHTS, &copy));
    write_file("other.onnx", "precious", 8);
    change();
    assert_runs(whole); /* it needs the file no more */
    fv_plan_destroy(whole);
    for (int i = 0; i < 2; i++) assert_refused(fv_plan_run(streaming), "has been overwritten");
    whole = compiled(graph, NULL);
    assert_refused(fv_plan_run(whole), "has been overwritten");
    assert_refused(fv_onnx_save(graph, "other.onnx"), "has been overwritten");
    cr_assert_eq(read_file("other.onnx", values, sizeof values), 8);
    assert_refused(fv_graph_clone(graph, FV_COPY_WEIGHTS, &late), "has been overwritten");
    assert_refused(fv_tensor_read_data(fv_graph_find_tensor(graph, "w0"), values), "has been overwritten");
    fv_plan_destroy(whole);
    fv_plan_destroy(streaming);
    fv_graph_destroy(graph);
    whole = compiled(copy, NULL);
    assert_runs(whole);
    fv_plan_destroy(whole);
    fv_graph_destroy(copy);
}

Test(mapped, a_file_that_is_written_into_is_caught) { assert_change_is_caught(overwrite_a_weight); }
Test(mapped, a_file_that_is_cut_short_is_caught) { assert_change_is_caught(cut_short); }

static bool cut_midway(void *user, double done) {
    (void)user;
    if (done > 0) cut_short();
    return true;
}

Test(mapped, a_file_that_is_cut_short_in_a_run_is_caught) {
    fv_graph *graph = saved_and_loaded(true);
    fv_plan *plan = compiled(graph, FV_OPTIONS(FV_TILE(1, WIDTH), .progress = cut_midway));
    assert_refused(fv_plan_run(plan), "has been overwritten");
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}
