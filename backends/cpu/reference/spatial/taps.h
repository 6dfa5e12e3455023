/* Convolutions and pools compute a row of the output at a time: all of it that lies along the last spatial axis.
 * Each tap of the kernel adds one evenly spaced run of the input to one evenly spaced run of that row. */
#ifndef FOVEA_CPU_REFERENCE_TAPS_H
#define FOVEA_CPU_REFERENCE_TAPS_H

#include "../shape/elements.h"
#include <fovea/ops/spatial.h>

/* Places count pixels, or taps, in row-major order and without regard to channels. */
typedef struct tap_run {
    int64_t tap, count;
    int64_t input, input_step;
    int64_t output, output_step; /* within the row */
} tap_run;

typedef struct row_walk {
    fv_window window;
    bool transposed;
    int64_t input_pixels, output_pixels, taps, width;
    int64_t outputs[FV_MAX_RANK], kernel[FV_MAX_RANK];
    int64_t row[FV_MAX_RANK], first_pixel;
    int64_t tap[FV_MAX_RANK], next_tap;
} row_walk;

/* Starts at the first row. */
row_walk reference_rows(const fv_node *node, bool transposed);
/* Returns false after the last row, and starts again. */
bool reference_next_row(row_walk *walk);
/* Gives the next of the row's taps that touch the input. Returns false after the last, and starts again. */
bool reference_next_run(row_walk *walk, tap_run *run);

/* A kernel's `prepare`: two 8-byte numbers for each element of a row. */
fv_status reference_reserve_row(fv_call *call);

#endif
