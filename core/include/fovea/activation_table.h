/* The table of activations. Their operators, the epilogues of fused layers and every backend's kernels come from it.
 * It holds only macros, so that shaders can include it.
 *
 * ROW(number, KIND, operator, meaning, ports, coefficients). New rows go at the end, and numbers never change.
 *   ports         X, or INPUT where ONNX says so: floats, unless SIGNED_ or NUMBER_ comes first. OWN_X is for an
 *                 operator that ONNX lacks.
 *   coefficients  FIXED(alpha, beta); or ONE(kind, field) or TWO(kind, field, field), the attributes of
 *                 FV_ATTRS(kind) that serve as alpha and beta. The kind `activation` has the defaults 1 and 0. */
#ifndef FOVEA_ACTIVATION_TABLE_H
#define FOVEA_ACTIVATION_TABLE_H

/* clang-format off */
#define FV_ACTIVATION_OPERATORS(ROW) \
    ROW(3, CLIP, "Relu", "max(x, 0)", SIGNED_X, FIXED(0, INFINITY)) \
    ROW(4, LEAKY, "LeakyRelu", "alpha x below zero, else x", X, ONE(leaky_relu, alpha)) \
    ROW(5, HARD_SIGMOID, "HardSigmoid", "clip(alpha x + beta, 0, 1)", X, TWO(hard_sigmoid, alpha, beta)) \
    ROW(6, HARD_SWISH, "HardSwish", "x clip(x / 6 + 1 / 2, 0, 1)", X, FIXED(1.0F / 6, 0.5F)) \
    ROW(7, SIGMOID, "Sigmoid", "1 / (1 + exp(-x))", X, FIXED(0, 0)) \
    ROW(8, TANH, "Tanh", "Hyperbolic tangent", INPUT, FIXED(0, 0)) \
    ROW(9, SWISH, "Swish", "x sigmoid(alpha x)", X, ONE(swish, alpha)) \
    ROW(10, GELU, "Gelu", "x times the normal distribution at x", X, APPROXIMATE) \
    ROW(11, SOFTPLUS, "Softplus", "log(1 + exp(x))", X, FIXED(0, 0)) \
    ROW(12, SOFTSIGN, "Softsign", "x / (1 + abs(x))", INPUT, FIXED(0, 0)) \
    ROW(13, MISH, "Mish", "x tanh(softplus(x))", X, FIXED(0, 0)) \
    ROW(14, ELU, "Elu", "alpha (exp(x) - 1) below zero, else x", X, ONE(elu, alpha)) \
    ROW(15, CELU, "Celu", "alpha Elu(x / alpha)", X, ONE(celu, alpha)) \
    ROW(16, SELU, "Selu", "gamma Elu(x), with that alpha", X, TWO(selu, alpha, gamma)) \
    ROW(17, THRESHOLDED, "ThresholdedRelu", "x above alpha, else 0", X, ONE(thresholded_relu, alpha)) \
    ROW(18, SHRINK, "Shrink", "x - sign(x) bias where abs(x) > lambd, else 0", NUMBER_INPUT, TWO(shrink, lambd, bias))

/* Also the kinds that have no operator to themselves. Where an operator fixes the coefficients, a kind takes any: CLIP
 * limits x to [alpha, beta], and HARD_SWISH is x times HARD_SIGMOID. */
#define FV_ACTIVATIONS(ROW) \
    ROW(1, PRELU, "PRelu", "LEAKY, with the slope of the channel as alpha", X, FIXED(0, 0)) \
    ROW(2, GELU_TANH, "Gelu", "Gelu with approximate = tanh", X, FIXED(0, 0)) \
    FV_ACTIVATION_OPERATORS(ROW)
/* clang-format on */

#endif
