/* Where Resize reads: the one coordinate function behind its field, its tiles and every kernel. */
#ifndef FOVEA_OPS_SPATIAL_RESAMPLE_H
#define FOVEA_OPS_SPATIAL_RESAMPLE_H

#include "ops/shape/common.h"

enum { RESIZE_X, RESIZE_ROI, RESIZE_SCALES, RESIZE_SIZES };

/* Checks the node, and fills an entry for each axis. */
fv_status fv_resize_resolve(const fv_node *node, fv_resize_axis axes[]);

/* The input elements that a span of the output blends, before borders apply. */
fv_span fv_resize_reach(const fv_resize_axis *axis, fv_span output);

/* The parts of fv_resize_taps(), for one tap at a time. */
bool fv_resize_inside(const fv_resize_axis *axis, int64_t position);
int64_t fv_resize_index(const fv_resize_axis *axis, int64_t position, int64_t tap);
double fv_resize_weight(const fv_resize_axis *axis, int64_t position, int64_t tap);

#endif
