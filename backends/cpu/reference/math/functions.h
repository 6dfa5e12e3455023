/* Functions of numbers that several kernels use. Like NumPy's, they pass NaN on. */
#ifndef FOVEA_CPU_REFERENCE_FUNCTIONS_H
#define FOVEA_CPU_REFERENCE_FUNCTIONS_H

#include <math.h>

static inline double larger(double a, double b) { return a > b || isnan(a) ? a : b; }
static inline double smaller(double a, double b) { return a < b || isnan(a) ? a : b; }
static inline double clamp(double x, double low, double high) { return smaller(larger(x, low), high); }
static inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static inline double softplus(double x) { return larger(x, 0) + log1p(exp(-fabs(x))); }
static inline double softsign(double x) { return x / (1 + fabs(x)); }
static inline double leaky(double x, double slope) { return x < 0 ? slope * x : x; }
static inline double elu(double x, double alpha) { return x < 0 ? alpha * expm1(x) : x; }

#endif
