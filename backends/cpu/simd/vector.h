/* With bytes.h, quad.h and the files for AMX, the one file that names instruction sets. Everything else in simd/ is a
 * template over `vector`, compiled once for each set with CPU_ISA defined as its name. */
#pragma once

#include "simd/routines.h"

#include <string.h>

#define SIMD_PASTE(name, isa) cpu_##name##_##isa
#define SIMD_EXPAND(name, isa) SIMD_PASTE(name, isa)
/* The external name of this instruction set's copy of a routine. */
#define SIMD(name) SIMD_EXPAND(name, CPU_ISA)

/* Arguments that are constants at the call become constants in the body, and arrays become registers. A sanitizer's
 * checks, or a microcontroller's scalar code, would take minutes to compile if they were so copied. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || __ARM_ARCH_PROFILE == 'M'
#define TEMPLATE static inline
#define UNROLLED
#else
#define TEMPLATE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* LANES is the floats in a vector, and PANEL_VECTORS the width of a product's tile that fills the registers. */
#if defined(CPU_ISA_AVX512)
#include <immintrin.h>
#define LANES 16
#define PANEL_VECTORS 4
#define X86(name) _mm512_##name
#define HAS_QUADS
#define HAS_BFLOATS
#elif defined(CPU_ISA_AVX2)
#include <immintrin.h>
#define LANES 8
#define PANEL_VECTORS 2
#define X86(name) _mm256_##name
#elif defined(CPU_ISA_NEON)
#include <arm_neon.h>
#define LANES 4
#define PANEL_VECTORS 4
#else
#define LANES 4
#define PANEL_VECTORS 2
#endif

enum { PANEL = LANES * PANEL_VECTORS };

typedef float vector __attribute__((vector_size(LANES * 4)));
typedef int32_t integers __attribute__((vector_size(LANES * 4)));
typedef uint32_t words __attribute__((vector_size(LANES * 4)));
typedef uint16_t halves __attribute__((vector_size(LANES * 4)));
typedef float unaligned_vector __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

/* Copies the bits, whatever they mean. */
TEMPLATE vector splat(float value) {
#if defined(X86)
    return X86(set1_ps)(value);
#else
    return (vector){value, value, value, value};
#endif
}
TEMPLATE vector load(const float *from) { return *(const unaligned_vector *)from; }
TEMPLATE void store(float *to, vector value) { *(unaligned_vector *)to = value; }

/* Stops the compiler from loading a value again for each instruction that uses it. */
TEMPLATE vector in_register(vector value) {
#if defined(X86)
    __asm__("" : "+v"(value));
#endif
    return value;
}

/* Stops the compiler from working out a block's many addresses in advance, and keeping them on the stack. */
TEMPLATE int64_t step_by(int64_t offset, int64_t stride) {
    offset += stride;
    __asm__("" : "+r"(offset));
    return offset;
}

/* An address to prefetch, which may lie past the end of an array. */
TEMPLATE const void *beyond(const void *place, int64_t bytes) {
    return (const void *)((uintptr_t)place + (uintptr_t)bytes); /* NOLINT(performance-no-int-to-ptr) */
}

/* The lanes of `yes` where `mask`, the result of a comparison, is set, and those of `no` elsewhere. */
TEMPLATE vector choose(integers mask, vector yes, vector no) {
#if defined(CPU_ISA_AVX2)
    return _mm256_blendv_ps(no, yes, (vector)mask);
#else
    return (vector)((mask & (integers)yes) | (~mask & (integers)no));
#endif
}

/* Whether a comparison holds in any lane. */
TEMPLATE bool any(integers mask) {
#if defined(CPU_ISA_AVX512)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(CPU_ISA_AVX2)
    return _mm256_movemask_ps((vector)mask);
#else
    return mask[0] | mask[1] | mask[2] | mask[3];
#endif
}

