#include "simd/vector.h"

/* Blocks of 4 by 4 suit every instruction set, and narrow images too; the work is bound by memory anyway. */
typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
typedef float word __attribute__((may_alias));

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

enum { BAND = 16 }; /* rows read together: they fill whole cache lines of the result */

TEMPLATE void transpose_block(const word *from, int64_t from_stride, word *to, int64_t to_stride) {
    quad in[4], pairs[4];
    UNROLLED for (int i = 0; i < 4; i++) in[i] = *(const quad *)(from + i * from_stride);
    UNROLLED for (int i = 0; i < 2; i++) {
        pairs[i] = SHUFFLE(in[2 * i], in[2 * i + 1], 0, 4, 1, 5);
        pairs[i + 2] = SHUFFLE(in[2 * i], in[2 * i + 1], 2, 6, 3, 7);
    }
    UNROLLED for (int i = 0; i < 4; i += 2) {
        *(quad *)(to + i * to_stride) = SHUFFLE(pairs[i], pairs[i + 1], 0, 1, 4, 5);
        *(quad *)(to + (i + 1) * to_stride) = SHUFFLE(pairs[i], pairs[i + 1], 2, 3, 6, 7);
    }
}

void SIMD(transpose)(const float *from, int64_t from_stride, float *to, int64_t to_stride, int64_t rows,
                     int64_t columns) {
    const word *source = from;
    word *result = to;
    int64_t whole_rows = rows - rows % 4, whole_columns = columns - columns % 4;
    for (int64_t band = 0; band < whole_rows; band += BAND) {
        int64_t end = cpu_min(band + BAND, whole_rows);
        for (int64_t column = 0; column < whole_columns; column += 4) {
            for (int64_t row = band; row < end; row += 4)
                transpose_block(source + row * from_stride + column, from_stride, result + column * to_stride + row,
                                to_stride);
        }
    }
    for (int64_t column = whole_columns; column < columns; column++) {
        for (int64_t row = 0; row < whole_rows; row++)
            result[column * to_stride + row] = source[row * from_stride + column];
    }
    for (int64_t row = whole_rows; row < rows; row++) {
        for (int64_t column = 0; column < columns; column++)
            result[column * to_stride + row] = source[row * from_stride + column];
    }
}
