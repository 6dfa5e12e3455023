/* Arithmetic on boxes, beyond what <fovea/array.h> offers. */
#ifndef FOVEA_REGION_H
#define FOVEA_REGION_H

#include <fovea/array.h>

static inline int64_t fv_span_length(fv_span span) { return span.end - span.begin; }

/* A box of no elements. Having no axis to be empty on, a scalar's has rank 1. */
fv_region fv_region_none(const fv_shape *shape);
int64_t fv_region_count(const fv_region *region);
bool fv_region_is_whole(const fv_region *region, const fv_shape *shape);
bool fv_region_overlap(const fv_region *a, const fv_region *b);
/* An empty result is fv_region_none(). */
void fv_region_clip(fv_region *region, const fv_shape *shape);
/* Grows `region` to the bounding box of both; either may be empty. */
void fv_region_include(fv_region *region, const fv_region *other);
/* `inner` in the coordinates of an array that holds just `outer`. */
fv_region fv_region_within(const fv_region *inner, const fv_region *outer);
fv_region fv_region_common(const fv_region *a, const fv_region *b);
bool fv_region_holds(const fv_region *outer, const fv_region *inner);
/* Whether `inner` is contiguous in an array that holds just `outer`, and the element at which it starts there. */
bool fv_region_is_run(const fv_region *inner, const fv_region *outer);
int64_t fv_region_offset(const fv_region *inner, const fv_region *outer);
/* Refuses a wrong rank and an empty or out-of-range box. */
fv_status fv_region_check(const fv_region *region, const fv_shape *shape);

/* The box of an input of shape `input` that `box` reads when the input is broadcast to `output`. */
fv_region fv_broadcast_region(const fv_shape *input, const fv_shape *output, const fv_region *box);

/* Calls `visit` on each contiguous run of `box`, in order, with element offsets into the array and the dense box. */
typedef fv_status (*fv_run_visitor)(void *user, int64_t array_offset, int64_t dense_offset, int64_t count);
fv_status fv_region_visit(const fv_shape *shape, const fv_region *box, fv_run_visitor visit, void *user);
/* The same for a box that lies in two arrays, which hold just `from` and `to`; the offsets are into those. */
fv_status fv_region_visit_pair(const fv_region *from, const fv_region *to, const fv_region *box, fv_run_visitor visit,
                               void *user);

#endif
