/* What a sliding window means for one model and one set of input shapes: the inputs that are cut, where the windows
 * lie, how many can run at once, and the shapes of the blended outputs. */
#ifndef FOVEA_WINDOWS_H
#define FOVEA_WINDOWS_H

#include "fitting/blend.h"
#include "fitting/probe.h"

typedef struct fv_windows {
    fv_probe probe;
    fv_grid grid;
    fv_shape size; /* of a window, on the axes that slide */
    fv_shape one;  /* the leading input's shape for one window */
    bool stacks;   /* windows may be run together, along the first axis */

    size_t output_count;
    fv_blender *blenders;
} fv_windows;

/* Takes `graph`, a copy of `model` that declares the whole inputs, even on failure; the caller frees the result.
 * Refuses a window that the model does not take, and outputs that cannot be blended. */
fv_status fv_windows_init(fv_windows *windows, fv_graph *graph, const fv_graph *model, const fv_options *options);
void fv_windows_free(fv_windows *windows);

/* Runs only the windows that touch a region of one output, and drops the other outputs. Refuses a region outside it. */
fv_status fv_windows_select(fv_windows *windows, size_t output, const fv_region *region);

/* Whether the model gives each of so many stacked windows the result that it would alone. */
bool fv_windows_can_stack(const fv_windows *windows, int64_t count);
/* Bytes of one window of an output. */
size_t fv_window_bytes(const fv_blender *blender);

/* Of all blenders. */
uint64_t fv_bands_bytes(const fv_windows *windows);
/* Cuts the cells into the widest strips whose bands take at most `bytes`, or else the narrowest. */
void fv_choose_strips(fv_windows *windows, uint64_t bytes);
/* Or makes them about as large as a tile on the last axes of the leading input, in whole steps. */
void fv_choose_cells(fv_windows *windows, const fv_shape *tile);

#endif
