/* Argmax, on the way from a plan to a writer. */
#ifndef IO_LABELS_H
#define IO_LABELS_H

#include "writer.h"

/* Start from zeros, and set the first four. */
typedef struct labeller {
    writer *output; /* of int64, without the axis */
    fv_dtype dtype;
    fv_shape shape;
    int axis;

    gatherer waiting; /* used only if the plan's boxes cut the axis */
    shelf spare;
} labeller;

fv_status labeller_write(labeller *scores, const fv_region *box, void *dense);
fv_region box_without(const fv_region *box, int axis);

#endif
