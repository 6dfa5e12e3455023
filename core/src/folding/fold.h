/* Constant folding. */
#ifndef FOVEA_FOLD_H
#define FOVEA_FOLD_H

#include "graph/constants.h"

/* Infers, replaces constants by producers, and leaves the graph sorted and without dead nodes. */
fv_status fv_fold(fv_folding *folding, fv_graph *graph, bool with_shapes);

/* Folds after all a node that fv_fold() left to the run for its size. The node stays, unread. */
fv_status fv_fold_swollen(fv_folding *folding, const fv_node *node);

/* Whether a constant is weights that a DequantizeLinear or a Cast has widened. Those of a graph that may be saved are
 * not folded; in a plan's own graph this is false. */
bool fv_is_stored_narrower(const fv_tensor *constant);

#endif
