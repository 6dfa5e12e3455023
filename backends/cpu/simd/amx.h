/* The routines for Intel's AMX, which multiplies tiles of 16 rows by 16 words. A word is four bytes or two bfloat16
 * that are neighbours in depth. */
#pragma once

#include "simd/routines.h"

enum {
    CPU_AMX_SIDE = 16,                /* the most rows of a tile, and the most words in a row */
    CPU_AMX_BLOCK = 2 * CPU_AMX_SIDE, /* the rows and the columns of the sums that are in tiles at once */
};

/* Of the left matrix. Bytes on the right are signed. */
typedef enum { CPU_AMX_UNSIGNED, CPU_AMX_SIGNED, CPU_AMX_BFLOATS } cpu_amx_type;

/* A row of the left matrix is `run_count` runs of `run_words` words. The right one is in panels, each
 * [all those words][CPU_AMX_BLOCK]. */
typedef struct {
    cpu_amx_type type;
    int64_t rows, columns;
    const char *left;
    int64_t left_stride; /* in bytes */
    const int64_t *runs; /* the bytes from a row to each of its runs */
    int64_t run_count, run_words;
    int64_t step_words; /* that a tile takes: a divisor of `run_words` */
    const float *panels;

    /* The rows are lines of `pitch`, of which only the first `width` have results. Those lines are `line` elements
     * apart in the target. */
    int64_t width, pitch, line;
    cpu_target target;
    bool bfloat_target, bfloat_residual;

    bool fetches_panels;       /* each behind the one before, since they are far from this core */
    cpu_lookahead next_panels; /* fetched behind the last of these */
} cpu_amx_product;

/* Pixels on their way into a left matrix. Sizes and steps are in bytes. */
typedef struct {
    const char *from;
    char *to;
    int64_t count, from_step, to_step;
    int64_t size, padded_size; /* of a pixel where it goes: zeros make up the difference */
    bool rounds;               /* from floats to bfloat16 */
} cpu_amx_staging;

typedef struct cpu_amx {
    void (*multiply)(const cpu_amx_product *product);
    void (*stage)(const cpu_amx_staging *staging);
} cpu_amx;
