#include "walk.h"

/* Copies blocks of `bytes`. Steps and starts are in bytes: first of the input, then of the output. */
void model_move(const model_axis *axes, int32_t bytes, const void *input, int32_t from, void *output, int32_t to);

/* ---- Definitions ---- */

void model_move(const model_axis *axes, int32_t bytes, const void *input, int32_t from, void *output, int32_t to) {
    const model_axis inner = *innermost(axes);
    for (int32_t line = 0, at[3]; find_line(axes, line, at); line++) {
        for (int32_t i = 0; i < inner.extent; i++) {
            const uint8_t *x = (const uint8_t *)input + (from + at[0] + i * inner.steps[0]);
            uint8_t *y = (uint8_t *)output + (to + at[1] + i * inner.steps[1]);
            if (bytes == 1)
                *y = *x;
            else if (bytes == 4)
                memcpy(y, x, 4);
            else
                memcpy(y, x, (size_t)bytes);
        }
    }
}
