/* The operations of elementwise.h that networks seldom use, and that formulas therefore leave out. */
#include "operations.h"

/* The argument is brought within tan(pi / 8) of 0, where the Taylor series is good to 2e-8. */
FUNCTION float arc_tangent(float x) {
    float size = fabs(x);
    float eighths = size > 2.4142136f ? 2.0f : size > 0.41421356f ? 1.0f : 0.0f;
    float t = eighths == 2.0f ? -1.0f / size : eighths == 1.0f ? (size - 1.0f) / (size + 1.0f) : size;
    float sum = 0.0f;
    UNROLL for (int n = 15; n > 0; n -= 2) sum = 1.0f / FLOAT(n) - t * t * sum;
    float angle = fma(eighths, 0.78539816f, t * sum);
    return x < 0.0f ? -angle : angle;
}

FUNCTION float hyperbolic_cosine(float x) {
    float root = exp(0.5f * min(fabs(x), 100.0f)); /* e^x itself overflows before the result does */
    EXACT float rising = 0.5f * root * root;
    return isnan(x) ? x : rising + 0.5f / root / root;
}

/* The root of a product that may overflow. */
FUNCTION float root_of(float a, float b) { return a < 0.0f || b < 0.0f ? NOT_A_NUMBER : sqrt(a) * sqrt(b); }

FUNCTION float with_sign_of(float x, float size) { return x < 0.0f ? -size : size; }

/* As C's fmod(), and as exact: the long division of the significands. */
FUNCTION float truncated_remainder(float a, float b) {
    if (isnan(a) || isnan(b) || isinf(a) || b == 0.0f) return NOT_A_NUMBER;
    if (fabs(a) < fabs(b)) return a;
    int high = max(INT(FLOAT_BITS(fabs(a)) >> 23), 1), low = max(INT(FLOAT_BITS(fabs(b)) >> 23), 1);
    uint64_t rest = UINT64(FLOAT_BITS(fabs(a)) - (UINT(high - 1) << 23));
    uint64_t divisor = UINT64(FLOAT_BITS(fabs(b)) - (UINT(low - 1) << 23));
    for (int gap = high - low; gap >= 0; gap -= 32) rest = (rest << min(gap, 32)) % divisor;
    return with_sign_of(a, FLOAT(UINT(rest)) / 8388608.0f * BITS_FLOAT(UINT(low) << 23));
}

/* IsInf's coefficients tell which signs count, and Binarizer's first is its threshold. */
FUNCTION float rare_operation(int operation, float a, float b, float c, vec2 coefficients) {
    float size = fabs(a);
    switch (operation) {
    case OPERATION_TANGENT: return sin(principal_angle(a)) / cos(principal_angle(a));
    case OPERATION_ARC_SINE: return arc_tangent(a / root_of(1.0f - a, 1.0f + a));
    case OPERATION_ARC_COSINE: return size > 1.0f ? NOT_A_NUMBER : 2.0f * arc_tangent(sqrt((1.0f - a) / (1.0f + a)));
    case OPERATION_ARC_TANGENT: return arc_tangent(a);
    case OPERATION_HYPERBOLIC_SINE: return hyperbolic_tangent(a) * hyperbolic_cosine(a);
    case OPERATION_HYPERBOLIC_COSINE: return hyperbolic_cosine(a);
    case OPERATION_AREA_SINE:
        if (size > 1e4f) return with_sign_of(a, logarithm(size) + LOG_OF_TWO);
        return with_sign_of(a, log_of_one_plus(size + a * a / (1.0f + sqrt(1.0f + a * a))));
    case OPERATION_AREA_COSINE:
        return a > 1e4f ? logarithm(a) + LOG_OF_TWO : log_of_one_plus(a - 1.0f + root_of(a - 1.0f, a + 1.0f));
    case OPERATION_AREA_TANGENT:
        return size > 1.0f ? NOT_A_NUMBER : with_sign_of(a, 0.5f * log_of_one_plus(2.0f * size / (1.0f - size)));
    case OPERATION_IS_NAN: return isnan(a) ? 1.0f : 0.0f;
    case OPERATION_IS_INFINITE: return !isinf(a) ? 0.0f : a < 0.0f ? coefficients.x : coefficients.y;
    case OPERATION_EXCEEDS: return a > coefficients.x ? 1.0f : 0.0f;
    }
    float rest = truncated_remainder(a, b);
    return operation == OPERATION_REMAINDER || rest == 0.0f || (rest < 0.0f) == (b < 0.0f) ? rest : rest + b;
}
