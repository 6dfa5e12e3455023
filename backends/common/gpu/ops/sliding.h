/* Windows as the kernels take them. */
#ifndef FOVEA_GPU_OPS_SLIDING_H
#define FOVEA_GPU_OPS_SLIDING_H

#include "ops/walk.h"

#include "kernels/sliding.h"

#include <fovea/ops/spatial.h>

enum { SLIDING_AXES = 3 };

/* Refuses a convolution or a pool whose window the kernels cannot hold. */
fv_status gpu_supports_window(const fv_node *node);
sliding_params gpu_sliding(const fv_window *window);

static inline int64_t gpu_volume(const int extents[SLIDING_AXES]) {
    return (int64_t)extents[0] * extents[1] * extents[2];
}

#endif
