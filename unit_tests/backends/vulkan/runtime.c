/* What the Vulkan runtime does besides computing: devices, memory, queues and the cache on disk. */
#include "support/support.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { COUNT = 700001 }; /* several pieces of staging, and a ragged last one */

static fv_graph *doubling_graph(int64_t count) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(count));
    fv_output(g, "y", fv_add(g, x, x));
    return g;
}

static fv_plan *doubling_plan(const fv_options *options) {
    fv_graph *graph = doubling_graph(COUNT);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, options, &plan));
    fv_graph_destroy(graph);
    return plan;
}

static void assert_doubles(const char *backend) {
    fv_graph *graph = doubling_graph(5);
    assert_matches_reference(graph, FV_OPTIONS(.backend = backend), 0);
    fv_graph_destroy(graph);
}

static void assert_backend_refused(const char *backend, const char *part) {
    fv_graph *graph = doubling_graph(5);
    fv_plan *plan = NULL;
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = backend), &plan), part);
    fv_graph_destroy(graph);
}

static void fill_ramp(float *values, float first) {
    for (int i = 0; i < COUNT; i++) values[i] = first + (float)i;
}

static void assert_doubled_ramp(const float *values, float first) {
    for (int i = 0; i < COUNT; i++)
        if (values[i] != 2 * (first + (float)i)) cr_assert_fail("element %d is %g", i, values[i]);
}

Test(vulkan, without_a_driver_the_cpu_still_works) {
    setenv("VK_DRIVER_FILES", "/nonexistent.json", 1);
    setenv("VK_ICD_FILENAMES", "/nonexistent.json", 1);
    assert_backend_refused("vulkan", "no driver");
    assert_doubles("cpu");
}

/* The loader passes over a missing layer in silence. */
Test(vulkan, validation_is_on_when_asked_for) {
    assert_doubles("vulkan");
    if (getenv("VK_INSTANCE_LAYERS")) cr_assert(dlopen("libVkLayer_khronos_validation.so", RTLD_NOW | RTLD_NOLOAD));
}

Test(vulkan, refuses_a_device_that_is_not_there) { assert_backend_refused("vulkan:63", "63"); }

Test(vulkan, survives_running_out_of_device_memory) {
    fv_plan *plan = doubling_plan(FV_OPTIONS(.backend = "vulkan"));
    fv_buffer *buffer = NULL;
    cr_assert_eq(fv_buffer_create(plan, FV_BUFFER_DEVICE, (size_t)1 << 50, &buffer), FV_ERROR_MEMORY);
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, 64, &buffer));
    fv_buffer_destroy(buffer);
    fv_plan_destroy(plan);
}

/* More runs than a lane holds, sharing one arena, alternately from pinned and from ordinary memory. */
Test(vulkan, queued_runs_keep_their_order) {
    enum { RUNS = 12, BYTES = 2 * COUNT * sizeof(float) };
    fv_plan *plan = doubling_plan(FV_OPTIONS(.backend = "vulkan"));
    fv_buffer *pinned[RUNS] = {0};
    float *memory[RUNS];
    for (int i = 0; i < RUNS; i++) {
        if (i % 2) assert_ok(fv_buffer_create(plan, FV_BUFFER_PINNED, BYTES, &pinned[i]));
        memory[i] = i % 2 ? fv_buffer_data(pinned[i]) : malloc(BYTES);
        fill_ramp(memory[i], (float)i);
        assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(COUNT), .data = memory[i])));
        assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = memory[i] + COUNT)));
        assert_ok(fv_plan_enqueue(plan));
    }
    assert_ok(fv_plan_wait(plan));
    for (int i = 0; i < RUNS; i++) {
        assert_doubled_ramp(memory[i] + COUNT, (float)i);
        i % 2 ? fv_buffer_destroy(pinned[i]) : free(memory[i]);
    }
    fv_plan_destroy(plan);
}

Test(vulkan, times_steps_on_resident_buffers) {
    static float values[COUNT];
    fv_plan *plan = doubling_plan(FV_OPTIONS(.backend = "vulkan", .flags = FV_PROFILE));
    fv_buffer *x = NULL, *y = NULL;
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, sizeof values, &x));
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, sizeof values, &y));
    fill_ramp(values, 3);
    assert_ok(fv_buffer_write(x, values, sizeof values));
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(COUNT), .buffer = x)));
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.buffer = y)));
    assert_ok(fv_plan_run(plan));
    assert_ok(fv_buffer_read(y, values, sizeof values));
    assert_doubled_ramp(values, 3);
    cr_assert_gt(fv_plan_step(plan, 0)->milliseconds, 0);
    fv_buffer_destroy(x);
    fv_buffer_destroy(y);
    fv_plan_destroy(plan);
}

Test(vulkan, fp16_scales_large_integers_before_it_rounds_them) {
    fv_graph *g = fv_graph_create();
    fv_tensor *sums = fv_mul(g, fv_input(g, "x", FV_I32, FV_SHAPE(40)), fv_constant_scalar(g, FV_I32, 100000));
    fv_output(g, "y", fv_mul(g, fv_cast(g, sums, FV_F32), fv_constant_scalar(g, FV_F32, 1e-7)));
    assert_matches_reference(g, FV_OPTIONS(.backend = "vulkan", .precision = FV_FP16), 1e-6);
    fv_graph_destroy(g);
}

Test(vulkan, fp16_products_read_and_write_float32) {
    uint64_t seed = 7;
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(70, 45));
    fv_output(g, "y", fv_matmul(g, x, random_constant(g, &seed, FV_F32, FV_SHAPE(45, 38))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "vulkan", .precision = FV_FP16), 2e-3);
    fv_graph_destroy(g);
}

Test(vulkan, a_damaged_or_unwritable_cache_does_no_harm) {
    char folder[] = "/tmp/fovea-cache-XXXXXX", path[64];
    cr_assert(mkdtemp(folder));
    setenv("XDG_CACHE_HOME", folder, 1);
    setenv("MESA_SHADER_CACHE_DISABLE", "true", 1);
    setenv("__GL_SHADER_DISK_CACHE", "0", 1);
    assert_doubles("vulkan");

    glob_t entries;
    snprintf(path, sizeof path, "%s/fovea/vulkan*", folder);
    cr_assert_eq(glob(path, 0, NULL, &entries), 0, "nothing was cached");
    for (size_t i = 0; i < entries.gl_pathc; i++) cr_assert_eq(truncate(entries.gl_pathv[i], 20), 0);
    assert_doubles("vulkan");

    setenv("XDG_CACHE_HOME", entries.gl_pathv[0], 1); /* a file, under which nothing can be made */
    assert_doubles("vulkan");
    for (size_t i = 0; i < entries.gl_pathc; i++) remove(entries.gl_pathv[i]);
    globfree(&entries);
    snprintf(path, sizeof path, "%s/fovea", folder);
    remove(path);
    remove(folder);
}
