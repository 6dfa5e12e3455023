#ifndef FOVEA_OPS_NN_RECURRENT_H
#define FOVEA_OPS_NN_RECURRENT_H

#include "ops/math/common.h"

enum { RNN_GATES = 1, GRU_GATES = 3, LSTM_GATES = 4 };

/* The family. */
typedef struct cell {
    int64_t gates, functions;
    fv_gate_kind defaults[3];
} cell;

/* The sizes, without the steps between elements, and the functions, which it checks. */
fv_status fv_recurrence_resolve(const fv_node *node, fv_recurrence *sizes);

/* The `expand` of LSTM, GRU and RNN: nodes for each step in time. */
fv_status fv_unroll(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]);

#endif
