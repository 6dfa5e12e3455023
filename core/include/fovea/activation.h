/* Activations as kernels see them: a kind from the table, and two coefficients. */
#ifndef FOVEA_ACTIVATION_H
#define FOVEA_ACTIVATION_H

#include <fovea/activation_table.h>
#include <fovea/base.h>

FV_BEGIN_DECLS

#define FV_ACTIVATION_ENUMERATOR(number, KIND, ...) FV_ACTIVATION_##KIND = (number),
typedef enum fv_activation_kind {
    FV_ACTIVATION_NONE,
    FV_ACTIVATIONS(FV_ACTIVATION_ENUMERATOR) FV_ACTIVATION_KINDS,
} fv_activation_kind;

/* Sets of kinds: one, and all that this header knows. */
#define FV_ACTIVATION_BIT(kind) ((uint64_t)1 << (unsigned)(kind))
#define FV_ALL_ACTIVATIONS (FV_ACTIVATION_BIT(FV_ACTIVATION_KINDS) - 1)

typedef struct fv_activation {
    int64_t kind;
    float alpha, beta;
} fv_activation;

/* What an inferred node does to its first input: for an operator of the table, fused.Activation, PRelu, and a Clip
 * whose bounds are constants that float32 holds. FV_ACTIVATION_NONE for any other node. Thread-safe. */
FV_API fv_activation fv_node_activation(const fv_node *node);

FV_END_DECLS
#endif
