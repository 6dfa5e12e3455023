/* Ranks and types in a graph whose inputs have dynamic extents, found by trying some on a clone. */
#ifndef FOVEA_ONNX_PROBE_H
#define FOVEA_ONNX_PROBE_H

#include <fovea/graph.h>

/* For a step that may be refused without harm. */
static inline fv_status fv_only_memory(fv_status status) { return status == FV_ERROR_MEMORY ? status : FV_OK; }

typedef struct fv_onnx_probe {
    fv_graph *graph;
    fv_node **twins; /* by the id of the original node */
} fv_onnx_probe;

/* Attempts 0 and 1 try different extents. Inference goes as far as they allow: a node that refuses them is no error.
 * The caller frees the probe, also on failure. */
fv_status fv_onnx_probe_create(const fv_graph *graph, int attempt, fv_onnx_probe *probe);
void fv_onnx_probe_free(fv_onnx_probe *probe);

#endif
