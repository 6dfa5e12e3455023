/* Four floats, for work across the lanes of a vector. Every instruction set shuffles that many quickly. */
#pragma once

#include "simd/vector.h"

typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (int32_t __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

TEMPLATE void transpose_quads(quad rows[4]) {
    quad pairs[4];
    UNROLLED for (int i = 0; i < 2; i++) {
        pairs[i] = SHUFFLE(rows[2 * i], rows[2 * i + 1], 0, 4, 1, 5);
        pairs[i + 2] = SHUFFLE(rows[2 * i], rows[2 * i + 1], 2, 6, 3, 7);
    }
    UNROLLED for (int i = 0; i < 4; i += 2) {
        rows[i] = SHUFFLE(pairs[i], pairs[i + 1], 0, 1, 4, 5);
        rows[i + 1] = SHUFFLE(pairs[i], pairs[i + 1], 2, 3, 6, 7);
    }
}

TEMPLATE quad sum_of_quads(vector value) {
    quad sum = {value[0], value[1], value[2], value[3]};
    UNROLLED for (int i = 4; i < LANES; i += 4) sum += (quad){value[i], value[i + 1], value[i + 2], value[i + 3]};
    return sum;
}