TEMPLATE integers lane_numbers(void) {
    integers numbers;
    UNROLLED for (int lane = 0; lane < LANES; lane++) numbers[lane] = lane;
    return numbers;
}

/* Lane i takes lane `from[i]`, which on AVX2 must be in the same half. */
TEMPLATE vector permute(vector value, integers from) {
#if defined(CPU_ISA_AVX512)
    return _mm512_permutexvar_ps((__m512i)from, value);
#elif defined(CPU_ISA_AVX2)
    return _mm256_permutevar_ps(value, (__m256i)from);
#else
    return (vector){value[from[0]], value[from[1]], value[from[2]], value[from[3]]};
#endif
}

/* The same from anywhere in the vector. */
TEMPLATE vector pick(vector value, integers from) {
#if defined(CPU_ISA_AVX2)
    return _mm256_permutevar8x32_ps(value, (__m256i)from);
#else
    return permute(value, from);
#endif
}

/* The first halves of two vectors, lane by lane in turn. */
TEMPLATE vector interleave_halves(vector even, vector odd) {
#if defined(CPU_ISA_AVX512)
    return _mm512_permutex2var_ps(even, (__m512i)(lane_numbers() / 2 + lane_numbers() % 2 * LANES), odd);
#else
    return choose((lane_numbers() & 1) != 0, pick(odd, lane_numbers() / 2), pick(even, lane_numbers() / 2));
#endif
}

/* Two neighbouring floats, again and again. */
TEMPLATE vector splat_pair(const float *from) {
    typedef uint64_t pairs __attribute__((vector_size(LANES * 4)));
    uint64_t pair = 0;
    memcpy(&pair, from, sizeof pair);
    return (vector)((pairs){0} + pair);
}

/* Lanes past `count` are zero. */
TEMPLATE vector gather(const float *values, const int32_t *indices, int64_t count) {
    vector result = {0};
    if (count >= LANES) {
        UNROLLED for (int lane = 0; lane < LANES; lane++) result[lane] = values[indices[lane]];
        return result;
    }
    for (int lane = 0; lane < count; lane++) result[lane] = values[indices[lane]];
    return result;
}

#if defined(X86) || defined(CPU_ISA_NEON)
enum { FUSES = true };
#else
enum { FUSES = false };
#endif

/* a * b + c, rounded once if it FUSES. */
TEMPLATE vector multiply_add(vector a, vector b, vector c) {
#if defined(X86)
    return X86(fmadd_ps)(a, b, c);
#elif defined(CPU_ISA_NEON)
    return vfmaq_f32(c, a, b);
#else
    return a * b + c;
#endif
}

/* multiply_add() that leaves the sum in its register: with nearly all in use, GCC would shuffle and spill them. */
TEMPLATE vector accumulate(vector a, vector b, vector sum) {
#if defined(X86)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(CPU_ISA_NEON)
    __asm__ volatile("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
#else
    return multiply_add(a, b, sum);
#endif
}

#ifdef HAS_BFLOATS
/* The lanes of `low` and then those of `high`, rounded. */
TEMPLATE vector join_bfloats(vector low, vector high) {
    __asm__("vcvtne2ps2bf16 %0, %1, %0" : "+v"(low) : "v"(high));
    return low;
}

/* Adds to each lane the products of the two bfloat16 that `a` and `b` hold in it. */
TEMPLATE vector accumulate_bfloats(vector a, vector b, vector sum) {
    __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
#endif

TEMPLATE vector load_float16(const uint16_t *from) {
#if defined(CPU_ISA_AVX512)
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)from));
#elif defined(CPU_ISA_AVX2)
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)from));
#elif defined(CPU_ISA_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#else
    const words bits = {from[0], from[1], from[2], from[3]}, size = (bits & 0x7FFF) << 13;
    const words special = (words)((bits & 0x7C00) == 0x7C00) & 0x7F800000;
    return (vector)((words)((vector)size * 0x1p112F) | special | (bits & 0x8000) << 16);
