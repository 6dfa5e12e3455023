#include "window.h"

typedef struct model_pooling {
    int32_t channels;
    int32_t averages;              /* otherwise it takes the largest */
    int32_t counts_pads;           /* among the terms of an average */
    int32_t end_rows, end_columns; /* of pads */
} model_pooling;

void model_pool(const model_pooling *how, const model_window *window, const void *input, void *output);

/* ---- Definitions ---- */

static int32_t terms_along(const model_pooling *how, const model_window_axis *axis, taps inside, int32_t end_pad) {
    if (!how->counts_pads) return inside.end - inside.first;
    int32_t terms = axis->kernel;
    while (inside.input + (terms - 1 - inside.first) * axis->dilation >= axis->input + end_pad) terms--;
    return terms;
}

void model_pool(const model_pooling *how, const model_window *window, const void *input, void *output) {
    float *y = output;
    for (int32_t pixel = 0; pixel < output_pixels(window); pixel++, y += how->channels) {
        const patch p = patch_at(window, pixel);
        const int32_t terms = terms_along(how, &window->rows, p.rows, how->end_rows) *
                              terms_along(how, &window->columns, p.columns, how->end_columns);
        for (int32_t i = 0; i < how->channels; i++) y[i] = how->averages ? 0 : -INFINITY;
        for (int32_t row = p.rows.first; row < p.rows.end; row++)
            for (int32_t column = p.columns.first; column < p.columns.end; column++) {
                const float *x = (const float *)input + pixel_under(window, &p, row, column) * how->channels;
                for (int32_t i = 0; i < how->channels; i++)
                    y[i] = how->averages ? y[i] + x[i] : x[i] > y[i] || isnan(x[i]) ? x[i] : y[i];
            }
        for (int32_t i = 0; how->averages && i < how->channels; i++) y[i] /= (float)terms;
    }
}
