/* Matrix products on all threads. */
#pragma once

#include "compute/factored.h"
#include "compute/loops.h"
#include "compute/row_map.h"

typedef struct {
    int64_t rows, columns, depth;
    const float *left;   /* [rows][depth] */
    const float *panels; /* the right matrix, if it is packed */
    float *output;       /* [rows][columns] */
    cpu_epilogue epilogue;
    cpu_narrow_form narrow; /* that of the panels, if it has bits: each worker widens a block at a time */

    /* Otherwise each worker packs a block of it at a time. */
    cpu_matrix right;
    float *scratch;
    const cpu_nest *batch;        /* over several products, by output, left and right; NULL for one */
    const cpu_row_map *map;       /* NULL, or how to find the left rows of one product, whose panels are not narrow */
    const cpu_factored *factored; /* NULL, or the plan for `panels`, with its `scratch` */
} cpu_gemm;

/* Whether each worker makes the panels of its block in scratch, and how much that takes in all. */
bool cpu_gemm_makes_panels(const cpu_machine *machine, const cpu_gemm *gemm);
int64_t cpu_gemm_scratch_floats(const cpu_machine *machine, const cpu_gemm *gemm);
void cpu_gemm_run(const cpu_machine *machine, const cpu_gemm *gemm);
