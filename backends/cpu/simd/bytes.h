/* The part of vector.h that only integer routines need. */
#pragma once

#include "simd/functions.h"

#if defined(CPU_ISA_AVX512)
typedef __m512i x86_integers;
#elif defined(CPU_ISA_AVX2)
typedef __m256i x86_integers;
#endif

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
    for (int64_t lane = 0; lane < count; lane++) to[lane] = (uint8_t)value[lane];
#endif
}

/* Stores the `size` low bytes of each lane, with no gaps. */
TEMPLATE void store_low_bytes(uint8_t *to, words value, int size) {
#if defined(CPU_ISA_AVX512)
    static const uint8_t kept[4][16] = {{0, 4, 8, 12},
                                        {0, 1, 4, 5, 8, 9, 12, 13},
                                        {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14},
                                        {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};
    const __m512i order = _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)kept[size - 1]));
    const __m512i gathered = _mm512_shuffle_epi8((__m512i)value, order);
    _mm512_mask_storeu_epi32(to, (__mmask16)((1U << 4 * size) - 1),
                             _mm512_maskz_compress_epi32((__mmask16)(0x1111 * ((1U << size) - 1)), gathered));
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        if (lane + 4 <= LANES) memcpy(to + lane * size, &(uint32_t){value[lane]}, 4);
        for (int i = 0; lane + 4 > LANES && i < size; i++) to[lane * size + i] = (uint8_t)(value[lane] >> 8 * i);
    }
#endif
}

/* y = table[x], for as many bytes as a vector holds. */
TEMPLATE void look_up_vector(const uint8_t *x, const uint8_t table[256], uint8_t *y) {
#if defined(CPU_ISA_AVX512) /* the table is taken as 128 pairs, and so are the bytes */
    const __m512i indices = _mm512_loadu_si512(x);
    __m512i found[2];
    UNROLLED for (int odd = 0; odd < 2; odd++) {
        const __m512i own = odd ? _mm512_srli_epi16(indices, 8) : indices, pairs = _mm512_srli_epi16(own, 1);
        const __m512i low = _mm512_permutex2var_epi16(_mm512_loadu_si512(table), pairs, _mm512_loadu_si512(table + 64));
        const __m512i high =
            _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128), pairs, _mm512_loadu_si512(table + 192));
        const __m512i pair = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(own, _mm512_set1_epi16(128)), low, high);
        found[odd] = _mm512_mask_srli_epi16(pair, _mm512_test_epi16_mask(own, _mm512_set1_epi16(1)), pair, 8);
    }
    _mm512_storeu_si512(y, _mm512_mask_blend_epi8(0xAAAAAAAAAAAAAAAA, found[0], _mm512_slli_epi16(found[1], 8)));
#elif defined(CPU_ISA_NEON)
    uint8x16_t found = {0}, indices = vld1q_u8(x);
    UNROLLED for (int i = 0; i < 256; i += 64, indices -= 64) found =
        vqtbx4q_u8(found, vld1q_u8_x4(table + i), indices);
    vst1q_u8(y, found);
#else
    UNROLLED for (size_t i = 0; i < sizeof(vector); i++) y[i] = table[x[i]];
#endif
}

/* The low byte is `value`, rounded, plus `zero`, within the bounds. */
TEMPLATE integers round_to_byte(vector value, int32_t zero, int32_t low, int32_t high) {
    return (integers)((words)(clamp(value, (float)(low - zero), (float)(high - zero)) + ROUNDER) + (uint32_t)zero);
}

/* Stores `count` bytes from `parts` vectors, of which only the last may be short: each value rounded, plus `zero`, and
 * within the bounds. */
TEMPLATE void store_rounded(uint8_t *to, const vector *values, int parts, int64_t count, int32_t zero, int32_t low,
                            int32_t high) {
#if defined(X86)
    if (parts > 1 && (LANES == 16 || count == 2 * LANES)) { /* narrowing saturates, which gives the lower bound */
        integers whole[4], narrow[2];
        UNROLLED for (int i = 0; i < 4; i++) whole[i] =
            (integers)X86(cvtps_epi32)(X86(min_ps)(values[i < parts ? i : 0], splat((float)(high - zero))));
        UNROLLED for (int i = 0; i < 2; i++) narrow[i] =
            (integers)X86(subs_epi16)(X86(packs_epi32)((x86_integers)whole[2 * i], (x86_integers)whole[2 * i + 1]),
                                      X86(set1_epi16)((int16_t)(low - zero)));
        const x86_integers mixed = X86(packus_epi16)((x86_integers)narrow[0], (x86_integers)narrow[parts > 2]);
        const integers order = lane_numbers() % (LANES / 4) * 4 + lane_numbers() / (LANES / 4);
        const x86_integers bytes = X86(add_epi8)((x86_integers)pick((vector)mixed, order), X86(set1_epi8)((char)low));
#if defined(CPU_ISA_AVX512)
        const uint64_t lanes = count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
        if (parts > 2) _mm512_mask_storeu_epi8(to, lanes, bytes);
        if (parts == 2) _mm256_mask_storeu_epi8(to, (__mmask32)lanes, _mm512_castsi512_si256(bytes));
#else
        _mm_storeu_si128((__m128i *)to, _mm256_castsi256_si128(bytes));
#endif
        return;
    }
#endif
    UNROLLED for (int part = 0; part < parts; part++)
        store_some_bytes(to + part * LANES, round_to_byte(values[part], zero, low, high),
                         part + 1 < parts ? LANES : count - part * LANES);
}
