/* Applies an epilogue to sums that are still in registers. */
#pragma once

#include "simd/functions.h"

enum { MOST_SUMS = 24 };

#define EACH_SUM(row, part)                                                                                            \
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int part = 0; part < parts; part++)

TEMPLATE void prefetch_block(const float *block, int rows, int parts, int64_t stride, bool to_write) {
    int64_t offset = 0;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int i = 0; i < parts * LANES; i += CPU_LINE_FLOATS) {
            if (to_write) __builtin_prefetch(block + offset + i, 1);
            if (!to_write) __builtin_prefetch(block + offset + i);
        }
        offset = step_by(offset, stride);
    }
}

TEMPLATE void prefetch_target(cpu_target target, int rows, int parts) {
    const float *residual = target.epilogue->residual;
    prefetch_block(target.base + target.offset, rows, parts, target.stride, true);
    if (residual) prefetch_block(residual + target.offset, rows, parts, target.stride, false);
}

/* For blocks that are not worth code of their own, such as partial ones. */
TEMPLATE void finish_slowly(cpu_finish_routine *finish, const vector *sums, int rows, int parts, int64_t valid_rows,
                            int64_t columns, cpu_target target) {
    vector spilled[MOST_SUMS];
    EACH_SUM(row, part) spilled[row * parts + part] = sums[row * parts + part];
    finish((const float *)spilled, (int64_t)parts * LANES, valid_rows, cpu_min(columns, (int64_t)parts * LANES),
           &target);
}

/* Where masks cost nothing the last part of a block may be short, and `lanes` has a bit for each of its floats. */
TEMPLATE vector load_part(const float *row, int part, int parts, uint32_t lanes) {
    return part + 1 < parts ? load(row + part * LANES) : load_masked(row + part * LANES, lanes);
}

TEMPLATE void add_residual(vector *sums, int rows, int parts, uint32_t lanes, cpu_target target) {
    UNROLLED for (int row = 0; row < rows; row++) {
        const float *residual = target.epilogue->residual + target.offset;
        UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] +=
            load_part(residual, part, parts, lanes);
        target.offset = step_by(target.offset, target.stride);
    }
}

/* Stores the first `valid_rows` by `columns` of `sums`, which is [rows][parts] vectors. */
TEMPLATE void finish_block(vector *sums, int rows, int parts, int64_t valid_rows, int64_t columns, cpu_target target) {
    const cpu_epilogue *epilogue = target.epilogue;
    const int64_t last = cpu_min(columns - (int64_t)(parts - 1) * LANES, LANES);
    if (last < LEAST_MASKED || (valid_rows < rows && epilogue->residual)) {
        finish_slowly(SIMD(finish), sums, rows, parts, valid_rows, columns, target);
        return;
    }
    const uint32_t lanes = (1U << last) - 1;
    if (epilogue->bias) {
        const float *bias = epilogue->bias + target.column;
        EACH_SUM(row, part) sums[row * parts + part] += load_part(bias, part, parts, lanes);
    }
    if (epilogue->residual && !epilogue->residual_last) add_residual(sums, rows, parts, lanes, target);
    if (epilogue->function == CPU_CLIP) {
        vector low = splat(epilogue->alpha), high = splat(epilogue->beta);
        EACH_SUM(row, part) sums[row * parts + part] = at_most(at_least(sums[row * parts + part], low), high);
    } else if (epilogue->function == CPU_LEAKY) {
        UNROLLED for (int part = 0; part < parts; part++) {
            vector slope = epilogue->slopes ? load_part(epilogue->slopes + target.column, part, parts, lanes)
                                            : splat(epilogue->alpha);
            UNROLLED for (int row = 0; row < rows; row++) sums[row * parts + part] =
                leaky(sums[row * parts + part], slope);
        }
    } else if (epilogue->function != CPU_IDENTITY) { /* the others need many registers of their own */
        vector spilled[MOST_SUMS];
        EACH_SUM(row, part) spilled[row * parts + part] = sums[row * parts + part];
        SIMD(activate)(spilled, (int64_t)rows * parts, epilogue);
        EACH_SUM(row, part) sums[row * parts + part] = spilled[row * parts + part];
    }
    if (epilogue->residual && epilogue->residual_last) add_residual(sums, rows, parts, lanes, target);
    UNROLLED for (int row = 0; row < rows; row++) {
        if (row >= valid_rows) break;
        UNROLLED for (int part = 0; part + 1 < parts; part++)
            store(target.base + target.offset + part * LANES, sums[row * parts + part]);
        store_masked(target.base + target.offset + (parts - 1) * LANES, sums[row * parts + parts - 1], lanes);
        target.offset = step_by(target.offset, target.stride);
    }
}
