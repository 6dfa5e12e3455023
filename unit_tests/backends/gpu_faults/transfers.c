/* Transfers that overlap runs, or that use the caller's own pages, still carry the right bytes. */
#include "faults.h"

#include <stdlib.h>
#include <sys/mman.h>

TestSuite(transfers, .init = add_faulty_backend);

static fv_tensor *reversed(fv_graph *g, fv_tensor *x) { return fv_slice(g, x, 0, -1, INT64_MIN, -1); }

static fv_plan *compile(fv_graph *g, uint64_t device_memory) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "faulty", .device_memory = device_memory), &plan));
    fv_graph_destroy(g);
    return plan;
}

static fv_plan *reversing_plan(uint64_t device_memory) {
    fv_graph *g = fv_graph_create();
    fv_output(g, "y", reversed(g, fv_input(g, "x", FV_I32, FV_SHAPE(1))));
    return compile(g, device_memory);
}

static void bind_ramp(fv_plan *plan, const char *name, int32_t *x, int count, int first) {
    for (int i = 0; i < count; i++) x[i] = first + i;
    assert_ok(fv_plan_bind_input(plan, name, FV_DATA(.dtype = FV_I32, .shape = FV_SHAPE(count), .data = x)));
}

static void assert_ramp(const int32_t *y, int count, int first, int step) {
    for (int i = 0; i < count; i++)
        if (y[i] != first + step * i) cr_assert_fail("element %d is %d, not %d", i, y[i], first + step * i);
}

/* The second run knows that a replay follows its first download. */
Test(transfers, of_late_inputs_and_early_outputs_lie_between_the_steps) {
    enum { COUNT = 700001 };
    static int32_t a[COUNT], b[COUNT], early[COUNT], last[2 * COUNT];
    fv_graph *g = fv_graph_create();
    fv_tensor *y = reversed(g, fv_input(g, "a", FV_I32, FV_SHAPE(COUNT)));
    fv_output(g, "early", y);
    y = fv_concat(g, 0, FV_INPUTS(y, fv_input(g, "b", FV_I32, FV_SHAPE(COUNT))));
    fv_output(g, "last", reversed(g, y));
    fv_plan *plan = compile(g, 0);
    assert_ok(fv_plan_bind_output(plan, "early", FV_DATA(.data = early)));
    assert_ok(fv_plan_bind_output(plan, "last", FV_DATA(.data = last)));
    for (int run = 0; run < 2; run++) {
        bind_ramp(plan, "a", a, COUNT, run);
        bind_ramp(plan, "b", b, COUNT, -run);
        clear_journal();
        assert_ok(fv_plan_run(plan));
        assert_ramp(early, COUNT, run + COUNT - 1, -1);
        assert_ramp(last, COUNT, COUNT - 1 - run, -1);
        assert_ramp(last + COUNT, COUNT, run, 1);
        cr_assert_str_eq(journal, run ? "urDUrD" : "urdUrD");
    }
    fv_plan_destroy(plan);
}

/* A relay has 512 KiB here. The sizes take turns, so a byte of the one output travels now by one way, now by another.
 */
Test(transfers, larger_than_a_relay_take_several_and_keep_their_order) {
    enum { RUNS = 5, LONG = 500001, SHORT = 50001 };
    static int32_t x[RUNS][LONG], y[LONG];
    fv_plan *plan = reversing_plan(64 << 20);
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = y)));
    for (int pass = 0; pass < 2; pass++) {
        clear_journal();
        for (int run = 0; run < RUNS; run++) {
            bind_ramp(plan, "x", x[run], run % 2 == pass ? LONG : SHORT, run);
            assert_ok(fv_plan_enqueue(plan));
        }
        assert_ok(fv_plan_wait(plan));
        const int count = pass ? SHORT : LONG;
        assert_ramp(y, count, RUNS - 1 + count - 1, -1);
    }
    assert_ramp(y + SHORT, LONG - SHORT, RUNS - 2 + LONG - 1 - SHORT, -1);
    cr_assert(strstr(journal, "UUUurdD"), "%s", journal);
    fv_plan_destroy(plan);
}

/* Each array ends where the mapping does, and the input cannot be written. */
Test(transfers, see_pages_that_were_replaced_between_runs) {
    enum { BYTES = 2 << 20, COUNT = BYTES / sizeof(int32_t) - 3, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS };
    char *space = mmap(NULL, (size_t)4 * BYTES, PROT_NONE, FLAGS, -1, 0),
         *places[] = {space, space + (size_t)2 * BYTES};
    cr_assert_neq(space, MAP_FAILED);
    int32_t *x = (int32_t *)places[0] + 3, *y = (int32_t *)places[1] + 3;
    fv_plan *plan = reversing_plan(0);
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.data = y)));
    for (int run = 1; run < 3; run++) {
        for (int i = 0; i < 2; i++)
            cr_assert_eq(mmap(places[i], BYTES, PROT_READ | PROT_WRITE, FLAGS | MAP_FIXED, -1, 0), places[i]);
        bind_ramp(plan, "x", x, COUNT, run);
        cr_assert_eq(mprotect(places[0], BYTES, PROT_READ), 0);
        assert_ok(fv_plan_run(plan));
        assert_ramp(y, COUNT, run + COUNT - 1, -1);
        assert_ramp(y - 3, 3, 0, 0);
    }
    munmap(space, (size_t)4 * BYTES);
    fv_plan_destroy(plan);
}
