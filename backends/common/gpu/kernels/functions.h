/* Real functions that GLSL lacks, leaves undefined somewhere or computes too coarsely. */
#ifndef FOVEA_GPU_FUNCTIONS_H
#define FOVEA_GPU_FUNCTIONS_H

#include "activation.h"

#define LOG_OF_TWO 0.69314718f

FUNCTION float logarithm(float x) {
    if (x == 0.0f) return NEGATIVE_INFINITY;
    if (x < 0.0f || isnan(x)) return NOT_A_NUMBER;
    return isinf(x) ? x : log(x);
}

/* Near 0 it is twice the series of atanh(x / (2 + x)), since 1 + x would lose the low bits. */
FUNCTION float log_of_one_plus(float x) {
    float s = x / (2.0f + x), sum = 0.0f;
    UNROLL for (int n = 9; n > 0; n -= 2) sum = 2.0f / FLOAT(n) + s * s * sum;
    return fabs(x) < 0.3f ? s * sum : logarithm(1.0f + x);
}

/* The same angle within a half turn of 0. The products by the first two parts of 2 pi are exact. */
FUNCTION float principal_angle(float x) {
    float turns = rint(x * 0.15915494f);
    float angle = fma(turns, -5.0703634e-6f, fma(turns, -0.0019302368f, fma(turns, -6.28125f, x)));
    return fabs(x) < 1e5f ? angle : x;
}

/* Small whole exponents multiply out, which is exact wherever the result is representable. */
FUNCTION float power(float x, float y) {
    bool whole = y == floor(y);
    if (whole && fabs(y) <= 32.0f) {
        float result = 1.0f, square = x;
        for (int n = INT(fabs(y)); n > 0; n >>= 1) {
            if ((n & 1) != 0) result *= square;
            square *= square;
        }
        return y < 0.0f ? 1.0f / result : result;
    }
    if (x == 1.0f) return x;
    if (isnan(x) || isnan(y) || (x < 0.0f && !whole && !isinf(x))) return NOT_A_NUMBER;
    float size = x == 0.0f || isinf(x) ? ((x == 0.0f) == (y > 0.0f) ? 0.0f : POSITIVE_INFINITY) : pow(fabs(x), y);
    return x < 0.0f && whole && 0.5f * y != floor(0.5f * y) ? -size : size;
}

#endif
