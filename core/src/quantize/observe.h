/* Runs a graph on the samples, and gathers statistics of some of its tensors as their boxes come out of the plan. */
#ifndef FOVEA_QUANTIZE_OBSERVE_H
#define FOVEA_QUANTIZE_OBSERVE_H

#include "statistics.h"

#include <fovea/fovea.h>
#include <fovea/geometry.h>
#include <fovea/operator_type.h>

typedef struct probe {
    fv_tensor *tensor;
    fv_dtype dtype;
    int64_t axis;
    statistics *values;
    bool must_be_finite;
} probe;

typedef VECTOR(probe) probe_list;

/* The calibration set, and how far the passes over it have come. */
typedef struct sampler {
    const fv_quantizer *asked;
    fv_options options;
    int passes, pass;
    double done, share; /* of the pass: before this run, and in it */
} sampler;

/* Declares the graph's inputs as the first sample has them, and infers it. */
fv_status sampler_declare(const sampler *samples, fv_graph *graph);
/* One pass. The graph is left with the outputs that it had, and without the nodes that only probes read. */
fv_status sampler_observe(sampler *samples, fv_graph *graph, const probe_list *probes);

#endif
