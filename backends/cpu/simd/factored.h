/* Winograd's inner product, of 1968: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms, the
 * excess, depend on the row or the column alone, so two additions take the place of a multiplication. That pays where
 * adders run beside the multipliers.
 *
 * Five pairs in eight are taken so and the rest plainly, which gives all four pipes about as much to do. Every other
 * pair takes differences in place of sums: its excess has the other sign, and keeps the total from drifting.
 *
 * A sum a + b loses the smaller, so each row and each column is first balanced: scaled by a power of two until its mean
 * square is near that of CPU_BALANCE. Errors are then relative to the norms of the two. */
#pragma once

#include "simd/routines.h"

#define CPU_BALANCE 0x1p-12F
enum { CPU_FACTORED_ROWS = 5, CPU_BALANCED_ROWS = 4 }; /* at once */

/* A stretch of a left row. */
typedef struct {
    float scale;       /* that undoes the balancing */
    float excesses[2]; /* of the first two steps of every four, and of all; NaN if it has to be multiplied plainly */
    int64_t place;     /* among the rows of the product */
    _Alignas(CPU_LINE_FLOATS * sizeof(float)) float values[];
} cpu_balanced_row;

/* A stretch of depth, of some rows and one panel. */
typedef struct {
    int64_t rows, columns, depth;
    const float *left; /* of cpu_balanced_row */
    int64_t left_stride;
    const float *right;
    const float *scales, *excesses; /* of the columns. The first excess is NaN if they have to be multiplied plainly */
    float *sums;                    /* [places][panel] */
    bool resumes, finishes;         /* whether to add the sums, and whether to write the target in their stead */
    cpu_target target;
    cpu_lookahead next;
} cpu_stretch;

struct cpu_factoring {
    /* Makes up to CPU_BALANCED_ROWS of cpu_balanced_row, but for their places. The `values` may be their own. */
    void (*balance_rows)(const float *const *values, int64_t count, int64_t depth, float *rows, int64_t stride);
    /* In place. `terms` has a row of scales, and `stride` apart a row of excesses for each `stretch` of the depth. */
    void (*balance_panel)(float *panel, int64_t depth, int64_t width, int64_t stretch, float *terms, int64_t stride);
    void (*multiply)(const cpu_stretch *stretch);
};
