/* A bound on the work that is done before anything runs. A few nodes can describe a constant of any size, or an
 * expansion that doubles with each level, so that work is counted against an allowance which grows with the graph.
 * The count is the calling thread's, which lets it reach through hooks and the plans of subgraphs. */
#ifndef FOVEA_EFFORT_H
#define FOVEA_EFFORT_H

#include "graph/internal.h"

typedef enum fv_work {
    FV_FOLDED_BYTES,
    FV_FOLDED_OPERATIONS,
    FV_STEPS, /* of analysis: a port of a node whose field is probed, or FV_STEPS_A_NODE for one that is built */
    FV_COST_COUNT,
} fv_work;

enum { FV_STEPS_A_NODE = 64 };

/* Inference computes only the constants on which shapes depend; planning may compute weights too. */
typedef enum fv_job { FV_INFERRING, FV_PLANNING } fv_job;

/* Pairs nest, and the outermost sets the allowance. The second returns `status`. */
void fv_effort_begin(const fv_graph *graph, fv_job task);
fv_status fv_effort_end(fv_status status);

/* Refuses once the allowance of that cost is spent. */
fv_status fv_effort_spend(fv_work cost, double amount);

#endif
