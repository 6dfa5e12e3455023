/* Elementwise operators and copies, on the shapes that choose each of their paths. */
#include "cases.h"

#include <math.h>
#include <stdlib.h>

#define APPLY(op, ...) fv_apply(g, op, NULL, FV_INPUTS(__VA_ARGS__))

Test(elementwise, broadcasts_by_fours_and_over_many_axes) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(3, 5, 8));
    expect(g, fv_sub(g, given(g, FV_F32, FV_SHAPE(5, 1)), x));
    expect(g, fv_prelu(g, x, given(g, FV_F32, FV_SHAPE(8))));
    expect(g, fv_clip(g, x, NULL, given(g, FV_F32, FV_SCALAR)));
    expect(g, fv_mul(g, given(g, FV_F32, FV_SHAPE(2, 1, 3, 1, 2, 1, 2, 1)),
                     given(g, FV_F32, FV_SHAPE(2, 1, 3, 1, 2, 1, 3))));
    expect(g,
           fv_where(g, given(g, FV_BOOL, FV_SHAPE(5, 1)), given(g, FV_I64, FV_SHAPE(7)), given(g, FV_I64, FV_SCALAR)));
    expect(g, fv_div(g, given(g, FV_I32, FV_SHAPE(40, 1)), given(g, FV_I32, FV_SHAPE(300))));
    check_cases(g, 1e-6);
}

Test(elementwise, functions_hold_at_the_ends_of_their_ranges) {
    static const char *const functions[] = {"Sigmoid", "Tanh", "Erf",  "Softplus", "Elu",   "Exp",  "Log",  "Sqrt",
                                            "Relu",    "Sin",  "Cos",  "Round",    "Mish",  "Tan",  "Asin", "Acos",
                                            "Atan",    "Sinh", "Cosh", "Asinh",    "Acosh", "Atanh"};
    float values[] = {0,       1e-20F, -1e-4F, 0.24F,  -0.36F, 2.5F,  -7,       30, -100,
                      1234.5F, 1,      -1,     0.999F, 89,     -3e4F, INFINITY, NAN};
    const fv_array x = *FV_ARRAY(FV_F32, FV_SHAPE(FV_COUNT(values)), values);
    fv_graph *g = fv_graph_create();
    fv_tensor *input = given(g, FV_F32, &x.shape);
    for (size_t i = 0; i < FV_COUNT(functions); i++) expect(g, APPLY(functions[i], input));
    fv_array got[FV_COUNT(functions)];
    fv_array want[FV_COUNT(functions)];
    run_graph(g, FV_OPTIONS(.backend = tested_backend()), &x, got, NULL);
    run_graph(g, FV_OPTIONS(.backend = "reference"), &x, want, NULL);
    for (size_t i = 0; i < FV_COUNT(functions); i++) {
        for (size_t j = 0; j < FV_COUNT(values); j++) {
            const float a = ((float *)got[i].data)[j];
            const float b = ((float *)want[i].data)[j];
            cr_expect(a == b || (isnan(a) && isnan(b)) || fabsf(a - b) <= 2e-5F * fabsf(b) + 1e-6F,
                      "%s(%g) is %g, not %g", functions[i], values[j], a, b);
        }
        free(got[i].data);
        free(want[i].data);
    }
    fv_graph_destroy(g);
}

Test(elementwise, remainders_are_exact) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(300)), *huge = fv_mul(g, x, fv_constant_scalar(g, FV_F32, 1e30));
    fv_tensor *y = given(g, FV_F32, FV_SHAPE(5, 1));
    expect(g, fv_apply(g, "Mod", FV_ATTRS(mod, .fmod = 1), FV_INPUTS(huge, y)));
    expect(g, APPLY("Mod", x, y));
    expect(g, APPLY("Mod", given(g, FV_I8, FV_SHAPE(9, 1)), given(g, FV_I8, FV_SHAPE(600))));
    check_cases(g, 0);
}

