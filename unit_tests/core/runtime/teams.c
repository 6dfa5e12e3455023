/* Runs that several backends share. */
#include "support/support.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static fv_tensor *layer(fv_graph *graph, fv_tensor *x) {
    return fv_relu(graph,
                   fv_conv(graph, x, 4, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
}

/* Two outputs at different resolutions; with a statistic over the image between the layers, if asked. */
static fv_graph *network(const fv_shape *shape, bool global) {
    uint64_t seed = 1;
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = layer(graph, fv_input(graph, "x", FV_F32, shape));
    if (global) y = fv_mul(graph, y, fv_global_average_pool(graph, layer(graph, layer(graph, layer(graph, y)))));
    fv_output(graph, "y", y = layer(graph, y));
    fv_output(graph, "z",
              fv_max_pool(graph, y, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2))));
    randomize_weights(graph, &seed);
    return graph;
}

/* The number of members that took part, in a run that must equal that of the cpu alone. */
static int sharers(const fv_graph *graph, fv_options options, const fv_region *region) {
    uint64_t seed = 2;
    const fv_array x = random_array(&seed, FV_F32, fv_tensor_shape(fv_graph_input(graph, 0)));
    fv_plan *plans[2] = {0};
    for (int i = 0; i < 2; i++, options.backend = "cpu") {
        assert_ok(fv_compile(graph, &options, &plans[i]));
        assert_ok(fv_plan_bind_input(plans[i], NULL, FV_DATA(.shape = &x.shape, .dtype = x.dtype, .data = x.data)));
        assert_ok(fv_plan_select(plans[i], "z", region));
        assert_ok(fv_plan_prepare(plans[i]));
        assert_ok(fv_plan_run(plans[i]));
    }
    for (int i = region != NULL; i < fv_graph_output_count(graph); i++) {
        fv_array got, want;
        assert_ok(fv_plan_output(plans[0], fv_graph_output_name(graph, i), &got));
        assert_ok(fv_plan_output(plans[1], fv_graph_output_name(graph, i), &want));
        assert_close(&got, &want, 1e-5);
    }
    int count = 0;
    for (int i = 0; fv_plan_member(plans[0], i); i++) count += fv_plan_member(plans[0], i)->parts > 0;
    cr_assert_lt(fv_plan_report(plans[0])->recompute, options.window.rank ? 4 : 1.5, "%g at %s in %d",
                 fv_plan_report(plans[0])->recompute, fv_shape_text(&x.shape).text, (int)options.memory);
    cr_assert(!options.memory || fv_plan_report(plans[0])->peak_bytes <= options.memory);
    for (int i = 0; i < 2; i++) fv_plan_destroy(plans[i]);
    free(x.data);
    return count;
}

Test(teams, share_strips_items_and_windows) {
    uint64_t seed = 3;
    for (int round = 0; round < 12; round++) {
        const int64_t items = round % 3 ? 1 : 3 + random_below(&seed, 4), height = 60 + random_below(&seed, 40);
        fv_graph *graph = network(FV_SHAPE(items, 2, height / 2 * 2, 12), round % 3 != 1);
        fv_options options = *FV_OPTIONS(.backend = "cpu+reference + cpu,reference", .threads = 1);
        if (round % 3 == 2) options.window = *FV_SHAPE(16, 8);
        if (round % 3 == 2) options.overlap = 0.25;
        if (round % 2) options.memory = 200 << 10;
        const fv_region *region = round == 4 ? FV_REGION({0, 1}, {1, 3}, {3, 29}, {1, 5}) : NULL;
        cr_assert_eq(sharers(graph, options, region), 3, "round %d", round);
        fv_graph_destroy(graph);
    }
}

Test(teams, three_colours_are_not_divided_in_two) {
    uint64_t seed = 1;
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = layer(graph, layer(graph, layer(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(1, 3, 200, 12)))));
    fv_output(graph, "z", fv_conv(graph, y, 3, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))));
    randomize_weights(graph, &seed);
    cr_assert_eq(sharers(graph, *FV_OPTIONS(.backend = "cpu+cpu", .threads = 1), NULL), 2);
    fv_graph_destroy(graph);
}

