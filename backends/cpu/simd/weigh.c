/* The softmax of attention, on a block of scores. Several rows go together, since one alone waits on its own results.
 */
#include "simd/functions.h"

enum { ROWS = 4 };

#define EACH_ROW(row) UNROLLED for (int row = 0; row < ROWS; row++)

/* In every lane. */
TEMPLATE vector across_lanes(vector x, bool largest) {
    UNROLLED for (int distance = LANES / 2; distance; distance /= 2) {
        const vector other = pick(x, lane_numbers() ^ distance);
        x = largest ? at_least(x, other) : x + other;
    }
    return x;
}

/* Rows past the last repeat it, so a step reads them all before it writes any. */
TEMPLATE void weigh_rows(const cpu_weighing *w, int64_t first) {
    const bool scales_first = w->mask.data || w->scale <= 0;
    int64_t own[ROWS];
    vector largest[ROWS], sums[ROWS], x[ROWS];
    EACH_ROW(row) {
        own[row] = cpu_min(first + row, w->rows - 1);
        largest[row] = splat(w->largest[own[row]]);
        sums[row] = (vector){0};
    }
    for (int64_t i = 0; i < w->count; i += LANES) {
        const int64_t left = w->count - i;
        EACH_ROW(row) {
            x[row] = load(w->scores + own[row] * w->stride + i);
            if (scales_first) x[row] *= w->scale;
            const float *mask = w->mask.data ? w->mask.data + own[row] * w->mask.row_stride : NULL;
            if (mask) x[row] += w->mask.repeats ? splat(*mask) : load_some(mask + i, left);
            if (left < LANES) x[row] = choose(lane_numbers() < (int32_t)left, x[row], splat(-__builtin_inff()));
            largest[row] = at_least(largest[row], x[row]);
        }
        if (scales_first || left < LANES) EACH_ROW(row) store(w->scores + own[row] * w->stride + i, x[row]);
    }
    const float scale = scales_first ? 1 : w->scale;
    EACH_ROW(row) largest[row] = across_lanes(largest[row], true);
    for (int64_t i = 0; i < w->count; i += LANES) {
        EACH_ROW(row) x[row] = exponential((load(w->scores + own[row] * w->stride + i) - largest[row]) * scale);
        EACH_ROW(row) {
            store(w->scores + own[row] * w->stride + i, x[row]);
            sums[row] += x[row];
        }
    }
    EACH_ROW(row) x[row] = exponential((w->largest[own[row]] - largest[row]) * scale);
    EACH_ROW(row) sums[row] = multiply_add(x[row], splat(w->sums[own[row]]), across_lanes(sums[row], false));
    EACH_ROW(row) {
        w->largest[own[row]] = largest[row][0];
        w->sums[own[row]] = sums[row][0];
        w->shrinks[own[row]] = x[row][0];
    }
}

void SIMD(weigh)(const cpu_weighing *weighing) {
    const cpu_weighing own = *weighing;
    for (int64_t first = 0; first < own.rows; first += ROWS) weigh_rows(&own, first);
}
