/* Conversions to and from 8-bit integers. */
#include "simd/requantize.h"

/* Flipping the top bit turns a signed byte into an unsigned one that is 128 larger. */
TEMPLATE int32_t flip_of(cpu_encoding encoding) { return encoding.is_signed ? 128 : 0; }

void SIMD(widen)(const uint8_t *restrict x, int64_t count, cpu_encoding encoding, int16_t *restrict y) {
    enum { BLOCK = 32 }; /* a loop of constant length is one that compilers vectorise */
    const int32_t flip = flip_of(encoding), zero = encoding.zero + flip;
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        for (int j = 0; j < BLOCK; j++) y[i + j] = (int16_t)((x[i + j] ^ flip) - zero);
    }
    for (; i < count; i++) y[i] = (int16_t)((x[i] ^ flip) - zero);
}

void SIMD(flip_signs)(const uint8_t *x, int64_t count, uint8_t *y) {
    int64_t i = 0;
    for (words block; i + (int64_t)sizeof block <= count; i += sizeof block) {
        memcpy(&block, x + i, sizeof block);
        block ^= 0x80808080;
        memcpy(y + i, &block, sizeof block);
    }
    for (; i < count; i++) y[i] = x[i] ^ 128;
}

/* Set in the low bits of 2^23, a byte is a float already. */
TEMPLATE vector real_values(const uint8_t *x, int64_t count, cpu_encoding encoding) {
    const int32_t flip = flip_of(encoding);
    const vector raised = (vector)(load_some_bytes(x, count, false) ^ ((integers)splat(0x1p23F) | flip));
    return (raised - (0x1p23F + (float)(encoding.zero + flip))) * encoding.scale;
}

void SIMD(dequantize)(const uint8_t *x, int64_t count, cpu_encoding encoding, float *y) {
    for (int64_t i = 0; i < count; i += LANES) store_some(y + i, real_values(x + i, count - i, encoding), count - i);
}

void SIMD(add_bytes)(const uint8_t *a, const uint8_t *b, int64_t count, const cpu_encoding encodings[3], int32_t low,
                     int32_t high, uint8_t *y) {
    const cpu_encoding first = encodings[0], second = encodings[1], result = encodings[2];
    int64_t i = 0;
    for (; i + (int64_t)INTERLEAVED * LANES <= count; i += (int64_t)INTERLEAVED * LANES) {
        vector sums[INTERLEAVED];
        UNROLLED for (int j = 0; j < INTERLEAVED; j++) sums[j] =
            (real_values(a + i + j * LANES, LANES, first) + real_values(b + i + j * LANES, LANES, second)) /
            result.scale;
        UNROLLED for (int j = 0; j < INTERLEAVED; j++)
            store_bytes(y + i + j * LANES, round_to_byte(sums[j], result.zero, low, high));
    }
    for (; i < count; i += LANES) {
        const vector sum = real_values(a + i, count - i, first) + real_values(b + i, count - i, second);
        store_some_bytes(y + i, round_to_byte(sum / result.scale, result.zero, low, high), count - i);
    }
}

/* A loop of constant length is one that compilers vectorise. With `flip`, signed bytes have the order of unsigned ones.
 */
TEMPLATE void largest_of_block(const void *const *pixels, int64_t count, int64_t first, int size, uint8_t flip,
                               uint8_t *result) {
    uint8_t largest[sizeof(vector)] = {0};
    for (int64_t tap = 0; tap < count; tap++) {
        const uint8_t *next = (const uint8_t *)pixels[tap] + first;
        for (int i = 0; i < size; i++)
            largest[i] = (uint8_t)(next[i] ^ flip) > largest[i] ? next[i] ^ flip : largest[i];
    }
    for (int i = 0; i < size; i++) result[first + i] = largest[i] ^ flip;
}

void SIMD(largest_bytes)(const void *const *pixels, int64_t count, int64_t channels, bool is_signed, uint8_t *result) {
    enum { WIDE = sizeof(vector), NARROW = 8 };
    const uint8_t flip = is_signed ? 128 : 0;
    int64_t first = 0;
    for (; first + WIDE <= channels; first += WIDE) largest_of_block(pixels, count, first, WIDE, flip, result);
    for (; first + NARROW <= channels; first += NARROW) largest_of_block(pixels, count, first, NARROW, flip, result);
    for (; first < channels; first++) largest_of_block(pixels, count, first, 1, flip, result);
}

void SIMD(cast_integers)(const int32_t *x, int64_t count, float *y) {
    for (int64_t i = 0; i < count; i += LANES) {
        const integers value = (integers)load_some((const float *)x + i, count - i);
        store_some(y + i, __builtin_convertvector(value, vector), count - i);
    }
}

void SIMD(quantize)(const float *x, int64_t count, cpu_encoding encoding, uint8_t *y) {
    const int32_t low = -flip_of(encoding);
    for (int64_t i = 0; i < count; i += LANES) {
        vector value = load_some(x + i, count - i) / encoding.scale;
        /* A NaN becomes 0, as in a cast. */
        store_some_bytes(y + i, round_to_byte(value, encoding.zero, low, low + UINT8_MAX) & (magnitude(value) >= 0),
                         count - i);
    }
}

static uint8_t rescale_fixed_point(const cpu_requantization *how, int32_t sum, int64_t column) {
    int64_t total = sum * how->multiplier + (how->bias ? how->bias[column] : 0), rounded = total >> how->shift;
    uint64_t unit = UINT64_C(1) << how->shift, twice_rest = 2 * ((uint64_t)total & (unit - 1));
    rounded += twice_rest + (uint64_t)(rounded & 1) > unit;
    return (uint8_t)(cpu_min(cpu_max(rounded, how->low - how->zero), how->high - how->zero) + how->zero);
}

void SIMD(store_fixed_point)(const float *sums, int64_t stride, int64_t rows, int64_t columns,
                             const cpu_target *target) {
    for (int64_t row = 0; row < rows; row++) {
        uint8_t *bytes = (uint8_t *)target->base + target->offset + row * target->stride;
        for (int64_t i = 0; i < columns; i++) {
            int32_t sum = 0;
            memcpy(&sum, sums + row * stride + i, sizeof sum);
            bytes[i] = rescale_fixed_point(target->epilogue->integers, sum, target->column + i);
        }
    }
}