Test(teams, what_cannot_be_divided_runs_on_the_first) {
    fv_graph *graph = network(FV_SHAPE(1, 2, 40, 12), true);
    cr_assert_eq(sharers(graph, *FV_OPTIONS(.backend = "cpu+reference"), NULL), 0);
    fv_graph_destroy(graph);
}

Test(teams, a_member_must_be_able_to_run_the_graph) {
    fv_graph *graph = network(FV_SHAPE(1, 2, 40, 12), false);
    fv_plan *plan = NULL;
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = "cpu+"), &plan), "no backend is named");
    assert_refused(fv_compile(graph, FV_OPTIONS(.backend = "cpu+cpu:1"), &plan), "there is no device 1");
    fv_graph_destroy(graph);
}

/* ---- Callbacks ---- */

static struct {
    pthread_t thread;
    int64_t written, reads_left;
    double done, cancel_at;
} caller;

static fv_status read_zeros(void *user, const fv_region *box, void *dense) {
    const fv_shape shape = fv_region_shape(box);
    (void)user;
    cr_assert(pthread_equal(pthread_self(), caller.thread));
    memset(dense, 0, (size_t)fv_shape_count(&shape) * sizeof(float));
    return caller.reads_left-- ? FV_OK : fv_fail(FV_ERROR_IO, "the tape has torn");
}

static fv_status count_written(void *user, const fv_region *box, void *dense) {
    const fv_shape shape = fv_region_shape(box);
    (void)user, (void)dense;
    cr_assert(pthread_equal(pthread_self(), caller.thread));
    caller.written += fv_shape_count(&shape);
    return FV_OK;
}

static bool follow(void *user, double done) {
    (void)user;
    cr_assert(pthread_equal(pthread_self(), caller.thread) && done >= caller.done);
    return (caller.done = done) < caller.cancel_at;
}

Test(teams, callbacks_come_on_the_callers_thread) {
    const fv_shape *shape = FV_SHAPE(1, 2, 96, 12);
    fv_graph *graph = network(shape, false);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "cpu+reference", FV_TILE(4, 12), .progress = follow), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.shape = shape, .dtype = FV_F32, .stream = read_zeros)));
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.stream = count_written)));
    caller = (__typeof__(caller)){pthread_self(), .reads_left = 3, .cancel_at = 2};
    assert_refused(fv_plan_run(plan), "the tape has torn");
    caller = (__typeof__(caller)){pthread_self(), .reads_left = -1, .cancel_at = 0.1};
    cr_assert_eq(fv_plan_run(plan), FV_ERROR_CANCELLED);
    caller = (__typeof__(caller)){pthread_self(), .reads_left = -1, .cancel_at = 2};
    assert_ok(fv_plan_run(plan));
    cr_assert(caller.written == 4 * 96 * 12 && caller.done == 1);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

/* ---- Speed ---- */

static atomic_int hare_parts;

static fv_status negate(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) y[i] = -x[i];
    return FV_OK;
}

static fv_status hurry(const fv_call *call) {
    hare_parts++;
    return negate(call);
}

/* Whatever the clock says, its first part lasts as long as fifty of the other's. */
static fv_status dawdle(const fv_call *call) {
    while (hare_parts < 50) usleep(100);
    return negate(call);
}

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "hare")));
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "tortoise")));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "hare", .op = "Neg", .run = hurry)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "tortoise", .op = "Neg", .run = dawdle));
}

Test(teams, the_quicker_member_takes_more) {
    static const fv_plugin plugin = {FV_REVISION, load};
    static float x[60 * 4];
    assert_ok(fv_plugin_add(&plugin));
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_output(graph, "y", fv_neg(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(1, 1, 4))));
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "tortoise+hare", FV_WINDOW(4)), &plan));
    assert_ok(
        fv_plan_bind_input(plan, NULL, FV_DATA(.shape = FV_SHAPE(1, 1, FV_COUNT(x)), .dtype = FV_F32, .data = x)));
    assert_ok(fv_plan_run(plan));
    cr_assert(fv_plan_member(plan, 0)->parts >= 1 && fv_plan_member(plan, 1)->parts >= 50);
    cr_assert_eq(fv_plan_member(plan, 0)->parts + fv_plan_member(plan, 1)->parts, 60);
    cr_assert_str_eq(fv_plan_member(plan, 1)->backend, "hare");
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}
