/* Blocks four columns wide suit every instruction set, and narrow images too. */
#include "simd/quad.h"

typedef float word __attribute__((may_alias));

enum { BAND = 16 }; /* rows read together: they fill whole cache lines of the result */

typedef struct {
    const word *from;
    int64_t from_stride;
    word *to;
    int64_t to_stride;
} matrices;

/* Reads `rows` rows and writes `columns`, all of them four elements long. */
TEMPLATE void transpose_block(matrices m, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    quad block[4] = {0};
    UNROLLED for (int i = 0; i < 4; i++) {
        if (i < rows) block[i] = *(const quad *)(m.from + (row + i) * m.from_stride + column);
    }
    transpose_quads(block);
    UNROLLED for (int i = 0; i < 4; i++) {
        if (i < columns) *(quad *)(m.to + (column + i) * m.to_stride + row) = block[i];
    }
}

/* Reads LANES rows, so that it writes whole vectors. */
TEMPLATE void transpose_tall_block(matrices m, int64_t row, int64_t column) {
    vector block[4];
    UNROLLED for (int i = 0; i < 4; i++) block[i] =
        load_quads(m.from + (row + i) * m.from_stride + column, 4 * m.from_stride);
    transpose_each_quad(block);
    UNROLLED for (int i = 0; i < 4; i++) store(m.to + (column + i) * m.to_stride + row, block[i]);
}

TEMPLATE void transpose_slowly(matrices m, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    for (; column < columns; column++) {
        for (int64_t i = row; i < rows; i++) m.to[column * m.to_stride + i] = m.from[i * m.from_stride + column];
    }
}

/* Between planes and pixels of under four channels, a block runs over into the pixels after it. The last are left. */
TEMPLATE void split_pixels(matrices m, int64_t pixels, int64_t channels) {
    int64_t pixel = 0;
    for (; pixel + 8 <= pixels; pixel += 4) transpose_block(m, pixel, 0, 4, channels);
    transpose_slowly(m, pixel, 0, pixels, channels);
}

TEMPLATE void merge_planes(matrices m, int64_t channels, int64_t pixels) {
    int64_t pixel = 0;
    for (; pixel + 8 <= pixels; pixel += 4) transpose_block(m, 0, pixel, channels, 4);
    transpose_slowly(m, 0, pixel, channels, pixels);
}

void SIMD(copy_rows)(const float *from, int64_t from_stride, float *to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
    /* The next call most likely goes on from the end. */
    for (int64_t i = rows * from_stride; i < 2 * rows * from_stride; i += CPU_LINE_FLOATS)
        __builtin_prefetch(beyond(from, i * (int64_t)sizeof(float)), 0, 2);
    for (int64_t i = 0; i < columns; i += LANES) {
        for (int64_t row = 0, count = columns - i; row < rows; row++)
            store_some(to + row * to_stride + i, load_some(from + row * from_stride + i, count), count);
    }
}

void SIMD(interleave)(const float *a, const float *b, int64_t stride, int64_t rows, int64_t columns, float *to) {
    const integers upper = (lane_numbers() + LANES / 2) & (LANES - 1);
    for (int64_t row = 0; row < rows; row++, to += 2 * columns) {
        for (int64_t i = 0, left = columns; left > 0; i += LANES, left -= LANES) {
            const vector even = load_some(a + row * stride + i, left), odd = load_some(b + row * stride + i, left);
            store_some(to + 2 * i, interleave_halves(even, odd), 2 * left);
            if (2 * left > LANES)
                store_some(to + 2 * i + LANES, interleave_halves(pick(even, upper), pick(odd, upper)),
                           2 * left - LANES);
        }
    }
}

/* The last block each way may overlap the one before. */
TEMPLATE void transpose_bands(matrices m, int64_t rows, int64_t columns) {
    for (int64_t band = 0; band < rows; band += BAND) {
        const int64_t end = cpu_min(band + BAND, rows);
        for (int64_t next = 0; next < columns; next += 4) {
            const int64_t column = cpu_min(next, columns - 4);
            int64_t row = band;
            for (; row + LANES <= end; row += LANES) transpose_tall_block(m, row, column);
            for (; row < end; row += 4) transpose_block(m, cpu_min(row, rows - 4), column, 4, 4);
        }
    }
}

void SIMD(transpose)(const float *from, int64_t from_stride, float *to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
    const matrices m = {from, from_stride, to, to_stride};
    if (columns < 4 && from_stride == columns)
        split_pixels(m, rows, columns);
    else if (rows == 2 && to_stride == 2)
        SIMD(interleave)(from, from + from_stride, 0, 1, columns, to);
    else if (rows < 4 && to_stride == rows)
        merge_planes(m, rows, columns);
    else if (rows < 4 || columns < 4)
        transpose_slowly(m, 0, 0, rows, columns);
    else
        transpose_bands(m, rows, columns);
}
