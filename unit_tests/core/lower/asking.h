/* What the backend of these tests declares. */
#ifndef TEST_LOWER_ASKING_H
#define TEST_LOWER_ASKING_H

#include "support/rewriting.h"

#include <fovea/lower.h>

#define LAYERS (FV_FUSE_CONV | FV_FUSE_POOLS | FV_FUSE_GEMM | FV_FUSE_RESIDUAL | FV_FUSE_ACTIVATION)
#define ASKING(...)                                                                                                    \
    *FV_LOWERING(.fusions = LAYERS, .activations = FV_ALL_ACTIVATIONS, .types = FV_TYPE(FV_F32), .layout = FV_NHWC,    \
                 .most_spatial_axes = 2, __VA_ARGS__)

/* Makes `y` the output, sets the weights and lowers the graph, which must then give what it gave before, as it
 * must on the cpu. */
static inline void lower_and_compare(fv_graph *graph, fv_tensor *y, fv_lowering asked, double tolerance) {
    fv_graph *before = NULL;
    fv_output(graph, "y", y);
    finish_weights(graph);
    assert_matches_reference(graph, NULL, tolerance);
    assert_ok(fv_graph_clone(graph, FV_SHARE_WEIGHTS, &before));
    assert_ok(fv_graph_lower(graph, &asked));
    assert_same_outputs(before, graph, "reference", tolerance);
    fv_graph_destroy(before);
}

#endif
