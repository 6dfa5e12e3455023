/* Constant folding. */
#ifndef FOVEA_FOLD_H
#define FOVEA_FOLD_H

#include "graph/constants.h"

/* Infers, replaces constants by producers, and leaves the graph sorted and without dead nodes. */
fv_status fv_fold(fv_folding *folding, fv_graph *graph, bool with_shapes);

#endif
