/* Recipes: rewrites that change a graph in place and keep its outputs. They use the shapes that have been inferred,
 * and leave alone what they cannot prove without one. */
#ifndef FOVEA_RECIPES_H
#define FOVEA_RECIPES_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* Drops nodes on which no output depends. Graph inputs stay. */
FV_API fv_status fv_remove_dead_nodes(fv_graph *graph);
/* Replaces what depends on producers alone by producers, except where that would make a large tensor of small ones. */
FV_API fv_status fv_fold_constants(fv_graph *graph);
/* The same, with the shapes of tensors counting as constants, which ties the graph to its input shapes. */
FV_API fv_status fv_fold_shapes(fv_graph *graph);

FV_END_DECLS
#endif
