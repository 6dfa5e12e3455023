/* What the backend of these tests declares. */
#ifndef TEST_LOWER_ASKING_H
#define TEST_LOWER_ASKING_H

#include "support/rewriting.h"

#include <fovea/lower.h>

#define LAYERS (FV_FUSE_CONV | FV_FUSE_POOLS | FV_FUSE_GEMM | FV_FUSE_RESIDUAL | FV_FUSE_ACTIVATION)
#define ASKING(...)                                                                                                    \
    *FV_LOWERING(.fusions = LAYERS, .activations = FV_ALL_ACTIVATIONS, .types = FV_TYPE(FV_F32), .layout = FV_NHWC,    \
                 .most_spatial_axes = 2, __VA_ARGS__)

/* Quantises and dequantises. Scales that are powers of two keep float arithmetic exact too. */
static inline fv_tensor *round_trip(fv_graph *graph, fv_tensor *x, double scale) {
    fv_tensor *unit = scalar(graph, scale), *zero = fv_constant_scalar(graph, FV_I8, -9);
    return fv_dequantize_linear(graph, fv_quantize_linear(graph, x, unit, zero, NULL), unit, zero, NULL);
}

static inline fv_tensor *byte_weights(fv_graph *graph, uint64_t *seed, const fv_shape *shape) {
    return fv_dequantize_linear(graph, random_constant(graph, seed, FV_I8, shape), scalar(graph, 1.0 / 32), NULL, NULL);
}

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
