#include "walk.h"

/* Both lists step through the input. Each result is divided by `divisor`. */
typedef struct model_reduction {
    float (*fold)(float total, float x);
    float start, divisor;
    const model_axis *kept, *reduced;
} model_reduction;

void model_reduce(const model_reduction *how, const void *input, void *output);

/* ---- Definitions ---- */

static float fold_one(const model_reduction *how, const float *x) {
    const model_axis inner = *innermost(how->reduced);
    float total = how->start;
    for (int32_t line = 0, at[3]; find_line(how->reduced, line, at); line++)
        for (int32_t i = 0; i < inner.extent; i++) total = how->fold(total, x[at[0] + i * inner.steps[0]]);
    return total / how->divisor;
}

void model_reduce(const model_reduction *how, const void *input, void *output) {
    const model_axis inner = *innermost(how->kept);
    float *y = output;
    for (int32_t line = 0, at[3]; find_line(how->kept, line, at); line++)
        for (int32_t i = 0; i < inner.extent; i++)
            *y++ = fold_one(how, (const float *)input + at[0] + i * inner.steps[0]);
}
