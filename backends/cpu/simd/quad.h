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

/* The quads at `from`, `stride` apart, side by side. */
TEMPLATE vector load_quads(const float *from, int64_t stride) {
#if defined(CPU_ISA_AVX512)
    const __m512 low = _mm512_insertf32x4(_mm512_castps128_ps512(_mm_loadu_ps(from)), _mm_loadu_ps(from + stride), 1);
    return _mm512_insertf32x4(_mm512_insertf32x4(low, _mm_loadu_ps(from + 2 * stride), 2),
                              _mm_loadu_ps(from + 3 * stride), 3);
#elif defined(CPU_ISA_AVX2)
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from)), _mm_loadu_ps(from + stride), 1);
#else
    (void)stride;
    return load(from);
#endif
}

/* transpose_quads() on each quad of four vectors. */
TEMPLATE void transpose_each_quad(vector rows[4]) {
#if defined(X86)
    vector pairs[4];
    UNROLLED for (int i = 0; i < 2; i++) {
        pairs[i] = X86(unpacklo_ps)(rows[2 * i], rows[2 * i + 1]);
        pairs[i + 2] = X86(unpackhi_ps)(rows[2 * i], rows[2 * i + 1]);
    }
    UNROLLED for (int i = 0; i < 4; i += 2) {
        rows[i] = X86(shuffle_ps)(pairs[i], pairs[i + 1], 0x44);
        rows[i + 1] = X86(shuffle_ps)(pairs[i], pairs[i + 1], 0xEE);
    }
#else
    transpose_quads((quad *)rows);
#endif
}

TEMPLATE void transpose_vectors(vector rows[LANES]) {
    UNROLLED for (int i = 0; i < LANES; i += 4) transpose_each_quad(rows + i);
#if defined(CPU_ISA_AVX512)
    UNROLLED for (int i = 0; i < 4; i++) {
        const vector a = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0x88),
                     b = _mm512_shuffle_f32x4(rows[i], rows[i + 4], 0xDD);
        const vector c = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0x88),
                     d = _mm512_shuffle_f32x4(rows[i + 8], rows[i + 12], 0xDD);
        rows[i] = _mm512_shuffle_f32x4(a, c, 0x88);
        rows[i + 4] = _mm512_shuffle_f32x4(b, d, 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(a, c, 0xDD);
        rows[i + 12] = _mm512_shuffle_f32x4(b, d, 0xDD);
    }
#elif defined(CPU_ISA_AVX2)
    UNROLLED for (int i = 0; i < 4; i++) {
        const vector low = _mm256_permute2f128_ps(rows[i], rows[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(rows[i], rows[i + 4], 0x31);
        rows[i] = low;
    }
#endif
}

TEMPLATE quad sum_of_quads(vector value) {
    quad sum = {value[0], value[1], value[2], value[3]};
    UNROLLED for (int i = 4; i < LANES; i += 4) sum += (quad){value[i], value[i + 1], value[i + 2], value[i + 3]};
    return sum;
}
