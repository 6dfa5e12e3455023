/* Narrows a graph to a box of each output. Every node is cropped to what those boxes need, so that a schedule of the
 * result keeps and merges no more than that. */
#ifndef FOVEA_NARROW_H
#define FOVEA_NARROW_H

#include "schedule/pipeline.h"

typedef struct fv_narrower {
    fv_pipeline pipeline;
    fv_region *wanted; /* of each group's domain */
} fv_narrower;

/* Takes the inferred and folded graph, even on failure. The caller frees the narrower either way. */
fv_status fv_narrower_init(fv_narrower *narrower, fv_engine *engine, fv_graph *graph);
void fv_narrower_free(fv_narrower *narrower);
/* Gives the work that the boxes take: their arithmetic, and an operation for each element that is made. */
double fv_narrower_aim(const fv_narrower *narrower, const fv_region boxes[]);

/* Puts in the graph's place one with the same inputs, whose outputs are the boxes. The caller destroys whatever is
 * there, also on failure. */
fv_status fv_graph_narrow(fv_engine *engine, const fv_region boxes[], fv_graph **graph);

#endif
