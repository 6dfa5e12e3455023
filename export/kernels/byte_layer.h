#pragma once
#include "bytes.h"
#include "window.h"

/* An 8-bit convolution or product. It sums ((x ^ flip) - input_zero) * (weight - weight_zero). */
typedef struct model_byte_layer {
    int32_t groups, inputs, outputs; /* the last two count the channels of one group */
    int32_t flip, input_zero;
    const int8_t *weights;
    const int32_t *weight_zeros, *bias; /* for each filter, or NULL */
    /* The result is (sum + bias) * scale; or without scales (sum * multiplier + bias) / 2^shift; rounded, plus `zero`,
     * within the bounds. With a negative shift it is the sum itself, in 32 bits. */
    const float *scales;
    int32_t multiplier, shift;
    int32_t zero, low, high;
} model_byte_layer;

/* ---- Definitions ---- */

/* Filters are taken four at a time. */
enum { BLOCK = 4 };

static int32_t shifted_within(const model_byte_layer *layer, int64_t total) {
    const int64_t unit = (int64_t)1 << layer->shift, rest = total & (unit - 1);
    const int64_t low = (int64_t)layer->low - layer->zero, high = (int64_t)layer->high - layer->zero;
    int64_t value = total >> layer->shift;
    value += 2 * rest + (value & 1) > unit;
    return (int32_t)(value < low ? low : value > high ? high : value);
}

/* Finishes the sums of `count` filters from `filter` on, and stores them from element `at` on. */
static void store_sums(const model_byte_layer *layer, const int32_t sums[], int32_t filter, int32_t count, void *output,
                       int32_t at) {
    const int32_t *bias = layer->bias, zero = layer->zero;
    const float *scales = layer->scales, low = (float)(layer->low - zero), high = (float)(layer->high - zero);
    if (scales) {
        uint8_t *y = (uint8_t *)output + at;
        for (const uint8_t *end = y + count; y != end; filter++) {
            const int32_t sum = (int32_t)((uint32_t)*sums++ + (bias ? (uint32_t)bias[filter] : 0));
            *y++ = (uint8_t)(rounded_within((float)sum * scales[filter], low, high) + zero);
        }
    } else if (layer->shift < 0) {
        memcpy((int32_t *)output + at, sums, (size_t)count * sizeof *sums);
    } else {
        for (int32_t i = 0; i < count; i++) {
            const int64_t total = (int64_t)sums[i] * layer->multiplier + (bias ? bias[filter + i] : 0);
            ((uint8_t *)output)[at + i] = (uint8_t)(shifted_within(layer, total) + zero);
        }
    }
}

/* The DSP instructions of the Cortex-M4, M7, M33, M55 and M85 work on two 16-bit halves of a word at once. */
#if defined(__ARM_FEATURE_SIMD32) && defined(__GNUC__) && !defined(__ARM_BIG_ENDIAN) && !defined(MODEL_PORTABLE)
#define MODEL_USES_DSP

INLINE uint32_t word_at(const void *bytes) {
    uint32_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

/* Bytes 0 and 2 of a word, and bytes 1 and 3, as halves. */
typedef struct halves {
    uint32_t even, odd;
} halves;

INLINE halves signed_halves(uint32_t word) {
    halves h;
    __asm__("sxtb16 %0, %1" : "=r"(h.even) : "r"(word));
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(h.odd) : "r"(word));
    return h;
}

/* Of unsigned bytes, each added to its half of `offsets`. */
INLINE halves offset_halves(uint32_t word, uint32_t offsets) {
    halves h;
    __asm__("uxtab16 %0, %1, %2" : "=r"(h.even) : "r"(offsets), "r"(word));
    __asm__("uxtab16 %0, %1, %2, ror #8" : "=r"(h.odd) : "r"(offsets), "r"(word));
    return h;
}

#define MULTIPLY_ADD(instruction, sum, a, b) __asm__(instruction " %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b))
#endif
