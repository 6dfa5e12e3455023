#include "cases.h"

#define BIG (INT64_C(1) << 62)
#define SIX F32(DIMS(2, 3), 1, 2, 3, 4, 5, 6)
#define DROP FV_ATTRS(reduce, .keepdims = 0)

Test(reductions, axes_may_be_negative_absent_or_none) {
    assert_gives(NODE("ReduceSum", NULL, SIX, INTS(-2)), F32(DIMS(1, 3), 5, 7, 9));
    assert_gives(NODE("ReduceMean", DROP, SIX), F32(FV_SCALAR, 3.5F));
    assert_gives(NODE("ReduceSumSquare", FV_ATTRS(reduce, .noop_with_empty_axes = 1), FLOATS(2, -3)), FLOATS(4, 9));
    assert_gives(NODE("ReduceProd", DROP, F32(DIMS(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8), INTS(2, 0)), FLOATS(60, 672));
}

Test(reductions, an_empty_set_gives_the_identity) {
    assert_gives(NODE("ReduceSum", DROP, RANDOM(2, 0), INTS(1)), FLOATS(0, 0));
    assert_gives(NODE("ReduceProd", NULL, RANDOM(0)), FLOATS(1));
    assert_gives(NODE("ReduceMax", NULL, RANDOM(0)), FLOATS(-INFINITY));
    assert_gives(NODE("ReduceMax", NULL, RANDOM_OF(FV_I8, 0)), LIST(FV_I8, int8_t, -128));
    assert_gives(NODE("ReduceMin", NULL, RANDOM_OF(FV_BOOL, 0)), BOOLS(1));
}

Test(reductions, integers_are_exact) {
    assert_gives(NODE("ReduceSum", NULL, INTS(BIG, 1, 2)), INTS(BIG + 3));
    assert_gives(NODE("ReduceMean", NULL, INTS(BIG, 3)), INTS(BIG / 2 + 1));
    assert_gives(NODE("ReduceMean", NULL, LIST(FV_I8, int8_t, -100, -101)), LIST(FV_I8, int8_t, -100));
    assert_gives(NODE("ReduceL2", NULL, INTS(3, -4)), INTS(5));
    assert_gives(NODE("ArgMax", NULL, INTS(BIG, BIG + 1, BIG)), INTS(1));
    assert_gives(NODE("CumSum", NULL, INTS(BIG, 1, 1), INTS(0)), INTS(BIG, BIG + 1, BIG + 2));
}

Test(reductions, large_values_do_not_overflow) {
    assert_gives(NODE("ReduceLogSumExp", NULL, FLOATS(1000, -INFINITY, 1000)), FLOATS(1000.693147F));
    assert_gives(NODE("Softmax", NULL, FLOATS(1000, -INFINITY, 1000)), FLOATS(0.5F, 0, 0.5F));
    assert_gives(NODE("LogSoftmax", NULL, FLOATS(0, -1000)), FLOATS(0, -1000));
}

Test(reductions, ties) {
    assert_gives(NODE("ArgMin", NULL, FLOATS(2, 1, 1)), INTS(1));
    assert_gives(NODE("ArgMin", FV_ATTRS(arg, .select_last_index = 1), FLOATS(2, 1, 1)), INTS(2));
    assert_gives(NODE("Hardmax", NULL, FLOATS(1, 2, 2)), FLOATS(0, 1, 0));
    assert_gives(NODE("TopK", NULL, FLOATS(1, 3, 2, 3, 2, 0), INTS(3)), FLOATS(3, 3, 2), INTS(1, 3, 2));
    assert_gives(NODE("TopK", FV_ATTRS(top_k, .axis = 0, .largest = 0), SIX, INTS(1)), F32(DIMS(1, 3), 1, 2, 3));
}

Test(reductions, invalid_nodes_are_refused) {
    assert_invalid(NODE("ReduceSum", NULL, SIX, INTS(2)), "axis 2");
    assert_invalid(NODE("ReduceSum", NULL, SIX, INTS(1, -1)), "axis 1 is listed twice");
    assert_invalid(NODE("Softmax", FV_ATTRS(softmax, .axis = -3), SIX), "axis -3");
    assert_invalid(NODE("ArgMax", NULL, RANDOM(0, 2)), "axis 0 is empty");
    assert_invalid(NODE("TopK", NULL, SIX, INTS(4)), "K is 4, but must be from 0 to 3");
    assert_invalid(NODE("CumSum", NULL, SIX, INTS(0, 1)), "must be one number");
}

Test(reductions, fields_are_local_on_the_other_axes) {
    assert_reads(NODE("ReduceSum", DROP, RANDOM(4, 5, 6), INTS(1)), FV_REGION({1, 2}, {3, 5}),
                 FV_REGION({1, 2}, {0, 5}, {3, 5}));
    assert_reads(NODE("Softmax", FV_ATTRS(softmax, .axis = 0), RANDOM(4, 5)), FV_REGION({1, 2}, {3, 5}),
                 FV_REGION({0, 4}, {3, 5}));
    assert_reads(NODE("CumSum", FV_ATTRS(cum_sum, .exclusive = 1), RANDOM(9), INTS(0)), FV_REGION({3, 5}),
                 FV_REGION({0, 4}));
    assert_reads(NODE("CumSum", FV_ATTRS(cum_sum, .reverse = 1), RANDOM(9), INTS(0)), FV_REGION({3, 5}),
                 FV_REGION({3, 9}));
}

Test(reductions, wider_forms_agree) {
    assert_expands(NODE("ReduceMean", NULL, RANDOM_OF(FV_F16, 3, 50), INTS(1)));
    assert_expands(NODE("ReduceL2", DROP, RANDOM_OF(FV_F16, 3, 50), INTS(0)));
}

Test(reductions, axes_follow_a_change_of_layout) {
    assert_permutes(NODE("ReduceMean", NULL, RANDOM(2, 3, 4, 5), INTS(-1, 2)));
    assert_permutes(NODE("Softmax", FV_ATTRS(softmax, .axis = 1), RANDOM(2, 3, 4, 5)));
    assert_permutes(NODE("ArgMin", FV_ATTRS(arg, .axis = -2), RANDOM(2, 3, 4, 5)));
    assert_permutes(NODE("TopK", FV_ATTRS(top_k, .largest = 0), RANDOM(2, 3, 4, 5), INTS(2)));
}
