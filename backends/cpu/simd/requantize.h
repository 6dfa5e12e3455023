/* Sends sums of integers that are still in registers to memory, as a cpu_requantization says. */
#pragma once

#include "simd/bytes.h"
#include "simd/epilogue.h"

/* The low byte is `value`, rounded, plus `zero`, within the bounds. */
TEMPLATE integers round_to_byte(vector value, int32_t zero, int32_t low, int32_t high) {
    return (integers)((words)(clamp(value, (float)(low - zero), (float)(high - zero)) + ROUNDER) + (uint32_t)zero);
}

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

/* Stores the first `valid_rows` by `columns` of `sums`, which is [rows][parts] vectors that began as `terms` say. Only
 * the last part may be short. */
TEMPLATE void requantize_block(vector *sums, int rows, int parts, const column_terms *terms, int64_t valid_rows,
                               int64_t columns, cpu_target target) {
    const cpu_requantization *how = target.epilogue->integers;
    const int64_t last = columns - (int64_t)(parts - 1) * LANES;
    if (how && how->scales) {
        const int32_t zero = (int32_t)how->zero, low = how->low, high = how->high;
        UNROLLED for (int row = 0; row < rows; row++) {
            if (row >= valid_rows) break;
            integers bytes[PANEL_VECTORS];
            UNROLLED for (int part = 0; part < parts; part++) {
                const vector sum = __builtin_convertvector((integers)sums[row * parts + part], vector);
                bytes[part] = round_to_byte(sum * terms[part].scale, zero, low, high);
            }
            UNROLLED for (int part = 0; part < parts; part++) store_some_bytes(
                (uint8_t *)target.base + target.offset + part * LANES, bytes[part], part + 1 < parts ? LANES : last);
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
