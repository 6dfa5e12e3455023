/* Where the sliding windows lie, as in MONAI's sliding_window_inference, and the order in which they run.
 *
 * The output is made in cells, each from all the windows that touch it. Windows on the border of two run for both, in
 * the same order, so the cells make no difference to the sums. Regions here have just the axes that slide. */
#ifndef FOVEA_GRID_H
#define FOVEA_GRID_H

#include "tensor/region.h"

/* One axis, in elements of the input. */
typedef struct fv_slide {
    int64_t extent, window, step;
    int64_t count; /* of windows */
    int64_t group; /* so many of them begin in a cell */
    fv_span own;   /* those whose cells are made: all, unless a region is selected */
} fv_slide;

typedef struct fv_grid {
    int64_t rank;
    fv_slide axes[FV_MAX_RANK];
    int64_t items; /* of the batch, each with cells of its own */
} fv_grid;

/* With one cell. */
fv_slide fv_slide_over(int64_t extent, int64_t window, double overlap);
/* Keeps just the cells that hold `wanted`, of a tensor on which a window is `size` long. */
void fv_slide_select(fv_slide *slide, fv_span wanted, int64_t size);

/* These three are for a tensor on which a window is `size` long. A window on too short an input begins before 0. */
int64_t fv_slide_start(const fv_slide *slide, int64_t index, int64_t size);
int64_t fv_slide_extent(const fv_slide *slide, int64_t size);
int64_t fv_slide_longest_cell(const fv_slide *slide, int64_t size);

int64_t fv_grid_cells(const fv_grid *grid);
/* How many windows there are, and how many run. */
int64_t fv_grid_windows(const fv_grid *grid);
int64_t fv_grid_runs(const fv_grid *grid);

/* One window of one cell. */
typedef struct fv_cursor {
    int64_t cell, item;
    fv_region own, touching; /* the indices of the windows that begin in the cell, and of all that it needs */
    int64_t index[FV_MAX_RANK];
} fv_cursor;

fv_cursor fv_cursor_at(const fv_grid *grid, int64_t cell);
/* Moves to the next window, and says whether that is in the same cell. */
bool fv_cursor_advance(const fv_grid *grid, fv_cursor *cursor);
/* On a tensor on which a window has the extents `size`. */
fv_region fv_cursor_window(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *size);
fv_region fv_cursor_cell(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *size);
/* What the windows of the cell read of the input. */
fv_region fv_cursor_reach(const fv_grid *grid, const fv_cursor *cursor);

/* The box of a tensor that has `part` on its axes from `first`, and is one item if the grid has several. */
fv_region fv_cursor_box(const fv_grid *grid, const fv_cursor *cursor, const fv_shape *shape, int64_t first,
                        const fv_region *part);

#endif
