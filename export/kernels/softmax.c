#include "lines.h"

/* `finish` gets an element less the largest of its line, and the sum of the exponentials of those. */
void model_softmax(const model_lines *lines, float (*finish)(float x, float sum), const void *input, void *output);

/* ---- Definitions ---- */

void model_softmax(const model_lines *lines, float (*finish)(float x, float sum), const void *input, void *output) {
    const int32_t step = lines->inner, end = lines->extent * step;
    for (int32_t line = 0; line < lines->outer * lines->inner; line++) {
        const float *x = (const float *)input + start_of_line(lines, line);
        float *y = (float *)output + start_of_line(lines, line), largest = x[0], sum = 0;
        for (int32_t i = step; i < end; i += step) largest = x[i] > largest ? x[i] : largest;
        for (int32_t i = 0; i < end; i += step) sum += expf(x[i] - largest);
        for (int32_t i = 0; i < end; i += step) y[i] = finish(x[i] - largest, sum);
    }
}
