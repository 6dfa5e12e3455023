#include "window.h"

/* `flip` is 128 for signed bytes, which gives them the order of unsigned ones. */
void model_max_pool_bytes(const model_window *window, int32_t channels, int32_t flip, const void *input, void *output);

/* ---- Definitions ---- */

void model_max_pool_bytes(const model_window *window, int32_t channels, int32_t flip, const void *input, void *output) {
    uint8_t *y = output;
    for (int32_t pixel = 0; pixel < output_pixels(window); pixel++, y += channels) {
        const patch p = patch_at(window, pixel);
        memset(y, flip, (size_t)channels);
        for (int32_t row = p.rows.first; row < p.rows.end; row++)
            for (int32_t column = p.columns.first; column < p.columns.end; column++) {
                const uint8_t *x = (const uint8_t *)input + pixel_under(window, &p, row, column) * channels;
                for (int32_t i = 0; i < channels; i++)
                    if ((x[i] ^ flip) > (y[i] ^ flip)) y[i] = x[i];
            }
    }
}
