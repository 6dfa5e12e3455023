/* The sliding window on the kinds of memory that only C can bind. The Python tests check where the windows lie. */
#include "support/support.h"

#include <stdlib.h>

static const fv_shape shape = {4, {1, 2, 20, 150}};
static fv_graph *g;
static fv_plan *plan;
static fv_array x, want;

/* Elementwise, so that any blend of its windows is the whole run. */
static void set_up(void) {
    uint64_t seed = 1;
    g = fv_graph_create();
    fv_output(g, "y", fv_tanh(g, fv_input(g, "x", FV_F32, &shape)));
    x = random_array(&seed, FV_F32, &shape);
    run_graph(g, NULL, &x, &want, NULL);
}

static void tear_down(void) {
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
    free(x.data);
    free(want.data);
}

TestSuite(windows, .init = set_up, .fini = tear_down);

Test(windows, all_fits_the_callers_arena) {
    static _Alignas(64) char arena[32 << 10];
    fv_array got;
    fv_report report;
    run_graph(g,
              FV_OPTIONS(FV_WINDOW(16), .overlap = 0.5, .blend = FV_BLEND_GAUSSIAN, .arena = arena,
                         .arena_size = sizeof arena),
              &x, &got, &report);
    assert_close(&got, &want, 1e-5);
    cr_assert(report.windows == 36 && report.recompute > 1 && report.peak_bytes <= sizeof arena);
    free(got.data);
}

Test(windows, the_output_may_replace_the_input) {
    const fv_data *both = FV_DATA(.dtype = FV_F32, .shape = &shape, .data = x.data);
    assert_ok(fv_compile(g, FV_OPTIONS(FV_WINDOW(16), .overlap = 0.5, .memory = 40 << 10), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, both));
    assert_ok(fv_plan_bind_output(plan, NULL, both));
    assert_ok(fv_plan_run(plan));
    assert_close(&x, &want, 1e-5);
}

static bool stop_once(void *user, double done) {
    bool *stopped = user;
    if (*stopped || done < 0.3) return true;
    *stopped = true;
    return false;
}

Test(windows, a_cancelled_plan_runs_again) {
    bool stopped = false;
    fv_array got;
    assert_ok(fv_compile(g, FV_OPTIONS(FV_WINDOW(4), .progress = stop_once, .progress_user = &stopped), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_F32, .shape = &shape, .data = x.data)));
    cr_assert(fv_plan_run(plan) == FV_ERROR_CANCELLED);
    assert_ok(fv_plan_run(plan));
    assert_ok(fv_plan_output(plan, NULL, &got));
    assert_close(&got, &want, 1e-5);
}

Test(windows, bad_options_are_refused) {
    assert_refused(fv_compile(g, FV_OPTIONS(FV_WINDOW(16), .overlap = 1), &plan), "below 1");
    assert_refused(fv_compile(g, FV_OPTIONS(FV_WINDOW(16, 0)), &plan), "extent below 1");
    assert_refused(fv_compile(g, FV_OPTIONS(.blend = FV_BLEND_GAUSSIAN), &plan), "needs a window");
}
