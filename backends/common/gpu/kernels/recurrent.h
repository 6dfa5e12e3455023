#define CELL_RNN 0
#define CELL_LSTM 1
#define CELL_LINEAR_GRU 2 /* with linear_before_reset */
#define CELL_GRU 3        /* a step takes two phases, as the second product needs all of the reset gate */

/* The fv_gate_kind of f, g or h: the sigmoid for the f of a gated cell, and otherwise tanh. */
#define DEFAULT_FUNCTION(cell, i) ((i) == 0 && (cell) != CELL_RNN ? 2 : 1)

/* Planes of the state, each like an initial state but in float. The hidden state alternates between 0 and 1. */
#define PLANE_CELL 2 /* in a GRU, the hidden state times the reset gate */
#define PLANE_UPDATE 3
#define STATE_PLANES 4

STRUCT(recurrent_params) {
    int block, phases; /* a launch does phases [block * phases, (block + 1) * phases) */
    int steps, batch, hidden, directions, plane;
    int cell, reverse, batch_first, input_forget, has_lengths, has_output;
    int peephole_type; /* 0 for an absent input */
    int lanes;         /* threads for each hidden unit, a power of two */
    int functions;     /* four bits for each fv_gate_kind: f, g, h of each direction */
    float clip;
    float alphas[6], betas[6];
};
