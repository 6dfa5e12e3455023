/* A rewrite for the scheduler. */
#ifndef FOVEA_RECIPES_ASSIGNMENTS_H
#define FOVEA_RECIPES_ASSIGNMENTS_H

#include <fovea/graph.h>

/* Exporters write `x[a:b, c:d] = u` as a ScatterND with an index for every element, which needs all of `x`. This makes
 * it a choice between `x` and `u`, element by element. */
fv_status fv_localise_assignments(fv_graph *graph);

#endif
