/* Sends sums of integers that are still in registers to memory, as a cpu_requantization says. */
#pragma once

#include "simd/bytes.h"
#include "simd/epilogue.h"

/* What a vector of columns needs. */
typedef struct {
    vector start; /* of the sums: integers */
    vector scale;
} column_terms;

TEMPLATE column_terms terms_of(const cpu_requantization *how, int64_t column, int64_t count) {
    words start = {0};
    vector scale = {0};
    if (!how) return (column_terms){(vector)start, scale};
    if (how->filter_sums)
        start -= (words)load_some((const float *)how->filter_sums + column, count) * (uint32_t)how->input_zero;
    if (how->scales && how->bias) start += (words)load_some((const float *)how->bias + column, count);
    if (how->scales) scale = how->one_scale ? splat(*how->scales) : load_some(how->scales + column, count);
    return (column_terms){(vector)start, how->scales ? how->input_scale * scale / how->output_scale : scale};
}

void SIMD(store_fixed_point)(const float *sums, int64_t stride, int64_t rows, int64_t columns,
                             const cpu_target *target);

/* Stores `count` results of a cpu_byte_sum. `a` is `parts` vectors, less their zero point, and `b` may be NULL. */
TEMPLATE void store_byte_sums(uint8_t *to, vector *a, int parts, int64_t count, const uint8_t *b, bool b_is_signed,
                              const cpu_byte_sum *how) {
    UNROLLED for (int part = 0; part < parts; part++) {
        vector rest = splat(how->constant);
        if (b) {
            const integers values =
                load_some_bytes(b + part * LANES, part + 1 < parts ? LANES : count - part * LANES, b_is_signed);
            rest = multiply_add(__builtin_convertvector(values, vector), splat(how->second), rest);
        }
        a[part] = multiply_add(a[part], splat(how->first), rest);
    }
    store_rounded(to, a, parts, count, how->zero, how->low, how->high);
}

TEMPLATE vector scaled(vector sum, column_terms terms) {
    return __builtin_convertvector((integers)sum, vector) * terms.scale;
}

/* The byte that a sum becomes, less its zero point. */
TEMPLATE vector whole_steps(vector sum, column_terms terms, const cpu_requantization *how) {
    const int32_t zero = (int32_t)how->zero;
    return clamp(scaled(sum, terms), (float)(how->low - zero), (float)(how->high - zero)) + ROUNDER - ROUNDER;
}

/* For a requantisation that goes on to a cpu_byte_sum: `sums` are `rows` rows of whole vectors, at most a panel, and
 * are overwritten. */
void SIMD(requantize_and_add)(vector *sums, int64_t rows, int64_t columns, const column_terms *terms,
                              const cpu_target *target);

/* Stores the first `valid_rows` by `columns` of `sums`, which is [rows][parts] vectors that began as `terms` say. Only
 * the last part may be short. */
TEMPLATE void requantize_block(vector *sums, int rows, int parts, const column_terms *terms, int64_t valid_rows,
                               int64_t columns, cpu_target target) {
    const cpu_requantization *how = target.epilogue->integers;
    const int64_t last = columns - (int64_t)(parts - 1) * LANES, count = cpu_min(columns, (int64_t)parts * LANES);
    if (how && how->then) {
        vector spilled[MOST_SUMS];
        column_terms copies[PANEL_VECTORS];
        EACH_SUM(row, part) spilled[row * parts + part] = sums[row * parts + part];
        UNROLLED for (int part = 0; part < parts; part++) copies[part] = terms[part];
        const cpu_target place = target;
        SIMD(requantize_and_add)(spilled, valid_rows, count, copies, &place);
    } else if (how && how->scales) {
        const int32_t zero = (int32_t)how->zero, low = how->low, high = how->high;
        UNROLLED for (int row = 0; row < rows; row++) {
            if (row >= valid_rows) break;
            vector values[PANEL_VECTORS];
            UNROLLED for (int part = 0; part < parts; part++) values[part] =
                scaled(sums[row * parts + part], terms[part]);
            store_rounded((uint8_t *)target.base + target.offset, values, parts, count, zero, low, high);
            target.offset = step_by(target.offset, target.stride);
        }
    } else if (how && how->fixed_point) {
        finish_slowly(SIMD(store_fixed_point), sums, rows, parts, valid_rows, columns, target);
    } else {
        UNROLLED for (int row = 0; row < rows; row++) {
            if (row >= valid_rows) break;
            UNROLLED for (int part = 0; part < parts; part++) store_some(
                target.base + target.offset + part * LANES, sums[row * parts + part], part + 1 < parts ? LANES : last);
            target.offset = step_by(target.offset, target.stride);
        }
    }
}
