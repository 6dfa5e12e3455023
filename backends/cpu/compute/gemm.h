/* Matrix products on all threads. */
#pragma once

#include "compute/loops.h"
#include "compute/panels.h"

typedef struct {
    int64_t rows, columns, depth;
    const float *left;   /* [rows][depth] */
    const float *panels; /* the right matrix, if it is packed */
    float *output;       /* [rows][columns] */
    cpu_epilogue epilogue;

    /* Otherwise each worker packs a block of it at a time. */
    cpu_matrix right;
    float *scratch;
    const cpu_nest *batch; /* over several products, by output, left and right; NULL for one */
} cpu_gemm;

/* For a right matrix that is not packed. */
int64_t cpu_gemm_scratch_floats(const cpu_machine *machine, const cpu_gemm *gemm);
void cpu_gemm_run(const cpu_machine *machine, const cpu_gemm *gemm);
