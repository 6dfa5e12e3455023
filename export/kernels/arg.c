#include "lines.h"

/* The index, as an int64_t, of the first or the last largest element of each line; with a sign of -1, of the least. */
void model_arg(const model_lines *lines, float sign, int takes_last, const void *input, void *output);

/* ---- Definitions ---- */

void model_arg(const model_lines *lines, float sign, int takes_last, const void *input, void *output) {
    for (int32_t line = 0; line < lines->outer * lines->inner; line++) {
        const float *x = (const float *)input + start_of_line(lines, line);
        int32_t best = 0;
        for (int32_t i = 1; i < lines->extent; i++) {
            const float value = sign * x[i * lines->inner], held = sign * x[best * lines->inner];
            if (isnan(value) ? takes_last || !isnan(held) : value > held || (takes_last && value == held)) best = i;
        }
        ((int64_t *)output)[line] = best;
    }
}
