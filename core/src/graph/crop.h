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

/* A hook may look at every input that its type has, connected or not. */
static inline int fv_port_count(const fv_node *node) {
    const fv_input_counts counts = fv_operator_input_counts(fv_node_operator(node));
    return (int)fv_max(fv_node_input_count(node), counts.data + counts.parameters);
}

#endif
