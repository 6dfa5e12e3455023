/* Chains of elementwise operators, and the normalisations that end in them. */
#include "cases.h"

Test(formulas, broadcast_reverse_and_square) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 5, 3, 8));
    fv_tensor *y = fv_sub(g, given(g, FV_F32, FV_SHAPE(2, 1, 1, 8)), fv_mul(g, x, given(g, FV_F32, FV_SHAPE(5, 3, 1))));
    y = fv_leaky_relu(g, fv_add(g, fv_mul(g, y, y), x), NULL);
    expect(g, y);
    cr_assert_eq(count_steps(g, FV_FP32, ""), 1);

    /* More steps than one formula holds, more ways to broadcast, and a rounding that must stay. */
    for (int i = 0; i < 9; i++) y = fv_tanh(g, fv_neg(g, y));
    expect(g, fv_mul(g, fv_add(g, y, given(g, FV_F32, FV_SHAPE(2, 1, 3, 1))), given(g, FV_F32, FV_SHAPE(1))));
    fv_tensor *odd = fv_abs(g, given(g, FV_F32, FV_SHAPE(7)));
    expect(g, fv_sqrt(g, fv_cast(g, fv_neg(g, fv_neg(g, fv_cast(g, odd, FV_F16))), FV_F32)));
    check_cases(g, 1e-5);
}

Test(formulas, end_normalisations_between_convolutions) {
    uint64_t seed = 1;
    const fv_conv_attrs *point = FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1));
    fv_graph *g = fv_graph_create();
    fv_tensor *y = fv_conv(g, given(g, FV_F32, FV_SHAPE(2, 4, 53, 61)), 8, point);
    y = fv_conv(g, fv_relu(g, fv_instance_norm(g, y, NULL)), 6, point);
    expect(g, fv_conv(g, fv_tanh(g, fv_group_norm(g, y, FV_ATTRS(norm, .num_groups = 2))), 4, point));
    randomize_weights(g, &seed);
    cr_assert_eq(count_steps(g, FV_FP32, "Moments"), 2);
    cr_assert_eq(count_steps(g, FV_FP32, "GroupMoment"), 2);
    if (strcmp(tested_backend(), "opencl") != 0) {
        cr_assert_leq(count_steps(g, FV_FP16, "Cast"), 2);
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .precision = FV_FP16), 1e-2);
    }
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), FV_TILE(20, 61)), 1e-5);
    check_cases(g, 1e-5);
}
