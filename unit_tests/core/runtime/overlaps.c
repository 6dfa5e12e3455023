/* A run never reads what it has overwritten. */
#include "support/support.h"

#include <stdlib.h>

enum { SIDE = 24, COUNT = 4 * SIDE * SIDE };

static const fv_shape shape = {4, {1, 4, SIDE, SIDE}};
static fv_graph *g;
static fv_plan *plan;
static fv_array x;

static void set_up(void) {
    uint64_t seed = 1;
    g = fv_graph_create();
    fv_tensor *input = fv_input(g, "x", FV_F32, &shape);
    fv_output(g, "y", fv_conv(g, input, 4, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
    randomize_weights(g, &seed);
    x = random_array(&seed, FV_F32, &shape);
}

static void tear_down(void) {
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
    free(x.data);
}

TestSuite(overlaps, .init = set_up, .fini = tear_down);

static void start(const fv_options *options, void *input) {
    fv_plan_destroy(plan);
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = &shape, .data = input)));
}

static void assert_applied(int times, void *result) {
    fv_array want = x;
    for (int i = 0; i < times; i++) {
        const fv_array before = want;
        run_graph(g, FV_OPTIONS(.backend = "reference"), &before, &want, NULL);
        if (i) free(before.data);
    }
    assert_close(FV_ARRAY(FV_F32, &shape, result), &want, 1e-4);
    if (times) free(want.data);
}

Test(overlaps, a_result_can_be_fed_back) {
    static _Alignas(64) char arena[40 << 10];
    const fv_options *const options[] = {NULL, FV_OPTIONS(.backend = "reference"), FV_OPTIONS(FV_TILE(5, 7)),
                                         FV_OPTIONS(.memory = 24 << 10),
                                         FV_OPTIONS(.arena = arena, .arena_size = sizeof arena)};
    for (size_t i = 0; i < FV_COUNT(options); i++) {
        fv_array y;
        start(options[i], x.data);
        for (int times = 0; times < 3; times++) {
            assert_ok(fv_plan_run(plan));
            assert_ok(fv_plan_output(plan, "y", &y));
            assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = &shape, .data = y.data)));
        }
        assert_applied(3, y.data);
    }
}

Test(overlaps, an_output_may_lie_over_an_input) {
    static float memory[3 * COUNT];
    const fv_options *const options[] = {FV_OPTIONS(.backend = "reference"), FV_OPTIONS(FV_TILE(5, 7))};
    const int shifts[] = {0, 1 - COUNT, COUNT - 1, SIDE};
    for (size_t i = 0; i < FV_COUNT(options) * FV_COUNT(shifts); i++) {
        float *input = memcpy(memory + COUNT, x.data, sizeof(float) * COUNT), *output = input + shifts[i / 2];
        start(options[i % 2], input);
        assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = output)));
        assert_ok(fv_plan_run(plan));
        assert_applied(1, output);
    }
}

Test(overlaps, without_room_for_a_copy_that_is_refused_and_the_input_stays) {
    static float memory[COUNT];
    start(FV_OPTIONS(.memory = sizeof memory / 2), memcpy(memory, x.data, sizeof memory));
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = memory)));
    assert_refused(fv_plan_run(plan), "output 'y' overlaps an input");
    assert_applied(0, memory);
}

Test(overlaps, two_outputs_may_not_share_memory) {
    static float memory[COUNT + 1];
    fv_output(g, "z", fv_relu(g, fv_graph_input(g, 0)));
    start(NULL, x.data);
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = memory)));
    assert_ok(fv_plan_bind_output(plan, "z", FV_DATA(.data = memory + 1)));
    assert_refused(fv_plan_run(plan), "outputs 'y' and 'z' are bound to memory that overlaps");
}
