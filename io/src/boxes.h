/* Boxes, grids of chunks, and arrays with strides. */
#ifndef IO_BOXES_H
#define IO_BOXES_H

#include "support.h"

/* Boxes are converted about so many elements at a time. */
enum { PIECE_ELEMENTS = 1 << 17 };

static inline int64_t length_of(fv_span span) { return span.end - span.begin; }
int64_t box_count(const fv_region *box);
fv_region box_common(const fv_region *a, const fv_region *b);
/* From places within `outer` to those of its array. */
fv_region box_moved(fv_region box, const fv_region *outer);
/* Refuses a box that is not inside an array of that shape. */
fv_status box_check(const fv_region *box, const fv_shape *shape);
void box_start(const fv_region *box, int64_t index[]);
/* Steps `index` through a box in row-major order, leaving the axis `held` alone. False after the last. */
bool box_next(const fv_region *box, int held, int64_t index[]);
/* The last axis that is long enough for a loop, or else the longest; NO_AXIS if there is only `skipped`. */
int box_line_axis(const fv_region *box, int skipped);

/* Memory that holds `box` of some array. The strides count elements. */
typedef struct block {
    void *data;
    fv_dtype dtype;
    fv_region box;
    int64_t strides[FV_MAX_RANK];
} block;

block block_dense(void *data, fv_dtype dtype, const fv_region *box);
/* With a dense plane for each place along `band_axis`, which may be NO_AXIS. */
block block_planar(void *data, fv_dtype dtype, const fv_region *box, int band_axis);
bool block_is_dense(const block *memory);
/* In elements, of an index of the array. */
int64_t block_offset(const block *memory, const int64_t index[]);
/* Both hold `part`, and have one type. */
void block_copy(const block *target, const block *source, const fv_region *part);

typedef struct grid {
    fv_shape shape, chunk;
} grid;

int64_t grid_count(const grid *chunks);
/* The box of a chunk, numbered in row-major order. */
fv_region grid_box(const grid *chunks, int64_t number);

typedef fv_status chunk_visitor(void *user, int64_t number, const fv_region *whole, const fv_region *part);
/* Visits, in order, each chunk that a box touches, with the part of it in the box. */
fv_status grid_visit(const grid *chunks, const fv_region *box, chunk_visitor *visit, void *user);

/* Extents of about so many elements, whole along the last axes and along `whole_axis`, which may be NO_AXIS. */
fv_shape slab_shape(const fv_shape *shape, int whole_axis, int64_t elements);

#endif
