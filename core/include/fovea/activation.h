/* The activations that fused operators apply. */
#ifndef FOVEA_ACTIVATION_H
#define FOVEA_ACTIVATION_H

#include <fovea/base.h>

typedef enum fv_activation_kind {
    FV_ACTIVATION_NONE,
    FV_ACTIVATION_CLIP,  /* to [alpha, beta]; Relu is [0, infinity] */
    FV_ACTIVATION_LEAKY, /* x < 0 ? alpha x : x */
    FV_ACTIVATION_PRELU, /* x < 0 ? slope[channel] x : x */
    FV_ACTIVATION_SIGMOID,
    FV_ACTIVATION_TANH,
    FV_ACTIVATION_SWISH,        /* x sigmoid(alpha x) */
    FV_ACTIVATION_HARD_SIGMOID, /* clip(alpha x + beta, 0, 1) */
    FV_ACTIVATION_HARD_SWISH,   /* x clip(alpha x + beta, 0, 1) */
    FV_ACTIVATION_GELU,
    FV_ACTIVATION_GELU_TANH,
    FV_ACTIVATION_KINDS,
} fv_activation_kind;

#define FV_ACTIVATION_BIT(kind) ((uint64_t)1 << (unsigned)(kind))
/* All that this header knows. */
#define FV_ALL_ACTIVATIONS (FV_ACTIVATION_BIT(FV_ACTIVATION_KINDS) - 1)

#endif
