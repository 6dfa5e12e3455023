#include "support/locality.h"

static fv_graph *g, *body, *other;

static void set_up(void) {
    g = fv_graph_create();
    body = fv_graph_create();
    other = fv_graph_create();
}

static void tear_down(void) {
    fv_graph_destroy(g);
    fv_graph_destroy(body);
    fv_graph_destroy(other);
}

TestSuite(flow, .init = set_up, .fini = tear_down);

/* As an imported body has them: without a type or a shape. */
static fv_tensor *argument(fv_graph *graph, const char *name) { return fv_input(graph, name, FV_NO_DTYPE, NULL); }
static fv_tensor *truth(bool value) { return fv_constant_scalar(g, FV_BOOL, value); }
static fv_tensor *number(double value) { return fv_constant_scalar(g, FV_I64, value); }

/* ---- If ---- */

/* Branches of different rank, one of a size that only a run can tell. */
static fv_tensor *choose(fv_tensor *condition, fv_tensor *x) {
    if (!fv_graph_output_count(body)) {
        fv_output(body, "y", fv_apply(body, "NonZero", NULL, FV_INPUTS(argument(body, "x"))));
        fv_output(other, "y", argument(other, "x"));
    }
    fv_tensor *y = NULL;
    return fv_if(g, FV_INPUTS(condition, x), FV_ATTRS(if, .then_branch = body, .else_branch = other, .captures = 1),
                 &y);
}

Test(flow, if_takes_one_branch) {
    fv_tensor *x = int_literal(g, 5, 0, 7);
    assert_elements(g, choose(truth(true), x), FV_SHAPE(1, 2), ELEMENTS(0, 2));
    assert_elements(g, choose(truth(false), x), FV_SHAPE(3), ELEMENTS(5, 0, 7));
    assert_rejected(g, choose(counting(g, FV_BOOL, FV_SHAPE(2)), x), "must be one number");
    assert_rejected(g, choose(truth(true), NULL), "has 1 inputs");
}

Test(flow, one_plan_follows_a_changing_condition) {
    fv_output(g, "y", choose(fv_input(g, "condition", FV_BOOL, FV_SCALAR), fv_input(g, "x", FV_I64, FV_SHAPE(3))));
    fv_plan *plan = NULL;
    uint8_t condition = 0;
    int64_t x[] = {5, 0, 7};
    assert_ok(fv_compile(g, NULL, &plan));
    assert_ok(fv_plan_bind_input(plan, "condition", FV_DATA(.dtype = FV_BOOL, .shape = FV_SCALAR, .data = &condition)));
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_I64, .shape = FV_SHAPE(3), .data = x)));
    for (int run = 0; run < 4; run++, condition = !condition) {
        fv_array y;
        assert_ok(fv_plan_run(plan));
        assert_ok(fv_plan_output(plan, "y", &y));
        assert_close(
            &y, condition ? FV_ARRAY(FV_I64, FV_SHAPE(1, 2), ((int64_t[]){0, 2})) : FV_ARRAY(FV_I64, FV_SHAPE(3), x),
            0);
    }
    fv_plan_destroy(plan);
}

/* ---- Loop ---- */

/* Fibonacci numbers, while they are below a captured limit: two carried values that swap, and one stacked. */
static fv_tensor *fibonacci(fv_tensor *trips, fv_tensor *condition, fv_tensor *outputs[]) {
    if (!fv_graph_output_count(body)) {
        argument(body, "iteration");
        argument(body, "condition");
        fv_tensor *a = argument(body, "a"), *b = argument(body, "b"),
                  *sum = fv_apply(body, "Add", NULL, FV_INPUTS(a, b));
        fv_output(body, "more", fv_apply(body, "Less", NULL, FV_INPUTS(sum, argument(body, "limit"))));
        fv_output(body, "next_a", b);
        fv_output(body, "next_b", sum);
        fv_output(body, "each", a);
    }
    return fv_loop(g, FV_INPUTS(trips, condition, int_literal(g, 1), int_literal(g, 2), number(10)),
                   FV_ATTRS(loop, .body = body, .captures = 1), outputs);
}

