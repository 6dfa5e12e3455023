#include "bytes.h"

void model_dequantize(const model_encoding *encoding, int32_t count, const void *input, void *output);

/* ---- Definitions ---- */

void model_dequantize(const model_encoding *encoding, int32_t count, const void *input, void *output) {
    const uint8_t *x = input;
    float *y = output;
    for (int32_t i = 0; i < count; i++) y[i] = decoded(x[i], encoding);
}
