#pragma once
#include "base.h"

/* Tap k of output o reads input o * stride - pad + k * dilation. Tensors are [batch][rows][columns][channels]. */
typedef struct model_window_axis {
    int32_t input, output, kernel, stride, dilation, pad;
} model_window_axis;

typedef struct model_window {
    int32_t batch;
    model_window_axis rows, columns;
} model_window;

/* ---- Definitions ---- */

/* The taps of one output that lie inside the input, and the input that the first of them reads. */
typedef struct taps {
    int32_t first, end, input;
} taps;

static inline taps taps_inside(const model_window_axis *axis, int32_t output) {
    const int32_t start = output * axis->stride - axis->pad;
    taps inside = {0, axis->kernel, start};
    for (; inside.input < 0; inside.input += axis->dilation) inside.first++;
    while (inside.end > inside.first && start + (inside.end - 1) * axis->dilation >= axis->input) inside.end--;
    return inside;
}

/* The window of one output pixel. */
typedef struct patch {
    taps rows, columns;
    int32_t pixel; /* of the input, under the first tap inside */
} patch;

static inline int32_t output_pixels(const model_window *window) {
    return window->batch * window->rows.output * window->columns.output;
}

static inline patch patch_at(const model_window *window, int32_t pixel) {
    const int32_t line = pixel / window->columns.output, sample = line / window->rows.output;
    patch p;
    p.rows = taps_inside(&window->rows, line % window->rows.output);
    p.columns = taps_inside(&window->columns, pixel % window->columns.output);
    p.pixel = (sample * window->rows.input + p.rows.input) * window->columns.input + p.columns.input;
    return p;
}

INLINE int32_t pixel_under(const model_window *window, const patch *p, int32_t row, int32_t column) {
    return p->pixel + (row - p->rows.first) * window->rows.dilation * window->columns.input +
           (column - p->columns.first) * window->columns.dilation;
}
