/* One row of a Resize: a blend of some input rows, resampled along its length. */
#include "simd/vector.h"

/* With one channel. Where a vector of outputs reads no more than a vector of inputs, as in any enlargement, it picks
 * them from a register. */
static void resample_values(const cpu_resampling *r, float *output) {
    for (int64_t x = 0; x < r->columns; x += LANES) {
        const int64_t count = cpu_min(r->columns - x, LANES);
        const int32_t first = r->indices[x],
                      span = r->indices[(r->taps - 1) * r->tap_stride + x + count - 1] - first + 1;
        vector blend = {0}, sum = {0};
        for (int64_t row = 0; span <= LANES && row < r->row_count; row++)
            blend = multiply_add(load_some(r->rows[row] + first, span), splat(r->row_weights[row]), blend);
        for (int64_t tap = 0, at = x; tap < r->taps; tap++, at += r->tap_stride) {
            vector values = {0};
            if (span <= LANES)
                values =
                    pick(blend, ((integers)load_some((const float *)r->indices + at, count) - first) & (LANES - 1));
            for (int64_t row = 0; span > LANES && row < r->row_count; row++)
                values = multiply_add(gather(r->rows[row], r->indices + at, count), splat(r->row_weights[row]), values);
            sum = multiply_add(values, load_some(r->weights + at, count), sum);
        }
        store_some(output + x, sum, count);
    }
}

TEMPLATE void resample_pixels(cpu_resampling r, int64_t row_count, int64_t taps, float *output) {
    for (int64_t x = 0; x < r.columns; x++, output += r.channels) {
        const float *pixels[CPU_MOST_RESAMPLED];
        float weights[CPU_MOST_RESAMPLED];
        for (int64_t row = 0; row < row_count; row++) {
            for (int64_t tap = 0, at = x; tap < taps; tap++, at += r.tap_stride) {
                pixels[row * taps + tap] = r.rows[row] + r.indices[at] * r.channels;
                weights[row * taps + tap] = r.row_weights[row] * r.weights[at];
            }
        }
        for (int64_t channel = 0; channel < r.channels; channel += LANES) {
            vector sum = {0};
            _Pragma("GCC unroll 4") for (int64_t i = 0; i < row_count * taps; i++) sum =
                multiply_add(load_some(pixels[i] + channel, r.channels - channel), splat(weights[i]), sum);
            store_some(output + channel, sum, r.channels - channel);
        }
    }
}

void SIMD(resample)(const cpu_resampling *r, float *output) {
    if (r->channels == 1)
        resample_values(r, output);
    else if (r->row_count == 1 && r->taps == 1)
        resample_pixels(*r, 1, 1, output);
    else if (r->row_count == 2 && r->taps == 2)
        resample_pixels(*r, 2, 2, output);
    else
        resample_pixels(*r, r->row_count, r->taps, output);
}
