/* A plan simplifies the arithmetic on extents once, for all shapes, which must not show. */
#include "support/support.h"

/* As exporters spell it. */
static fv_tensor *extent(fv_graph *g, fv_tensor *x, const fv_shape_attrs *part, int axis) {
    fv_tensor *shape = fv_apply(g, "Shape", part, FV_INPUTS(x));
    return fv_unsqueeze(g, fv_gather(g, shape, fv_constant_scalar(g, FV_I64, axis), 0), FV_AXES(0));
}

static void reshape_to(fv_graph *g, const char *name, fv_tensor *x, fv_tensor *first, fv_tensor *second) {
    fv_tensor *open = fv_unsqueeze(g, fv_constant_scalar(g, FV_I64, -1), FV_AXES(0));
    fv_output(g, name, fv_apply(g, "Reshape", NULL, FV_INPUTS(x, fv_concat(g, 0, FV_INPUTS(first, second, open)))));
}

static void assert_shape_of(fv_plan *plan, const char *name, const fv_shape *want) {
    fv_array y;
    assert_ok(fv_plan_output(plan, name, &y));
    cr_assert(fv_shape_equal(&y.shape, want), "%s is %s", name, fv_shape_text(&y.shape).text);
}

Test(extents, follow_each_input_whatever_was_declared) {
    static float values[6 * 6 * 12];
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 2, 12)), *other = fv_transpose(g, x, FV_AXES(1, 0, 2));
    reshape_to(g, "own", x, extent(g, x, NULL, 0), extent(g, x, NULL, 1));
    reshape_to(g, "exchanged", x, extent(g, x, NULL, 1), extent(g, x, NULL, 0));
    reshape_to(g, "another's", x, extent(g, other, NULL, 0), extent(g, other, NULL, 1));
    reshape_to(g, "shifted", x, extent(g, x, FV_ATTRS(shape, .start = 1), 0),
               fv_constant_ints(g, 2, (int64_t[]){2, 3}));
    fv_output(g, "rows", extent(g, x, NULL, 0));
    fv_output(g, "rows again", extent(g, x, NULL, 0));
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    for (int64_t rows = 1; rows <= 6; rows++) {
        const int64_t columns = 7 - rows;
        fv_array counted;
        assert_ok(fv_plan_bind_input(plan, "x",
                                     FV_DATA(.dtype = FV_F32, .shape = FV_SHAPE(rows, columns, 12), .data = values)));
        assert_ok(fv_plan_run(plan));
        assert_shape_of(plan, "own", FV_SHAPE(rows, columns, 12));
        assert_shape_of(plan, "exchanged", FV_SHAPE(columns, rows, 12));
        assert_shape_of(plan, "another's", FV_SHAPE(columns, rows, 12));
        assert_shape_of(plan, "shifted", FV_SHAPE(columns, 2, 3, 2 * rows));
        assert_ok(fv_plan_output(plan, "rows again", &counted));
        cr_assert_eq(*(const int64_t *)counted.data, rows);
    }
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}
