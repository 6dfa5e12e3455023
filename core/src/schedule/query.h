/* The parts of fv_receptive_field(), for asking many questions of one graph. */
#ifndef FOVEA_QUERY_H
#define FOVEA_QUERY_H

#include "schedule/flat_axes.h"

/* If the two are an input and an output with flat axes between them, exchanges them for those of an unflattened copy.
 * The caller frees both graphs, which start as zeros, also on failure. */
fv_status fv_unflatten_ends(const fv_tensor **source, const fv_tensor **target, fv_graph **copy,
                            fv_unflattened *unflattened);

fv_status fv_walk_back(const fv_tensor *target, const fv_region *region, const fv_tensor *source, fv_region *field);

#endif
