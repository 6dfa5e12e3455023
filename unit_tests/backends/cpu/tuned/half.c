/* Float16 models, which are computed in float32. */
#include "tuned.h"

#include <stdlib.h>

TUNED_SUITE(half);

static fv_tensor *half_conv(fv_tensor *x, int64_t channels) {
    fv_tensor *filters = random_constant(g, &seed, FV_F16, FV_SHAPE(8, channels, 3, 3));
    return fv_relu(g, fv_apply(g, "Conv", FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)), FV_INPUTS(x, filters)));
}

Test(half, only_the_casts_at_the_ends_are_untuned) {
    fv_tensor *a = half_conv(input_of(FV_F16, FV_SHAPE(1, 3, 12, 10)), 3);
    fv_tensor *b = half_conv(fv_concat(g, 1, FV_INPUTS(a, half_conv(a, 8))), 16);
    fv_tensor *scale = random_constant(g, &seed, FV_F16, FV_SHAPE(10));
    fv_tensor *normal = fv_apply(g, "LayerNormalization", NULL, FV_INPUTS(b, scale));
    fv_output(g, "y", fv_matmul(g, normal, random_constant(g, &seed, FV_F16, FV_SHAPE(10, 4))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu"), 1e-2);
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu", .tile = *FV_SHAPE(5, 4)), 1e-2);

    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    const fv_array x = random_array(&seed, FV_F16, FV_SHAPE(1, 3, 12, 10));
    assert_ok(fv_plan_bind_input(plan, "x0", FV_DATA(.dtype = FV_F16, .shape = &x.shape, .data = x.data)));
    assert_ok(fv_plan_run(plan));
    int untuned = 0;
    for (int64_t i = 0; fv_plan_step(plan, i); i++)
        untuned += strstr(fv_plan_step(plan, i)->kernel, "reference") != NULL;
    cr_assert_eq(untuned, 2);
    fv_plan_destroy(plan);
    free(x.data);
}

Test(half, a_cast_there_and_back_still_rounds) {
    fv_tensor *x = input(FV_SHAPE(1, 3, 4, 4)), *narrow = fv_cast(g, x, FV_F16);
    fv_output(g, "error", fv_sub(g, fv_cast(g, narrow, FV_F32), x));
    fv_output(g, "layer", half_conv(narrow, 3));
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu"), 1e-2);
}
