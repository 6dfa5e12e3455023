/* LSTM, GRU and RNN run as one matrix product for all steps, then a private operator for the sequential part. */
#ifndef FOVEA_GPU_OPS_RECURRENT_H
#define FOVEA_GPU_OPS_RECURRENT_H

#include "gpu.h"

extern const fv_operator_type gpu_recurrence_type;
/* Replaces every recurrent node of an inferred graph, and infers it again. */
fv_status gpu_split_recurrent(fv_graph *graph);

#endif
