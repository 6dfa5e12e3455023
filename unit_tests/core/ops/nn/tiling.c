#include "../math/cases.h"

Test(tiled, normalisations) {
    const fv_array *x = RANDOM(2, 6, 5, 4), *each = RANDOM(6);
    assert_tiles(NODE("BatchNormalization", NULL, x, each, each, each, FLOATS(1, 2, 3, 4, 5, 6)));
    assert_tiles(NODE("InstanceNormalization", NULL, x, each, each));
    assert_tiles(NODE("GroupNormalization", FV_ATTRS(norm, .num_groups = 2), x, each, each));
    assert_tiles(NODE("LayerNormalization", FV_ATTRS(norm, .axis = 2), x, RANDOM(5, 4), RANDOM(4)));
    assert_tiles(NODE("RMSNormalization", NULL, x, RANDOM(4)));
    assert_tiles(NODE("MeanVarianceNormalization", NULL, x));
    assert_tiles(NODE("LpNormalization", FV_ATTRS(lp_norm, .axis = 1), x));
    assert_tiles(NODE("LRN", FV_ATTRS(lrn, .size = 4, .alpha = 1), RANDOM(1, 9, 2)));
}

Test(tiled, quantisation) {
    assert_tiles(NODE("QuantizeLinear", NULL, RANDOM(2, 5, 4), RANDOM(5), RANDOM_OF(FV_I8, 5)));
    assert_tiles(NODE("DequantizeLinear", FV_ATTRS(quantize, .block_size = 3), RANDOM_OF(FV_U8, 2, 8), RANDOM(2, 3),
                      RANDOM_OF(FV_U8, 2, 3)));
    assert_tiles(NODE("DynamicQuantizeLinear", NULL, RANDOM(5, 7)));
}

Test(tiled, compositions) {
    assert_tiles(NODE("Attention", FV_ATTRS(attention, .is_causal = 1), RANDOM(2, 2, 4, 3), RANDOM(2, 1, 4, 3),
                      RANDOM(2, 1, 4, 2)));
    assert_tiles(NODE("GRU", NULL, RANDOM(3, 4, 5), RANDOM(1, 6, 5), RANDOM(1, 6, 2)));
    assert_tiles(NODE("LinearClassifier", FV_ATTRS(linear, .coefficients = FV_FLOATS(1, -2)), RANDOM(7, 2)));
}

Test(tiled, statistics_fit_in_less_than_one_channel) {
    enum { MEMORY = 24 << 10 };
    static float ramp[4 * 90 * 100]; /* so that tiles differ in their means */
    for (size_t i = 0; i < FV_COUNT(ramp); i++) ramp[i] = (float)i / 1000 + (float)(i % 7);
    const fv_array *x = FV_ARRAY(FV_F32, DIMS(1, 4, 90, 100), ramp), *each = RANDOM(4);
    assert_fits(NODE("InstanceNormalization", NULL, x, each, each), MEMORY);
    assert_fits(NODE("GroupNormalization", FV_ATTRS(norm, .num_groups = 2), x, each, each), MEMORY);
    assert_fits(NODE("LayerNormalization", FV_ATTRS(norm, .axis = 1), x, RANDOM(100)), MEMORY);
    assert_fits(NODE("RMSNormalization", FV_ATTRS(norm, .axis = 1), x, RANDOM(100)), MEMORY);
    assert_fits(NODE("MeanVarianceNormalization", NULL, x), MEMORY);
    assert_fits(NODE("DynamicQuantizeLinear", NULL, x), MEMORY);
}
