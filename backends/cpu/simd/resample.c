/* One row of a Resize: a blend of some input rows, resampled along its length. */
#include "simd/vector.h"

enum { BLENDED = 4096 /* floats of the input at a time */, WRITTEN_AHEAD = 2048 /* bytes */ };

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

/* An enlargement of one row of one channel, after which a vector's worth may be read. Returns the outputs done. */
TEMPLATE int64_t enlarge_values(cpu_resampling r, int taps, float *output) {
    int64_t x = 0;
    for (; x + LANES <= r.columns; x += LANES) {
        const int32_t first = r.indices[x];
        if (r.indices[(taps - 1) * r.tap_stride + x + LANES - 1] - first >= LANES) break;
        const vector inputs = load(r.rows[0] + first);
        vector sum = {0};
        UNROLLED for (int tap = 0; tap < taps; tap++) {
            const integers from = (integers)load((const float *)r.indices + tap * r.tap_stride + x) - first;
            sum = multiply_add(pick(inputs, from), load(r.weights + tap * r.tap_stride + x), sum);
        }
        __builtin_prefetch(beyond(output + x, WRITTEN_AHEAD), 1);
        store(output + x, sum);
    }
    return x;
}

static cpu_resampling columns_of(cpu_resampling r, int64_t first, int64_t count) {
    r.indices += first;
    r.weights += first;
    r.columns = count;
    return r;
}

static void resample_directly(const cpu_resampling *r, float *output) {
    if (r->channels == 1)
        resample_values(r, output);
    else if (r->row_count == 1 && r->taps == 1)
        resample_pixels(*r, 1, 1, output);
    else if (r->row_count == 1 && r->taps == 2)
        resample_pixels(*r, 1, 2, output);
    else if (r->row_count == 2 && r->taps == 2)
        resample_pixels(*r, 2, 2, output);
    else
        resample_pixels(*r, r->row_count, r->taps, output);
}

static int64_t span_of(const cpu_resampling *r) {
    return r->indices[(r->taps - 1) * r->tap_stride + r->columns - 1] - r->indices[0] + 1;
}

/* Where outputs share their inputs, the rows are blended first, and once. */
static void resample_blend(cpu_resampling r, float *output) {
    float blend[BLENDED + LANES];
    const float *rows[CPU_MOST_RESAMPLED];
    const int64_t start = r.indices[0] * r.channels, floats = span_of(&r) * r.channels;
    for (int64_t row = 0; row < r.row_count; row++) rows[row] = r.rows[row] + start;
    SIMD(blend)(rows, r.row_weights, r.row_count, floats, blend);
    store(blend + floats, (vector){0});
    r.row_count = 1;
    r.rows = &(const float *){beyond(blend, -start * (int64_t)sizeof(float))};
    r.row_weights = &(const float){1};
    const int64_t done = r.channels > 1 ? 0
                         : r.taps == 2  ? enlarge_values(r, 2, output)
                         : r.taps == 4  ? enlarge_values(r, 4, output)
                                        : 0;
    r = columns_of(r, done, r.columns - done);
    resample_directly(&r, output + done);
}

void SIMD(resample)(const cpu_resampling *r, float *output) {
    const int64_t span = span_of(r);
    if (r->row_count == 1 || span >= r->columns * r->taps) {
        resample_directly(r, output);
        return;
    }
    const int64_t step = cpu_ceil_div(r->columns, cpu_ceil_div(2 * span * r->channels, BLENDED));
    for (int64_t x = 0; x < r->columns; x += step) {
        const cpu_resampling part = columns_of(*r, x, cpu_min(step, r->columns - x));
        if (span_of(&part) * r->channels <= BLENDED)
            resample_blend(part, output + x * r->channels);
        else
            resample_directly(&part, output + x * r->channels);
    }
}
