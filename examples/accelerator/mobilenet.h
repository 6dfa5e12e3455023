#ifndef ACCELERATOR_MOBILENET_H
#define ACCELERATOR_MOBILENET_H

#include <fovea/fovea.h>

enum { MOBILENET_CLASSES = 1000 };

/* Builds MobileNetV2 (Sandler et al., 2018) for inference, from "image" to "scores", with seeded weights. */
fv_status mobilenet_build(fv_graph *graph, const fv_shape *image);

#endif
