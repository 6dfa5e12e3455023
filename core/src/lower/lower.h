/* Lowering as the planner calls it. <fovea/lower.h> says what it makes. */
#ifndef FOVEA_LOWER_INTERNAL_H
#define FOVEA_LOWER_INTERNAL_H

#include <fovea/lower.h>

/* Lowers an inferred graph, all of whose nodes run on the backend, as that declares for the open `context`. Inputs and
 * outputs keep their order, types and shapes. The graph ends sorted and inferred, with constants left to be folded. */
fv_status fv_lower(const fv_backend *backend, void *context, fv_graph *graph);

#endif
