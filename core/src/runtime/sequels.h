/* Each segment copies all that is still to run, which is slow for a long graph with many dynamic nodes. So a plan sets
 * aside what follows those nodes, in sequels, and each is copied only when the shapes of its inputs are known. */
#ifndef FOVEA_RUNTIME_SEQUELS_H
#define FOVEA_RUNTIME_SEQUELS_H

#include "graph/constants.h"

typedef struct fv_sequels {
    fv_graph *opening;         /* the digested graph, with a node for its first sequel if it has any */
    VECTOR(fv_graph *) bodies; /* the last first. Each of the others has a node for the next */
} fv_sequels;

/* The caller frees the sequels, also on failure. */
fv_status fv_sequels_create(const fv_folding *folding, const fv_graph *graph, fv_sequels *sequels);
void fv_sequels_free(fv_sequels *sequels);
/* Puts its body in place of a sequel's node that is inferred, if the graph has one. */
fv_status fv_open_sequel(const fv_sequels *sequels, fv_graph *graph, bool *opened);

#endif
