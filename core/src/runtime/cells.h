/* The single tiles of a plan with a sliding window are the cells of its grid, in one stage. */
#ifndef FOVEA_CELLS_H
#define FOVEA_CELLS_H

#include "runtime/slider.h"

#include <fovea/tiles.h>

/* As fv_plan_tile_parts() and fv_plan_run_tile(). */
fv_status fv_cell_parts(const fv_plan *plan, int64_t stage, int64_t cell, int capacity, fv_part parts[], int *count);
fv_status fv_run_cell(fv_plan *plan, int64_t stage, int64_t cell, void *const data[]);

#endif
