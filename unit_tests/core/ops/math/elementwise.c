#include "cases.h"

#define BIG (INT64_C(1) << 62)
#define U64(...) LIST(FV_U64, uint64_t, __VA_ARGS__)
#define I8(...) LIST(FV_I8, int8_t, __VA_ARGS__)
#define U8(...) LIST(FV_U8, uint8_t, __VA_ARGS__)
#define I32(...) LIST(FV_I32, int32_t, __VA_ARGS__)

Test(elementwise, both_sides_broadcast) {
    assert_gives(NODE("Sub", NULL, F32(DIMS(2, 1), 10, 20), FLOATS(1, 2, 3)), F32(DIMS(2, 3), 9, 8, 7, 19, 18, 17));
    assert_gives(NODE("Mul", NULL, F32(FV_SCALAR, 3), F32(FV_SCALAR, 4)), F32(FV_SCALAR, 12));
    assert_gives(NODE("Add", NULL, RANDOM(0, 3), FLOATS(1, 2, 3)), RANDOM(0, 3));
    assert_gives(NODE("Where", NULL, VALUES(FV_BOOL, uint8_t, DIMS(2, 1), 1, 0), INTS(1, 2), INTS(-BIG - 1)),
                 VALUES(FV_I64, int64_t, DIMS(2, 2), 1, 2, -BIG - 1, -BIG - 1));
}

Test(elementwise, long_rows_are_computed_to_their_end) {
    enum { LENGTH = 700 };
    float x[LENGTH], want[2][LENGTH];
    for (int i = 0; i < LENGTH; i++) x[i] = (float)i, want[0][i] = (float)i + 1, want[1][i] = (float)i + 1000;
    assert_gives(NODE("Add", NULL, FV_ARRAY(FV_F32, DIMS(LENGTH), x), F32(DIMS(2, 1), 1, 1000)),
                 FV_ARRAY(FV_F32, DIMS(2, LENGTH), want));
}

Test(elementwise, wide_integers_are_exact) {
    assert_gives(NODE("Add", NULL, INTS(BIG, INT64_MAX), INTS(1)), INTS(BIG + 1, INT64_MIN));
    assert_gives(NODE("Equal", NULL, INTS(BIG, BIG + 1), INTS(BIG + 1)), BOOLS(0, 1));
    assert_gives(NODE("Less", NULL, U64(1, UINT64_MAX), U64(UINT64_MAX - 1)), BOOLS(1, 0));
    assert_gives(NODE("Max", NULL, U64(1), U64(UINT64_MAX)), U64(UINT64_MAX));
    assert_gives(NODE("Div", NULL, U64(UINT64_MAX), U64(2)), U64(INT64_MAX));
    assert_gives(NODE("Pow", NULL, INTS(3, 2, -1, 0), INTS(39, -1, -3, 0)), INTS(4052555153018976267, 0, -1, 1));
    assert_gives(NODE("Clip", NULL, INTS(BIG, BIG + 2, BIG + 9), INTS(BIG + 1), INTS(BIG + 3)),
                 INTS(BIG + 1, BIG + 2, BIG + 3));
    assert_gives(NODE("Abs", NULL, INTS(-BIG - 1)), INTS(BIG + 1));
}

Test(elementwise, integer_division_never_traps) {
    assert_gives(NODE("Div", NULL, INTS(7, -7, 7, INT64_MIN), INTS(2, 2, 0, -1)), INTS(3, -3, 0, INT64_MIN));
    assert_gives(NODE("Div", NULL, I32(INT32_MIN, 1), I32(-1, 0)), I32(INT32_MIN, 0));
    assert_gives(NODE("Mod", NULL, INTS(-7, 7, 7, INT64_MIN), INTS(3, -3, 0, -1)), INTS(2, -2, 0, 0));
    assert_gives(NODE("Mod", FV_ATTRS(mod, .fmod = 1), INTS(-7, 7), INTS(3, -3)), INTS(-1, 1));
    assert_gives(NODE("Mod", NULL, U8(7), U8(0)), U8(0));
}

Test(elementwise, narrow_integers_wrap) {
    assert_gives(NODE("Mul", NULL, I8(100, -128), I8(2, -1)), I8(-56, -128));
    assert_gives(NODE("BitwiseNot", NULL, U8(0, 5)), U8(255, 250));
    assert_gives(NODE("BitShift", FV_ATTRS(bit_shift, .direction = FV_SHIFT_LEFT), U8(129), U8(1, 8, 200)),
                 U8(2, 0, 0));
}

