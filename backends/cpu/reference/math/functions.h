/* Functions of numbers that several kernels use. Like NumPy's, they pass NaN on. */
#ifndef FOVEA_CPU_REFERENCE_FUNCTIONS_H
#define FOVEA_CPU_REFERENCE_FUNCTIONS_H

#include <fovea/activation.h>
#include <math.h>

static inline double larger(double a, double b) { return a > b || isnan(a) ? a : b; }
static inline double smaller(double a, double b) { return a < b || isnan(a) ? a : b; }
static inline double clamp(double x, double low, double high) { return smaller(larger(x, low), high); }
static inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static inline double softplus(double x) { return larger(x, 0) + log1p(exp(-fabs(x))); }
static inline double softsign(double x) { return x / (1 + fabs(x)); }
static inline double leaky(double x, double slope) { return x < 0 ? slope * x : x; }
static inline double elu(double x, double alpha) { return x < 0 ? alpha * expm1(x) : x; }

static inline double activation(fv_activation_kind kind, double x, double alpha, double beta) {
    switch (kind) {
    case FV_ACTIVATION_CLIP: return clamp(x, alpha, beta);
    case FV_ACTIVATION_PRELU:
    case FV_ACTIVATION_LEAKY: return leaky(x, alpha);
    case FV_ACTIVATION_HARD_SIGMOID: return clamp(alpha * x + beta, 0, 1);
    case FV_ACTIVATION_HARD_SWISH: return x * clamp(x / 6 + 0.5, 0, 1); /* the operator's, in full precision */
    case FV_ACTIVATION_SIGMOID: return sigmoid(x);
    case FV_ACTIVATION_TANH: return tanh(x);
    case FV_ACTIVATION_SWISH: return x * sigmoid(alpha * x);
    case FV_ACTIVATION_GELU: return x * ((1 + erf(x * M_SQRT1_2)) / 2);
    case FV_ACTIVATION_GELU_TANH: return x * ((1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))) / 2);
    case FV_ACTIVATION_SOFTPLUS: return softplus(x);
    case FV_ACTIVATION_SOFTSIGN: return softsign(x);
    case FV_ACTIVATION_MISH: return x * tanh(softplus(x));
    case FV_ACTIVATION_ELU: return elu(x, alpha);
    case FV_ACTIVATION_CELU: return x < 0 ? alpha * expm1(x / alpha) : x;
    case FV_ACTIVATION_SELU: return beta * elu(x, alpha);
    case FV_ACTIVATION_THRESHOLDED: return x > alpha ? x : 0;
    case FV_ACTIVATION_SHRINK: return x < -alpha ? x + beta : x > alpha ? x - beta : 0;
    case FV_ACTIVATION_NONE:
    case FV_ACTIVATION_KINDS: break;
    }
    return x;
}

#endif
