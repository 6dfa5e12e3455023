/* The gates of recurrent layers, with ONNX's default activations. */
#include "simd/functions.h"

TEMPLATE vector gate(const cpu_cell *cell, int64_t index, int64_t unit) {
    return load(cell->from_input + index * PANEL + unit) + load(cell->from_state + index * PANEL + unit);
}

TEMPLATE vector interpolate(vector update, vector candidate, vector state) {
    return multiply_add(update, state - candidate, candidate);
}

static vector next_state(const cpu_cell *cell, int64_t unit) {
    vector state = load(cell->state + unit), memory = load(cell->memory + unit);
    switch (cell->kind) {
    case CPU_RNN_CELL: return hyperbolic_tangent(gate(cell, 0, unit));
    case CPU_LSTM_CELL:
        memory = multiply_add(sigmoid(gate(cell, 2, unit)), memory,
                              sigmoid(gate(cell, 0, unit)) * hyperbolic_tangent(gate(cell, 3, unit)));
        store(cell->memory + unit, memory);
        return sigmoid(gate(cell, 1, unit)) * hyperbolic_tangent(memory);
    case CPU_GRU_CELL: {
        int64_t at = unit + (int64_t)2 * PANEL;
        vector sum =
            multiply_add(sigmoid(gate(cell, 1, unit)), load(cell->from_state + at), load(cell->from_input + at));
        return interpolate(sigmoid(gate(cell, 0, unit)), hyperbolic_tangent(sum), state);
    }
    case CPU_GRU_RESET:
        store(cell->memory + unit, sigmoid(gate(cell, 0, unit)));
        return sigmoid(gate(cell, 1, unit)) * state;
    case CPU_GRU_UPDATE: return interpolate(memory, hyperbolic_tangent(gate(cell, 2, unit)), state);
    }
    return state;
}

void SIMD(step_cell)(const cpu_cell *cell) {
    for (int64_t unit = 0; unit < PANEL; unit += LANES) store(cell->next + unit, next_state(cell, unit));
}
