/* LSTM, GRU and RNN run as one matrix product for all steps, then a private operator for the sequential part. */
#ifndef FOVEA_GPU_OPS_RECURRENT_H
#define FOVEA_GPU_OPS_RECURRENT_H

#include "gpu.h"

/* Registers the private operator unless another plugin has. */
fv_status gpu_register_recurrence(fv_registrar *registrar);
/* Replaces every recurrent node of an inferred graph, and infers it again. */
fv_status gpu_split_recurrent(fv_graph *graph);

#endif
