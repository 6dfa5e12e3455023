/* The part of vector.h that only integer routines need. */
#pragma once

#include "simd/vector.h"

/* Adds to each int32 of `sum` the products of the two int16 that `a` and `b` hold in that lane. */
TEMPLATE vector accumulate_pairs(vector a, vector b, vector sum) {
#if defined(CPU_ISA_AVX512)
    __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(CPU_ISA_AVX2)
    vector products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(a), "x"(b));
    return sum;
#elif defined(CPU_ISA_NEON)
    int32x4_t low = vmull_s16(vget_low_s16((int16x8_t)a), vget_low_s16((int16x8_t)b));
    return (vector)vaddq_s32((int32x4_t)sum, vpaddq_s32(low, vmull_high_s16((int16x8_t)a, (int16x8_t)b)));
#else
    integers low = ((integers)((words)a << 16) >> 16) * ((integers)((words)b << 16) >> 16);
    return (vector)((words)sum + (words)(low + ((integers)a >> 16) * ((integers)b >> 16)));
#endif
}

#ifdef HAS_QUADS
/* Likewise of four bytes, which are signed in `b`, and in `a` only on Arm. */
TEMPLATE vector accumulate_quads(vector a, vector b, vector sum) {
#if defined(CPU_ISA_AVX512)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(CPU_ISA_AVX2)
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    __asm__ volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#endif
    return sum;
}
#endif

/* Between the low byte of each lane and memory. Loading fills the rest of the lane with zeros. */
TEMPLATE integers load_bytes(const uint8_t *from) {
#if defined(CPU_ISA_AVX512)
    return (integers)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from));
#elif defined(CPU_ISA_AVX2)
    return (integers)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from));
#else
    return (integers){from[0], from[1], from[2], from[3]};
#endif
}

TEMPLATE void store_bytes(uint8_t *to, integers value) {
#if defined(CPU_ISA_AVX512)
    _mm_storeu_si128((__m128i *)to, _mm512_cvtepi32_epi8((__m512i)value));
#elif defined(CPU_ISA_AVX2)
    __m256i lows = _mm256_shuffle_epi8((__m256i)value, _mm256_set1_epi32(0x0C080400));
    _mm_storel_epi64((__m128i *)to,
                     _mm_unpacklo_epi32(_mm256_castsi256_si128(lows), _mm256_extracti128_si256(lows, 1)));
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) to[lane] = (uint8_t)value[lane];
#endif
}

/* These touch only the first `count` bytes. A signed byte fills its lane with its sign. */
TEMPLATE integers load_some_bytes(const uint8_t *from, int64_t count, bool is_signed) {
#if defined(CPU_ISA_AVX512)
    const __m128i bytes = count >= LANES ? _mm_loadu_si128((const __m128i *)from)
                                         : _mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from);
    return (integers)(is_signed ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#else
    uint8_t copy[LANES] = {0};
    for (int lane = 0; count < LANES && lane < count; lane++) copy[lane] = from[lane];
    const integers value = load_bytes(count >= LANES ? from : copy);
    return is_signed ? (value ^ 128) - 128 : value;
#endif
}

TEMPLATE halves load_some_halves(const uint8_t *from, int64_t count) {
#if defined(CPU_ISA_AVX512)
    return (halves)_mm512_cvtepu8_epi16(count / 2 >= LANES ? _mm256_loadu_si256((const __m256i *)from)
                                                           : _mm256_maskz_loadu_epi8((1U << count) - 1, from));
#else
    uint8_t __attribute__((vector_size(2 * LANES))) bytes = {0};
    memcpy(&bytes, from, (size_t)cpu_min(count, sizeof bytes));
#if defined(CPU_ISA_AVX2)
    return (halves)_mm256_cvtepu8_epi16((__m128i)bytes);
#else
    return __builtin_convertvector(bytes, halves);
#endif
#endif
}

TEMPLATE void store_some_bytes(uint8_t *to, integers value, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store_bytes(to, value);
        return;
    }
#if defined(CPU_ISA_AVX512)
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1), _mm512_cvtepi32_epi8((__m512i)value));
#else
    for (int lane = 0; lane < count; lane++) to[lane] = (uint8_t)value[lane];
#endif
}
