/* What a plan does to its model once, so that each set of shapes has less to copy, infer and fold. */
#ifndef FOVEA_RECIPES_DIGEST_H
#define FOVEA_RECIPES_DIGEST_H

#include "graph/constants.h"

/* Forgets the inputs' shapes, and shrinks what exporters write around axes, scalars and extents. For any shapes the
 * graph then folds to the nodes that it would have folded to. `folding` is asked only what it defers. */
fv_status fv_digest(const fv_folding *folding, fv_graph *graph);

#endif
