/* Receptive fields: which inputs a part of an output depends on. Shapes must have been inferred.
 * Threads: these only read the graph, and any number may read a summary. */
#ifndef FOVEA_FIELD_H
#define FOVEA_FIELD_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* The box of each of the node's inputs, weights included, that `region` of one output reads. `inputs` has room for
 * `capacity` boxes, at least fv_node_input_count(); those of inputs that are not read or are omitted come back empty.
 * Refuses a wrong rank, an empty or out-of-range region, a bad output index, an unconnected required input and shapes
 * that are not yet inferred. */
FV_API fv_status fv_node_field(const fv_node *node, int output, const fv_region *region, int capacity,
                               fv_region inputs[]);

/* The box of `source` that `region` of `target` depends on, across all branches between them. It may be empty.
 * Refuses a wrong rank, an empty or out-of-range region, tensors of two graphs and shapes that are not inferred. */
FV_API fv_status fv_receptive_field(const fv_tensor *target, const fv_region *region, const fv_tensor *source,
                                    fv_region *field);
/* The box of `target` that a change to `region` of `source` can change. It may be empty. Refuses the same. */
FV_API fv_status fv_influence(const fv_tensor *source, const fv_region *region, const fv_tensor *target,
                              fv_region *influence);

/* How a tensor depends on one axis of a source, away from the borders: element j on `axis` reads `size` elements of
 * the source, from about j * stride + offset. */
typedef struct fv_axis_field {
    const fv_node *global; /* the first node that reads the whole axis, or NULL; if set, only `size` is filled */
    int64_t axis;          /* of the tensor; -1 if the field is global or the source is not read */
    int64_t size;
    double stride;                   /* a fraction after upsampling, negative after a flip */
    int64_t offset;                  /* minus the padding */
    int64_t halo_before, halo_after; /* source elements that an aligned tile needs beyond its own share */
    int64_t alignment; /* tiles that start at multiples of this are computed alike; 0 if no step does that */
} fv_axis_field;

/* The fields of all tensors on one source, found in one pass. Valid until the graph changes. */
typedef struct fv_field_summary fv_field_summary;

/* Refuses a source without a shape. */
FV_API fv_status fv_field_summary_create(const fv_tensor *source, fv_field_summary **summary);
/* Before or after the graph. */
FV_API void fv_field_summary_destroy(fv_field_summary *summary);
/* NULL if `target` does not depend on the source, has no shape, or the source has no such axis. */
FV_API const fv_axis_field *fv_field_summary_get(const fv_field_summary *summary, const fv_tensor *target,
                                                 int source_axis);

FV_END_DECLS
#endif
