/* Float16 models, which are computed in float32. */
#include "tuned.h"

#include <math.h>
#include <stdlib.h>

TUNED_SUITE(half);

static fv_tensor *half_conv(fv_tensor *x, int64_t channels) {
    fv_tensor *filters = random_constant(g, &seed, FV_F16, FV_SHAPE(8, channels, 3, 3));
    return fv_relu(g, fv_apply(g, "Conv", FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1)), FV_INPUTS(x, filters)));
}

Test(half, every_step_is_tuned) {
    fv_tensor *a = half_conv(input_of(FV_F16, FV_SHAPE(1, 3, 12, 10)), 3);
    fv_tensor *b = half_conv(fv_concat(g, 1, FV_INPUTS(a, half_conv(a, 8))), 16);
    fv_tensor *scale = random_constant(g, &seed, FV_F16, FV_SHAPE(10));
    fv_tensor *normal = fv_apply(g, "LayerNormalization", NULL, FV_INPUTS(b, scale));
    fv_tensor *curve = fv_apply(g, "Erf", NULL, FV_INPUTS(fv_div(g, normal, fv_constant_scalar(g, FV_F16, sqrt(2)))));
    curve = fv_add(g, curve, fv_constant_scalar(g, FV_F16, 1));
    fv_tensor *gelu = fv_mul(g, fv_mul(g, normal, curve), fv_constant_scalar(g, FV_F16, 0.5));
    fv_output(g, "y", fv_matmul(g, gelu, random_constant(g, &seed, FV_F16, FV_SHAPE(10, 4))));
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu"), 1e-2);
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu", .tile = *FV_SHAPE(5, 4)), 1e-2);

    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    const fv_array x = random_array(&seed, FV_F16, FV_SHAPE(1, 3, 12, 10));
    assert_ok(fv_plan_bind_input(plan, "x0", FV_DATA(.dtype = FV_F16, .shape = &x.shape, .data = x.data)));
    assert_ok(fv_plan_run(plan));
    int whole = 0;
    for (int64_t i = 0; fv_plan_step(plan, i); i++) {
        const fv_step_info *step = fv_plan_step(plan, i);
        cr_assert_null(strstr(step->kernel, "reference"), "%s", step->op);
        whole += !strcmp(step->op, "LayerNormalization") || !strcmp(step->op, "Gelu");
    }
    cr_assert_eq(whole, 2);
    fv_plan_destroy(plan);
    free(x.data);
}

Test(half, a_cast_there_and_back_still_rounds) {
    fv_tensor *x = input(FV_SHAPE(1, 3, 4, 4)), *narrow = fv_cast(g, x, FV_F16);
    fv_output(g, "error", fv_sub(g, fv_cast(g, narrow, FV_F32), x));
    fv_output(g, "layer", half_conv(narrow, 3));
    assert_matches_reference(g, FV_OPTIONS(.backend = "cpu"), 1e-2);
}

/* Every float16, and the floats halfway between two and on either side of that. */
Test(half, casts_round_as_the_reference_does) {
    enum { COUNT = 4 * (UINT16_MAX + 1) - 1 };
    static float values[COUNT];
    for (int i = 0; i < COUNT; i++) {
        const uint16_t bits[] = {(uint16_t)(i / 4), (uint16_t)(i / 4 + 1)};
        const double low = fv_load_real(bits, FV_F16, 0), high = fv_load_real(bits, FV_F16, 1);
        const float middle = (float)(isinf(high) ? copysign(65520, low) : (low + high) / 2);
        values[i] = (float[]){(float)low, nextafterf(middle, 0), middle, nextafterf(middle, 2 * middle)}[i % 4];
    }
    fv_output(g, "y", fv_cast(g, fv_cast(g, input(FV_SHAPE(COUNT)), FV_F16), FV_F32));
    fv_array got, want;
    run_graph(g, FV_OPTIONS(.backend = "cpu"), FV_ARRAY(FV_F32, FV_SHAPE(COUNT), values), &got, NULL);
    run_graph(g, FV_OPTIONS(.backend = "reference"), FV_ARRAY(FV_F32, FV_SHAPE(COUNT), values), &want, NULL);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        const float a = ((float *)got.data)[i], b = ((float *)want.data)[i];
        wrong += isnan(b) ? !isnan(a) : a != b || !signbit(a) != !signbit(b);
    }
    cr_assert_eq(wrong, 0);
    free(got.data);
    free(want.data);
}
