/* Elementary functions of a vector, good to a few units in the last place. The polynomials are minimax fits. */
#pragma once

#include "simd/vector.h"

/* Adding it to a small number leaves the nearest integer, with ties to even, in the low bits. */
static const float ROUNDER = 0x1.8p23F;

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
    vector shifted = multiply_add(x, splat(1.44269504F), rounder), power = shifted - rounder;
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

TEMPLATE vector sigmoid(vector x) { return 1 / (1 + exponential(-x)); }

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

TEMPLATE vector evaluate(cpu_function function, vector x, float alpha, float beta) {
    switch (function) {
    case CPU_IDENTITY: return x;
    case CPU_CLAMP: return clamp(x, alpha, beta);
    case CPU_LEAKY: return leaky(x, splat(alpha));
    case CPU_HARD_SIGMOID: return clamp(multiply_add(x, splat(alpha), splat(beta)), 0, 1);
    case CPU_HARD_SWISH: return x * clamp(multiply_add(x, splat(alpha), splat(beta)), 0, 1);
    case CPU_SIGMOID: return sigmoid(x);
    case CPU_SWISH: return x / (1 + exponential(-alpha * x));
    case CPU_TANH: return hyperbolic_tangent(x);
    case CPU_GELU: return x * multiply_add(error_function(x * 0.70710678F), splat(0.5F), splat(0.5F));
    case CPU_GELU_TANH: return x * sigmoid(x * multiply_add(x * x, splat(0.0713548163F), splat(1.59576912F)));
    case CPU_ERF: return error_function(x);
    case CPU_EXP: return exponential(x);
    case CPU_SQRT: return square_root(x);
    case CPU_RECIPROCAL: return 1 / x;
    case CPU_ABS: return magnitude(x);
    case CPU_NEGATE: return -x;
    }
    return x;
}
