#include "allocator.h"
#include "support/support.h"

#include <stdio.h>

static float image[8 * 40 * 12];
static fv_graph *g;

static void set_up(void) {
    uint64_t seed = 1;
    g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 8, 4));
    fv_tensor *y =
        fv_relu(g, fv_conv(g, x, 8, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
    fv_output(g, "y", fv_add(g, x, fv_instance_norm(g, y, NULL)));
    randomize_weights(g, &seed);
}

static void tear_down(void) { fv_graph_destroy(g); }

TestSuite(allocation, .init = set_up, .fini = tear_down);

static fv_status run_on(fv_plan *plan, int64_t height, int64_t width) {
    FV_TRY(
        fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(1, 8, height, width), .data = image)));
    return fv_plan_run(plan);
}

Test(allocation, a_warm_run_makes_none) {
    const fv_options *const options[] = {NULL, FV_OPTIONS(FV_TILE(7, 7)), FV_OPTIONS(.flags = FV_PROFILE),
                                         FV_OPTIONS(FV_WINDOW(8), .overlap = 0.25), FV_OPTIONS(.memory = 18 << 10)};
    for (size_t i = 0; i < FV_COUNT(options); i++) {
        fv_plan *plan = NULL;
        assert_ok(fv_compile(g, options[i], &plan));
        const long cold = allocations;
        assert_ok(run_on(plan, 40, 12));
        const long warm = allocations;
        const fv_status status = run_on(plan, 40, 12);
        const long after = allocations;
        cr_assert(!status && warm > cold && after == warm, "%ld allocations", after - warm);
        cr_assert(i + 1 < FV_COUNT(options) || fv_plan_report(plan)->disk_bytes);
        fv_plan_destroy(plan);
    }
}

Test(allocation, the_cache_of_shapes_is_bounded) {
    fv_plan *plan = NULL;
    long held[2];
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "reference"), &plan));
    for (int64_t round = 0; round < 2; round++) {
        for (int64_t length = 300; length > 1; length--)
            assert_ok(run_on(plan, round ? 1 : length, round ? length : 1));
        held[round] = live_allocations;
    }
    cr_assert_eq(held[1], held[0]);
    fv_plan_destroy(plan);
}

static fv_status load_and_run(const char *path, float *first) {
    fv_graph *loaded = NULL;
    fv_plan *plan = NULL;
    fv_array y;
    fv_status status = fv_onnx_load(path, &loaded);
    if (!status) status = fv_compile(loaded, FV_OPTIONS(.threads = 1, FV_TILE(4, 4)), &plan);
    if (!status) status = run_on(plan, 8, 4);
    if (!status) status = fv_plan_output(plan, NULL, &y);
    if (!status) *first = *(float *)y.data;
    fv_plan_destroy(plan);
    fv_graph_destroy(loaded);
    return status;
}

/* Some failures are absorbed, by the C library or by a choice that has another way; then the result must be right. */
Test(allocation, each_can_fail_without_a_leak_or_a_wrong_result) {
    const char *path = "allocation.onnx";
    float want = 0, got = 0;
    long refused = 0;
    for (size_t i = 0; i < FV_COUNT(image); i++) image[i] = (float)(i % 7);
    assert_ok(fv_onnx_save(g, path));
    assert_ok(load_and_run(path, &want));
    const long before = allocations;
    assert_ok(load_and_run(path, &want));
    const long count = allocations - before;
    for (long i = 1; i <= count; i++) {
        const long live = live_allocations;
        failing_allocation = allocations + i;
        const fv_status status = load_and_run(path, &got);
        const long leaked = live_allocations - live;
        failing_allocation = 0;
        refused += status != FV_OK;
        if (leaked || (status ? status != FV_ERROR_MEMORY : got < want - 1e-4F || got > want + 1e-4F))
            cr_expect_fail("allocation %ld: status %d, %ld leaked, %g for %g: %s", i, status, leaked, got, want,
                           fv_last_error());
    }
    cr_assert_gt(refused, count / 2);
    remove(path);
}
