#include "../math/cases.h"

#define EXACT(...) FV_ATTRS(norm, .epsilon = 0, __VA_ARGS__)

Test(normalize, batch) {
    assert_gives(NODE("BatchNormalization", FV_ATTRS(batch_norm, .epsilon = 1), F32(DIMS(1, 2, 2), 1, 3, 10, 16),
                      FLOATS(1, 2), FLOATS(0, 5), FLOATS(1, 10), FLOATS(3, 8)),
                 F32(DIMS(1, 2, 2), 0, 1, 5, 9));
}

Test(normalize, an_offset_does_not_swamp_the_variance) {
    assert_gives(NODE("InstanceNormalization", FV_ATTRS(norm, .epsilon = 0), F32(DIMS(1, 1, 2), 10000, 10002),
                      FLOATS(3), FLOATS(1)),
                 F32(DIMS(1, 1, 2), -2, 4));
}

Test(normalize, a_group_counts_the_variance_between_its_channels) {
    assert_gives(NODE("GroupNormalization", EXACT(.num_groups = 1), F32(DIMS(1, 2, 2), -7, -1, 1, 7), FLOATS(5, 10),
                      FLOATS(0, 1)),
                 F32(DIMS(1, 2, 2), -7, -1, 3, 15));
    assert_gives(NODE("GroupNormalization", EXACT(.num_groups = 1), F32(DIMS(1, 2), 1, 5), FLOATS(1, 1), FLOATS(0, 0)),
                 F32(DIMS(1, 2), -1, 1));
}

Test(normalize, layer_gives_its_statistics) {
    assert_gives(NODE("LayerNormalization", FV_ATTRS(norm, .epsilon = 0), F32(DIMS(2, 2), 1, 5, 3, 2), FLOATS(1, 2)),
                 F32(DIMS(2, 2), -1, 2, 1, -2), F32(DIMS(2, 1), 3, 2.5F), F32(DIMS(2, 1), 0.5F, 2));
}

Test(normalize, half_floats_have_wider_statistics) {
    enum { ONE = 0x3C00, THOUSAND = 0x63D0, SIGN = 0x8000 };
    const fv_array *x = LIST(FV_F16, uint16_t, THOUSAND, SIGN | THOUSAND);
    const fv_array *want = LIST(FV_F16, uint16_t, ONE, SIGN | ONE);
    assert_gives(NODE("LayerNormalization", NULL, x, LIST(FV_F16, uint16_t, ONE, ONE)), want);
    assert_gives(NODE("RMSNormalization", NULL, x, LIST(FV_F16, uint16_t, ONE, ONE)), want);
}

Test(normalize, a_norm_of_zero_leaves_zeros) {
    const fv_array *x = F32(DIMS(2, 2), 3, -4, 0, 0);
    assert_gives(NODE("LpNormalization", NULL, x), F32(DIMS(2, 2), 0.6F, -0.8F, 0, 0));
    assert_gives(NODE("Normalizer", FV_ATTRS(normalizer, .norm = FV_NORM_L1), x),
                 F32(DIMS(2, 2), 3 / 7.F, -4 / 7.F, 0, 0));
    assert_gives(NODE("Normalizer", NULL, INTS(1, 4)), FLOATS(0.25F, 1));
}

Test(normalize, an_even_window_reaches_further_forward) {
    const fv_lrn_attrs *attrs = FV_ATTRS(lrn, .size = 2, .alpha = 2, .beta = 0.5F, .bias = 0);
    assert_gives(NODE("LRN", attrs, F32(DIMS(1, 2, 1), 3, 4)), F32(DIMS(1, 2, 1), 0.6F, 1));
    assert_reads(NODE("LRN", attrs, RANDOM(1, 6, 4)), FV_REGION({0, 1}, {2, 3}, {1, 2}),
                 FV_REGION({0, 1}, {2, 4}, {1, 2}));
}

Test(normalize, invalid_nodes_are_refused) {
    assert_invalid(NODE("InstanceNormalization", NULL, RANDOM(1, 3, 4), RANDOM(2), RANDOM(3)),
                   "scale has shape 2, but must have shape 3");
    assert_invalid(NODE("GroupNormalization", EXACT(.num_groups = 2), RANDOM(1, 3, 4), RANDOM(3), RANDOM(3)),
                   "num_groups is 2, which does not divide the 3 channels");
    assert_invalid(NODE("LayerNormalization", NULL, RANDOM(2, 3), RANDOM(2)), "Scale has shape 2");
    assert_invalid(NODE("BatchNormalization", FV_ATTRS(batch_norm, .training_mode = 1), RANDOM(1, 1), RANDOM(1),
                        RANDOM(1), RANDOM(1), RANDOM(1)),
                   "only inference");
    assert_invalid(NODE("MeanVarianceNormalization", NULL, RANDOM(2, 3)), "axis 2");
    assert_invalid(NODE("LRN", NULL, RANDOM(1, 3, 4)), "size");
}

Test(normalize, a_channel_reads_its_group_and_its_own_parameters) {
    assert_reads(NODE("GroupNormalization", EXACT(.num_groups = 2), RANDOM(2, 6, 4), RANDOM(6), RANDOM(6)),
                 FV_REGION({1, 2}, {4, 5}, {0, 1}), FV_REGION({1, 2}, {3, 6}, {0, 4}), FV_REGION({4, 5}),
                 FV_REGION({4, 5}));
}

Test(normalize, axes_follow_a_change_of_layout) {
    assert_permutes(NODE("Moments", FV_ATTRS(moments, .axes = FV_INTS(2, 3)), RANDOM(2, 3, 4, 5)));
    assert_permutes(NODE("MeanVarianceNormalization", NULL, RANDOM(2, 3, 4, 5)));
    assert_permutes(NODE("LpNormalization", FV_ATTRS(lp_norm, .axis = 1, .p = 1), RANDOM(2, 3, 4, 5)));
}
