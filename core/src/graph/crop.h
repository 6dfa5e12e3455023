/* What lies behind the fv_crop that a `crop` hook is given. */
#ifndef FOVEA_GRAPH_CROP_H
#define FOVEA_GRAPH_CROP_H

#include <fovea/operator_type.h>

typedef struct fv_crop_request {
    fv_crop crop;
    /* How the hook's caller answers fv_crop_position_input(). */
    fv_tensor *(*position_input)(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                                 int64_t argument);
} fv_crop_request;

#endif
