/* What a sweep asks of a backend: copies and views of rows at any offset, and recordings of many small steps. */
#include "cases.h"
#include "core/schedule/maker.h"

#include <stdlib.h>

/* Rows of 37 bytes and of 111 floats, of which a band of one row keeps more than it takes in. */
Test(sweeps, carry_rows_of_any_length) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    const fv_pool_attrs *tall = FV_ATTRS(pool, .kernel_shape = FV_INTS(5, 1));
    fv_tensor *y = fv_max_pool(g, fv_max_pool(g, given(g, FV_U8, FV_SHAPE(1, 1, 400, 37)), tall), tall);
    y = fv_conv(g, fv_cast(g, y, FV_F32), 3, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1)));
    expect(g, fv_average_pool(g, y, tall));
    randomize_weights(g, &seed);
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .device_memory = 16 << 10), 1e-5);
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), FV_TILE(1, 37)), 1e-5);
    fv_graph_destroy(g);
}

/* A tile on the seam cuts both parts from one band, as whole rows, and each has to be written into the join. */
Test(sweeps, join_rows_that_could_be_views) {
    fv_graph *g = fv_graph_create();
    const fv_pool_attrs *tall = FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 1));
    fv_tensor *y = fv_max_pool(g, given(g, FV_F32, FV_SHAPE(1, 1, 13, 64)), tall);
    expect(g, fv_concat(g, 2, FV_INPUTS(y, y)));
    for (int64_t rows = 3; rows <= 4; rows++)
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), FV_TILE(rows, 64)), 0);
    fv_graph_destroy(g);
}

static int stages_kept_on_device(const fv_graph *g, const fv_options *options) {
    fv_plan *plan = NULL;
    int kept = 0;
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    for (int64_t i = 0; fv_plan_stage(plan, i); i++) kept += fv_plan_stage(plan, i)->storage == FV_STORED_ON_DEVICE;
    fv_plan_destroy(plan);
    return kept;
}

/* With rows that a kernel can be given where they lie, and with rows that are not aligned for that. */
Test(sweeps, keep_tensors_on_the_device) {
    for (int64_t width = 31; width <= 32; width++) {
        uint64_t seed = 1;
        fv_graph *g = fv_graph_create();
        const fv_conv_attrs *same = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER);
        const fv_options *options = FV_OPTIONS(.backend = tested_backend(), FV_TILE(16, width));
        fv_tensor *y = fv_conv(g, fv_conv(g, given(g, FV_F32, FV_SHAPE(1, 2, 64, width)), 32, same), 2, same);
        expect(g, fv_conv(g, fv_sub(g, y, fv_global_average_pool(g, y)), 2, same));
        randomize_weights(g, &seed);
        assert_matches_reference(g, options, 1e-4);
        cr_assert_gt(stages_kept_on_device(g, options), 0);
        fv_graph_destroy(g);
    }
}

static uint64_t peak_bytes(const fv_graph *g, const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    const uint64_t bytes = fv_plan_report(plan)->peak_bytes;
    fv_plan_destroy(plan);
    return bytes;
}

Test(sweeps, random_graphs_give_the_untiled_result_in_any_budget) {
    enum { GRAPHS = 6, AMPLE_FOR_A_BAND = 16 << 10 };
    const char *rounds = getenv("FOVEA_TEST_ROUNDS");
    for (uint64_t seed = 101; seed <= 100 + GRAPHS * (rounds ? strtoull(rounds, NULL, 10) : 1); seed++) {
        maker m;
        fv_graph *g = random_graph(&m, seed, TALL);
        const uint64_t whole = peak_bytes(g, FV_OPTIONS(.backend = tested_backend()));
        const uint64_t memory = AMPLE_FOR_A_BAND + whole * (uint64_t)between(&m, 10, 60) / 100;
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .device_memory = memory), 1e-4);
        fv_graph_destroy(g);
    }
}