#endif
}

/* Both keep a NaN in `value`. */
TEMPLATE vector at_least(vector value, vector low) {
#if defined(X86)
    return X86(max_ps)(low, value);
#else
    return choose(low > value, low, value);
#endif
}

TEMPLATE vector at_most(vector value, vector high) {
#if defined(X86)
    return X86(min_ps)(high, value);
#else
    return choose(high < value, high, value);
#endif
}

/* Touch only the first `count` floats, or a whole vector where `count` is larger. Lanes not loaded are zero. */
TEMPLATE vector load_some(const float *from, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) return load(from);
#if defined(CPU_ISA_AVX512)
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
#elif defined(CPU_ISA_AVX2)
    __builtin_prefetch(from); /* without it, a stream of masked loads is slow on AMD's cores */
    return _mm256_maskload_ps(from, (__m256i)(lane_numbers() < (int32_t)count));
#else
    return (vector){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

TEMPLATE void store_some(float *to, vector value, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        store(to, value);
        return;
    }
#if defined(CPU_ISA_AVX512)
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
#elif defined(CPU_ISA_AVX2)
    /* A masked store takes dozens of cycles on AMD's cores. */
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        _mm_storel_pi((__m64 *)(to + (count & 4)), rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1) _mm_store_ss(to + (count & 6), rest);
#else
    to[0] = value[0];
    if (count > 1) to[1] = value[1];
    if (count > 2) to[2] = value[2];
#endif
}

/* The same without a branch, for a bit in `lanes` for each of LEAST_MASKED floats or more. */
#if defined(CPU_ISA_AVX512)
enum { LEAST_MASKED = 1 };
TEMPLATE vector load_masked(const float *from, uint32_t lanes) { return _mm512_maskz_loadu_ps((__mmask16)lanes, from); }
TEMPLATE void store_masked(float *to, vector value, uint32_t lanes) {
    _mm512_mask_storeu_ps(to, (__mmask16)lanes, value);
}
#else
enum { LEAST_MASKED = LANES };
TEMPLATE vector load_masked(const float *from, uint32_t lanes) { return (void)lanes, load(from); }
TEMPLATE void store_masked(float *to, vector value, uint32_t lanes) { (void)lanes, store(to, value); }
#endif

/* load_some() with `filler` in the other lanes. */
TEMPLATE vector load_or(const float *from, int64_t count, vector filler) {
    return count >= LANES ? load(from) : choose(lane_numbers() < (int32_t)count, load_some(from, count), filler);
}

/* NaN if either is. */
TEMPLATE vector larger(vector a, vector b) { return choose(b != b, b, at_least(a, b)); }
TEMPLATE vector smaller(vector a, vector b) { return choose(b != b, b, at_most(a, b)); }

TEMPLATE vector square_root(vector value) {
#if defined(X86)
    return X86(sqrt_ps)(value);
#else
    UNROLLED for (int lane = 0; lane < LANES; lane++) value[lane] = __builtin_sqrtf(value[lane]);
    return value;
#endif
}

TEMPLATE vector magnitude(vector value) { return (vector)((integers)value & INT32_MAX); }

/* `value`, which is not negative, with the sign of `sign`. */
TEMPLATE vector with_sign(vector value, vector sign) {
    return (vector)((integers)value | ((integers)sign & INT32_MIN));
}

TEMPLATE float sum_of_lanes(vector value) {
    float sum = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane += 4) {
        sum += (value[lane] + value[lane + 1]) + (value[lane + 2] + value[lane + 3]);
    }
    return sum;
}

#define SIMD_DECLARE(name) cpu_##name##_routine SIMD(name);
CPU_ROUTINES(SIMD_DECLARE)
SIMD_DECLARE(multiply_quads)
SIMD_DECLARE(round_to_bfloats)
SIMD_DECLARE(multiply_bfloats)
