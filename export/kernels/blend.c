#include "sampling.h"

/* For blocks of `count` floats. */
void model_blend(const model_sampling *axes, int32_t count, float outside, const void *input, void *output);

/* ---- Definitions ---- */

void model_blend(const model_sampling *axes, int32_t count, float outside, const void *input, void *output) {
    const int32_t blocks = count_blocks(axes);
    int32_t all_taps = 1;
    float *y = output;
    for (const model_sampling *axis = axes; axis->extent; axis++) all_taps *= axis->taps;
    for (int32_t block = 0; block < blocks; block++, y += count) {
        for (int32_t tap = 0; tap < all_taps; tap++) {
            float weight;
            const int32_t source = sampled_block(axes, block, tap, &weight);
            for (int32_t i = 0; i < count; i++)
                y[i] = source < 0 ? outside : (tap ? y[i] : 0) + weight * ((const float *)input)[source * count + i];
        }
    }
}
