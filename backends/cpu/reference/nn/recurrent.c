/* LSTM, GRU and RNN, one sample and one step at a time. A sample of length 0 has last states of zero. */
#include "../math/functions.h"
#include "../math/lanes.h"

#include <inttypes.h>
#include <string.h>

enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE, LSTM_GATES };
enum { UPDATE_GATE, RESET_GATE, HIDDEN_GATE, GRU_GATES };
enum { Y, Y_H, Y_C };

/* One direction, with its weights and a sample's state in scratch. */
typedef struct pass {
    const fv_call *call;
    const fv_recurrent_attrs *attrs;
    fv_recurrence sizes;
    int64_t direction;
    lane *w, *r, *bias, *peepholes;
    lane *x, *h, *c, *sums;
} pass;

static double activate(const pass *work, int index, double x) {
    const fv_gate_function f = work->sizes.functions[work->direction][index];
    switch (f.kind) {
    case FV_GATE_RELU: return larger(x, 0);
    case FV_GATE_TANH: return tanh(x);
    case FV_GATE_SIGMOID: return sigmoid(x);
    case FV_GATE_AFFINE: return f.alpha * x + f.beta;
    case FV_GATE_LEAKY_RELU: return leaky(x, f.alpha);
    case FV_GATE_THRESHOLDED_RELU: return x > f.alpha ? x : 0;
    case FV_GATE_SCALED_TANH: return f.alpha * tanh(f.beta * x);
    case FV_GATE_HARD_SIGMOID: return clamp(f.alpha * x + f.beta, 0, 1);
    case FV_GATE_ELU: return elu(x, f.alpha);
    case FV_GATE_SOFTSIGN: return softsign(x);
    default: return softplus(x);
    }
}

static double gate(const pass *work, int function, double sum) {
    const double bound = work->attrs->clip;
    return activate(work, function, bound > 0 ? clamp(sum, -bound, bound) : sum);
}

/* Several partial sums, so that additions overlap. */
static double dot(const lane a[], const lane b[], int64_t count) {
    double sums[4] = {0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int j = 0; j < 4; j++) sums[j] += a[i + j].real * b[i + j].real;
    for (; i < count; i++) sums[0] += a[i].real * b[i].real;
    return sums[0] + sums[1] + sums[2] + sums[3];
}

static double from_input(const pass *work, int64_t row) {
    return dot(&work->w[row * work->sizes.inputs], work->x, work->sizes.inputs) + work->bias[row].real;
}

static double from_state(const pass *work, int64_t row, const lane state[]) {
    const int64_t hidden = work->sizes.hidden;
    return dot(&work->r[row * hidden], state, hidden) + work->bias[work->sizes.gates * hidden + row].real;
}

static void sum_gates(const pass *work, int64_t gates) {
    for (int64_t row = 0; row < gates * work->sizes.hidden; row++)
        work->sums[row].real = from_input(work, row) + from_state(work, row, work->h);
}

/* Element i of an LSTM's input, output or forget gate, which sees the cell through its peephole. */
static double lstm_gate(const pass *work, int which, int64_t i) {
    const int64_t row = which * work->sizes.hidden + i;
    return gate(work, 0, work->sums[row].real + work->peepholes[row].real * work->c[i].real);
}

static void lstm_step(const pass *work) {
    sum_gates(work, LSTM_GATES);
    for (int64_t i = 0; i < work->sizes.hidden; i++) {
        const double input = lstm_gate(work, INPUT_GATE, i);
        const double forget = work->attrs->input_forget ? 1 - input : lstm_gate(work, FORGET_GATE, i);
        const double candidate = gate(work, 1, work->sums[CELL_GATE * work->sizes.hidden + i].real);
        work->c[i].real = forget * work->c[i].real + input * candidate;
        work->h[i].real = lstm_gate(work, OUTPUT_GATE, i) * activate(work, 2, work->c[i].real);
    }
}

static void gru_step(const pass *work) {
    const int64_t hidden = work->sizes.hidden;
    const lane *update = &work->sums[UPDATE_GATE * hidden];
    const lane *reset = &work->sums[RESET_GATE * hidden];
    lane *candidate = &work->sums[HIDDEN_GATE * hidden];
    lane *reset_state = work->c;
    sum_gates(work, HIDDEN_GATE);
    for (int64_t row = 0; row < HIDDEN_GATE * hidden; row++) work->sums[row].real = gate(work, 0, work->sums[row].real);
    for (int64_t i = 0; i < hidden; i++) reset_state[i].real = reset[i].real * work->h[i].real;
    for (int64_t i = 0; i < hidden; i++) {
        const int64_t row = HIDDEN_GATE * hidden + i;
        const double past = work->attrs->linear_before_reset ? reset[i].real * from_state(work, row, work->h)
                                                             : from_state(work, row, reset_state);
        candidate[i].real = gate(work, 1, from_input(work, row) + past);
    }
    for (int64_t i = 0; i < hidden; i++)
        work->h[i].real = (1 - update[i].real) * candidate[i].real + update[i].real * work->h[i].real;
}

