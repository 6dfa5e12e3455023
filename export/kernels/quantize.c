#include "bytes.h"

void model_quantize(const model_encoding *encoding, int32_t count, const void *input, void *output);

/* ---- Definitions ---- */

void model_quantize(const model_encoding *encoding, int32_t count, const void *input, void *output) {
    const float *x = input, low = (float)-encoding->zero, high = (float)(255 - encoding->zero);
    uint8_t *y = output;
    for (int32_t i = 0; i < count; i++) {
        const float value = x[i] / encoding->scale;
        y[i] = isnan(value) ? 0 : (uint8_t)((rounded_within(value, low, high) + encoding->zero) ^ encoding->flip);
    }
}
