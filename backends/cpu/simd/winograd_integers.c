/* F(2, 3) only adds and subtracts, so it is exact in integers once the filters are doubled along each axis. */
#include "simd/winograd.h"

enum { EDGE = 2, SIZE = 4, CHUNK = 64 /* channels that are requantised together */ };

typedef int16_t shorts __attribute__((vector_size(sizeof(vector))));

float SIMD(winograd_input_integers)(const cpu_winograd_tile *shared, const float *const *pixels, int64_t slices,
                                    int64_t step) {
    const cpu_winograd_tile tile = *shared;
    (void)slices, (void)step;
    for (int64_t pair = 0; pair < tile.channels; pair += LANES) {
        shorts half[SIZE][SIZE], in[SIZE], out[SIZE];
        EACH(y, SIZE) {
            EACH(x, SIZE) in[x] = (shorts)load_some(pixels[y * SIZE + x] + pair, tile.channels - pair);
            SMALL_INPUT_TRANSFORM(in, half[y]);
        }
        EACH(x, SIZE) {
            EACH(y, SIZE) in[y] = half[y][x];
            SMALL_INPUT_TRANSFORM(in, out);
            EACH(y, SIZE) store(tile.values + (x * SIZE + y) * tile.stride + pair, (vector)out[y]);
        }
    }
    return 0;
}

/* Sums on the way may wrap: four times the result does not. */
TEMPLATE void output_channels(const float *values, int64_t stride, float *results) {
    words half[SIZE][EDGE], in[SIZE], out[EDGE];
    EACH(x, SIZE) {
        EACH(y, SIZE) in[y] = (words)load(values + (x * SIZE + y) * stride);
        SMALL_OUTPUT_TRANSFORM(in, half[x]);
    }
    EACH(y, EDGE) {
        EACH(x, SIZE) in[x] = half[x][y];
        SMALL_OUTPUT_TRANSFORM(in, out);
        EACH(x, EDGE) store(results + (y * EDGE + x) * CHUNK, (vector)((integers)out[x] >> 2));
    }
}

void SIMD(winograd_output_integers)(const cpu_winograd_tile *tile, int64_t height, int64_t width, int64_t line,
                                    const cpu_target *target) {
    float results[EDGE * EDGE * CHUNK];
    for (int64_t first = 0; first < tile->channels; first += CHUNK) {
        int64_t count = cpu_min(CHUNK, tile->channels - first);
        for (int64_t i = 0; i < count; i += LANES) output_channels(tile->values + first + i, tile->stride, results + i);
        for (int64_t y = 0; y < height; y++) {
            cpu_target row = *target;
            row.offset += y * line + first;
            row.column += first;
            SIMD(requantize)(results + y * EDGE * CHUNK, CHUNK, width, count, &row);
        }
    }
}
