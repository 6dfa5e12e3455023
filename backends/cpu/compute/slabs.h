/* A product whose right matrix is read once, as it lies: for weights that come from a file in every run, where packing
 * them would be a pass over memory with no arithmetic to hide it. Each sum takes its terms in order. */
#pragma once

#include "compute/gemm.h"

typedef struct {
    int64_t rows, columns; /* of a block */
    int64_t worker_floats;
} cpu_slabs;

/* For one product of floats. False if the machine has too little scratch. */
bool cpu_slabs_plan(const cpu_machine *machine, const cpu_gemm *gemm, cpu_slabs *slabs);
void cpu_slabs_run(const cpu_machine *machine, const cpu_gemm *gemm, const cpu_slabs *slabs);
