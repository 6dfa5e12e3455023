/* Transformers put several axes of the image on one: [height x width, channels], or [windows, 64, channels]. A box of
 * the image is no box there. So such an axis is taken apart again, through all the nodes that treat its elements alike.
 */
#ifndef FOVEA_FLAT_AXES_H
#define FOVEA_FLAT_AXES_H

#include "graph/crop.h"
#include "graph/field.h"

enum { FV_NO_AXIS = -1 };

/* Where the axes of the image start in a tensor, each as the product of the extents outside it. A view keeps them. */
typedef struct fv_image_axes {
    int count;
    int64_t starts[FV_MAX_RANK]; /* ascending */
} fv_image_axes;

/* For each axis of an input: the axis of the output with which it goes one to one, or FV_NO_AXIS. */
typedef struct fv_partners {
    int8_t of[FV_MAX_RANK];
} fv_partners;

/* Gives an array by tensor id, which the caller frees. */
fv_status fv_find_image_axes(const fv_graph *graph, fv_image_axes **axes);

/* Fills one for each input, and sets a bit in `alike` for each axis of output 0 on which the node does the same to
 * every element, wherever that lies. */
fv_status fv_find_partners(const fv_node *node, fv_partners inputs[], uint32_t *alike);

/* The answer to a crop that asks for its position, which on a flat axis it cannot have. */
fv_tensor *fv_refuse_position(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                              int64_t argument);

bool fv_has_flat_axis(const fv_tensor *tensor, const fv_image_axes *axes);
/* The extents into which the axes of the image cut one axis of a shape. */
fv_shape fv_factors_of(const fv_image_axes *axes, const fv_shape *shape, int64_t axis);

/* A graph that computes the same, in which no axis holds several of the image where that can be helped. Its nodes refer
 * to those of the original, which must outlive it. */
typedef struct fv_unflattened {
    fv_graph *graph;   /* NULL if it would be no different */
    fv_tensor **twins; /* by the id of a tensor of the original: the same elements, in any shape */
    VECTOR(struct fv_flat_node *) nodes;
} fv_unflattened;

/* The caller frees the result, also on failure. */
fv_status fv_unflatten(const fv_graph *graph, fv_unflattened *result);
void fv_unflattened_free(fv_unflattened *unflattened);

#endif
