/* A depthwise convolution with the convolution before it, the pointwise one after it, or both, run a few rows at a
 * time so that the wide tensors between them never leave a core's cache. */
#pragma once

#include "compute/conv.h"

enum { CPU_EXPAND, CPU_FILTER, CPU_PROJECT, CPU_STAGES };

typedef struct {
    cpu_conv stages[CPU_STAGES]; /* one with no outputs is left out */

    /* The rest is set by cpu_separable_plan. */
    int64_t band; /* rows of the result that are made at once */
    int64_t ring; /* rows of the expanded tensor that are kept */
    int64_t ring_floats, band_floats, worker_floats, threads;
} cpu_separable;

/* Plans the stages too. False where they cannot run in this way. */
bool cpu_separable_plan(const cpu_machine *machine, cpu_separable *chain);
/* Whether a planned chain is faster than its stages one after another. */
bool cpu_separable_pays(const cpu_machine *machine, const cpu_separable *chain);

/* `stages` gives each one's weights and epilogue. Scratch is `worker_floats` for each of `threads`. */
void cpu_separable_run(const cpu_machine *machine, const cpu_separable *chain, const cpu_conv_data stages[CPU_STAGES],
                       const float *input, float *output, float *scratch);
