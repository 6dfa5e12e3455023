#include "walk.h"

/* The axes are the output's, and step through both inputs, as `depth` does along each sum. */
void model_matmul(const model_axis *axes, const model_axis *depth, const void *a, const void *b, void *output);

/* ---- Definitions ---- */

void model_matmul(const model_axis *axes, const model_axis *depth, const void *a, const void *b, void *output) {
    const model_axis inner = *innermost(axes);
    float *y = output;
    for (int32_t line = 0, at[3]; find_line(axes, line, at); line++) {
        for (int32_t i = 0; i < inner.extent; i++) {
            const float *left = (const float *)a + at[0] + i * inner.steps[0];
            const float *right = (const float *)b + at[1] + i * inner.steps[1];
            float sum = 0;
            for (int32_t k = 0; k < depth->extent; k++) sum += left[k * depth->steps[0]] * right[k * depth->steps[1]];
            *y++ = sum;
        }
    }
}
