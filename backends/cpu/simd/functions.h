/* Elementary functions of a vector, good to a few units in the last place. The polynomials are minimax fits. */
#pragma once

#include "simd/vector.h"

#include <math.h>

/* Adding it to a small number leaves the nearest integer, with ties to even, in the low bits. */
static const float ROUNDER = 0x1.8p23F;
static const float LOG2_E = 1.44269504F;

TEMPLATE vector clamp(vector x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }

TEMPLATE vector leaky(vector x, vector slope) {
#if defined(CPU_ISA_AVX2)
    return choose((integers)x, x * slope, x); /* the blend looks only at the sign */
#else
    return choose(x < 0, x * slope, x);
#endif
}

/* The coefficients run from the highest power down. */
TEMPLATE vector polynomial(vector x, const float *coefficients, int count) {
    vector sum = splat(coefficients[0]);
    UNROLLED for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

/* e^x = 2^power * (1 + fraction) */
typedef struct {
    integers power;
    vector fraction;
} exponential_parts;

TEMPLATE exponential_parts split_exponential(vector x) {
    static const float series[] = {1.395120168e-03F, 8.368898235e-03F, 4.166619669e-02F, 1.666651877e-01F, 0.5F};
    const vector rounder = splat(ROUNDER);
    vector shifted = multiply_add(x, splat(LOG2_E), rounder), power = shifted - rounder;
    vector rest = multiply_add(power, splat(2.12194440e-4F), multiply_add(power, splat(-0.693359375F), x));
    return (exponential_parts){(integers)shifted - (integers)rounder,
                               multiply_add(rest * rest, polynomial(rest, series, 5), rest)};
}

TEMPLATE vector power_of_two(integers power) { return (vector)((words)(power + 127) << 23); }

/* Results below 3e-38 are zero, which keeps slow subnormal numbers out of the layers that follow. */
TEMPLATE vector exponential(vector x) {
    exponential_parts parts = split_exponential(clamp(x, -86.5F, 89));
    vector result = multiply_add(parts.fraction, splat(2), splat(2)) * power_of_two(parts.power - 1);
    return (vector)(~(x < -86.5F) & (integers)result);
}

/* e^x - 1, for x in [-80, 80] */
TEMPLATE vector exponential_less_one(vector x) {
    exponential_parts parts = split_exponential(x);
    vector scale = power_of_two(parts.power);
    return multiply_add(scale, parts.fraction, scale - 1);
}

/* term + 2^x: cheaper than exponential(), and as good where it matters to a sigmoid. */
TEMPLATE vector plus_power(float term, vector x) {
    static const float series[] = {1.326472533e-03F, 9.671512770e-03F, 5.550733749e-02F,
                                   2.402224208e-01F, 6.931469776e-01F, 1};
    const vector rounder = splat(ROUNDER + 127); /* the low bits are then a float's exponent field */
    x = clamp(x, -120, 128);
    vector shifted = x + rounder;
    return multiply_add(polynomial(x - (shifted - rounder), series, 6), (vector)((words)shifted << 23), splat(term));
}

/* 2^x, for x up to 0. Results below 2^-100 are zero, so that even their products are seldom subnormal. */
TEMPLATE vector power_at_most_one(vector x) {
#if defined(CPU_ISA_AVX512)
    static const float series[] = {1.867146117e-03F, 9.016996294e-03F, 5.579993749e-02F,
                                   2.401644434e-01F, 6.931513124e-01F, 1};
    const vector fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, splat(-100), _CMP_NLT_UQ), polynomial(fraction, series, 6), x);
#else
    return (vector)(~(x < -100) & (integers)plus_power(0, x));
#endif
}

TEMPLATE vector sigmoid(vector x) { return 1 / plus_power(1, x * -LOG2_E); }

TEMPLATE vector hyperbolic_tangent(vector x) {
    vector grown = exponential_less_one(2 * clamp(x, -10, 10));
    return grown / (grown + 2);
}

/* erf(x) = 1 - e^(-x p(x)) on [0, 4], and is 1 in single precision beyond. */
TEMPLATE vector error_function(vector x) {
    static const float series[] = {-2.534523223e-05F, 2.768173433e-04F,  -9.860665801e-04F, -5.265352412e-04F,
                                   1.951099412e-02F,  -1.028648005e-01F, -6.366117563e-01F, -1.128379275F};
    vector size = at_most(magnitude(x), splat(4));
    return with_sign(magnitude(exponential_less_one(size * polynomial(size, series, 8))), x);
}

/* The normal distribution's tail beyond |x| is 2^p(|x|). */
TEMPLATE vector gelu(vector x) {
    static const float series[] = {
        1.930076705e-05F, -6.570148841e-04F, 7.743633185e-03F, -5.294450554e-02F, -4.590761448e-01F, -1.151117594F, -1};
    const vector tail = power_at_most_one(polynomial(at_most(magnitude(x), splat(16)), series, 7));
    return x * choose(x < 0, tail, 1 - tail);
}

/* log((1 + s) / (1 - s)), for s up to a third. */
TEMPLATE vector log_of_ratio(vector s) {
    static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    return s * polynomial(s * s, series, 7);
}

