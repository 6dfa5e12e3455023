/* Reductions, and the softmax that is built on them. */
#include "simd/functions.h"
#include "simd/rows.h"

enum {
    SINGLE_TERMS = 32, /* that a lane adds in single precision */
    CHAINS = 4,        /* independent results, which hide the latency of an addition */
};

TEMPLATE vector join(cpu_fold fold, vector a, vector b) {
    return fold == CPU_MAXIMUM ? larger(a, b) : fold == CPU_MINIMUM ? smaller(a, b) : a + b;
}

TEMPLATE vector fold_in(cpu_fold fold, vector total, vector x) {
    if (fold == CPU_SUM_OF_SQUARES) return multiply_add(x, x, total);
    return join(fold, total, fold == CPU_SUM_OF_MAGNITUDES ? magnitude(x) : x);
}

TEMPLATE double join_lanes(cpu_fold fold, vector value) {
    if (fold < CPU_MAXIMUM) return sum_of_lanes(value);
    float best = value[0];
    bool unordered = false;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        best = (fold == CPU_MAXIMUM ? value[lane] > best : value[lane] < best) ? value[lane] : best;
        unordered |= __builtin_isnan(value[lane]);
    }
    return unordered ? __builtin_nan("") : best;
}

TEMPLATE double fold_row(cpu_fold fold, const float *x, int64_t count, float centre) {
    const int64_t wide = (int64_t)CHAINS * LANES;
    const vector start = splat((float)cpu_fold_start(fold));
    double total = cpu_fold_start(fold);
    for (int64_t i = 0; i < count;) {
        vector chains[CHAINS] = {start, start, start, start};
        int64_t end = cpu_min(count, i + SINGLE_TERMS * wide);
        for (; i + wide <= end; i += wide) {
            UNROLLED for (int c = 0; c < CHAINS; c++) chains[c] =
                fold_in(fold, chains[c], load(x + i + c * LANES) - centre);
        }
        for (; i < end; i += LANES)
            chains[0] = fold_in(fold, chains[0], load_or(x + i, end - i, start + centre) - centre);
        vector joined = join(fold, join(fold, chains[0], chains[1]), join(fold, chains[2], chains[3]));
        total = cpu_fold_join(fold, total, join_lanes(fold, joined));
    }
    return total;
}

TEMPLATE void join_totals(cpu_fold fold, double *totals, vector value, int64_t count) {
    typedef double doubles __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double))));
    if (fold < CPU_MAXIMUM && count == LANES)
        *(doubles *)totals += __builtin_convertvector(value, doubles);
    else
        for (int lane = 0; lane < count; lane++) totals[lane] = cpu_fold_join(fold, totals[lane], value[lane]);
}

TEMPLATE void fold_columns(cpu_fold fold, const float *x, int64_t stride, int64_t rows, int64_t columns,
                           const float *centres, double *totals) {
    for (int64_t first = 0; first < rows; first += SINGLE_TERMS) {
        for (int64_t column = 0; column < columns; column += LANES) {
            int64_t count = cpu_min(LANES, columns - column), row = first, end = cpu_min(rows, first + SINGLE_TERMS);
            vector centre = centres ? load_some(centres + column, count) : (vector){0};
            vector even = splat((float)cpu_fold_start(fold)), odd = even;
            for (; row + 1 < end; row += 2) {
                even = fold_in(fold, even, load_some(x + row * stride + column, count) - centre);
                odd = fold_in(fold, odd, load_some(x + (row + 1) * stride + column, count) - centre);
            }
            if (row < end) even = fold_in(fold, even, load_some(x + row * stride + column, count) - centre);
            join_totals(fold, totals + column, join(fold, even, odd), count);
        }
    }
}

#define EACH_FOLD(X) X(CPU_SUM) X(CPU_SUM_OF_SQUARES) X(CPU_SUM_OF_MAGNITUDES) X(CPU_MAXIMUM) X(CPU_MINIMUM)

double SIMD(fold_row)(cpu_fold fold, const float *x, int64_t count, float centre) {
#define ROW_CASE(fold)                                                                                                 \
    case fold: return fold_row(fold, x, count, centre);
    switch (fold) { EACH_FOLD(ROW_CASE) }
    return 0;
}

static void fold_rows(cpu_fold fold, const float *x, int64_t stride, int64_t rows, int64_t columns,
                      const float *centres, double *totals) {
#define COLUMNS_CASE(fold)                                                                                             \
    case fold: fold_columns(fold, x, stride, rows, columns, centres, totals); break;
    switch (fold) { EACH_FOLD(COLUMNS_CASE) }
}

void SIMD(fold_columns)(cpu_fold fold, const float *x, int64_t stride, int64_t rows, int64_t columns,
                        const float *centres, double *totals) {
    const int64_t together = stride == columns ? rows_to_join(rows, columns) : 1, length = together * columns;
    const int64_t done = together > 1 ? rows - rows % together : 0;
    float copies[LANES * LANES];
    double parts[LANES * LANES];
    for (int64_t i = 0; done && i < length; i++) {
        copies[i] = centres ? centres[i % columns] : 0;
        parts[i] = cpu_fold_start(fold);
    }
    if (done) fold_rows(fold, x, length, rows / together, length, copies, parts);
    for (int64_t i = 0; done && i < length; i++)
        totals[i % columns] = cpu_fold_join(fold, totals[i % columns], parts[i]);
    fold_rows(fold, x + done * stride, stride, rows - done, columns, centres, totals);
}

float SIMD(exponentiate)(const float *x, int64_t count, float scale, float shift, float *y) {
    double total = 0;
    for (int64_t i = 0; i < count;) {
        vector sum = {0};
        const int64_t end = cpu_min(count, i + (int64_t)SINGLE_TERMS * LANES), wide = (int64_t)INTERLEAVED * LANES;
        for (; i + wide <= end; i += wide) {
            vector values[INTERLEAVED];
            UNROLLED for (int j = 0; j < INTERLEAVED; j++) values[j] =
                exponential((load(x + i + j * LANES) - shift) * scale);
            UNROLLED for (int j = 0; j < INTERLEAVED; j++) {
                store(y + i + j * LANES, values[j]);
                sum += values[j];
            }
        }
        for (; i < end; i += LANES) {
            vector value = exponential((load_some(x + i, count - i) - shift) * scale);
            if (count - i < LANES) value = choose(lane_numbers() < (int32_t)(count - i), value, (vector){0});
            store_some(y + i, value, count - i);
            sum += value;
        }
        total += sum_of_lanes(sum);
    }
    return (float)total;
}

void SIMD(softmax_columns)(const float *x, int64_t stride, int64_t rows, int64_t columns, bool logarithmic, float *y) {
    for (int64_t column = 0; column < columns; column += LANES) {
        int64_t count = columns - column, end = column + rows * stride;
        vector largest = splat(-__builtin_inff()), sum = {0}, lost = {0};
        for (int64_t at = column; at < end; at += stride) largest = at_least(largest, load_some(x + at, count));
        for (int64_t at = column; at < end; at += stride) {
            vector value = exponential(load_some(x + at, count) - largest);
            if (!logarithmic) store_some(y + at, value, count);
            /* Kahan's summation, since a column may be as long as an image is large. */
            vector term = value - lost, grown = sum + term;
            lost = grown - sum - term;
            sum = grown;
        }
        vector term = logarithmic ? logarithm(sum) : 1 / sum;
        for (int64_t at = column; at < end; at += stride)
            store_some(y + at,
                       logarithmic ? load_some(x + at, count) - largest - term : load_some(y + at, count) * term,
                       count);
    }
}
