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

TEMPLATE void scale_column(const float *sums, int64_t stride, int64_t rows, int64_t count, cpu_target target) {
    const cpu_requantization *how = target.epilogue->integers;
    const words bias = how->bias ? (words)load_some((const float *)how->bias + target.column, count) : (words){0};
    const vector scale = load_some(how->scales + target.column, count);
    const int32_t zero = (int32_t)how->zero, low = how->low, high = how->high;
    uint8_t *bytes = (uint8_t *)target.base + target.offset;
    for (int64_t row = 0; row < rows; row++, sums += stride, bytes += target.stride) {
        vector value = __builtin_convertvector((integers)((words)load(sums) + bias), vector);
        store_some_bytes(bytes, round_to_byte(value * scale, zero, low, high), count);
    }
}

/* Apart, so that the usual case does not pay for its registers. */
__attribute__((noinline)) static void finish_other_column(const float *sums, int64_t stride, int64_t rows,
                                                          int64_t count, cpu_target target) {
    const cpu_requantization *how = target.epilogue->integers;
    if (how->scales) {
        scale_column(sums, stride, rows, count, target);
        return;
    }
    for (int64_t row = 0; row < rows; row++, sums += stride, target.offset += target.stride) {
        const integers sum = (integers)load(sums);
        if (!how->fixed_point) store_some(target.base + target.offset, (vector)sum, count);
        for (int lane = 0; how->fixed_point && lane < count; lane++)
            ((uint8_t *)target.base)[target.offset + lane] = rescale_fixed_point(how, sum[lane], target.column + lane);
    }
}

void SIMD(requantize)(const float *sums, int64_t stride, int64_t rows, int64_t columns, const cpu_target *target) {
    for (int64_t i = 0; i < columns; i += LANES) {
        const cpu_target part = {target->base, target->offset + i, target->column + i, target->stride,
                                 target->epilogue};
        if (part.epilogue->integers->scales && i + LANES <= columns)
            scale_column(sums + i, stride, rows, LANES, part);
        else
            finish_other_column(sums + i, stride, rows, cpu_min(columns - i, LANES), part);
    }
}
