/* Products of bfloat16 numbers, summed in float32. A word holds two that are neighbours in depth. */
#include "simd/epilogue.h"

/* A float's high half is its bfloat16, so the odd channels need no moving. */
void SIMD(largest_bfloats)(const float *const *pixels, int64_t count, int64_t pairs, float *result) {
    for (int64_t i = 0; i < pairs; i += LANES) {
        vector even = splat(-INFINITY), odd = even;
        for (int64_t tap = 0; tap < count; tap++) {
            const words both = (words)load_some(pixels[tap] + i, pairs - i);
            even = larger(even, (vector)(both << 16));
            odd = larger(odd, (vector)(both & 0xFFFF0000));
        }
        store_some(result + i, (vector)((words)even >> 16 | (words)odd), pairs - i);
    }
}

#ifdef HAS_BFLOATS

void SIMD(round_to_bfloats)(const float *x, int64_t count, float *pairs) {
    for (int64_t i = 0; i < count; i += 2 * LANES) {
        const int64_t left = count - i;
        const vector high = left > LANES ? load_some(x + i + LANES, left - LANES) : (vector){0};
        store_some(pairs + i / 2, join_bfloats(load_some(x + i, left), high), cpu_ceil_div(left, 2));
    }
}

/* Rows past the last repeat it, and a panel is always whole. */
static void multiply_tile(const cpu_product *p, int64_t first, int64_t column, const float **ahead, int64_t pace) {
    enum { rows = CPU_TILE_ROWS, parts = PANEL_VECTORS };
    const float *left[rows], *right = p->panels + column * p->depth, *next = *ahead;
    vector sums[MOST_SUMS];
    UNROLLED for (int row = 0; row < rows; row++) left[row] =
        p->left + cpu_min(first + row, p->rows - 1) * p->left_stride;
    EACH_SUM(row, part) sums[row * parts + part] = (vector){0};
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < p->depth; k++, right += PANEL, next = beyond(next, pace)) {
        vector weights[parts];
        __builtin_prefetch(next, 0, 2);
        UNROLLED for (int part = 0; part < parts; part++) weights[part] = load(right + part * LANES);
        UNROLLED for (int row = 0; row < rows; row++) {
            const vector values = splat(left[row][k]);
            UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] =
                accumulate_bfloats(values, weights[part], sums[row * parts + part]);
        }
    }
    *ahead = next;
    cpu_target target = p->target;
    target.offset += first * target.stride + column;
    target.column += column;
    finish_block(sums, rows, parts, cpu_min(p->rows - first, rows), p->columns - column, target);
}

/* Each panel is fetched behind the one before it. */
void SIMD(multiply_bfloats)(cpu_product *product) {
    const int64_t tiles = cpu_ceil_div(product->rows, CPU_TILE_ROWS);
    const int64_t pace = cpu_min(CPU_LINE_FLOATS, cpu_ceil_div(PANEL, cpu_max(tiles, 1))) * (int64_t)sizeof(float);
    for (int64_t column = 0; column < product->columns; column += PANEL) {
        const float *ahead = product->panels + (column + PANEL) * product->depth;
        for (int64_t row = 0; row < product->rows; row += CPU_TILE_ROWS)
            multiply_tile(product, row, column, &ahead, pace);
    }
}

#endif
