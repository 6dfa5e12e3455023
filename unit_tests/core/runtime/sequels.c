/* A long graph with dynamic nodes is copied a part at a time, which must not show. */
#include "support/support.h"

enum { ROUNDS = 4, STEPS = 60, COUNT = 9 };

/* Each round lowers the values by 1, keeps those that are not 0, and adds and takes away what an earlier part made. */
static fv_graph *create_sieve(void) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(COUNT)), *times = fv_input(g, "times", FV_I64, FV_SHAPE(1));
    fv_tensor *total = fv_reduce_sum(g, x, NULL, NULL), *one = fv_constant_scalar(g, FV_F32, 1);
    for (int round = 0; round < ROUNDS; round++) {
        x = fv_sub(g, x, one);
        x = fv_apply(g, "Compress", NULL, FV_INPUTS(x, fv_cast(g, x, FV_BOOL)));
        for (int i = 0; i < STEPS / 2; i++) x = fv_sub(g, fv_add(g, x, total), total);
        if (round == 1) fv_output(g, "halfway", x);
    }
    fv_output(g, "y", fv_apply(g, "Tile", NULL, FV_INPUTS(x, times)));
    fv_output(g, "places", fv_apply(g, "NonZero", NULL, FV_INPUTS(x)));
    return g;
}

static void assert_sifted(fv_plan *plan, const char *name, const float x[], int rounds, int64_t times) {
    fv_array y;
    int64_t count = 0;
    assert_ok(fv_plan_output(plan, name, &y));
    for (int64_t i = 0; i < times * COUNT; i++) {
        const float left = x[i % COUNT] - (float)rounds;
        if (left > 0) cr_assert(count < y.shape.dims[0] && ((float *)y.data)[count++] == left);
    }
    cr_assert_eq(y.shape.dims[0], count);
}

Test(sequels, follow_the_values_of_each_run) {
    uint64_t seed = 1;
    fv_graph *g = create_sieve();
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    for (int64_t run = 0; run < 12; run++) {
        float x[COUNT];
        int64_t times = 1 + run % 2;
        for (int i = 0; i < COUNT; i++) x[i] = (float)(1 + random_below(&seed, 1 + run));
        assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(COUNT), .data = x)));
        assert_ok(fv_plan_bind_input(plan, "times", FV_DATA(.dtype = FV_I64, .shape = FV_SHAPE(1), .data = &times)));
        assert_ok(fv_plan_run(plan));
        assert_sifted(plan, "halfway", x, 2, 1);
        assert_sifted(plan, "y", x, ROUNDS, times);
    }
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}
