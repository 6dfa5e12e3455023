#ifndef FOVEA_OPS_NN_RECURRENT_H
#define FOVEA_OPS_NN_RECURRENT_H

#include "ops/math/common.h"

enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

/* The `expand` of LSTM, GRU and RNN: nodes for each step in time. */
fv_status fv_unroll(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);

#endif