Test(reduce, multiplies_and_sums_terms_in_several_passes) {
    static const char *const types[] = {"ReduceL1", "ReduceSumSquare", "ReduceProd", "ReduceLogSumExp"};
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_mul(g, given(g, FV_F32, FV_SHAPE(3, 2, 4)), fv_constant_scalar(g, FV_F32, 200));
    fv_tensor *n = given(g, FV_I32, FV_SHAPE(3, 2, 4)), *axes = fv_constant_ints(g, 2, (int64_t[]){0, 2});
    for (size_t i = 0; i < FV_COUNT(types); i++) expect(g, APPLY(types[i], x, axes));
    for (size_t i = 0; i < FV_COUNT(types) - 1; i++) expect(g, APPLY(types[i], n, axes));
    check_cases(g, 1e-5);
}

Test(copy, widens_turns_and_peels) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_transpose(g, given(g, FV_F32, FV_SHAPE(2, 37, 3, 70)), FV_AXES(0, 3, 2, 1)));
    expect(g, fv_transpose(g, given(g, FV_F16, FV_SHAPE(33, 45, 2)), FV_AXES(1, 0, 2)));
    expect(g, fv_transpose(g, given(g, FV_U8, FV_SHAPE(5, 3, 32)), FV_AXES(1, 0, 2)));
    expect(g, fv_transpose(g, given(g, FV_I64, FV_SHAPE(2, 3, 2, 2, 3, 2, 2, 3)), NULL));
    expect(g, fv_slice(g, given(g, FV_I8, FV_SHAPE(4, 18)), 1, 2, 14, 1));
    expect(g, fv_slice(g, given(g, FV_F32, FV_SHAPE(9, 8)), 0, 7, 0, -3));
    expect(g, fv_concat(g, 1, FV_INPUTS(given(g, FV_F32, FV_SHAPE(3, 4)), given(g, FV_F32, FV_SHAPE(3, 6)))));
    expect(g, APPLY("Tile", given(g, FV_BOOL, FV_SHAPE(2, 3, 2, 4)), fv_constant_ints(g, 4, (int64_t[]){2, 2, 3, 2})));
    check_cases(g, 0);
}

Test(copy, pads_further_than_the_input_and_crops) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 3, 5, 4));
    for (int mode = FV_PAD_CONSTANT; mode <= FV_PAD_WRAP; mode++)
        expect(g, fv_pad(g, x, FV_AXES(0, 0, -1, 9, 0, 0, 8, -1), FV_ATTRS(pad, .mode = mode)));
    check_cases(g, 0);
}

Test(copy, an_index_out_of_range_fails_that_run_alone) {
    fv_graph *g = fv_graph_create();
    float table[] = {10, 20, 30};
    int64_t index = 3;
    expect(g,
           fv_gather(g, fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(3), table)), given(g, FV_I64, FV_SHAPE(1)), 0));
    fv_plan *plan = NULL;
    float result = 0;
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = tested_backend()), &plan));
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_I64, .shape = FV_SHAPE(1), .data = &index)));
    assert_ok(fv_plan_bind_output(plan, NULL, FV_DATA(.data = &result)));
    assert_refused(fv_plan_run(plan), "out of range");
    index = -1;
    assert_ok(fv_plan_run(plan));
    cr_assert(result == 30);
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

Test(resize, blends_an_axis_at_a_time) {
    const fv_floats scales = FV_FLOATS(1, 1, 0.6F, 2.5F);
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(1, 2, 11, 6));
    expect(g, fv_resize(g, x, &scales, FV_ATTRS(resize, .mode = FV_CUBIC, .antialias = 1)));
    expect(g, fv_resize(g, given(g, FV_I64, FV_SHAPE(1, 2, 11, 6)), &scales, NULL));
    expect(g, fv_resize(g, given(g, FV_U8, FV_SHAPE(9, 7)), &(fv_floats)FV_FLOATS(2, 2),
                        FV_ATTRS(resize, .mode = FV_LINEAR)));
    check_cases(g, 1e-6);
}
