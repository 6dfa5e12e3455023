/* Shapes may depend on values, so inference over a whole graph finds its constants and computes those that it needs.
 * The kernels for that are those of the backend that declares FV_BACKEND_REFERENCE. */
#ifndef FOVEA_CONSTANTS_H
#define FOVEA_CONSTANTS_H

#include "graph/internal.h"

/* What several graphs of one model share. Wherever one is asked for, NULL remembers nothing and defers nothing. */
typedef struct fv_folding {
    struct fv_folded *folded; /* the values computed so far, by how they were made */
    /* Whether an inferred node on constant inputs is to stay a node for now. NULL: none is. */
    bool (*defers)(void *user, const fv_node *node);
    void *user;
    const char *stow_folder; /* where large values go, in place of memory; or NULL */
    bool sizes_vary;         /* the model has met a second size, so what is folded for one may serve a single run */
} fv_folding;

/* Frees the values that no graph uses. With `sparing`, not those that were wanted since the last sweep: they are steps
 * on the way to weights, which each new set of shapes would compute again. */
void fv_sweep_folded(fv_folding *folding, bool sparing);
/* Lets go of all the values; other plans may share some. */
void fv_folding_free(fv_folding *folding);
/* Of the values that are in memory. */
uint64_t fv_folded_bytes(const fv_folding *folding);

/* fv_graph_infer(), which also marks the tensors that are `constant`. */
fv_status fv_infer(fv_folding *folding, fv_graph *graph);
/* Whether the node's outputs can be computed from inputs that are marked, and perhaps from the others' shapes. */
bool fv_node_is_constant(const fv_node *node, bool with_shapes);
void fv_node_mark(const fv_node *node, bool constant);
/* Computes a tensor that is marked. */
fv_status fv_evaluate(fv_folding *folding, fv_tensor *tensor);

#endif
