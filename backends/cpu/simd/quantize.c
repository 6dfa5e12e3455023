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
TEMPLATE vector steps_from_zero(const uint8_t *x, int64_t count, cpu_encoding encoding) {
    const int32_t flip = flip_of(encoding);
    const vector raised = (vector)(load_some_bytes(x, count, false) ^ ((integers)splat(0x1p23F) | flip));
    return raised - (0x1p23F + (float)(encoding.zero + flip));
}

TEMPLATE vector real_values(const uint8_t *x, int64_t count, cpu_encoding encoding) {
    return steps_from_zero(x, count, encoding) * encoding.scale;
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

TEMPLATE void sum_some_bytes(const uint8_t *a, cpu_encoding encoding, const uint8_t *b, int parts, int64_t count,
                             const cpu_byte_sum *how, uint8_t *y) {
    vector steps[PANEL_VECTORS];
    UNROLLED for (int part = 0; part < parts; part++) steps[part] =
        steps_from_zero(a + part * LANES, count - part * LANES, encoding);
    store_byte_sums(y, steps, parts, count, b, how->b_is_signed, how);
}

void SIMD(sum_bytes)(const uint8_t *a, cpu_encoding encoding, const uint8_t *b, int64_t count, const cpu_byte_sum *how,
                     uint8_t *y) {
    const cpu_byte_sum sum = *how;
    int64_t i = 0;
    for (; i + PANEL <= count; i += PANEL)
        sum_some_bytes(a + i, encoding, b ? b + i : NULL, PANEL_VECTORS, PANEL, &sum, y + i);
    for (; i < count; i += LANES) sum_some_bytes(a + i, encoding, b ? b + i : NULL, 1, count - i, &sum, y + i);
}

/* In two passes, since one chain of all the steps would be too long for a processor to overlap several rows. */
TEMPLATE void add_to_rows(vector *sums, int64_t stride, int64_t rows, int parts, int64_t count,
                          const column_terms *terms, cpu_target target) {
    const cpu_requantization how = *target.epilogue->integers;
    const cpu_byte_sum then = *how.then;
    for (vector *row = sums; row < sums + rows * stride; row += stride)
        UNROLLED for (int part = 0; part < parts; part++) row[part] = whole_steps(row[part], terms[part], &how);
    for (; rows; rows--, sums += stride, target.offset += target.stride) {
        uint8_t *to = (uint8_t *)target.base + target.offset;
        vector steps[PANEL_VECTORS];
        UNROLLED for (int part = 0; part < parts; part++) steps[part] = sums[part];
        if (!how.addend)
            store_byte_sums(to, steps, parts, count, NULL, false, &then);
        else if (then.b_is_signed)
            store_byte_sums(to, steps, parts, count, how.addend + target.offset, true, &then);
        else
            store_byte_sums(to, steps, parts, count, how.addend + target.offset, false, &then);
    }
}

void SIMD(requantize_and_add)(vector *sums, int64_t rows, int64_t columns, const column_terms *terms,
                              const cpu_target *target) {
    const int64_t parts = cpu_ceil_div(columns, LANES);
    if (columns == PANEL) {
        add_to_rows(sums, PANEL_VECTORS, rows, PANEL_VECTORS, PANEL, terms, *target);
    } else if (parts == 2) {
        add_to_rows(sums, 2, rows, 2, columns, terms, *target);
    } else {
        cpu_target place = *target;
        for (int64_t part = 0; part < parts; part++, place.offset += LANES)
            add_to_rows(sums + part, parts, rows, 1, columns - part * LANES, terms + part, place);
    }
}

void SIMD(look_up_bytes)(const uint8_t *x, int64_t count, const uint8_t table[256], uint8_t *y) {
    int64_t i = 0;
    for (; i + (int64_t)sizeof(vector) <= count; i += sizeof(vector)) look_up_vector(x + i, table, y + i);
    for (; i < count; i++) y[i] = table[x[i]];
}

void SIMD(interleave_bytes)(const uint8_t *from, int64_t stride, int64_t rows, int64_t columns, uint8_t *to) {
    int64_t i = 0;
    for (; i + LANES <= columns; i += LANES) {
        words joined = {0};
        for (int row = 0; row < rows; row++) joined |= (words)load_bytes(from + row * stride + i) << 8 * row;
        store_low_bytes(to + i * rows, joined, (int)rows);
    }
    for (; i < columns; i++)
        for (int64_t row = 0; row < rows; row++) to[i * rows + row] = from[row * stride + i];
}

/* Integers hold the sums of some rows, and doubles those of all. */
void SIMD(total_bytes)(const uint8_t *x, int64_t stride, int64_t rows, int64_t columns, cpu_encoding encoding,
                       float *totals) {
    enum { MOST_ROWS = 1 << 22 };
    for (int64_t i = 0; i < columns; i += LANES) {
        double total[LANES] = {0};
        for (int64_t row = 0; row < rows;) {
            integers sum = {0};
            for (const int64_t end = cpu_min(rows, row + MOST_ROWS); row < end; row++)
                sum += load_some_bytes(x + row * stride + i, columns - i, encoding.is_signed) - encoding.zero;
            for (int lane = 0; lane < LANES; lane++) total[lane] += sum[lane];
        }
        for (int64_t lane = 0; lane < cpu_min(LANES, columns - i); lane++) totals[i + lane] = (float)total[lane];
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
    enum { WIDE = sizeof(vector), HALF = WIDE / 2, NARROW = 8 };
    const uint8_t flip = is_signed ? 128 : 0;
    int64_t first = 0;
    for (; first + WIDE <= channels; first += WIDE) largest_of_block(pixels, count, first, WIDE, flip, result);
    for (; first + HALF <= channels; first += HALF) largest_of_block(pixels, count, first, HALF, flip, result);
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
