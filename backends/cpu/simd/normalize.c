/* Normalisation of rows, and of columns whose statistics are known. */
#include "simd/quad.h"
#include "simd/rows.h"

#include <math.h>

enum {
    ROWS = 4,           /* go together, since one alone waits on its own sums */
    SINGLE_TERMS = 128, /* that a lane may add in single precision */
};

#define EACH_ROW(row) UNROLLED for (int row = 0; row < ROWS; row++)

/* The mean of each row's differences from its centre, or of their squares. */
TEMPLATE quad means_of(const float *const rows[ROWS], int64_t length, quad centres, bool squares) {
    vector sums[ROWS] = {0};
    quad parts[ROWS];
    for (int64_t i = 0; i < length; i += LANES) {
        EACH_ROW(row) {
            const vector x = load_or(rows[row] + i, length - i, splat(centres[row])) - centres[row];
            sums[row] = squares ? multiply_add(x, x, sums[row]) : sums[row] + x;
        }
    }
    EACH_ROW(row) parts[row] = sum_of_quads(sums[row]);
    transpose_quads(parts);
    return ((parts[0] + parts[1]) + (parts[2] + parts[3])) / (float)length;
}

/* Rows past the last repeat it, so each step reads them all before it writes any. */
static void normalize_short_rows(cpu_normalization how, const float *x, int64_t count, float *y) {
    const float *rows[ROWS];
    quad means = {0}, factors;
    EACH_ROW(row) rows[row] = x + cpu_min(row, count - 1) * how.length;
    if (how.centres) {
        EACH_ROW(row) means[row] = *rows[row];
        means += means_of(rows, how.length, means, false);
    }
    const quad variances = means_of(rows, how.length, means, true) + how.epsilon;
    EACH_ROW(row) factors[row] = sqrtf(variances[row]);
    factors = 1 / factors;
    for (int64_t i = 0; i < how.length; i += LANES) {
        const int64_t left = how.length - i;
        const vector weights = how.weights ? load_some(how.weights + i, left) : splat(1);
        const vector biases = how.biases ? load_some(how.biases + i, left) : splat(-0.0F);
        vector values[ROWS];
        EACH_ROW(row) values[row] = (load_some(rows[row] + i, left) - means[row]) * factors[row];
        EACH_ROW(row) store_some(y + (rows[row] - x) + i, multiply_add(values[row], weights, biases), left);
    }
}

static void normalize_long_row(const cpu_normalization *how, const float *x, float *y) {
    const int64_t length = how->length;
    const float mean = how->centres ? (float)(x[0] + SIMD(fold_row)(CPU_SUM, x, length, x[0]) / (double)length) : 0;
    const double variance = SIMD(fold_row)(CPU_SUM_OF_SQUARES, x, length, mean) / (double)length;
    SIMD(rescale)(x, length, mean, (float)(1 / sqrt(variance + how->epsilon)), how->weights, how->biases, y);
}

/* Summing differences from one of the values keeps a large offset from drowning them. */
void SIMD(normalize)(const cpu_normalization *how, const float *x, int64_t rows, float *y) {
    const int64_t length = how->length, step = length > (int64_t)SINGLE_TERMS * LANES ? 1 : ROWS;
    for (int64_t row = 0; length && row < rows; row += step) {
        if (step == 1)
            normalize_long_row(how, x + row * length, y + row * length);
        else
            normalize_short_rows(*how, x + row * length, rows - row, y + row * length);
    }
}

static void rescale_rows(const float *x, int64_t rows, int64_t columns, const float *const by_column[3], float *y) {
    for (int64_t i = 0; i < columns; i += LANES) {
        const vector centre = load_some(by_column[0] + i, columns - i),
                     factor = load_some(by_column[1] + i, columns - i);
        const vector term = load_some(by_column[2] + i, columns - i);
        for (int64_t at = i; at < rows * columns; at += columns)
            store_some(y + at, multiply_add(load_some(x + at, columns - i) - centre, factor, term), columns - i);
    }
}

void SIMD(rescale_columns)(const float *x, int64_t rows, int64_t columns, const float *const by_column[3], float *y) {
    const int64_t join = rows_to_join(rows, columns), done = join > 1 ? rows - rows % join : 0;
    float copies[3][LANES * LANES];
    for (int k = 0; done && k < 3; k++) {
        for (int64_t row = 0; row < join; row++)
            for (int64_t i = 0; i < columns; i++) copies[k][row * columns + i] = by_column[k][i];
    }
    if (done) rescale_rows(x, rows / join, join * columns, (const float *[]){copies[0], copies[1], copies[2]}, y);
    rescale_rows(x + done * columns, rows - done, columns, by_column, y + done * columns);
}
