/* Inputs of sizes that a model does not take. A plan pads them by itself, unless it has FV_EXACT_SIZES; these do the
 * same to a graph, whose inputs must have fixed shapes. Threads: they edit the graph, as builders do. */
#ifndef FOVEA_SIZES_H
#define FOVEA_SIZES_H

#include <fovea/plan.h>

FV_BEGIN_DECLS

/* Mirrors each input at the end of its axes, up to its shape in `padded`, and crops from the outputs what that adds to
 * them. An axis of an output that mixes several of an input's, as a detector's list of boxes does, stays whole. The
 * graph is then inferred, has no dead nodes, and is tied to these shapes. Refuses, and changes nothing, if the model
 * takes one size only or an output would be empty; FV_ERROR_UNSUPPORTED if an output's shape depends on values. */
FV_API fv_status fv_graph_pad(fv_graph *graph, const fv_shape padded[]);

/* If the model does not take the shapes of its inputs, pads the largest, and those with its extents, to the least
 * multiples that it does. `fitted` gets the shape of that input then, or rank 0 if it needed none. Where no padding
 * helps, or an axis is just too short, fails as fv_graph_infer() does. */
FV_API fv_status fv_graph_fit(fv_graph *graph, fv_layout layout, fv_shape *fitted);

FV_END_DECLS
#endif