Test(flow, loop_ends_at_its_count_or_its_condition) {
    fv_tensor *outputs[3];
    fibonacci(number(2), NULL, outputs);
    assert_elements(g, outputs[1], FV_SHAPE(1), ELEMENTS(5));
    fibonacci(NULL, truth(true), outputs);
    assert_elements(g, outputs[0], FV_SHAPE(1), ELEMENTS(8));
    assert_elements(g, outputs[2], FV_SHAPE(4, 1), ELEMENTS(1, 2, 3, 5));
    fibonacci(number(9), truth(false), outputs);
    assert_elements(g, outputs[1], FV_SHAPE(1), ELEMENTS(2));
    assert_elements(g, outputs[2], FV_SHAPE(0, 1), 0, NULL);
    assert_rejected(g, fibonacci(NULL, NULL, outputs), "never end");
}

Test(flow, a_carried_value_may_grow_but_a_stacked_one_may_not) {
    fv_tensor *iteration = argument(body, "iteration"), *outputs[2];
    fv_output(body, "more", argument(body, "condition"));
    fv_tensor *list = fv_concat(body, 0, FV_INPUTS(argument(body, "list"), fv_unsqueeze(body, iteration, FV_AXES(0))));
    fv_output(body, "longer", list);
    fv_tensor *inputs[] = {number(3), truth(true), int_literal(g, 9)};
    assert_elements(g, fv_loop(g, 3, inputs, FV_ATTRS(loop, .body = body), outputs), FV_SHAPE(4), ELEMENTS(9, 0, 1, 2));
    assert_rejected(g, fv_loop(g, 2, inputs, FV_ATTRS(loop, .body = body), outputs), "has 3 inputs");
    fv_output(body, "each", list);
    assert_rejected(g, fv_loop(g, 3, inputs, FV_ATTRS(loop, .body = body), outputs), "cannot stack steps of 2 and 3");
}

/* ---- Scan ---- */

#define RUNNING_SUM(...)                                                                                               \
    fv_scan(g, FV_INPUTS(zeros, x), FV_ATTRS(scan, .body = body, .num_scan_inputs = 1, __VA_ARGS__), outputs)

Test(flow, scan_along_any_axis_in_either_direction) {
    fv_tensor *total = argument(body, "total"),
              *sum = fv_apply(body, "Add", NULL, FV_INPUTS(total, argument(body, "slice")));
    fv_output(body, "next", sum);
    fv_output(body, "each", sum);
    fv_tensor *zeros = int_literal(g, 0, 0), *x = counting(g, FV_I64, FV_SHAPE(2, 3)), *outputs[2];
    assert_elements(g, RUNNING_SUM(.scan_input_axes = FV_INTS(-1)), FV_SHAPE(2), ELEMENTS(3, 12));
    assert_elements(g, outputs[1], FV_SHAPE(3, 2), ELEMENTS(0, 3, 1, 7, 3, 12));
    RUNNING_SUM(.scan_input_axes = FV_INTS(1), .scan_input_directions = FV_INTS(1), .scan_output_axes = FV_INTS(-1),
                .scan_output_directions = FV_INTS(1));
    assert_elements(g, outputs[1], FV_SHAPE(2, 3), ELEMENTS(3, 3, 2, 12, 9, 5));
    assert_rejected(g, RUNNING_SUM(.scan_input_axes = FV_INTS(2)), "axis");
    assert_rejected(g, RUNNING_SUM(.scan_output_axes = FV_INTS(0, 0)), "must be listed for all");
    assert_rejected(g, RUNNING_SUM(.num_scan_inputs = 3), "too few inputs");
    x = counting(g, FV_I64, FV_SHAPE(0, 2));
    RUNNING_SUM(.scan_output_axes = FV_INTS(0));
    assert_elements(g, outputs[1], FV_SHAPE(0, 2), 0, NULL);
}
