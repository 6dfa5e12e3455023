/* One budget holds over a graph and the bodies of all its loops. */
#include "support/support.h"

#include <malloc.h>
#include <stdlib.h>

enum { BUDGET = 4 << 20, PLANS = 1 << 20, LOOPS = 6 };

static size_t heap_bytes(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

static fv_graph *create_body(uint64_t *seed) {
    const fv_conv_attrs *same = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER);
    fv_graph *body = fv_graph_create();
    fv_input(body, "iteration", FV_I64, FV_SCALAR);
    fv_output(body, "again", fv_identity(body, fv_input(body, "go", FV_BOOL, FV_SCALAR)));
    fv_tensor *state = fv_input(body, "state", FV_F32, FV_SHAPE(1, 1, 128, 128));
    fv_output(body, "next", fv_conv(body, fv_relu(body, fv_conv(body, state, 48, same)), 1, same));
    randomize_weights(body, seed);
    return body;
}

Test(subgraphs, loops_share_the_budget) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create(), *body = create_body(&seed);
    fv_tensor *y = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 128, 128)), *outputs[1];
    const fv_array x = random_array(&seed, FV_F32, fv_tensor_shape(y));
    for (int i = 0; i < LOOPS; i++)
        y = fv_loop(g, FV_INPUTS(fv_constant_scalar(g, FV_I64, 1), NULL, y), FV_ATTRS(loop, .body = body), outputs);
    fv_output(g, "y", y);

    fv_plan *plan = NULL;
    fv_array want, got;
    run_graph(g, NULL, &x, &want, NULL);
    const size_t before = heap_bytes();
    assert_ok(fv_compile(g, FV_OPTIONS(.threads = 1, .memory = BUDGET), &plan));
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = &x.shape, .data = x.data)));
    assert_ok(fv_plan_run(plan));
    assert_ok(fv_plan_output(plan, "y", &got));
    assert_close(&got, &want, 1e-4);
    cr_assert_leq(heap_bytes() - before, BUDGET + PLANS);
    cr_assert_leq(fv_plan_report(plan)->peak_bytes, BUDGET);
    fv_plan_destroy(plan);
    fv_graph_destroy(body);
    fv_graph_destroy(g);
    free(x.data);
    free(want.data);
}
