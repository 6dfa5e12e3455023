/* Between float32 and float16. */
#include "simd/vector.h"

typedef uint16_t lane_halves __attribute__((vector_size(2 * LANES)));

/* To the nearest, and to the even one of two. */
TEMPLATE lane_halves rounded(vector x) {
    const vector size = magnitude(x);
    const words bits = (words)size;
    const words normal = (bits - ((127U - 15) << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
    const words subnormal = (words)(size + 0.5F) - (words)splat(0.5F); /* floats near 0.5 are as far apart as those */
    vector half = choose(size < 0x1p-14F, (vector)subnormal, (vector)normal);
    half = choose(size >= 0x1p16F, (vector)((words){0} + 0x7C00), half);
    half = choose((integers)bits > 0x7F800000, (vector)((words){0} + 0x7E00), half);
    return __builtin_convertvector((words)half | ((words)x >> 16 & 0x8000), lane_halves);
}

void SIMD(round_to_halves)(const float *x, int64_t count, uint16_t *y) {
    const int64_t whole = count - count % LANES;
    lane_halves some;
    for (int64_t i = 0; i < whole; i += LANES) {
        some = rounded(load(x + i));
        memcpy(y + i, &some, sizeof some);
    }
    if (whole == count) return;
    some = rounded(load_some(x + whole, count - whole));
    memcpy(y + whole, &some, (size_t)(count - whole) * sizeof *y);
}

void SIMD(widen_halves)(const uint16_t *x, int64_t count, float *y) {
    const int64_t whole = count - count % LANES;
    uint16_t rest[LANES] = {0};
    for (int64_t i = 0; i < whole; i += LANES) store(y + i, load_float16(x + i));
    if (whole == count) return;
    memcpy(rest, x + whole, (size_t)(count - whole) * sizeof *x);
    store_some(y + whole, load_float16(rest), count - whole);
}
