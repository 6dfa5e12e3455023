#include "base.h"

/* Folds the partial results of one band, times `weight`, into the totals. Without `fold` it starts them. */
void model_merge(float (*fold)(float total, float x), float weight, int32_t count, const void *part, void *totals);

/* ---- Definitions ---- */

void model_merge(float (*fold)(float total, float x), float weight, int32_t count, const void *part, void *totals) {
    float *y = totals;
    for (int32_t i = 0; i < count; i++) {
        const float x = weight * ((const float *)part)[i];
        y[i] = fold ? fold(y[i], x) : x;
    }
}
