/* Builders of Fourier transforms from matrix products, for backends that have no transform. A last axis of 2 holds the
 * parts of a complex number. */
#ifndef FOVEA_OPS_SIGNAL_FOURIER_H
#define FOVEA_OPS_SIGNAL_FOURIER_H

#include "ops/ops.h"

/* Float64 [bins x 2, parts, length]: what each part of each sample adds to each part of each bin. */
fv_tensor *fv_fourier_filters(fv_graph *graph, int64_t bins, int64_t parts, int64_t length);
/* The forward transform of [lines, length, 2], in time n log n. */
fv_tensor *fv_fourier(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t length);
/* Times a real factor. */
fv_tensor *fv_conjugate(fv_graph *graph, fv_tensor *z, double factor);

#endif
