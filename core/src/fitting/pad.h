/* Padding as a rewrite: Pad after the inputs and Slice before the outputs, which tile and stream as any nodes do. */
#ifndef FOVEA_PAD_H
#define FOVEA_PAD_H

#include <fovea/sizes.h>

/* fv_graph_fit() on a copy of `model`, whose own declared shapes help to find the channels. */
fv_status fv_fit_copy(fv_graph *graph, const fv_graph *model, fv_layout layout, fv_shape *fitted);

#endif
