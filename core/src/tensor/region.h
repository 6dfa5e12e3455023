/* Arithmetic on boxes, beyond what <fovea/array.h> offers. */
#ifndef FOVEA_REGION_H
#define FOVEA_REGION_H

#include <fovea/array.h>

static inline int64_t fv_span_length(fv_span span) { return span.end - span.begin; }

int64_t fv_region_count(const fv_region *region);
bool fv_region_is_whole(const fv_region *region, const fv_shape *shape);
bool fv_region_overlap(const fv_region *a, const fv_region *b);
/* An empty result is fv_region_none(). */
void fv_region_clip(fv_region *region, const fv_shape *shape);
/* Grows `region` to the bounding box of both; either may be empty. */
void fv_region_include(fv_region *region, const fv_region *other);
/* `inner` in the coordinates of an array that holds just `outer`. */
fv_region fv_region_within(const fv_region *inner, const fv_region *outer);
/* Refuses a wrong rank and an empty or out-of-range box. */
fv_status fv_region_check(const fv_region *region, const fv_shape *shape);

#endif
