#include "support/support.h"

#include <pthread.h>
#include <stdlib.h>

static fv_graph *small_network(void) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 24, 24));
    for (int i = 0; i < 6; i++)
        y = fv_relu(g, fv_conv(g, y, 8, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
    fv_output(g, "y", y);
    randomize_weights(g, &seed);
    return g;
}

static float image[8 * 64 * 64];

static fv_status run_on(fv_plan *plan, const fv_shape *shape) {
    FV_TRY(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = shape, .data = image)));
    return fv_plan_run(plan);
}

static fv_plan *compile_small(const fv_options *options) {
    fv_graph *g = small_network();
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, options, &plan));
    fv_graph_destroy(g);
    return plan;
}

Test(plans, other_shapes_share_packed_weights) {
    fv_plan *plan = compile_small(NULL);
    fv_array y;
    assert_ok(run_on(plan, FV_SHAPE(1, 8, 60, 64)));
    const uint64_t packed = fv_plan_report(plan)->weight_bytes;
    assert_ok(run_on(plan, FV_SHAPE(1, 8, 64, 56)));
    assert_ok(fv_plan_output(plan, "y", &y));
    cr_assert_str_eq(fv_shape_text(&y.shape).text, "1x8x64x56");
    cr_assert(packed > 0 && fv_plan_report(plan)->weight_bytes == packed);
    fv_plan_destroy(plan);
}

Test(plans, the_arena_holds_only_what_is_alive) {
    fv_plan *plan = compile_small(FV_OPTIONS(.backend = "reference"));
    static float y[8 * 24 * 24];
    assert_ok(fv_plan_bind_output(plan, NULL, FV_DATA(.data = y)));
    assert_ok(run_on(plan, FV_SHAPE(1, 8, 24, 24)));
    cr_assert_lt(fv_plan_report(plan)->peak_bytes, 3 * sizeof y);
    fv_plan_destroy(plan);
}

Test(plans, the_callers_arena_is_the_budget) {
    static _Alignas(64) char arena[48 << 10];
    static const char untouched[sizeof arena];
    fv_graph *g = small_network();
    assert_matches_reference(g, FV_OPTIONS(.arena = arena, .arena_size = sizeof arena, .flags = FV_NO_SPILL), 1e-4);
    cr_assert_arr_neq(arena, untouched, sizeof arena);
    fv_graph_destroy(g);
}

Test(plans, wrong_data_is_named) {
    fv_plan *plan = compile_small(NULL);
    assert_refused(fv_plan_run(plan), "input 'x' is not given");
    assert_refused(fv_plan_bind_input(plan, "z", NULL), "no input 'z'; it has 'x'");
    assert_refused(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_U8, .shape = FV_SHAPE(1, 8, 2, 2))),
                   "takes float32, not uint8");
    assert_refused(run_on(plan, FV_SHAPE(8, 2, 2)), "takes shape 1x8x24x24");
    assert_refused(run_on(plan, FV_SHAPE(1, 3, 24, 24)), "input 'x' has shape 1x3x24x24");
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(5), .data = image)));
    assert_refused(run_on(plan, FV_SHAPE(1, 8, 4, 4)), "output 'y' is float32 1x8x4x4, but is bound to float32 5");
    fv_plan_destroy(plan);
}

Test(plans, shapes_may_depend_on_values) {
    fv_graph *g = fv_graph_create();
    fv_plan *plan = NULL;
    fv_array found, zeros;
    fv_tensor *places = fv_apply(g, "NonZero", NULL, FV_INPUTS(fv_relu(g, fv_input(g, "x", FV_F32, FV_SHAPE(4)))));
    fv_output(g, "found", places);
    fv_output(g, "zeros", fv_apply(g, "ConstantOfShape", NULL, FV_INPUTS(fv_reshape(g, places, FV_SHAPE(-1)))));
    assert_ok(fv_compile(g, NULL, &plan));
    const float x[3][4] = {{-1, 0, 1, 1}, {0, 1, 0, 1}, {0, 0, 0, 0}};
    const char *const shapes[3][2] = {{"1x2", "2x3"}, {"1x2", "1x3"}, {"1x0", "scalar"}};
    for (int run = 0; run < 6; run++) {
        assert_ok(
            fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(4), .data = (void *)x[run % 3])));
        assert_ok(fv_plan_run(plan));
        assert_ok(fv_plan_output(plan, "found", &found));
        assert_ok(fv_plan_output(plan, "zeros", &zeros));
        cr_assert_str_eq(fv_shape_text(&found.shape).text, shapes[run % 3][0]);
        cr_assert_str_eq(fv_shape_text(&zeros.shape).text, shapes[run % 3][1]);
    }
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

Test(plans, outputs_may_be_inputs_constants_or_each_other) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_output(g, "same", fv_input(g, "x", FV_F32, FV_SHAPE(5, 6)));
    fv_output(g, "constant", random_constant(g, &seed, FV_F32, FV_SHAPE(5, 6)));
    fv_output(g, "more", fv_neg(g, fv_output(g, "again", fv_output(g, "once", fv_relu(g, x)))));
    fv_output(g, "empty", fv_slice(g, x, 0, 2, 2, 1));
    assert_matches_reference(g, NULL, 0);
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(2, 4)), 0);
    fv_graph_destroy(g);
}

static void *run_own_plan(void *graph) {
    fv_plan *plan = NULL;
    fv_array y;
    float *sum = calloc(1, sizeof *sum);
    fv_status status = fv_compile(graph, FV_OPTIONS(.threads = 1, FV_TILE(9, 9)), &plan);
    for (int i = 0; i < 5 && !status; i++) status = run_on(plan, FV_SHAPE(1, 8, 24, 24));
    if (!status) status = fv_plan_output(plan, NULL, &y);
    for (int64_t i = 0; sum && !status && i < fv_shape_count(&y.shape); i++) *sum += ((float *)y.data)[i];
    fv_plan_destroy(plan);
    return sum;
}

Test(plans, of_one_graph_run_concurrently_and_give_the_same_bits) {
    fv_graph *g = small_network();
    pthread_t threads[3];
    void *sums[3];
    for (int i = 0; i < 3; i++) cr_assert(!pthread_create(&threads[i], NULL, run_own_plan, g));
    for (int i = 0; i < 3; i++) cr_assert(!pthread_join(threads[i], &sums[i]));
    cr_assert(*(float *)sums[0] > 0 && *(float *)sums[0] == *(float *)sums[1] &&
              *(float *)sums[0] == *(float *)sums[2]);
    for (int i = 0; i < 3; i++) free(sums[i]);
    fv_graph_destroy(g);
}
