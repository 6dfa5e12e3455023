/* The activations that epilogues and elementwise kernels share. They keep a NaN. */
#ifndef FOVEA_GPU_ACTIVATION_H
#define FOVEA_GPU_ACTIVATION_H

/* activation_kind */
#define ACTIVATION_NONE 0
#define ACTIVATION_CLIP 1
#define ACTIVATION_LEAKY 2
#define ACTIVATION_PRELU 3
#define ACTIVATION_SIGMOID 4
#define ACTIVATION_TANH 5
#define ACTIVATION_SWISH 6
#define ACTIVATION_HARD_SIGMOID 7
#define ACTIVATION_HARD_SWISH 8
#define ACTIVATION_GELU 9
#define ACTIVATION_GELU_TANH 10

/* A compiler may turn the comparisons into min and max, which drop a NaN. */
FUNCTION float clip(float x, float low, float high) {
    float raised = x < low ? low : x;
    return isnan(x) ? x : raised > high ? high : raised;
}

FUNCTION float sigmoid(float x) { return FAST_DIVIDE(1.0f, 1.0f + FAST_EXP(x < -87.0f ? 87.0f : -x)); }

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

/* For ACTIVATION_PRELU, `alpha` is the channel's slope. */
FUNCTION float activate(int kind, float x, float alpha, float beta) {
    if (kind == ACTIVATION_NONE) return x;
    if (kind == ACTIVATION_CLIP) return clip(x, alpha, beta);
    if (kind == ACTIVATION_LEAKY || kind == ACTIVATION_PRELU) return x < 0.0f ? alpha * x : x;
    if (kind == ACTIVATION_SIGMOID) return sigmoid(x);
    if (kind == ACTIVATION_TANH) return hyperbolic_tangent(x);
    if (kind == ACTIVATION_SWISH) return x * sigmoid(alpha * x);
    if (kind == ACTIVATION_HARD_SIGMOID) return clip(alpha * x + beta, 0.0f, 1.0f);
    if (kind == ACTIVATION_HARD_SWISH) return x * clip(alpha * x + beta, 0.0f, 1.0f);
    if (kind == ACTIVATION_GELU) return gelu(x);
    return x * sigmoid(1.5957691f * (x + 0.044715f * x * x * x));
}

#endif
