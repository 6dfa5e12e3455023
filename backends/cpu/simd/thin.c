/* A vector of filters on pixels that may lie in several rows. */
#include "simd/epilogue.h"

enum { PIXELS = 10 }; /* enough sums to hide the latency of each, and few enough addresses for the registers */

static const float *padded(const float *values, int64_t count, vector *copy) {
    if (values) *copy = load_some(values, count);
    return values ? (const float *)copy : NULL;
}

TEMPLATE void sum_terms(const cpu_thin_block *b, const float *const pixels[PIXELS], vector sums[PIXELS], bool paired) {
    const float *weights = b->weights;
    for (const int32_t *at = b->offsets, *end = at + b->terms; at < end; at++, weights += LANES) {
        const vector filters = load(weights);
        const int64_t offset = *at;
        UNROLLED for (int i = 0; i < PIXELS; i++) sums[i] =
            multiply_add(paired ? splat_pair(pixels[i] + offset) : splat(pixels[i][offset]), filters, sums[i]);
    }
    const integers even = lane_numbers() * 2 % LANES;
    UNROLLED for (int i = 0; paired && i < PIXELS; i++) sums[i] = pick(sums[i], even) + pick(sums[i], even + 1);
}

/* Where masks are dear, a pixel is stored as a whole vector, whose end the pixels after it overwrite. */
void SIMD(convolve_thin)(const cpu_thin_block *block) {
    const cpu_thin_block b = *block;
    cpu_epilogue epilogue = *b.target.epilogue;
    cpu_target target = {b.target.base, b.target.offset, 0, b.outputs, &epilogue};
    vector bias, slopes;
    epilogue.bias = padded(epilogue.bias, b.outputs, &bias);
    epilogue.slopes = padded(epilogue.slopes, b.outputs, &slopes);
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
        if (b.paired)
            sum_terms(&b, pixels, sums, true);
        else
            sum_terms(&b, pixels, sums, false);
        const bool overruns = LEAST_MASKED > 1 && !epilogue.residual && (left - PIXELS + 1) * b.outputs >= LANES;
        finish_block(sums, PIXELS, 1, cpu_min(left, PIXELS), overruns ? LANES : b.outputs, target);
        target.offset += PIXELS * target.stride;
    }
}
