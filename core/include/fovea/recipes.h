/* Recipes: rewrites that change a graph in place and keep its outputs. They use the shapes that have been inferred,
 * and leave alone what they cannot prove without one.
 *
 * Each needs the graph to itself, and may destroy any node but an input: find nodes and tensors again afterwards. Each
 * fails with the graph's kept error, and refuses a cycle or an invalid node. */
#ifndef FOVEA_RECIPES_H
#define FOVEA_RECIPES_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* Drops nodes on which no output depends. Graph inputs stay. */
FV_API fv_status fv_remove_dead_nodes(fv_graph *graph);
/* Replaces what depends on producers alone by producers, except where that would make a large tensor of small ones.
 * Weights behind a DequantizeLinear or a widening Cast stay as they are stored. */
FV_API fv_status fv_fold_constants(fv_graph *graph);
/* The same, with the shapes of tensors counting as constants, which ties the graph to its input shapes. */
FV_API fv_status fv_fold_shapes(fv_graph *graph);

/* Merges a BatchNormalization into the weights of the convolution or Gemm before it, and then folds constants. */
FV_API fv_status fv_fold_batch_norm(fv_graph *graph);
/* Makes a Gemm of a product of two matrices and the Add after it. */
FV_API fv_status fv_fuse_matmul_add(fv_graph *graph);
/* Merges a constant Pad into the padding of the convolution or pool after it, where the two mean the same. */
FV_API fv_status fv_fold_pad(fv_graph *graph);
/* Drops Identity, Dropout, a Cast to the same type, a Pad of nothing, adding 0, multiplying by 1 and the like. */
FV_API fv_status fv_remove_identities(fv_graph *graph);
/* Keeps one of the nodes that have the same operator and the same inputs. */
FV_API fv_status fv_merge_common_subexpressions(fv_graph *graph);
/* Merges neighbouring Transposes, moving them past elementwise operators and those with a `permute` hook to meet. */
FV_API fv_status fv_cancel_transposes(fv_graph *graph);
/* Reduces each run of views and Transposes to the fewest; a Transpose that moves only axes of extent 1 becomes a
 * Reshape. Like fv_fold_shapes(), it ties the graph to its input shapes. */
FV_API fv_status fv_merge_reshapes(fv_graph *graph);
/* Replaces each meta-operator by its body, at every depth. */
FV_API fv_status fv_expand_meta_operators(fv_graph *graph);
/* Replaces the arithmetic that spells out a LayerNormalization or a Gelu by that operator. */
FV_API fv_status fv_recognize_layer_norm(fv_graph *graph);
FV_API fv_status fv_recognize_gelu(fv_graph *graph);

/* Infers the graph and applies all of the above but the two that tie it to its input shapes. */
FV_API fv_status fv_optimize(fv_graph *graph);

/* This one changes outputs: a classifier's list of maps becomes the matrix that ZipMap made it from, with a column for
 * each label. That is faster, and can be tiled and written to a file. Leaves a notice for each. */
FV_API fv_status fv_remove_zip_maps(fv_graph *graph);

FV_END_DECLS
#endif