static void rnn_step(const pass *work) {
    sum_gates(work, 1);
    for (int64_t i = 0; i < work->sizes.hidden; i++) work->h[i].real = gate(work, 0, work->sums[i].real);
}

static void load(const pass *work, lane lanes[], int port, int64_t offset, int64_t count) {
    lanes_load(lanes, REAL, strand_of_input(work->call, port, offset, 1), count);
}

static void store(const pass *work, const lane state[], int port, int64_t offset) {
    lanes_store(state, REAL, strand_of_output(work->call, port, offset, 1), work->sizes.hidden);
}

static void run_sample(const pass *work, int64_t sample, int64_t length) {
    const fv_recurrence *sizes = &work->sizes;
    const bool backward = work->direction == 1 || work->attrs->direction == FV_REVERSE;
    const int64_t state = work->direction * sizes->state_direction + sample * sizes->state_sample;
    const int64_t y = work->direction * sizes->y_direction + sample * sizes->y_sample;
    memset(work->h, 0, (size_t)sizes->hidden * sizeof(lane));
    memset(work->c, 0, (size_t)sizes->hidden * sizeof(lane));
    for (int64_t time = length; time < sizes->steps; time++) store(work, work->h, Y, y + time * sizes->y_step);
    if (length > 0) {
        load(work, work->h, FV_RNN_INITIAL_H, state, sizes->hidden);
        load(work, work->c, FV_RNN_INITIAL_C, state, sizes->hidden);
    }
    for (int64_t i = 0; i < length; i++) {
        const int64_t time = backward ? length - 1 - i : i;
        load(work, work->x, FV_RNN_X, time * sizes->x_step + sample * sizes->x_sample, sizes->inputs);
        if (sizes->gates == LSTM_GATES)
            lstm_step(work);
        else if (sizes->gates == GRU_GATES)
            gru_step(work);
        else
            rnn_step(work);
        store(work, work->h, Y, y + time * sizes->y_step);
    }
    store(work, work->h, Y_H, state);
    if (sizes->gates == LSTM_GATES) store(work, work->c, Y_C, state);
}

/* Takes `count` lanes of scratch, and fills them with this direction's part of an input. */
static lane *take_weights(const pass *work, lane **scratch, int port, int64_t count) {
    load(work, *scratch, port, work->direction * count, count);
    *scratch += count;
    return *scratch - count;
}

static void load_direction(pass *work) {
    const int64_t hidden = work->sizes.hidden;
    const int64_t rows = work->sizes.gates * hidden;
    lane *scratch = fv_call_scratch(work->call);
    work->w = take_weights(work, &scratch, FV_RNN_W, rows * work->sizes.inputs);
    work->r = take_weights(work, &scratch, FV_RNN_R, rows * hidden);
    work->bias = take_weights(work, &scratch, FV_RNN_B, 2 * rows);
    work->peepholes = take_weights(work, &scratch, FV_RNN_PEEPHOLES, CELL_GATE * hidden);
    work->x = scratch;
    work->h = work->x + work->sizes.inputs;
    work->c = work->h + hidden;
    work->sums = work->c + hidden;
}

static fv_status prepare(fv_call *call) {
    const fv_recurrence sizes = fv_node_recurrence(fv_call_node(call));
    const double rows = (double)(sizes.gates * sizes.hidden);
    const double weights = rows * (double)(sizes.inputs + sizes.hidden + 2) + CELL_GATE * (double)sizes.hidden;
    return lanes_reserve(call, weights + (double)(sizes.inputs + 2 * sizes.hidden) + rows);
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int32_t *lengths = strand_of_input(call, FV_RNN_LENGTHS, 0, 1).data;
    pass work = {call, fv_node_attrs(node), fv_node_recurrence(node)};
    for (; work.direction < work.sizes.directions; work.direction++) {
        load_direction(&work);
        for (int64_t sample = 0; sample < work.sizes.batch; sample++) {
            const int64_t length = lengths ? lengths[sample] : work.sizes.steps;
            FV_REQUIRE(length >= 0 && length <= work.sizes.steps,
                       "sequence_lens has %" PRId64 ", but a length must be from 0 to the %" PRId64 " steps of X",
                       length, work.sizes.steps);
            run_sample(&work, sample, length);
        }
    }
    return FV_OK;
}

KERNELS(recurrent, {.op = "LSTM", .prepare = prepare, .run = run}, {.op = "GRU", .prepare = prepare, .run = run},
        {.op = "RNN", .prepare = prepare, .run = run});
