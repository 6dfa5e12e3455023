/* The simpler forms of operators whose results have an unknown size, for devices that cannot allocate as they run.
 * Each marks what is kept in tensors of fixed shapes. The number of marks then feeds a port that decides a shape. */
#ifndef FOVEA_OPS_SHAPE_SIFT_H
#define FOVEA_OPS_SHAPE_SIFT_H

#include "ops/ops.h"

/* Fills in the values and the indices of a TopK along the last axis. */
void fv_top_k_of(fv_graph *graph, fv_tensor *x, fv_tensor *k, bool largest, fv_tensor *outputs[2]);
/* Builders: the list of the flat positions at which x is not zero, and [rank, positions], their coordinates. */
fv_tensor *fv_places_of(fv_graph *graph, fv_tensor *x);
fv_tensor *fv_coordinates_of(fv_graph *graph, fv_tensor *places, const fv_shape *shape);

fv_status fv_expand_non_zero(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);
fv_status fv_expand_compress(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);
fv_status fv_expand_unique(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);

#endif
