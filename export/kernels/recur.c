#include "activation.h"

/* One direction of an LSTM (gates i, o, f, c), a GRU (z, r, h) or an RNN. Steps and starts are in elements. */
typedef struct model_recurrence {
    int32_t gates, inputs, hidden, backward, linear_before_reset;
    const float *w, *r, *bias; /* as in ONNX; the last may be NULL */
    model_activation f, g, h;
} model_recurrence;

typedef struct model_sequence {
    int32_t steps, batch;
    int32_t x_step, x_sample, y_start, y_step, y_sample, state_start, state_sample;
} model_sequence;

/* All but `x` and the scratch, of (2 + gates) * hidden floats, may be NULL. */
void model_recur(const model_recurrence *cell, const model_sequence *sequence, const void *x, const void *initial_h,
                 const void *initial_c, void *y, void *last_h, void *last_c, void *scratch);

/* ---- Definitions ---- */

static float dot(const float *a, const float *b, int32_t count) {
    float sum = 0;
    for (int32_t i = 0; i < count; i++) sum += a[i] * b[i];
    return sum;
}

static float from_input(const model_recurrence *cell, int32_t row, const float *x) {
    return dot(cell->w + row * cell->inputs, x, cell->inputs) + (cell->bias ? cell->bias[row] : 0);
}

static float from_state(const model_recurrence *cell, int32_t row, const float *h) {
    return dot(cell->r + row * cell->hidden, h, cell->hidden) +
           (cell->bias ? cell->bias[cell->gates * cell->hidden + row] : 0);
}

/* A GRU has no cell, and keeps there its state after the reset. */
static void take_step(const model_recurrence *cell, const float *x, float *h, float *c, float *gates) {
    const int32_t n = cell->hidden, last = (cell->gates - 1) * n;
    const int is_gru = cell->gates == 3;
    for (int32_t row = 0; row < last; row++)
        gates[row] = activated(&cell->f, from_input(cell, row, x) + from_state(cell, row, h));
    for (int32_t i = 0; is_gru && i < n; i++) c[i] = cell->linear_before_reset ? h[i] : gates[n + i] * h[i];
    for (int32_t i = 0; i < n; i++) {
        const float reset = is_gru && cell->linear_before_reset ? gates[n + i] : 1;
        const float sum = from_input(cell, last + i, x) + reset * from_state(cell, last + i, is_gru ? c : h);
        gates[last + i] = activated(last ? &cell->g : &cell->f, sum);
    }
    for (int32_t i = 0; i < n; i++) {
        if (cell->gates == 4) {
            c[i] = gates[2 * n + i] * c[i] + gates[i] * gates[last + i];
            h[i] = gates[n + i] * activated(&cell->h, c[i]);
        } else {
            h[i] = is_gru ? (1 - gates[i]) * gates[last + i] + gates[i] * h[i] : gates[i];
        }
    }
}

void model_recur(const model_recurrence *cell, const model_sequence *sequence, const void *x, const void *initial_h,
                 const void *initial_c, void *y, void *last_h, void *last_c, void *scratch) {
    const size_t bytes = (size_t)cell->hidden * sizeof(float);
    float *h = scratch, *c = h + cell->hidden;
    for (int32_t sample = 0; sample < sequence->batch; sample++) {
        const int32_t state = sequence->state_start + sample * sequence->state_sample;
        memset(h, 0, 2 * bytes);
        if (initial_h) memcpy(h, (const float *)initial_h + state, bytes);
        if (initial_c) memcpy(c, (const float *)initial_c + state, bytes);
        for (int32_t i = 0; i < sequence->steps; i++) {
            const int32_t time = cell->backward ? sequence->steps - 1 - i : i;
            take_step(cell, (const float *)x + time * sequence->x_step + sample * sequence->x_sample, h, c,
                      c + cell->hidden);
            if (y)
                memcpy((float *)y + sequence->y_start + time * sequence->y_step + sample * sequence->y_sample, h,
                       bytes);
        }
        if (last_h) memcpy((float *)last_h + state, h, bytes);
        if (last_c) memcpy((float *)last_c + state, c, bytes);
    }
}