Test(elementwise, extremes_stay_finite_and_nan_passes) {
    assert_gives(NODE("Sigmoid", NULL, FLOATS(-1000, 0, 1000)), FLOATS(0, 0.5F, 1));
    assert_gives(NODE("Softplus", NULL, FLOATS(-1000, 1000)), FLOATS(0, 1000));
    assert_gives(NODE("Round", NULL, FLOATS(0.5F, 1.5F, -2.5F)), FLOATS(0, 2, -2));
    assert_gives(NODE("Max", NULL, FLOATS(NAN, 1), FLOATS(1, NAN)), FLOATS(NAN, NAN));
    assert_gives(NODE("Relu", NULL, FLOATS(NAN, -1)), FLOATS(NAN, 0));
    assert_gives(NODE("IsInf", FV_ATTRS(is_inf, .detect_negative = 0), FLOATS(-INFINITY, NAN, INFINITY)),
                 BOOLS(0, 0, 1));
}

Test(elementwise, clip_takes_either_bound_and_max_wins) {
    assert_gives(NODE("Clip", NULL, FLOATS(-2, 2), NULL, F32(FV_SCALAR, 1)), FLOATS(-2, 1));
    assert_gives(NODE("Clip", NULL, FLOATS(-2, 2), F32(FV_SCALAR, 1)), FLOATS(1, 2));
    assert_gives(NODE("Clip", NULL, FLOATS(-2, 2), F32(FV_SCALAR, 1), F32(FV_SCALAR, 0)), FLOATS(0, 0));
}

Test(elementwise, any_number_of_operands) {
    assert_gives(NODE("Sum", NULL, FLOATS(1, 2)), FLOATS(1, 2));
    assert_gives(NODE("Mean", NULL, FLOATS(1, 2), FLOATS(5), FLOATS(0, 2)), FLOATS(2, 3));
    assert_gives(NODE("Min", NULL, INTS(1, 9), INTS(5), INTS(3, 7)), INTS(1, 5));
}

Test(elementwise, casts) {
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_I32), FLOATS(-1.9F, 1e20F, NAN)), I32(-1, INT32_MAX, 0));
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_BOOL), FLOATS(0, 0.1F, NAN)), BOOLS(0, 1, 1));
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_BOOL), INTS(0, 256)), BOOLS(0, 1));
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_U8), INTS(-1, 257)), U8(255, 1));
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_F32), U64(UINT64_MAX)), FLOATS(0x1p64F));
    assert_gives(NODE("Cast", FV_ATTRS(cast, .to = FV_F16), FLOATS(1, 1e6F)), LIST(FV_F16, uint16_t, 0x3C00, 0x7C00));
    assert_gives(NODE("CastLike", NULL, INTS(BIG + 1), U64(0, 0)), U64(BIG + 1));
}

Test(elementwise, dropout_keeps_everything) {
    assert_gives(NODE("Dropout", NULL, FLOATS(1, 2), F32(FV_SCALAR, 0.5F)), FLOATS(1, 2), BOOLS(1, 1));
    assert_invalid(NODE("Dropout", NULL, FLOATS(1), NULL, BOOLS(1)), "only inference");
}

Test(elementwise, invalid_nodes_are_refused) {
    assert_invalid(NODE("Add", NULL, RANDOM(2, 3), RANDOM(4)), "2x3");
    assert_invalid(NODE("Add", NULL, FLOATS(1), INTS(1)), "int64");
    assert_invalid(NODE("Sqrt", NULL, INTS(1)), "int64");
    assert_invalid(NODE("PRelu", NULL, RANDOM(3), RANDOM(2, 3)), "slope has shape 2x3, which does not broadcast to 3");
    assert_invalid(NODE("Clip", NULL, RANDOM(3), RANDOM(3)), "min has shape 3, but must be one number");
    assert_invalid(NODE("Where", NULL, BOOLS(1), FLOATS(1), INTS(1)), "X is float32 and Y is int64");
    assert_invalid(NODE("Cast", FV_ATTRS(cast, .to = 14), FLOATS(1)), "element type 14");
    assert_invalid(NODE("BitShift", NULL, U8(1), U8(1)), "direction");
}

Test(elementwise, only_a_whole_extent_of_one_broadcasts) {
    assert_reads(NODE("Add", NULL, RANDOM(4, 1), RANDOM(5)), FV_REGION({2, 3}, {3, 4}), FV_REGION({2, 3}, {0, 1}),
                 FV_REGION({3, 4}));
}
