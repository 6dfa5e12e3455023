/* A recurrent node as ordinary nodes: one product for the inputs of all steps, and then a few nodes a step.
 * It lets a backend run recurrent layers with no kernel for them. */
#include "recurrent.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MOST_STEPS = 1 << 13 };
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE };
enum { UPDATE_GATE, RESET_GATE, HIDDEN_GATE };

/* Both are [batch, hidden], and only an LSTM has `c`. */
typedef struct state {
    fv_tensor *h, *c;
} state;

/* One direction. */
typedef struct pass {
    fv_graph *graph;
    const fv_node *node;
    fv_tensor *const *inputs;
    const fv_recurrent_attrs *attrs;
    fv_recurrence sizes;
    int64_t direction;
    fv_tensor *recurrence; /* R transposed; for a GRU, without the hidden gate's part, which follows */
    fv_tensor *hidden_recurrence, *hidden_bias;
    fv_tensor *peepholes[CELL_GATE];
} pass;

static fv_tensor *input(const pass *work, int port) {
    return fv_node_input(work->node, port) ? work->inputs[port] : NULL;
}

static fv_tensor *filled(const pass *work, const fv_shape *shape, double value) {
    return fv_expand(work->graph, fv_constant_scalar(work->graph, fv_input_dtype(work->node, FV_RNN_X), value), shape);
}

/* This direction's part of an input, in that shape. An omitted one is zeros. */
static fv_tensor *share(const pass *work, int port, int64_t axis, const fv_shape *shape) {
    if (!input(work, port)) return filled(work, shape, 0);
    fv_tensor *part = fv_slice(work->graph, input(work, port), axis, work->direction, work->direction + 1, 1);
    return fv_reshape(work->graph, part, shape);
}

/* Gates [first, last) of the last axis. */
static fv_tensor *gates(const pass *work, fv_tensor *x, int64_t first, int64_t last) {
    return fv_slice(work->graph, x, -1, first * work->sizes.hidden, last * work->sizes.hidden, 1);
}

static fv_tensor *gate(const pass *work, fv_tensor *x, int64_t index) { return gates(work, x, index, index + 1); }

static fv_tensor *clipped(const pass *work, fv_tensor *x) {
    if (work->attrs->clip == 0) return x;
    fv_tensor *low = fv_constant_scalar(work->graph, fv_tensor_dtype(x), -work->attrs->clip);
    return fv_clip(work->graph, x, low, fv_constant_scalar(work->graph, fv_tensor_dtype(x), work->attrs->clip));
}

static fv_tensor *activate(const pass *work, int index, fv_tensor *x) {
    fv_graph *graph = work->graph;
    const fv_gate_function f = work->sizes.functions[work->direction][index];
    switch (f.kind) {
    case FV_GATE_RELU: return fv_relu(graph, x);
    case FV_GATE_TANH: return fv_tanh(graph, x);
    case FV_GATE_SIGMOID: return fv_sigmoid(graph, x);
    case FV_GATE_AFFINE: return fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", x, f.alpha), f.beta);
    case FV_GATE_LEAKY_RELU: return fv_leaky_relu(graph, x, FV_ATTRS(leaky_relu, .alpha = f.alpha));
    case FV_GATE_THRESHOLDED_RELU: return fv_where_else(graph, fv_with_scalar(graph, "Greater", x, f.alpha), x, 0);
    case FV_GATE_SCALED_TANH:
        return fv_with_scalar(graph, "Mul", fv_tanh(graph, fv_with_scalar(graph, "Mul", x, f.beta)), f.alpha);
    case FV_GATE_HARD_SIGMOID:
        return fv_hard_sigmoid(graph, x, FV_ATTRS(hard_sigmoid, .alpha = f.alpha, .beta = f.beta));
    case FV_GATE_ELU: return fv_elu(graph, x, FV_ATTRS(elu, .alpha = f.alpha));
    case FV_GATE_SOFTSIGN: return fv_div(graph, x, fv_with_scalar(graph, "Add", fv_abs(graph, x), 1));
    default: return fv_softplus(graph, x);
    }
}

/* from + part * (to - from) */
static fv_tensor *blend(fv_graph *graph, fv_tensor *from, fv_tensor *to, fv_tensor *part) {
    return fv_add(graph, from, fv_mul(graph, part, fv_sub(graph, to, from)));
}

