/* Blends the windows of one output. The sums are held for a band of a cell, as high as a window, which moves down the
 * first axis that slides and hands on the rows that it leaves. */
#ifndef FOVEA_BLEND_H
#define FOVEA_BLEND_H

#include "fitting/grid.h"
#include "program/binding.h"

typedef struct fv_blender {
    fv_binding output;
    int64_t first;        /* its first axis that slides */
    fv_shape size;        /* of a window, on those axes */
    int64_t outer, inner; /* elements of a window before and after them: its channels */
    fv_region selection;  /* of the output, which its memory or stream then holds alone; of rank 0 for all */

    float *profile;        /* the weight of each place in a window */
    float *weights, *sums; /* of the band */
    void *rows;            /* on their way out */
    fv_region cell, band;
    fv_region box; /* the cell, on all axes of the output */
} fv_blender;

uint64_t fv_blender_bytes(const fv_blender *blender, const fv_grid *grid);
/* Before each run, with that much aligned memory. */
void fv_blender_start(fv_blender *blender, const fv_grid *grid, fv_blend blend, void *memory);

/* For each cell: the first, the second for each window in turn, and the third. */
void fv_blender_enter(fv_blender *blender, const fv_grid *grid, const fv_cursor *cursor);
fv_status fv_blender_add(fv_blender *blender, const fv_region *window, const void *values);
fv_status fv_blender_finish(fv_blender *blender);

#endif
