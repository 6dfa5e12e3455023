/* The operations of elementwise.h on real numbers. An activation takes the coefficients. */
#include "functions.h"
#include "types.h"

FUNCTION float common_operation(int operation, float a, float b, float c, vec2 coefficients) {
    switch (operation) {
    case OPERATION_ADD: return a + b;
    case OPERATION_SUBTRACT: return a - b;
    case OPERATION_MULTIPLY: return a * b;
    case OPERATION_DIVIDE: return real_quotient(a, b);
    case OPERATION_MAXIMUM: return larger(a, b);
    case OPERATION_MINIMUM: return smaller(a, b);
    case OPERATION_PRELU: return a < 0.0f ? a * b : a;
    case OPERATION_CLIP: return clip(a, b, c);
    case OPERATION_RELU: return larger(a, 0.0f);
    }
    return activate(operation, a, coefficients.x, coefficients.y);
}

FUNCTION bool compare(int operation, bool less, bool same, bool greater) {
    switch (operation) {
    case OPERATION_LESS: return less;
    case OPERATION_LESS_OR_EQUAL: return less || same;
    case OPERATION_GREATER: return greater;
    case OPERATION_GREATER_OR_EQUAL: return greater || same;
    }
    return same;
}

FUNCTION float real_operation(int operation, float a, float b, float c, vec2 coefficients) {
    if (operation <= LAST_WIDE_OPERATION) return common_operation(operation, a, b, c, coefficients);
    switch (operation) {
    case OPERATION_ABSOLUTE: return fabs(a);
    case OPERATION_NEGATE: return -a;
    case OPERATION_SIGN: return a > 0.0f ? 1.0f : a < 0.0f ? -1.0f : a;
    case OPERATION_FLOOR: return floor(a);
    case OPERATION_CEIL: return ceil(a);
    case OPERATION_ROUND: return rint(a);
    case OPERATION_RECIPROCAL: return 1.0f / a;
    case OPERATION_ROOT: return a < 0.0f ? NOT_A_NUMBER : sqrt(a);
    case OPERATION_EXPONENTIAL: return isnan(a) ? a : exp(a);
    case OPERATION_LOGARITHM: return logarithm(a);
    case OPERATION_SINE: return sin(principal_angle(a));
    case OPERATION_COSINE: return cos(principal_angle(a));
    case OPERATION_ERROR_FUNCTION: return error_function(a);
    case OPERATION_POWER: return power(a, b);
    case OPERATION_WHERE: return a != 0.0f ? b : c;
    }
    return compare(operation, a<b, a == b, a> b) ? 1.0f : 0.0f;
}