static fv_tensor *lstm_gate(const pass *work, fv_tensor *sums, int index, fv_tensor *c) {
    fv_tensor *sum = gate(work, sums, index);
    if (work->peepholes[index]) sum = fv_add(work->graph, sum, fv_mul(work->graph, c, work->peepholes[index]));
    return activate(work, 0, clipped(work, sum));
}

static state lstm_step(const pass *work, fv_tensor *projected, state old) {
    fv_graph *graph = work->graph;
    fv_tensor *sums = fv_add(graph, fv_matmul(graph, old.h, work->recurrence), projected);
    fv_tensor *opening = lstm_gate(work, sums, INPUT_GATE, old.c);
    fv_tensor *candidate = activate(work, 1, clipped(work, gate(work, sums, CELL_GATE)));
    fv_tensor *c = NULL;
    if (work->attrs->input_forget) {
        c = blend(graph, old.c, candidate, opening);
    } else {
        fv_tensor *kept = fv_mul(graph, lstm_gate(work, sums, FORGET_GATE, old.c), old.c);
        c = fv_add(graph, kept, fv_mul(graph, opening, candidate));
    }
    fv_tensor *shown = lstm_gate(work, sums, OUTPUT_GATE, c);
    return (state){fv_mul(graph, shown, activate(work, 2, c)), c};
}

static state gru_step(const pass *work, fv_tensor *projected, state old) {
    fv_graph *graph = work->graph;
    fv_tensor *sums = fv_matmul(graph, old.h, work->recurrence);
    fv_tensor *both = activate(work, 0, clipped(work, fv_add(graph, sums, gates(work, projected, 0, HIDDEN_GATE))));
    fv_tensor *reset = gate(work, both, RESET_GATE);
    const bool linear_first = work->attrs->linear_before_reset;
    fv_tensor *past = fv_matmul(graph, linear_first ? old.h : fv_mul(graph, reset, old.h), work->hidden_recurrence);
    past = fv_add(graph, past, work->hidden_bias);
    if (linear_first) past = fv_mul(graph, reset, past);
    fv_tensor *candidate = activate(work, 1, clipped(work, fv_add(graph, past, gate(work, projected, HIDDEN_GATE))));
    return (state){blend(graph, candidate, old.h, gate(work, both, UPDATE_GATE))};
}

static state step(const pass *work, fv_tensor *projected, state old) {
    if (work->sizes.gates == LSTM_GATES) return lstm_step(work, projected, old);
    if (work->sizes.gates == GRU_GATES) return gru_step(work, projected, old);
    fv_tensor *sums = fv_add(work->graph, fv_matmul(work->graph, old.h, work->recurrence), projected);
    return (state){activate(work, 0, clipped(work, sums))};
}

/* Arranges the direction's weights, and returns X W' with the biases, [steps * batch, gates * hidden]. */
static fv_tensor *project(pass *work, fv_tensor *x) {
    fv_graph *graph = work->graph;
    const int64_t count = work->sizes.gates;
    const int64_t rows = count * work->sizes.hidden;
    fv_tensor *biases = share(work, FV_RNN_B, 0, FV_SHAPE(2 * rows));
    fv_tensor *recurrent_bias = gates(work, biases, count, 2 * count);
    work->recurrence = fv_transpose(graph, share(work, FV_RNN_R, 0, FV_SHAPE(rows, work->sizes.hidden)), NULL);
    if (count == GRU_GATES) {
        work->hidden_recurrence = gate(work, work->recurrence, HIDDEN_GATE);
        work->recurrence = gates(work, work->recurrence, 0, HIDDEN_GATE);
        work->hidden_bias = gate(work, recurrent_bias, HIDDEN_GATE);
        fv_tensor *none = filled(work, FV_SHAPE(work->sizes.hidden), 0);
        recurrent_bias = fv_concat(graph, 0, FV_INPUTS(gates(work, recurrent_bias, 0, HIDDEN_GATE), none));
    }
    for (int i = 0; input(work, FV_RNN_PEEPHOLES) && i < CELL_GATE; i++)
        work->peepholes[i] = gate(work, share(work, FV_RNN_PEEPHOLES, 0, FV_SHAPE(CELL_GATE * work->sizes.hidden)), i);
    fv_tensor *bias = fv_add(graph, gates(work, biases, 0, count), recurrent_bias);
    fv_tensor *weights = share(work, FV_RNN_W, 0, FV_SHAPE(rows, work->sizes.inputs));
    return fv_gemm(graph, x, weights, bias, FV_ATTRS(gemm, .transB = 1));
}

