/* A private node that stands for nodes which a plan keeps elsewhere, under a number. It gives no shapes: once it is
 * inferred, they take its place. */
#ifndef FOVEA_OPS_FLOW_SEQUEL_H
#define FOVEA_OPS_FLOW_SEQUEL_H

#include "ops/ops.h"

/* A builder, which fills `outputs`. */
fv_tensor *fv_sequel(fv_graph *graph, int64_t number, int count, fv_tensor *const inputs[], int output_count,
                     fv_tensor *outputs[]);
/* -1 for any other node. */
int64_t fv_sequel_number(const fv_node *node);

#endif
