/* The OpenCL runtime: its errors, its queues and its cache. Each test is a process, so each may set the environment. */
#include "support/support.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static fv_graph *graph;
static fv_plan *plan;
static char folder[] = "/tmp/fovea-opencl-XXXXXX";

static void set_up(void) {
    cr_assert(mkdtemp(folder));
    graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(90, 64));
    fv_output(graph, "y", fv_slice(graph, x, 1, 1, 64, 2));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void tear_down(void) {
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TestSuite(opencl, .init = set_up, .fini = tear_down);

/* The index of PoCL's device, whose behaviour some tests count on. */
static const char *pocl(void) {
    static char backend[32];
    int count = 0;
    assert_ok(fv_backend_device_count("opencl", &count));
    (void)snprintf(backend, sizeof backend, "opencl:%d", count - 1);
    return backend;
}

Test(opencl, names_a_missing_platform) {
    setenv("OCL_ICD_VENDORS", folder, 1);
    unsetenv("OCL_ICD_FILENAMES");
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = "opencl"), &plan), "no OpenCL platform");
    assert_matches_reference(graph, FV_OPTIONS(.backend = "cpu"), 0);
}

Test(opencl, refuses_a_missing_device_and_missing_half_arithmetic) {
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = "opencl:99"), &plan), "99");
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = pocl(), .precision = FV_FP16), &plan), "cl_khr_fp16");
}

Test(opencl, refuses_a_buffer_that_the_device_cannot_hold) {
    fv_buffer *buffer = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = pocl()), &plan));
    assert_refused(fv_buffer_create(plan, FV_BUFFER_DEVICE, (size_t)1 << 46, &buffer), "out of device memory");
}

Test(opencl, shows_the_log_of_a_failed_build) {
    static float x[90 * 64];
    setenv("XDG_CACHE_HOME", folder, 1);
    setenv("POCL_EXTRA_BUILD_FLAGS", "-Dwalk_to=broken+", 1);
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = pocl()), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(90, 64), .data = x)));
    assert_refused(fv_plan_run(plan), "walk.h:");
}

Test(opencl, keeps_the_transfers_of_many_tiles_in_order) {
    assert_matches_reference(graph, FV_OPTIONS(.backend = "opencl", FV_TILE(2, 16)), 0);
}

Test(opencl, tiles_a_tensor_past_the_largest_allocation) {
    enum { ROWS = 300, COLUMNS = 1 << 20 };
    setenv("POCL_MEMORY_LIMIT", "1", 1); /* GiB, of which one allocation may take a quarter */
    fv_graph *large = fv_graph_create();
    fv_tensor *input = fv_input(large, "x", FV_U8, FV_SHAPE(ROWS, COLUMNS));
    fv_output(large, "y", fv_slice(large, input, 1, 0, COLUMNS, COLUMNS - 1));
    uint8_t *x = calloc(ROWS, COLUMNS);
    cr_assert(x);
    x[(size_t)ROWS * COLUMNS - 1] = 7;
    fv_array y;
    fv_report report;
    run_graph(large, FV_OPTIONS(.backend = pocl()), FV_ARRAY(FV_U8, FV_SHAPE(ROWS, COLUMNS), x), &y, &report);
    cr_assert(report.tiles > 1 && ((uint8_t *)y.data)[2 * ROWS - 1] == 7);
    free(x);
    free(y.data);
    fv_graph_destroy(large);
}

Test(opencl, queues_more_runs_than_it_tracks) {
    enum { RUNS = 70 };
    static float x[RUNS][90 * 64];
    static float y[RUNS][90 * 32];
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "opencl"), &plan));
    for (int i = 0; i < RUNS; i++) {
        x[i][FV_COUNT(x[i]) - 1] = (float)i;
        assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(90, 64), .data = x[i])));
        assert_ok(fv_plan_bind_output(plan, NULL, FV_DATA(.data = y[i])));
        assert_ok(fv_plan_enqueue(plan));
    }
    assert_ok(fv_plan_wait(plan));
    for (int i = 0; i < RUNS; i++) cr_assert(y[i][FV_COUNT(y[i]) - 1] == (float)i);
}

static struct stat status_of(const char *path) {
    struct stat status;
    cr_assert(stat(path, &status) == 0);
    return status;
}

Test(opencl, reuses_a_cached_program_and_replaces_a_damaged_one) {
    const fv_options *options = FV_OPTIONS(.backend = "opencl");
    char pattern[64];
    glob_t entries;
    setenv("XDG_CACHE_HOME", folder, 1);
    assert_matches_reference(graph, options, 0);
    (void)snprintf(pattern, sizeof pattern, "%s/fovea/opencl-*", folder);
    cr_assert(glob(pattern, 0, NULL, &entries) == 0 && entries.gl_pathc == 1);
    const char *entry = entries.gl_pathv[0];
    const struct stat first = status_of(entry);

    assert_matches_reference(graph, options, 0);
    cr_assert(status_of(entry).st_ino == first.st_ino);
    cr_assert(truncate(entry, first.st_size / 2) == 0);
    assert_matches_reference(graph, options, 0);
    cr_assert(status_of(entry).st_size > first.st_size / 2);
    globfree(&entries);

    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    assert_matches_reference(graph, options, 0);
}