/* [batch, 1]: which samples have a step at that time. NULL if all have. */
static fv_tensor *alive_at(const pass *work, int64_t time) {
    if (!input(work, FV_RNN_LENGTHS)) return NULL;
    fv_tensor *lengths = fv_reshape(work->graph, input(work, FV_RNN_LENGTHS), FV_SHAPE(work->sizes.batch, 1));
    return fv_with_scalar(work->graph, "Greater", lengths, (double)time);
}

static fv_tensor *zero_unless(const pass *work, fv_tensor *alive, fv_tensor *x) {
    return alive && x ? fv_where_else(work->graph, alive, x, 0) : x;
}

/* Fills this direction's entries of `results`, [steps][directions], and returns the last state. */
static state run_direction(pass *work, fv_tensor *x, fv_tensor *results[]) {
    const fv_recurrence *sizes = &work->sizes;
    const fv_shape shape = {2, {sizes->batch, sizes->hidden}};
    const bool backward = work->direction == 1 || work->attrs->direction == FV_REVERSE;
    fv_tensor *projected = project(work, x);
    state now = {share(work, FV_RNN_INITIAL_H, work->attrs->layout, &shape)};
    if (sizes->gates == LSTM_GATES) now.c = share(work, FV_RNN_INITIAL_C, work->attrs->layout, &shape);
    for (int64_t i = 0; i < sizes->steps; i++) {
        const int64_t time = backward ? sizes->steps - 1 - i : i;
        state next =
            step(work, fv_slice(work->graph, projected, 0, time * sizes->batch, (time + 1) * sizes->batch, 1), now);
        fv_tensor *alive = alive_at(work, time);
        results[time * sizes->directions + work->direction] = zero_unless(work, alive, next.h);
        if (alive) next.h = fv_where(work->graph, alive, next.h, now.h);
        if (alive && next.c) next.c = fv_where(work->graph, alive, next.c, now.c);
        now = next;
    }
    fv_tensor *started = alive_at(work, 0);
    return (state){zero_unless(work, started, now.h), zero_unless(work, started, now.c)};
}

/* In either layout an output is its [batch, hidden] parts side by side, on the axis that `layout` numbers. */
static fv_tensor *assemble(const pass *work, int port, int64_t count, fv_tensor *const parts[]) {
    const fv_shape *shape = fv_output_shape(work->node, port);
    if (count == 0) return filled(work, shape, 0);
    return fv_reshape(work->graph, fv_concat(work->graph, work->attrs->layout, (int)count, parts), shape);
}

fv_status fv_unroll(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    pass work = {graph, node, inputs, fv_node_attrs(node), fv_node_recurrence(node)};
    const fv_recurrence *sizes = &work.sizes;
    if (sizes->steps > MOST_STEPS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "the sequence has %" PRId64 " steps, but at most %d are unrolled",
                       sizes->steps, MOST_STEPS);
    fv_tensor **results = (fv_tensor **)calloc((size_t)(sizes->steps * sizes->directions) + 1, sizeof(fv_tensor *));
    if (!results) return fv_out_of_memory();

    fv_tensor *x = work.attrs->layout ? fv_transpose(graph, inputs[FV_RNN_X], FV_AXES(1, 0, 2)) : inputs[FV_RNN_X];
    x = fv_flatten(graph, x, 2);
    state last[2] = {0};
    for (; work.direction < sizes->directions; work.direction++)
        last[work.direction] = run_direction(&work, x, results);
    if (fv_output_used(node, 0)) outputs[0] = assemble(&work, 0, sizes->steps * sizes->directions, results);
    if (fv_output_used(node, 1))
        outputs[1] = assemble(&work, 1, sizes->directions, (fv_tensor *[]){last[0].h, last[1].h});
    if (last[0].c && fv_output_used(node, 2))
        outputs[2] = assemble(&work, 2, sizes->directions, (fv_tensor *[]){last[0].c, last[1].c});
    free((void *)results);
    return fv_graph_status(graph);
}
