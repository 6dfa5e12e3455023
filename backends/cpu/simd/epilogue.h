/* Applies an epilogue to sums that are still in registers. */
#pragma once

#include "simd/functions.h"

enum { MOST_SUMS = 24 };

#define EACH_SUM(row, part)                                                                                            \
    UNROLLED for (int row = 0; row < rows; row++) UNROLLED for (int part = 0; part < parts; part++)

/* For blocks that are not worth code of their own, such as partial ones. */
TEMPLATE void finish_slowly(cpu_finish_routine *finish, const vector *sums, int rows, int parts, int64_t valid_rows,
                            int64_t columns, cpu_target target) {
    vector spilled[MOST_SUMS];
    EACH_SUM(row, part) spilled[row * parts + part] = sums[row * parts + part];
    finish((const float *)spilled, (int64_t)parts * LANES, valid_rows, cpu_min(columns, (int64_t)parts * LANES),
           &target);
}

TEMPLATE void add_residual(vector *sums, int rows, int parts, cpu_target target) {
    UNROLLED for (int row = 0; row < rows; row++) {
        const float *residual = target.epilogue->residual + target.offset;
        UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] += load(residual + part * LANES);
        target.offset = step_by(target.offset, target.stride);
    }
}

/* Stores the first `valid_rows` by `columns` of `sums`, which is [rows][parts] vectors. */
TEMPLATE void finish_block(vector *sums, int rows, int parts, int64_t valid_rows, int64_t columns, cpu_target target) {
    const cpu_epilogue *epilogue = target.epilogue;
    if (columns < (int64_t)parts * LANES || (valid_rows < rows && epilogue->residual)) {
        finish_slowly(SIMD(finish), sums, rows, parts, valid_rows, columns, target);
        return;
    }
    if (epilogue->bias) {
        const float *bias = epilogue->bias + target.column;
        EACH_SUM(row, part) sums[row * parts + part] += load(bias + part * LANES);
    }
    if (epilogue->residual && !epilogue->residual_last) add_residual(sums, rows, parts, target);
    if (epilogue->function == CPU_CLIP) {
        vector low = splat(epilogue->alpha), high = splat(epilogue->beta);
        EACH_SUM(row, part) sums[row * parts + part] = at_most(at_least(sums[row * parts + part], low), high);
    } else if (epilogue->function == CPU_LEAKY) {
        UNROLLED for (int part = 0; part < parts; part++) {
            vector slope =
                epilogue->slopes ? load(epilogue->slopes + target.column + part * LANES) : splat(epilogue->alpha);
            UNROLLED for (int row = 0; row < rows; row++) sums[row * parts + part] =
                leaky(sums[row * parts + part], slope);
        }
    } else if (epilogue->function != CPU_IDENTITY) { /* the others need many registers of their own */
        vector spilled[MOST_SUMS];
        EACH_SUM(row, part) spilled[row * parts + part] = sums[row * parts + part];
        SIMD(activate)(spilled, (int64_t)rows * parts, epilogue);
        EACH_SUM(row, part) sums[row * parts + part] = spilled[row * parts + part];
    }
    if (epilogue->residual && epilogue->residual_last) add_residual(sums, rows, parts, target);
    UNROLLED for (int row = 0; row < rows; row++) {
        if (row >= valid_rows) break;
        UNROLLED for (int part = 0; part < parts; part++)
            store(target.base + target.offset + part * LANES, sums[row * parts + part]);
        target.offset = step_by(target.offset, target.stride);
    }
}
