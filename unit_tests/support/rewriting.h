/* For tests of what changes a graph. */
#ifndef TEST_REWRITING_H
#define TEST_REWRITING_H

#include "support.h"

/* The types of the nodes that are neither inputs nor constants, sorted, with counts: "Add Conv*2". Lasts until the
 * next call. */
const char *census(const fv_graph *graph);
#define assert_census(graph, want) cr_assert_str_eq(census(graph), want, "got '%s', wanted '%s'", census(graph), want)

/* On random inputs of the first graph's shapes, the second gives on `backend` what the first does on the reference. */
void assert_same_outputs(const fv_graph *before, const fv_graph *after, const char *backend, double tolerance);

/* A float32 input named "x" in a new graph. */
fv_tensor *start_graph(fv_graph **graph, const fv_shape *shape);
fv_tensor *scalar(fv_graph *graph, double value);
/* A convolution with a square kernel, padded to keep the size, and weights still to be set. */
fv_tensor *same_conv(fv_graph *graph, fv_tensor *x, int64_t channels, int64_t edge);
/* Sets the weights that have no values; variances are positive. */
void finish_weights(fv_graph *graph);

#endif