TEMPLATE vector logarithm(vector x) {
    const int32_t root_of_half = 0x3F3504F3;
    integers subnormal = x < 0x1p-126F, bits = (integers)magnitude(choose(subnormal, x * 0x1p23F, x));
    integers power = (bits - root_of_half) >> 23;
    vector rest = (vector)((words)bits - ((words)power << 23));
    vector result = multiply_add(__builtin_convertvector(power - (subnormal & 23), vector), splat(1 / LOG2_E),
                                 log_of_ratio((rest - 1) / (rest + 1)));
    vector special = choose(x < 0, splat(__builtin_nanf("")), choose(x == 0, splat(-__builtin_inff()), x));
    return choose((x > 0) & (x < __builtin_inff()), result, special);
}

TEMPLATE vector softplus(vector x) {
    vector small = exponential(-magnitude(x));
    return at_least(x, splat(0)) + log_of_ratio(small / (small + 2));
}

TEMPLATE vector mish(vector x) {
    vector grown = exponential(at_most(x, splat(20))), squared = grown * (grown + 2);
    return x * (squared / (squared + 2));
}

TEMPLATE vector elu(vector x, float alpha) { return choose(x < 0, alpha * exponential_less_one(clamp(x, -80, 0)), x); }

TEMPLATE vector exponential_less_one_anywhere(vector x) {
    return choose(x > 80, exponential(x), exponential_less_one(clamp(x, -80, 80)));
}

/* x - turns * pi, with more digits of pi than a float has. */
TEMPLATE vector less_half_turns(vector x, vector turns) {
    typedef double doubles __attribute__((vector_size(LANES * 8)));
    const float high = (float)M_PI, low = (float)(M_PI - high), lowest = (float)(M_PI - high - low);
    if (!FUSES)
        return __builtin_convertvector(
            __builtin_convertvector(x, doubles) - __builtin_convertvector(turns, doubles) * M_PI, vector);
    return multiply_add(turns, splat(-lowest), multiply_add(turns, splat(-low), multiply_add(turns, splat(-high), x)));
}

/* sin(x + quarters * pi / 2). Huge angles are left to the library. */
TEMPLATE vector sine(vector x, int quarters) {
    static const float series[] = {1 / 6227020800.0F, -1 / 39916800.0F, 1 / 362880.0F,
                                   -1 / 5040.0F,      1 / 120.0F,       -1 / 6.0F};
    const vector shifted = multiply_add(x, splat((float)M_1_PI), splat(0.5F * (float)quarters)) + ROUNDER;
    const vector rest = less_half_turns(x, shifted - ROUNDER - 0.5F * (float)quarters);
    vector y = multiply_add(rest * rest * rest, polynomial(rest * rest, series, 6), rest);
    y = (vector)((words)y ^ (words)shifted << 31);
    const integers large = magnitude(x) > 0x1p20F;
    for (int lane = 0; __builtin_expect(any(large), 0) && lane < LANES; lane++)
        if (large[lane]) y[lane] = quarters ? cosf(x[lane]) : sinf(x[lane]);
    return y;
}

/* These functions are long chains of dependent steps, so several vectors go through them side by side. */
enum { INTERLEAVED = 4 };

/* The epilogue's function, without its slopes, in place. `values` has room for a multiple of INTERLEAVED. */
void SIMD(activate)(vector *values, int64_t count, const cpu_epilogue *epilogue);

TEMPLATE vector evaluate(cpu_function function, vector x, float alpha, float beta) {
    switch (function) {
    case CPU_IDENTITY: return x;
    case CPU_CLIP: return clamp(x, alpha, beta);
    case CPU_PRELU:
    case CPU_LEAKY: return leaky(x, splat(alpha));
    case CPU_HARD_SIGMOID: return clamp(multiply_add(x, splat(alpha), splat(beta)), 0, 1);
    case CPU_HARD_SWISH: return x * clamp(multiply_add(x, splat(alpha), splat(beta)), 0, 1);
    case CPU_SIGMOID: return sigmoid(x);
    case CPU_SWISH: return x / plus_power(1, x * (-LOG2_E * alpha));
    case CPU_TANH: return hyperbolic_tangent(x);
    case CPU_GELU: return gelu(x);
    case CPU_GELU_TANH:
        return x / plus_power(1, x * multiply_add(x * x, splat(-0.0713548163F * LOG2_E), splat(-1.59576912F * LOG2_E)));
    case CPU_SOFTPLUS: return softplus(x);
    case CPU_SOFTSIGN: return x / (1 + magnitude(x));
    case CPU_MISH: return mish(x);
    case CPU_ELU: return elu(x, alpha);
    case CPU_CELU: return choose(x < 0, alpha * exponential_less_one_anywhere(x / alpha), x);
    case CPU_SELU: return beta * elu(x, alpha);
    case CPU_THRESHOLDED: return choose(x > alpha, x, splat(0));
    case CPU_SHRINK: return choose(x < -alpha, x + beta, choose(x > alpha, x - beta, splat(0)));
    case CPU_ERF: return error_function(x);
    case CPU_EXP: return exponential(x);
    case CPU_SQRT: return square_root(x);
    case CPU_RECIPROCAL: return 1 / x;
    case CPU_ABS: return magnitude(x);
    case CPU_NEGATE: return -x;
    case CPU_LOG: return logarithm(x);
    case CPU_SINE: return sine(x, 0);
    case CPU_COSINE: return sine(x, 1);
    }
    return x;
}
