#include "../math/cases.h"

#define I8(shape, ...) VALUES(FV_I8, int8_t, shape, __VA_ARGS__)
#define U8(shape, ...) VALUES(FV_U8, uint8_t, shape, __VA_ARGS__)

Test(quantize, ties_go_to_even_and_results_saturate) {
    assert_gives(NODE("QuantizeLinear", NULL, FLOATS(1, 3, -1000, INFINITY), F32(FV_SCALAR, 2), I8(FV_SCALAR, 1)),
                 I8(DIMS(4), 1, 3, -128, 127));
    assert_gives(NODE("QuantizeLinear", NULL, FLOATS(-1, 300), FLOATS(1)), U8(DIMS(2), 0, 255));
}

Test(quantize, scales_for_each_index_and_for_ragged_blocks) {
    const fv_array *x = I8(DIMS(2, 3), 1, 2, 3, 4, 5, 6);
    assert_gives(NODE("DequantizeLinear", FV_ATTRS(quantize, .axis = 0), x, FLOATS(1, 10), I8(DIMS(2), 1, 4)),
                 F32(DIMS(2, 3), 0, 1, 2, 0, 10, 20));
    assert_gives(NODE("DequantizeLinear", FV_ATTRS(quantize, .block_size = 2), x, F32(DIMS(2, 2), 1, 10, 100, 1000)),
                 F32(DIMS(2, 3), 1, 2, 30, 400, 500, 6000));
}

Test(quantize, a_dynamic_range_holds_zero) {
    assert_gives(NODE("DynamicQuantizeLinear", NULL, FLOATS(-10, 500)), U8(DIMS(2), 0, 255), F32(FV_SCALAR, 2),
                 U8(FV_SCALAR, 5));
    assert_gives(NODE("DynamicQuantizeLinear", NULL, FLOATS(0, 0)), U8(DIMS(2), 0, 0), F32(FV_SCALAR, 1),
                 U8(FV_SCALAR, 0));
}

Test(quantize, invalid_nodes_are_refused) {
    assert_invalid(NODE("QuantizeLinear", NULL, RANDOM(2, 3), RANDOM(2)), "y_scale has shape 2, but must have shape 3");
    assert_invalid(NODE("QuantizeLinear", NULL, RANDOM(2, 3), RANDOM(1), RANDOM_OF(FV_U8, 3)),
                   "y_zero_point has shape 3");
    assert_invalid(
        NODE("QuantizeLinear", FV_ATTRS(quantize, .output_dtype = FV_I8), RANDOM(2), RANDOM(1), U8(DIMS(1), 0)),
        "output_dtype is int8, but the zero point is uint8");
}

Test(quantize, the_axis_follows_a_change_of_layout) {
    assert_permutes(NODE("DequantizeLinear", NULL, RANDOM_OF(FV_U8, 2, 3, 4, 5), RANDOM(3), RANDOM_OF(FV_U8, 3)));
}
