/* A blueprint is a model with all the lowering done that holds for any size. Each new size starts from a copy of it,
 * and so is left to infer its shapes, and to rewrite around the nodes that state extents, such as Reshape.
 *
 * It is drawn at the shapes of one run, and holds wherever the same tensors have the same fv_shape_build().
 * Inferring a copy fails otherwise, as it does where a fused operator does not fit. */
#ifndef FOVEA_BLUEPRINT_H
#define FOVEA_BLUEPRINT_H

#include "program/engine.h"

/* Turns a copy of the model, whose inputs have shapes, into one for the engine's only device. */
fv_status fv_draw_blueprint(fv_engine *engine, fv_graph *graph);

/* What a lowered graph computes, in which order of operations, and how much data it moves besides. */
typedef struct fv_fingerprint {
    uint64_t computation;
    double moved;
} fv_fingerprint;

fv_status fv_take_fingerprint(const fv_graph *graph, fv_fingerprint *print);

#endif
