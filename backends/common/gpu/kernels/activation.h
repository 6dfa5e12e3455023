/* The activations that epilogues and elementwise kernels share. They keep a NaN. */
#ifndef FOVEA_GPU_ACTIVATION_H
#define FOVEA_GPU_ACTIVATION_H

#include <fovea/activation_table.h>

#define ACTIVATION_PRELU 1

/* A compiler may turn the comparisons into min and max, which drop a NaN. */
FUNCTION float clip(float x, float low, float high) {
    float raised = x < low ? low : x;
    return isnan(x) ? x : raised > high ? high : raised;
}

/* It reaches 0, since a huge x may multiply it. */
FUNCTION float sigmoid(float x) { return x < -87.0f ? 0.0f : FAST_DIVIDE(1.0f, 1.0f + FAST_EXP(-x)); }

/* Near 0 the closed form cancels, so the Taylor series serves there. */
FUNCTION float hyperbolic_tangent(float x) {
    float s = x * x;
    float series = x + x * s * (-0.33333333f + s * (0.13333333f + s * (-0.053968254f + s * 0.021869489f)));
    return s < 0.0625f ? series : 2.0f * sigmoid(2.0f * x) - 1.0f;
}

/* erfc(x) for x >= 0, to 1.5e-7: Abramowitz and Stegun, 7.1.26. */
FUNCTION float error_complement(float x) {
    float t = FAST_DIVIDE(1.0f, 1.0f + 0.3275911f * x);
    float sum = 0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f)));
    return t * sum * FAST_EXP(-x * x);
}

FUNCTION float error_function(float x) {
    float s = x * x;
    float series = 1.1283792f * x * (1.0f + s * (-0.33333333f + s * (0.1f + s * (-0.023809524f + s * 0.0046296296f))));
    float tail = 1.0f - error_complement(fabs(x));
    return s < 0.125f ? series : x < 0.0f ? -tail : tail;
}

FUNCTION float gelu(float x) {
    float tail = 0.5f * error_complement(fabs(x) * 0.70710678f);
    return x * (x < 0.0f ? tail : 1.0f - tail);
}

FUNCTION float softplus(float x) {
    float t = FAST_EXP(-fabs(x));
    float log_1_plus_t = t < 0.03f ? t * (1.0f + t * (-0.5f + t * (0.33333333f - 0.25f * t))) : log(1.0f + t);
    return isnan(x) ? x : x > 0.0f ? x + log_1_plus_t : log_1_plus_t;
}

FUNCTION float exponential_less_one(float x) {
    float series = x * (1.0f + x * (0.5f + x * (0.16666667f + x * 0.041666667f)));
    return fabs(x) < 0.05f ? series : x < -87.0f ? -1.0f : x > 88.8f ? POSITIVE_INFINITY : FAST_EXP(x) - 1.0f;
}

FUNCTION float elu(float x, float alpha) { return x < 0.0f ? alpha * exponential_less_one(x) : x; }

/* A formula for each kind of the table. */
/* clang-format off */
#define FORMULA_PRELU FORMULA_LEAKY
#define FORMULA_GELU_TANH x * sigmoid(1.5957691f * (x + 0.044715f * x * x * x))
#define FORMULA_CLIP clip(x, alpha, beta)
#define FORMULA_LEAKY x < 0.0f ? alpha * x : x
#define FORMULA_HARD_SIGMOID clip(alpha * x + beta, 0.0f, 1.0f)
#define FORMULA_HARD_SWISH x * FORMULA_HARD_SIGMOID
#define FORMULA_SIGMOID sigmoid(x)
#define FORMULA_TANH hyperbolic_tangent(x)
#define FORMULA_SWISH x * sigmoid(alpha * x)
#define FORMULA_GELU gelu(x)
#define FORMULA_SOFTPLUS softplus(x)
#define FORMULA_SOFTSIGN isinf(x) ? NOT_A_NUMBER : fabs(x) > 1e30f ? sign(x) : x / (1.0f + fabs(x))
#define FORMULA_MISH x * hyperbolic_tangent(softplus(x))
#define FORMULA_ELU elu(x, alpha)
#define FORMULA_CELU x < 0.0f ? alpha * exponential_less_one(x / alpha) : x
#define FORMULA_SELU beta * elu(x, alpha)
#define FORMULA_THRESHOLDED x > alpha ? x : 0.0f
#define FORMULA_SHRINK x < -alpha ? x + beta : x > alpha ? x - beta : 0.0f
/* clang-format on */

#define ACTIVATION_CASE(number, KIND, type, meaning, ports, coefficients)                                              \
    if (kind == number) return FORMULA_##KIND;

FUNCTION float activate(int kind, float x, float alpha, float beta) {
    FV_ACTIVATIONS(ACTIVATION_CASE)
    return x;
}

#endif
