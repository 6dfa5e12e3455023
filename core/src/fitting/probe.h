/* Finds which sizes of input a model takes, by inferring a copy of it at one after another. */
#ifndef FOVEA_PROBE_H
#define FOVEA_PROBE_H

#include "graph/internal.h"

#include <fovea/plan.h>

/* The input with the most axes, and then the most elements, leads. Those with its extents on `axes` follow it. */
typedef struct fv_probe {
    fv_graph *graph;
    fv_shape *given; /* of each input */
    size_t lead;
    fv_shape declared; /* its shape in the model; of rank 0 if it has none */
    fv_span axes;
} fv_probe;

/* Takes `graph`, a copy of `model` whose inputs have fixed shapes, even on failure; the caller closes the probe. `axes`
 * are then the spatial ones, and `count` of them if that is not 0. */
fv_status fv_probe_open(fv_probe *probe, fv_graph *graph, const fv_graph *model, fv_layout layout, int64_t count);
void fv_probe_close(fv_probe *probe);

bool fv_probe_follows(const fv_probe *probe, size_t input);
/* The shape of an input when the leading one has `shape`, which may differ from the given one on `axes` and, if all
 * follow, in its batch. */
fv_shape fv_probe_shape(const fv_probe *probe, size_t input, const fv_shape *shape);
/* Leaves the graph inferred for that. FV_ERROR_INVALID if the model does not take it. */
fv_status fv_probe_try(const fv_probe *probe, const fv_shape *shape);
/* Rounds `shape` up on `axes` to the least multiples that the model takes. FV_ERROR_INVALID if there are none. */
fv_status fv_probe_round_up(const fv_probe *probe, fv_shape *shape);

/* The extents on `axes`, for messages. */
fv_text fv_extents_text(const fv_shape *shape, fv_span axes);

#endif
