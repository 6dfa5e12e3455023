/* Conversions to and from 8-bit integers. */
#include "simd/functions.h"

TEMPLATE void store_some_bytes(uint8_t *to, integers value, int64_t count) {
    if (count >= LANES)
        store_bytes(to, value);
    else
        for (int lane = 0; lane < count; lane++) to[lane] = (uint8_t)value[lane];
}

/* Flipping the top bit turns a signed byte into an unsigned one that is 128 larger. */
TEMPLATE int32_t flip_of(cpu_encoding encoding) { return encoding.is_signed ? 128 : 0; }

/* The low byte is `value`, rounded, plus `zero`, within the bounds. */
TEMPLATE integers round_to_byte(vector value, int32_t zero, int32_t low, int32_t high) {
    return (integers)((words)(clamp(value, (float)(low - zero), (float)(high - zero)) + ROUNDER) + (uint32_t)zero);
}

void SIMD(widen)(const uint8_t *restrict x, int64_t count, cpu_encoding encoding, int16_t *restrict y) {
    enum { BLOCK = 32 }; /* a loop of constant length is one that compilers vectorise */
    const int32_t flip = flip_of(encoding), zero = encoding.zero + flip;
    int64_t i = 0;
    for (; i + BLOCK <= count; i += BLOCK) {
        for (int j = 0; j < BLOCK; j++) y[i + j] = (int16_t)((x[i + j] ^ flip) - zero);
    }
    for (; i < count; i++) y[i] = (int16_t)((x[i] ^ flip) - zero);
}

void SIMD(dequantize)(const uint8_t *x, int64_t count, cpu_encoding encoding, float *y) {
    const int32_t flip = flip_of(encoding), zero = encoding.zero + flip;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(y + i, __builtin_convertvector((load_bytes(x + i) ^ flip) - zero, vector) * encoding.scale);
    for (; i < count; i++) y[i] = (float)((x[i] ^ flip) - zero) * encoding.scale;
}

void SIMD(quantize)(const float *x, int64_t count, cpu_encoding encoding, uint8_t *y) {
    const int32_t low = -flip_of(encoding);
    for (int64_t i = 0; i < count; i += LANES) {
        vector value = load_some(x + i, count - i) / encoding.scale;
        store_some_bytes(y + i, round_to_byte(value, encoding.zero, low, low + UINT8_MAX), count - i);
    }
}

static uint8_t rescale_fixed_point(const cpu_requantization *how, int32_t sum, int64_t column) {
    int64_t total = sum * how->multiplier + (how->bias ? how->bias[column] : 0), rounded = total >> how->shift;
    uint64_t unit = UINT64_C(1) << how->shift, twice_rest = 2 * ((uint64_t)total & (unit - 1));
    rounded += twice_rest + (uint64_t)(rounded & 1) > unit;
    return (uint8_t)(cpu_min(cpu_max(rounded, how->low - how->zero), how->high - how->zero) + how->zero);
}

void SIMD(requantize)(const float *sums, int64_t stride, int64_t rows, int64_t columns, const cpu_target *target) {
    const cpu_requantization how = *target->epilogue->integers;
    const int64_t step = target->stride;
    for (int64_t i = 0; i < columns; i += LANES) {
        int64_t count = columns - i, column = target->column + i, at = target->offset + i;
        uint8_t *bytes = (uint8_t *)target->base + at;
        if (how.scales) {
            words bias = how.bias ? (words)load_some((const float *)how.bias + column, count) : (words){0};
            vector scale = load_some(how.scales + column, count);
            for (int64_t row = 0; row < rows; row++) {
                vector value = __builtin_convertvector((integers)((words)load(sums + row * stride + i) + bias), vector);
                store_some_bytes(bytes + row * step, round_to_byte(value * scale, (int32_t)how.zero, how.low, how.high),
                                 count);
            }
            continue;
        }
        for (int64_t row = 0; row < rows; row++) {
            integers sum = (integers)load(sums + row * stride + i);
            if (!how.fixed_point) store_some(target->base + at + row * step, (vector)sum, count);
            for (int lane = 0; how.fixed_point && lane < cpu_min(count, LANES); lane++)
                bytes[row * step + lane] = rescale_fixed_point(&how, sum[lane], column + lane);
        }
    }
}
