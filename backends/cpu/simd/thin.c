/* A vector of filters on pixels that may lie in several rows. */
#include "simd/epilogue.h"

enum { PIXELS = 10 }; /* enough sums to hide the latency of each, and few enough addresses for the registers */

void SIMD(convolve_thin)(const cpu_thin_block *block) {
    const cpu_thin_block b = *block;
    cpu_target target = b.target;
    const float *row = b.input;
    for (int64_t left = b.rows * b.columns, column = 0; left > 0; left -= PIXELS) {
        const float *pixels[PIXELS];
        vector sums[PIXELS];
        UNROLLED for (int i = 0; i < PIXELS; i++) {
            sums[i] = (vector){0};
            pixels[i] = row + column * b.column_step;
            if (i + 1 >= left || ++column < b.columns) continue;
            column = 0;
            row += b.row_step;
        }
        const float *weights = b.weights;
        for (const int32_t *at = b.offsets, *end = at + b.terms; at < end; at++, weights += LANES) {
            const vector filters = load(weights);
            const int64_t offset = *at;
            UNROLLED for (int i = 0; i < PIXELS; i++) sums[i] =
                multiply_add(splat(pixels[i][offset]), filters, sums[i]);
        }
        finish_block(sums, PIXELS, 1, cpu_min(left, PIXELS), b.outputs, target);
        target.offset += PIXELS * target.stride;
    }
}
