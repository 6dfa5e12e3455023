#include "../math/cases.h"

#define MODEL(...) FV_ATTRS(linear, __VA_ARGS__)
#define IDENTITY .coefficients = FV_FLOATS(1, 0, 0, 0, 1, 0, 0, 0, 1)

Test(linear, a_vector_is_one_sample) {
    assert_gives(NODE("LinearClassifier", MODEL(IDENTITY, .classlabels_ints = FV_INTS(7, 8, 9)), INTS(1, 3, 2)),
                 INTS(8), F32(DIMS(1, 3), 1, 3, 2));
    assert_gives(NODE("LinearRegressor", MODEL(.coefficients = FV_FLOATS(1, 10)), FLOATS(1, 2)), F32(DIMS(1, 1), 21));
}

Test(linear, one_row_of_a_binary_model_gives_two_columns) {
#define BINARY(...) MODEL(.coefficients = FV_FLOATS(2), .intercepts = FV_FLOATS(-2), __VA_ARGS__)
    const fv_array *x = F32(DIMS(3, 1), 0, 1, 1.5F);
    assert_gives(NODE("LinearClassifier", BINARY(.classlabels_ints = FV_INTS(-1, 5)), x), INTS(-1, -1, 5),
                 F32(DIMS(3, 2), 2, -2, 0, 0, -1, 1));
    assert_gives(NODE("LinearClassifier",
                      BINARY(.classlabels_strings = FV_STRINGS("no", "yes"), .post_transform = FV_POST_LOGISTIC), x),
                 INTS(0, 0, 1), F32(DIMS(3, 2), 0.880797F, 0.119203F, 0.5F, 0.5F, 0.268941F, 0.731059F));
}

Test(linear, several_targets) {
    assert_gives(NODE("LinearRegressor",
                      MODEL(.coefficients = FV_FLOATS(1, 1, 1, -1), .intercepts = FV_FLOATS(0, 10), .targets = 2),
                      VALUES(FV_F64, double, DIMS(2, 2), 1, 2, 3, 5)),
                 F32(DIMS(2, 2), 3, 9, 8, 8));
}

Test(linear, post_transforms) {
#define TRANSFORM(kind, ...)                                                                                           \
    NODE("LinearRegressor", MODEL(IDENTITY, .targets = 3, .post_transform = kind), FLOATS(__VA_ARGS__))
    assert_gives(TRANSFORM(FV_POST_SOFTMAX, 0, logf(2), logf(5)), F32(DIMS(1, 3), 0.125F, 0.25F, 0.625F));
    assert_gives(TRANSFORM(FV_POST_SOFTMAX_ZERO, 0, logf(2), logf(6)), F32(DIMS(1, 3), 0, 0.25F, 0.75F));
    assert_gives(TRANSFORM(FV_POST_LOGISTIC, 0, logf(3), -logf(3)), F32(DIMS(1, 3), 0.5F, 0.75F, 0.25F));
    assert_gives(TRANSFORM(FV_POST_PROBIT, 0.25F, 0.5F, 0.75F), F32(DIMS(1, 3), -0.674574F, 0, 0.674574F));
}

Test(linear, preprocessing) {
    const fv_array *x = F32(DIMS(2, 2), 1, 2, 3, 4);
    assert_gives(NODE("Scaler", FV_ATTRS(scaler, .offset = FV_FLOATS(1, 2), .scale = FV_FLOATS(10)), x),
                 F32(DIMS(2, 2), 0, 0, 20, 20));
    assert_gives(NODE("Binarizer", FV_ATTRS(binarizer, .threshold = 1.5F), INTS(1, 2)), INTS(0, 1));
    assert_gives(NODE("ArrayFeatureExtractor", NULL, x, INTS(1)), F32(DIMS(2, 1), 2, 4));
    assert_gives(NODE("ArrayFeatureExtractor", NULL, INTS(7, 8, 9), INTS(2, 0)),
                 VALUES(FV_I64, int64_t, DIMS(1, 2), 9, 7));
}

Test(linear, invalid_nodes_are_refused) {
    assert_invalid(NODE("LinearRegressor", MODEL(IDENTITY), RANDOM(2)),
                   "9 coefficients do not make rows for the 2 features");
    assert_invalid(NODE("LinearRegressor", MODEL(IDENTITY), RANDOM(3)), "targets is 1, but there are 3 rows");
    assert_invalid(NODE("LinearClassifier", MODEL(IDENTITY, .intercepts = FV_FLOATS(1)), RANDOM(3)), "1 intercepts");
    assert_invalid(NODE("LinearClassifier", MODEL(IDENTITY, .classlabels_ints = FV_INTS(0, 1)), RANDOM(3)),
                   "2 class labels");
    assert_invalid(NODE("LinearClassifier", MODEL(IDENTITY), RANDOM(1, 1, 3)), "X has shape 1x1x3");
    assert_invalid(NODE("Scaler", FV_ATTRS(scaler, .scale = FV_FLOATS(1, 2)), RANDOM(3)), "scale has 2 numbers");
}
