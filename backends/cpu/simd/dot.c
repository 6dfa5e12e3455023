/* A product with too few columns to fill a vector. The vectors run along the depth instead. */
#include "simd/epilogue.h"
#include "simd/quad.h"

enum { ROWS = 4, MOST_COLUMNS = 3, BAND = 12 * ROWS };

TEMPLATE void add_step(vector *sums, const float *const *left, const float *right, int columns, int64_t depth,
                       int64_t k, int64_t count) {
    vector weights[MOST_COLUMNS];
    UNROLLED for (int i = 0; i < columns; i++) weights[i] = load_some(right + i * depth + k, count);
    UNROLLED for (int row = 0; row < ROWS; row++) {
        vector value = in_register(load_some(left[row] + k, count));
        UNROLLED for (int i = 0; i < columns; i++) sums[i * ROWS + row] =
            accumulate(value, weights[i], sums[i * ROWS + row]);
    }
}

/* Rows past the last repeat it. */
TEMPLATE const float *run_of(const cpu_product *p, int64_t row, int64_t tap) {
    row = cpu_min(row, p->rows - 1);
    return p->runs ? p->runs[row * p->taps + tap] + p->run_offset : p->left + row * p->left_stride;
}

TEMPLATE void dot_tile(const cpu_product *p, int64_t first, int64_t column, int columns, float *results) {
    const int64_t depth = p->depth;
    vector sums[MOST_COLUMNS * ROWS];
    UNROLLED for (int i = 0; i < columns * ROWS; i++) sums[i] = (vector){0};
    for (int64_t tap = 0; tap < p->taps; tap++) {
        const float *left[ROWS], *right = p->panels + (tap * p->columns + column) * depth;
        int64_t k = 0;
        UNROLLED for (int row = 0; row < ROWS; row++) left[row] = run_of(p, first + row, tap);
        for (; k + LANES <= depth; k += LANES) add_step(sums, left, right, columns, depth, k, LANES);
        if (k < depth) add_step(sums, left, right, columns, depth, k, (depth - k) % LANES);
    }
    UNROLLED for (int i = 0; i < columns; i++) {
        quad parts[ROWS];
        UNROLLED for (int row = 0; row < ROWS; row++) parts[row] = sum_of_quads(sums[i * ROWS + row]);
        transpose_quads(parts);
        const quad totals = (parts[0] + parts[1]) + (parts[2] + parts[3]);
        UNROLLED for (int row = 0; row < ROWS; row++) results[row * p->columns + column + i] = totals[row];
    }
}

static void dot_rows(const cpu_product *p, int64_t first, float *results) {
    for (int64_t column = 0, count = 0; column < p->columns; column += count) {
        count = p->columns - column == 4 ? 2 : cpu_min(p->columns - column, MOST_COLUMNS);
        switch (count) {
        case 1: dot_tile(p, first, column, 1, results); break;
        case 2: dot_tile(p, first, column, 2, results); break;
        default: dot_tile(p, first, column, 3, results);
        }
    }
}

void SIMD(dot)(cpu_product *product) {
    float results[BAND * LANES];
    cpu_target target = product->target;
    for (int64_t first = 0; first < product->rows; first += BAND, target.offset += BAND * target.stride) {
        const int64_t rows = cpu_min(BAND, product->rows - first);
        for (int64_t row = 0; row < rows; row += ROWS) dot_rows(product, first + row, results + row * product->columns);
        SIMD(finish)(results, product->columns, rows, product->columns, &target);
    }
}
