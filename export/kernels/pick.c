#include "sampling.h"

/* For one tap, and blocks of `count` elements of `size` bytes. `outside` is one element, or NULL for zeros. */
void model_pick(const model_sampling *axes, int32_t count, int32_t size, const void *outside, const void *input,
                void *output);

/* ---- Definitions ---- */

void model_pick(const model_sampling *axes, int32_t count, int32_t size, const void *outside, const void *input,
                void *output) {
    const int32_t blocks = count_blocks(axes), bytes = count * size;
    uint8_t *y = output;
    for (int32_t block = 0; block < blocks; block++, y += bytes) {
        float weight;
        const int32_t source = sampled_block(axes, block, 0, &weight);
        if (source >= 0)
            memcpy(y, (const uint8_t *)input + source * bytes, (size_t)bytes);
        else
            for (int32_t i = 0; i < bytes; i++) y[i] = outside ? ((const uint8_t *)outside)[i % size] : 0;
    }
}
