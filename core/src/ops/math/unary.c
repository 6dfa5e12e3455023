/* Functions of one tensor, element by element. */
#include "common.h"

#define SIGNED_NUMBERS (FV_FLOAT_TYPES | FV_SIGNED_TYPES)

static const fv_attr binarizer[] = {FV_ATTR(fv_binarizer_attrs, threshold, .doc = "Greater values become 1")};

static const fv_attr is_inf[] = {
    FV_ATTR(fv_is_inf_attrs, detect_negative, .max = 1, .doc = "Whether minus infinity counts"),
    FV_ATTR(fv_is_inf_attrs, detect_positive, .max = 1, .doc = "Whether plus infinity counts"),
};

static fv_status infer_test(fv_node *node) { return fv_set_output(node, 0, FV_BOOL, fv_input_shape(node, 0)); }

#define PORTS_X(types) .inputs = FV_PORTS({"X", 0, types}), .outputs = FV_PORTS({"Y"})
#define PORTS_INPUT(types) .inputs = FV_PORTS({"input", 0, types}), .outputs = FV_PORTS({"output"})
#define FUNCTION(title, text, ...)                                                                                     \
    { .name = (title), .doc = (text), ELEMENTWISE, .infer = fv_infer_like_input, __VA_ARGS__ }
#define TEST(title, text, ...)                                                                                         \
    { .name = (title), .doc = (text), ELEMENTWISE, .infer = infer_test, __VA_ARGS__ }

/* clang-format off */
OPERATORS(unary,
    FUNCTION("Abs", "Absolute value", PORTS_X(FV_NUMBER_TYPES)),
    FUNCTION("Neg", "Negation", PORTS_X(SIGNED_NUMBERS)),
    FUNCTION("Sign", "-1, 0 or 1", PORTS_INPUT(FV_NUMBER_TYPES)),
    FUNCTION("Ceil", "Rounds up", PORTS_X(FV_FLOAT_TYPES)),
    FUNCTION("Floor", "Rounds down", PORTS_X(FV_FLOAT_TYPES)),
    FUNCTION("Round", "Rounds to nearest, ties to even", PORTS_X(FV_FLOAT_TYPES)),
    FUNCTION("Reciprocal", "1 / x", PORTS_X(FV_FLOAT_TYPES)),
    FUNCTION("Sqrt", "Square root", PORTS_X(FV_FLOAT_TYPES)),
    FUNCTION("Exp", "Exponential", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Log", "Natural logarithm", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Erf", "Error function", PORTS_INPUT(FV_NUMBER_TYPES)),
    FUNCTION("Sin", "Sine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Cos", "Cosine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Tan", "Tangent", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Asin", "Inverse sine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Acos", "Inverse cosine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Atan", "Inverse tangent", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Sinh", "Hyperbolic sine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Cosh", "Hyperbolic cosine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Asinh", "Inverse hyperbolic sine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Acosh", "Inverse hyperbolic cosine", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Atanh", "Inverse hyperbolic tangent", PORTS_INPUT(FV_FLOAT_TYPES)),
    FUNCTION("Not", "Logical negation", PORTS_X(FV_TYPE(FV_BOOL))),
    FUNCTION("BitwiseNot", "Flips every bit", PORTS_X(FV_INTEGER_TYPES)),
    FUNCTION("Binarizer", "1 above a threshold, else 0", PORTS_X(FV_NUMBER_TYPES), FV_ATTR_TABLE(binarizer, binarizer),
             .domain = ML_DOMAIN),

    TEST("IsNaN", "Whether x is not a number", PORTS_X(FV_FLOAT_TYPES)),
    TEST("IsInf", "Whether x is infinite", PORTS_X(FV_FLOAT_TYPES), FV_ATTR_TABLE(is_inf, is_inf)));
/* clang-format on */
